"""Apply a model to data of any kind, a run of rows at a time."""

import sys
from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Literal, cast

import numpy as np

from . import backends, memory
from .model import Model
from .progress import Bar
from .sources import parts
from .sources.foreign import as_tensor, is_tensor
from .sources.form import Form
from .sources.inputs import as_host
from .sources.matrix import Array, Matrix, device_of, spans
from .sources.parts import Parts

if TYPE_CHECKING:
    from .sources.cluster import Cluster

Method = Literal["transform", "inverse_transform", "reconstruction_error", "log_likelihood"]


@dataclass(slots=True)
class RowFunction:
    """Something that a model gives for each row. It can travel to a cluster's workers."""

    model: Model
    method: Method
    backend: str

    @property
    def width(self) -> int | None:
        """The columns of its result, or None for a single number."""
        widths = {"transform": self.model.width, "inverse_transform": len(self.model.mean)}
        return widths.get(self.method)

    def __call__(self, matrix: Matrix) -> Array:
        backend = backends.choose_for_rows(self.backend, matrix.device)
        return backend.perform(partial(getattr(self.model, self.method), backend, matrix))

    def whole(self, source: Matrix, progress: bool) -> Array:
        """For all the rows, where they are and in their form."""
        table = self._of_parts(source, progress) if isinstance(source, Parts) else self(source)
        return self._in_form(table, source.form, 0)

    def batches(self, source: Matrix, bar: Bar) -> Iterator[Array]:
        """The same, in pieces along the first sample axis."""
        start = 0
        for table in self._each_run(source, bar):
            yield self._in_form(table, source.form, start)
            start += len(table)

    def joined(self, batches: Iterable[Array], feature_axis: int | None) -> Array:
        """Results for several batches, as one."""
        results, has_features = list(batches), self.width is not None
        if results[0].ndim == has_features:  # Each was a single sample.
            return _concatenated([result[None] for result in results], 0)
        axis = int(has_features and feature_axis in (0, -results[0].ndim))
        shapes = [(*result.shape[:axis], *result.shape[axis + 1 :]) for result in results]
        if odd := next((at for at, shape in enumerate(shapes) if shape != shapes[0]), 0):
            raise ValueError(
                f"The batches give results of shapes {tuple(results[0].shape)} and "
                f"{tuple(results[odd].shape)}, which do not make one array. Pass one batch at a "
                "time, or use transform_batches."
            )
        return _concatenated(results, axis)

    def _each_run(self, source: Matrix, bar: Bar) -> Iterator[Array]:
        """In runs of whole items that are short enough for the input and for the result."""
        unit = source.form.item_rows if source.form else 1
        for run in source.runs() if isinstance(source, Parts) else [source]:
            row_bytes = 8 * (self.width or 1) + run.copies * run.nbytes / run.shape[0]
            length = max(1, int(4 * parts.RUN_BYTES / row_bytes) // unit) * unit
            pieces: Iterable[Matrix] = [run]
            if run.shape[0] > length:
                members = run.members or [run]  # Errors can then name it.
                pieces = (m.rows(some) for m in members for some in spans(0, m.shape[0], length))
            for table in map(self, pieces):
                bar.advance(len(table))
                yield table

    def _of_parts(self, source: Parts, progress: bool) -> Array:
        if source.is_remote:  # The model may be changed before the result is computed.
            return cast("Cluster", source).map(deepcopy(self), self.width)
        rows, width = source.shape[0], self.width
        with Bar(progress) as bar:
            bar.start("rows", rows)
            if source.device is not None:
                return _concatenated(list(self._each_run(source, bar)), 0)
            memory.require_result(rows, width or 1, source.result_dtype, memory.host_bytes())
            out, start = np.empty(rows if width is None else (rows, width), source.result_dtype), 0
            for table in self._each_run(source, bar):
                out[start : start + len(table)] = as_host(table)
                start += len(table)
            return out

    def _in_form(self, table: Array, form: Form | None, start: int) -> Array:
        """The result for the rows from `start` on, as the kind of array that they came in."""
        if form is None:
            return table
        if not is_tensor(form.given):
            return form.shaped(table if form.given is None else as_host(table))
        result = as_tensor(form.shaped(table), form.given)
        if not (form.given.requires_grad and sys.modules["torch"].is_grad_enabled()):
            return result
        from .gradients import with_gradient

        return with_gradient(
            result, self.model, self.method, form, slice(start, start + len(table))
        )


def _concatenated(arrays: list[Array], axis: int) -> Array:
    """A tensor beside the first, if that is one; else on their card, if they are all on one."""
    if is_tensor(first := arrays[0]):
        tensors = [each if is_tensor(each) else as_tensor(each, first) for each in arrays]
        return sys.modules["torch"].cat(
            [t if t.device == first.device else t.to(first.device) for t in tensors], axis
        )
    if len({(is_tensor(array), str(array.device)) for array in arrays}) > 1:
        arrays = [as_host(array) for array in arrays]
    with device_of(arrays[0]):
        return np.concatenate(arrays, axis)
