"""The PCA estimator."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from ..accuracy import Floats
from ..model import Model
from ..report import Report, Summary
from ..rows import RowFunction, concatenated, shown
from ..sources.inputs import as_host, as_matrix, naming
from ..sources.kinds import as_source, each_batch, is_one_shot
from ..sources.matrix import Array, Matrix
from ..sources.weights import as_weights, require_usable
from .columns import require_same_columns
from .fitting import Fitting

Check = Callable[[Any, Matrix], None]


class PCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Fitting):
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
    progress : bool, default=False
        Show a bar that counts the rows read.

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

    components_: Floats
    explained_variance_: Floats
    explained_variance_ratio_: Floats
    singular_values_: Floats
    mean_: Floats
    scale_: Floats | None
    noise_variance_: float
    report_: Report
    progress = False  # Pickles from version 0.1 lack it.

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
        progress: bool = False,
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
        self.progress = progress

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """The same as fit(X, y, sample_weight).transform(X)."""
        if is_one_shot(X):
            raise TypeError(
                f"fit_transform reads X twice, but a {type(X).__name__} may not give the same rows "
                "again. Pass a list of its batches, or call fit and then transform."
            )
        return self.fit(X, y, sample_weight)._scores(X)

    def transform(self, X: Any) -> Array:
        """Scores, of shape (n_samples, n_components_): ((X − mean_) / scale_) @ components_.T."""
        return self._scores(X)

    def transform_batches(self, X: Any) -> Iterator[Array]:
        """The scores, a batch at a time as they are asked for."""
        return self._each_batch(self._scorer(), X, self._are_features)

    def inverse_transform(self, X: Any) -> Array:
        """The rows that have scores X, with whitening, scaling and centring undone."""
        method = partial(self._model().inverse_transform, whiten=self.whiten)
        return self._apply(
            RowFunction(method, self.backend, self.n_features_in_), X, self._are_scores
        )

    def reconstruction_error(self, X: Any) -> Array:
        """Each row's squared distance from inverse_transform(transform(row))."""
        method = partial(self._model().reconstruction_error, whiten=self.whiten)
        return self._apply(RowFunction(method, self.backend, None), X)

    def score_samples(self, X: Any) -> Array:
        """Each row's log-likelihood under probabilistic PCA."""
        return self._apply(RowFunction(self._model().log_likelihood, self.backend, None), X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The rows' mean log-likelihood under probabilistic PCA; y is ignored."""
        scores = np.asarray(as_host(self.score_samples(X)), np.float64)
        weights = as_weights(sample_weight, len(scores))
        if weights is None:
            return float(scores.mean())
        if not weights.any():
            require_usable(0)
        return float(np.average(scores[weights > 0], weights=weights[weights > 0] / weights.max()))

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
            self._catch_up()
            check_is_fitted(self, "components_")
        return Model(
            self.mean_,
            self.scale_,
            self.components_,
            self.explained_variance_,
            self.noise_variance_,
            self._digits,
        )

    def _scorer(self) -> RowFunction:
        model = self._model()
        return RowFunction(
            partial(model.transform, whiten=self.whiten), self.backend, len(model.axes)
        )

    def _scores(self, X: Any) -> Array:
        scores = self._apply(self._scorer(), X)
        if type(scores) is np.ndarray:
            return scores
        chosen = getattr(self, "_sklearn_output_config", {}).get("transform")
        wants_frame = (chosen or get_config()["transform_output"]) != "default"
        return np.asarray(as_host(scores)) if wants_frame else scores

    def _apply(self, function: RowFunction, X: Any, check: Check | None = None) -> Array:
        check = check or self._are_features
        if type(X) is np.ndarray:  # A single row's time is mostly in finding its way.
            check(X, matrix := as_matrix(X))
            return function(matrix)
        if is_one_shot(X):
            return concatenated(self._each_batch(function, X, check))
        check(X, source := as_source(X))
        return function.whole(source, self.progress)

    def _each_batch(self, function: RowFunction, X: Any, check: Check) -> Iterator[Array]:
        if not is_one_shot(X):
            check(X, source := as_source(X))
            return shown(function.each_run(source), self.progress, source.shape[0])

        def results() -> Iterator[Array]:
            for label, batch in each_batch(X):
                with naming(label):
                    check(batch, source := as_source(batch))
                    yield from function.each_run(source)

        return shown(results(), self.progress, None)

    _are_features = require_same_columns

    def _are_scores(self, X: Any, scores: Matrix) -> None:
        if scores.shape[1] != len(self.components_):
            raise ValueError(
                f"X has {scores.shape[1]} columns, but inverse_transform takes scores, which have "
                f"one for each of the {len(self.components_)} components. Pass what transform "
                "returned."
            )
