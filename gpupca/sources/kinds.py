"""Tell what kind of data a caller passed, and whether it can be read more than once."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from typing import Any

import numpy as np

from . import stored
from .files import Shards
from .foreign import is_a, is_foreign
from .form import Form, require_features_last
from .inputs import as_matrix, naming
from .matrix import Matrix
from .parts import chained


def is_one_shot(X: Any) -> bool:
    """Whether X is batches that may be gone, or different, the second time."""
    if type(X) is np.ndarray or is_foreign(X) or hasattr(X, "shape") or hasattr(X, "__array__"):
        return False
    return isinstance(X, Iterable) and not isinstance(X, Sequence | Mapping | Set)


def first_batch(X: Any) -> Any:
    """Of a list of batches, or None for anything else."""
    first = _samples_of(X[0]) if isinstance(X, Sequence) and len(X) else None
    return first if _is_batch(first) else None


def is_frame(X: Any) -> bool:
    return is_a(X, "pandas", "DataFrame") or is_a(X, "polars", "DataFrame")


def width_if_empty(batch: Any, feature_axis: int | None) -> int | None:
    """How many features a batch without samples has."""
    shape = list(_shape(batch))
    if feature_axis is None:
        return shape[1] if len(shape) == 2 and shape[0] == 0 else None
    width = shape.pop(feature_axis) if -len(shape) <= feature_axis < len(shape) else None
    return width if 0 in shape else None


def without_labels(X: Any) -> Any:
    """Of a lone (x, y) batch, x. Items that could all be batches stay a list of batches."""
    if not (isinstance(X, list | tuple) and len(X) > 1 and len(shape := _shape(X[0])) > 1):
        return X

    def labels(y: Any) -> bool:
        if own := _shape(y):
            return own[0] == shape[0] and (len(own) < len(shape) or own[1:] == (1,) != shape[1:])
        if isinstance(y, Sequence) and len(y) == shape[0] > 0:
            return not (_shape(y[0]) or isinstance(y[0], list | tuple))
        return isinstance(y, Mapping)

    return X[0] if all(map(labels, X[1:])) else X


def lone_batch(X: Any) -> Any:
    """Where one batch is expected, a pair of one length is an (x, y), unless y could be rows."""
    if isinstance(X, list | tuple) and len(X) == 2 and _is_batch(X[0]) and _is_batch(X[1]):
        if _shape(X[0]) == _shape(X[1]):
            raise ValueError(
                f"X is two arrays of shape {_shape(X[0])}, which could be an (x, y) pair or two "
                "batches. Pass x alone, or one batch at a time."
            )
        if _shape(X[0])[0] == _shape(X[1])[0] and len(_shape(X[0])) == 2:
            return X[0]
    return without_labels(X)


def as_source(X: Any, feature_axis: int | None = None) -> Matrix:
    """Anything that can be read again."""
    if type(X) is np.ndarray or is_foreign(X):
        return as_matrix(X, feature_axis)
    if is_a(X, "dask.array", "Array"):
        from .cluster import from_dask

        return from_dask(X, feature_axis)
    if isinstance(X, Shards):
        require_features_last(X.shape, feature_axis, "read from files")
        return X.matrix
    if is_a(X, "h5py", "Dataset") or is_a(X, "zarr", "Array"):
        return stored.chunked(X, feature_axis)
    if stored.is_large_memmap(X) and feature_axis in (None, 1, -1):
        return stored.from_memmap(X)
    if first_batch(X) is not None:
        parts = [_labelled(*each, feature_axis) for each in each_batch(X, feature_axis)]
        return replace(chained(parts), form=Form.chained([part.form for part in parts]))
    _refuse_containers(X)
    return as_matrix(X, feature_axis)


def each_batch(batches: Iterable[Any], feature_axis: int | None) -> Iterator[tuple[str, Any]]:
    """The batches that have rows, with what errors should call them."""
    found = False
    for number, batch in enumerate(batches):
        batch = _samples_of(batch)
        if width_if_empty(batch, feature_axis) is None:
            found = True
            yield f"batch {number}", batch
    if not found:
        raise ValueError("X gave no rows. An iterator can be gone through only once.")


def _shape(value: Any) -> tuple[int, ...]:
    if is_a(value, "torch", "Tensor") and value.is_nested:  # Asking would raise.
        return ()
    return tuple(getattr(value, "shape", None) or ())


def _is_batch(value: Any) -> bool:
    return len(_shape(value)) > 1


def _samples_of(batch: Any) -> Any:
    """Of an (x, y) batch, x."""
    if not (isinstance(batch, list | tuple) and batch and _is_batch(batch[0])):
        return batch
    length, *others = _shape(batch[0])
    if any(list(_shape(item)[1:]) == others and _shape(item)[0] != length for item in batch[1:]):
        raise ValueError(
            "A batch is a list of arrays of different lengths, but only an array or an (x, y) pair "
            "can be one. Concatenate them, or pass each as a batch."
        )
    return batch[0]


def _refuse_containers(X: Any) -> None:
    kind, first = type(X).__name__, X[0] if isinstance(X, Sequence) and len(X) else X
    if isinstance(X, Mapping) and not _is_batch(X):
        raise TypeError(f"X is a {kind}. Pass the array in it that holds the rows.")
    if isinstance(first, str | os.PathLike):
        raise TypeError(f"X is a {kind}. Pass a 2D array or, for files, gpupca.read(X).")
    if is_a(X, "torch.utils.data", "Dataset"):
        raise TypeError(f"X is a {kind}. Pass a DataLoader over it.")


def _labelled(label: str, batch: Any, feature_axis: int | None) -> Matrix:
    with naming(label):
        if is_a(batch, "dask.array", "Array"):
            raise TypeError("X is a list of Dask arrays. Join them with dask.array.concatenate.")
        return replace(as_source(batch, feature_axis), label=label)
