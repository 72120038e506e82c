"""Feeds sparse rows to the Numba kernels."""

from collections.abc import Iterable

import numpy as np

from gpupca_kernels import centre, sparse

from ..accuracy import Float, Floats
from ..sources.matrix import Array
from ..sources.sparse import Sparse
from .base import Factors, Job, SparseWork


class CpuSparse(SparseWork):
    run_entries, run_rows = 2**19, 2**13

    def adopt(self, matrix: Sparse) -> Sparse:
        csr = matrix.host_data()
        adjacent = csr.data.flags.c_contiguous and csr.indices.flags.c_contiguous
        if csr.dtype.itemsize > 8 or not (csr.dtype.isnative and adjacent):
            csr = csr.astype(matrix.result_dtype)
        return matrix if csr is matrix.csr else matrix.holding(csr)

    def table(self, rows: int, width: int, dtype: Float = np.float64) -> Array:
        return centre.buffer(rows, width, dtype)[:, :width]

    def multiply(
        self, matrix: Sparse, rows: slice, by_row: Array, by_column: Array, transposed: bool
    ) -> None:
        tables = (
            sparse.Table(a[0, :1], a.strides[0] // a.itemsize, a.shape[1])
            for a in (by_row, by_column)
        )
        sparse.multiply(_rows(matrix, rows), *tables, transposed)

    def measure(self, matrix: Sparse, runs: Iterable[slice], factors: Factors, out: Floats) -> Job:
        return self.square(matrix, runs, factors, out, None, slice(0))

    def square(
        self,
        matrix: Sparse,
        runs: Iterable[slice],
        factors: Factors,
        out: Floats,
        gram: Array | None,
        lines: slice,
    ) -> Job:
        width, (across, down, pulls) = matrix.shape[1], factors
        block, totals = sparse.new_block(self.run_entries + width, width), np.empty((width, 3))
        for rows in runs:
            x = _rows(matrix, rows)
            totals.fill(0)
            sparse.measure(x, across, down[rows], pulls[rows], totals, block.values)
            out += totals.T
            if gram is not None:
                sparse.add_gram(x, block, lines.start, lines.step, gram)
            yield


def _rows(matrix: Sparse, rows: slice) -> sparse.Rows:
    csr = matrix.csr
    return sparse.rows_of(csr.data, csr.indices, csr.indptr[rows.start : rows.stop + 1])
