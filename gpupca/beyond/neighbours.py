"""Exact nearest neighbours: a tree in few dimensions, and otherwise products that are checked."""

import numpy as np
import scipy.spatial

from .. import memory
from ..accuracy import Float, Floats
from ..backends import threads
from ..backends.base import Backend
from ..sources.matrix import Array, spans
from .graphs import EDGE_BYTES
from .points import common_gain, each_part, squared_distances

# A tree wins up to so many columns, if it is asked enough to repay building it.
TREE_COLUMNS, TREE_QUERIES = 8, 100
# Products propose this many spare candidates. The last few of all are measured exactly.
SPARE, MEASURED = 8, 40
# Squared distances that agree to this share are tied.
TIE = 1e-9
# The first try looks at this share of the points, those that are nearest along one axis.
NEARBY = 1 / 8
GROUP = 16


def nearest(backend: Backend, points: Floats, queries: Floats, count: int) -> Floats:
    """For each query, the numbers of the `count` nearest points, in no order."""
    gain, (size, columns) = common_gain(points, queries), points.shape
    points, queries = (np.multiply(each, gain, dtype=np.float64) for each in (points, queries))
    if _suits_tree(size, columns, count) and len(queries) >= TREE_QUERIES and backend.xp is np:
        tree = scipy.spatial.KDTree(points, balanced_tree=False)
        return tree.query(queries, count, workers=threads.allowed())[1].reshape(-1, count)
    return _Search(backend, points, count).run(queries)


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


class _Search:
    """Products give a lower bound on each squared distance, and the least few are then measured.

    A query is settled once no other point's bound is below its neighbours' distances. If not, it
    climbs: from nearby points to all of them, then to float64, and at last to differences.
    """

    def __init__(self, backend: Backend, points: Floats, count: int) -> None:
        self.backend, self.count, self.size = backend, count, len(points)
        self.mean = points.mean(0)
        self.axis = _long_axis(points - self.mean)
        places = (points - self.mean) @ self.axis
        self.order = np.argsort(places, kind="stable")
        self.places, self.points = places[self.order], backend.upload(points[self.order])
        self.taken = min(count + SPARE, self.size)
        self.skipped = max(0, self.taken - MEASURED)

    def run(self, queries: Floats) -> Floats:
        places, found = (
            (queries - self.mean) @ self.axis,
            np.empty((len(queries), self.count), np.intp),
        )
        waiting = np.argsort(places, kind="stable")
        nearby = int(NEARBY * self.size)
        ladder: list[tuple[Float | None, int]] = [(np.float32, nearby), (np.float32, self.size)]
        # So many candidates lie too close together for float32 to tell them apart.
        ladder = ladder[20 * self.taken > nearby :] if self.taken < 500 else []
        for dtype, width in [*ladder, (np.float64, self.size), (None, self.size)]:
            if len(waiting):
                waiting = self._settle(queries, places, waiting, found, dtype, width)
        return found

    def _settle(
        self,
        queries: Floats,
        places: Floats,
        waiting: Floats,
        found: Floats,
        dtype: Float | None,
        width: int,
    ) -> Floats:
        """Fill in `found` from so many points about each query, and return those left in doubt."""
        backend, columns, doubtful = self.backend, queries.shape[1], np.zeros(len(waiting), bool)
        right = self._extended(self.points, dtype, False) if dtype else None

        def work(part: slice) -> None:
            some = waiting[part]
            rows, middle = backend.upload(queries[some]), places[some[len(some) // 2]]
            start = int(
                np.clip(self.places.searchsorted(middle) - width // 2, 0, self.size - width)
            )
            if dtype is None or right is None:
                chosen = _least(backend, squared_distances(rows, self.points), self.count)[1]
            else:
                left = self._extended(rows, dtype, True)
                bounds, chosen = _least(
                    backend, backend.multiply(left, right[start : start + width].T), self.taken
                )
                chosen, reach = self._closest(rows, chosen + start)
                bounds = backend.download(bounds).astype(np.float64)
                beyond = np.minimum(
                    bounds[:, -1].clip(0), self._clearance(places[some], start, width)
                )
                doubtful[part] = reach * (1 - TIE) > beyond
                if self.skipped:  # Those taken on trust must be nearer than the last.
                    sizes = 3 * np.square(queries[some] - self.mean).sum(1) + 2 * reach
                    highest = bounds[:, self.skipped - 1] + 2 * _slack(columns, dtype) * sizes
                    doubtful[part] |= highest > reach * (1 + TIE)
            found[some] = self.order[backend.download(chosen)]

        each_row = max(width, MEASURED * columns)
        length = max(1, max(backend.block_bytes // 16, 2**21) // each_row)
        length = min(length, width // 8) if width < self.size else length
        each_part(backend, spans(0, len(waiting), length), len(waiting) * self.size, work)
        return waiting[doubtful]

    def _extended(self, rows: Array, dtype: Float, is_left: bool) -> Array:
        """With two more columns, so that a left row times a right one is the lower bound."""
        xp, centred = self.backend.xp, rows - self.backend.upload(self.mean)
        squares = xp.einsum("ij,ij->i", centred, centred)[:, None]
        squares = squares * (1 - _slack(rows.shape[1], dtype)) - 1e4 * float(np.finfo(dtype).tiny)
        ones = xp.ones(squares.shape)
        parts = [-2 * centred, squares, ones] if is_left else [centred, ones, squares]
        return xp.concatenate(parts, 1).astype(dtype, copy=False)

    def _closest(self, rows: Array, candidates: Array) -> tuple[Array, Floats]:
        """The neighbours among candidates by rising bound, and the last one's squared distance."""
        xp, measured = self.backend.xp, candidates[:, self.skipped :]
        gaps = self.points[measured]
        gaps -= rows[:, None]
        squares, which = _least(
            self.backend, xp.einsum("ijk,ijk->ij", gaps, gaps), self.count - self.skipped
        )
        chosen = [candidates[:, : self.skipped], xp.take_along_axis(measured, which, 1)]
        return xp.concatenate(chosen, 1), self.backend.download(squares)[:, -1]

    def _clearance(self, places: Floats, start: int, width: int) -> Floats:
        """At most the squared distance to any point outside those that were looked at."""
        below = self.places[start - 1] if start else -np.inf
        above = self.places[start + width] if start + width < self.size else np.inf
        return np.square((np.minimum(places - below, above - places) - 1e-12).clip(0))


def _slack(columns: int, dtype: Float) -> float:
    """A product's error is at most this share of its two rows' squared lengths."""
    return (columns + 8) * float(np.finfo(dtype).eps)


def _least(backend: Backend, values: Array, count: int) -> tuple[Array, Array]:
    """Each row's least values, rising, and their columns."""
    xp, (rows, width) = backend.xp, values.shape
    groups = width // GROUP
    if (
        groups > 4 * count
    ):  # They lie in the groups whose minima are least, or in what is left over.
        minima = values[:, : groups * GROUP].reshape(rows, GROUP, groups).min(1)
        best = xp.argpartition(minima, count - 1, 1)[:, :count, None] + groups * xp.arange(GROUP)
        rest = xp.zeros((rows, 1), np.intp) + xp.arange(groups * GROUP, width)
        columns = xp.concatenate([best.reshape(rows, count * GROUP), rest], 1)
        least, which = _least(backend, xp.take_along_axis(values, columns, 1), count)
        return least, xp.take_along_axis(columns, which, 1)
    columns = xp.argpartition(values, count - 1, 1)[:, :count]
    least = xp.take_along_axis(values, columns, 1)
    order = xp.argsort(least, 1)
    return xp.take_along_axis(least, order, 1), xp.take_along_axis(columns, order, 1)


def _long_axis(centred: Floats) -> Floats:
    """A unit vector along which the points are well spread out, or zeros."""
    sample = centred[:: max(1, len(centred) // 256)]
    axis = sample[0] - sample[-1]
    for _ in range(8):
        axis = sample @ axis @ sample
        axis = axis / np.linalg.norm(axis) if np.abs(axis).max() > 1e-100 else 0 * axis
    return axis
