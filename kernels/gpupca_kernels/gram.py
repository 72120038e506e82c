"""Column sums and Gram matrices of stored data, one cached block of rows at a time."""

from typing import NamedTuple

import numpy as np

from .centre import BLOCK_ROWS, Array, Stored, buffer, next_block, padded, read_block
from .simd import (
    TRANSPOSE_SIDE,
    add_outer,
    add_scaled,
    add_widened,
    empty_tile,
    fma,
    high_halves,
    lanes_of,
    load,
    peak,
    prefetch,
    splat,
    store,
    truncate,
)
from .target import LANES, TILE_ROWS, inlined, kernel

PAIRS = BLOCK_ROWS // 2
# Narrow float64 blocks of this many rows stay in the first-level cache.
FLOAT64_ROWS = 128

# Rounding adds under sqrt(BLOCK_ROWS) to a column's norm, and 46,340 squared still fits an int32.
# By Cauchy-Schwarz, then, no sum of products can overflow.
LARGEST_NORM = 46_000.0
LARGEST_ENTRY = 32_760.0
# Squares below this may have underflowed, so no column's norm is taken to be less.
LEAST_SQUARE = 1e-30

# Evenly spread 16-bit fractions in a fixed random order, twice over so that a read can wrap.
DITHER_PERIOD = 8192
_FRACTIONS = np.random.default_rng(0).permutation(DITHER_PERIOD).astype(np.int32) * 8 + 4
_DITHER = np.tile(_FRACTIONS, 2)

SUMS, SQUARES, PEAKS, STEP_SQUARES, LARGEST_STEP = range(5)


class Strip(NamedTuple):
    """Working memory for some adjacent columns, and `totals` of them over the rows seen."""

    first: int
    width: int
    block: Array
    spare: Array
    measures: Array
    packed: Array
    steps: Array
    dither: Array
    totals: Array


def new_strip(columns: slice, rows: int, dtype: np.dtype | type, *, packs: bool) -> Strip:
    """Allocate a strip for a matrix with this many rows; only the 16-bit kernel `packs`."""
    width = columns.stop - columns.start
    whole, depth = padded(width), min(FLOAT64_ROWS, padded(rows, TRANSPOSE_SIDE))
    return Strip(
        columns.start,
        width,
        block=buffer(BLOCK_ROWS, whole, dtype) if packs else buffer(depth, width, dtype),
        spare=buffer(TRANSPOSE_SIDE, BLOCK_ROWS, dtype),
        measures=buffer(3, LANES, dtype),
        packed=buffer(1, whole * PAIRS * packs, np.int32)[0],
        steps=np.zeros(whole),
        dither=_DITHER,
        totals=np.zeros((5, whole)),
    )


@inlined
def _measure(x: Stored, row: int, rows: int, strip: Strip, column: int, count: int) -> None:
    """Take the weighted sums, sums of squares and largest sizes of `count` columns."""
    block, measures = strip.block, strip.measures
    dtype, pitch = block.dtype, block.shape[1]
    weighted = x.roots.size > 0 and x.lines_are_samples == x.lines_are_rows
    for j in range(0, count, lanes_of(dtype)):
        sums = squares = peaks = splat(0, dtype)
        for i in range(rows):
            v = load(block, i * pitch + column + j, dtype)
            sums = fma(v, splat(x.roots[row + i], dtype), sums) if weighted else sums + v
            squares = fma(v, v, squares)
            peaks = peak(peaks, v)
        store(measures, j, sums)
        store(measures, LANES + j, squares)
        store(measures, 2 * LANES + j, peaks)
    for j in range(count):
        strip.totals[SUMS, column + j] += measures[0, j]
        strip.totals[SQUARES, column + j] += measures[1, j]
        strip.totals[PEAKS, column + j] = max(strip.totals[PEAKS, column + j], measures[2, j])


@inlined
def _scramble(row: int, column: int) -> int:
    """A place in the dither that depends only on where in the matrix we are."""
    bits = np.uint64(row) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(column)
    for _ in range(2):
        bits = (bits ^ (bits >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    return int(bits >> np.uint64(40)) % DITHER_PERIOD


@kernel
def _pack(x: Stored, row: int, rows: int, place: int, strip: Strip) -> None:
    """Round a block to int16, as panels of `LANES` columns that interleave pairs of rows.

    Each entry rounds up with probability equal to its fraction. Errors are then unbiased and
    independent even where rows repeat, so the steps alone say how large their effect can be.
    """
    block, measures, totals, dither = strip.block, strip.measures, strip.totals, strip.dither
    pitch = block.shape[1]
    read_block(x, row, rows, strip.width, block, strip.spare)
    if rows % 2:
        for j in range(pitch):
            block[rows, j] = 0
    for column in range(0, strip.width, LANES):
        _measure(x, row, rows, strip, column, LANES)
        for j in range(LANES):
            norm, largest = np.sqrt(measures[1, j] + LEAST_SQUARE), measures[2, j]
            gain = np.float32(65536 / max(norm / LARGEST_NORM, largest / LARGEST_ENTRY))
            step = 65536 / np.float64(gain) if largest > 0 else 0.0
            measures[0, j], strip.steps[column + j] = gain, step
            totals[STEP_SQUARES, column + j] += rows * step * step
            totals[LARGEST_STEP, column + j] = max(totals[LARGEST_STEP, column + j], step)
        gains = load(measures, 0, np.float32)
        start = _scramble(place, strip.first + column)
        for i in range(0, rows, 2):
            # A single tile of products is too brief to fetch all of the next block.
            if strip.width <= LANES and x.lines_are_rows:
                prefetch(x.origin, (row + rows + i + 1) * x.line_stride)
            at, noise = i * pitch + column, start + i * LANES
            even = truncate(load(block, at, np.float32) * gains)
            odd = truncate(load(block, at + pitch, np.float32) * gains)
            even += load(dither, noise, np.int32)
            odd += load(dither, noise + LANES, np.int32)
            store(strip.packed, column * PAIRS + i // 2 * LANES, high_halves(even, odd))


@kernel
def _multiply_packed(x: Stored, row: int, rows: int, a: Strip, b: Strip, out: Array) -> None:
    pitch, pairs, diagonal = out.shape[1], (rows + 1) // 2, a.first == b.first
    panels = a.steps.size // LANES
    steps = panels * (panels + 1) // 2 * (LANES // TILE_ROWS) * pairs
    ahead, pace = next_block(x, row, rows, a.width, steps)
    for top in range(0, a.width, LANES):
        for j in range(top if diagonal else 0, b.width, LANES):
            for i in range(top, min(top + LANES, a.width), TILE_ROWS):
                corner = (a.first + i) * pitch + b.first + j
                for below in range(TILE_ROWS):
                    for along in range(0, LANES, 8):
                        prefetch(out, corner + below * pitch + along)
                tile = empty_tile(np.int32)
                for at in range(0, pairs * LANES, LANES):
                    prefetch(x.origin, ahead)
                    ahead += pace
                    v = load(b.packed, j * PAIRS + at, np.int32)
                    tile = add_outer(tile, a.packed, top * PAIRS + at + i - top, 1, v)
                add_scaled(out, corner, pitch, tile, a.steps, i, b.steps, j)


@kernel
def add_int16_gram(
    x: Stored, y: Stored, first_row: int, count: int, left: Strip, right: Strip, out: Array
) -> None:
    """Add xᵀy to the strips' tile of `out`; of a tile on the diagonal, the upper triangle.

    `first_row` is where these `count` rows start in the whole data.
    """
    for row in range(0, count, BLOCK_ROWS):
        rows = min(BLOCK_ROWS, count - row)
        _pack(x, row, rows, first_row + row, left)
        if left.first != right.first:
            _pack(y, row, rows, first_row + row, right)
        _multiply_packed(x, row, rows, left, right, out)


@inlined
def _multiply_float64(x: Stored, row: int, rows: int, strip: Strip, out: Array) -> None:
    f8, block, pitch, width = np.float64, strip.block, strip.block.shape[1], strip.width
    lanes, height = lanes_of(f8), len(empty_tile(f8))
    panels = -(-width // lanes)
    steps = panels * (panels + 1) // 2 * (lanes // height) * rows
    ahead, pace = next_block(x, row, rows, width, steps)
    for j in range(0, width, lanes):
        for i in range(0, min(j + lanes, width), height):
            tile = empty_tile(f8)
            for start in range(0, rows * pitch, pitch):
                prefetch(x.origin, ahead)
                ahead += pace
                tile = add_outer(tile, block, start + i, 1, load(block, start + j, f8))
            for below in range(height):
                add_widened(out, (i + below) * out.shape[1] + j, tile[below])


@kernel
def add_float64_gram(x: Stored, count: int, strip: Strip, out: Array) -> None:
    """Add to the strip's totals, and add the upper triangle of xᵀx to `out`."""
    for row in range(0, count, FLOAT64_ROWS):
        rows = min(FLOAT64_ROWS, count - row)
        read_block(x, row, rows, strip.width, strip.block, strip.spare)
        for column in range(0, strip.width, LANES):
            _measure(x, row, rows, strip, column, min(LANES, strip.width - column))
        _multiply_float64(x, row, rows, strip, out)
