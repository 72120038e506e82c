"""The PCA estimator."""

import os
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from ..accuracy import Floats
from ..axes import signs_towards
from ..extras import optional
from ..report import Summary
from ..sources.inputs import as_host
from ..sources.kinds import is_one_shot, without_labels
from ..sources.matrix import Array
from ..sources.weights import as_weights, require_usable
from .applying import Applying
from .columns import reference_axes

if TYPE_CHECKING:
    from ..nn import Projection


class PCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Applying):
    """Principal component analysis that checks its own accuracy, on a GPU or the CPU.

    Parameters
    ----------
    n_components : int, float, "mle" or None, default=None
        How many components to keep: a number; the fewest that hold more than this share of the
        variance; Minka's estimate; or all, which is min(n_samples, n_features).
    copy : bool, default=True
        Has no effect: X is never written to, and never copied whole.
    whiten : bool or "zca", default=False
        Divide scores by their standard deviations. Components without variance score 0. "zca" then
        turns them back, so that the result has the input's features.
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
    whiten_eps : float, default=0.0
        Added to each variance when whitening, which keeps weak components from being amplified.
    feature_axis : int or None, default=None
        The axis that holds the features, such as -1 for (B, T, D) or 1 for (N, C, H, W). All other
        axes are samples, and keep their shape in results. None takes only tables.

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
        whiten: bool | str = False,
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
        whiten_eps: float = 0.0,
        feature_axis: int | None = None,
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
        self.whiten_eps = whiten_eps
        self.feature_axis = feature_axis

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """The same as fit(X, y, sample_weight).transform(X)."""
        if is_one_shot(X):
            raise TypeError(
                f"fit_transform reads X twice, but a {type(X).__name__} may not give the same rows "
                "again. Pass a list of its batches, or call fit and then transform."
            )
        return self.fit(X, y, sample_weight)._scores(X)

    def transform(self, X: Any) -> Array:
        """Scores, ((X − mean_) / scale_) @ components_.T, then whitened if asked."""
        return self._scores(X)

    def transform_batches(self, X: Any) -> Iterator[Array]:
        """The scores, a batch at a time as they are asked for."""
        return self._each_batch(self._function("transform"), without_labels(X), self._are_features)

    def inverse_transform(self, X: Any) -> Array:
        """The rows that have scores X, with whitening, scaling and centring undone."""
        return self._apply("inverse_transform", X, self._are_scores)

    def inverse_transform_batches(self, X: Any) -> Iterator[Array]:
        """The same, a batch at a time as they are asked for."""
        return self._each_batch(
            self._function("inverse_transform"), without_labels(X), self._are_scores
        )

    def reconstruction_error(self, X: Any) -> Array:
        """Each row's squared distance from inverse_transform(transform(row))."""
        return self._apply("reconstruction_error", X, self._are_features)

    def score_samples(self, X: Any) -> Array:
        """Each row's log-likelihood under probabilistic PCA."""
        return self._apply("log_likelihood", X, self._are_features)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The rows' mean log-likelihood under probabilistic PCA; y is ignored."""
        scores = np.asarray(as_host(self.score_samples(X)), np.float64)
        scores, weights = scores.ravel(), as_weights(sample_weight, scores.shape)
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

    def loadings(self) -> Any:
        """Each axis times its scores' deviation, as a pandas DataFrame of features by components.

        With scale=True these are the correlations between the features and the scores.
        """
        model, pandas = self._model(), optional("pandas", "loadings()", "plot")
        features = OneToOneFeatureMixin.get_feature_names_out(self)
        components = ClassNamePrefixFeaturesOutMixin.get_feature_names_out(self)
        return pandas.DataFrame(model.axes.T * np.sqrt(model.variances), features, components)

    def align_signs(self, reference: Any) -> Self:
        """Flip each axis that points away from its match in a fitted PCA, or in an array."""
        model = self._model()
        signs = signs_towards(model.axes, reference_axes(self, reference))[:, None]
        lost = None if model.lost_digits is None else model.lost_digits * signs
        self.__dict__.update(
            components_=model.axes * signs, _digits=replace(model.digits, axes=lost)
        )
        return self

    def to_torch(self) -> "Projection":
        """A differentiable copy of `transform` as an nn.Module, with an `inverse` method."""
        from ..nn import Projection

        return Projection(self._model(), self.feature_axis)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one .npz for `gpupca.load`, which replaces any old file only once it is whole."""
        from .saving import save

        save(self, path)

    def get_feature_names_out(self, input_features: Any = None) -> Floats:
        """pca0, pca1 and so on or, with whiten="zca", the input's names."""
        mixin = OneToOneFeatureMixin if self.whiten == "zca" else ClassNamePrefixFeaturesOutMixin
        return mixin.get_feature_names_out(self, input_features)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.sparse = True
        return tags

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)
