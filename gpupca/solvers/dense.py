"""Leading eigenpairs of a symmetric matrix that is held in memory."""

import numpy as np

from ..accuracy import EPS, Floats, Spectrum, Tolerance
from ..backends.base import Backend
from ..sources.matrix import Array
from .krylov import Operator, Search, krylov

# LAPACK's error in any eigenvalue, as a share of the largest.
EIGH_ERROR = 4 * EPS
# On a GPU each step has a fixed cost, so iteration needs a larger matrix and takes wider steps.
LEAST_QUEUED_SIZE = 1500


def iterates(size: int, pairs: int) -> bool:
    """Whether Krylov iteration should beat LAPACK."""
    return size >= 6 * pairs + 200


def leading(
    backend: Backend,
    matrix: Array,
    count: int,
    extra: int,
    tolerance: Tolerance,
    start: Floats | None = None,
) -> Spectrum:
    """The top `count` pairs, and `extra` more that may be rough. `start` is a good guess."""
    size = len(matrix)
    if iterates(size, count + extra) and not (backend.asynchronous and size < LEAST_QUEUED_SIZE):
        block = max(16, count // 2) if backend.asynchronous else max(8, count // 6)
        # By this budget the iteration has cost about what LAPACK will.
        search = Search(count, extra, block, budget=max(size // 3, 4 * count + 8 * block))
        operator = Operator(size, lambda vectors: vectors @ matrix, cost=size**2)
        spectrum, done = krylov(backend, operator, search, tolerance, start)
        if done:
            return spectrum
    values, vectors = map(backend.download, backend.eigh(matrix, min(count + extra, size)))
    errors = np.full(len(values), EIGH_ERROR * values[0])
    return Spectrum(values, vectors, errors, errors)
