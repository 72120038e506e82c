"""Feeds views to the Numba kernels."""

import functools
from collections.abc import Callable

import numpy as np

from gpupca_kernels import centre, gram, target

from ..accuracy import Precision
from ..sources.matrix import Array, spans
from ..sources.view import View
from .base import ROW_UNIT, Job, Reader, Tile

# Only x86's paired multiply-add makes 16-bit products quicker than BLAS's float32.
HAS_FAST_INT16 = target.HAS_AVX2
# Up to this many columns the float64 kernel beats the cheaper products, which must first pack.
NARROW = 24
# Up to this many it beats BLAS in float64.
WIDEST_FLOAT64 = 96


def cheap_precision(columns: int) -> Precision | None:
    if HAS_FAST_INT16:
        return "int16" if columns > NARROW else None
    return "float32" if columns > WIDEST_FLOAT64 else None


def fused(tile: Tile) -> Job | None:
    if tile.precision == "int16":
        return _run_tile(tile, tile.view.matrix.result_dtype)
    whole = tile.left == tile.right == slice(0, tile.view.shape[1])
    narrow = tile.precision == "float64" and whole and tile.left.stop <= WIDEST_FLOAT64
    return _run_tile(tile, np.float64) if narrow or tile.gram is None else None


def reader(view: View, dtype: type[np.floating]) -> Reader:
    describe, out = _describer(view, dtype), np.empty((0, 0), dtype)

    def read(rows: slice, columns: slice) -> Array:
        nonlocal out
        stored = describe(rows, columns)
        shape = rows.stop - rows.start, columns.stop - columns.start
        lines, count = shape if stored.lines_are_rows else shape[::-1]
        if lines > out.shape[0] or count > out.shape[1]:
            out = centre.buffer(lines, count, dtype)
        centre.read_lines(stored, 0, lines, 0, count, out)
        return out[:lines, :count] if stored.lines_are_rows else out[:lines, :count].T

    return read


def _describer(view: View, dtype: type[np.floating]) -> Callable[[slice, slice], centre.Stored]:
    def padded(vector: Array) -> Array:
        return np.concatenate([vector, np.zeros(target.LANES)], dtype=dtype)

    @functools.lru_cache(maxsize=2)
    def terms(start: int, stop: int) -> list[Array]:
        return [padded(vector) for vector in view.terms(slice(start, stop), dtype)]

    def describe(rows: slice, columns: slice) -> centre.Stored:
        samples, features = view.locate(rows, columns)
        piece = view.matrix.host_piece(samples, features)
        if not centre.is_readable(piece):
            piece = piece.astype(view.matrix.result_dtype)
        shift, gain, offset = terms(features.start, features.stop)
        roots = shift[:0] if view.roots is None else padded(view.roots[samples])
        return centre.describe(piece, shift, gain, offset, roots, view.transposed)

    return describe


def _run_tile(tile: Tile, dtype: type[np.floating]) -> Job:
    view, packs = tile.view, tile.precision == "int16"
    describe = _describer(view, dtype)

    def strip(columns: slice) -> gram.Strip:
        return gram.new_strip(columns.start, columns.stop - columns.start, dtype, packs=packs)

    diagonal = tile.left == tile.right
    left = strip(tile.left)
    right = left if diagonal else strip(tile.right)
    # Long calls keep many threads from queueing for the GIL; a piece that is a copy stays short.
    corner = view.matrix.host_piece(slice(0, 2), slice(0, 2))
    entries = 2**22 if centre.is_readable(corner) and not view.matrix.copies else 2**19
    length = max(1, entries // (left.width * ROW_UNIT)) * ROW_UNIT
    for rows in spans(tile.rows.start, tile.rows.stop, length):
        x, count = describe(rows, tile.left), rows.stop - rows.start
        if packs:
            y = x if diagonal else describe(rows, tile.right)
            gram.add_int16_gram(x, y, rows.start, count, left, right, tile.gram)
        else:
            gram.add_float64_moments(x, count, left, np.empty((0, 0)) if tile.gram is None else tile.gram)
        yield
    if diagonal:
        totals, moments = left.totals[:, : left.width], tile.moments
        moments.sums[tile.left] = totals[gram.SUMS]
        moments.squares[tile.left] = totals[gram.SQUARES]
        # Rounding up or down by at most a step has a deviation of at most half of one.
        moments.noise[tile.left] = totals[gram.STEP_SQUARES] / 4
        moments.spread[tile.left] = totals[gram.LARGEST_STEP] / 2
