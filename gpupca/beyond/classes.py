"""Each class's count and mean, and the scatter within classes. They add up over batches."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy.sparse

from ..accuracy import Floats
from ..backends.base import Backend, Job
from ..passes.layout import block_rows, matrices_allowed, split
from ..sources.matrix import EVERY, Array, Matrix, spans
from ..sources.view import plain_view

# A scatter outside these has overflowed, or lost digits to underflow.
LEAST_SQUARES, MOST_SQUARES = 1e-280, 1e300


@dataclass(frozen=True)
class ClassTotals:
    """In float64, on the host. Its arrays are never changed."""

    counts: Floats
    means: Floats
    scatter: Floats
    """Of each row about its class's mean."""
    own: tuple[Floats, ...] = ()
    """Each class's part of that, where priors are to weigh them."""

    @classmethod
    def of(cls, backend: Backend, matrix: Matrix, labels: Floats, classes: int) -> Self:
        """From one pass. `labels` count from 0."""
        (rows, columns), xp = matrix.shape, backend.xp
        counts, view = np.bincount(labels, minlength=classes).astype(np.float64), plain_view(matrix)
        rough = _rough_means(matrix, labels, classes)
        shifts, groups = (
            backend.upload(rough),
            split(rows, matrices_allowed(view, backend.workers(matrix))),
        )
        length = block_rows(backend, view, len(groups), 2 * columns, np.float64, depth=1024)
        length = max(length, min(max(columns, classes), 2048))  # A block must repay its products.

        def job(group: slice, sums: Array, scatter: Array) -> Job:
            read = backend.reader(view, np.float64)
            for part in spans(group.start, group.stop, length):
                block = read(part, slice(0, columns)) - shifts[backend.upload(labels[part])]
                sums += backend.upload_sparse(_members(labels[part], classes)) @ block
                scatter += block.T @ block
                yield

        parts = [(xp.zeros(rough.shape), xp.zeros((columns, columns))) for _ in groups]
        backend.run([job(group, *part) for group, part in zip(groups, parts, strict=True)])
        sums, scatter = (backend.download(sum(each)) for each in zip(*parts, strict=True))
        require_in_range(matrix, scatter.diagonal(), sums.any(0))
        rests = sums / np.maximum(counts, 1)[:, None]
        return cls(counts, rough + rests, scatter - _outer(counts, rests))

    @property
    def mean(self) -> Floats:
        return weighted_mean(self.counts / self.counts.sum(), self.means)

    @property
    def whole_scatter(self) -> Floats:
        """Of each row about the mean of all."""
        return self.scatter + _outer(self.counts, self.means - self.mean)

    def widened(self, places: Floats, classes: int) -> Self:
        """With its classes moved to these places among more."""
        counts, means = np.zeros(classes), np.zeros((classes, len(self.scatter)))
        counts[places], means[places] = self.counts, self.means
        known, none = dict(zip(places, self.own, strict=False)), np.zeros_like(self.scatter)
        own = tuple(known.get(place, none) for place in range(classes)) if known else ()
        return replace(self, counts=counts, means=means, own=own)

    def __add__(self, other: Self) -> Self:
        """By the update of Chan, Golub and LeVeque (1979), for each class."""
        counts, gaps = self.counts + other.counts, other.means - self.means
        shares = other.counts / np.maximum(counts, 1)
        pulls = gaps * np.sqrt(self.counts * shares)[:, None]
        own = tuple(
            ours + theirs + np.outer(pull, pull) if share else ours
            for ours, theirs, pull, share in zip(self.own, other.own, pulls, shares, strict=False)
        )
        means = self.means + gaps * shares[:, None]
        return type(self)(counts, means, self.scatter + other.scatter + pulls.T @ pulls, own)


def residuals(matrix: Matrix, labels: Floats, classes: int) -> tuple[Floats, Floats]:
    """The classes' means, and a float64 copy of the rows less those."""
    rough, members = _rough_means(matrix, labels, classes), _members(labels, classes)
    rows = matrix.host_data() - rough[labels]
    require_in_range(matrix, np.einsum("ij,ij->j", rows, rows), rows.any(0))
    rests = members @ rows / members.sum(1)[:, None]
    rows -= rests[labels]
    return rough + rests, rows


def each_class(matrix: Matrix, labels: Floats, classes: int) -> Iterator[Matrix]:
    """Each one's rows, which are gathered as they are read."""
    members = _members(labels, classes)

    def rows_at(chosen: Floats) -> Matrix:
        def piece(rows: slice, columns: slice) -> Array:
            return matrix.piece(chosen[rows], columns)

        return Matrix((len(chosen), matrix.shape[1]), matrix.dtype, piece, True, matrix.device)

    return map(rows_at, np.split(members.indices, members.indptr[1:-1]))


def lone_totals(backend: Backend, matrix: Matrix) -> ClassTotals:
    """Of one class, which may have no rows."""
    rows, columns = matrix.shape
    if rows:
        return ClassTotals.of(backend, matrix, np.zeros(rows, np.intp), 1)
    return ClassTotals(np.zeros(1), np.zeros((1, columns)), np.zeros((columns, columns)))


def weighted_mean(shares: Floats, means: Floats) -> Floats:
    """Averaging differences gives a constant column exactly its value."""
    first = means[shares.argmax()]
    return first + shares @ (means - first)


def require_in_range(matrix: Matrix, squares: Floats, varies: Floats) -> None:
    if (lost := ~(squares < MOST_SQUARES) | (varies & (squares < LEAST_SQUARES))).any():
        matrix.require_finite()
        raise ValueError(
            f"The squares of column {lost.argmax()} of X are beyond float64's range. Rescale it."
        )


def _outer(weights: Floats, rows: Floats) -> Floats:
    pulls = np.sqrt(weights)[:, None] * rows
    return pulls.T @ pulls


def _members(labels: Floats, classes: int) -> scipy.sparse.csr_array:
    """Classes by rows, with a 1 where the row is in the class."""
    rows = len(labels)
    parts = np.ones(rows), labels, np.arange(rows + 1)
    return scipy.sparse.csc_array(parts, (classes, rows)).tocsr()


def _rough_means(matrix: Matrix, labels: Floats, classes: int) -> Floats:
    """The median of three rows of each class, which is exact where a column is constant in it."""
    members, rough = _members(labels, classes), np.zeros((classes, matrix.shape[1]))
    counts = np.diff(members.indptr)
    starts, sizes = members.indptr[:-1][counts > 0], counts[counts > 0]
    chosen = members.indices[starts + sizes * np.array([[1], [3], [5]]) // 6]
    rising, places = np.unique(chosen, return_inverse=True)
    rough[counts > 0] = np.sort(matrix.host_piece(rising, EVERY).astype(np.float64)[places], 0)[1]
    return rough
