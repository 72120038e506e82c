"""The passes over sparse data S, whose view is A = D(S − abᵀ)E with diagonal D and E.

The mean abᵀ is taken off products, so S is never filled in. That costs no accuracy because a column
that is largely zeros has a mean within a few deviations of zero, and the others were moved there.
"""

import math
from collections.abc import Callable, Iterator
from functools import reduce
from itertools import pairwise
from operator import iadd

import numpy as np

from ..accuracy import Float, Floats
from ..backends.base import Backend, Job, Moments
from ..sources.matrix import Array, spans
from ..sources.sparse import Sparse
from ..sources.view import View
from .layout import matrices_allowed

# A difference below this share of its terms has too few digits left.
CANCELLED = 1e-5
# A row is added up term by term. Float32 bears this many terms, times the sum's size in deviations.
MOST_TERMS = 2048


def adopted(backend: Backend, view: View) -> Sparse:
    """The view's matrix where the backend can work on it."""
    matrix = view.matrix
    assert isinstance(matrix, Sparse)
    return backend.sparse.adopt(matrix if view.roots is None else matrix.cleared(view.roots))


def column_moments(backend: Backend, view: View) -> Moments:
    """Of a view that is not transposed, leaving its mean in."""
    A = _Implicit(backend, view)
    groups, factors = A.groups(3), (A.across, A.down, A.down)
    totals = [np.zeros((3, view.shape[1])) for _ in groups]
    pairs = zip(groups, totals, strict=True)
    backend.run([backend.sparse.measure(A.S, A.runs(rows), factors, out) for rows, out in pairs])
    return _moments(reduce(iadd, totals), view.shape[0])


def gram(backend: Backend, view: View) -> tuple[Array, Moments]:
    """The upper triangle of AᵀA, on the host, for a view that is transposed or not centred yet."""
    A, size, workers = _Implicit(backend, view), view.shape[1], backend.workers(view.matrix)
    groups = A.groups(1, matrices_allowed(view, workers))
    # Where there are too few matrices to go round, threads take their rows in turn.
    step, factors = -(-workers // len(groups)), (A.across, A.down, A.left)
    grams, totals = [np.zeros((size, size)) for _ in groups], np.zeros((step, len(groups), 3, size))
    backend.run(
        [
            backend.sparse.square(A.S, A.runs(rows), factors, out, upper, slice(first, None, step))
            for first in range(step)
            for rows, out, upper in zip(groups, totals[first], grams, strict=True)
        ]
    )
    upper, moments = reduce(iadd, grams), _moments(totals[0].sum(0), view.shape[0])
    if view.transposed:
        weight = np.square(A.left).sum()
        pulls = moments.sums - weight / 2 * A.right
        for rows in spans(0, size, 128):
            upper[rows] -= pulls[rows, None] * A.right + A.right[rows, None] * pulls
        # The error goes with the size of the terms, and not with that of their difference.
        moments.squares[:] += weight * A.right**2
    return upper, moments


def gram_product(backend: Backend, view: View, vectors: Array) -> Array:
    """V AᵀA."""
    A, work, count = _Implicit(backend, view), backend.sparse, len(vectors)
    score = A.scorer(vectors)
    down, left, across, right = map(backend.upload, (A.down, A.left, A.across, A.right))

    def job(group: slice, table: Array, tally: Array) -> Job:
        for rows in A.runs(group, count):
            scores = score(rows)
            tally += left[rows] @ scores
            scores *= down[rows, None]
            work.multiply(A.S, rows, scores, table, transposed=True)
            yield

    groups = A.groups(count)
    tables = [work.table(view.shape[1], count) for _ in groups]
    tallies = [backend.xp.zeros(count) for _ in groups]
    backend.run(list(map(job, groups, tables, tallies)))
    product = backend.xp.ascontiguousarray(reduce(iadd, tables).T)
    product *= across
    product -= reduce(iadd, tallies)[:, None] * right
    return product


def project(
    backend: Backend,
    view: View,
    vectors: Array,
    receive: Callable[[slice, Array], None],
    dtype: Float = np.float64,
    offset: float = math.inf,
) -> None:
    """Hand `receive` each run of rows of AVᵀ, from products in `dtype` or better."""
    A = _Implicit(backend, view)
    short = not view.is_extreme and np.diff(A.S.starts).max() < MOST_TERMS / (1 + offset)
    score = A.scorer(vectors, dtype if short else np.float64)

    def job(group: slice) -> Job:
        for rows in A.runs(group, len(vectors)):
            receive(rows, score(rows))
            yield

    backend.run([job(group) for group in A.groups(0)])


def unexplained(backend: Backend, view: View, axes: Array) -> float:
    """The sum of squares outside orthonormal `axes`, column by column.

    Subtraction serves for most. Only those that the axes hold almost wholly are filled in.
    """
    A, raw, V = _Implicit(backend, view), column_moments(backend, view), backend.download(axes)
    squares = raw.squares - A.right * (2 * raw.sums - A.right * np.square(A.left).sum())
    images = backend.download(gram_product(backend, view, axes))
    outside = squares - (V * (2 * images - images @ V.T @ V)).sum(0)
    held = np.flatnonzero(outside < CANCELLED * squares)
    parts = [np.delete(outside, held).sum()]
    if not len(held):
        return float(parts[0])
    stored = A.S.host_data()[:, held]

    def receive(rows: slice, scores: Array) -> None:
        scores = backend.download(scores)
        for some in spans(rows.start, rows.stop, max(1, 2**16 // len(held))):
            miss = stored[some].toarray() * A.across[held] * A.down[some, None]
            miss -= A.left[some, None] * A.right[held]
            miss -= scores[some.start - rows.start : some.stop - rows.start] @ V[:, held]
            parts.append(np.square(miss).sum())

    project(backend, view, axes, receive)
    return math.fsum(parts)


class _Implicit:
    """A = diag(down) · S · diag(across) − left · rightᵀ."""

    def __init__(self, backend: Backend, view: View) -> None:
        self.backend, self.S = backend, adopted(backend, view)
        roots = np.ones(self.S.shape[0]) if view.roots is None else view.roots
        sides = [(roots, roots), (view.gain, (view.shift + view.rest) * view.gain)]
        if view.transposed:
            self.S, sides = self.S.T, sides[::-1]
        (self.down, self.left), (self.across, self.right) = sides
        self.is_plain = view.roots is None and not view.transposed

    def scorer(self, vectors: Array, dtype: Float = np.float64) -> Callable[[slice], Array]:
        """What gives some rows of AVᵀ."""
        backend, work, count = self.backend, self.backend.sparse, len(vectors)
        down, left, across, right = map(
            backend.upload, (self.down, self.left, self.across, self.right)
        )
        table, centres = (
            work.table(len(across), count, dtype),
            backend.xp.einsum("ij,j->i", vectors, right),
        )
        centres = centres.astype(table.dtype)
        backend.xp.multiply(vectors.T, across[:, None], out=table)

        def score(rows: slice) -> Array:
            scores = work.table(rows.stop - rows.start, count, dtype)
            work.multiply(self.S, rows, scores, table, transposed=False)
            if self.is_plain:
                scores -= centres
            else:
                scores *= down[rows, None]
                scores -= left[rows, None] * centres
            return scores

        return score

    def groups(self, table_width: int, most: float = np.inf) -> list[slice]:
        """Rows with about equal entries for each job, if it repays a table of its own."""
        S, table_bytes = self.S, max(8 * table_width * self.S.shape[1], 1)
        count = int(min(self.backend.workers(S), most, 2 + S.nbytes // table_bytes))
        shares = np.linspace(0, S.starts[-1], count + 1)[1:-1].astype(S.starts.dtype)
        cuts = {0, *S.starts.searchsorted(shares).tolist(), S.shape[0]}
        return [slice(*pair) for pair in pairwise(sorted(cuts))]

    def runs(self, group: slice, vectors: int = 0) -> Iterator[slice]:
        """For moments, or else short enough that their scores fill one block."""
        work = self.backend.sparse
        longest = max(1, self.backend.block_bytes // (8 * vectors)) if vectors else work.run_rows
        return self.S.runs(group, work.run_entries, longest)


def _moments(totals: Floats, rows: int) -> Moments:
    moments = Moments.zeros(totals.shape[1], depth=256 + rows // 128)
    moments.sums[:], moments.squares[:], moments.stirs[:] = totals
    return moments
