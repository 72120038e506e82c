"""The SpectralEmbedding estimator."""

from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse
from sklearn import get_config

from .. import memory
from ..accuracy import Floats
from ..backends import Backend
from ..beyond import affinities, laplacian, neighbours
from ..beyond.graphs import EDGE_BYTES
from ..beyond.similarity import Kernel, Similarities
from ..report import warn
from ..sources.inputs import as_matrix
from ..sources.matrix import Array, Matrix
from .columns import describe_columns
from .dense import DenseEstimator, host_points, require_more_rows, require_square
from .rules import BACKEND, COUNT, JOBS, RANDOM_STATE, SIZE, Rule, either, one_of


class SpectralEmbedding(DenseEstimator):
    """Laplacian eigenmaps: coordinates that vary as little as they can between similar rows.

    Parameters
    ----------
    n_components : int, default=2
    affinity : {"nearest_neighbors", "rbf", "precomputed"}, default="nearest_neighbors"
        A precomputed one may be sparse.
    gamma : float or None, default=None
        As in exp(−γ‖x − y‖²). None is 1 / columns.
    n_neighbors : int or None, default=None
        Counting the row itself. None is a tenth of the rows.
    random_state, eigen_solver, eigen_tol, n_jobs
        Have no effect: the solver suits the graph, and runs until it converges.
    backend : "auto", "cpu", "cuda" or "cuda:N", default="auto"

    Attributes
    ----------
    embedding_, affinity_matrix_, n_neighbors_, gamma_
        As in scikit-learn.

    Examples
    --------
    >>> from gpupca import SpectralEmbedding
    >>> path = [[0, 1, 0], [1, 0, 1], [0, 1, 0]]
    >>> SpectralEmbedding(1, affinity="precomputed").fit_transform(path)[[0, 2]] ** 2
    array([[0.5],
           [0.5]])
    """

    _RULES: ClassVar[dict[str, Rule]] = {
        "n_components": COUNT,
        "affinity": one_of("nearest_neighbors", "rbf", "precomputed"),
        "gamma": either(SIZE, None),
        "random_state": RANDOM_STATE,
        "eigen_solver": either(one_of("arpack", "lobpcg", "amg"), None),
        "eigen_tol": either(SIZE, "auto"),
        "n_neighbors": either(COUNT, None),
        "n_jobs": JOBS,
        "backend": BACKEND,
    }
    embedding_: Floats

    def __init__(
        self,
        n_components: int = 2,
        *,
        affinity: str = "nearest_neighbors",
        gamma: float | None = None,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
        eigen_solver: str | None = None,
        eigen_tol: float | str = "auto",
        n_neighbors: int | None = None,
        n_jobs: int | None = None,
        backend: str = "auto",
    ) -> None:
        self.n_components = n_components
        self.affinity = affinity
        self.gamma = gamma
        self.random_state = random_state
        self.eigen_solver = eigen_solver
        self.eigen_tol = eigen_tol
        self.n_neighbors = n_neighbors
        self.n_jobs = n_jobs
        self.backend = backend

    def fit(self, X: Any, y: Any = None) -> Self:
        """Embed the rows of X, or the nodes of a precomputed affinity; y is ignored."""
        self._fit(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Fit, and return `embedding_`."""
        matrix = self._fit(X)
        return self._returned(self.embedding_, matrix)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        given = tags.input_tags
        given.sparse = given.pairwise = given.positive_only = self.affinity == "precomputed"
        return tags

    def _fit(self, X: Any) -> Matrix:
        self._require_valid()
        matrix = as_matrix(X) if self.affinity == "precomputed" else self._matrix(X)
        rows, columns = matrix.shape
        require_more_rows(rows, "n_components", self.n_components)
        near = self.affinity == "nearest_neighbors"
        count = int(self.n_neighbors or max(rows // 10, 1)) if near else rows
        edges = rows * count * (1 if matrix.fill is None else matrix.fill)
        products = 0 if self.affinity == "precomputed" else neighbours.cost(rows, columns, count)
        backend = self._choose(matrix, products + 1000 * edges)

        def solve() -> tuple[dict[str, Any], Floats, int]:
            graph, results = self._graph(backend, matrix, count, edges)
            return results, *laplacian.embed(backend, graph, int(self.n_components))

        results, found, pieces = backend.perform(solve)
        if pieces > 1:
            cures = {
                "nearest_neighbors": "Raise n_neighbors, drop duplicate rows",
                "rbf": "Lower gamma",
            }
            warn(
                f"Graph is not fully connected: it is in {pieces:,} pieces, whose places in the "
                f"embedding say nothing of how far apart they are. "
                f"{cures.get(self.affinity, 'Add edges between them')}, or embed each piece alone."
            )
        results["embedding_"] = found.astype(matrix.result_dtype, order="C")
        self._replace_results(describe_columns(X, matrix) | results)
        return matrix

    def _graph(
        self, backend: Backend, matrix: Matrix, count: int, edges: float
    ) -> tuple[affinities.Affinity, dict[str, Any]]:
        """The affinities, and the attributes that describe them."""
        rows, columns = matrix.shape
        if self.affinity == "nearest_neighbors":
            if count > rows:
                require_more_rows(rows, "n_neighbors", count)
            neighbours.require_room(rows, count)
            others = neighbours.nearest_others(backend, host_points(matrix), count - 1)
            graph = affinities.of_neighbours(others)
            as_array = get_config()["sparse_interface"] == "sparray"
            shown = graph if as_array else scipy.sparse.csr_matrix(graph)
            return graph, {"affinity_matrix_": shown, "n_neighbors_": count}
        memory.require(
            edges * (affinities.ENTRY_BYTES if matrix.fill is None else EDGE_BYTES),
            memory.host_bytes(),
            f"An affinity between {edges:,.0f} pairs of rows",
            "Use affinity='nearest_neighbors' with a small n_neighbors.",
        )
        if self.affinity == "rbf":
            gamma, points = 1 / columns if self.gamma is None else self.gamma, host_points(matrix)
            similarities = Similarities(Kernel("rbf", float(gamma), 0, 0), points, to_centre=False)
            shown = backend.download(similarities.on(backend).whole(points))
            return shown, {"affinity_matrix_": shown, "gamma_": gamma}
        matrix.require_finite()
        require_square(matrix.shape, "affinity")
        graph, was_symmetric = affinities.symmetric(shown := matrix.host_data())
        if not was_symmetric:
            warn("X is not symmetric, so (X + X.T) / 2 is used.")
        return graph, {"affinity_matrix_": shown}
