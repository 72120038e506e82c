"""By an SVD, which squares nothing."""

from collections.abc import Iterator

import numpy as np

from .. import passes
from ..accuracy import SMALL
from ..prices import Route
from ..problem import Problem
from ..solvers.factor import from_factor
from .attempt import Attempt, measured, nothing


def by_svd(problem: Problem, route: Route) -> Iterator[Attempt]:
    backend, data = problem.backend, measured(problem)
    rank, (samples, features) = problem.rank_limit(data), data.view.shape
    if rank == 0:
        yield nothing(data, "svd", route.precision)
        return
    pairs = problem.depth(data) + problem.settings.n_oversamples
    if not problem.wide:  # Shrinking a few hundred rows first would take longer than it saves.
        shrinks = samples > max(300, features)
        factor = problem.read(passes.triangle if shrinks else passes.whole, data.view)
    elif 2 * pairs > samples or samples * features <= SMALL:
        pairs, factor = samples, problem.read(passes.whole, data.view)
    else:
        _, vectors = backend.svd(problem.read(passes.triangle, data.view.T), False)
        factor = problem.read(passes.scores, data.view.T, vectors[:pairs], np.float64)
    spectrum = from_factor(backend, factor, data.norms, problem.tolerance.null, rank)
    complete = not problem.wide or pairs == samples or len(spectrum.values) < pairs
    yield Attempt(data, spectrum, data.total, "svd", route.precision, complete=complete)
