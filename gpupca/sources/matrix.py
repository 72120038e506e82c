"""A caller's data, left where it lies."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

Array = Any  # NumPy's or CuPy's.

EVERY = slice(None)
_SINGLE = frozenset(["float32", "float16", "bfloat16"])


@dataclass(slots=True)
class Matrix:
    """Samples by features."""

    shape: tuple[int, int]
    dtype: np.dtype
    piece: Callable[[Any, slice], Array]
    """Some rows (a slice or indices) and columns, as an array."""
    copies: bool = False
    """Whether a piece takes memory of its own."""
    device: int | None = None
    """The GPU that holds it."""
    names: Sequence[object] | None = None

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def result_dtype(self) -> type[np.floating]:
        """float32 for float32 and half precision, float64 for all else."""
        return np.float32 if self.dtype.type.__name__ in _SINGLE else np.float64

    @property
    def has_long_integers(self) -> bool:
        return self.dtype.kind in "iu" and self.dtype.itemsize == 8

    def host_piece(self, rows: Any, columns: slice = EVERY) -> Array:
        piece = self.piece(rows, columns)
        return piece if self.device is None else piece.get()

    def less(self, origin: Array) -> "Matrix":
        """These 64-bit integers minus a row of floats, without first rounding them to floats."""

        def piece(rows: Any, columns: slice) -> Array:
            whole = self.host_piece(rows, columns)
            low = whole % 2048  # What is left has at most 53 bits.
            return ((whole - low) - origin[columns]) + low

        return Matrix(self.shape, np.dtype(np.float64), piece, copies=True, names=self.names)

    def require_finite(self, weights: Array | None = None) -> None:
        """Raise for the first NaN or infinity in a row that has weight."""
        for rows in spans(0, self.shape[0], max(1, 2**20 // self.shape[1])):
            piece = self.host_piece(rows)
            bad = ~np.isfinite(piece)
            if weights is not None:
                bad &= weights[rows, None] > 0
            if bad.any():
                row, column = np.unravel_index(bad.argmax(), bad.shape)
                what = "NaN" if np.isnan(piece[row, column]) else "infinity"
                reject_missing(what, rows.start + int(row), int(column), self.names)


def exact_origin(typical: Array) -> Array:
    """What to take off a row's integers where they pass float64's 53 bits, as nanoseconds do."""
    typical = typical.astype(np.float64)
    return np.where(np.abs(typical) > 2**52, typical, 0)


def spans(start: int, stop: int, length: int) -> Iterator[slice]:
    """Consecutive slices of at most `length`."""
    return (slice(at, min(at + length, stop)) for at in range(start, stop, length))


def lies_by_row(array: Array) -> bool:
    """Whether a row's entries are closer in memory than a column's."""
    return abs(array.strides[1]) <= abs(array.strides[0])


def name_column(column: int, names: Sequence[object] | None) -> str:
    return f"column {column}" + ("" if names is None else f" ({names[column]!r})")


def reject_missing(what: str, row: int, column: int, names: Sequence[object] | None) -> NoReturn:
    raise ValueError(
        f"X contains {what} at row {row}, {name_column(column, names)}, counting from 0. PCA needs "
        "a finite number in every cell: drop such rows, or fill in missing values, for example "
        "with sklearn.impute.SimpleImputer."
    )
