"""What the methods on pairs of points share."""

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import scipy.spatial

from ..accuracy import Floats
from ..backends.base import Backend, Job
from ..sources.matrix import Array, Matrix
from ..sources.view import gains_for


def dealt[T](backend: Backend, parts: Sequence[T], entries: int) -> list[Sequence[T]]:
    """A share of the parts for each worker that a task over so many entries repays."""
    workers = min(len(parts), backend.workers(Matrix((entries, 1), np.dtype(np.float64))))
    return [parts[first::workers] for first in range(workers)]


def each_part[T](
    backend: Backend, parts: Iterable[T], entries: int, work: Callable[[T], object]
) -> None:
    """Call `work` on every part, in parallel."""

    def job(share: Sequence[T]) -> Job:
        for part in share:
            work(part)
            yield

    backend.run([job(share) for share in dealt(backend, list(parts), entries)])


def tile_shape(backend: Backend) -> tuple[int, int]:
    """Of a float64 block that is large enough to keep threads from queueing for the GIL."""
    height = max(256, math.isqrt(backend.block_bytes // 32))
    return height, 4 * height


def common_gain(*tables: Floats) -> float:
    """A power of two that brings the largest entry near 1, so that no square overflows."""
    return float(gains_for(np.array(max(map(largest, tables)))))


def largest(table: Floats) -> float:
    """The size of the largest entry, or NaN if there is one."""
    return float(np.maximum(table.max(), -table.min()))


def rough_centre(points: Floats) -> Floats:
    """The median of a few rows, which an outlier cannot move."""
    return np.median(points[:: max(1, len(points) // 64)], 0)


def squared_distances(rows: Array, points: Array) -> Array:
    """From differences, which is slow but loses nothing to cancellation."""
    if isinstance(rows, np.ndarray):
        return scipy.spatial.distance.cdist(rows, points, "sqeuclidean")
    total = (rows[:, :1] - points[:, :1].T) ** 2
    for at in range(1, rows.shape[1]):
        total += (rows[:, at : at + 1] - points[:, at : at + 1].T) ** 2
    return total
