"""Laplacian eigenmaps (Belkin and Niyogi 2003): the bottom of a normalised graph Laplacian."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
import scipy.sparse.csgraph
from scipy.sparse import csr_array

from ..accuracy import Floats
from ..axes import orient
from ..backends.base import Backend
from ..solvers.krylov import Operator
from ..sources.matrix import Array, name_place, spans
from . import graphs
from .points import each_part

# Keeps the Laplacian of a nearly disconnected graph clear of singular.
SHIFT = 1e-9
# Iteration on the graph itself meets eigenvalues that are close together, so it must go far.
RESIDUAL = 1e-10
# Iteration takes about this many vectors for each step across the graph.
VECTORS_PER_LEVEL = 30
# A product is shared out in parts of about this many edges.
PART_EDGES = 2**20


def neighbour_graph(others: Floats) -> csr_array:
    """1 for a point itself and for mutual neighbours, and ½ where only one names the other."""
    size, count = len(others), others.shape[1] + 1
    index = scipy.sparse.get_index_dtype(maxval=2 * size * count)
    columns = np.sort(np.column_stack([np.arange(size), others]).astype(index), 1)
    parts = np.full(columns.size, 0.5), columns.ravel(), np.arange(size + 1, dtype=index) * count
    halves = csr_array(parts, (size, size))
    return halves + halves.T


def symmetric(affinity: Any) -> tuple[csr_array, bool]:
    """A dense or sparse affinity's mean with its transpose, and whether that changes little."""
    graph = csr_array(
        affinity if scipy.sparse.issparse(affinity) else affinity.astype(np.float64, copy=False),
        dtype=np.float64,
    )
    if (graph.data < 0).any():
        at = int(graph.data.argmin())
        place = int(graph.indptr.searchsorted(at, "right")) - 1, int(graph.indices[at])
        raise ValueError(
            f"Negative values in data: X is {graph.data[at]:g} at {name_place(place, None, True)}, "
            "but an affinity is 0 for unrelated rows and grows with their similarity."
        )
    graph = graph * 0.5
    mean = graph + graph.T
    return mean, bool(
        np.abs((mean - 2 * graph).data).max(initial=0) <= 1e-5 * mean.data.max(initial=0)
    )


def embed(backend: Backend, affinity: csr_array, count: int) -> tuple[Floats, int]:
    """The points' coordinates, and how many pieces the graph is in. `affinity` is symmetric."""
    graph = affinity - scipy.sparse.diags_array(affinity.diagonal(), dtype=None)
    # On a symmetric graph this spares a transpose.
    pieces, labels = scipy.sparse.csgraph.connected_components(graph, connection="strong")
    degrees = graph.sum(1)
    # A point without edges sits at the origin, and takes no dimension from the others.
    joined = (degrees > 0) | (graph.nnz == 0)
    roots = np.sqrt(np.where(degrees > 0, degrees, 1))
    graph.data /= roots[graph.indices] * np.repeat(roots, np.diff(graph.indptr))

    # Each piece gives a null vector. Their sum is the trivial one, and the rest tell them apart.
    chosen = graphs.largest_first(labels, np.bincount(labels, joined) > 0, count + 1)
    vectors = graphs.orthonormal(roots * np.vstack([joined, labels == chosen[:-1, None]]))
    if missing := count + 1 - len(vectors):
        widths = graphs.level_widths(graph, labels, directed=True)
        vectors = np.vstack([vectors, _bottom(backend, graph, vectors, missing, widths)])
    coordinates = vectors[1:] / roots
    orient(coordinates)
    return coordinates.T, pieces


def _bottom(backend: Backend, graph: csr_array, null: Floats, count: int, widths: Floats) -> Floats:
    """Iteration suits a graph that is a few steps across, and factorising a long, thin one."""
    size, cost = graph.shape[0], graph.nnz + 100 * graph.shape[0]
    usual, affordable = VECTORS_PER_LEVEL * len(widths) + 10 * count, (widths**3).sum() / cost
    if usual < affordable:
        product, known = _product(backend, graph), backend.upload(null)

        def shifted(vectors: Array) -> Array:
            return graphs.without(2 * vectors + product(vectors), known)

        operator, budget = Operator(size, shifted, cost), max(affordable, 5 * usual)
        found, done = graphs.top_pairs(backend, operator, count, RESIDUAL, budget)
        if done:
            return found.vectors
    factors = graphs.factorised((1 + SHIFT) * scipy.sparse.eye_array(size) - graph, widths, 0)

    def inverse(vectors: Floats) -> Floats:
        return graphs.without(factors.solve(graphs.without(vectors, null).T).T, null)

    return graphs.pairs_of_inverse(inverse, size, count).vectors


def _product(backend: Backend, graph: csr_array) -> Callable[[Array], Array]:
    size, xp = graph.shape[0], backend.xp
    length = size if backend.asynchronous else max(1, size * PART_EDGES // max(graph.nnz, 1))
    parts = [(rows, backend.upload_sparse(graph[rows])) for rows in spans(0, size, length)]

    def product(vectors: Array) -> Array:
        columns, images = xp.ascontiguousarray(vectors.T), xp.empty(vectors.shape[::-1])
        each_part(
            backend, parts, graph.nnz, lambda part: images.__setitem__(part[0], part[1] @ columns)
        )
        return images.T

    return product
