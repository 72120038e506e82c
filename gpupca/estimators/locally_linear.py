"""The LocallyLinearEmbedding estimator."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from .. import backends
from ..accuracy import Floats
from ..archive import Archive
from ..backends import CPU, Backend
from ..beyond import local, neighbours
from ..report import warn
from ..sources.matrix import Array, Matrix
from .columns import describe_columns
from .dense import DenseTransformer, host_points, require_more_rows
from .rules import BACKEND, COUNT, JOBS, RANDOM_STATE, SIZE, Rule, is_word, one_of


class LocallyLinearEmbedding(DenseTransformer):
    """Unrolls a manifold, keeping each row the same mixture of its nearest neighbours.

    Parameters
    ----------
    n_neighbors : int, default=5
    n_components : int, default=2
    reg : float, default=1e-3
        Added to the diagonal of each neighbourhood's Gram matrix, as a share of its trace.
    method : "standard", default="standard"
        The only one.
    eigen_solver, tol, max_iter, hessian_tol, modified_tol, neighbors_algorithm, random_state,
    n_jobs
        Have no effect: neighbours are exact, and the solver runs until it converges.
    backend : "auto", "cpu", "cuda" or "cuda:N", default="auto"

    Attributes
    ----------
    embedding_, reconstruction_error_, nbrs_
        As in scikit-learn.

    Examples
    --------
    >>> import numpy as np
    >>> from gpupca import LocallyLinearEmbedding
    >>> turns = np.linspace(0, 5, 40)
    >>> arc = np.column_stack([np.cos(turns), np.sin(turns)])
    >>> line = LocallyLinearEmbedding(n_neighbors=2, n_components=1).fit_transform(arc)
    >>> bool(abs(np.corrcoef(line[:, 0], turns)[0, 1]) > 0.99)
    True
    """

    _RULES: ClassVar[dict[str, Rule]] = {
        "n_neighbors": COUNT,
        "n_components": COUNT,
        "reg": SIZE,
        "eigen_solver": one_of("auto", "arpack", "dense"),
        "tol": SIZE,
        "max_iter": COUNT,
        "method": (
            lambda value: is_word(value, "standard"),
            "'standard', since 'hessian', 'modified' and 'ltsa' are not supported",
        ),
        "hessian_tol": SIZE,
        "modified_tol": SIZE,
        "neighbors_algorithm": one_of("auto", "brute", "kd_tree", "ball_tree"),
        "random_state": RANDOM_STATE,
        "n_jobs": JOBS,
        "backend": BACKEND,
    }
    embedding_: Floats
    _points: Floats

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        n_components: int = 2,
        reg: float = 1e-3,
        eigen_solver: str = "auto",
        tol: float = 1e-6,
        max_iter: int = 100,
        method: str = "standard",
        hessian_tol: float = 1e-4,
        modified_tol: float = 1e-12,
        neighbors_algorithm: str = "auto",
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
        n_jobs: int | None = None,
        backend: str = "auto",
    ) -> None:
        self.n_neighbors = n_neighbors
        self.n_components = n_components
        self.reg = reg
        self.eigen_solver = eigen_solver
        self.tol = tol
        self.max_iter = max_iter
        self.method = method
        self.hessian_tol = hessian_tol
        self.modified_tol = modified_tol
        self.neighbors_algorithm = neighbors_algorithm
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.backend = backend

    def fit(self, X: Any, y: Any = None) -> Self:
        """Embed the rows of X; y is ignored."""
        self._fit(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Fit, and return `embedding_`."""
        matrix = self._fit(X)
        return self._returned(self.embedding_, matrix)

    def transform(self, X: Any) -> Array:
        """Place each new row as the same mixture of its neighbours' coordinates."""
        matrix = self._new_rows(X)
        self._require_valid()
        require_more_rows(len(self._points), "n_neighbors", self.n_neighbors)
        backend = backends.choose_for_rows(self.backend, matrix.device)
        near, weights = backend.perform(
            partial(self._mix, backend, self._points, host_points(matrix))
        )
        return self._returned(
            local.mixing(near, weights, len(self._points)) @ self.embedding_, matrix
        )

    @property
    def nbrs_(self) -> Any:
        """scikit-learn's NearestNeighbors over the fitted rows, made when it is asked for."""
        from sklearn.neighbors import NearestNeighbors

        options = {"algorithm": self.neighbors_algorithm, "n_jobs": self.n_jobs}
        return NearestNeighbors(n_neighbors=self.n_neighbors, **options).fit(self._points)

    @property
    def _n_features_out(self) -> int:
        return self.embedding_.shape[1]

    def _fit(self, X: Any) -> Matrix:
        self._require_valid()
        rows, columns = (matrix := self._matrix(X)).shape
        points = host_points(matrix, copy=True)
        require_more_rows(rows, "n_neighbors", self.n_neighbors)
        require_more_rows(rows, "n_components", self.n_components)
        if self.n_components > columns:
            raise ValueError(
                f"n_components={self.n_components} is more than X's {columns} feature(s). Lower it."
            )
        backend = self._choose(matrix, neighbours.cost(rows, columns, self.n_neighbors))
        near, weights = backend.perform(partial(self._mix, backend, points, None))
        found, error, groups = CPU.perform(
            lambda: local.embed(near, weights, int(self.n_components))
        )
        if groups > 1:
            warn(
                f"With n_neighbors={self.n_neighbors}, {groups:,} groups of rows have no "
                f"neighbours outside themselves, so {min(groups - 1, self.n_components)} of the "
                f"{self.n_components} coordinates only tell such groups apart. Raise n_neighbors, "
                "drop duplicate rows, or embed each cluster alone."
            )
        results = {
            "embedding_": found.astype(points.dtype, order="C"),
            "reconstruction_error_": error,
        }
        self._replace_results(describe_columns(X, matrix) | results | {"_points": points})
        return matrix

    def _mix(self, backend: Backend, points: Floats, rows: Floats | None) -> tuple[Floats, Floats]:
        """The neighbours and weights of some rows, or else of the points themselves."""
        count = int(self.n_neighbors)
        neighbours.require_room(len(points if rows is None else rows), count)
        if rows is None:
            rows, near = points, neighbours.nearest_others(backend, points, count)
        else:
            near = neighbours.nearest(backend, points, rows, count)
        return near, local.barycentres(backend, points, rows, near, float(self.reg))

    def _pack(self) -> Archive:
        arrays = {"points": self._points, "embedding": self.embedding_}
        return Archive({}, arrays | {"reconstruction_error": np.array(self.reconstruction_error_)})

    def _unpack(self, archive: Archive) -> None:
        self._require_valid()
        self._points = archive.finite("points", None, self.n_features_in_)
        self.embedding_ = archive.finite("embedding", len(self._points), None)
        self.reconstruction_error_ = float(archive.finite("reconstruction_error", least=0))
