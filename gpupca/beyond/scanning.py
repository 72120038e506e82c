"""Searches that compare queries with many points at once, and say where rounding leaves doubt."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ..accuracy import Float, Floats
from ..backends.base import Backend
from ..sources.matrix import Array, spans
from .points import each_part, rough_centre, squared_distances

Found = tuple[Floats, Floats]
"""Each query's neighbours, and whether they are in doubt."""

# Squared distances that agree to this share are tied.
TIE = 1e-9
# Float32 products propose so many spare candidates, if no more than so many are wanted.
SPARE, MOST_PROPOSED = 8, 100
# The first try looks at this share of the points, those that are nearest along one axis.
NEARBY = 1 / 8
GROUP = 16


def choose(backend: Backend, squares: Array, numbers: Array, count: int) -> tuple[Floats, Floats]:
    """On the host: the `numbers` of each row's least squares, and the last of those squares."""
    xp = backend.xp
    reach = xp.partition(squares, count - 1, 1)[:, count - 1 : count]
    margin = TIE * xp.abs(reach)
    # Those that are nearer come first, and those that are tied by their number.
    ranks = xp.where(squares <= reach + margin, numbers, 2**62)
    ranks = xp.partition(xp.where(squares < reach - margin, ~numbers, ranks), count - 1, 1)
    chosen = backend.download(ranks[:, :count])
    return np.where(chosen < 0, ~chosen, chosen), backend.download(reach)[:, 0]


def by_differences(backend: Backend, points: Array, count: int, queries: Floats) -> Found:
    """Slow, and never in doubt."""
    numbers = backend.xp.arange(len(points))

    def search(rows: Floats) -> Found:
        squares = squared_distances(backend.upload(rows), points)
        return choose(backend, squares, numbers, count)[0], np.zeros(len(rows), bool)

    return _by_runs(backend, search, queries, count, _run_length(backend, 8 * len(points)))


class Scan:
    """Searches by products, among points that are sorted along their long axis."""

    def __init__(self, backend: Backend, points: Floats, count: int) -> None:
        self.backend, self.count, self.size = backend, count, len(points)
        self.points, self.centre = backend.upload(points), rough_centre(points)
        self.axis = _long_axis(points[:: max(1, self.size // 256)] - self.centre)
        order = np.argsort(places := points @ self.axis, kind="stable")
        self.places, self.order = places[order], backend.upload(order)

    def searches(self) -> Iterator[Callable[[Floats], Found]]:
        """From the cheapest on."""
        taken, nearby = self.count + SPARE, int(NEARBY * self.size)
        if self.count <= MOST_PROPOSED and taken < self.size:
            right = self._extended(self.points, np.float32, is_left=False)[self.order]
            if 20 * taken <= nearby:
                yield partial(self._by_proposals, right, nearby)
            yield partial(self._by_proposals, right, self.size)
        yield self._by_products
        yield partial(by_differences, self.backend, self.points, self.count)

    def _by_proposals(self, right: Array, width: int, queries: Floats) -> Found:
        """Bound the distances to so many points from below in float32, and measure the least few.

        A query is settled if no other point's bound is within its neighbours' reach.
        """
        backend, taken = self.backend, self.count + SPARE

        def search(queries: Floats) -> Found:
            rows, places = backend.upload(queries), np.einsum("ij,j->i", queries, self.axis)
            middle = self.places.searchsorted(places[len(places) // 2])
            start = int(np.clip(middle - width // 2, 0, self.size - width))
            left = self._extended(rows, np.float32, is_left=True)
            bounds = backend.multiply(left, right[start : start + width].T)
            bounds, columns = _least(backend, bounds, taken)
            gaps = self.points[numbers := self.order[columns + start]]
            gaps -= rows[:, None]
            squares = backend.xp.einsum("ijk,ijk->ij", gaps, gaps)
            chosen, reach = choose(backend, squares, numbers, self.count)
            others = backend.download(bounds).max(1), self._clearance(places, start, width)
            return chosen, np.minimum(*others) <= reach * (1 + TIE)

        length = _run_length(backend, max(width, taken * queries.shape[1]))
        order = np.argsort(queries @ self.axis, kind="stable")
        found = _by_runs(backend, search, queries[order], self.count, min(length, -(-width // 8)))
        return found[0][back := order.argsort()], found[1][back]

    def _by_products(self, queries: Floats) -> Found:
        """In float64, which settles a query if its rounding is far below a tie."""
        backend, numbers = self.backend, self.backend.xp.arange(self.size)
        right = self._extended(self.points, np.float64, is_left=False)

        def search(rows: Floats) -> Found:
            left = self._extended(backend.upload(rows), np.float64, is_left=True)
            chosen, reach = choose(backend, left @ right.T, numbers, self.count)
            sizes = 3 * np.square(rows - self.centre).sum(1) + 2 * reach
            return chosen, 2 * _slack(rows.shape[1], np.float64) * sizes >= TIE / 4 * reach

        return _by_runs(backend, search, queries, self.count, _run_length(backend, 2 * self.size))

    def _extended(self, rows: Array, dtype: Float, is_left: bool) -> Array:
        """With two more columns, so that a left row times a right one is a lower bound."""
        xp, centred = self.backend.xp, rows - self.backend.upload(self.centre)
        squares, columns = xp.einsum("ij,ij->i", centred, centred), rows.shape[1]
        squares = squares * (1 - _slack(columns, dtype)) - 1e4 * float(np.finfo(dtype).tiny)
        extended = xp.ones((len(rows), columns + 2), dtype)
        extended[:, :columns] = -2 * centred if is_left else centred
        extended[:, columns + is_left] = squares
        return extended

    def _clearance(self, places: Floats, start: int, width: int) -> Floats:
        """At most the squared distance to any point outside those that were looked at."""
        below = self.places[start - 1] if start else -np.inf
        above = self.places[start + width] if start + width < self.size else np.inf
        rounding = (
            _slack(len(self.axis), np.float64) * len(self.axis) ** 0.5
        )  # Entries are under 1.
        return np.square((np.minimum(places - below, above - places) - 2 * rounding).clip(0))


def _by_runs(
    backend: Backend, search: Callable[[Floats], Found], queries: Floats, count: int, length: int
) -> Found:
    found, doubtful = np.empty((len(queries), count), np.intp), np.empty(len(queries), bool)

    def work(run: slice) -> None:
        found[run], doubtful[run] = search(queries[run])

    each_part(backend, spans(0, len(queries), length), len(queries) * 2**21 // length, work)
    return found, doubtful


def _run_length(backend: Backend, each_query: int) -> int:
    return max(1, max(backend.block_bytes // 16, 2**21) // each_query)


def _slack(columns: int, dtype: Float) -> float:
    """A product's error is at most this share of its two rows' squared lengths."""
    return (columns + 8) * float(np.finfo(dtype).eps)


def _least(backend: Backend, values: Array, count: int) -> tuple[Array, Array]:
    """Each row's least values, and their columns."""
    xp, (rows, width) = backend.xp, values.shape
    groups = width // GROUP
    if groups <= 4 * count:
        columns = xp.argpartition(values, count - 1, 1)[:, :count]
        return xp.take_along_axis(values, columns, 1), columns
    # They lie in the groups whose minima are least, or in what is left over.
    minima = values[:, : groups * GROUP].reshape(rows, GROUP, groups).min(1)
    best = _least(backend, minima, count)[1][:, :, None] + groups * xp.arange(GROUP)
    rest = xp.zeros((rows, 1), np.intp) + xp.arange(groups * GROUP, width)
    columns = xp.concatenate([best.reshape(rows, count * GROUP), rest], 1)
    least, which = _least(backend, xp.take_along_axis(values, columns, 1), count)
    return least, xp.take_along_axis(columns, which, 1)


def _long_axis(centred: Floats) -> Floats:
    """A unit vector along which the points are well spread out, or zeros."""
    axis = centred[0] - centred[-1]
    for _ in range(8):
        axis = centred @ axis @ centred
        axis = axis / np.linalg.norm(axis) if np.abs(axis).max() > 1e-100 else 0 * axis
    return axis
