"""Feeds a view to the kernel in centre.cu."""

import functools

import cupy
import numpy as np

from ...accuracy import Float
from ...hardware import Card
from ...sources.matrix import Array, lies_by_row
from ...sources.view import View
from .compiled import THREADS, kernel
from .staging import Staging

WARP = 32
THREADS_PER_MULTIPROCESSOR = 2048
# A thread needs this many rows to repay its start and its totals.
LEAST_ROWS = 16


class Centring:
    """Reads blocks of a view with arithmetic in `dtype` or better."""

    def __init__(self, view: View, dtype: Float, staging: Staging, card: Card) -> None:
        dtype = np.float64 if view.is_extreme else dtype  # CuPy flushes float32 subnormals to 0.
        self.view, self.dtype, self.staging = view, np.dtype(dtype), staging
        self.threads = card.multiprocessors * THREADS_PER_MULTIPROCESSOR
        self.by_row = lies_by_row(view.matrix.piece(slice(0, 2), slice(0, 2))) != view.transposed

        @functools.lru_cache(maxsize=1)
        def terms(start: int, stop: int) -> list[Array]:
            together = cupy.asarray(np.stack(view.terms(slice(start, stop), dtype)))
            return [together[index] for index in range(3)]

        self.terms, self.no_totals = terms, cupy.empty(1)

    def new_block(self, rows: int, columns: int, dtype: Float) -> Array:
        """In the data's own memory order, so that reads and writes both coalesce."""
        return cupy.empty((rows, columns), dtype, "C" if self.by_row else "F")

    def new_totals(self, rows: int, columns: int) -> Array:
        """Each thread's sums, sums of squares and largest sizes, for blocks of about this shape."""
        down = self._threads(columns)[0]
        return cupy.zeros((3, columns, self._groups(rows, columns) * down))

    def read(
        self, rows: slice, columns: slice, out: Array | None = None, totals: Array | None = None
    ) -> None:
        """Write a block to the corner of `out`, add to `totals`, or both."""
        view, (samples, features) = self.view, self.view.locate(rows, columns)
        height, width = rows.stop - rows.start, columns.stop - columns.start
        down, across = self._threads(width)
        groups = self._groups(height, width) if totals is None else totals.shape[2] // down
        terms = self.terms(features.start, features.stop)
        unused = terms[0]
        weighted = view.roots is not None
        roots = unused if view.roots is None else cupy.asarray(view.roots[samples], self.dtype)
        target = unused[None] if out is None else out
        with self.staging.fetch(view.matrix.piece(samples, features)) as piece:
            launch = kernel(
                "centre",
                STORED=piece.dtype,
                REAL=self.dtype,
                OUT=target.dtype,
                TRANSPOSED=view.transposed,
                MEASURES=totals is not None,
                WRITES=out is not None,
            )
            strides = piece.strides[::-1] if view.transposed else piece.strides
            arguments = (
                *(piece.origin, *strides, height, width, view.first_row + rows.start),
                *(*terms, roots, int(weighted)),
                *(target, *(stride // target.itemsize for stride in target.strides)),
                *(self.no_totals if totals is None else totals, int(not self.by_row)),
            )
            threads = (across, down) if self.by_row else (down, across)
            launch((-(-width // across), groups), threads, arguments)

    def _threads(self, columns: int) -> tuple[int, int]:
        """How many rows and columns a block of threads covers."""
        across = min(columns, THREADS if self.by_row else THREADS // WARP)
        return THREADS // across, across

    def _groups(self, rows: int, columns: int) -> int:
        """How many blocks of threads share a column."""
        down = self._threads(columns)[0]
        return max(1, min(self.threads // (columns * down), rows // (LEAST_ROWS * down)))
