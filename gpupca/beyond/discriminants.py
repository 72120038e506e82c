"""Fisher's discriminants: whiten the spread within classes, then take the axes of their means."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..accuracy import GRAM_NULL, Floats
from ..axes import orient
from ..backends.base import Backend
from ..model import inverse
from .classes import weighted_mean

# In deviations within classes, means further apart than this are not so by rounding.
APART = 1e-2


@dataclass(frozen=True)
class Whitening:
    """Of the covariance within classes, on the directions where that is not null."""

    scale: Floats
    """Each column's deviation, or zero."""
    values: Floats
    vectors: Floats
    """Of the correlation matrix, in rows."""

    @classmethod
    def of(cls, backend: Backend, covariance: Floats, null: float) -> Self:
        scale = np.sqrt(covariance.diagonal().clip(0))
        gain = inverse(scale)
        return cls(scale, *_live_pairs(backend, covariance * gain * gain[:, None], null))

    @classmethod
    def of_rows(cls, backend: Backend, residuals: Floats, null: float) -> Self:
        """By way of the samples' side, for wide data. The residuals are changed."""
        norms = np.sqrt(np.einsum("ij,ij->j", residuals, residuals))
        residuals *= inverse(norms)
        rows = backend.upload(residuals)
        values, vectors = _live_pairs(backend, rows @ rows.T, null)
        axes = backend.upload(vectors / np.sqrt(values)[:, None]) @ rows
        return cls(norms / np.sqrt(len(residuals)), values, backend.download(axes))

    @property
    def matrix(self) -> Floats:
        """Features by directions."""
        return self.vectors.T * inverse(self.scale)[:, None] / np.sqrt(self.values)

    def hides(self, gaps: Floats) -> bool:
        """Whether some of these differences lie along the null directions."""
        standard = gaps * inverse(self.scale)
        outside = standard - standard @ self.vectors.T @ self.vectors
        far = np.linalg.norm(outside, axis=1) > APART * np.maximum(1, np.abs(standard).max(1))
        return bool(far.any() or gaps[:, self.scale == 0].any())


@dataclass(frozen=True)
class Discriminants:
    """In float64. Class c scores (x − centre) · slopes[c] + heights[c], less a common term."""

    centre: Floats
    scalings: Floats
    shares: Floats
    slopes: Floats
    heights: Floats
    pull: Floats
    """Σ⁻¹ · centre, which gives the common term."""

    @classmethod
    def of(
        cls,
        backend: Backend,
        whitening: Whitening,
        means: Floats,
        priors: Floats,
        between: Floats | None,
        tol: float,
    ) -> Self:
        """`between` is the covariance to spread out. By default it is that of the means."""
        centre, matrix = weighted_mean(priors, means), whitening.matrix
        places = (means - centre) @ matrix
        if between is None:
            roots, axes = np.linalg.svd(np.sqrt(priors)[:, None] * places, full_matrices=False)[1:]
            values, axes = roots**2, axes[: max(1, (roots > tol * roots[0]).sum())]
            places = places @ axes.T @ axes
        else:
            spread = backend.upload(matrix.T @ between @ matrix)
            values, axes = map(backend.download, backend.eigh(spread, len(spread)))
        scalings = axes @ matrix.T
        orient(scalings)
        heights = np.log(priors) - np.square(places).sum(1) / 2
        shares = values / (values.sum() or 1)
        return cls(
            centre, scalings.T, shares, places @ matrix.T, heights, centre @ matrix @ matrix.T
        )


def _live_pairs(backend: Backend, matrix: Floats, null: float) -> tuple[Floats, Floats]:
    values, vectors = map(backend.download, backend.eigh(backend.upload(matrix), len(matrix)))
    live = values > max(null, GRAM_NULL * max(1, values[0] / 100))
    if not live.any():
        raise ValueError(
            "No column of X varies within any class, so there is no spread to measure the classes "
            "against. Pass at least two different rows of some class, or a smaller tol."
        )
    return values[live], vectors[live]
