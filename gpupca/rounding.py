"""How far rounding in a Gram matrix can have moved its eigenpairs.

The kernels make their rounding errors independent and unbiased whatever the data, so a few numbers
for each column give the errors' deviations. docs/how-it-works.md derives the formulas.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .accuracy import EPS, Floats, Spectrum
from .backends.base import Moments

# Estimates are this many deviations of the error.
DEVIATIONS = 5
# Adding m equal terms errs by about m/8 of an eps; BLAS adds up a few hundred at a time.
FLOAT32_SUM = 512 / 8 * float(np.finfo(np.float32).eps)
# Centring and scaling in float32, which rounds equal entries alike.
FLOAT32_ENTRY = 5e-8
# Eight probes show under a third of an error about once in a thousand times.
PROBE_MARGIN = 3


@dataclass(frozen=True)
class Rounding:
    """The error in AᵀA, with an entry for each column of A."""

    norms: Floats
    """Of the columns as they were multiplied, before the mean was taken out exactly."""
    drift: Floats
    """That mean, times the root of the total weight."""
    spread: Floats
    """Deviation of uᵀe, where e is the column's rounding error and u any unit vector."""
    bias: Floats
    """Expected ‖e‖², by which the diagonal is too large."""
    grain: Floats
    """Summation adds an error of deviation grain[i] · grain[j] to entry i, j."""
    float64_sum: float
    """The relative error of a float64 sum down a column."""
    misses: Floats
    """In rows, the measured error times vectors of random signs, if it was measured."""
    units: Floats
    """What each column has been multiplied by since."""
    shortfall: float = 0.0
    """The most by which truncated sums have made any row count for less."""

    @classmethod
    def of(cls, moments: Moments, drift: Floats, rows: int, cheap: bool) -> Self:
        norms = np.sqrt(moments.squares)
        float64_sum = EPS / 8 * (min(rows, moments.depth) + 8 + rows / 2048)
        return cls(
            norms,
            drift,
            spread=np.hypot(moments.spread, cheap * FLOAT32_ENTRY * norms),
            bias=moments.noise,
            grain=np.sqrt(float64_sum * moments.squares + FLOAT32_SUM * np.sqrt(moments.lumps)),
            float64_sum=float64_sum,
            misses=moments.misses,
            units=np.ones_like(norms),
        )

    def of_float64(self) -> Self:
        """What the error would have been with float64 products."""
        none, grain = np.zeros_like(self.norms), np.sqrt(self.float64_sum) * self.norms
        return replace(
            self, spread=none, bias=none, grain=grain, misses=self.misses[:0], shortfall=0
        )

    def rescaled(self, factors: Floats, columns: Floats) -> Self:
        """For these columns alone, once each is multiplied by its factor."""
        linear = ("norms", "drift", "spread", "grain", "misses", "units")
        fields = {name: (getattr(self, name) * factors)[..., columns] for name in linear}
        return replace(self, bias=(self.bias * factors**2)[columns], **fields)

    def checked(self, diagonal: Floats) -> Self | None:
        """None after a gross fault: AᵀA's diagonal must match the separately summed squares."""
        squares, varies = self.norms**2, self.spread > 0
        allowed = 4 * DEVIATIONS * (self.spread * self.norms + self.grain**2) + 2 * self.bias
        allowed += 4 * FLOAT32_SUM * squares
        if not ((np.abs(diagonal - squares) <= allowed).all() and np.isfinite(self.misses).all()):
            return None
        if not len(self.misses) or not varies.any():
            return self
        # A chunk's first row is truncated most often, and loses twice what the average one does.
        lost = np.median(1 - diagonal[varies] / squares[varies])
        return replace(self, shortfall=2 * abs(float(lost)))

    def effect(self, spectrum: Spectrum, exposed: Floats) -> tuple[Floats, Floats]:
        """Errors and residuals, if the rows of `exposed` are the vectors' parts that meet it."""
        values, shares = np.abs(spectrum.values), exposed**2
        spread, grain = np.sqrt(shares @ self.spread**2), np.sqrt(shares @ self.grain**2)
        scores = np.sqrt(shares.sum(1) * values + (exposed @ self.drift) ** 2)
        deviation = 2 * spread * scores + np.sqrt(2) * grain**2
        crowd = _neighbours(spectrum, deviation * len(self.norms) / 2, len(self.norms))
        errors = deviation * (DEVIATIONS + 2 * np.sqrt(crowd)) + shares @ self.bias
        strongest = np.sqrt(values[0] + self.drift @ self.drift)
        residuals = (
            spread * (np.linalg.norm(self.norms) + DEVIATIONS * strongest)
            + scores * _gaussian_norm(self.spread)
            + grain * _gaussian_norm(self.grain)
            + np.sqrt(shares @ self.bias**2)
        )
        if len(self.misses):
            measured = PROBE_MARGIN * np.sqrt(((exposed @ self.misses.T) ** 2).mean(1))
            errors += measured * np.sqrt(shares @ self.units**2) + self.shortfall * scores**2
            residuals += measured * self.units.max() + self.shortfall * scores * strongest
        return errors, residuals


def _gaussian_norm(deviations: Floats) -> float:
    """A bound on the norm of independent errors with these deviations."""
    return float(np.linalg.norm(deviations) + DEVIATIONS * deviations.max())


def _neighbours(spectrum: Spectrum, reach: Floats, size: int) -> Floats:
    """How many other eigenvalues lie within `reach` of each. Noise spreads a crowd apart."""
    values = spectrum.values
    above = np.searchsorted(-values, -(values + reach), side="left")
    below = np.searchsorted(-values, -(values - reach), side="right")
    # The eigenvalues that were not found might all equal the last one that was.
    below[values - reach <= values[-1] + spectrum.residuals[-1]] = size
    return np.maximum(below - above - 1, 0)
