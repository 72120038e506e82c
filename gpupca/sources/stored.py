"""Arrays on disk, read a run of rows at a time."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from .. import memory
from .form import Form, require_table
from .inputs import naming, require_real
from .matrix import Array, Matrix, lies_by_row, spans, wrap
from .parts import CACHED, DISTANT, Parts

PAGE_BYTES, LARGE_MEMMAP = 4096, 2**30


def stored(
    label: str,
    shape: tuple[int, ...],
    dtype: np.dtype,
    arrays: Callable[[int], Iterator[Array]],
    fetch_cost: float = DISTANT,
    names: Sequence[object] | None = None,
    form: Form | None = None,
) -> Parts:
    """From what gives the rows as `arrays` of about a given length."""
    with naming(label):
        require_table(shape if shape[:1] != (0,) else (1, *shape[1:]))  # One shard may be empty.
        require_real(dtype, "X")
        if dtype.kind not in "biuf" and dtype.name != "bfloat16":
            raise ValueError(f"PCA needs plain numbers, but X is {dtype}. Store it as floats.")

    def read(length: int) -> Iterator[Matrix]:
        start = 0
        with reading(label):
            for array in arrays(length):
                yield replace(wrap(array, None, names), label=label, first_row=start, form=form)
                start += len(array)
            if start != shape[0]:
                raise ValueError(f"it had {shape[0]:,} rows, and now has {start:,}")

    rows, columns = shape
    return Parts(
        (rows, columns),
        dtype,
        names=names,
        label=label,
        form=form,
        read=read,
        fetch_cost=fetch_cost,
    )


def single_part(get: Callable[[], Matrix]) -> Parts:
    matrix = get()
    return Parts(
        matrix.shape,
        matrix.dtype,
        names=matrix.names,
        fill=matrix.fill,
        label=matrix.label,
        read=lambda length: iter([get()]),
    )


def chunked(array: Any, feature_axis: int | None) -> Parts:
    """An h5py or Zarr array."""
    form = Form.of(array.shape or (), feature_axis)
    if form.axis == 0:
        raise ValueError(
            "X is read from disk along its first axis, so the features cannot lie along that. "
            "Pass X[:], which reads it all."
        )
    shape = math.prod(form.samples), array.shape[form.axis]

    def arrays(length: int) -> Iterator[Array]:
        for items in slices(array, max(1, length // form.item_rows)):
            yield np.moveaxis(items, form.axis, -1).reshape(-1, shape[1])

    return stored("X", shape, array.dtype, arrays, form=None if form.is_table else form)


def slices(array: Any, length: int) -> Iterator[Array]:
    """Whole chunks of an h5py or Zarr array, so that each is decoded once, unless too long."""
    unit = (array.chunks or (1,))[0]
    if unit * math.prod(array.shape[1:]) * array.dtype.itemsize < memory.host_bytes() / 16:
        length = max(1, length // unit) * unit
    return (array[rows] for rows in spans(0, array.shape[0], length))


def mapped(
    path: os.PathLike[str],
    offset: int,
    shape: tuple[int, ...],
    dtype: np.dtype,
    by_row: bool = True,
) -> Parts:
    """An array that lies in a file as it would in memory. Only the runs in use stay mapped."""
    size = int(np.prod(shape, dtype=object)) * dtype.itemsize

    def require_whole() -> None:
        if (found := os.path.getsize(path)) < offset + size:
            raise ValueError(f"it is cut short, with {found:,} of {offset + size:,} bytes")

    def run(rows: slice) -> Array:
        require_whole()
        if not by_row:
            return np.memmap(path, dtype, "r", offset, shape, "F")[rows]
        start = offset + rows.start * shape[1] * dtype.itemsize
        return np.memmap(path, dtype, "r", start, (rows.stop - rows.start, shape[1]))

    def arrays(length: int) -> Iterator[Array]:
        return (_touched(run(rows)) for rows in spans(0, shape[0], length))

    parts = stored(str(path), shape, dtype, arrays, CACHED)
    with reading(str(path)):
        require_whole()
    return parts


def is_large_memmap(X: Any) -> bool:
    """Whether X is better read in order than wherever the passes would reach."""
    if not (isinstance(X, np.memmap) and X.ndim == 2 and lies_by_row(X)):
        return False
    return X.nbytes > memory.host_bytes() / 2 or (
        X.nbytes > LARGE_MEMMAP and X.shape[0] >= X.shape[1]
    )


def from_memmap(X: Array) -> Parts:
    def arrays(length: int) -> Iterator[Array]:
        return (_touched(X[rows]) for rows in spans(0, len(X), length))

    return stored("X", X.shape, X.dtype, arrays, CACHED)


@contextmanager
def reading(label: str) -> Iterator[None]:
    """Name the file in whatever its library raises."""
    try:
        yield
    except (FileNotFoundError, ImportError, MemoryError, PermissionError):
        raise
    except Exception as error:
        raise ValueError(f"{label} cannot be read: {error}") from error


def _touched(array: Array) -> Array:
    """Looking at each page has the system read it now."""
    array = np.asarray(array)
    down, across = (max(1, PAGE_BYTES // max(abs(stride), 1)) for stride in array.strides)
    array[::down, ::across].copy()
    return array
