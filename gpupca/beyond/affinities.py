"""Symmetric affinities between rows: SciPy's CSR arrays, or NumPy's where most pairs have one."""

from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse import csr_array

from ..accuracy import Floats
from ..sources.matrix import name_place

Affinity = Any
# What solving a dense one holds for each entry.
ENTRY_BYTES = 32.0


def of_neighbours(others: Floats) -> csr_array:
    """1 for a point itself and for mutual neighbours, and ½ where only one names the other."""
    size, count = len(others), others.shape[1] + 1
    index = scipy.sparse.get_index_dtype(maxval=2 * size * count)
    columns = np.sort(np.column_stack([np.arange(size), others]).astype(index), 1)
    parts = np.full(columns.size, 0.5), columns.ravel(), np.arange(size + 1, dtype=index) * count
    halves = csr_array(parts, (size, size))
    return halves + halves.T


def symmetric(given: Any) -> tuple[Affinity, bool]:
    """A caller's own, averaged with its transpose, and whether that changes little."""
    half = given.astype(np.float64) / 2
    if half.min() < 0:
        row, column = divmod(int(half.argmin()), half.shape[1])
        raise ValueError(
            f"Negative values in data: X is {2 * half.min():g} at "
            f"{name_place((row, column), None, True)}, but an affinity is 0 for unrelated rows "
            "and grows with their similarity."
        )
    was_symmetric = (half - half.T).max() <= 1e-5 * half.max()
    return half + half.T, bool(was_symmetric)


def normalised(affinity: Affinity) -> tuple[Affinity, Floats]:
    """Without loops, and divided by the roots of both ends' degrees; and the degrees."""
    if isinstance(affinity, np.ndarray) and 20 * np.count_nonzero(affinity) > affinity.size:
        graph = affinity.copy()
        np.fill_diagonal(graph, 0)
    else:
        graph = csr_array(affinity)
        graph = graph - scipy.sparse.diags_array(graph.diagonal())
    degrees = graph.sum(1)
    gains = np.where(degrees > 0, degrees, 1) ** -0.5
    if isinstance(graph, np.ndarray):
        graph *= gains
        graph *= gains[:, None]
    else:
        graph.data *= gains[graph.indices]
        graph.data *= np.repeat(gains, np.diff(graph.indptr))
    return graph, degrees
