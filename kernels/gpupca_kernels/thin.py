"""Products of stored data with a few vectors, one cached block of rows at a time."""

from typing import NamedTuple

import numpy as np

from .centre import BLOCK_ROWS, Array, Stored, buffer, next_block, padded, read_lines
from .simd import add_outer, add_widened, empty_tile, lanes_of, load, prefetch, store
from .target import kernel

# A tile's rows stay in the first-level cache over this many columns.
DEPTH = 256


class Workspace(NamedTuple):
    """A block, in the data's own memory order, and its product with `width` vectors."""

    columns: int
    width: int
    vectors: Array
    """In its columns."""
    block: Array
    row_stride: int
    column_stride: int
    scores: Array


def pack_vectors(vectors: Array, dtype: type[np.floating]) -> Array:
    """The rows of `vectors` as the columns of a buffer."""
    packed = buffer(vectors.shape[1], len(vectors), dtype)
    packed[:, : len(vectors)] = vectors.T
    return packed


def new_workspace(vectors: Array, width: int, lines_are_rows: bool) -> Workspace:
    """Allocate a workspace for packed vectors."""
    columns, dtype = len(vectors), vectors.dtype
    if lines_are_rows:
        rows = 64
        block = buffer(rows, padded(columns), dtype)
        strides = block.shape[1], 1
    else:  # Each column's share of a block must be long enough to read at full speed.
        rows = BLOCK_ROWS
        block = buffer(padded(columns), rows, dtype)
        strides = 1, block.shape[1]
    return Workspace(columns, width, vectors, block, *strides, buffer(rows, width, dtype))


@kernel
def _score_block(x: Stored, row: int, rows: int, work: Workspace) -> None:
    block, scores, vectors, zero = work.block, work.scores, work.vectors, np.intp(0)
    dtype, pitch = block.dtype, scores.shape[1]
    lanes, height = lanes_of(dtype), len(empty_tile(dtype))
    if x.lines_are_rows:
        read_lines(x, row, rows, zero, work.columns, block)
    else:
        read_lines(x, zero, work.columns, row, rows, block)
    steps = -(-rows // height) * -(-work.width // lanes) * work.columns
    ahead, pace = next_block(x, row, rows, work.columns, steps)
    for first in range(0, work.columns, DEPTH):
        for i in range(0, rows, height):
            for j in range(0, work.width, lanes):
                tile = empty_tile(dtype)
                for column in range(first, min(first + DEPTH, work.columns)):
                    prefetch(x.origin, ahead)
                    ahead += pace
                    at = i * work.row_stride + column * work.column_stride
                    v = load(vectors, column * pitch + j, dtype)
                    tile = add_outer(tile, block, at, work.row_stride, v)
                for below in range(height):
                    at = (i + below) * pitch + j
                    store(
                        scores, at, tile[below] + load(scores, at, dtype) if first else tile[below]
                    )


@kernel
def project(x: Stored, count: int, work: Workspace, out: Array) -> None:
    """Put xVᵀ in `out`."""
    for row in range(0, count, len(work.scores)):
        rows = min(len(work.scores), count - row)
        _score_block(x, row, rows, work)
        for i in range(rows):
            source, target = work.scores[i], out[row + i]
            for j in range(work.width):
                target[j] = source[j]


@kernel
def add_gram_product(x: Stored, count: int, work: Workspace, total: Array) -> None:
    """Add xᵀxVᵀ to `total`, which is float64 with both sides padded."""
    block, scores = work.block, work.scores
    dtype, pitch = block.dtype, total.shape[1]
    for row in range(0, count, len(scores)):
        rows = min(len(scores), count - row)
        _score_block(x, row, rows, work)
        for column in range(0, work.columns, len(empty_tile(dtype))):
            for j in range(0, work.width, lanes_of(dtype)):
                tile = empty_tile(dtype)
                for below in range(len(tile)):
                    for along in range(0, lanes_of(dtype), 8):
                        prefetch(total, (column + below) * pitch + j + along)
                for i in range(rows):
                    at = i * work.row_stride + column * work.column_stride
                    prefetch(block, at + 2 * len(tile) * work.column_stride)
                    v = load(scores, i * scores.shape[1] + j, dtype)
                    tile = add_outer(tile, block, at, work.column_stride, v)
                for below in range(len(tile)):
                    add_widened(total, (column + below) * pitch + j, tile[below])
