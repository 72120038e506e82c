"""A view's moments and Gram matrix, from products of short chunks added up in float64."""

import cupy
import numpy as np

from ...accuracy import Floats
from ...hardware import CHUNK_ROWS, Card
from ...sources.matrix import Array, spans
from ..base import Job, Tile
from . import blas
from .centre import Centring
from .compiled import THREADS, kernel
from .staging import Staging

# Tensor cores want every side to be a multiple of this.
ALIGNMENT = 8
# A float16 step is at most this share of the value, and at least this large.
HALF_STEP, LEAST_STEP = 2.0**-10, 2.0**-24


def run_tile(tile: Tile, staging: Staging, card: Card) -> Job:
    """Do a tile on the diagonal, reading each entry once."""
    view, columns, cheap = tile.view, tile.left, tile.precision == "float16"
    rows, width = tile.rows.stop - tile.rows.start, columns.stop - columns.start
    centring = Centring(view, view.matrix.result_dtype if cheap else np.float64, staging, card)
    staged = 2 * width * view.matrix.dtype.itemsize * (view.matrix.device != staging.device)
    if tile.gram is None:
        square, length = None, max(1, tile.budget // staged) if staged else rows
    else:
        square = _Square(tile, centring, staged)
        length = len(square.block)
    totals = centring.new_totals(min(rows, length), width)
    for part in spans(tile.rows.start, tile.rows.stop, length):
        centring.read(part, columns, None if square is None else square.block, totals)
        if square is not None:
            square.add(part.stop - part.start)
        yield
    sums, squares, peaks = cupy.asnumpy(cupy.concatenate([totals[:2].sum(2), totals[2:].max(2)]))
    moments = tile.moments
    moments.sums[columns], moments.squares[columns], moments.stirs[columns] = sums, squares, peaks
    if square is not None:
        moments.misses[:, columns] = square.finish()
    if cheap:  # Rounding up or down by at most a step has a deviation of at most half of one.
        varies = peaks > 0
        moments.noise[columns] = varies * (squares * HALF_STEP**2 + rows * LEAST_STEP**2) / 4
        moments.spread[columns] = varies * np.maximum(peaks * HALF_STEP, LEAST_STEP) / 2


class _Square:
    """Adds up HᵀH over blocks H.

    A few more columns hold HΩ for random signs Ω, so the same products give Hᵀ(HΩ). Its difference
    from (HᵀH)Ω measures how the card's sums went wrong, whatever their design.
    """

    def __init__(self, tile: Tile, centring: Centring, staged: int) -> None:
        self.tile, self.width = tile, tile.left.stop - tile.left.start
        rows, probes = tile.rows.stop - tile.rows.start, len(tile.moments.misses)
        half = tile.precision == "float16"
        entry, product = (np.float16, np.float32) if half else (np.float64, np.float64)
        self.padded = _aligned(self.width)
        side = self.padded + probes
        row_bytes = staged + side * entry().itemsize
        self.chunk = _aligned(max(1, min(CHUNK_ROWS, rows, tile.budget // row_bytes)))
        chunk_bytes = self.chunk * row_bytes + side**2 * product().itemsize
        chunks = max(1, min(tile.budget // chunk_bytes, -(-rows // self.chunk)))
        self.block = centring.new_block(chunks * self.chunk, side, entry)
        if self.padded > self.width:
            self.block[:, self.width : self.padded] = 0
        self.products = cupy.empty((chunks, side, side), product)
        self.totals = cupy.zeros(
            (max(1, min(chunks // 8, centring.threads // side**2)), side, side)
        )
        signs = np.random.default_rng(0).choice([-1, 1], (self.padded, probes))
        self.signs = cupy.asarray(signs.astype(entry))

    def add(self, rows: int) -> None:
        """Take in the first rows of the block."""
        chunks, size = -(-rows // self.chunk), self.block.shape[1] ** 2
        block, products = self.block[: chunks * self.chunk], self.products[:chunks]
        if rows < len(block):
            block[rows:] = 0
        blas.multiply(block[:, : self.padded], self.signs, block[:, self.padded :])
        blas.square_chunks(block, self.chunk, products)
        launch = kernel("add_chunks", PRODUCT=products.dtype)
        grid = -(-size // THREADS), len(self.totals)
        launch(grid, (THREADS,), (products, chunks, size, self.totals))

    def finish(self) -> Floats:
        """Add the result to the tile's matrix, and return how far each probe missed."""
        tile, width = self.tile, self.width
        total: Array = self.totals[0] if len(self.totals) == 1 else self.totals.sum(0)
        gram = total[:width, :width]
        assert tile.gram is not None
        tile.gram[tile.left, tile.left] += gram
        misses = self.signs[:width].astype(np.float64).T @ gram - total[self.padded :, :width]
        return cupy.asnumpy(misses)


def _aligned(count: int) -> int:
    return -(-count // ALIGNMENT) * ALIGNMENT
