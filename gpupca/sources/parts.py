"""Data that comes in consecutive runs of rows, and can be gone through any number of times."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy.sparse

from .. import memory
from .matrix import Array, Matrix, numbered, result_dtype_of
from .stack import gathered

type Work[T] = Callable[[Matrix, int, Array | None], T]
"""Takes some consecutive rows, the number of the first, and their share of a value for each row."""

# A run has about this many bytes, or for wide data up to eight times as many.
RUN_BYTES = 2**26
SAMPLED_RUN = 1024
# What reading a byte costs, in the plan's multiply-adds: from the page cache, and from further off.
CACHED, DISTANT = 2, 100


@dataclass(kw_only=True)
class Parts(Matrix):
    """Has no pieces: it is read through `fold` or `runs`."""

    read: Callable[[int], Iterator[Matrix]] = lambda length: iter(())
    """Gives the `blocks`."""
    fetch_cost: float = 0

    def blocks(self, length: int) -> Iterator[Matrix]:
        return self.read(length)

    def runs(self) -> Iterator[Matrix]:
        """The rows in runs of a size worth working on, each read while the last is in use."""
        rows, columns = self.shape
        row_bytes = max(self.nbytes / rows, 1)
        # A run must repay the columns × columns matrix that it yields.
        size = np.clip(8 * columns * row_bytes, RUN_BYTES, 8 * RUN_BYTES)
        length = max(1, int(min(size, memory.host_bytes() / 16) / row_bytes))
        runs = gathered(self.blocks(length), length)
        return _read_ahead(runs) if self.fetch_cost and rows > length else runs

    def fold[T](
        self,
        work: Work[T],
        join: Callable[[T, T], T],
        per_row: Array | None,
        advance: Callable[[int], object],
    ) -> T:
        """Do `work` on each run, tell `advance` its length, and join the results."""
        results: list[T] = []
        for run, start, own in numbered(self.runs(), per_row):
            results.append(work(run, start, own))
            if len(results) == 2:
                results = [join(*results)]
            advance(run.shape[0])
        return results[0]

    def sample(self, weights: Array | None) -> Matrix:
        length = max(4, min(SAMPLED_RUN, 2**22 // self.shape[1]))
        runs = numbered(gathered(self.blocks(length), length), weights)
        least = 0 if weights is None else weights.mean() / 2
        return next(run.sample(own) for run, _, own in runs if own is None or own.max() >= least)

    def copy(self) -> Matrix:
        return joined([run.copy() for run in self.runs()])

    def host_data(self) -> Any:
        if self.fill is None:
            return np.concatenate([run.host_data() for run in self.runs()])
        return scipy.sparse.vstack([run.host_data() for run in self.runs()], "csr")

    def less(self, origin: Array) -> Self:
        def read(length: int) -> Iterator[Matrix]:
            return (block.less(origin) for block in self.read(length))

        return replace(self, dtype=np.dtype(self.result_dtype), read=read)

    def largest(self) -> float:
        return float(np.max([run.largest() for run in self.runs()]))

    def require_finite(self, weights: Array | None = None) -> None:
        for block, _, own in numbered(self.blocks(max(1, 2**22 // self.shape[1])), weights):
            block.require_finite(own)


def chained(parts: Sequence[Matrix]) -> Parts:
    """One after another. They must have the same columns."""
    named = next((part for part in parts if part.names is not None), parts[0])
    for part in parts:
        require_like(part, named.shape[1], named.names, named.label)
    dtypes = {part.dtype for part in parts}
    singles = all(result_dtype_of(dtype) is np.float32 for dtype in dtypes)
    dtype = dtypes.pop() if len(dtypes) == 1 else np.dtype(np.float32 if singles else np.float64)
    shape = sum(part.shape[0] for part in parts), parts[0].shape[1]
    fill = None
    if all(part.fill is not None for part in parts):
        fill = sum(part.size * (part.fill or 0) for part in parts) / (shape[0] * shape[1])
    devices = {part.device for part in parts}

    def read(length: int) -> Iterator[Matrix]:
        for block in (block for part in parts for block in part.blocks(length)):
            yield block.dense(dtype) if fill is None else replace(block, dtype=dtype)

    return Parts(
        shape,
        dtype,
        device=devices.pop() if len(devices) == 1 else None,
        names=named.names,
        fill=fill,
        read=read,
        fetch_cost=max(part.fetch_cost if isinstance(part, Parts) else 0 for part in parts),
    )


def joined(parts: Sequence[Matrix]) -> Matrix:
    """Matrices that are at hand, as one that has pieces if their kinds allow."""
    if len(parts) == 1:
        return parts[0]
    whole = chained(parts)
    runs = list(gathered(whole.blocks(whole.shape[0]), whole.shape[0]))
    return runs[0] if len(runs) == 1 else whole


def require_like(part: Matrix, width: int, names: Sequence[object] | None, other: str) -> None:
    """Raise unless `part` has the columns that `other` has."""
    if part.shape[1] != width:
        raise ValueError(
            f"{part.label} has {part.shape[1]} columns, but {other} has {width}. All rows must "
            "have the same columns; of an (x, y) pair, pass x."
        )
    if part.names is not None and names is not None and list(part.names) != list(names):
        at = next(at for at, name in enumerate(names) if name != part.names[at])
        raise ValueError(
            f"Column {at} of {part.label} is {part.names[at]!r}, but that of {other} is "
            f"{names[at]!r}. Pass the same columns in the same order."
        )


def _read_ahead(runs: Iterator[Matrix]) -> Iterator[Matrix]:
    with ThreadPoolExecutor(1, thread_name_prefix="gpupca-reader") as reader:
        coming = reader.submit(next, runs, None)
        while (run := coming.result()) is not None:
            coming = reader.submit(next, runs, None)
            yield run
