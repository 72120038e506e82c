"""Randomized block Krylov iteration (Musco and Musco 2015), stopping on residuals."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..accuracy import Floats, Spectrum, Tolerance
from ..backends.base import Backend, Step
from ..sources.matrix import Array
from .basis import Basis, Ritz

# The solver aims this far inside the tolerance, leaving the rest for the operator's own error.
HEADROOM = 3
# A check makes the host wait for a GPU, so at least this many steps are queued between two.
QUEUED_STEPS = 3
LEAST_STEPS = 4
# What the interpreter spends on a check, in multiply-adds. It tells only beside a fused step.
CHECK_OVERHEAD = 4e6


@dataclass(frozen=True)
class Operator:
    """A symmetric positive semi-definite matrix, known by its products."""

    size: int
    apply: Callable[[Array], Array]
    """V S, for float64 vectors in the rows of V."""
    cost: float
    """Float64 multiply-adds for one vector."""
    fused: Step | None = None


@dataclass(frozen=True)
class Search:
    """What to look for and for how long."""

    count: int
    """Eigenpairs that must converge, or the most that may be needed to make `enough`."""
    extra: int
    """Further pairs to return, converged or not."""
    block: int
    budget: int
    """Vectors that may be multiplied."""
    seed: int = 0
    enough: float | None = None
    """If given, the fewest pairs whose values add up to more than this must converge."""

    def basis_for(self, count: int) -> int:
        """The most vectors to hold while looking for so many pairs."""
        return 4 * (count + self.extra) + 16 * self.block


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
    size, block, is_random = operator.size, min(search.block, operator.size), start is None
    if start is None:
        start = random_start(search.seed, block, size)
    count = search.count if search.enough is None else min(len(start), search.count)

    def room() -> int:
        most = search.basis_for(count)
        return most if most + count + search.extra + block < size else size

    basis = Basis(backend, backend.upload(start), room())
    checked, unsettled, short = 0, count, False
    overhead = CHECK_OVERHEAD if operator.fused else 0
    while True:
        basis.extend(operator.apply, operator.fused)
        used, spent, full = basis.used, basis.spent, basis.is_full
        last = used == size or spent >= search.budget
        # A check costs as much as this many vectors, and a pair needs over two to converge.
        price = (8 * used**3 + 1500 * used**2 + overhead) / (operator.cost + 4 * size * used)
        due = spent - checked >= min(max(2.5 * unsettled, price / 4), 8 * price)
        due &= not backend.asynchronous or spent - checked >= QUEUED_STEPS * block
        due |= not is_random and spent == len(start)  # A given start may be the answer already.
        if not full and (used < min(count + search.extra, size) or not (last or due)):
            continue
        if search.enough is not None:
            needed, short = _needed(basis.best(used).values, search.enough)
            last |= short and needed > search.count and spent >= LEAST_STEPS * block
            count, short = min(needed, search.count), short or needed > search.count
        checked, wanted = spent, min(count + search.extra, size)
        ritz = basis.best(min(used, wanted + block * full))
        settled = tolerance.met_by(ritz.values, HEADROOM * ritz.errors, HEADROOM * ritz.residuals)
        moving = np.flatnonzero(~(settled | ritz.stalled)[:count])
        unsettled = len(moving) + max(0, count - len(settled))
        # A small residual shows only that some eigenvalue is near. Where the spectrum is flat, a
        # larger one needs a few steps to stand out from a random start.
        flat = ritz.values[-1] > ritz.values[:count][-1] / 2
        early = is_random and flat and spent < count + LEAST_STEPS * block
        done = not short and (used == size or not (unsettled or early or used < wanted))
        # The last pairs barely move at first, but on small data a direct route is never far behind.
        if len(moving) and (operator.fused or spent >= 2.5 * count + 3 * block):
            last |= _to_go(ritz, moving, tolerance) * spent > search.budget
        if done or last or (not unsettled and short and count == search.count):
            break
        if full and room() >= min(size, used + 2 * len(basis.outside)):
            basis.enlarge(room())
        elif full:
            basis.restart(ritz)
    spectrum = basis.spectrum(ritz).head(wanted)
    if done and used < size and _may_hide_copies(spectrum.head(count), len(start), tolerance):
        return krylov(backend, operator, replace(search, block=wanted), tolerance)
    return spectrum, done


def random_start(seed: int, block: int, size: int) -> Floats:
    """Gaussian rows, the same for the same seed."""
    draw = _draw if block * size <= 2**14 else _draw.__wrapped__
    return draw(seed, block, size).copy()


@functools.lru_cache(maxsize=8)
def _draw(seed: int, block: int, size: int) -> Floats:
    """Seeding takes as long as a few steps on small data."""
    return np.random.default_rng(seed).standard_normal((block, size))


def _to_go(ritz: Ritz, moving: Floats, tolerance: Tolerance) -> float:
    """About how many times the work so far is left, given that residuals fall ever faster."""
    worst = np.clip((ritz.residuals[moving] / ritz.values[moving]).max(), 1e-15, 0.5)
    return 0.7 * math.log(tolerance.residual_share) / math.log(worst) - 1


def _needed(values: Floats, enough: float) -> tuple[int, bool]:
    """How many eigenvalues add up to more than `enough`, and whether these fall short of it.

    Ritz values are too low, so they give too many, and if they fall short too few: the first third
    are about right, and none of the others can exceed those.
    """
    sums, known = values.cumsum(), max(1, len(values) // 3)
    if sums.max() > enough:
        return int((sums > enough).argmax()) + 1, False
    missing = (enough - sums[known - 1]) / max(values[known - 1], 1e-12 * enough)
    return known + math.ceil(missing), True


def _may_hide_copies(spectrum: Spectrum, block: int, tolerance: Tolerance) -> bool:
    """A block of b vectors finds only b copies of a repeated eigenvalue; were that many found?"""
    values, runs = spectrum.values, len(spectrum.values) - block
    if runs <= 0:
        return False
    first, last = values[:runs], values[block - 1 : -1]
    tied = first - last <= 10 * (spectrum.residuals[:runs] + spectrum.residuals[block - 1 : -1])
    return bool((tied & (first - values[-1] > tolerance.variance * first / HEADROOM)).any())
