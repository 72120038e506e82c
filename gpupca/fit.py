"""Data and settings in, model out: try the cheapest route, check it, and climb if it misses."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from . import backends, routes, selection
from .accuracy import SMALL, Float, Floats, Tolerance
from .axes import complete_axes, orient
from .model import Model
from .plan import Facts, Plan, make_plan, transfer_pays
from .problem import Problem, Settings
from .report import Report
from .routes import Attempt
from .sources.matrix import Matrix, exact_origin
from .sources.view import rough_view


@dataclass(frozen=True)
class Fit:
    model: Model
    shares: Floats
    singular_values: Floats
    samples: float
    report: Report
    missed: float | None
    """The relative error that was aimed for, if the fit fell short of it."""


def fit(matrix: Matrix, weights: Floats | None, settings: Settings) -> Fit:
    """Fit PCA to the accuracy that `settings` ask for."""
    if settings.center and matrix.has_long_integers:
        row = 0 if weights is None else int(weights.argmax())
        origin = exact_origin(matrix.host_piece(slice(row, row + 1))[0])
        if origin.any():
            near = fit(matrix.less(origin), weights, settings)
            return replace(near, model=near.model.moved(origin))
    rows, features = matrix.shape
    samples = rows if weights is None else float(weights.sum())
    if samples <= 1:
        raise ValueError(
            "PCA needs at least two samples to measure variance, but X has 1 sample. Rows are "
            "samples: if this row holds one feature's values, pass X.T."
        )
    count = selection.fixed_count(settings.n_components, samples, features, settings.svd_solver)
    single = matrix.result_dtype is np.float32
    tolerance = Tolerance.promised(single, matrix.shape, settings.tol)
    facts = Facts(
        rows,
        features,
        count,
        single,
        tolerance.variance,
        settings.svd_solver,
        settings.n_oversamples,
        settings.iterations,
    )
    pays = partial(transfer_pays, facts, matrix.dtype.itemsize, backends.CPU.workers(matrix))
    backend, where = backends.choose(settings.backend, matrix.device, pays)

    def fit_on(backend: backends.Backend, where: str) -> Fit:
        cheap = backend.cheap_precision(facts.size) if matrix.size > SMALL else None
        costs, memory = backend.costs(matrix), backend.memory_bytes()
        plan = make_plan(replace(facts, cheap=cheap, costs=costs, memory=memory))
        view = rough_view(matrix, weights, settings.center)
        problem = Problem(backend, settings, tolerance, view, weights, samples, count)
        attempt, accurate, story = _climb(problem, plan)
        return _conclude(problem, attempt, accurate, f"{where}; {story}")

    try:
        return backend.perform(partial(fit_on, backend, where))
    except MemoryError:
        if backend is backends.CPU or settings.backend != "auto":
            raise
    where = f"using the CPU because {backend.name} has too little memory"
    return backends.CPU.perform(partial(fit_on, backends.CPU, where))


def _climb(problem: Problem, plan: Plan) -> tuple[Attempt, bool, str]:
    """The first attempt that is accurate, or else the last; which it is; and how we got there."""
    tried: dict[str, None] = {}
    for attempt in (each for route in plan.routes for each in routes.attempts(problem, route)):
        tried[f"{attempt.solver} in {attempt.precision}"] = None
        accurate = problem.tolerance.accepts(problem.relied_on(attempt.spectrum, attempt.total))
        if accurate:
            break
    misses = [f"{name} was not accurate enough" for name in list(tried)[:-1]]
    return attempt, accurate, "; ".join([plan.reason, *misses])


def _conclude(problem: Problem, attempt: Attempt, accurate: bool, reason: str) -> Fit:
    count = problem.kept(attempt.spectrum, attempt.total)
    if attempt.over_samples:
        attempt = routes.over_features(problem, attempt, count)
    data, kept = attempt.data, attempt.spectrum.head(count)
    dtype, features = data.view.matrix.result_dtype, len(data.norms)
    values = np.concatenate([kept.values, np.zeros(count - len(kept.values))])
    deviations = np.sqrt(values) * data.unit
    _require_in_range(deviations, dtype)
    axes = complete_axes(kept.vectors, count)
    orient(axes)
    others = min(math.floor(problem.samples), features) - count
    noise = (
        _left_over(problem, attempt, count) * data.unit * data.unit / others if others > 0 else 0
    )
    terms = np.einsum("ij,ij,j->i", kept.vectors, kept.vectors, data.norms**2)
    # How much larger the terms of a score are than the score itself.
    cancellation = np.sqrt(terms / kept.values).max(initial=1)
    view = data.view
    model = Model.rounded(
        dtype, view.shift, view.rest, data.scale, axes, deviations**2, noise, float(cancellation)
    )
    error = float((kept.errors / kept.values).max(initial=0)) + float(np.finfo(dtype).eps)
    asked = problem.settings.tol
    # Nothing beats an SVD, so it can only fall short of a caller's own tolerance.
    short = 0 < asked < error or not (accurate or attempt.solver == "svd")
    return Fit(
        model,
        shares=(values / (attempt.total or 1)).astype(dtype),
        singular_values=(deviations * math.sqrt(problem.samples - 1)).astype(dtype),
        samples=problem.samples,
        report=Report(
            problem.backend.name, attempt.solver, attempt.precision, problem.passes, error, reason
        ),
        missed=(asked or problem.tolerance.variance) if short else None,
    )


def _left_over(problem: Problem, attempt: Attempt, count: int) -> float:
    """The sum of squares outside the kept axes."""
    data, spectrum, tolerance = attempt.data, attempt.spectrum, problem.tolerance
    if attempt.complete or count >= problem.rank_limit(data):
        return float(spectrum.values[count:].sum())
    kept = spectrum.head(count)
    difference = attempt.total - float(kept.values.sum())
    exact = attempt.precision == "float64" or (
        "float64" in attempt.precision and data.view.matrix.result_dtype is np.float64
    )
    doubt = (1e-14 if exact else 1e-7) * attempt.total + (kept.residuals**2 / kept.values).sum()
    if doubt <= max(tolerance.variance, 1e-8) * difference:
        return difference
    # The axes hold so nearly everything that subtraction cancels, so measure what they miss.
    measured = routes.unexplained(problem, data, kept.vectors)
    return measured if measured > tolerance.null * attempt.total else 0.0


def _require_in_range(deviations: Floats, dtype: Float) -> None:
    largest, limits = deviations.max(initial=0), np.finfo(dtype)
    if largest and not math.sqrt(limits.tiny) <= largest <= math.sqrt(limits.max):
        raise ValueError(
            f"X has a standard deviation of {largest:.3g}, whose square {dtype.__name__} cannot "
            "hold. Rescale X, or pass scale=True."
        )
