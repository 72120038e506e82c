"""A caller's data, left where it lies."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, NoReturn, Self

import numpy as np

from ..accuracy import SMALL
from .form import Form

Array = Any  # NumPy's or CuPy's.

EVERY = slice(None)
SAMPLE_ROWS = 256
_SINGLE = frozenset(["float32", "float16", "bfloat16"])


def _out_of_reach(rows: Any, columns: slice) -> NoReturn:
    raise AssertionError("these rows are not at hand")


@dataclass
class Matrix:
    """Samples by features."""

    shape: tuple[int, int]
    dtype: np.dtype
    piece: Callable[[Any, slice], Array] = _out_of_reach
    """Some rows (a slice or rising indices) and columns, as an array."""
    copies: bool = False
    """Whether a piece takes memory of its own."""
    device: int | None = None
    """The GPU that holds it."""
    names: Sequence[object] | None = None
    fill: float | None = None
    """The share of its entries that are stored, if it is sparse."""
    label: str = "X"
    """What errors call the array or file that it comes from."""
    first_row: int = 0
    """Where it starts in that."""
    members: tuple["Matrix", ...] = ()
    """What it was stacked from, for errors to name."""
    form: Form | None = None
    """Of the whole that it comes from, if that is a tensor or not a table."""

    is_remote = False
    """Whether it is worked on in other processes."""

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def nbytes(self) -> float:
        itemsize = self.dtype.itemsize
        return self.size * (itemsize if self.fill is None else self.fill * (itemsize + 4))

    @property
    def result_dtype(self) -> type[np.floating]:
        return result_dtype_of(self.dtype)

    @property
    def has_long_integers(self) -> bool:
        return self.dtype.kind in "iu" and self.dtype.itemsize == 8

    def host_piece(self, rows: Any, columns: slice = EVERY) -> Array:
        piece = self.piece(rows, columns)
        return piece if self.device is None else piece.get()

    def blocks(self, length: int) -> Iterator["Matrix"]:
        """All the rows, in runs that are at hand. Those that must be read are about this long."""
        yield self

    def sample(self, weights: Array | None) -> "Matrix":
        """A few typical rows, on the host."""
        count = min(SAMPLE_ROWS, max(4, 2**18 // self.shape[1]))
        count = count if self.size > SMALL else min(count, 16)  # Float64 needs only a rough mean.
        return wrap(self.host_piece(spread_rows(self.shape[0], count, weights)))

    def rows(self, some: slice) -> "Matrix":
        """A run of its rows."""
        part = wrap(self.piece(some, EVERY), self.device, self.names)
        return replace(
            part, label=self.label, first_row=self.first_row + some.start, form=self.form
        )

    def copy(self) -> "Matrix":
        """In memory of its own, on the same device."""
        whole = self.piece(EVERY, EVERY)
        is_own = isinstance(whole, np.ndarray) and whole.base is None
        with device_of(whole):
            return wrap(whole if is_own else whole.copy("K"), self.device)

    def host_data(self) -> Any:
        """All of it, as NumPy's or SciPy's array."""
        return self.host_piece(EVERY)

    def dense(self, dtype: np.dtype) -> "Matrix":
        """To be read as a dense matrix of this dtype."""
        if self.dtype == dtype and self.fill is None:
            return self

        def piece(rows: Any, columns: slice) -> Array:
            stored = self.piece(rows, columns)
            with device_of(stored):
                return stored.astype(dtype, copy=False)

        place = self.label, self.first_row, self.members, self.form
        return Matrix(self.shape, dtype, piece, True, self.device, self.names, None, *place)

    def origin(self) -> Array | None:
        """For a sample: what to take off the data first, where centring alone would lose digits."""
        return exact_origin(self.host_piece(slice(0, 1))[0]) if self.has_long_integers else None

    def less(self, origin: Array) -> Self:
        """These 64-bit integers minus a row of floats."""

        def piece(rows: Any, columns: slice) -> Array:
            return subtract(self.host_piece(rows, columns), origin[columns])

        return replace(self, dtype=np.dtype(np.float64), piece=piece, copies=True, device=None)

    def require_finite(self, weights: Array | None = None) -> None:
        """Raise for the first NaN or infinity in a row that has weight."""
        for member, _, own in numbered(self.members, weights):
            member.require_finite(own)
        for rows in spans(0, self.shape[0], max(1, 2**20 // self.shape[1])):
            piece = self.host_piece(rows)
            bad = ~np.isfinite(piece)
            if weights is not None:
                bad &= weights[rows, None] > 0
            if bad.any():
                row, column = np.unravel_index(bad.argmax(), bad.shape)
                self.reject(piece[row, column], rows.start + int(row), int(column))

    def largest(self) -> float:
        """The size of the largest entry, or NaN if there is one. For a little data."""
        whole = self.piece(EVERY, EVERY)
        if self.device is None and whole.dtype.name.endswith("float16") and whole.dtype.isnative:
            # Sizes are in the order of their bits, which NumPy compares ten times as fast.
            return float(
                (whole.view(np.uint16) & 0x7FFF).max(keepdims=True).view(whole.dtype)[0, 0]
            )
        with device_of(whole):
            return float(np.abs(whole).max())

    def reject(self, value: float, row: int, column: int) -> NoReturn:
        what = "NaN" if np.isnan(value) else "infinity"
        form, row = self.form, self.first_row + row
        place = (row, column) if form is None else form.index(row, column)
        is_table = form is None or form.is_table
        reject_missing(what, name_place(place, self.names, is_table), self.label)


def wrap(array: Array, device: int | None = None, names: Sequence[object] | None = None) -> Matrix:
    """A 2D array of numbers."""

    def on_card(rows: Any, columns: slice) -> Array:
        with array.device:
            return array[rows, columns]

    piece = on_card if device is not None else lambda rows, columns: array[rows, columns]
    return Matrix(array.shape, array.dtype, piece, False, device, names)


def numbered(
    runs: Iterable[Matrix], per_row: Array | None
) -> Iterator[tuple[Matrix, int, Array | None]]:
    """Each of some consecutive runs, its first row, and its share of a value for each row."""
    start = 0
    for run in runs:
        yield run, start, None if per_row is None else per_row[start : start + run.shape[0]]
        start += run.shape[0]


def device_of(array: Array) -> AbstractContextManager[Any]:
    """The context in which to work on an array."""
    return nullcontext() if isinstance(array, np.ndarray) else array.device


def result_dtype_of(dtype: np.dtype) -> type[np.floating]:
    """float32 for float32 and half precision, float64 for all else."""
    return np.float32 if dtype.type.__name__ in _SINGLE else np.float64


def spread_rows(rows: int, count: int, weights: Array | None) -> Array:
    """At most `count` row numbers, evenly spaced by weight."""
    count = min(rows, count)
    places = (np.arange(count) + 0.5) / count
    if weights is None:
        return (places * rows).astype(np.intp)
    cumulative = (weights / weights.max()).cumsum()
    return cumulative.searchsorted(places * cumulative[-1])


def exact_origin(typical: Array) -> Array | None:
    """What to take off a row's integers where they pass float64's 53 bits, as nanoseconds do."""
    typical = typical.astype(np.float64)
    far = np.abs(typical) > 2**52
    return np.where(far, typical, 0) if far.any() else None


def subtract(values: Array, origin: Array) -> Array:
    """In float64, without first rounding 64-bit integers."""
    if values.dtype.kind not in "iu" or values.itemsize < 8:
        return values - origin
    low = values % 2048  # What is left has at most 53 bits.
    return ((values - low) - origin) + low


def spans(start: int, stop: int, length: int) -> Iterator[slice]:
    """Consecutive slices of at most `length`."""
    return (slice(at, min(at + length, stop)) for at in range(start, stop, length))


def lies_by_row(array: Array) -> bool:
    """Whether a row's entries are closer in memory than a column's."""
    return abs(array.strides[1]) <= abs(array.strides[0])


def name_column(column: int, names: Sequence[object] | None) -> str:
    return f"column {column}" + ("" if names is None else f" ({names[column]!r})")


def name_place(index: tuple[int, ...], names: Sequence[object] | None, is_table: bool) -> str:
    return f"row {index[0]}, {name_column(index[1], names)}" if is_table else f"index {list(index)}"


def reject_missing(what: str, place: str, label: str = "X") -> NoReturn:
    raise ValueError(
        f"{label} contains {what} at {place}, counting from 0. Every cell needs a finite "
        "number: drop such rows, or fill in missing values, for example with "
        "sklearn.impute.SimpleImputer."
    )
