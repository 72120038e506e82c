"""Laplacian eigenmaps (Belkin and Niyogi 2003): the bottom of a normalised graph Laplacian."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse
import scipy.sparse.csgraph
from scipy.sparse import csr_array

from ..accuracy import Floats
from ..axes import orient
from ..backends.base import Backend
from ..solvers.krylov import Operator
from ..sources.matrix import Array, spans
from . import graphs
from .affinities import Affinity, normalised
from .points import each_part

# Keeps the Laplacian of a nearly disconnected graph clear of singular.
SHIFT = 1e-9
# Iteration on the graph itself meets eigenvalues that are close together, so it must go far.
RESIDUAL = 1e-10
# It takes about this many vectors for each step across the graph.
VECTORS_PER_LEVEL = 30
# A product is shared out in parts of about this many edges.
PART_EDGES = 2**20

Product = Callable[[Array], Array]


class Ways(NamedTuple):
    """To multiply rows by a graph or by its Laplacian's inverse, each set up only if it is used."""

    product: Callable[[], Product]
    inverse: Callable[[], Product]
    levels: int
    factorising: float
    """What that should cost, in vectors multiplied by the graph."""


def embed(backend: Backend, affinity: Affinity, count: int) -> tuple[Floats, int]:
    """The points' coordinates, and how many pieces the graph is in."""
    graph, degrees = normalised(affinity)
    labels, roots = _pieces(graph), np.sqrt(np.where(degrees > 0, degrees, 1))
    # A point without edges sits at the origin, and takes no dimension from the others.
    joined = (degrees > 0) | (not degrees.any())
    # Each piece gives a null vector. Their sum is the trivial one, and the rest tell them apart.
    chosen = graphs.largest_first(labels, np.bincount(labels, joined) > 0, count + 1)
    vectors = graphs.orthonormal(roots * np.vstack([joined, labels == chosen[:-1, None]]))
    if missing := count + 1 - len(vectors):
        is_dense = isinstance(graph, np.ndarray)
        ways = _of_dense(backend, graph) if is_dense else _of_sparse(backend, graph, labels)
        vectors = np.vstack([vectors, _bottom(backend, ways, vectors, missing)])
    orient(coordinates := vectors[1:] / roots)
    return coordinates.T, int(labels.max()) + 1


def _pieces(graph: Affinity) -> Floats:
    if isinstance(graph, np.ndarray):
        if np.count_nonzero(graph[0]) == len(graph) - 1:
            return np.zeros(len(graph), np.intp)
        graph = csr_array(graph > 0)
    # On a symmetric graph this spares a transpose.
    return scipy.sparse.csgraph.connected_components(graph, connection="strong")[1]


def _bottom(backend: Backend, ways: Ways, null: Floats, count: int) -> Floats:
    """Iteration suits a graph that is a few steps across, and factorising a long, thin one."""
    size, usual = null.shape[1], VECTORS_PER_LEVEL * ways.levels + 10 * count
    if usual < ways.factorising:
        product, known = ways.product(), backend.upload(null)

        def shifted(vectors: Array) -> Array:
            return graphs.without(2 * vectors + product(vectors), known)

        operator, budget = Operator(size, shifted, 1000 * size), max(ways.factorising, 3 * usual)
        found, done = graphs.top_pairs(backend, operator, count, RESIDUAL, budget)
        if done:
            return found.vectors
    solve = ways.inverse()

    def inverse(vectors: Floats) -> Floats:
        return graphs.without(solve(graphs.without(vectors, null)), null)

    return graphs.pairs_of_inverse(inverse, size, count).vectors


def _of_dense(backend: Backend, graph: Floats) -> Ways:
    def product() -> Product:
        held = backend.upload(graph)
        return lambda vectors: vectors @ held

    def inverse() -> Product:
        laplacian = -graph.T
        np.fill_diagonal(laplacian, 1 + SHIFT)
        factor = scipy.linalg.cho_factor(laplacian, overwrite_a=True, check_finite=False)
        return lambda vectors: scipy.linalg.cho_solve(factor, vectors.T, check_finite=False).T

    return Ways(product, inverse, 1, len(graph) / 30)


def _of_sparse(backend: Backend, graph: csr_array, labels: Floats) -> Ways:
    size, xp, widths = graph.shape[0], backend.xp, graphs.level_widths(graph, labels, True)

    def product() -> Product:
        length = size if backend.asynchronous else max(1, size * PART_EDGES // graph.nnz)
        parts = [(rows, backend.upload_sparse(graph[rows])) for rows in spans(0, size, length)]

        def multiply(vectors: Array) -> Array:
            columns, images = xp.ascontiguousarray(vectors.T), xp.empty(vectors.shape[::-1])

            def fill(part: tuple[slice, Affinity]) -> None:
                images[part[0]] = part[1] @ columns

            each_part(backend, parts, graph.nnz, fill)
            return images.T

        return multiply

    def inverse() -> Product:
        factors = graphs.factorised((1 + SHIFT) * scipy.sparse.eye_array(size) - graph, widths, 0)
        return lambda vectors: factors.solve(vectors.T).T

    return Ways(product, inverse, len(widths), (widths**3).sum() / 10 / (graph.nnz + 50 * size))
