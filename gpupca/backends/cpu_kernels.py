"""Feeds views to the Numba kernels."""

import functools
from collections.abc import Callable, Iterator
from itertools import accumulate, pairwise

import numpy as np

from gpupca_kernels import centre, gram, held, moments, simd, target, thin

from ..accuracy import Float, Precision
from ..sources.matrix import EVERY, Array, spans
from ..sources.view import View
from .base import FUSED_BLOCK, ROW_UNIT, Job, Moments, Product, Reader, Step, Tile

# Only x86's paired multiply-add makes 16-bit products quicker than BLAS's float32.
HAS_FAST_INT16 = target.HAS_AVX2
# Up to these many columns, the float64 kernel beats each other way to multiply.
BEATS_INT16, BEATS_FLOAT32_BLAS, BEATS_FLOAT64_BLAS = 8, 128, 2048 if target.HAS_AVX512 else 512
# Past these, BLAS's packing repays itself, or a block no longer fits in the cache.
MOST_VECTORS, WIDEST_THIN = 128, 4096


def features() -> list[str]:
    """What the processor has that the kernels use."""
    has = {"AVX2": target.HAS_AVX2, "AVX-512": target.HAS_AVX512, "float16": target.READS_FLOAT16}
    return [name for name, present in has.items() if present]


def cheap_precision(columns: int) -> Precision | None:
    if HAS_FAST_INT16:
        return "int16" if columns > BEATS_INT16 else None
    return "float32" if columns > BEATS_FLOAT32_BLAS else None


def fused(tile: Tile) -> Job | None:
    if tile.gram is None:
        return _measure(tile)
    if tile.precision == "int16":
        return _run_tile(tile, tile.view.matrix.result_dtype)
    whole = tile.left == tile.right == slice(0, tile.view.shape[1])
    narrow = tile.precision == "float64" and whole and tile.left.stop <= BEATS_FLOAT64_BLAS
    return _run_tile(tile, np.float64) if narrow else None


def projection(view: View, vectors: Array, dtype: Float) -> Product | None:
    if not _is_thin(view, vectors):
        return None
    calls = _thin_calls(view, vectors, dtype)

    def project(rows: slice, out: Array) -> Job:
        for part, x, work in calls(rows):
            thin.project(x, part.stop - part.start, work, out[part.start - rows.start :])
            yield

    return project


def gram_product(view: View, vectors: Array, dtype: Float) -> Product | None:
    if not _is_thin(view, vectors):
        return None
    calls, (count, columns) = _thin_calls(view, vectors, dtype), vectors.shape

    def add(rows: slice, total: Array) -> Job:
        padded = centre.buffer(centre.padded(columns), centre.padded(count), np.float64)
        for part, x, work in calls(rows):
            thin.add_gram_product(x, part.stop - part.start, work, padded)
            yield
        total += padded[:columns, :count].T

    return add


def _is_thin(view: View, vectors: Array) -> bool:
    return 0 < len(vectors) <= MOST_VECTORS and view.shape[1] <= WIDEST_THIN


def _thin_calls(
    view: View, vectors: Array, dtype: Float
) -> Callable[[slice], Iterator[tuple[slice, centre.Stored, thin.Workspace]]]:
    describe, packed = _describer(view, dtype), thin.pack_vectors(vectors, dtype)
    columns = slice(0, view.shape[1])

    def calls(rows: slice) -> Iterator[tuple[slice, centre.Stored, thin.Workspace]]:
        for part in _calls(view, rows, columns.stop):
            x = describe(part, columns)
            yield part, x, thin.new_workspace(packed, len(vectors), x.lines_are_rows)

    return calls


def reader(view: View, dtype: Float) -> Reader:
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


def measure_small(view: View) -> Moments:
    (rows, columns), found = view.shape, Moments.zeros(view.shape[1])
    totals, x = centre.buffer(3, columns, np.float64), _whole(view)
    moments.add_moments(x, rows, columns, totals)
    found.sums[:], found.squares[:], found.stirs[:] = totals[:, :columns]
    return found


def hold(view: View) -> tuple[Array, Step]:
    assert held.BLOCK == FUSED_BLOCK
    (rows, columns), x, side = view.shape, _whole(view), simd.TRANSPOSE_SIDE
    block = centre.buffer(centre.padded(rows, side), columns, np.float64, zeroed=False)
    block[rows:] = block[:, columns:] = 0
    spare = block if x.lines_are_rows else centre.buffer(side, rows, np.float64)
    centre.read_block(x, 0, rows, columns, block, spare)
    return block, functools.partial(
        held.extend, block, centre.buffer(2 * held.BLOCK, columns, np.float64)
    )


def _whole(view: View) -> centre.Stored:
    piece, terms = _readable(view, EVERY, EVERY), np.zeros((3, view.shape[1] + target.LANES))
    terms[:, : view.shape[1]] = view.terms(EVERY, np.float64)
    roots = terms[0, :0] if view.roots is None else np.append(view.roots, np.zeros(target.LANES))
    return centre.describe(piece, terms[0], terms[1], terms[2], roots, False)


def _readable(view: View, samples: slice, features: slice) -> Array:
    piece = view.matrix.host_piece(samples, features)
    return piece if centre.is_readable(piece) else piece.astype(view.matrix.result_dtype)


def _describer(view: View, dtype: Float) -> Callable[[slice, slice], centre.Stored]:
    def padded(vector: Array) -> Array:
        return np.concatenate([vector, np.zeros(target.LANES)], dtype=dtype)

    @functools.lru_cache(maxsize=2)
    def terms(start: int, stop: int) -> list[Array]:
        return [padded(vector) for vector in view.terms(slice(start, stop), dtype)]

    def describe(rows: slice, columns: slice) -> centre.Stored:
        samples, features = view.locate(rows, columns)
        piece = _readable(view, samples, features)
        shift, gain, offset = terms(features.start, features.stop)
        roots = shift[:0] if view.roots is None else padded(view.roots[samples])
        return centre.describe(piece, shift, gain, offset, roots, view.transposed)

    return describe


def _calls(view: View, rows: slice, width: int) -> Iterator[slice]:
    """Long calls keep threads from queueing for the GIL; a piece that is a copy stays short."""
    matrix = view.matrix
    in_place = matrix.device is None and not matrix.copies
    in_place = in_place and centre.is_readable(matrix.piece(slice(0, 2), slice(0, 2)))
    entries = 2**22 if in_place else 2**19
    length = max(1, entries // (width * ROW_UNIT)) * ROW_UNIT
    cuts = [rows.start, rows.stop]
    if not view.transposed and len(matrix.members) * ROW_UNIT <= matrix.shape[0]:
        # A piece of a stack is a copy only if it spans two members.
        ends = accumulate(member.shape[0] for member in matrix.members)
        cuts[1:1] = (end for end in ends if rows.start < end < rows.stop)
    return (part for start, stop in pairwise(cuts) for part in spans(start, stop, length))


def _measure(tile: Tile) -> Job:
    describe, columns, found = _describer(tile.view, np.float64), tile.left, tile.moments
    width = columns.stop - columns.start
    totals = centre.buffer(3, width, np.float64)
    for rows in _calls(tile.view, tile.rows, width):
        totals.fill(0)
        moments.add_moments(describe(rows, columns), rows.stop - rows.start, width, totals)
        for whole, part in zip((found.sums, found.squares, found.stirs), totals, strict=True):
            whole[columns] += part[:width]
        yield


def _run_tile(tile: Tile, dtype: Float) -> Job:
    view, packs = tile.view, tile.precision == "int16"
    describe = _describer(view, dtype)

    def strip(columns: slice) -> gram.Strip:
        return gram.new_strip(columns, view.shape[0], dtype, packs=packs)

    diagonal = tile.left == tile.right
    left = strip(tile.left)
    right = left if diagonal else strip(tile.right)
    for rows in _calls(view, tile.rows, left.width):
        x, count = describe(rows, tile.left), rows.stop - rows.start
        if packs:
            y = x if diagonal else describe(rows, tile.right)
            gram.add_int16_gram(x, y, view.first_row + rows.start, count, left, right, tile.gram)
        else:
            gram.add_float64_gram(x, count, left, tile.gram)
        yield
    if diagonal:
        totals, found = left.totals[:, : left.width], tile.moments
        found.sums[tile.left] = totals[gram.SUMS]
        found.squares[tile.left] = totals[gram.SQUARES]
        found.stirs[tile.left] = totals[gram.PEAKS]
        # Rounding up or down by at most a step has a deviation of at most half of one.
        found.noise[tile.left] = totals[gram.STEP_SQUARES] / 4
        found.spread[tile.left] = totals[gram.LARGEST_STEP] / 2
