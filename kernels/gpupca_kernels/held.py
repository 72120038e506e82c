"""A whole step of block Krylov iteration, two vectors wide, on a float64 matrix in the cache."""

import math

import numpy as np

from .centre import Array
from .simd import fma, lane_sum, lanes_of, load, splat, store
from .target import inlined, kernel

BLOCK = 2


@inlined
def _dot(a: Array, i: int, b: Array, j: int) -> float:
    size, total = a.shape[1], splat(0, np.float64)
    for at in range(0, size, lanes_of(np.float64)):
        total = fma(load(a, i * size + at, np.float64), load(b, j * size + at, np.float64), total)
    return lane_sum(total)


@inlined
def _set(a: Array, i: int, factor: float, b: Array, j: int) -> None:
    """a[i] = factor · b[j]."""
    size, f8 = a.shape[1], np.float64
    for at in range(0, size, lanes_of(f8)):
        store(a, i * size + at, splat(factor, f8) * load(b, j * size + at, f8))


@inlined
def _add(a: Array, i: int, factor: float, b: Array, j: int) -> None:
    """a[i] += factor · b[j]."""
    size, f8 = a.shape[1], np.float64
    for at in range(0, size, lanes_of(f8)):
        moved = fma(splat(factor, f8), load(b, j * size + at, f8), load(a, i * size + at, f8))
        store(a, i * size + at, moved)


@inlined
def _orthonormalise(Q: Array, row: int) -> bool:
    """Against the rows before it. False if it lies in their span."""
    before = _dot(Q, row, Q, row)
    for _ in range(2):
        for other in range(row):
            _add(Q, row, -_dot(Q, row, Q, other), Q, other)
        after = _dot(Q, row, Q, row)
        if after > max(before / 4, 1e-200):
            _set(Q, row, 1 / math.sqrt(after), Q, row)
            return True
        before = after
    return False


@inlined
def _add_product(A: Array, work: Array) -> None:
    """work[2:] += work[:2] AᵀA. Four rows of A at a time are used twice while at hand."""
    size, f8 = A.shape[1], np.float64
    u, v = 2 * size, 3 * size
    for row in range(0, A.size, 4 * size):
        au = bu = cu = du = av = bv = cv = dv = splat(0, f8)
        for at in range(0, size, lanes_of(f8)):
            a, b = load(A, row + at, f8), load(A, row + size + at, f8)
            c, d = load(A, row + 2 * size + at, f8), load(A, row + 3 * size + at, f8)
            x, y = load(work, at, f8), load(work, size + at, f8)
            au, bu, cu, du = fma(a, x, au), fma(b, x, bu), fma(c, x, cu), fma(d, x, du)
            av, bv, cv, dv = fma(a, y, av), fma(b, y, bv), fma(c, y, cv), fma(d, y, dv)
        au, bu = splat(lane_sum(au), f8), splat(lane_sum(bu), f8)
        cu, du = splat(lane_sum(cu), f8), splat(lane_sum(du), f8)
        av, bv = splat(lane_sum(av), f8), splat(lane_sum(bv), f8)
        cv, dv = splat(lane_sum(cv), f8), splat(lane_sum(dv), f8)
        for at in range(0, size, lanes_of(f8)):
            a, b = load(A, row + at, f8), load(A, row + size + at, f8)
            c, d = load(A, row + 2 * size + at, f8), load(A, row + 3 * size + at, f8)
            x, y = load(work, u + at, f8), load(work, v + at, f8)
            store(work, u + at, fma(a, au, fma(b, bu, fma(c, cu, fma(d, du, x)))))
            store(work, v + at, fma(a, av, fma(b, bv, fma(c, cv, fma(d, dv, y)))))


@kernel
def extend(A: Array, work: Array, Q: Array, W: Array, H: Array, outside: Array, old: int) -> bool:
    """Add `outside` to the `old` rows of a basis Q, and fill in W = Q AᵀA and H = WQᵀ.

    `outside` then has what the new images have outside Q. If it adds too little, it is left as it
    was, and the result is False. A has a multiple of four rows, and all rows are whole vectors.
    `work` has four rows that start on cache lines.
    """
    used = old + BLOCK
    for new in range(old, used):
        _set(Q, new, 1.0, outside, new - old)
        if not _orthonormalise(Q, new):
            return False
        _set(work, new - old, 1.0, Q, new)
        _set(work, new - old + BLOCK, 0.0, Q, new)
    _add_product(A, work)
    for new in range(old, used):
        _set(W, new, 1.0, work, new - old + BLOCK)
        _set(outside, new - old, 1.0, W, new)
        for other in range(used):
            H[new, other] = _dot(W, new, Q, other)
            _add(outside, new - old, -H[new, other], Q, other)
        for other in range(old):
            H[other, new] = _dot(W, other, Q, new)
    return True
