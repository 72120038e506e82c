"""Tell what kind of data a caller passed, and whether it can be read more than once."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from typing import Any

import numpy as np

from . import stored
from .files import Shards
from .inputs import as_matrix, is_a, naming, require_table
from .matrix import Matrix
from .parts import chained


def is_one_shot(X: Any) -> bool:
    """Whether X is batches that may be gone, or different, the second time."""
    if type(X) is np.ndarray or hasattr(X, "shape") or hasattr(X, "__array__"):
        return False
    return isinstance(X, Iterable) and not isinstance(X, Sequence | Mapping | Set)


def is_frame(X: Any) -> bool:
    return is_a(X, "pandas", "DataFrame") or is_a(X, "polars", "DataFrame")


def has_no_rows(batch: Any) -> bool:
    return _is_table(batch) and isinstance(batch.shape[0], int) and batch.shape[0] == 0


def as_source(X: Any) -> Matrix:
    """Anything that can be read again."""
    if type(X) is np.ndarray:
        return as_matrix(X)
    if is_a(X, "dask.array", "Array"):
        from .cluster import from_dask

        return from_dask(X)
    return _as_parts(X)


def each_batch(batches: Iterable[Any]) -> Iterator[tuple[str, Any]]:
    """The batches that have rows, with what errors should call them."""
    found = False
    for number, batch in enumerate(batches):
        batch = _samples_of(batch)
        if not has_no_rows(batch):
            found = True
            yield f"batch {number}", batch
    if not found:
        raise ValueError("X gave no rows. An iterator can be gone through only once.")


def _is_table(value: Any) -> bool:
    return len(getattr(value, "shape", None) or ()) == 2


def _samples_of(batch: Any) -> Any:
    """Of an (x, y) batch, x."""
    is_pair = isinstance(batch, list | tuple) and batch and _is_table(batch[0])
    return batch[0] if is_pair else batch


def _as_parts(X: Any) -> Matrix:
    if isinstance(X, Shards):
        return X.matrix
    first = X[0] if isinstance(X, Sequence) and len(X) else X
    if isinstance(X, Mapping) and not _is_table(X):
        raise TypeError(f"X is a {type(X).__name__}. Pass the array in it that holds the rows.")
    if isinstance(first, str | os.PathLike):
        raise TypeError(
            f"X is a {type(X).__name__}. Pass a 2D array or, for files, gpupca.read(X)."
        )
    if is_a(X, "h5py", "Dataset") or is_a(X, "zarr", "Array"):
        require_table(X.shape or ())
        return stored.chunked("X", X)
    if stored.is_large_memmap(X):
        return stored.from_memmap(X)
    if first is not X and _is_table(_samples_of(first)):
        return chained([_labelled(label, batch) for label, batch in each_batch(X)])
    return as_matrix(X)


def _labelled(label: str, batch: Any) -> Matrix:
    with naming(label):
        if is_a(batch, "dask.array", "Array"):
            raise TypeError("X is a list of Dask arrays. Join them with dask.array.concatenate.")
        return replace(_as_parts(batch), label=label)
