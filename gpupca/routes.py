"""The ways to reach a spectrum. Each yields attempts, every one dearer and better than the last."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter

import numpy as np

from . import passes
from .accuracy import GRAM_NULL, SMALL, Float, Floats, Spectrum
from .backends.base import Backend, Moments
from .prices import Route
from .problem import Centred, Problem
from .rounding import Rounding
from .scatter import Scatter
from .solvers.dense import EIGH_ERROR
from .solvers.factor import from_factor, straightened
from .solvers.krylov import Operator, krylov
from .sources.matrix import Array
from .sources.view import View


@dataclass(frozen=True)
class Attempt:
    """A spectrum of the centred data. Directions that it leaves out of those wanted are null."""

    data: Centred
    spectrum: Spectrum
    total: float
    """The trace that goes with its values."""
    solver: str
    precision: str
    over_samples: bool = False
    """Whether the vectors are still those of the samples' Gram matrix."""
    complete: bool = False
    """Whether the spectrum has every value that is not null, however small."""
    scatter: Scatter | None = None
    """The matrix that it came from, kept if the rows are gone."""


def attempts(problem: Problem, route: Route) -> Iterator[Attempt]:
    """Follow one route for as long as the caller wants something better."""
    ways = {"scatter": _by_scatter, "krylov": _by_krylov, "held": _by_holding, "svd": _by_svd}
    return ways[route.solver](problem, route)


def over_features(problem: Problem, attempt: Attempt, count: int) -> Attempt:
    """Turn the samples' eigenvectors U into axes, from the small matrix UᵀX."""
    backend, data = problem.backend, attempt.data
    spectrum = attempt.spectrum.head(count)
    exact = "float64" in attempt.precision or backend.has_long_sums
    dtype = np.float64 if exact else data.view.matrix.result_dtype
    sketch = problem.read(passes.scores, data.view.T, backend.upload(spectrum.vectors), dtype)
    values, rotation = backend.eigh(sketch @ sketch.T, len(sketch))
    axes = straightened(backend, (rotation / backend.xp.sqrt(values)[:, None]) @ sketch)
    spectrum = replace(spectrum, values=backend.download(values), vectors=backend.download(axes))
    return replace(attempt, spectrum=spectrum, total=data.total, over_samples=False)


def _by_scatter(problem: Problem, route: Route) -> Iterator[Attempt]:
    cheap = route.precision != "float64"
    found = _scatter(problem, route)
    if found is None:
        return
    data, scatter = found
    solver, depth = "gram" if problem.wide else "covariance", problem.depth(data)
    if scatter is None or depth == 0:
        yield _nothing(data, solver, route.precision)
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
        yield from _without_nulls(problem, attempt)
    elif 4 * EIGH_ERROR * needed.values[0] > tolerance.variance * needed.values[-1]:
        # The eigensolver itself was at fault: the units are mixed, or some directions are null.
        spectrum, dropped = scatter.standardised(GRAM_NULL, rank)
        if len(spectrum.values) == rank or (not cheap and _are_null(problem, data, dropped)):
            yield replace(attempt, spectrum=spectrum, complete=not cheap)


def _scatter(problem: Problem, route: Route) -> tuple[Centred, Scatter | None] | None:
    """The centred data and its scatter, if anything varies. None if cheap arithmetic broke down."""
    backend, cheap = problem.backend, route.precision != "float64"

    def multiply(view: View) -> tuple[Array, Moments]:
        return problem.read(passes.gram, view, route.precision)

    if problem.wide:
        upper, moments = multiply(_measured(problem).view.T)
    else:  # Tall data is centred by the same pass that multiplies it.
        upper, moments = problem.recorded or problem.read_rough(multiply, itemgetter(1), cheap)
        if not np.isfinite(moments.squares.sum()):
            return None
    if problem.wide:
        data, varies = _measured(problem), moments.squares > 0
        drift, factors = np.zeros(len(varies)), np.ones(len(varies))
    else:
        data = problem.centred(moments)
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


def _by_krylov(problem: Problem, route: Route) -> Iterator[Attempt]:
    assert route.search is not None
    backend, data = problem.backend, _measured(problem)
    depth, view = problem.depth(data), problem.tall(data)
    if depth == 0:
        yield _nothing(data, "randomized", route.precision)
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
    yield from _without_nulls(problem, attempt)


def _gram_product(problem: Problem, view: View, dtype: Float, mild: bool, vectors: Array) -> Array:
    return problem.read(passes.gram_product, view, vectors, dtype, mild)


def _by_holding(problem: Problem, route: Route) -> Iterator[Attempt]:
    """Krylov iteration on the features' side of small data, which is centred once and kept."""
    assert route.search is not None
    backend = problem.backend
    data = _measured(problem, type(backend).measure_small)
    if problem.rank_limit(data) < route.search.budget:
        return
    A, step = problem.read(type(backend).hold, data.view)
    operator = Operator(A.shape[1], lambda vectors: vectors @ A.T @ A, 2 * A.size, step)
    search = replace(route.search, seed=problem.settings.seed)
    spectrum, done = krylov(backend, operator, search, problem.aim)
    if done:
        vectors = spectrum.vectors[:, : len(data.norms)] * (data.norms > 0)
        yield Attempt(data, replace(spectrum, vectors=vectors), data.total, "randomized", "float64")


def _by_svd(problem: Problem, route: Route) -> Iterator[Attempt]:
    backend, data = problem.backend, _measured(problem)
    rank, (samples, features) = problem.rank_limit(data), data.view.shape
    if rank == 0:
        yield _nothing(data, "svd", route.precision)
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


def _without_nulls(problem: Problem, attempt: Attempt) -> Iterator[Attempt]:
    """Where only pairs at the level of rounding fail, find out from the data if they are null."""
    backend, data, spectrum = problem.backend, attempt.data, attempt.spectrum
    needed = problem.relied_on(spectrum, attempt.total)
    good = problem.tolerance.met_by(needed.values, needed.errors, needed.residuals)
    if (
        attempt.precision != "float64"
        or (needed.values[~good] > GRAM_NULL * spectrum.values[0]).any()
    ):
        return
    vectors = backend.upload(spectrum.vectors)
    if problem.wide:
        sketch = problem.read(passes.scores, data.view.T, vectors, np.float64)
    else:
        sketch = problem.read(passes.sketch, data.view, vectors)[1]
        problem.passes += 1  # It reads the data twice.
    found = from_factor(backend, sketch, data.norms, problem.tolerance.null, len(sketch))
    known = spectrum.head(len(found.values))
    spectrum = found.worsened(known.errors, known.residuals)
    complete = len(found.values) < len(sketch)
    yield replace(attempt, spectrum=spectrum, over_samples=False, complete=complete)


def _are_null(problem: Problem, data: Centred, combinations: Floats) -> bool:
    """Measure on the data, if it is still there, what a Gram matrix is too coarse to tell."""
    if problem.recorded is not None:
        return True
    squares = problem.read(passes.score_squares, data.view, problem.backend.upload(combinations))
    return squares <= problem.tolerance.null * len(combinations)


def _measured(
    problem: Problem, a_pass: Callable[[Backend, View], Moments] = passes.column_moments
) -> Centred:
    if problem.exact is None:
        measure = partial(problem.read, a_pass)
        problem.exact = problem.centred(problem.read_rough(measure, lambda found: found, False))
    return problem.exact


def _nothing(data: Centred, solver: str, precision: str) -> Attempt:
    """For data that does not vary, or a caller who wants no components."""
    none = np.zeros(0)
    spectrum = Spectrum(none, np.zeros((0, len(data.norms))), none, none)
    return Attempt(data, spectrum, data.total, solver, precision)
