"""The PCA estimator."""

import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from .. import backends
from ..accuracy import Floats
from ..fit import fit
from ..model import Model
from ..report import Summary
from ..sources.inputs import as_host, as_matrix, as_weights
from ..sources.matrix import Array, Matrix
from .parameters import settings_of


class PCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Principal component analysis that checks its own accuracy, on a GPU or the CPU.

    Parameters
    ----------
    n_components : int, float, "mle" or None, default=None
        How many components to keep: a number; the fewest that hold more than this share of the
        variance; Minka's estimate; or all, which is min(n_samples, n_features).
    copy : bool, default=True
        Has no effect: X is never written to, and never copied whole.
    whiten : bool, default=False
        Divide scores by their standard deviations. Components without variance score 0.
    svd_solver : {"auto", "full", "covariance_eigh", "arpack", "randomized"}, default="auto"
        Where to start: the cheapest route, an SVD, the covariance (for wide data the Gram)
        matrix, or, for the last two, block Krylov iteration. All are equally accurate.
    tol : float, default=0.0
        The relative error allowed in each variance. 0 means 1e-4 for float32 and half precision
        and 1e-8 for other data.
    iterated_power : int or "auto", default="auto"
        With svd_solver="randomized", the most iterations to run before moving to a direct route.
    n_oversamples : int, default=10
        How many further components are tracked to separate the wanted ones from the rest.
    power_iteration_normalizer : {"auto", "QR", "LU", "none"}, default="auto"
        Has no effect: the iteration always uses QR.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the iteration. None also gives the same result on each run.
    center : bool, default=True
        Subtract each column's mean.
    scale : bool, default=False
        Divide each column by its standard deviation.
    backend : "auto", "cpu", "cuda" or "cuda:N", default="auto"
        Where to compute. "auto" keeps CuPy data on its GPU and moves other data when that pays.

    Attributes
    ----------
    components_ : ndarray of shape (n_components_, n_features_in_)
        Orthonormal axes, by falling variance, each with its largest entry positive.
    explained_variance_, explained_variance_ratio_, singular_values_ : ndarray
        Each component's variance (over n − 1), share of the total, and norm of its scores.
    mean_ : ndarray of shape (n_features_in_,)
        What is subtracted from each column.
    scale_ : ndarray of shape (n_features_in_,) or None
        What each column is divided by.
    noise_variance_ : float
        The mean variance of the components that were not kept.
    n_components_, n_samples_, n_features_in_, feature_names_in_
        As in scikit-learn. With weights, n_samples_ is their sum.
    report_ : Report
        The backend, solver, precision, passes, error_estimate and reason of the fit.

    Examples
    --------
    >>> from gpupca import PCA
    >>> pca = PCA(n_components=1).fit([[2, 0], [-2, 0], [0, 1], [0, -1]])
    >>> pca.explained_variance_ratio_
    array([0.8])
    >>> pca.transform([[3, 1]])
    array([[3.]])
    """

    def __init__(
        self,
        n_components: int | float | str | None = None,
        *,
        copy: bool = True,
        whiten: bool = False,
        svd_solver: str = "auto",
        tol: float = 0.0,
        iterated_power: int | str = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
        center: bool = True,
        scale: bool = False,
        backend: str = "auto",
    ) -> None:
        self.n_components = n_components
        self.copy = copy
        self.whiten = whiten
        self.svd_solver = svd_solver
        self.tol = tol
        self.iterated_power = iterated_power
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
        self.random_state = random_state
        self.center = center
        self.scale = scale
        self.backend = backend

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to X, samples by features. A weight of 3 counts a row three times; y is ignored."""
        settings, matrix = settings_of(self), as_matrix(X)
        # Nothing is set on self until all has succeeded, so a failed call keeps the earlier fit.
        named = BaseEstimator()
        if matrix.names is not None:
            validate_data(named, X, skip_check_array=True)
        result = fit(matrix, as_weights(sample_weight, matrix.shape[0]), settings)
        if result.missed is not None:
            warnings.warn(
                f"The variances have an estimated relative error of "
                f"{result.report.error_estimate:.1e}, short of the target of {result.missed:.1e} "
                f"({result.report.reason}). Raise tol, use float64, or keep fewer components.",
                ConvergenceWarning,
                stacklevel=2,
            )
        model = result.model
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(vars(named))
        self.n_components_, self.n_features_in_ = model.axes.shape
        self.n_samples_ = int(result.samples) if result.samples % 1 == 0 else result.samples
        self.components_ = model.axes
        self.explained_variance_ = model.variances
        self.explained_variance_ratio_ = result.shares
        self.singular_values_ = result.singular_values
        self.mean_ = model.mean
        self.scale_ = model.scale
        self.noise_variance_ = model.noise
        self.report_ = result.report
        self._digits = model.digits
        return self

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """The same as fit(X, y, sample_weight).transform(X)."""
        return self.fit(X, y, sample_weight)._scores(X)

    def transform(self, X: Any) -> Array:
        """Scores, of shape (n_samples, n_components_): ((X − mean_) / scale_) @ components_.T."""
        return self._scores(X)

    def inverse_transform(self, X: Any) -> Array:
        """The rows that have scores X, with whitening, scaling and centring undone."""
        model, scores = self._model(), as_matrix(X)
        if scores.shape[1] != len(model.axes):
            raise ValueError(
                f"X has {scores.shape[1]} columns, but inverse_transform takes scores, which have "
                f"one for each of the {len(model.axes)} components. Pass what transform returned."
            )
        backend = backends.choose_for_rows(self.backend, scores.device)
        return backend.perform(lambda: model.inverse_transform(backend, scores, self.whiten))

    def reconstruction_error(self, X: Any) -> Array:
        """Each row's squared distance from inverse_transform(transform(row))."""
        return self._apply(Model.reconstruction_error, X, self.whiten)

    def score_samples(self, X: Any) -> Array:
        """Each row's log-likelihood under probabilistic PCA."""
        return self._apply(Model.log_likelihood, X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The rows' mean log-likelihood under probabilistic PCA; y is ignored."""
        scores = as_host(self.score_samples(X)).astype(np.float64)
        weights = as_weights(sample_weight, len(scores), relative=True)
        if weights is None:
            return float(scores.mean())
        return float(np.average(scores[weights > 0], weights=weights[weights > 0]))

    def get_covariance(self) -> Floats:
        """The model's covariance of the features, in their own units."""
        return self._model().covariance()

    def get_precision(self) -> Floats:
        """The inverse of get_covariance(); for a singular model, its inverse where it varies."""
        return self._model().precision()

    def summary(self) -> Summary:
        """Each component's variance, share and cumulative share. Prints as a table."""
        check_is_fitted(self)
        shares = self.explained_variance_ratio_
        return Summary(self.explained_variance_.copy(), shares.copy(), shares.cumsum())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.sparse = True
        return tags

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def _model(self) -> Model:
        """Made from the public attributes at each call, since callers may flip or trim axes."""
        if "components_" not in vars(self):
            check_is_fitted(self, "components_")
        return Model(
            self.mean_,
            self.scale_,
            self.components_,
            self.explained_variance_,
            self.noise_variance_,
            self._digits,
        )

    def _scores(self, X: Any) -> Array:
        scores = self._apply(Model.transform, X, self.whiten)
        if type(scores) is np.ndarray:
            return scores
        chosen = getattr(self, "_sklearn_output_config", {}).get("transform")
        wants_frame = (chosen or get_config()["transform_output"]) != "default"
        return as_host(scores) if wants_frame else scores

    def _apply(self, method: Callable[..., Array], X: Any, *options: bool) -> Array:
        model, matrix = self._model(), as_matrix(X)
        self._require_same_features(X, matrix)
        backend = backends.choose_for_rows(self.backend, matrix.device)
        return backend.perform(lambda: method(model, backend, matrix, *options))

    def _require_same_features(self, X: Any, matrix: Matrix) -> None:
        if matrix.names is not None or "feature_names_in_" in vars(self):
            validate_data(self, X, reset=False, skip_check_array=True, ensure_2d=False)
        if matrix.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {matrix.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input. Pass the columns it was fitted on."
            )
