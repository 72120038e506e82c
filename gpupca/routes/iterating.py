"""By Krylov iteration on the data."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from .. import passes
from ..accuracy import Float
from ..prices import Route
from ..problem import Problem
from ..solvers.krylov import Operator, krylov
from ..sources.matrix import Array
from ..sources.view import View
from .attempt import Attempt, measured, nothing, without_nulls


def by_krylov(problem: Problem, route: Route) -> Iterator[Attempt]:
    assert route.search is not None
    backend, data = problem.backend, measured(problem)
    depth, view = problem.depth(data), problem.tall(data)
    if depth == 0:
        yield nothing(data, "randomized", route.precision)
        return
    search = replace(route.search, count=min(depth, route.search.count), seed=problem.settings.seed)
    if problem.count is None:
        search = replace(search, enough=float(problem.settings.n_components or 0) * data.total)
    (length, size), start = view.shape, None
    cost = 2 * length * size * min(1, 10 * (view.matrix.fill or 1))
    for dtype in (np.float32, np.float64)[route.precision == "float64" :]:
        with problem.iterating():
            multiply = partial(_gram_product, problem, view, dtype, data.mild)
            operator = Operator(size, multiply, cost)
            spectrum, done = krylov(backend, operator, search, problem.tolerance, start)
        spectrum, start = spectrum.head(problem.rank_limit(data)), spectrum.vectors
        if search.enough is not None and not done:
            return
        if dtype is np.float32 and backend.has_long_sums:
            # Residuals cannot show a bias in the sums. One float64 product usually settles it.
            doubt = length / 8 * float(np.finfo(dtype).eps) * spectrum.values
            spectrum = spectrum.worsened(doubt, doubt)
        attempt = Attempt(data, spectrum, data.total, "randomized", dtype.__name__, problem.wide)
        yield attempt
        if not done:
            return
    yield from without_nulls(problem, attempt)


def _gram_product(problem: Problem, view: View, dtype: Float, mild: bool, vectors: Array) -> Array:
    return problem.read(passes.gram_product, view, vectors, dtype, mild)


def by_holding(problem: Problem, route: Route) -> Iterator[Attempt]:
    """Krylov iteration on the features' side of small data, which is centred once and kept."""
    assert route.search is not None
    backend = problem.backend
    data = measured(problem, type(backend).measure_small)
    if problem.rank_limit(data) < route.search.budget:
        return
    A, step = problem.read(type(backend).hold, data.view)
    operator = Operator(A.shape[1], lambda vectors: vectors @ A.T @ A, 2 * A.size, step)
    search = replace(route.search, seed=problem.settings.seed)
    spectrum, done = krylov(backend, operator, search, problem.aim)
    if done:
        vectors = spectrum.vectors[:, : len(data.norms)] * (data.norms > 0)
        yield Attempt(data, replace(spectrum, vectors=vectors), data.total, "randomized", "float64")
