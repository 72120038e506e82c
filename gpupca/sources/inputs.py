"""Check an array or table that is in memory, and wrap it without copying."""

import reprlib
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import scipy.sparse

from ..accuracy import SMALL
from .folding import as_table
from .foreign import is_a, is_foreign, is_tensor, shared
from .form import Form, require_features_last, require_table
from .matrix import Array, Matrix, name_column, name_place, reject_missing, wrap
from .sparse import Sparse


def as_matrix(X: Any, feature_axis: int | None = None) -> Matrix:
    """Wrap an array, tensor, nested list, DataFrame or sparse matrix."""
    if type(X) is np.ndarray:
        return _from_array(X) if feature_axis is None else _along(X, feature_axis, None)
    if isinstance(X, list | tuple) and X and all(map(is_tensor, X)):
        X = sys.modules["torch"].stack(X)
    if is_foreign(X):
        matrix = as_matrix(array := shared(X), feature_axis)
        matrix.form = Form.of(array.shape, feature_axis, X)
        return matrix
    if is_a(X, "cupy", "ndarray"):
        require_real(X.dtype, "X")
        if feature_axis is not None:
            return _along(X, feature_axis, X.device.id)
        require_table(X.shape)
        return wrap(X, X.device.id)
    if is_sparse(X):
        require_features_last(X.shape, feature_axis, "sparse")
        require_real(X.dtype, "X")
        return Sparse.of(X.to_scipy_sparse() if is_a(X, "sparse", "SparseArray") else X)
    if is_a(X, "pandas", "DataFrame"):
        require_features_last(X.shape, feature_axis, "a DataFrame")
        return _from_pandas(X)
    if is_a(X, "polars", "DataFrame"):
        require_features_last(X.shape, feature_axis, "a DataFrame")
        return _from_columns([column.to_numpy() for column in X], X.columns)
    if np.ma.is_masked(X):
        place = tuple(int(at) for at in np.unravel_index(X.mask.argmax(), X.shape))
        is_table = Form.of(X.shape, feature_axis).is_table
        reject_missing("a masked value (missing, like NaN)", name_place(place, None, is_table))
    return as_matrix(_as_array(X), feature_axis)


def as_host(value: Any) -> Any:
    """A CuPy array or a tensor as NumPy's, and anything else as it is."""
    value = shared(value) if is_foreign(value) else value
    return value.get() if is_a(value, "cupy", "ndarray") else value


def is_sparse(X: Any) -> bool:
    """Whether X is SciPy's, CuPy's or PyData's sparse array."""
    on_card = sys.modules.get("cupyx.scipy.sparse")
    if scipy.sparse.issparse(X) or (on_card is not None and on_card.issparse(X)):
        return True
    return is_a(X, "sparse", "SparseArray")


@contextmanager
def naming(label: str) -> Iterator[None]:
    """Say in any complaint about data which batch or file it is about."""
    try:
        yield
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"In {label}: {error}") from error.__cause__


def _as_array(X: Any) -> Array:
    try:
        array = np.asarray(X)
    except ValueError:
        lengths = [len(row) if hasattr(row, "__len__") else 1 for row in X]
        row = next((row for row, length in enumerate(lengths) if length != lengths[0]), None)
        if row is None:
            raise
        raise ValueError(
            f"X is ragged: row {row} has {lengths[row]} values, but row 0 has {lengths[0]}. "
            "Give every row the same length."
        ) from None
    if array.ndim == 0 and array.dtype.kind in "OUS":
        raise TypeError(f"X is a {type(X).__name__}. Pass a 2D array, DataFrame or list of rows.")
    return array


def _from_array(array: Array, names: Sequence[object] | None = None) -> Matrix:
    require_table(array.shape)
    return wrap(_as_numbers(array, 0, names), None, names)


def _along(array: Array, feature_axis: int, device: int | None) -> Matrix:
    form = Form.of(array.shape, feature_axis)
    matrix = as_table(array, form.axis, device)
    if not _are_numbers(array.dtype):
        matrix = _from_array(matrix.host_data())
    matrix.form = None if form.is_table else form
    return matrix


def _from_pandas(frame: Any) -> Matrix:
    names, dtypes = frame.columns.tolist(), set(frame.dtypes)
    if len(dtypes) == 1 and all(isinstance(d, np.dtype) and d.kind in "biuf" for d in dtypes):
        top = frame.iloc[:1]
        if frame.size <= SMALL or np.may_share_memory(top.to_numpy(), top.to_numpy()):
            return _from_array(frame.to_numpy(), names)
    return _from_columns([_from_series(column) for _, column in frame.items()], names)


def _from_series(series: Any) -> Array:
    values = series.to_numpy()
    return np.where(series.isna(), np.nan, values) if values.dtype == object else values


def _from_columns(columns: list[Array], names: Sequence[object]) -> Matrix:
    for at, column in enumerate(columns):
        if column.ndim > 1:
            raise ValueError(
                f"X has several values in each cell of {name_column(at, names)}. Give each value a "
                "column of its own, or pass that column's to_numpy()."
            )
    columns = [_as_numbers(column[:, None], at, names)[:, 0] for at, column in enumerate(columns)]
    dtype = np.result_type(*{column.dtype for column in columns})

    def piece(rows: Any, which: slice) -> Array:
        return np.array([column[rows] for column in columns[which]], dtype).T

    return Matrix((len(columns[0]), len(columns)), dtype, piece, copies=True, names=names)


def require_real(dtype: np.dtype, what: str) -> None:
    if dtype.kind == "c":
        raise ValueError(
            f"Complex data not supported, and {what} is {dtype}. Pass the magnitudes, or the real "
            "and imaginary parts as separate columns."
        )
    if dtype.kind in "mM" or dtype.names:
        raise ValueError(
            f"PCA needs plain numbers, but {what} is {dtype}. Convert it to numbers or drop it."
        )


def _are_numbers(dtype: np.dtype) -> bool:
    return dtype.kind in "biuf" or dtype.name == "bfloat16"


def _as_numbers(array: Array, first_column: int, names: Sequence[object] | None) -> Array:
    if _are_numbers(array.dtype):
        return array
    require_real(array.dtype, "X" if names is None else name_column(first_column, names))
    try:
        return array.astype(np.float64)
    except (OverflowError, TypeError, ValueError):
        for row, cells in enumerate(array):
            for column, cell in enumerate(cells.tolist(), first_column):
                try:
                    np.float64(cell).item()
                except (OverflowError, TypeError, ValueError) as error:
                    raise (TypeError if isinstance(error, TypeError) else ValueError)(
                        f"X contains {reprlib.repr(cell)} at row {row}, "
                        f"{name_column(column, names)}, counting from 0, which is not a number "
                        f"({error}). Correct the cell, or encode or drop the column."
                    ) from None
        raise
