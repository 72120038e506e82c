"""Locally linear embedding (Roweis and Saul 2000)."""

from typing import Any

import numpy as np
import scipy.sparse
import scipy.sparse.csgraph
from scipy.sparse import csr_array

from ..accuracy import Floats
from ..axes import orient
from ..backends.base import Backend
from ..sources.matrix import spans
from . import graphs
from .points import common_gain, each_part

# An inverse's strong eigenvectors swamp its weak ones with rounding. Those with a larger residual
# than this are looked for again, once the strong ones are set aside.
SOUND = 1e-7
# A null vector may be this many times as large anywhere as at its pin.
LEVERAGE = 1e4


def barycentres(
    backend: Backend, points: Floats, queries: Floats, neighbours: Floats, reg: float
) -> Floats:
    """For each query, the weights that add up to 1 and best rebuild it from its neighbours."""
    xp, count = backend.xp, neighbours.shape[1]
    if neighbours.size < len(points):
        points, neighbours = (
            points[neighbours.ravel()],
            np.arange(neighbours.size).reshape(-1, count),
        )
    table, gain = backend.upload(points), common_gain(points, queries)
    weights = np.empty(neighbours.shape)

    def solve(rows: slice) -> None:
        gaps = table[backend.upload(neighbours[rows])].astype(np.float64, copy=False) * gain
        gaps -= backend.upload(np.multiply(queries[rows, None], gain, dtype=np.float64))
        grams, traces = gaps @ np.moveaxis(gaps, 1, 2), xp.einsum("ijk,ijk->i", gaps, gaps)
        grams /= xp.where(traces > 0, traces, 1)[:, None, None]
        grams += reg * xp.eye(count)
        try:
            found = backend.download(xp.linalg.solve(grams, xp.ones((len(grams), count, 1))))[
                ..., 0
            ]
        except np.linalg.LinAlgError:
            found = np.full((len(grams), count), np.inf)
        if not np.abs(found).max() < 1e12:
            raise ValueError(
                f"With reg={reg}, some row's {count} neighbours are too nearly dependent to give "
                "it weights, as they are when they outnumber the columns or repeat. Raise reg."
            )
        weights[rows] = found / found.sum(1, keepdims=True)

    each_row = count * max(count, points.shape[1])
    length = max(1, max(backend.block_bytes // 32, 2**17) // each_row)
    each_part(backend, spans(0, len(queries), length), 8 * len(queries) * each_row, solve)
    return weights


def mixing(neighbours: Floats, weights: Floats, size: int) -> csr_array:
    """W, with a row for each query and a column for each of so many points."""
    rows, each = neighbours.shape
    return csr_array(
        (weights.ravel(), neighbours.ravel(), np.arange(rows + 1) * each), (rows, size), copy=True
    )


def embed(neighbours: Floats, weights: Floats, count: int) -> tuple[Floats, float, int]:
    """The coordinates, their reconstruction error, and how many closed groups the points form.

    They are the bottom right singular vectors of A = I − W. Factorising A rather than AᵀA fills in
    far less, and keeps eigenvalues that are below AᵀA's rounding.
    """
    size, graph = len(neighbours), mixing(neighbours, weights, len(neighbours))
    A = scipy.sparse.eye_array(size) - graph
    factors, pins = _pinned(A, graph, neighbours)
    units = 1.0 * (np.arange(size)[:, None] == pins[: count + 1])
    right = graphs.orthonormal(np.vstack([np.ones(size), factors.solve(units).T[:-1]]))
    left = graphs.orthonormal(factors.solve(units, "T").T)

    def half_inverse(vectors: Floats) -> Floats:
        return graphs.without(factors.solve(graphs.without(vectors, right).T, "T").T, left)

    def inverse(vectors: Floats) -> Floats:
        return graphs.without(factors.solve(half_inverse(vectors).T).T, right)

    while missing := count + 1 - len(right):
        found = graphs.pairs_of_inverse(inverse, size, missing)
        sound = found.vectors[: 1 + (found.residuals < SOUND * found.values)[1:].cumprod().sum()]
        # One more step takes out the roughness that would swamp so small an error.
        right, left = (
            graphs.orthonormal(np.vstack([right, inverse(sound)])),
            graphs.orthonormal(np.vstack([left, half_inverse(sound)])),
        )
    orient(coordinates := right[1:])
    return coordinates.T, float(np.square(A @ coordinates.T).sum()), len(pins)


def _pinned(A: csr_array, graph: csr_array, neighbours: Floats) -> tuple[Any, Floats]:
    """Factors of A with 1 added at some pins on its diagonal, and those, largest group first.

    Each group that has no neighbours outside it leaves A one short of full rank. A pin makes that
    up, if the group's left null vector is not small there.
    """
    components = scipy.sparse.csgraph.connected_components
    widths = graphs.level_widths(graph, components(graph)[1], directed=False)
    labels = components(graph, connection="strong")[1]
    closed = np.bincount(labels, (labels[neighbours] != labels[:, None]).any(1)) == 0
    groups, sizes = graphs.largest_first(labels, closed, len(closed)), np.abs(graph.sum(0))
    for _ in range(2):
        order = np.lexsort((-sizes, labels))
        pins, held = order[labels[order].searchsorted(groups)], np.zeros(len(labels))
        held[pins] = 1
        try:
            factors = graphs.factorised(A + scipy.sparse.diags_array(held), widths, pivots=0.01)
        except RuntimeError:
            raise ValueError(
                "The neighbours' weights are singular. Raise reg or n_neighbors."
            ) from None
        if (sizes := np.abs(factors.solve(held, "T"))).max() < LEVERAGE:
            break
    return factors, pins
