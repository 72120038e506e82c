"""Check an array or table that is in memory, and wrap it without copying."""

import reprlib
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import scipy.sparse

from ..accuracy import SMALL
from .matrix import Array, Matrix, name_column, reject_missing, wrap
from .sparse import Sparse


def as_matrix(X: Any) -> Matrix:
    """Wrap an array, nested list, DataFrame or sparse matrix."""
    if type(X) is np.ndarray:
        return _from_array(X)
    if is_a(X, "cupy", "ndarray"):
        require_table(X.shape)
        require_real(X.dtype, "X")
        return wrap(X, X.device.id)
    if is_sparse(X):
        require_table(X.shape)
        require_real(X.dtype, "X")
        return Sparse.of(X.to_scipy_sparse() if is_a(X, "sparse", "SparseArray") else X)
    if is_a(X, "pandas", "DataFrame"):
        return _from_pandas(X)
    if is_a(X, "polars", "DataFrame"):
        require_table(X.shape)
        return _from_columns([column.to_numpy() for column in X], X.columns)
    if np.ma.is_masked(X) and X.ndim == 2:
        row, column = divmod(int(X.mask.argmax()), X.shape[1])
        reject_missing("a masked value (missing, like NaN)", row, column, None)
    return _from_array(_as_array(X))


def as_host(value: Any) -> Any:
    """A CuPy array as NumPy's, and anything else as it is."""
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


def is_a(value: Any, module: str, name: str) -> bool:
    """isinstance for an optional library, which cannot have made `value` unless it is imported."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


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


def _from_pandas(frame: Any) -> Matrix:
    require_table(frame.shape)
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


def require_table(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        advice = (
            "X.reshape(len(X), -1) makes each X[i] a sample, and X.reshape(-1, X.shape[-1]) makes "
            "the last axis the features"
            if len(shape) > 2
            else "X.reshape(-1, 1) is a single feature, and X.reshape(1, -1) a single sample"
        )
        raise ValueError(
            f"Expected 2D array, got {len(shape)}D array of shape {shape}. Reshape your data to "
            f"samples by features: {advice}."
        )
    if 0 in shape:
        raise ValueError(
            f"X is empty: it has 0 {'feature' if shape[0] else 'sample'}(s) (shape={shape}) while "
            "a minimum of 1 is required. Check the step that selected its rows and columns."
        )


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


def _as_numbers(array: Array, first_column: int, names: Sequence[object] | None) -> Array:
    if array.dtype.kind in "biuf" or array.dtype.name == "bfloat16":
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
