"""The accuracy promise as numbers, and eigenpairs that carry their own error estimates."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[Any]
Float = type[np.floating]
Precision = Literal["int16", "float16", "float32", "float64"]

EPS = float(np.finfo(np.float64).eps)
# The least correlation eigenvalue that a float64 Gram matrix can tell from zero.
GRAM_NULL = 1e-12
# LAPACK can give a null direction a singular value of up to half this share of the largest.
SVD_NOISE = 128 * EPS
# From one reading of float64 data, the promise holds down to this share of the largest variance.
STREAM_DEPTH = 1e-7
# Inputs with at most this many entries are solved to rounding in float64.
SMALL = 2**20


def exposed_squares(axes: Floats, norms: Floats) -> float:
    """The columns' squares, each counted as far as it lies outside the orthonormal axes."""
    return float((1 - (axes**2).sum(0)).clip(0) @ norms**2)


@dataclass(frozen=True)
class Spectrum:
    """Leading eigenvalues of a scatter matrix, descending, with an eigenvector in each row."""

    values: Floats
    vectors: Floats
    errors: Floats
    """Estimated absolute error of each value."""
    residuals: Floats
    """Estimated ‖Sv − λv‖ of each vector."""

    def head(self, count: int) -> Self:
        """The first `count` pairs."""
        if count >= len(self.values):
            return self
        return type(self)(*(field[:count] for field in vars(self).values()))

    def widened(self, columns: Floats, width: int) -> Self:
        """With the vectors' entries moved to `columns` of `width`, and zeros between them."""
        vectors = np.zeros((len(self.values), width))
        vectors[:, columns] = self.vectors
        return replace(self, vectors=vectors)

    def worsened(self, errors: Floats, residuals: Floats) -> Self:
        """With one more source of error."""
        return replace(self, errors=self.errors + errors, residuals=self.residuals + residuals)


@dataclass(frozen=True)
class Tolerance:
    """What a fit must reach."""

    variance: float
    """Relative error in each variance."""
    slack: float
    """The part of a residual that is allowed in proportion to the largest variance."""
    null: float
    """Correlation eigenvalues below this count as zero."""
    residual: float = math.inf
    """A further limit on `residual_share`."""

    @classmethod
    def promised(cls, single: bool, shape: tuple[int, int], tol: float) -> Self:
        """The promise for data of up to `single` precision; a positive `tol` is the caller's."""
        variance = tol or (1e-4 if single else 1e-8)
        if shape[0] * shape[1] <= SMALL:
            variance = min(variance, 1e-10)
        if single:
            return cls(variance, 1e-6, GRAM_NULL)
        # The largest correlation eigenvalue is at most the number of columns.
        return cls(variance, 1e-13, max((max(shape) * EPS) ** 2, SVD_NOISE**2 * shape[1]))

    @property
    def residual_share(self) -> float:
        """The part of a residual that is allowed in proportion to its own variance.

        A variance's error is about the square of its residual, which gives the promise's 1e-3
        beside 1e-4 and 1e-5 beside 1e-8.
        """
        return min(math.sqrt(self.variance) / 10, self.residual)

    def met_by(self, values: Floats, errors: Floats, residuals: Floats) -> NDArray[np.bool_]:
        """Which eigenpairs are accurate enough."""
        allowed = self.residual_share * values + self.slack * values[:1]
        return (errors <= self.variance * values) & (residuals <= allowed) & (values > 0)

    def accepts(self, spectrum: Spectrum) -> bool:
        """Whether every pair is accurate enough."""
        return bool(self.met_by(spectrum.values, spectrum.errors, spectrum.residuals).all())
