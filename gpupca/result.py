"""Turn the attempt that was settled on into a model."""

import math
from dataclasses import dataclass

import numpy as np

from . import passes, routes
from .accuracy import EPS, Float, Floats, exposed_squares
from .axes import complete_axes, orient
from .model import Model
from .problem import Problem
from .report import Report
from .routes import Attempt


@dataclass(frozen=True)
class Fit:
    model: Model
    shares: Floats
    singular_values: Floats
    samples: float
    deviations: Floats
    """Of the columns."""
    report: Report
    missed: float | None
    """The relative error that was aimed for, if the fit fell short of it."""

    @property
    def count(self) -> int:
        return len(self.shares)

    @property
    def column_variances(self) -> Floats:
        """Over n."""
        with np.errstate(over="ignore"):
            return self.deviations**2 * ((self.samples - 1) / self.samples)


def conclude(problem: Problem, attempt: Attempt, accurate: bool, reason: str) -> Fit:
    count = problem.kept(attempt.spectrum, attempt.total)
    if attempt.over_samples:
        attempt = routes.over_features(problem, attempt, count)
    data, kept = attempt.data, attempt.spectrum.head(count)
    dtype, features = data.view.matrix.result_dtype, len(data.norms)
    values = np.concatenate([kept.values, np.zeros(count - len(kept.values))])
    deviations = np.sqrt(values) * data.unit
    require_in_range(deviations.max(initial=0), dtype)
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
    model = model if view.origin is None else model.moved(view.origin)
    error = float((kept.errors / kept.values).max(initial=0)) + float(np.finfo(dtype).eps)
    asked = problem.settings.tol
    # Nothing beats an SVD, or a stream's totals, so they can only miss a caller's own tolerance.
    best = attempt.solver == "svd" or problem.recorded is not None
    short = 0 < asked < error or not (accurate or best)
    return Fit(
        model,
        shares=(values / (attempt.total or 1)).astype(dtype),
        singular_values=(deviations * math.sqrt(problem.samples - 1)).astype(dtype),
        samples=problem.samples,
        deviations=data.norms * data.unit * (1 if data.scale is None else data.scale),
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
    if attempt.scatter is not None:
        return attempt.scatter.outside(kept.vectors, tolerance.null)
    measured = problem.read(passes.unexplained, data.view, problem.backend.upload(kept.vectors))
    null = tolerance.null * exposed_squares(kept.vectors, data.norms)
    rounding = (max(data.view.shape) * EPS) ** 2 * attempt.total
    return measured if measured > max(null, rounding) else 0.0


def require_in_range(largest: float, dtype: Float) -> None:
    """Raise unless `dtype` can hold the square of the largest standard deviation."""
    limits = np.finfo(dtype)
    if largest and not math.sqrt(limits.tiny) <= largest <= math.sqrt(limits.max):
        raise ValueError(
            f"X has a standard deviation of {largest:.3g}, whose square {dtype.__name__} cannot "
            "hold. Rescale X, or pass scale=True."
        )
