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
from ..backends import CPU
from ..backends.base import Backend
from ..solvers.krylov import Operator, Search, krylov
from ..sources.matrix import Array

# Below this width, SuperLU is a quarter quicker with small panels.
NARROW = 1000
# A hub is named by this many times as many nodes as the usual one.
HUB = 20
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
    # Copies of a row all name the first few, so they fill in nothing.
    named = np.bincount(graph.indices, minlength=len(labels))
    is_hub = named > HUB * named.mean()
    counted = is_hub | (abs(graph) @ ~is_hub > 0) if is_hub.any() else ~is_hub
    return np.add.reduceat(counted[order], [0, *ends[:-1]], dtype=np.float64)


def factorised(matrix: csr_array, widths: Floats, pivots: float) -> Any:
    """SuperLU's factors. A diagonal entry is the pivot unless it is under this share of another."""
    memory.require(
        12 * widths.max() ** 2 + 48 * matrix.nnz,
        memory.host_bytes(),
        f"Factorising this graph of {matrix.shape[0]:,} points",
        "Pass fewer points, fewer neighbours, or fewer dimensions from PCA.",
    )
    panels = {"relax": 2, "panel_size": 4} if widths.max() < NARROW else {}
    options = {"SymmetricMode": True, "Equil": False}
    return scipy.sparse.linalg.splu(
        matrix.tocsc(), "MMD_AT_PLUS_A", pivots, **panels, options=options
    )


def top_pairs(
    backend: Backend, operator: Operator, count: int, residual: float, budget: float
) -> tuple[Spectrum, bool]:
    """To this share of each eigenvalue, and whether that took under `budget` vectors."""
    size, block = operator.size, max(16 if backend.asynchronous else 3, count // 3)
    search = Search(count, 2, block, int(min(budget, 1e9)))
    memory.require(
        8.0 * 3 * min(search.basis_for(count), size) * size,
        backend.memory_bytes(),
        f"Embedding {size:,} points in {count:,} dimensions",
        "Pass a smaller n_components.",
    )
    with backend.iterating():
        found, done = krylov(backend, operator, search, Tolerance(1e-8, 1e-14, 0, residual))
    return found.head(count), done


def pairs_of_inverse(inverse: Callable[[Floats], Floats], size: int, count: int) -> Spectrum:
    """The top ones, which stand well apart."""
    return top_pairs(CPU, Operator(size, inverse, 300 * size), count, 1e-8, np.inf)[0]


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
