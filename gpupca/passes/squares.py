"""Passes that add up a view A's products with itself."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np

from ..accuracy import Floats, Precision
from ..backends.base import ROW_UNIT, TILE_UNIT, Backend, Job, Moments, Tile
from ..sources.matrix import Array, spans
from ..sources.sparse import Sparse
from ..sources.view import View
from . import sparse
from .layout import block_budget, block_rows, matrices_allowed, split

# Tensor cores' sums have no known error, so it is measured along this many random vectors.
PROBES = 8


def column_moments(backend: Backend, view: View) -> Moments:
    """Column sums and sums of squares, in float64."""
    if view.is_sparse:
        return sparse.column_moments(backend, view)
    rows, columns = view.shape
    workers = backend.workers(view.matrix)
    width = backend.block_bytes // (min(rows, 2 * ROW_UNIT) // 2 + 1)
    strips = list(spans(0, columns, max(TILE_UNIT, width)))
    groups = split(rows, -(-workers // len(strips)))
    parts, budget = [Moments.zeros(columns) for _ in groups], block_budget(backend, view, workers)
    tiles = [
        Tile(view, "float64", group, strip, strip, None, part, budget)
        for group, part in zip(groups, parts, strict=True)
        for strip in strips
    ]
    backend.run([_tile_job(backend, tile, workers) for tile in tiles])
    return reduce(add, parts)


def extents(backend: Backend, view: View) -> Floats:
    """On the host, each column's largest size before its gain."""
    matrix, (samples, features) = view.matrix, view.shape
    if isinstance(matrix, Sparse) and not view.shift.any():
        return matrix.extents(view.roots)
    largest = np.zeros(features)
    for rows in spans(0, samples, max(1, 2**20 // features)):
        sizes = np.abs(matrix.host_piece(rows).astype(np.float64) - view.shift)
        if view.roots is not None:
            sizes = np.where(view.roots[rows, None] > 0, sizes * view.roots[rows, None], 0)
        largest = np.maximum(largest, sizes.max(0))
    return largest


def gram(backend: Backend, view: View, precision: Precision) -> tuple[Array, Moments]:
    """The upper triangle of AᵀA in float64, from products in `precision`, and A's moments."""
    if view.is_sparse:
        if precision == "float64" and backend.costs(view.matrix).squares_sparse(view.matrix.fill):
            return sparse.gram(backend, view)
        view = replace(view, matrix=backend.sparse.filled_in(sparse.adopted(backend, view)))
    rows, columns = view.shape
    workers = backend.workers(view.matrix)
    groups = split(rows, matrices_allowed(view, workers))
    count = -(-columns // backend.widest_strip)
    if len(groups) < workers:  # Too wide for a matrix each, so threads share out its tiles.
        count = max(count, math.ceil(math.sqrt(8 * workers / len(groups))))
    strips = split(columns, count, TILE_UNIT)
    side = -(-columns // TILE_UNIT) * TILE_UNIT
    # The spare entries keep rows from lying a power of two apart, in the same cache sets.
    grams = [backend.xp.zeros((side, side + 8)) for _ in groups]
    probes = PROBES * (precision == "float16")
    parts = [Moments.zeros(columns, probes, backend.sum_depth) for _ in groups]
    budget = block_budget(backend, view, workers)
    tiles = [
        Tile(view, precision, group, left, right, matrix, part, budget)
        for apart in reversed(range(len(strips)))  # The short diagonal jobs go last.
        for left, right in zip(strips, strips[apart:], strict=False)
        for group, matrix, part in zip(groups, grams, parts, strict=True)
    ]
    backend.run([_tile_job(backend, tile, workers) for tile in tiles])
    for other in grams[1:]:
        grams[0] += other
    return grams[0][:columns, :columns], reduce(add, parts)


def _tile_job(backend: Backend, tile: Tile, workers: int) -> Job:
    return backend.fused(tile) or _tile_by_blas(backend, tile, workers)


def _tile_by_blas(backend: Backend, tile: Tile, workers: int) -> Job:
    """On the host, for what the CPU's kernels leave to BLAS."""
    view, columns, moments = tile.view, tile.left, tile.moments
    cheap, diagonal = tile.precision == "float32", columns == tile.right
    dtype = view.matrix.result_dtype if cheap else np.float64
    width = columns.stop - columns.start
    length = block_rows(backend, view, workers, width * (2 - diagonal), dtype, depth=2048)
    length = max(length, min(width, 2048))  # A block may be as large as its product.
    read_left = backend.reader(view, dtype)
    read_right = read_left if diagonal else backend.reader(view, dtype)
    multiply = _jittered_product(tile) if cheap else lambda a, b: a.T @ b
    row_roots = None if view.transposed else view.roots
    for rows in spans(tile.rows.start, tile.rows.stop, length):
        left = read_left(rows, columns)
        if diagonal:
            roots = np.ones(len(left)) if row_roots is None else row_roots[rows]
            squares = np.einsum("ij,ij->j", left, left).astype(np.float64)
            moments.sums[columns] += roots.astype(dtype) @ left
            moments.squares[columns] += squares
            moments.lumps[columns] += cheap * squares**2
            moments.stirs[columns] += squares
            if not squares.all():
                moments.stirs[columns][squares == 0] += left[:, squares == 0].any(0)
        if tile.gram is not None:
            right = left if diagonal else read_right(rows, tile.right)
            tile.gram[columns, tile.right] += multiply(left, right)
        yield


def _jittered_product(tile: Tile) -> Callable[[Array, Array], Array]:
    """aᵀb in float32, with each block's columns scaled at random and the scales then undone.

    Repeated values would otherwise round the same way in every block and column.
    """
    first_row = tile.view.first_row + tile.rows.start
    random = np.random.default_rng([first_row, tile.left.start, tile.right.start])

    def jitter(block: Array) -> tuple[Array, Array]:
        scales = 1 + random.random(block.shape[1], np.float32)
        block *= scales
        return block.astype(np.float32, copy=False), 1 / scales.astype(np.float64)

    def multiply(a: Array, b: Array) -> Array:
        left, undo_left = jitter(a)
        right, undo_right = (left, undo_left) if b is a else jitter(b)
        product = (left.T @ right) * undo_right
        product *= undo_left[:, None]
        return product

    return multiply
