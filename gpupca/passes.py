"""Everything that reads the data: each function is one pass over a view A, block by block."""

import math
from collections.abc import Callable
from functools import reduce
from operator import add

import numpy as np

from .accuracy import SMALL, Float, Precision
from .backends.base import ROW_UNIT, TILE_UNIT, Backend, Job, Moments, Tile
from .sources.matrix import Array, spans
from .sources.view import View

# The share of the data's size that all threads' blocks, or their Gram matrices, may take.
SCRATCH_SHARE = 0.04
WIDEST_STRIP = 2048


def column_moments(backend: Backend, view: View) -> Moments:
    """Column sums and sums of squares, in float64."""
    rows, columns = view.shape
    workers = backend.workers(view.matrix)
    strips = list(spans(0, columns, max(TILE_UNIT, backend.block_bytes // (8 * ROW_UNIT))))
    groups = _split(rows, -(-workers // len(strips)))
    parts = [Moments.zeros(columns) for _ in groups]
    tiles = [
        Tile(view, "float64", group, strip, strip, None, part)
        for group, part in zip(groups, parts, strict=True)
        for strip in strips
    ]
    backend.run([_tile_job(backend, tile, workers) for tile in tiles])
    return reduce(add, parts)


def gram(backend: Backend, view: View, precision: Precision) -> tuple[Array, Moments]:
    """The upper triangle of AᵀA in float64, from products in `precision`, and A's moments."""
    rows, columns = view.shape
    workers = backend.workers(view.matrix)
    groups = _split(rows, _matrices_allowed(view, workers))
    count = -(-columns // WIDEST_STRIP)
    if len(groups) < workers:  # Too wide for a matrix each, so threads share out its tiles.
        count = max(count, math.ceil(math.sqrt(8 * workers / len(groups))))
    strips = _split(columns, count, TILE_UNIT)
    side = -(-columns // TILE_UNIT) * TILE_UNIT
    # The spare entries keep rows from lying a power of two apart, in the same cache sets.
    grams = [backend.xp.zeros((side, side + 8)) for _ in groups]
    parts = [Moments.zeros(columns) for _ in groups]
    tiles = [
        Tile(view, precision, group, left, right, matrix, part)
        for apart in reversed(range(len(strips)))  # The short diagonal jobs go last.
        for left, right in zip(strips, strips[apart:], strict=False)
        for group, matrix, part in zip(groups, grams, parts, strict=True)
    ]
    backend.run([_tile_job(backend, tile, workers) for tile in tiles])
    for other in grams[1:]:
        grams[0] += other
    return grams[0][:columns, :columns], reduce(add, parts)


def gram_product(backend: Backend, view: View, vectors: Array, dtype: Float) -> Array:
    """V AᵀA for vectors in the rows of V, reading each block once and adding up in float64."""
    xp, (rows, columns) = backend.xp, view.shape
    workers = backend.workers(view.matrix)
    length = _block_rows(backend, view, workers, columns, dtype)
    thin = xp.ascontiguousarray(vectors.T, dtype=dtype)

    def by_blas(group: slice, total: Array) -> Job:
        read = backend.reader(view, dtype)
        for part in spans(group.start, group.stop, length):
            block = read(part, slice(0, columns))
            total += (block @ thin).T @ block
            yield

    groups = _split(rows, workers, length)
    totals = [xp.zeros(vectors.shape) for _ in groups]
    backend.run(
        list(map(backend.fused_gram_product(view, vectors, dtype) or by_blas, groups, totals))
    )
    return reduce(add, totals)


def triangle(backend: Backend, view: View) -> Array:
    """R of A = QR in float64, by Householder steps that each take in another block."""
    xp, (rows, columns) = backend.xp, view.shape
    workers = backend.workers(view.matrix)
    length = max(2 * columns, backend.block_bytes // (4 * columns))
    parallel = _matrices_allowed(view, 8 * workers) == 8 * workers  # Otherwise LAPACK's threads.
    groups = _split(rows, workers if parallel else 1, length)
    factors: list[Array] = [None] * len(groups)

    def job(index: int, group: slice) -> Job:
        read = backend.reader(view, np.float64)
        for part in spans(group.start, group.stop, length):
            block = read(part, slice(0, columns))
            if factors[index] is not None:
                block = xp.concatenate([factors[index], block])
            factors[index] = xp.linalg.qr(block, mode="r")
            yield

    backend.run([job(index, group) for index, group in enumerate(groups)])
    return factors[0] if len(factors) == 1 else xp.linalg.qr(xp.concatenate(factors), mode="r")


def whole(backend: Backend, view: View) -> Array:
    """A itself in float64, for when it is no larger than the answer."""
    return backend.reader(view, np.float64)(*(slice(0, side) for side in view.shape))


def project(
    backend: Backend,
    view: View,
    vectors: Array,
    dtype: Float,
    receive: Callable[[slice, Array], None],
    out: Array | None = None,
) -> None:
    """Hand `receive` each run of rows of AVᵀ, for vectors in the rows of V.

    The runs are written straight into `out`, if there is one.
    """
    xp, (rows, columns), count = backend.xp, view.shape, len(vectors)
    workers = backend.workers(view.matrix)
    fused = backend.fused_projection(view, vectors, dtype)
    width = columns if columns < WIDEST_STRIP or view.matrix.size <= SMALL else WIDEST_STRIP // 2
    held = max(1 if fused else width, count if out is None else min(count, ROW_UNIT))
    length = _block_rows(backend, view, workers, held, dtype)
    thin = vectors.astype(dtype, copy=False).T

    def job(group: slice) -> Job:
        read = backend.reader(view, dtype)
        for part in spans(group.start, group.stop, length):
            scores = xp.empty((part.stop - part.start, count), dtype) if out is None else out[part]
            if fused:
                yield from fused(part, scores)
            else:
                xp.matmul(read(part, slice(0, width)), thin[:width], out=scores)
                for strip in spans(width, columns, width):
                    scores += read(part, strip) @ thin[strip]
            receive(part, scores)
            yield

    backend.run([job(group) for group in _split(rows, workers, min(length, ROW_UNIT))])


def decompose(
    backend: Backend, view: View, axes: Array, receive: Callable[[slice, Array, Array], None]
) -> None:
    """Hand `receive` each run of rows' scores on orthonormal `axes` and what those miss."""
    rows, columns = view.shape
    workers = backend.workers(view.matrix)
    length = _block_rows(backend, view, workers, 3 * columns, np.float64)

    def job(group: slice) -> Job:
        read = backend.reader(view, np.float64)
        for part in spans(group.start, group.stop, length):
            block = read(part, slice(0, columns))
            scores = block @ axes.T
            block -= scores @ axes
            receive(part, scores, block)
            yield

    backend.run([job(group) for group in _split(rows, workers, length)])


def _split(total: int, parts: int, unit: int = ROW_UNIT) -> list[slice]:
    """At most `parts` about equal slices that start on multiples of `unit`."""
    return list(spans(0, total, -(-total // (parts * unit)) * unit))


def _scratch_bytes(view: View) -> float:
    return SCRATCH_SHARE * view.matrix.size * view.matrix.dtype.itemsize


def _matrices_allowed(view: View, wanted: int) -> int:
    columns = view.shape[1]
    always = 2 if columns <= WIDEST_STRIP else 1
    return min(wanted, max(always, int(_scratch_bytes(view) / (8 * columns**2))))


def _block_rows(
    backend: Backend, view: View, workers: int, width: int, dtype: type, depth: int = ROW_UNIT
) -> int:
    """Rows that fill a block, or `depth` of them since BLAS likes that; fewer if memory is short."""
    row_bytes = width * np.dtype(dtype).itemsize
    fitting = backend.block_bytes // row_bytes
    if view.matrix.size <= SMALL:
        return max(fitting, min(depth, SMALL // width), 1)
    affordable = int(_scratch_bytes(view) / (workers * row_bytes))
    return max(min(max(fitting, depth), affordable), fitting // 8, 16)


def _tile_job(backend: Backend, tile: Tile, workers: int) -> Job:
    return backend.fused(tile) or _tile_by_blas(backend, tile, workers)


def _tile_by_blas(backend: Backend, tile: Tile, workers: int) -> Job:
    xp, view, diagonal = backend.xp, tile.view, tile.left == tile.right
    cheap = tile.precision == "float32"
    dtype = view.matrix.result_dtype if cheap else np.float64
    width = tile.left.stop - tile.left.start
    length = _block_rows(backend, view, workers, width * (2 - diagonal), dtype, depth=2048)
    read_left = backend.reader(view, dtype)
    read_right = read_left if diagonal else backend.reader(view, dtype)
    multiply = _jittered_product(backend, tile) if cheap else lambda a, b: a.T @ b
    sums, squares, lumps = (xp.zeros(width) for _ in range(3))
    for rows in spans(tile.rows.start, tile.rows.stop, length):
        left = read_left(rows, tile.left)
        if diagonal:
            weighted = view.roots is not None and not view.transposed
            roots = backend.upload(view.roots[rows]) if weighted else xp.ones(len(left))
            sums += roots.astype(dtype) @ left
            block_squares = xp.einsum("ij,ij->j", left, left).astype(np.float64)
            squares += block_squares
            lumps += cheap * block_squares**2
        if tile.gram is not None:
            right = left if diagonal else read_right(rows, tile.right)
            tile.gram[tile.left, tile.right] += multiply(left, right)
        yield
    if diagonal:
        moments = tile.moments
        for total, part in [
            (moments.sums, sums),
            (moments.squares, squares),
            (moments.lumps, lumps),
        ]:
            total[tile.left] = backend.download(part)


def _jittered_product(backend: Backend, tile: Tile) -> Callable[[Array, Array], Array]:
    """aᵀb in float32, with each block's columns scaled at random and the scales then undone.

    Repeated values would otherwise round the same way in every block and column.
    """
    random = np.random.default_rng([tile.rows.start, tile.left.start, tile.right.start])

    def jitter(block: Array) -> tuple[Array, Array]:
        scales = backend.upload(1 + random.random(block.shape[1], np.float32))
        block *= scales
        return block.astype(np.float32, copy=False), 1 / scales.astype(np.float64)

    def multiply(a: Array, b: Array) -> Array:
        left, undo_left = jitter(a)
        right, undo_right = (left, undo_left) if b is a else jitter(b)
        product = (left.T @ right) * undo_right
        product *= undo_left[:, None]
        return product

    return multiply
