"""A matrix as it would be once centred, scaled and weighted, without making it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..accuracy import Float, Floats
from .matrix import Matrix, spans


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

    def locate(self, rows: slice, columns: slice) -> tuple[slice, slice]:
        """The samples and features under some rows and columns."""
        return (columns, rows) if self.transposed else (rows, columns)

    def terms(self, features: slice, dtype: Float) -> tuple[Floats, Floats, Floats]:
        """Some features' shift, gain and offset in `dtype`, for (x − shift) · gain + offset."""
        exact, gain = self.shift[features], self.gain[features]
        shift = exact.astype(dtype, copy=False)
        offset = ((shift - exact) - self.rest[features]) * gain
        return shift, gain.astype(dtype, copy=False), offset.astype(dtype, copy=False)


def rough_view(matrix: Matrix, weights: Floats | None, center: bool) -> View:
    """Each column about centred and about unit size, judging by a few rows.

    This only keeps the first pass clear of cancellation and overflow; that pass reads every row.
    """
    samples, features = matrix.shape
    count = min(samples, 256, max(4, 2**18 // features))
    places = (np.arange(count) + 0.5) / count
    if weights is None:
        rows = (places * samples).astype(np.intp)
    else:
        cumulative = weights.cumsum()
        rows = cumulative.searchsorted(places * cumulative[-1])
    sample = matrix.host_piece(rows).astype(np.float64)
    shift = np.zeros(features)
    if center:  # Averaging differences gives a constant column exactly its value.
        shift = sample[0] + (sample - sample[0]).sum(0) / count
        shift = shift.astype(matrix.result_dtype).astype(np.float64)
    roots = None if weights is None else np.sqrt(weights / weights.max())
    return View(matrix, shift, np.zeros(features), _gains(np.abs(sample - shift).max(0)), roots)


def surveyed(view: View) -> View:
    """A rough view with its columns' sizes judged by every row, for when a few rows misled."""
    samples, features = view.shape
    extents = np.zeros(features)
    for rows in spans(0, samples, max(1, 2**20 // features)):
        sizes = np.abs(view.matrix.host_piece(rows).astype(np.float64) - view.shift)
        if view.roots is not None:
            sizes = np.where(view.roots[rows, None] > 0, sizes * view.roots[rows, None], 0)
        extents = np.maximum(extents, sizes.max(0))
    return replace(view, gain=_gains(extents))


def _gains(extents: Floats) -> Floats:
    """Powers of two, which scale without rounding."""
    return np.ldexp(1.0, -np.maximum(np.frexp(extents)[1], -1000))
