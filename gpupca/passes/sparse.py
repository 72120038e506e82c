"""The passes over sparse data S, whose view is A = R(SG − 1mᵀ) with diagonal R and G.

The mean m is taken off products, so S is never filled in. That costs no accuracy because a column
that is largely zeros has a mean within a few deviations of zero, and the others were moved there.
"""

from collections.abc import Callable, Iterator
from functools import reduce
from itertools import pairwise
from operator import iadd

import numpy as np

from ..accuracy import Floats
from ..backends.base import Backend, Job, Moments
from ..sources.matrix import Array, spans
from ..sources.sparse import Sparse
from ..sources.view import View
from .layout import matrices_allowed

# Gram matrices and moments take in at most this many rows at a time.
LONGEST_RUN = 8192


def adopted(backend: Backend, view: View) -> Sparse:
    """The view's matrix where the backend can work on it."""
    matrix = view.matrix
    assert isinstance(matrix, Sparse)
    return backend.sparse.adopt(matrix if view.roots is None else matrix.cleared(view.roots))


def column_moments(backend: Backend, view: View) -> Moments:
    """Of a view that is not centred yet."""
    matrix, roots = adopted(backend, view), _roots(view)
    groups = _groups(backend, matrix, 3)
    totals = [np.zeros((3, matrix.shape[1])) for _ in groups]
    backend.run(
        [
            backend.sparse.measure(
                matrix, _runs(backend, matrix, rows), (view.gain, roots, roots), out
            )
            for rows, out in zip(groups, totals, strict=True)
        ]
    )
    return _moments(reduce(iadd, totals), view.shape[0])


def gram(backend: Backend, view: View) -> tuple[Array, Moments]:
    """The upper triangle of AᵀA, for a view that is transposed or else not centred yet."""
    matrix, roots, size = adopted(backend, view), _roots(view), view.shape[1]
    mean = (view.shift + view.rest) * view.gain
    factors = (roots, view.gain, mean) if view.transposed else (view.gain, roots, roots)
    matrix = matrix.holding(matrix.csr.T.tocsr()) if view.transposed else matrix
    workers = backend.workers(matrix)
    groups = _groups(backend, matrix, 1, matrices_allowed(view, workers))
    # Where there are too few matrices to go round, threads take their rows in turn.
    step = -(-workers // len(groups))
    grams, totals = [np.zeros((size, size)) for _ in groups], np.zeros((step, len(groups), 3, size))
    backend.run(
        [
            backend.sparse.square(
                matrix, _runs(backend, matrix, rows), factors, out, upper, slice(first, None, step)
            )
            for first in range(step)
            for rows, out, upper in zip(groups, totals[first], grams, strict=True)
        ]
    )
    upper, moments = reduce(iadd, grams), _moments(totals[0].sum(0), view.shape[0])
    if view.transposed:
        pulls = moments.sums - mean @ mean / 2 * roots
        for rows in spans(0, size, 128):
            upper[rows] -= pulls[rows, None] * roots + roots[rows, None] * pulls
        # The error goes with the size of the terms, and not with that of their difference.
        moments.squares[:] += mean @ mean * roots**2
    return upper, moments


def gram_product(backend: Backend, view: View, vectors: Array) -> Array:
    """V AᵀA."""
    products = _Products(backend, view, len(vectors))
    if not view.transposed:
        return products.combination(products.scorer(vectors))
    product = backend.xp.empty(vectors.shape)
    axes = products.combination(lambda rows: vectors[:, rows].T)
    products.scores(axes, product.T.__setitem__)
    return product


def project(
    backend: Backend, view: View, vectors: Array, receive: Callable[[slice, Array], None]
) -> None:
    """Hand `receive` each run of rows of AVᵀ."""
    products = _Products(backend, view, len(vectors))
    if view.transposed:
        receive(slice(0, view.shape[0]), products.combination(lambda rows: vectors[:, rows].T).T)
    else:
        products.scores(vectors, receive)


class _Products:
    """Multiplies `count` vectors by A, never transposed, from either side."""

    def __init__(self, backend: Backend, view: View, count: int) -> None:
        self.backend, self.matrix, self.count = backend, adopted(backend, view), count
        self.gain = backend.upload(view.gain)
        self.mean = backend.upload((view.shift + view.rest) * view.gain)
        self.roots = None if view.roots is None else backend.upload(view.roots)[:, None]

    def scorer(self, vectors: Array) -> Callable[[slice], Array]:
        """What gives some rows of AVᵀ."""
        work, vectors = self.backend.sparse, vectors.astype(np.float64, copy=False)
        table, bias = work.table(len(self.gain), self.count), -(vectors @ self.mean)
        self.backend.xp.multiply(vectors.T, self.gain[:, None], out=table)

        def score(rows: slice) -> Array:
            scores = work.table(rows.stop - rows.start, self.count)
            work.multiply(self.matrix, rows, scores, table, transposed=False)
            scores += bias
            if self.roots is not None:
                scores *= self.roots[rows]
            return scores

        return score

    def scores(self, vectors: Array, receive: Callable[[slice, Array], None]) -> None:
        score = self.scorer(vectors)

        def job(group: slice) -> Job:
            for rows in self._runs(group):
                receive(rows, score(rows))
                yield

        self.backend.run([job(group) for group in _groups(self.backend, self.matrix, 0)])

    def combination(self, factors: Callable[[slice], Array]) -> Array:
        """YᵀA, given what makes some rows of Y."""
        backend, work = self.backend, self.backend.sparse

        def job(group: slice, table: Array, tally: Array) -> Job:
            for rows in self._runs(group):
                own = work.table(rows.stop - rows.start, self.count)
                own[:] = factors(rows) if self.roots is None else factors(rows) * self.roots[rows]
                work.multiply(self.matrix, rows, own, table, transposed=True)
                tally += own.sum(0)
                yield

        groups = _groups(backend, self.matrix, self.count)
        tables = [work.table(len(self.gain), self.count) for _ in groups]
        tallies = [backend.xp.zeros(self.count) for _ in groups]
        backend.run(list(map(job, groups, tables, tallies)))
        total = reduce(iadd, tables)
        total *= self.gain[:, None]
        total -= self.mean[:, None] * reduce(iadd, tallies)
        return total.T

    def _runs(self, group: slice) -> Iterator[slice]:
        longest = max(1, self.backend.block_bytes // (8 * self.count))
        return self.matrix.runs(group, self.backend.sparse.run_entries, longest)


def _groups(
    backend: Backend, matrix: Sparse, table_width: int, most: float = np.inf
) -> list[slice]:
    """Rows with about equal entries for each job, if it repays a table of its own."""
    starts, tables = matrix.starts, 8 * table_width * matrix.shape[1]
    count = int(min(backend.workers(matrix), most, 2 + matrix.nbytes // max(tables, 1)))
    cuts = starts.searchsorted(np.linspace(0, starts[-1], count + 1)[1:-1].astype(starts.dtype))
    return [slice(*pair) for pair in pairwise(sorted({0, *cuts.tolist(), matrix.shape[0]}))]


def _runs(backend: Backend, matrix: Sparse, rows: slice) -> Iterator[slice]:
    return matrix.runs(rows, backend.sparse.run_entries, LONGEST_RUN)


def _roots(view: View) -> Floats:
    return np.ones(view.matrix.shape[0]) if view.roots is None else view.roots


def _moments(totals: Floats, rows: int) -> Moments:
    moments = Moments.zeros(totals.shape[1], depth=256 + rows // 128)
    moments.sums[:], moments.squares[:], moments.stirs[:] = totals
    return moments
