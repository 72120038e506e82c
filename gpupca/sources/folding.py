"""An array with any number of sample axes, read as a table without a whole copy."""

import math
from typing import Any

import numpy as np

from .matrix import Array, Matrix, device_of, lies_by_row, wrap


def as_table(array: Array, axis: int, device: int | None) -> Matrix:
    """With the features along `axis`. Pieces are views wherever the strides allow."""
    with device_of(array):
        array = _merged(np.moveaxis(array, axis, -1))
    if array.ndim == 2:
        return wrap(array, device)
    shape = math.prod(array.shape[:-1]), array.shape[-1]

    def piece(rows: Any, columns: slice) -> Array:
        with device_of(array):
            chosen = array[..., columns]
            if isinstance(rows, slice):
                return _run(chosen, *rows.indices(shape[0])[:2])
            return chosen[np.unravel_index(rows, array.shape[:-1])]

    return Matrix(shape, array.dtype, piece, copies=True, device=device)


def _merged(array: Array) -> Array:
    """A view with as few sample axes as possible."""
    lengths, step = [1], None
    for length, stride in zip(array.shape[:-1], array.strides, strict=False):
        if length > 1:
            lengths.append(length * (lengths.pop() if step in (None, length * stride) else 1))
            step = stride
    return array.reshape(*lengths, array.shape[-1])


def _run(array: Array, start: int, stop: int) -> Array:
    if array.ndim == 2:
        return array[start:stop]
    inner = math.prod(array.shape[1:-1])
    item, offset = divmod(start, inner)
    if stop - start <= inner - offset:
        return _run(array[item], offset, offset + stop - start)
    # In the data's own order, copying moves whole lines at a time.
    order: Any = "C" if lies_by_row(array[(0,) * (array.ndim - 2)]) else "F"
    out = np.empty_like(array, order=order, shape=(stop - start, array.shape[-1]))
    head = -offset % inner
    whole = (len(out) - head) // inner
    first, tail = item + (head > 0), head + whole * inner
    if head:
        out[:head] = _run(array[item], offset, inner)
    out[head:tail].reshape(whole, *array.shape[1:])[...] = array[first : first + whole]
    if tail < len(out):
        out[tail:] = _run(array[first + whole], 0, len(out) - tail)
    return out
