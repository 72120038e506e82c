"""What a sparse graph's shape says about solving it, and the solvers that both embeddings use."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
import scipy.sparse.csgraph
import scipy.sparse.linalg
from scipy.sparse import csr_array

from .. import memory
from ..accuracy import Floats, Spectrum, Tolerance
from ..backends.base import Backend
from ..solvers.krylov import Operator, Search, krylov
from ..sources.matrix import Array

# Each residual, as a share of its eigenvalue.
RESIDUAL = 1e-10
# The most that making and solving a graph holds for each of its edges.
EDGE_BYTES = 70.0


def level_widths(graph: csr_array, labels: Floats, directed: bool) -> Floats:
    """How many nodes are each number of steps from an edge of the largest component.

    Each level cuts the graph in two, and a factorisation fills in about a square of its width.
    """
    start = int((labels == np.bincount(labels).argmax()).argmax())
    search = scipy.sparse.csgraph.breadth_first_order
    order, parents = search(graph, search(graph, start, directed)[0][-1], directed)
    position = np.empty(len(labels), np.intp)
    position[order] = np.arange(len(order))
    ends, behind = [1], position[parents[order[1:]]]
    while ends[-1] < len(order):
        ends.append(1 + int(behind.searchsorted(ends[-1])))
    return np.diff(ends, prepend=0).astype(np.float64)


def factorised(matrix: csr_array, widths: Floats, pivots: float) -> Any:
    """SuperLU's factors. A diagonal entry is the pivot unless it is under this share of another."""
    memory.require(
        12 * widths.max() ** 2 + 48 * matrix.nnz,
        memory.host_bytes(),
        f"Factorising this graph of {matrix.shape[0]:,} points",
        "Pass fewer points, fewer neighbours, or fewer dimensions from PCA.",
    )
    options = {"SymmetricMode": True}
    return scipy.sparse.linalg.splu(matrix.tocsc(), "MMD_AT_PLUS_A", pivots, options=options)


def top_pairs(
    backend: Backend,
    apply: Callable[[Array], Array],
    size: int,
    count: int,
    cost: float,
    budget: float,
) -> Spectrum | None:
    """Of a positive semi-definite operator, unless that takes over `budget` vectors."""
    block = max(16 if backend.asynchronous else 3, count // 3)
    search = Search(count, 4, block, int(min(budget, 1e9)))
    memory.require(
        8.0 * 3 * min(search.basis_for(count), size) * size,
        backend.memory_bytes(),
        f"Embedding {size:,} points in {count:,} dimensions",
        "Pass a smaller n_components.",
    )
    with backend.iterating():
        tolerance = Tolerance(1e-8, 1e-14, 0, RESIDUAL)
        found, done = krylov(backend, Operator(size, apply, cost), search, tolerance)
    return found.head(count) if done else None


def without(vectors: Array, known: Array) -> Array:
    """The rows less their parts along some orthonormal ones."""
    return vectors - (vectors @ known.T) @ known


def orthonormal(rows: Floats) -> Floats:
    """Each within the span of the rows up to it."""
    return np.ascontiguousarray(np.linalg.qr(rows.T)[0].T)


def largest_first(labels: Floats, eligible: Floats, most: int) -> Floats:
    """At most so many of the eligible labels, by falling size."""
    order = np.argsort(-np.bincount(labels), kind="stable")
    return order[eligible[order]][:most]
