"""cupyx's sparse matrices: SciPy's, with their arrays on a card and only the calls that we make."""

import functools

import numpy as np
import scipy.sparse

from . import arrays, machine


class spmatrix:
    __array_ufunc__ = None

    def __init__(self, held):
        if held.dtype.kind not in "bfc":
            raise ValueError("Only bool, float32, float64, complex64 and complex128 are supported")
        self._held, self.data = held, arrays.ndarray(held.data, machine.state.current)
        self.shape, self.dtype, self.nnz = held.shape, held.dtype, held.nnz
        for name in ("row", "col") if held.format == "coo" else ("indices", "indptr"):
            setattr(self, name, arrays.ndarray(getattr(held, name), machine.state.current))

    def _here(self):
        arrays.unwrap(self.data)  # Raises on another card.
        return self._held

    @property
    def has_canonical_format(self):
        return self._here().has_canonical_format

    @property
    def T(self):
        return spmatrix(self._here().T)

    def __getitem__(self, key):
        assert self._held.format == "csr"
        return spmatrix(self._here()[key])

    def __matmul__(self, other):
        assert self.dtype == other.dtype == np.float64
        return arrays.on_card(self._here().__matmul__)(other)

    def astype(self, dtype):
        return spmatrix(self._here().astype(dtype))

    def copy(self):
        return spmatrix(self._here().copy())

    def get(self):
        machine.state.stream.synchronize()
        machine.state.downloaded += self.data.nbytes
        return self._held.copy()

    def sum_duplicates(self):
        self._here().sum_duplicates()
        self.__init__(self._held)

    def toarray(self):
        return arrays.on_card(self._here().toarray)()

    def tocoo(self):
        return spmatrix(self._here().tocoo())

    def tocsr(self):
        return self if self._held.format == "csr" else spmatrix(self._here().tocsr())


def issparse(x):
    return isinstance(x, spmatrix)


def _upload(kind, host):
    assert scipy.sparse.issparse(host)
    machine.state.uploaded += host.data.nbytes
    return spmatrix(kind(host, copy=True))


CONSTRUCTORS = {
    name: functools.partial(_upload, getattr(scipy.sparse, name))
    for name in ("coo_matrix", "csc_matrix", "csr_matrix")
}
