"""A Dask array. Work goes to its chunks, and only what it finds travels."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import accumulate, pairwise
from typing import Any, Self

import dask
import dask.array
import numpy as np
import scipy.sparse

from .foreign import is_a
from .form import Form
from .inputs import as_matrix, is_sparse, naming, require_real
from .matrix import Array, Matrix, spans
from .parts import DISTANT, RUN_BYTES, Parts, Work, joined

# How many results a task joins.
BRANCHES = 4


@dataclass(kw_only=True)
class Cluster(Parts):
    array: Any = field(repr=False)
    """In chunks of whole rows."""
    origin_taken: Array | None = None

    is_remote = True

    def fold[T](
        self,
        work: Work[T],
        join: Callable[[T, T], T],
        per_row: Array | None,
        advance: Callable[[int], object],
    ) -> T:
        # Wrapped, these enter the graph once instead of once for each task.
        work, join = (dask.delayed(partial(call), traverse=False) for call in (work, join))
        opener = self._opener()
        results = [
            dask.delayed(_work_on)(work, opener, chunks, rows.start, _share(per_row, rows))
            for rows, chunks in self._groups()
        ]
        while len(results) > 1:
            families = spans(0, len(results), BRANCHES)
            results = [dask.delayed(reduce)(join, results[family]) for family in families]
        result = results[0].compute()
        advance(self.shape[0])
        return result

    def sample(self, weights: Array | None) -> Matrix:
        row = 0 if weights is None else weights.argmax()
        rows, chunks = next(group for group in self._groups() if row < group[0].stop)
        task = dask.delayed(_work_on)(
            _sample, self._opener(), chunks, rows.start, _share(weights, rows)
        )
        return as_matrix(task.compute())

    def blocks(self, length: int) -> Iterator[Matrix]:
        """Brought here, which is for a caller who asked for them."""
        for rows, chunks in self._groups():
            yield self._opener()(dask.compute(*chunks), rows.start)

    def less(self, origin: Array) -> Self:
        return replace(self, dtype=np.dtype(self.result_dtype), origin_taken=origin)

    def require_finite(self, weights: Array | None = None) -> None:
        self.fold(lambda run, _, own: run.require_finite(own), lambda *_: None, weights, int)

    def map(self, function: Callable[[Matrix], Array], width: int | None) -> Any:
        """A lazy array of what `function` gives for each chunk: rows this wide, or numbers."""
        dtype, opener, tail = self.result_dtype, self._opener(), () if width is None else (width,)
        like = self.array._meta
        like = (like.data if self.device is not None else np.empty(0)) if is_sparse(like) else like
        meta = np.empty_like(like, dtype, shape=(0, *tail))

        def apply(chunk: Any, block_info: Any = None) -> Array:
            if not chunk.shape[0]:
                return meta
            return function(opener([chunk], block_info[0]["array-location"][0][0]))

        chunks, dropped = (self.array.chunks[0], *zip(tail)), None if tail else 1
        return self.array.map_blocks(apply, chunks=chunks, drop_axis=dropped, meta=meta)

    def _opener(self) -> Callable[[Any, int], Matrix]:
        return partial(_open, self.array.dtype, self.fill is not None, self.origin_taken)

    def _groups(self) -> Iterator[tuple[slice, list[Any]]]:
        """Runs of rows and their chunks. Those smaller than their result would be go together."""
        least = min(self.shape[1], RUN_BYTES // (8 * self.shape[1]))
        bounds = pairwise(accumulate(self.array.chunks[0], initial=0))
        start, held = 0, []
        for (low, high), chunk in zip(bounds, self.array.to_delayed()[:, 0], strict=True):
            held += [chunk] * (high > low)
            if held and (high - start >= least or high == self.shape[0]):
                yield slice(start, high), held
                start, held = high, []


def from_dask(X: Any, feature_axis: int | None) -> Cluster:
    if np.isnan(X.shape).any():
        X = X.copy().compute_chunk_sizes()
    form = Form.of(X.shape, feature_axis)
    require_real(X.dtype, "X")
    if not form.is_table:
        X = np.moveaxis(X, form.axis, -1)
        if X.ndim > 2 and max(X.numblocks[1:]) > 1:  # Each chunk must hold whole items.
            X = X.rechunk(("auto", *X.shape[1:]))
        X = X.reshape(-1, X.shape[-1])
    like, fill = X._meta, None
    if X.numblocks[1] > 1:
        X = X.rechunk({1: -1} if is_sparse(like) else {0: _height(X), 1: -1})
    if is_sparse(like):
        first = int(np.flatnonzero(X.chunks[0])[0])
        fill = dask.delayed(_fill)(X.to_delayed()[first, 0]).compute()
        like = np.empty(0) if scipy.sparse.issparse(like) else like.data
    device = like.device.id if is_a(like, "cupy", "ndarray") else None
    dtype = X.dtype if X.dtype != object else np.dtype(np.float64)
    kept = None if form.is_table else form
    return Cluster(X.shape, dtype, device=device, fill=fill, form=kept, fetch_cost=DISTANT, array=X)


def _height(X: Any) -> Any:
    """Row chunks as they are, unless whole rows would make them too large."""
    most = max(1, 4 * RUN_BYTES // (X.shape[1] * X.dtype.itemsize))
    return X.chunks[0] if max(X.chunks[0]) <= most else most


def _open(dtype: np.dtype, sparse: bool, origin: Array | None, chunks: Any, start: int) -> Matrix:
    with naming(f"the chunk of X at row {start}"):
        run = joined([as_matrix(chunk) for chunk in chunks])
    # A Dask array can be wrong about what its chunks are.
    dtype = run.dtype if dtype.kind == "O" else dtype
    run = replace(run, dtype=dtype) if sparse and run.fill is not None else run.dense(dtype)
    run = replace(run, first_row=start, members=())
    return run if origin is None else run.less(origin)


def _work_on[T](work: Work[T], opener: Any, chunks: Any, start: int, own: Array | None) -> T:
    return work(opener(chunks, start), start, own)


def _sample(run: Matrix, start: int, weights: Array | None) -> Any:
    return run.sample(weights).host_data()


def _fill(chunk: Any) -> float | None:
    return as_matrix(chunk).fill


def _share(per_row: Array | None, rows: slice) -> Array | None:
    return None if per_row is None else per_row[rows]
