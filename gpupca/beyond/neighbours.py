"""Exact nearest neighbours. Of points that are equally near, the first are taken."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import scipy.spatial

from .. import memory
from ..accuracy import Floats
from ..backends import threads
from ..backends.base import Backend
from .graphs import EDGE_BYTES
from .points import common_gain
from .scanning import TIE, Found, Scan, by_differences, choose

# A tree wins up to so many columns, if it is asked enough to repay building it.
TREE_COLUMNS, TREE_QUERIES = 8, 50
# No more queries than this are quickest without any preparation.
FEW_QUERIES = 8

Search = Callable[[Floats], Found]


def nearest(backend: Backend, points: Floats, queries: Floats, count: int) -> Floats:
    """For each query, the rising numbers of the `count` nearest points."""
    gain, (size, columns) = common_gain(points, queries), points.shape
    points, queries = (np.multiply(each, gain, dtype=np.float64) for each in (points, queries))
    searches: Iterator[Search]
    if len(queries) <= FEW_QUERIES:
        searches = iter([partial(by_differences, backend, backend.upload(points), count)])
    elif _suits_tree(size, columns, count) and len(queries) >= TREE_QUERIES and backend.xp is np:
        tree = scipy.spatial.KDTree(points, balanced_tree=False)
        searches = (partial(_by_tree, backend, tree, count, 8**step) for step in itertools.count())
    else:
        searches = Scan(backend, points, count).searches()
    return np.sort(_climb(queries, searches), 1)


def nearest_others(backend: Backend, points: Floats, count: int) -> Floats:
    """Likewise for each of the points, which is not its own neighbour."""
    found = nearest(backend, points, points, count + 1)
    own = found == np.arange(len(points))[:, None]
    own[:, -1] |= ~own.any(1)  # Only its duplicates can have crowded it out.
    return found[~own].reshape(len(points), count)


def cost(size: int, columns: int, count: int) -> float:
    """About what the CPU pays to search among so many points, in float64 multiply-adds."""
    return size * (1e4 * count if _suits_tree(size, columns, count) else size * (columns / 2 + 20))


def require_room(queries: int, count: int) -> None:
    memory.require(
        EDGE_BYTES * queries * count,
        memory.host_bytes(),
        f"A graph of {queries:,} rows with {count:,} neighbours each",
        "Pass a smaller n_neighbors.",
    )


def _suits_tree(size: int, columns: int, count: int) -> bool:
    return columns <= TREE_COLUMNS and 100 * count < size


def _climb(queries: Floats, searches: Iterator[Search]) -> Floats:
    """Each search is dearer than the last, and takes the distinct queries that it left in doubt."""
    found, doubtful = next(searches)(queries)
    if doubtful.any():
        rest = np.ascontiguousarray(queries[doubtful])
        _, first, back = np.unique(rest.view(f"V{rest[0].nbytes}")[:, 0], True, True)
        found[doubtful] = _climb(rest[first], searches)[back]
    return found


def _by_tree(
    backend: Backend, tree: scipy.spatial.KDTree, count: int, spare: int, queries: Floats
) -> Found:
    taken = min(count + spare, tree.n)
    distances, numbers = tree.query(queries, taken, workers=threads.allowed())
    chosen, reach = choose(backend, distances**2, numbers, count)
    return chosen, (distances[:, -1] ** 2 <= reach * (1 + TIE)) & (taken < tree.n)
