"""Kernel functions, evaluated in float64 a tile at a time."""

import math
from dataclasses import dataclass

import numpy as np

from ..accuracy import Floats
from ..backends.base import Backend
from ..sources.matrix import EVERY, Array, spans
from ..sources.view import gains_for
from .points import each_part, squared_distances, tile_shape

# The reach is γ‖x − mean‖² at its largest. Below the first, an RBF kernel is so nearly constant
# that its 1 would take its digits. Above the second, distances from products would lose theirs.
SHORT_REACH, LONG_REACH = 1e-2, 1e5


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


class Similarities:
    """k(x, y) for any rows x on the host, and fixed points y.

    If they are `to_centre`, terms that depend on only one of the two may be left out.
    """

    def __init__(self, backend: Backend, kernel: Kernel, points: Floats, to_centre: bool) -> None:
        self.backend, self.kernel, self.size = backend, kernel, len(points)
        self.mean: list[Floats] = []
        """In two terms, which keep it exact under an offset far beyond the spread."""
        self.less_one = self.by_differences = False
        if kernel.name == "precomputed":
            return
        features = self.features(points)
        if kernel.name == "rbf" or (kernel.is_linear and to_centre):
            self.mean = [features[0].copy(), (features - features[0]).mean(0)]
            features = self.features(points)
        if kernel.name == "rbf":
            squares = kernel.gamma * np.einsum("ij,ij->i", features, features)
            self.less_one = to_centre and squares.max() < SHORT_REACH
            self.by_differences = not squares.max() < LONG_REACH
            extended = np.column_stack([features, np.ones(len(points)), squares])
            features = points.astype(np.float64) if self.by_differences else extended
        self.right = backend.upload(features)

    def features(self, rows: Floats) -> Floats:
        """A float64 copy, as products take it."""
        rows = rows.astype(np.float64)
        if self.kernel.name == "cosine":
            rows *= gains_for(np.abs(rows).max(1, keepdims=True))
            norms = np.linalg.norm(rows, axis=1, keepdims=True)
            rows /= np.where(norms > 0, norms, 1)
        for term in self.mean:
            rows -= term
        return rows

    def left(self, rows: Floats) -> Array:
        """The rows as `tile` takes them."""
        kernel = self.kernel
        if kernel.name == "precomputed":
            return rows
        if self.by_differences:
            return self.backend.upload(rows.astype(np.float64))
        rows = self.features(rows)
        if kernel.name == "rbf":  # Two more columns make the product the whole exponent.
            squares = kernel.gamma * np.einsum("ij,ij->i", rows, rows)
            rows = np.column_stack([2 * kernel.gamma * rows, -squares, -np.ones(len(rows))])
        elif not kernel.is_linear:
            rows *= kernel.gamma
        return self.backend.upload(rows)

    def tile(self, left: Array, columns: slice) -> Array:
        kernel, xp = self.kernel, self.backend.xp
        if kernel.name == "precomputed":
            return self.backend.upload(left[:, columns].astype(np.float64, copy=False))
        if self.by_differences:
            tile = -kernel.gamma * squared_distances(left, self.right[columns])
        else:
            tile = left @ self.right[columns].T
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
        """K(rows, points) · weights, on the host."""
        backend, shape = self.backend, tile_shape(self.backend)
        out, weights = np.empty((len(rows), weights.shape[1])), backend.upload(weights)
        axes = self.right.T @ weights if self.kernel.is_linear else None

        def fill(run: slice) -> None:
            left, width = self.left(rows[run]), math.prod(shape) // (run.stop - run.start)
            terms = (self.tile(left, some) @ weights[some] for some in spans(0, self.size, width))
            out[run] = backend.download(sum(terms) if axes is None else left @ axes)

        each_part(backend, spans(0, len(rows), shape[0]), len(rows) * self.size, fill)
        return out


def _power(base: Array, degree: float) -> Array:
    """By squaring where it can be, since pow takes twenty times as long as a product."""
    if degree % 1 or degree <= 2:
        return base**degree
    power = _power(base, degree // 2) ** 2
    return power * base if degree % 2 else power
