"""Read blocks of stored data, centred, scaled and weighted, into a float buffer."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .simd import (
    TRANSPOSE_SIDE,
    fma,
    gather,
    keep,
    lanes_of,
    load,
    load_first,
    splat,
    store,
    transpose,
    weigh,
)
from .target import LANES, READS_FLOAT16, VECTOR_BYTES, inlined, kernel

Array = NDArray[Any]

BLOCK_ROWS = 256


class Stored(NamedTuple):
    """A matrix ((x - shift) * gain + offset) * root, described in the order memory holds x.

    Memory is a sequence of lines, which are the matrix's rows or its columns. The first three
    vectors have an entry per feature, `roots` has one per sample or none at all, and each can be
    read `LANES` entries past its end.
    """

    origin: Array
    line_stride: int
    step: int
    lines_are_samples: bool
    lines_are_rows: bool
    shift: Array
    gain: Array
    offset: Array
    roots: Array


def is_readable(x: Array) -> bool:
    """Whether the kernels can read `x` where it lies."""
    if not READS_FLOAT16 and x.dtype.name == "float16":
        return False
    whole_strides = not (x.strides[0] % x.itemsize or x.strides[1] % x.itemsize)
    return x.dtype.isnative and x.itemsize <= 8 and whole_strides


def lies_by_sample(x: Array) -> bool:
    """Whether a sample's entries are closer in memory than a feature's."""
    return abs(x.strides[1]) <= abs(x.strides[0])


def describe(
    x: Array, shift: Array, gain: Array, offset: Array, roots: Array, transposed: bool
) -> Stored:
    """Describe samples-by-features `x`, or its transpose."""
    by_sample = lies_by_sample(x)
    line_stride, step = x.strides if by_sample else x.strides[::-1]
    layout = line_stride // x.itemsize, step // x.itemsize, by_sample, by_sample != transposed
    return Stored(origin_of(x), *layout, shift, gain, offset, roots)


def origin_of(x: Array) -> Array:
    """A matrix's first entry, from which kernels find the rest."""
    origin = x[0, :1]
    if x.itemsize < 4 and x.dtype.name in ("float16", "bfloat16", "bool"):
        origin = origin.view([(x.dtype.name, f"u{x.itemsize}")])
    origin.flags.writeable = False  # One compiled form serves writable and read-only data.
    return origin


def buffer(rows: int, columns: int, dtype: np.dtype | type, zeroed: bool = True) -> Array:
    """Starting on a cache line, with rows padded to whole vectors."""
    pitch = padded(columns, VECTOR_BYTES // np.dtype(dtype).itemsize)
    if pitch % 128 == 0:  # Rows a large power of two apart would share a few cache sets.
        pitch += LANES
    size = rows * pitch * np.dtype(dtype).itemsize
    raw = (np.zeros if zeroed else np.empty)(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(rows, pitch)


def padded(count: int, lanes: int = LANES) -> int:
    """Round up to whole vectors."""
    return -(-count // lanes) * lanes


@inlined
def next_block(x: Stored, row: int, rows: int, width: int, steps: int) -> tuple[int, int]:
    """Where the next block starts, and the pace that fetches it over so many steps of work."""
    if not x.lines_are_rows or x.line_stride > 2 * width:
        return 0, 0
    return (row + rows) * x.line_stride, -(-rows * x.line_stride // steps)


@inlined
def _centred(x: Stored, v: Any, line: int, at: int, dtype: Any) -> Any:
    if x.lines_are_samples:
        v = fma(v - load(x.shift, at, dtype), load(x.gain, at, dtype), load(x.offset, at, dtype))
        return weigh(v, splat(x.roots[line], dtype)) if x.roots.size else v
    shift, gain, offset = x.shift[line], x.gain[line], x.offset[line]
    v = fma(v - splat(shift, dtype), splat(gain, dtype), splat(offset, dtype))
    return weigh(v, load(x.roots, at, dtype)) if x.roots.size else v


@inlined
def read_vector(x: Stored, line: int, at: int, count: int, dtype: Any) -> Any:
    """A line's entries from `at` on, and zeros if only `count` are left."""
    start = line * x.line_stride + at * x.step
    if x.step == 1 and count >= lanes_of(dtype):
        return _centred(x, load(x.origin, start, dtype), line, at, dtype)
    if x.step == 1:
        v = load_first(x.origin, start, count, dtype)
    else:
        v = gather(x.origin, start, x.step, count, dtype)
    return keep(_centred(x, v, line, at, dtype), count)


@kernel
def read_lines(x: Stored, line: int, lines: int, first: int, count: int, out: Array) -> None:
    """Put `count` entries from `first` of each line in a row of `out`, then zeros to a vector."""
    dtype, lanes, pitch = out.dtype, lanes_of(out.dtype), out.shape[1]
    corner = line * x.line_stride + first * x.step
    if x.step == 1 and x.lines_are_samples and not x.roots.size and count <= 4 * lanes:
        # Lines this short cannot hide a loop's overhead, so go down them with the terms at hand.
        for j in range(0, count, lanes):
            shift, gain = load(x.shift, first + j, dtype), load(x.gain, first + j, dtype)
            offset = load(x.offset, first + j, dtype)
            for i in range(lines):
                v = load_first(x.origin, corner + i * x.line_stride + j, count - j, dtype)
                store(out, i * pitch + j, keep(fma(v - shift, gain, offset), count - j))
        return
    whole = count - count % lanes if x.step == 1 else 0
    for i in range(lines):
        for j in range(0, whole, lanes):
            v = load(x.origin, corner + i * x.line_stride + j, dtype)
            store(out, i * pitch + j, _centred(x, v, line + i, first + j, dtype))
    for j in range(whole, count, lanes):
        for i in range(lines):
            store(out, i * pitch + j, read_vector(x, line + i, first + j, count - j, dtype))


@kernel
def read_block(x: Stored, row: int, rows: int, columns: int, out: Array, spare: Array) -> None:
    """Put rows in `out`, row-major whatever the order in memory. `spare` holds a few columns."""
    if x.lines_are_rows:
        read_lines(x, row, rows, np.intp(0), columns, out)
        return
    side = TRANSPOSE_SIDE
    for j in range(0, columns, side):
        lines = min(side, columns - j)
        read_lines(x, j, lines, row, rows, spare)
        for i in range(lines * spare.shape[1], spare.size, lanes_of(spare.dtype)):
            store(spare, i, splat(0, spare.dtype))
        for i in range(0, rows, side):
            transpose(spare, i, spare.shape[1], out, i * out.shape[1] + j, out.shape[1])
