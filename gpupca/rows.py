"""Apply a model to data of any kind, a run of rows at a time."""

from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, cast

import numpy as np

from . import backends, memory
from .progress import Bar
from .sources import parts
from .sources.inputs import as_host
from .sources.matrix import Array, Matrix, device_of, spans
from .sources.parts import Parts

if TYPE_CHECKING:
    from .sources.cluster import Cluster


@dataclass(slots=True)
class RowFunction:
    """Something that a model gives for each row. It can travel to a cluster's workers."""

    method: Callable[[backends.Backend, Matrix], Array]
    backend: str
    width: int | None
    """The columns of its result, or None for a single number."""

    def __call__(self, matrix: Matrix) -> Array:
        backend = backends.choose_for_rows(self.backend, matrix.device)
        return backend.perform(partial(self.method, backend, matrix))

    def each_run(self, source: Matrix) -> Iterator[Array]:
        """In runs that are short enough for the input and for the result."""
        for run in source.runs() if isinstance(source, Parts) else [source]:
            row_bytes = 8 * (self.width or 1) + run.copies * run.nbytes / run.shape[0]
            length = max(1, int(4 * parts.RUN_BYTES / row_bytes))
            if run.shape[0] <= length:
                yield self(run)
                continue
            for member in run.members or [run]:  # Errors can then name it.
                yield from (self(member.rows(some)) for some in spans(0, member.shape[0], length))

    def whole(self, source: Matrix, progress: bool) -> Array:
        """For all the rows, where they are."""
        if not isinstance(source, Parts):
            return self(source)
        if source.is_remote:  # The model may be changed before the result is computed.
            return cast("Cluster", source).map(deepcopy(self), self.width)
        rows, results = source.shape[0], self.each_run(source)
        if source.device is not None:
            return concatenated(shown(results, progress, rows))
        self.require_room(rows, np.dtype(source.result_dtype).itemsize)
        shape = (rows,) if self.width is None else (rows, self.width)
        out, start = np.empty(shape, source.result_dtype), 0
        for result in shown(results, progress, rows):
            out[start : start + len(result)] = as_host(result)
            start += len(result)
        return out

    def require_room(self, rows: int, itemsize: int) -> None:
        memory.require(
            rows * (self.width or 1) * itemsize,
            memory.host_bytes(),
            f"A result of {rows:,} × {self.width or 1:,}",
            "Pass fewer rows at a time, or use transform_batches.",
        )


def shown(results: Iterable[Array], progress: bool, rows: int | None) -> Iterator[Array]:
    with Bar(progress) as bar:
        bar.start("rows", rows)
        for result in results:
            bar.advance(len(result))
            yield result


def concatenated(results: Iterable[Array]) -> Array:
    """On their card, if they are all on one."""
    arrays = list(results)
    if len({getattr(array.device, "id", None) for array in arrays}) > 1:
        arrays = [as_host(array) for array in arrays]
    with device_of(arrays[0]):
        return np.concatenate(arrays)
