"""The IncrementalPCA estimator."""

from typing import Any, ClassVar, Self

import numpy as np

from ..accuracy import STREAM_DEPTH
from ..problem import Settings
from ..sources.matrix import Matrix
from ..stream import Stream
from .pca import PCA


class IncrementalPCA(PCA):
    """scikit-learn's IncrementalPCA, but exact: a `PCA` whose `fit` also keeps its moments.

    `batch_size` and `copy` have no effect. The other parameters are as in `PCA`.

    Attributes
    ----------
    var_ : ndarray of shape (n_features_in_,)
        Each column's variance, over n.
    n_samples_seen_, batch_size_ : int
        As in scikit-learn. The others are those of `PCA`.

    Examples
    --------
    >>> from gpupca import IncrementalPCA
    >>> pca = IncrementalPCA(n_components=1)
    >>> for row in [2, 0], [-2, 0], [0, 1], [0, -1]:
    ...     pca = pca.partial_fit([row])
    >>> pca.explained_variance_ratio_
    array([0.8])
    """

    center, svd_solver, tol, iterated_power, n_oversamples = True, "auto", 0.0, "auto", 10
    power_iteration_normalizer, random_state = "auto", None

    _RESULTS: ClassVar = PCA._RESULTS | {"var_": "column_variances"}
    _COUNTS = ("n_samples_", "n_samples_seen_")

    def __init__(
        self,
        n_components: int | float | str | None = None,
        *,
        whiten: bool | str = False,
        copy: bool = True,
        batch_size: int | None = None,
        scale: bool = False,
        backend: str = "auto",
        progress: bool = False,
        whiten_eps: float = 0.0,
        feature_axis: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.whiten = whiten
        self.copy = copy
        self.batch_size = batch_size
        self.scale = scale
        self.backend = backend
        self.progress = progress
        self.whiten_eps = whiten_eps
        self.feature_axis = feature_axis

    def partial_fit(  # type: ignore[override]  # Its third argument is scikit-learn's.
        self, X: Any, y: Any = None, check_input: bool = True, sample_weight: Any = None
    ) -> Self:
        """As in `PCA`. The input is always checked."""
        return super().partial_fit(X, y, sample_weight)

    @property
    def batch_size_(self) -> int:
        return self.batch_size or 5 * self.n_features_in_

    def _fit_source(self, X: Any, source: Matrix, sample_weight: Any, settings: Settings) -> None:
        if not Stream(source.shape[1]).has_room:
            super()._fit_source(X, source, sample_weight, settings)
            return
        self._take(X, source, sample_weight, settings)
        self._solve()
        variances, stream = self.explained_variance_, self._stream
        if variances.dtype == np.float64 and (variances < STREAM_DEPTH * variances[:1]).any():
            super()._fit_source(X, source, sample_weight, settings)  # This data can be read again.
            self._stream = stream
