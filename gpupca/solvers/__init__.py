"""Eigenpairs of symmetric operators and of factored ones. Solvers never see the data."""
