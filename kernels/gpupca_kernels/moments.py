"""Sums and sums of squares of the features of stored data, in float64 and at memory's speed."""

from typing import Any

import numpy as np

from .centre import Array, Stored, read_vector
from .simd import fma, lane_sum, lanes_of, load, peak, prefetch, splat, store
from .target import inlined, kernel

# This many lines are read side by side.
LINES = 8


@inlined
def _add(x: Stored, sums: Any, squares: Any, peaks: Any, line: int, at: int, length: int) -> Any:
    v, f8 = read_vector(x, line, at, length - at, np.float64), np.float64
    if x.roots.size:
        sums = fma(
            v, splat(x.roots[line], f8) if x.lines_are_samples else load(x.roots, at, f8), sums
        )
    else:
        sums += v
    return sums, fma(v, v, squares), peak(peaks, v)


@kernel
def add_moments(x: Stored, samples: int, features: int, totals: Array) -> None:
    """Add to the rows of `totals`: weighted sums, squares, and above zero unless all are zero."""
    f8, pitch = np.float64, totals.shape[1]
    if not x.lines_are_samples:
        for line in range(features):
            sums = squares = peaks = splat(0, f8)
            for at in range(0, samples, lanes_of(f8)):
                prefetch(x.origin, (line + 1) * x.line_stride + at * x.step)
                sums, squares, peaks = _add(x, sums, squares, peaks, line, at, samples)
            totals[0, line] += lane_sum(sums)
            totals[1, line] += lane_sum(squares)
            totals[2, line] += lane_sum(peaks)
        return
    for first in range(0, samples, LINES):
        for at in range(0, features, lanes_of(f8)):
            sums = squares = splat(0, f8)
            peaks = load(totals, 2 * pitch + at, f8)
            for line in range(first, min(first + LINES, samples)):
                prefetch(x.origin, (line + LINES) * x.line_stride + at * x.step)
                sums, squares, peaks = _add(x, sums, squares, peaks, line, at, features)
            store(totals, at, load(totals, at, f8) + sums)
            store(totals, pitch + at, load(totals, pitch + at, f8) + squares)
            store(totals, 2 * pitch + at, peaks)
