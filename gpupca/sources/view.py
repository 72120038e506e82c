"""A matrix as it would be once centred, scaled and weighted, without making it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..accuracy import SMALL, Float, Floats
from .matrix import Matrix
from .sparse import Sparse


@dataclass(slots=True)
class View:
    """((x − shift) − rest) · gain · root for each entry x, or the transpose of that.

    The mean is `shift + rest`. Two terms keep it exact under an offset far beyond the spread.
    """

    matrix: Matrix
    shift: Floats
    rest: Floats
    gain: Floats
    roots: Floats | None = None
    """The square root of each sample's weight."""
    transposed: bool = False
    origin: Floats | None = None
    """What was taken off the caller's data to make the matrix."""
    first_row: int = 0
    """Where it starts in the whole data, so that no two parts are rounded alike."""

    @property
    def shape(self) -> tuple[int, int]:
        samples, features = self.matrix.shape
        return (features, samples) if self.transposed else (samples, features)

    @property
    def T(self) -> Self:
        return replace(self, transposed=not self.transposed)

    @property
    def is_extreme(self) -> bool:
        """Whether some column's size is near the ends of float32's range."""
        return not (self.gain.min() > 1e-12 and self.gain.max() < 1e12)

    @property
    def is_sparse(self) -> bool:
        """Whether to centre implicitly. Small data is quicker made dense."""
        return self.matrix.fill is not None and self.matrix.size > SMALL

    def locate(self, rows: slice, columns: slice) -> tuple[slice, slice]:
        """The samples and features under some rows and columns."""
        return (columns, rows) if self.transposed else (rows, columns)

    def terms(self, features: slice, dtype: Float) -> tuple[Floats, Floats, Floats]:
        """Some features' shift, gain and offset in `dtype`, for (x − shift) · gain + offset."""
        exact, gain = self.shift[features], self.gain[features]
        shift = exact.astype(dtype, copy=False)
        offset = ((shift - exact) - self.rest[features]) * gain
        return shift, gain.astype(dtype, copy=False), offset.astype(dtype, copy=False)


def plain_view(matrix: Matrix, gain: Floats | None = None) -> View:
    """Not centred, and scaled only by any `gain`."""
    none = np.zeros(matrix.shape[1])
    return View(matrix, none, none, none + 1 if gain is None else gain)


def rough_view(matrix: Matrix, weights: Floats | None, center: bool) -> View:
    """Each column about centred and about unit size, judging by a few rows.

    This only keeps the first pass clear of cancellation and overflow; that pass reads every row.
    Sparse columns stay as they are, unless they are far from zero.
    """
    features, sample = matrix.shape[1], matrix.sample(weights)
    origin = sample.origin() if center else None
    if origin is not None:
        matrix, sample = matrix.less(origin), sample.less(origin)
    shift = np.zeros(features)
    if isinstance(sample, Sparse) and matrix.size > SMALL:
        sizes = sample.extents(None)
    else:
        rows = sample.host_piece(slice(None)).astype(np.float64)
        if center:  # Averaging differences gives a constant column exactly its value.
            shift = rows[0] + (rows - rows[0]).sum(0) / len(rows)
            shift = shift.astype(matrix.result_dtype).astype(np.float64)
        sizes = np.abs(rows - shift).max(0)
    roots = None if weights is None else np.sqrt(weights / weights.max())
    return View(matrix, shift, np.zeros(features), gains_for(sizes), roots, origin=origin)


def gains_for(extents: Floats) -> Floats:
    """Powers of two, which scale without rounding."""
    return np.ldexp(1.0, -np.maximum(np.frexp(extents)[1], -1000))
