"""What a route yields, and the steps that several routes share."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .. import passes
from ..accuracy import GRAM_NULL, Spectrum
from ..backends.base import Backend, Moments
from ..problem import Centred, Problem
from ..scatter import Scatter
from ..solvers.factor import from_factor, straightened
from ..sources.view import View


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


def over_features(problem: Problem, attempt: Attempt, count: int) -> Attempt:
    """Turn the samples' eigenvectors U into axes, from the small matrix UᵀX."""
    backend, data = problem.backend, attempt.data
    spectrum = attempt.spectrum.head(count)
    exact = "float64" in attempt.precision or backend.has_long_sums
    dtype = np.float64 if exact else data.view.matrix.result_dtype
    # Raw products would leave traces of rounding on constant columns and on weak axes.
    mild = data.mild and bool(data.norms.all()) and not exact
    vectors = backend.upload(spectrum.vectors)
    sketch = problem.read(passes.scores, data.view.T, vectors, dtype, mild)
    values, rotation = backend.eigh(sketch @ sketch.T, len(sketch))
    axes = straightened(backend, (rotation / backend.xp.sqrt(values)[:, None]) @ sketch)
    spectrum = replace(spectrum, values=backend.download(values), vectors=backend.download(axes))
    return replace(attempt, spectrum=spectrum, total=data.total, over_samples=False)


def without_nulls(problem: Problem, attempt: Attempt) -> Iterator[Attempt]:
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


def measured(
    problem: Problem, a_pass: Callable[[Backend, View], Moments] = passes.column_moments
) -> Centred:
    if problem.exact is None:
        measure = partial(problem.read, a_pass)
        moments = problem.read_rough(measure, lambda found: found, False)
        problem.exact = problem.centred(moments, problem.rough)
    return problem.exact


def nothing(data: Centred, solver: str, precision: str) -> Attempt:
    """For data that does not vary, or a caller who wants no components."""
    none = np.zeros(0)
    spectrum = Spectrum(none, np.zeros((0, len(data.norms))), none, none)
    return Attempt(data, spectrum, data.total, solver, precision)
