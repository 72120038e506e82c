"""Check what a caller passes, and wrap it without copying."""

import reprlib
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from ..accuracy import SMALL, Floats
from .matrix import Array, Matrix, name_column, reject_missing


def as_matrix(X: Any) -> Matrix:
    """Wrap an array, nested list, DataFrame or SciPy sparse matrix."""
    if type(X) is np.ndarray:
        return _from_array(X)
    if _is_a(X, "cupy", "ndarray"):
        return _from_cupy(X)
    if sparse.issparse(X):
        return _from_sparse(X)
    if _is_a(X, "pandas", "DataFrame"):
        return _from_pandas(X)
    if _is_a(X, "polars", "DataFrame"):
        _require_table(X.shape)
        return _from_columns([column.to_numpy() for column in X], X.columns)
    if np.ma.is_masked(X) and X.ndim == 2:
        row, column = divmod(int(X.mask.argmax()), X.shape[1])
        reject_missing("a masked value (missing, like NaN)", row, column, None)
    return _from_array(_as_array(X))


def as_weights(sample_weight: Any, rows: int, relative: bool = False) -> Floats | None:
    """A finite, non-negative float64 for each row. Unless `relative`, they add up to over 1."""
    if sample_weight is None:
        return None
    try:
        given = np.ma.asarray(as_host(sample_weight))
        _require_real(given.dtype, "it")
        weights = np.ma.filled(given.astype(np.float64, copy=False), np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"sample_weight must hold one number for each row: {error}") from None
    if weights.ndim == 0:
        weights = np.full(rows, weights)
    if weights.shape != (rows,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}, but X has {rows} rows. "
            "Pass one weight for each row."
        )
    bad = ~((weights >= 0) & (weights < np.inf))
    if bad.any():
        raise ValueError(
            f"sample_weight is {weights[bad.argmax()]} at row {bad.argmax()}. Weights count "
            "repetitions, so each must be finite and not negative; use 0 to leave a row out."
        )
    if relative and weights.any():
        return weights / weights.max()
    with np.errstate(over="ignore"):
        total = weights.sum()
    if not 1 + 1e-9 < total < 1e100:  # Shares that add up to 1 may miss it by rounding.
        raise ValueError(
            f"sample_weight adds up to {total:g}, but weights count repetitions, so they must add "
            "up to more than 1 (and below 1e100), and cannot all be zero. Rescale them, for "
            "example to add up to the number of rows."
        )
    return weights


def as_host(value: Any) -> Any:
    """A CuPy array as NumPy's, and anything else as it is."""
    return value.get() if _is_a(value, "cupy", "ndarray") else value


def _is_a(value: Any, module: str, name: str) -> bool:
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
    _require_table(array.shape)
    numbers = _as_numbers(array, 0, names)
    return Matrix(
        array.shape, numbers.dtype, lambda rows, columns: numbers[rows, columns], names=names
    )


def _from_cupy(X: Any) -> Matrix:
    _require_table(X.shape)
    _require_real(X.dtype, "X")

    def piece(rows: Any, columns: slice) -> Array:
        with X.device:
            return X[rows, columns]

    return Matrix(X.shape, X.dtype, piece, device=X.device.id)


def _from_sparse(X: Any) -> Matrix:
    _require_table(X.shape)
    _require_real(X.dtype, "X")
    # Tall data is read a few rows at a time, and wide data a few columns at a time.
    X = X.tocsr() if X.shape[0] >= X.shape[1] else X.tocsc()
    return Matrix(X.shape, X.dtype, lambda rows, columns: X[rows, columns].toarray(), copies=True)


def _from_pandas(frame: Any) -> Matrix:
    _require_table(frame.shape)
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


def _require_table(shape: tuple[int, ...]) -> None:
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


def _require_real(dtype: np.dtype, what: str) -> None:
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
    _require_real(array.dtype, "X" if names is None else name_column(first_column, names))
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
