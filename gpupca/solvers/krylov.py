"""Randomized block Krylov iteration (Musco and Musco 2015), stopping on residuals."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..accuracy import EPS, Floats, Spectrum, Tolerance
from ..backends.base import Backend
from ..sources.matrix import Array

# The solver aims this far inside the tolerance, leaving the rest for the operator's own error.
HEADROOM = 3
# A check makes the host wait for a GPU, so at least this many steps are queued between two.
QUEUED_STEPS = 3
LEAST_STEPS = 4


@dataclass(frozen=True)
class Operator:
    """A symmetric positive semi-definite matrix, known by its products."""

    size: int
    apply: Callable[[Array], Array]
    """V S, for float64 vectors in the rows of V."""
    cost: float
    """Float64 multiply-adds for one vector."""


@dataclass(frozen=True)
class Search:
    """What to look for and for how long."""

    count: int
    """Eigenpairs that must converge."""
    extra: int
    """Further pairs to return, converged or not."""
    block: int
    budget: int
    """Vectors that may be multiplied."""
    seed: int = 0

    @property
    def largest_basis(self) -> int:
        return 4 * (self.count + self.extra) + 16 * self.block


def krylov(
    backend: Backend,
    operator: Operator,
    search: Search,
    tolerance: Tolerance,
    start: Floats | None = None,
) -> tuple[Spectrum, bool]:
    """The leading eigenpairs, and whether the search ended before its budget did.

    It ends once they are accurate, or once the products' rounding keeps them from improving.
    """
    xp, size, count = backend.xp, operator.size, search.count
    wanted = min(count + search.extra, size)
    block = min(search.block, size)
    is_random = start is None
    if start is None:
        start = np.random.default_rng(search.seed).standard_normal((block, size))
    limit = search.largest_basis if search.largest_basis + wanted + block < size else size
    Q, W, H = xp.empty((limit, size)), xp.empty((limit, size)), xp.empty((limit, limit))
    new, used, spent, checked, unsettled = backend.upload(start), 0, 0, 0, count
    while True:
        new = _orthonormal(backend, new[: limit - used], Q[:used], spent)
        old, used, spent = used, used + len(new), spent + len(new)
        Q[old:used], W[old:used] = new, operator.apply(new)
        H[old:used, :used] = W[old:used] @ Q[:used].T
        H[:old, old:used] = W[:old] @ new.T
        new = W[old:used] - H[old:used, :used] @ Q[:used]
        full = used == limit or (limit < size and used + len(new) > limit)
        last = used == size or spent >= search.budget
        # A check costs as much as this many vectors, and a pair needs over two to converge.
        price = used * (8 * used**2 + 4 * wanted * size) / (operator.cost + 5 * size * used)
        due = spent - checked >= np.clip(2.5 * unsettled, price / 4, 8 * price)
        due &= not backend.asynchronous or spent - checked >= QUEUED_STEPS * block
        due |= not is_random and old == 0  # A given start may be the answer already.
        if used < wanted or not (full or last or due):
            continue
        checked, keep = spent, min(used, wanted + block * full)
        ritz = _Ritz(backend, Q[:used], W[:used], H[:used, :used], keep)
        settled = tolerance.met_by(ritz.values, HEADROOM * ritz.errors, HEADROOM * ritz.residuals)
        unsettled = count - int((settled | ritz.stalled)[:count].sum())
        # A small residual shows only that some eigenvalue is near. Where the spectrum is flat, a
        # larger one needs a few steps to stand out from a random start.
        flat = ritz.values[-1] > ritz.values[:count][-1] / 2
        early = is_random and flat and spent < count + LEAST_STEPS * block
        done = used == size or not (unsettled or early)
        if done or last:
            break
        if full:
            new = _orthonormal(backend, new, Q[:used], spent)
            used = len(ritz.values)
            Q[:used], W[:used] = ritz.vectors, ritz.images
            H[:used, :used] = W[:used] @ Q[:used].T
    vectors = backend.download(ritz.vectors)
    spectrum = Spectrum(ritz.values, vectors, ritz.errors, ritz.residuals).head(wanted)
    if done and used < size and _may_hide_copies(spectrum.head(count), len(start), tolerance):
        return krylov(backend, operator, replace(search, block=wanted), tolerance)
    return spectrum, done


class _Ritz:
    """The best eigenpairs in the span of Q, given W = QS and H = WQᵀ."""

    def __init__(self, backend: Backend, Q: Array, W: Array, H: Array, count: int) -> None:
        xp = backend.xp
        values, Y = backend.eigh((H + H.T) / 2, count)
        self.vectors, self.images = Y @ Q, Y @ W
        misses = xp.linalg.norm(self.images - values[:, None] * self.vectors, axis=1)
        # Exact products would make H symmetric, so its asymmetry measures their rounding.
        skew = xp.linalg.norm(Y @ (H - H.T), axis=1)
        self.values, misses, skew = backend.download(xp.stack([values, misses, skew]))
        skew += 2 * EPS * self.values[0]
        noise = skew * np.sqrt(Q.shape[1] / len(Q))
        self.residuals = misses + noise
        self.stalled = misses <= 2 * noise
        # An eigenvalue clear of its neighbours errs by only residual² / gap (Kato and Temple).
        steps = -np.diff(self.values) - self.residuals[1:] - self.residuals[:-1]
        gaps = np.minimum(np.append(np.inf, steps), np.append(steps, 0))
        self.errors = self.residuals**2 / np.maximum(gaps, self.residuals) + skew


def _orthonormal(backend: Backend, new: Array, basis: Array, step: int) -> Array:
    """Orthonormal rows that span `new`, which is about clear of `basis`, or random ones for it."""
    new = backend.orthonormalise(new)
    if not backend.asynchronous:
        overlap = new @ basis.T
        if (overlap**2).sum() < 1e-16:  # Removing so little leaves the rows orthonormal.
            return new - overlap @ basis
    # Some rows may have had nothing left but rounding, so give them a trace of something new.
    noise = backend.xp.sin(backend.xp.arange(step, step + new.size, dtype=np.float64) ** 2)
    new += 1e-13 / math.sqrt(new.shape[1]) * noise.reshape(new.shape)
    for _ in range(2):
        new = backend.orthonormalise(new - (new @ basis.T) @ basis)
    return new


def _may_hide_copies(spectrum: Spectrum, block: int, tolerance: Tolerance) -> bool:
    """A block of b vectors finds only b copies of a repeated eigenvalue; were that many found?"""
    values, runs = spectrum.values, len(spectrum.values) - block
    if runs <= 0:
        return False
    first, last = values[:runs], values[block - 1 : -1]
    tied = first - last <= 10 * (spectrum.residuals[:runs] + spectrum.residuals[block - 1 : -1])
    return bool((tied & (first - values[-1] > tolerance.variance * first / HEADROOM)).any())
