"""An orthonormal basis that grows by blocks, and the best eigenpairs within its span."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..accuracy import EPS, Floats, Spectrum
from ..backends.base import FUSED_BLOCK, Backend, Step
from ..sources.matrix import Array


@dataclass(frozen=True)
class Ritz:
    """Approximate eigenpairs of S, with each vector given by its coordinates in a basis."""

    values: Floats
    coordinates: Array
    misses: Floats
    """‖Sv − λv‖, by the products as they came out."""
    skew: Floats
    """What the products' rounding does to each value."""
    noise: Floats
    """What it does to each residual."""

    @property
    def residuals(self) -> Floats:
        return self.misses + self.noise

    @property
    def errors(self) -> Floats:
        """An eigenvalue clear of its neighbours errs by only residual² / gap (Kato and Temple)."""
        residuals = self.residuals
        steps = np.empty(len(residuals) + 1)
        steps[0], steps[-1] = np.inf, 0
        steps[1:-1] = (self.values - residuals)[:-1] - (self.values + residuals)[1:]
        gaps = np.minimum(steps[:-1], steps[1:])
        return residuals**2 / np.maximum(gaps, residuals) + self.skew

    @property
    def stalled(self) -> Floats:
        """Whether rounding keeps each from improving."""
        return self.misses <= 2 * self.noise


class Basis:
    """Orthonormal rows Q, their images W = QS, and H = WQᵀ.

    Each block spans what the images of the one before had outside Q. So only the images from row
    `frontier` on reach `outside` it.
    """

    def __init__(self, backend: Backend, start: Array, room: int) -> None:
        self.backend, self.size, self.outside = backend, start.shape[1], start
        self.used = self.frontier = self.spent = 0
        self.is_clear = True
        """Whether `outside` stays clear of Q when it is made orthonormal."""
        self._allocate(room)

    @property
    def is_full(self) -> bool:
        needed = min(self.used + len(self.outside), self.size)
        return self.used == self.room or needed > self.room

    def extend(self, apply: Callable[[Array], Array], fused: Step | None) -> None:
        """Take in one more block, given what multiplies by S."""
        Q, W, H, old, times = self.Q, self.W, self.H, self.used, self.backend.multiply
        if (
            fused
            and len(self.outside) == FUSED_BLOCK <= self.room - old
            and fused(Q, W, H, self.outside, old)
        ):
            self.frontier, self.used, self.spent = old, old + FUSED_BLOCK, self.spent + FUSED_BLOCK
            self.is_clear = False
            return
        new = self._orthonormal(self.outside[: self.room - old])
        used = old + len(new)
        Q[old:used], W[old:used] = new, apply(new)
        # But for rounding, the images meet only the last two blocks. Taking those off first makes
        # the one sweep over all of Q a second orthogonalisation, which is enough.
        recent = slice(self.frontier, used)
        near = times(W[old:used], Q[recent].T)
        self.outside = W[old:used] - times(near, Q[recent])
        H[old:used, :used] = rest = times(self.outside, Q[:used].T)
        H[old:used, recent] += near
        if old:
            H[: self.frontier, old:used] = 0
            H[self.frontier : old, old:used] = times(W[self.frontier : old], new.T)
        overlap = self._overlap(rest)
        if overlap > 1e-27:
            self.outside -= times(rest, Q[:used])
        self.is_clear = overlap < 1e-2
        self.frontier, self.used, self.spent = old, used, self.spent + len(new)

    def best(self, count: int) -> Ritz:
        """From small matrices alone."""
        backend, used, xp = self.backend, self.used, self.backend.xp
        H = self.H[:used, :used]
        values, Y = backend.eigh((H + H.T) / 2, count)
        last = Y[:, self.frontier :]
        beyond = xp.einsum("ij,ij->i", last @ backend.multiply(self.outside, self.outside.T), last)
        # Exact products would make H symmetric, so its asymmetry measures their rounding.
        skew = xp.linalg.norm(Y @ (H - H.T), axis=1)
        values, beyond, skew = backend.download(xp.stack([values, beyond, skew]))
        misses = np.sqrt(np.abs(beyond) + skew**2 / 4)
        skew += 2 * EPS * values[0]
        return Ritz(values, Y, misses, skew, skew * np.sqrt(self.size / used))

    def spectrum(self, ritz: Ritz) -> Spectrum:
        """With the vectors written out, and their residuals measured directly."""
        backend, (vectors, misses) = self.backend, self._written_out(ritz)
        misses -= backend.upload(ritz.values)[:, None] * vectors
        squares = backend.download(backend.xp.einsum("ij,ij->i", misses, misses))
        ritz = replace(ritz, misses=np.sqrt(squares))
        return Spectrum(ritz.values, backend.download(vectors), ritz.errors, ritz.residuals)

    def restart(self, ritz: Ritz) -> None:
        """Keep only the Ritz vectors."""
        self.outside, kept = self._orthonormal(self.outside), self._written_out(ritz)
        self.frontier, used = 0, len(ritz.values)
        self.Q[:used], self.W[:used] = kept
        self.H[:used, :used], self.used = self.backend.multiply(kept[1], kept[0].T), used

    def enlarge(self, room: int) -> None:
        used = self.used
        held = self.Q[:used], self.W[:used], self.H[:used, :used]
        self._allocate(room)
        self.Q[:used], self.W[:used], self.H[:used, :used] = held

    def _allocate(self, room: int) -> None:
        empty, self.room = self.backend.xp.empty, room
        self.Q, self.W, self.H = (empty((room, side)) for side in (self.size, self.size, room))

    def _written_out(self, ritz: Ritz) -> tuple[Array, Array]:
        """The vectors and their images."""
        Y, times = ritz.coordinates, self.backend.multiply
        return times(Y, self.Q[: self.used]), times(Y, self.W[: self.used])

    def _overlap(self, rest: Array) -> float:
        """The squared size of `outside`'s part along Q, beside that of its weakest direction."""
        if self.backend.asynchronous:
            return math.inf
        sizes = np.linalg.eigvalsh(self.backend.multiply(self.outside, self.outside.T))
        return (rest**2).sum() / sizes[0] if sizes[0] > 1e-4 * sizes[-1] else math.inf

    def _orthonormal(self, new: Array) -> Array:
        """Orthonormal rows that span `new`, which is about clear of Q, or random ones for it."""
        backend, Q, times = self.backend, self.Q[: self.used], self.backend.multiply
        new = backend.orthonormalise(new)
        if self.is_clear:
            return new
        if not backend.asynchronous:
            overlap = times(new, Q.T)
            if (squares := (overlap**2).sum()) < 1e-16:  # Removing this leaves them orthonormal.
                return new if squares < 1e-27 else new - times(overlap, Q)
        # Some rows may have had nothing left but rounding, so give them a trace of something new.
        places = backend.xp.arange(self.spent, self.spent + new.size, dtype=np.float64)
        new += 1e-13 / math.sqrt(self.size) * backend.xp.sin(places**2).reshape(new.shape)
        for _ in range(2):
            new = backend.orthonormalise(new - times(times(new, Q.T), Q))
        return new
