"""Sparse rows on a card, through cuSPARSE."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import cupy
import cupyx.scipy.sparse
import numpy as np

from ...accuracy import Float, Floats
from ...sources.matrix import Array, Matrix
from ...sources.sparse import Sparse
from ..base import Factors, Job, SparseWork


class CudaSparse(SparseWork):
    def __init__(self, device: int, block_bytes: int) -> None:
        self.device = device
        self.run_entries = self.run_rows = block_bytes // 8

    def adopt(self, matrix: Sparse) -> Sparse:
        if matrix.device == self.device:
            return matrix
        csr = matrix.host_data()
        kept = csr.dtype in (np.float32, np.float64)
        return matrix.holding(
            cupyx.scipy.sparse.csr_matrix(csr if kept else csr.astype(matrix.result_dtype))
        )

    def filled_in(self, matrix: Sparse) -> Matrix:
        csr = self.adopt(matrix).csr

        def piece(rows: Any, columns: slice) -> Array:
            block = csr[rows, columns].tocoo()  # toarray would sort the entries first.
            dense = cupy.zeros(block.shape, block.dtype)
            dense[block.row, block.col] = block.data
            return dense

        return replace(matrix, piece=piece, device=self.device)

    def table(self, rows: int, width: int, dtype: Float = np.float64) -> Array:
        return cupy.zeros((width, rows)).T  # cuSPARSE is given column-major arrays.

    def multiply(
        self, matrix: Sparse, rows: slice, by_row: Array, by_column: Array, transposed: bool
    ) -> None:
        block = matrix.csr[rows].astype(np.float64)
        if transposed:
            by_column += block.T @ by_row
        else:
            by_row += block @ by_column

    def measure(self, matrix: Sparse, runs: Iterable[slice], factors: Factors, out: Floats) -> Job:
        across, down, pulls = map(cupy.asarray, factors)
        totals = cupy.zeros(out.shape)
        for rows in runs:
            if matrix.starts[rows.start] < matrix.starts[rows.stop]:
                block = matrix.csr[rows].tocoo()
                values = block.data * across[block.col] * down[rows][block.row]
                terms = values * pulls[rows][block.row], values**2, cupy.abs(values)
                totals += cupy.stack(
                    [cupy.bincount(block.col, term, len(across)) for term in terms]
                )
            yield
        out += cupy.asnumpy(totals)
