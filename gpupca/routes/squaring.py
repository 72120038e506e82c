"""By way of a scatter matrix, in the cheapest arithmetic or in float64."""

from collections.abc import Iterator
from dataclasses import replace
from operator import itemgetter

import numpy as np

from .. import passes
from ..accuracy import GRAM_NULL, Floats, Spectrum, Tolerance
from ..backends.base import Moments
from ..prices import Route
from ..problem import Centred, Problem
from ..rounding import Rounding
from ..scatter import Scatter
from ..solvers.dense import EIGH_ERROR
from ..sources.matrix import Array
from ..sources.view import View
from .attempt import Attempt, measured, nothing, without_nulls


def by_scatter(problem: Problem, route: Route) -> Iterator[Attempt]:
    cheap = route.precision != "float64"
    found = _scatter(problem, route)
    if found is None:
        return
    data, scatter = found
    solver, depth = "gram" if problem.wide else "covariance", problem.depth(data)
    if scatter is None or depth == 0:
        yield nothing(data, solver, route.precision)
        return
    extra, tolerance = problem.settings.n_oversamples, problem.tolerance
    # A matrix that must be refined anyway is not worth solving closely.
    rough = replace(problem.aim, variance=max(tolerance.variance, 1e-5 * cheap))
    # In wide data, samples that sit on the mean limit the rank too.
    rank = min(problem.rank_limit(data), len(scatter.columns))
    depth = min(depth, rank)
    spectrum = scatter.leading(depth, extra, rough).head(rank)
    attempt = Attempt(data, spectrum, scatter.trace(), solver, route.precision, problem.wide)
    if problem.recorded is not None:
        attempt = replace(attempt, scatter=scatter)
    yield attempt

    needed = problem.relied_on(spectrum, attempt.total)
    if route.refines and (needed.residuals < 0.05 * needed.values).all():
        vectors = problem.backend.upload(spectrum.vectors)
        images = problem.read(passes.gram_product, problem.tall(data), vectors, np.float64, False)
        scatter = scatter.corrected(spectrum.vectors, images)
        spectrum = scatter.leading(depth, extra, tolerance).head(rank)
        precision = f"{route.precision}+float64"
        yield replace(attempt, spectrum=spectrum, total=data.total, precision=precision)
    elif problem.wide:
        yield from without_nulls(problem, attempt)
    elif _is_solver_at_fault(needed, tolerance):
        spectrum, dropped = scatter.standardised(GRAM_NULL, rank)
        if len(spectrum.values) == rank or (not cheap and _are_null(problem, data, dropped)):
            yield replace(attempt, spectrum=spectrum, complete=not cheap)


def _is_solver_at_fault(needed: Spectrum, tolerance: Tolerance) -> bool:
    """As with mixed units or null directions, and not the matrix, which no solver could mend."""
    values, noise = needed.values, EIGH_ERROR * needed.values[0]
    spoilt = (values > 1e5 * noise) & (needed.errors - noise > 2 * tolerance.variance * values)
    return bool(4 * noise > tolerance.variance * values[-1] and not spoilt.any())


def _scatter(problem: Problem, route: Route) -> tuple[Centred, Scatter | None] | None:
    """The centred data and its scatter, if anything varies. None if cheap arithmetic broke down."""
    backend, cheap = problem.backend, route.precision != "float64"

    def multiply(view: View) -> tuple[Array, Moments]:
        return problem.read(passes.gram, view, route.precision)

    if problem.wide:
        upper, moments = multiply(measured(problem).view.T)
    else:  # Tall data is centred by the same pass that multiplies it.
        upper, moments = problem.recorded or problem.read_rough(multiply, itemgetter(1), cheap)
        if not np.isfinite(moments.squares.sum()):
            return None
    if problem.wide:
        data, varies = measured(problem), moments.squares > 0
        drift, factors = np.zeros(len(varies)), np.ones(len(varies))
    else:
        data = problem.centred(moments, problem.rough)
        drift = moments.sums / np.sqrt(problem.view_weight) * problem.settings.center
        varies, factors = data.norms > 0, data.view.gain / problem.rough.gain
        if not cheap:
            problem.exact = data
    rounding = Rounding.of(moments, drift, problem.tall(data).shape[0], cheap)
    if cheap:
        checked = rounding.checked(backend.download(upper.diagonal()))
        if checked is None:
            return None
        rounding = checked
    if not varies.any():
        return data, None
    return data, Scatter.from_upper(backend, upper, rounding, factors, varies)


def _are_null(problem: Problem, data: Centred, combinations: Floats) -> bool:
    """Measure on the data, if it is still there, what a Gram matrix is too coarse to tell."""
    if problem.recorded is not None:
        return True
    squares = problem.read(passes.score_squares, data.view, problem.backend.upload(combinations))
    return squares <= problem.tolerance.null * len(combinations)
