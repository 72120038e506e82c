"""The LinearDiscriminantAnalysis estimator."""

from contextlib import suppress
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import scipy.special
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError

from .. import backends
from ..accuracy import Floats
from ..archive import Archive
from ..beyond import lda
from ..beyond.classes import ClassTotals
from ..model import checked_product
from ..sources.inputs import as_host
from ..sources.matrix import Array, Matrix
from ..sources.view import View
from .columns import describe_columns, require_same_columns, wants_frame
from .dense import DenseTransformer, like_given
from .discriminant_archive import pack, unpack_solution, unpack_totals
from .labels import as_labels, classes_of, merged, pack_classes, places_in, unpack_classes
from .rules import BACKEND, COUNT, FLAG, SIZE, Rule, either, one_of

_SHARE: Rule = lambda value: isinstance(value, Real) and 0 <= float(value) <= 1, "from 0 to 1"
_RESULTS = (
    *("coef_", "intercept_", "means_", "priors_", "xbar_", "covariance_", "scalings_"),
    *("explained_variance_ratio_", "_solution"),
)


class LinearDiscriminantAnalysis(ClassifierMixin, DenseTransformer):
    """The axes that best separate classes, and a classifier for classes that share one covariance.

    Parameters
    ----------
    solver : {"svd", "lsqr", "eigen"}, default="svd"
        Whose conventions in scikit-learn to follow. Only the last two take shrinkage.
    shrinkage : float, "auto" or None, default=None
        How far to draw the covariance towards a multiple of the identity; "auto" is Ledoit and
        Wolf's estimate for each class.
    priors : array or None, default=None
        Each class's probability, in the order of `classes_`. None is its share of the rows.
    n_components : int or None, default=None
        The columns that `transform` gives; at most, and by default, min(classes − 1, columns).
    store_covariance : bool, default=False
        Whether "svd" also sets `covariance_`.
    tol : float, default=1e-4
        With "svd", standardised deviations below this count as zero.
    covariance_estimator : None
        Not supported.
    backend : "auto", "cpu", "cuda" or "cuda:N", default="auto"

    Attributes
    ----------
    classes_, coef_, intercept_, means_, priors_, xbar_, covariance_, scalings_,
    explained_variance_ratio_
        As in scikit-learn.

    Examples
    --------
    >>> from gpupca import LinearDiscriminantAnalysis
    >>> lda = LinearDiscriminantAnalysis().fit([[0], [2], [6], [8]], ["a", "a", "b", "b"])
    >>> lda.transform([[7]]), lda.predict([[3]]).tolist()
    (array([[3.]]), ['a'])
    """

    _RULES: ClassVar[dict[str, Rule]] = {
        "solver": one_of("svd", "lsqr", "eigen"),
        "shrinkage": either(either(_SHARE, "auto"), None),
        "priors": either((lda.are_priors, "non-negative numbers, one for each class"), None),
        "n_components": either(COUNT, None),
        "store_covariance": FLAG,
        "tol": SIZE,
        "covariance_estimator": (
            lambda value: value is None,
            "None, since it is not supported; use shrinkage",
        ),
        "backend": BACKEND,
    }
    classes_: Floats
    _solution: lda.Solution
    _single: bool
    """Whether every batch had at most float32's precision."""
    _totals: ClassTotals | None = None
    _unsolved: lda.Settings | None = None
    """What to solve the totals with when a result is next read."""

    def __init__(
        self,
        solver: str = "svd",
        shrinkage: float | str | None = None,
        priors: Any = None,
        n_components: int | None = None,
        store_covariance: bool = False,
        tol: float = 1e-4,
        covariance_estimator: None = None,
        *,
        backend: str = "auto",
    ) -> None:
        self.solver = solver
        self.shrinkage = shrinkage
        self.priors = priors
        self.n_components = n_components
        self.store_covariance = store_covariance
        self.tol = tol
        self.covariance_estimator = covariance_estimator
        self.backend = backend

    def fit(self, X: Any, y: Any) -> Self:
        """Fit to X, samples by features, and each row's class."""
        settings, matrix = self._settings(), self._matrix(X)
        classes = classes_of(y := as_labels(y, matrix.shape[0]))
        backend = self._choose(matrix, matrix.size * min(matrix.shape) / 2)
        work = partial(lda.fit, backend, matrix, places_in(classes, y), len(classes), settings)
        solution, totals = backend.perform(work)
        single = matrix.result_dtype is np.float32
        state = {"classes_": classes, "_totals": totals, "_single": single, "_unsolved": None}
        self._replace_results(describe_columns(X, matrix) | state | _attributes(solution, single))
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Add rows to those seen so far. The result is that of one fit to them all.

        `classes` may name classes that have no rows yet.
        """
        settings, matrix, old = self._settings(), self._matrix(X), self._totals
        y = as_labels(y, matrix.shape[0])
        known = classes_of(y if classes is None else np.array(list(as_host(classes))))
        state = {name: value for name, value in vars(self).items() if name not in _RESULTS}
        lda.require_continuable(settings, old, is_fitted="classes_" in state)
        if old is None:
            state |= describe_columns(X, matrix) | {"_single": True}
        else:
            require_same_columns(self, X, matrix)
            known = merged(self.classes_, known)
        backend = self._choose(matrix, matrix.size * matrix.shape[1] / 2)
        work = partial(lda.batch_totals, backend, matrix, places_in(known, y), len(known), settings)
        totals = backend.perform(work)
        if old is not None:
            totals = old.widened(places_in(known, self.classes_), len(known)) + totals
        state["_single"] &= matrix.result_dtype is np.float32
        self.__dict__ = state | {"classes_": known, "_totals": totals, "_unsolved": settings}
        return self

    def transform(self, X: Any) -> Array:
        """Scores along the discriminants, which whiten the covariance within classes."""
        matrix, solution = self._new_rows(X), self._solution
        axes = solution.found.scalings[:, : solution.count]
        heights = solution.found.centre @ axes * (not solution.is_centred)
        scores = self._product(matrix, axes.T, heights)
        return as_host(scores) if wants_frame(self) else like_given(scores, matrix)

    def decision_function(self, X: Any) -> Array:
        """X @ coef_.T + intercept_, with one number a row if there are two classes."""
        matrix = self._new_rows(X)
        slopes, heights = self._solution.decision()
        scores = self._product(matrix, slopes, heights)
        return like_given(scores[:, 0] if len(self.classes_) == 2 else scores, matrix)

    def predict(self, X: Any) -> Floats:
        """Each row's likeliest class, as a NumPy array."""
        best = self._evidence(self._new_rows(X)).argmax(1)
        return self.classes_[best]

    def predict_proba(self, X: Any) -> Array:
        """Each class's probability, in the order of `classes_`."""
        matrix = self._new_rows(X)
        return self._in_place_of(scipy.special.softmax(self._evidence(matrix), 1), matrix)

    def predict_log_proba(self, X: Any) -> Array:
        """Its logarithm, which does not underflow."""
        matrix = self._new_rows(X)
        return self._in_place_of(scipy.special.log_softmax(self._evidence(matrix), 1), matrix)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows whose class is predicted rightly."""
        return super().score(X, as_host(y), as_host(sample_weight))

    if not TYPE_CHECKING:  # A type checker would then accept any misspelt attribute.

        def __getattr__(self, name: str) -> Any:
            if self._unsolved is not None and name in _RESULTS:
                self._catch_up()
            if name not in vars(self):
                raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
            return vars(self)[name]

    @property
    def _n_features_out(self) -> int:
        return min(self._solution.count, self._solution.found.scalings.shape[1])

    def _settings(self) -> lda.Settings:
        self._require_valid()
        if self.solver == "svd" and self.shrinkage is not None:
            raise ValueError("shrinkage is not supported with solver='svd'. Pass solver='eigen'.")
        priors = None if self.priors is None else np.asarray(as_host(self.priors), np.float64)
        options = self.n_components, bool(self.store_covariance), float(self.tol)
        return lda.Settings(self.solver, self.shrinkage, priors, *options)

    def _catch_up(self) -> None:
        """Solve for a reader, to whom totals that cannot be solved yet are not fitted yet."""
        totals, settings = self._totals, self._unsolved
        if totals is not None and settings is not None:
            backend = backends.choose_for_rows(self.backend, None)
            try:
                solution = backend.perform(partial(lda.solve, backend, totals, settings))
            except ValueError as error:
                raise NotFittedError(str(error)) from None
            self.__dict__ = vars(self) | _attributes(solution, self._single) | {"_unsolved": None}

    def _product(self, matrix: Matrix, slopes: Floats, heights: Floats) -> Array:
        """(X − centre) · slopesᵀ + heights, where X is."""
        backend = backends.choose_for_rows(self.backend, matrix.device)
        centre = self._solution.found.centre
        view, finite = View(matrix, centre, 0 * centre, np.ones(len(centre))), np.isfinite(heights)

        def multiply() -> Array:
            vectors, bias = map(backend.upload, (slopes, np.where(finite, heights, 0)[None]))
            scores = checked_product(backend, view, vectors, np.float64, matrix, bias)
            for column in np.flatnonzero(~finite):  # A class that has no chance.
                scores[:, column] = float(heights[column])
            return scores

        return backend.perform(multiply)

    def _evidence(self, matrix: Matrix) -> Floats:
        """On the host, each class's log probability but for a term that is common to the row."""
        found = self._solution.found
        return as_host(self._product(matrix, found.slopes, found.heights))

    def _pack(self) -> Archive:
        with suppress(NotFittedError):  # Totals that are too few to solve can still carry on.
            self._catch_up()
        archive = pack(vars(self).get("_solution"), self._totals)
        archive.header |= pack_classes(self.classes_) | {"single": self._single}
        return archive

    def _unpack(self, archive: Archive) -> None:
        settings, self.classes_ = self._settings(), unpack_classes(archive)
        self._single = archive.field("single", bool)
        shape = len(self.classes_), self.n_features_in_
        if archive.field("totals", bool):
            self._totals = unpack_totals(archive, *shape)
        if archive.field("solved", bool):
            self.__dict__.update(_attributes(unpack_solution(archive, *shape), self._single))
        elif self._totals is None:
            raise ValueError("it has neither discriminants nor totals")
        else:
            self._unsolved = settings


def _attributes(solution: lda.Solution, single: bool) -> dict[str, Any]:
    found, (slopes, heights) = solution.found, solution.decision()
    public = {
        "coef_": slopes,
        "intercept_": heights - slopes @ found.centre,
        "means_": solution.means,
        "priors_": solution.priors,
        "xbar_": found.centre,
        "scalings_": found.scalings,
        "explained_variance_ratio_": found.shares[: solution.count],
        "covariance_": solution.covariance,
    }
    dtype = np.float32 if single else np.float64
    with np.errstate(over="ignore"):
        cast = {
            name: np.array(part, dtype, order="C")
            for name, part in public.items()
            if part is not None
        }
    return cast | {"_solution": solution}
