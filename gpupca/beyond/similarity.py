"""Kernel functions, evaluated in float64 a tile at a time."""

import copy
import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ..accuracy import Floats
from ..backends import CPU
from ..backends.base import Backend
from ..sources.matrix import EVERY, Array, spans
from ..sources.view import gains_for
from .points import each_part, rough_centre, squared_distances, tile_shape

# A row's reach is γ‖x − centre‖². If all are below the first, an RBF kernel is so nearly constant
# that its 1 would take its digits. Above the second, distances from products lose theirs.
SHORT_REACH, LONG_REACH = 1e-2, 1e5
# The exponential of anything less is lost beside 1.
LEAST_EXPONENT = -40


@dataclass(frozen=True)
class Kernel:
    name: str
    gamma: float
    degree: float
    coef0: float

    @property
    def is_linear(self) -> bool:
        """Whether it is the plain product of some features."""
        return self.name in ("linear", "cosine")


class Left(NamedTuple):
    """Some rows, made ready for tiles."""

    rows: Floats
    features: Array
    reaches: Floats | None


class Similarities:
    """k(x, y) for any rows x on the host, and fixed points y.

    If they are `to_centre`, terms that depend on only one of the two may be left out.
    """

    def __init__(self, kernel: Kernel, points: Floats, to_centre: bool) -> None:
        self.backend: Backend = CPU
        self.kernel, self.points, self.size, self.less_one = kernel, points, len(points), False
        self.centre: list[Floats] = []
        """In up to two terms, which keep a mean exact under an offset far beyond the spread."""
        self.right: Array = np.empty((0, 0))
        if kernel.name == "precomputed":
            return
        features = self.features(points)
        if kernel.name == "rbf" or (kernel.is_linear and to_centre):
            self.centre.append(rough_centre(features))
            features -= self.centre[0]
        if kernel.is_linear and to_centre:
            self.centre.append(features.mean(0))
        elif kernel.name == "rbf":
            self.reaches = kernel.gamma * np.einsum("ij,ij->i", features, features)
            self.less_one = to_centre and self.reaches.max() < SHORT_REACH
            self.right = np.column_stack([features, np.ones(len(points)), self.reaches])
        else:
            self.right = features

    def on(self, backend: Backend) -> Self:
        other = copy.copy(self)
        other.backend, other.right = backend, backend.upload(self.right)
        return other

    def features(self, rows: Floats) -> Floats:
        """A float64 copy, as products take it."""
        rows = rows.astype(np.float64)
        if self.kernel.name == "cosine":
            rows *= gains_for(np.abs(rows).max(1, keepdims=True))
            norms = np.linalg.norm(rows, axis=1, keepdims=True)
            rows /= np.where(norms > 0, norms, 1)
        for term in self.centre:
            rows -= term
        return rows

    def left(self, rows: Floats) -> Left:
        kernel = self.kernel
        if kernel.name == "precomputed":
            return Left(rows, None, None)
        features, reaches = self.features(rows), None
        if kernel.name == "rbf":  # Two more columns make the product the whole exponent.
            reaches = kernel.gamma * np.einsum("ij,ij->i", features, features)
            features = np.column_stack([2 * kernel.gamma * features, -reaches, -np.ones(len(rows))])
        elif not kernel.is_linear:
            features *= kernel.gamma
        return Left(rows, self.backend.upload(features), reaches)

    def tile(self, left: Left, columns: slice) -> Array:
        kernel, xp = self.kernel, self.backend.xp
        if kernel.name == "precomputed":
            return self.backend.upload(left.rows[:, columns].astype(np.float64, copy=False))
        tile = left.features @ self.right[columns].T
        if left.reaches is not None and not left.reaches.max() < LONG_REACH:
            self._mend(tile, left.rows, left.reaches, columns)
        if kernel.name == "rbf":
            return (xp.expm1 if self.less_one else xp.exp)(tile, out=tile)
        if kernel.is_linear:
            return tile
        tile += kernel.coef0
        return xp.tanh(tile, out=tile) if kernel.name == "sigmoid" else _power(tile, kernel.degree)

    def whole(self, rows: Floats) -> Array:
        """K(rows, points), on the backend."""
        matrix = self.backend.xp.empty((len(rows), self.size))

        def fill(run: slice) -> None:
            matrix[run] = self.tile(self.left(rows[run]), EVERY)

        length = max(16, math.prod(tile_shape(self.backend)) // self.size)
        each_part(self.backend, spans(0, len(rows), length), matrix.size, fill)
        return matrix

    def times(self, rows: Floats, weights: Floats) -> Floats:
        """K(rows, points) · weights, on the host; for a centred linear kernel, pass its axes."""
        backend, shape = self.backend, tile_shape(self.backend)
        out, weights = np.empty((len(rows), weights.shape[1])), backend.upload(weights)
        has_axes = self.kernel.is_linear and bool(self.centre)

        def fill(run: slice) -> None:
            left, width = self.left(rows[run]), math.prod(shape) // (run.stop - run.start)
            terms = (self.tile(left, some) @ weights[some] for some in spans(0, self.size, width))
            out[run] = backend.download(left.features @ weights if has_axes else sum(terms))

        each_part(backend, spans(0, len(rows), shape[0]), len(rows) * len(weights), fill)
        return out

    def _mend(self, exponents: Array, rows: Floats, reaches: Floats, columns: slice) -> None:
        """Work out from differences those of far rows that may not vanish."""
        backend, far = self.backend, np.flatnonzero(~(reaches < LONG_REACH))
        found = backend.download(exponents[backend.upload(far)])
        matters = ~(found + 1e-10 * (reaches[far, None] + self.reaches[columns]) < LEAST_EXPONENT)
        down, across = far[matters.any(1)], np.flatnonzero(matters.any(0))
        if len(down):
            ends = rows[down], self.points[columns][across]
            squares = squared_distances(*(backend.upload(end.astype(np.float64)) for end in ends))
            exponents[backend.upload(down[:, None]), backend.upload(across)] = (
                -self.kernel.gamma * squares
            )


def _power(base: Array, degree: float) -> Array:
    """By squaring where it can be, since pow takes twenty times as long as a product."""
    if degree % 1 or degree <= 2:
        return base**degree
    power = _power(base, degree // 2) ** 2
    return power * base if degree % 2 else power
