"""The KernelPCA estimator."""

import math
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from .. import backends, memory
from ..accuracy import Floats
from ..archive import Archive
from ..beyond import kernel_pca
from ..beyond.kernel_pca import KernelAxes
from ..beyond.similarity import Kernel, Similarities
from ..sources.matrix import Array, Matrix
from .columns import describe_columns
from .dense import DenseTransformer, host_points, require_square
from .rules import BACKEND, COUNT, FLAG, JOBS, RANDOM_STATE, SIZE, Rule, either, is_count, one_of


class KernelPCA(DenseTransformer):
    """PCA of the features that a kernel implies, for structure that is not linear.

    Parameters
    ----------
    n_components : int or None, default=None
        How many to keep. None keeps all that are positive, which takes the whole kernel matrix.
    kernel : {"linear", "poly", "rbf", "sigmoid", "cosine", "precomputed"}, default="linear"
    gamma, degree, coef0 : float, default=None, 3, 1
        As in exp(−γ‖x − y‖²), (γ x·y + coef0)^degree and tanh(γ x·y + coef0). None is 1 / columns.
    alpha : float, default=1.0
        The ridge penalty of the inverse transform.
    fit_inverse_transform : bool, default=False
    eigen_solver : {"auto", "dense", "arpack", "randomized"}, default="auto"
        "dense" solves the whole matrix. The others iterate where that is quicker.
    tol : float, default=0
        The relative error allowed in each eigenvalue. 0 means what it does for PCA.
    remove_zero_eig : bool, default=False
    copy_X : bool, default=True
        If False, X_fit_ may be the caller's own array.
    kernel_params : None
        Not supported, like the callable kernels that it is for.
    max_iter, iterated_power, random_state, n_jobs
        Have no effect.
    backend : "auto", "cpu", "cuda" or "cuda:N", default="auto"

    Attributes
    ----------
    eigenvalues_, eigenvectors_, X_fit_, gamma_, dual_coef_, X_transformed_fit_
        As in scikit-learn.

    Examples
    --------
    >>> from gpupca import KernelPCA
    >>> KernelPCA(1, kernel="poly", degree=2, gamma=1, coef0=0).fit_transform([[-1], [0], [2]])
    array([[-0.66666667],
           [-1.66666667],
           [ 2.33333333]])
    """

    _RULES: ClassVar[dict[str, Rule]] = {
        "n_components": either(COUNT, None),
        "kernel": one_of("linear", "poly", "rbf", "sigmoid", "cosine", "precomputed"),
        "gamma": either(SIZE, None),
        "degree": SIZE,
        "coef0": (lambda value: isinstance(value, Real) and math.isfinite(value), "a number"),
        "kernel_params": (
            lambda value: value is None or (isinstance(value, dict) and not value),
            "None, since callable kernels are not supported; set gamma, degree and coef0 directly",
        ),
        "alpha": SIZE,
        "fit_inverse_transform": FLAG,
        "eigen_solver": one_of("auto", "dense", "arpack", "randomized"),
        "tol": SIZE,
        "max_iter": either(COUNT, None),
        "iterated_power": either((partial(is_count, least=0), "a whole number"), "auto"),
        "remove_zero_eig": FLAG,
        "random_state": RANDOM_STATE,
        "copy_X": FLAG,
        "n_jobs": JOBS,
        "backend": BACKEND,
    }
    _similarities: Similarities
    _axes: KernelAxes

    def __init__(
        self,
        n_components: int | None = None,
        *,
        kernel: str = "linear",
        gamma: float | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: None = None,
        alpha: float = 1.0,
        fit_inverse_transform: bool = False,
        eigen_solver: str = "auto",
        tol: float = 0,
        max_iter: int | None = None,
        iterated_power: int | str = "auto",
        remove_zero_eig: bool = False,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
        copy_X: bool = True,
        n_jobs: int | None = None,
        backend: str = "auto",
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.alpha = alpha
        self.fit_inverse_transform = fit_inverse_transform
        self.eigen_solver = eigen_solver
        self.tol = tol
        self.max_iter = max_iter
        self.iterated_power = iterated_power
        self.remove_zero_eig = remove_zero_eig
        self.random_state = random_state
        self.copy_X = copy_X
        self.n_jobs = n_jobs
        self.backend = backend

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit to X, samples by features, or to a precomputed kernel; y is ignored."""
        self._fit(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Fit, and read the rows' scores off the eigenvectors."""
        matrix = self._fit(X)
        return self._returned(self._axes.scores(), matrix)

    def transform(self, X: Any) -> Array:
        """Scores of new rows or, if precomputed, of their kernel with the fitted rows."""
        if self.kernel == "precomputed":  # scikit-learn reports NaN before a wrong width.
            host_points(self._matrix(X))
        matrix = self._new_rows(X)
        return self._apply(matrix, self._similarities, *self._axes.weights_and_offsets())

    @property
    def inverse_transform(self) -> Callable[[Any], Array]:
        """Approximate rows for some scores, by kernel ridge regression.

        It is there only with fit_inverse_transform=True, so that pipelines can tell.
        """
        if "dual_coef_" not in vars(self) and (
            "X_fit_" in vars(self) or not self.fit_inverse_transform
        ):
            raise NotFittedError("inverse_transform needs a fit with fit_inverse_transform=True.")
        return self._inverse_transform

    def _inverse_transform(self, X: Any) -> Array:
        check_is_fitted(self)
        if (matrix := self._matrix(X)).shape[1] != self._n_features_out:
            raise ValueError(
                f"X has {matrix.shape[1]} columns, but inverse_transform takes scores, which have "
                f"{self._n_features_out}. Pass what transform returned."
            )
        among_scores = Similarities(self._similarities.kernel, self._axes.scores(), to_centre=False)
        return self._apply(matrix, among_scores, self.dual_coef_, 0)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags

    @property
    def _n_features_out(self) -> int:
        return len(self.eigenvalues_)

    def _fit(self, X: Any) -> Matrix:
        self._require_valid()
        rows, columns = (matrix := self._matrix(X)).shape
        gamma = 1 / columns if self.gamma is None else float(self.gamma)
        kernel = Kernel(self.kernel, gamma, float(self.degree), float(self.coef0))
        points = host_points(matrix, copy=bool(self.copy_X))
        if is_given := self.kernel == "precomputed":
            require_square(matrix.shape, "kernel")
            if self.fit_inverse_transform:
                raise ValueError(
                    "fit_inverse_transform needs rows, so kernel cannot be 'precomputed'."
                )
        count = self.n_components and min(int(self.n_components), rows)
        each_pair = 20 * (count or rows) + 200 + columns * (not is_given)
        products = rows * (columns**2 if kernel.is_linear else rows * each_pair)
        backend = self._choose(matrix, products)

        similarities = _prepared(kernel, points)

        def solve() -> tuple[KernelAxes, Floats | None]:
            if self.fit_inverse_transform:
                kernel_pca.require_ridge_room(backend, rows)
            direct = self.eigen_solver == "dense"
            axes = kernel_pca.solve(similarities.on(backend), count, float(self.tol), direct)
            axes = axes.without_zeros() if self.remove_zero_eig else axes
            if not self.fit_inverse_transform:
                return axes, None
            return axes, kernel_pca.ridge(backend, kernel, axes.scores(), points, float(self.alpha))

        results = _attributes(similarities, *backend.perform(solve))
        self._replace_results(describe_columns(X, matrix) | results)
        return matrix

    def _apply(
        self, matrix: Matrix, similarities: Similarities, weights: Floats, offsets: Floats | int
    ) -> Array:
        backend, rows = backends.choose_for_rows(self.backend, matrix.device), host_points(matrix)
        memory.require_result(len(rows), weights.shape[1], np.float64, memory.host_bytes())
        found = backend.perform(lambda: similarities.on(backend).times(rows, weights))
        kernel_pca.require_finite(found, similarities.kernel)
        return self._returned(found - offsets, matrix)

    def _pack(self) -> Archive:
        axes, arrays = self._axes, {"points": self._similarities.points}
        arrays |= {"eigenvalues": axes.values, "eigenvectors": axes.vectors, "means": axes.means}
        if axes.axes is not None:
            arrays["axes"] = axes.axes
        if inverts := hasattr(self, "dual_coef_"):
            arrays["dual_coef"] = self.dual_coef_
        return Archive({"kernel": asdict(self._similarities.kernel), "inverts": inverts}, arrays)

    def _unpack(self, archive: Archive) -> None:
        self._require_valid()
        kernel, features = Kernel(**archive.field("kernel", dict)), self.n_features_in_
        numbers = {name: value for name, value in asdict(kernel).items() if name != "name"}
        KernelPCA(kernel=kernel.name, **numbers)._require_valid()
        points = archive.finite("points", None, features)
        values = archive.finite("eigenvalues", None, least=0)
        axes = KernelAxes(
            values,
            archive.finite("eigenvectors", len(values), len(points)),
            archive.finite("means", len(points)),
            archive.finite("axes", len(values), features) if kernel.is_linear else None,
        )
        inverts = archive.field("inverts", bool)
        dual = archive.finite("dual_coef", *points.shape) if inverts else None
        self.__dict__.update(_attributes(_prepared(kernel, points), axes, dual))


def _prepared(kernel: Kernel, points: Floats) -> Similarities:
    return backends.CPU.perform(partial(Similarities, kernel, points, to_centre=True))


def _attributes(
    similarities: Similarities, axes: KernelAxes, dual: Floats | None
) -> dict[str, Any]:
    points = similarities.points
    if not axes.values.max(initial=0) < np.finfo(points.dtype).max:
        raise ValueError(
            f"The kernel has an eigenvalue of {axes.values[0]:.3g}, which {points.dtype} "
            "cannot hold. Rescale X, lower gamma, or pass float64."
        )
    results = {
        "eigenvalues_": axes.values.astype(points.dtype),
        "eigenvectors_": axes.vectors.T.astype(points.dtype, order="C"),
        "X_fit_": points,
        "gamma_": similarities.kernel.gamma,
        "_similarities": similarities,
        "_axes": axes,
    }
    if dual is not None:
        results |= {
            "dual_coef_": dual,
            "X_transformed_fit_": axes.scores().astype(points.dtype),
        }
    return results
