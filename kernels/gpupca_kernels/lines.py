"""Products of a handful of vectors with long lines of data, which are read where they lie.

Lanes run along a line, so four vectors fill them as well as sixteen do. A line is covered by whole
chunks: the last one is moved back to end with the line, and `pack` puts zeros where it overlaps.
"""

from typing import NamedTuple

import numpy as np

from .centre import Array, buffer, origin_of, padded
from .simd import (
    add_cross,
    add_cross_to,
    add_widened,
    cross_sums,
    empty_cross,
    lanes_of,
    load,
    load_data,
    load_factors,
    prefetch,
    splat,
    splat_factors,
    store,
)
from .target import CROSS_DATA, CROSS_FACTORS, LANES, REGISTER_BYTES, VECTOR_BYTES, inlined, kernel

CHUNK, CROSS_SIZE = CROSS_DATA * LANES, CROSS_DATA * CROSS_FACTORS
# A block of lines is about this size, so that it and the next fit the second-level cache.
BLOCK_BYTES, FEWEST_LINES, MOST_LINES = 2**17, 4 * CROSS_DATA, 8 * CROSS_DATA
# Column-major data is taken in strips whose scores are about this size, so that they stay cached.
STRIP_BYTES, SHORTEST_STRIP, LONGEST_STRIP = 2**18, 1024, 4096
# The most terms that a lane adds before handing them to a wider or a fresh sum.
DEPTH = 32 * CROSS_DATA


class Lines(NamedTuple):
    """A `number` of lines of `length` adjacent entries."""

    origin: Array
    stride: int
    number: int
    length: int


class Factors(NamedTuple):
    """`width` vectors that run along the lines, and as many that run across them."""

    width: int
    along: Array
    across: Array


def describe(x: Array) -> Lines:
    """The rows of `x`, whose entries are adjacent."""
    return Lines(origin_of(x), x.strides[0] // x.itemsize, *x.shape)


def pack(vectors: Array, dtype: type[np.floating]) -> Array:
    """Rows as long as a line, laid out in its chunks."""
    count, length = vectors.shape
    packed, whole = (
        buffer(padded(count, CROSS_FACTORS), padded(length, CHUNK), dtype),
        padded(length, CHUNK),
    )
    packed[:count, : whole - CHUNK] = vectors[:, : whole - CHUNK]
    packed[:count, 2 * whole - CHUNK - length : whole] = vectors[:, whole - CHUNK :]
    return packed


def unpack(packed: Array, length: int) -> Array:
    """The inverse of `pack`."""
    whole = padded(length, CHUNK)
    return np.hstack([packed[:, : whole - CHUNK], packed[:, 2 * whole - CHUNK - length : whole]])


def block_lines(length: int, itemsize: int) -> int:
    """How many lines of this length to take at once."""
    fitting = BLOCK_BYTES // (length * itemsize)
    return min(max(fitting - fitting % CROSS_DATA, FEWEST_LINES), MOST_LINES)


def strip_length(width: int, itemsize: int) -> int:
    """How much of each column to take at once, for so many vectors."""
    return padded(min(max(STRIP_BYTES // (width * itemsize), SHORTEST_STRIP), LONGEST_STRIP), CHUNK)


@inlined
def _fetch(x: Lines, line: int, at: int, pace: int, start: int, stop: int) -> tuple[int, int]:
    """Take one step along the lines that will be needed next, for each chunk's worth of work."""
    prefetch(x.origin, line * x.stride + at)
    offset = lanes_of(x.origin.dtype)
    while offset < pace:  # A range would cost more than the prefetches do.
        prefetch(x.origin, line * x.stride + at + offset)
        offset += lanes_of(x.origin.dtype)
    return (line, at + pace) if at + pace < stop else (line + 1, start)


@kernel
def _dots(
    x: Lines, first: int, lines: int, start: int, stop: int, f: Factors, ahead: int, pace: int
) -> None:
    """across[i, j] = line (first + i) · along[j], and fetch lines from number `ahead` on."""
    dtype, at, pitch = f.along.dtype, start, f.along.shape[1]
    lanes, apart = lanes_of(dtype) * REGISTER_BYTES // VECTOR_BYTES, f.across.shape[1]
    for i in range(lines):
        for j in range(f.width):
            f.across[i, j] = 0
    for part in range(start, stop, DEPTH * lanes):
        for j in range(0, f.width, CROSS_FACTORS):
            for i in range(0, lines, CROSS_DATA):
                top, tile = min(first + i, x.number - CROSS_DATA), empty_cross(dtype)
                for chunk in range(part, min(part + DEPTH * lanes, stop), CHUNK):
                    corner = top * x.stride + min(chunk, x.length - CHUNK)
                    ahead, at = _fetch(x, ahead, at, pace, start, stop)
                    for t in range(0, CHUNK, lanes):
                        data = load_data(x.origin, corner + t, x.stride, dtype)
                        along = load_factors(f.along, j * pitch + chunk - start + t, pitch, dtype)
                        tile = add_cross(tile, along, data)
                sums = cross_sums(tile)
                for below in range(CROSS_DATA):
                    if top + below >= first + i:
                        add_widened(f.across, (top + below - first) * apart + j, sums[below])


@kernel
def _combine(
    x: Lines, first: int, lines: int, start: int, stop: int, f: Factors, ahead: int, pace: int
) -> None:
    """along[j] += Σ across[i, j] · line (first + i), and fetch lines from number `ahead` on."""
    dtype, at, pitch = f.along.dtype, start, f.along.shape[1]
    lanes = lanes_of(dtype) * REGISTER_BYTES // VECTOR_BYTES
    for chunk in range(start, stop, CHUNK):
        for t in range(0, CHUNK, CROSS_DATA * lanes):
            corner = first * x.stride + min(chunk, x.length - CHUNK) + t
            for j in range(0, f.width, CROSS_FACTORS):
                tile = empty_cross(dtype)
                for _ in range(0, lines, CHUNK // lanes):
                    ahead, at = _fetch(x, ahead, at, pace, start, stop)
                place, factors, end = corner, j, lines * f.across.shape[1]
                while factors < end:
                    data = load_data(x.origin, place, lanes, dtype)
                    tile = add_cross(tile, splat_factors(f.across, factors), data)
                    place, factors = place + x.stride, factors + f.across.shape[1]
                add_cross_to(f.along, j * pitch + chunk - start + t, pitch, tile)


@kernel
def add_scores(x: Lines, block: int, given: Factors, out: Array) -> None:
    """Add xVᵀ to `out`, for lines that are rows. `given.along` is V, packed."""
    stop = -(-x.length // CHUNK) * CHUNK
    pace = -(-CROSS_SIZE * CHUNK // given.width)
    for first in range(0, x.number, block):
        lines = min(block, x.number - first)
        _dots(x, first, lines, np.intp(0), stop, given, first + block, pace)
        for i in range(lines):
            for j in range(out.shape[1]):
                out[first + i, j] += given.across[i, j]


@kernel
def add_by_rows(
    x: Lines, weights: Array, block: int, given: Factors, sums: Factors, total: Array
) -> None:
    """Add V xᵀWx, for lines that are rows. `given.along` is V, packed; `across` is shared."""
    dtype, stop, zero = given.along.dtype, -(-x.length // CHUNK) * CHUNK, np.intp(0)
    pace = -(-CROSS_SIZE * CHUNK // (2 * given.width))
    for first in range(0, x.number, block):
        lines = min(block, x.number - first)
        _dots(x, first, lines, zero, stop, given, first + block, pace)
        for i in range(lines):
            for j in range(given.width):
                given.across[i, j] *= weights[first + i]
        _combine(x, first, lines, zero, stop, sums, first + block + block // 2, pace)
        if (first // block + 1) % 32 == 0 or first + lines == x.number:
            for j in range(sums.width):
                for t in range(0, stop, lanes_of(dtype)):
                    at = j * sums.along.shape[1] + t
                    add_widened(total, j * total.shape[1] + t, load(sums.along, at, dtype))
                    store(sums.along, at, splat(0, dtype))


@kernel
def score_strip(x: Lines, start: int, stop: int, block: int, vectors: Array, f: Factors) -> None:
    """Put a strip of (xVᵀ)ᵀ in `f.along`, packed, for lines that are columns. V is transposed."""
    dtype, pace = f.along.dtype, -(-CROSS_SIZE * CHUNK // f.width)
    for at in range(0, f.along.size, lanes_of(dtype)):
        store(f.along, at, splat(0, dtype))
    for first in range(0, x.number, block):
        lines = min(block, x.number - first)
        for i in range(lines):
            for j in range(f.width):
                f.across[i, j] = vectors[first + i, j]
        _combine(x, first, lines, start, stop, f, first + block, pace)


@kernel
def add_by_columns(
    x: Lines, weights: Array, strip: int, block: int, vectors: Array, f: Factors, total: Array
) -> None:
    """Add V xᵀWx, for lines that are columns. W is packed; V and `total` are transposed."""
    dtype, pitch, pace = f.along.dtype, f.along.shape[1], -(-CROSS_SIZE * CHUNK // f.width)
    for start in range(0, x.length, strip):
        stop = min(start + strip, -(-x.length // CHUNK) * CHUNK)
        score_strip(x, start, stop, block, vectors, f)
        for j in range(f.width):
            for t in range(0, stop - start, lanes_of(dtype)):
                scores = load(f.along, j * pitch + t, dtype)
                store(f.along, j * pitch + t, scores * load(weights, start + t, dtype))
        for first in range(0, x.number, block):
            lines = min(block, x.number - first)
            _dots(x, first, lines, start, stop, f, first + block, pace)
            for i in range(lines):
                for j in range(f.width):
                    total[first + i, j] += f.across[i, j]
