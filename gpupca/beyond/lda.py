"""Linear discriminant analysis: from rows or totals to the covariance, and so to discriminants."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import memory
from ..accuracy import Floats
from ..backends.base import Backend
from ..report import warn
from ..sources.inputs import as_host
from ..sources.matrix import Matrix
from .classes import ClassTotals, each_class, lone_totals, residuals, weighted_mean
from .discriminants import Discriminants, Whitening
from .shrinkage import ledoit_wolf, shrunk

# The columns × columns matrices that solving holds at once.
MATRICES_HELD = 10


@dataclass(frozen=True)
class Settings:
    """The caller's choices, with the meanings they have in the estimator."""

    solver: str
    shrinkage: float | str | None
    priors: Floats | None
    n_components: int | None
    store_covariance: bool
    tol: float

    @property
    def keeps_covariance(self) -> bool:
        return self.solver != "svd" or self.store_covariance

    @property
    def weighs_classes(self) -> bool:
        """Whether the covariance takes each class's own, and not only their pooled scatter."""
        return self.shrinkage == "auto" or (self.priors is not None and self.keeps_covariance)


@dataclass(frozen=True)
class Solution:
    found: Discriminants
    means: Floats
    priors: Floats
    covariance: Floats | None
    count: int
    """The most discriminants that are wanted."""
    is_centred: bool
    """Whether scores and decisions are taken about the centre, and not about zero."""

    def decision(self) -> tuple[Floats, Floats]:
        """The slopes and heights, about the centre, of scikit-learn's decision function."""
        found = self.found
        if len(self.priors) == 2:
            return np.diff(found.slopes, axis=0), np.diff(found.heights)
        if self.is_centred:
            return found.slopes, found.heights
        return found.slopes + found.pull, found.heights + found.pull @ found.centre / 2


def are_priors(value: Any) -> bool:
    try:
        priors = np.asarray(as_host(value), np.float64)
    except (TypeError, ValueError):
        return False
    return priors.ndim == 1 and bool((priors >= 0).all() and 0 < priors.sum() < np.inf)


def fit(
    backend: Backend, matrix: Matrix, labels: Floats, classes: int, settings: Settings
) -> tuple[Solution, ClassTotals | None]:
    """With the totals, unless wide data made them needless."""
    (rows, columns), counts = matrix.shape, np.bincount(labels)
    _require_solvable(counts, columns, settings)
    if rows < columns and not settings.keeps_covariance:
        _require_room(backend, 4 * matrix.size + MATRICES_HELD * rows**2, matrix)
        means, rest = residuals(matrix, labels, classes)
        whitening = Whitening.of_rows(backend, rest, settings.tol**2)
        priors = _priors(counts, settings)
        return _concluded(backend, whitening, means, priors, None, None, settings), None
    _require_room(backend, MATRICES_HELD * columns**2, matrix)
    totals, parts = (
        ClassTotals.of(backend, matrix, labels, classes),
        each_class(matrix, labels, classes),
    )
    if settings.shrinkage == "auto":
        own = (ledoit_wolf(backend, part) for part in parts)
        return solve(backend, totals, settings, own, ledoit_wolf(backend, matrix)), totals
    own = (lone_totals(backend, part).scatter / part.shape[0] for part in parts)
    return solve(backend, totals, settings, own), totals


def require_continuable(settings: Settings, totals: ClassTotals | None, is_fitted: bool) -> None:
    if settings.shrinkage == "auto":
        raise ValueError(
            "shrinkage='auto' reads the rows twice, so partial_fit cannot use it. Pass a number."
        )
    if is_fitted and (totals is None or (settings.weighs_classes and not totals.own)):
        raise ValueError(
            "partial_fit needs totals that this fit did not keep, as its data was wide or it has "
            "priors. Fit it with partial_fit from the start."
        )


def batch_totals(
    backend: Backend, matrix: Matrix, labels: Floats, classes: int, settings: Settings
) -> ClassTotals:
    matrices = MATRICES_HELD + 3 * classes * settings.weighs_classes
    _require_room(backend, matrices * matrix.shape[1] ** 2, matrix)
    totals = ClassTotals.of(backend, matrix, labels, classes)
    if not settings.weighs_classes:
        return totals
    own = (lone_totals(backend, part).scatter for part in each_class(matrix, labels, classes))
    return replace(totals, own=tuple(own))


def solve(
    backend: Backend,
    totals: ClassTotals,
    settings: Settings,
    own: Iterable[Floats] | None = None,
    whole: Floats | None = None,
) -> Solution:
    """Given each class's `own` covariance and that of the `whole`, or from the totals alone."""
    counts, rows = totals.counts, totals.counts.sum()
    _require_solvable(counts, len(totals.scatter), settings)
    priors, pooled = _priors(counts, settings), totals.scatter / rows
    covariance, between = pooled, None
    if settings.weighs_classes:
        own = own or (part / max(count, 1) for part, count in zip(totals.own, counts, strict=True))
        covariance = np.zeros_like(pooled)
        for prior, part in zip(priors, own, strict=True):
            covariance += prior * part
    if settings.solver == "svd":
        whitening = Whitening.of(backend, pooled, settings.tol**2)
    else:
        whole = totals.whole_scatter / rows if whole is None else whole
        if not isinstance(share := settings.shrinkage or 0, str):
            covariance, whole = shrunk(covariance, share), shrunk(whole, share)
        whitening, between = Whitening.of(backend, covariance, 0), whole - covariance
    means = np.where(counts[:, None] > 0, totals.means, totals.mean)
    kept = covariance if settings.keeps_covariance else None
    return _concluded(backend, whitening, means, priors, between, kept, settings)


def _concluded(
    backend: Backend,
    whitening: Whitening,
    means: Floats,
    priors: Floats,
    between: Floats | None,
    covariance: Floats | None,
    settings: Settings,
) -> Solution:
    classes, columns = means.shape
    if whitening.hides(means - weighted_mean(priors, means)):
        warn(
            f"The scatter within classes is singular: it has rank {len(whitening.values)} of "
            f"{columns}. The classes also differ along directions in which none varies, and those "
            "are left out. To use them, pass solver='eigen' with shrinkage='auto' or a share."
        )
    found = Discriminants.of(backend, whitening, means, priors, between, settings.tol)
    count = int(settings.n_components or min(classes - 1, columns))
    return Solution(found, means, priors, covariance, count, settings.solver == "svd")


def _priors(counts: Floats, settings: Settings) -> Floats:
    if settings.priors is None:
        return counts / counts.sum()
    if abs(settings.priors.sum() - 1) > 1e-5:
        warn("The priors do not sum to 1, so they are rescaled to.")
    return settings.priors / settings.priors.sum()


def _require_solvable(counts: Floats, columns: int, settings: Settings) -> None:
    rows, classes, priors = int(counts.sum()), len(counts), settings.priors
    if rows <= (seen := np.count_nonzero(counts)):
        raise ValueError(
            f"The number of samples must be more than the number of classes, but {rows} sample(s) "
            f"are in {seen} class(es). Check that y holds classes, and not names for the rows."
        )
    if priors is not None and len(priors) != classes:
        raise ValueError(f"priors has {len(priors)} entries, but there are {classes} classes.")
    if priors is not None and (empty := (priors > 0) & (counts == 0)).any():
        raise ValueError(f"classes_[{empty.argmax()}] has a prior, but no rows yet.")
    if (settings.n_components or 0) > (most := min(classes - 1, columns)):
        raise ValueError(
            f"n_components cannot be larger than min(n_features, n_classes - 1), which is {most}. "
            f"Got {settings.n_components}."
        )


def _require_room(backend: Backend, entries: float, matrix: Matrix) -> None:
    memory.require(
        8.0 * entries,
        min(backend.memory_bytes(), memory.host_bytes()),
        f"Discriminant analysis of {matrix.shape[0]:,} × {matrix.shape[1]:,}",
        "Reduce the columns with PCA first. With priors, fit needs less than partial_fit.",
    )
