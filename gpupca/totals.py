"""The weight, mean and scatter of some rows. They are all that PCA needs, and they add up."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Self

import numpy as np

from . import passes
from .accuracy import Floats
from .backends.base import Backend
from .progress import Bar
from .reading import Reading
from .sources.matrix import Matrix, spans
from .sources.view import gains_for, rough_view

STRIP_ROWS = 64


@dataclass(frozen=True)
class Totals:
    """In float64, on the host. Its arrays are never changed."""

    weight: float
    rows: int
    """That have any weight."""
    mean: Floats
    rest: Floats
    """What rounding took off the mean."""
    scatter: Floats
    """The upper triangle, about the mean, with each column in its unit."""
    units: Floats
    """Powers of two that keep it from overflowing; zero for a constant column."""

    @classmethod
    def of(cls, backend: Backend, matrix: Matrix, weights: Floats | None, bar: Bar) -> Self:
        """From one pass over rows, some of which have weight."""
        reading = Reading(backend, rough_view(matrix, weights, center=True), weights, bar)
        upper, moments = reading.read_rough(
            lambda view: reading.read(passes.gram, view, "float64"), itemgetter(1), cheap=False
        )
        view, scatter, rows = reading.rough, backend.download(upper), matrix.shape[0]
        weight, largest = (rows, 1) if weights is None else (float(weights.sum()), weights.max())
        means = moments.sums * (largest / weight)
        for strip in spans(0, len(means), STRIP_ROWS):
            scatter[strip, strip.start :] -= means[strip, None] * moments.sums[strip.start :]
        if largest != 1:
            scatter *= largest
        mean, rest = _exact_sum(view.shift, means / view.gain)
        if view.origin is not None:
            mean, lost = _exact_sum(view.origin, mean)
            rest += lost
        units = np.where(scatter.diagonal() > 0, 1 / view.gain, 0)
        rows = rows if weights is None else int(np.count_nonzero(weights))
        return cls(weight, rows, mean, rest, scatter, units)

    @property
    def norms(self) -> Floats:
        """Of the centred columns."""
        return np.sqrt(np.maximum(self.scatter.diagonal(), 0)) * self.units

    def __add__(self, other: Self) -> Self:
        """By the update of Chan, Golub and LeVeque (1979)."""
        if other.weight > self.weight:
            return other + self
        weight, gap = (
            self.weight + other.weight,
            (other.mean - self.mean) + (other.rest - self.rest),
        )
        share = other.weight / weight
        mean, lost = _exact_sum(self.mean, gap * share)
        scatter, units = _summed([self, other], gap * math.sqrt(self.weight * share))
        mean, rest = _exact_sum(mean, self.rest + lost)
        return type(self)(weight, self.rows + other.rows, mean, rest, scatter, units)

    def about_zero(self) -> Self:
        """With the scatter taken about the origin, which stands in for the mean."""
        scatter, units = _summed([self], self.mean * math.sqrt(self.weight))
        none = np.zeros_like(units)
        return replace(self, mean=none, rest=none, scatter=scatter, units=units)


def _summed(parts: Sequence[Totals], pull: Floats) -> tuple[Floats, Floats]:
    """The parts' scatters plus pull · pullᵀ, and its units."""
    sizes = np.max([np.abs(pull), *(part.norms for part in parts)], axis=0)
    if not np.isfinite(sizes).all():
        column = np.isfinite(sizes).argmin()
        raise ValueError(f"Column {column} of X spans more than float64 can hold. Rescale it.")
    gains, size = 2 * gains_for(sizes), len(sizes)
    pull, scatter = pull * gains, np.zeros((size, size))
    factors = [part.units * gains for part in parts]
    for rows in spans(0, size, STRIP_ROWS):
        right = slice(rows.start, size)
        strip = np.multiply(pull[rows, None], pull[right], out=scatter[rows, right])
        for part, factor in zip(parts, factors, strict=True):
            term = part.scatter[rows, right] * factor[right]
            term *= factor[rows, None]
            strip += term
    return scatter, np.where(sizes > 0, 1 / gains, 0)


def _exact_sum(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """a + b, and what rounding took off it (Knuth's two-sum)."""
    total = a + b
    of_b = total - a
    return total, (a - (total - of_b)) + (b - of_b)
