"""The scatter matrix of a view, held in memory with an account of its error."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .accuracy import Floats, Spectrum, Tolerance, exposed_squares
from .backends.base import Backend
from .rounding import Rounding
from .solvers import dense
from .solvers.factor import from_live_rows
from .sources.matrix import Array, spans


@dataclass(frozen=True)
class Scatter:
    """AᵀA for the columns of A that vary, and what is known of its error."""

    backend: Backend
    matrix: Array
    columns: Floats
    """Which columns of A these are."""
    width: int
    """How many columns A has."""
    rounding: Rounding
    exact_along: Floats | None = None
    """Orthonormal rows along which the error has been taken out."""

    @classmethod
    def from_upper(
        cls, backend: Backend, upper: Array, rounding: Rounding, factors: Floats, varies: Floats
    ) -> Self:
        """Centre a Gram triangle, scale its columns by `factors` and mirror it, all in place."""
        xp, width = backend.xp, len(upper)
        drift, scales = backend.upload(rounding.drift), backend.upload(factors)
        for rows in spans(0, width, 128):
            strip, count = upper[rows, rows.start :], rows.stop - rows.start
            strip -= drift[rows, None] * drift[rows.start :]
            strip *= scales[rows, None]
            strip *= scales[rows.start :]
            corner = xp.triu(strip[:, :count])
            strip[:, :count] = corner + xp.triu(corner, 1).T
            upper[rows.stop :, rows] = strip[:, count:].T
        columns = np.flatnonzero(varies)
        if len(columns) < width:
            which = backend.upload(columns)
            upper = upper[which[:, None], which]
        return cls(backend, upper, columns, width, rounding.rescaled(factors, columns))

    def trace(self) -> float:
        return float(self.matrix.trace())

    def leading(self, count: int, extra: int, tolerance: Tolerance) -> Spectrum:
        """The top `count` pairs, and `extra` more that may be rough."""
        found = dense.leading(self.backend, self.matrix, count, extra, tolerance, self.exact_along)
        return self._with_rounding(found)

    def standardised(self, null: float, rank: int) -> tuple[Spectrum, Floats]:
        """Every pair, by way of the correlation matrix, so that units cost no accuracy.

        Also returns, in rows, the combinations of columns whose variance was below `null` and was
        dropped.
        """
        backend, size = self.backend, len(self.matrix)
        norms = backend.xp.sqrt(self.matrix.diagonal())
        values, vectors = backend.eigh(self.matrix / norms / norms[:, None], size)
        live = int((values > null).sum())
        factor = backend.xp.sqrt(values * (values > 0))[:, None] * vectors * norms
        dropped = np.zeros((size - live, self.width))
        dropped[:, self.columns] = backend.download(vectors[live:] / norms)
        norms = backend.download(norms)
        found = from_live_rows(backend, factor, live, norms).head(rank)
        errors = dense.EIGH_ERROR * float(values[0]) * (found.vectors**2 @ norms**2)
        return self._with_rounding(found.worsened(errors, errors)), dropped

    def outside(self, axes: Floats, null: float) -> float:
        """The trace outside orthonormal axes, or zero if that is null on standardised columns."""
        V, matrix = self.backend.upload(axes[:, self.columns]), self.matrix
        # Projecting from both sides squares the rounding that the large columns leave.
        rest = matrix - V.T @ (V @ matrix)
        rest -= (rest @ V.T) @ V
        trace, exposed = rest.trace(), exposed_squares(axes[:, self.columns], self.rounding.norms)
        return float(trace) if trace > null * exposed else 0.0

    def corrected(self, vectors: Floats, images: Array) -> Self:
        """Made exact along the orthonormal rows of V, given their exact `images` V AᵀA.

        What is left of the error E is (I − VᵀV) E (I − VᵀV), which barely touches the top axes.
        The matrix is changed in place.
        """
        backend, along = self.backend, vectors[:, self.columns]
        V, matrix = backend.upload(along), self.matrix
        miss = images[:, backend.upload(self.columns)] - V @ matrix
        half = V.T @ (miss - (miss @ V.T) @ V / 2)
        matrix += half
        matrix += half.T
        return replace(self, exact_along=along)

    def _with_rounding(self, found: Spectrum) -> Spectrum:
        exposed = found.vectors
        if self.exact_along is not None:
            found = found.worsened(*self.rounding.of_float64().effect(found, exposed))
            exposed = exposed - (exposed @ self.exact_along.T) @ self.exact_along
        found = found.worsened(*self.rounding.effect(found, exposed))
        return found if len(self.columns) == self.width else found.widened(self.columns, self.width)
