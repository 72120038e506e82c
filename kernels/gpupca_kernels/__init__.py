"""Numba kernels behind gpupca's CPU backend. They are serial and free the GIL."""
