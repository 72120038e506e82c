"""One fit in progress: the data, what is wanted of it, and what the passes have learnt."""

import math
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from . import selection
from .accuracy import SMALL, Floats, Spectrum, Tolerance
from .backends.base import Moments
from .reading import Reading
from .sources.matrix import Array
from .sources.parts import Parts
from .sources.view import View


@dataclass(frozen=True)
class Settings:
    """The caller's choices, with the meanings they have in `gpupca.PCA`."""

    n_components: selection.Wanted
    center: bool
    scale: bool
    svd_solver: str
    tol: float
    iterations: int | None
    n_oversamples: int
    seed: int
    backend: str
    progress: bool


@dataclass(frozen=True)
class Centred:
    """The data exactly centred and scaled, at a size where nothing overflows."""

    view: View
    norms: Floats
    """Of the view's columns; zero for a constant one."""
    unit: float
    """A norm in the view, times this, is a standard deviation as the caller measures it."""
    scale: Floats | None

    @cached_property
    def total(self) -> float:
        return float(np.square(self.norms).sum())

    @property
    def mild(self) -> bool:
        """Whether float32 products of the raw data would lose little to its mean."""
        view = self.view
        mean = (view.shift + view.rest) * view.gain
        return bool(view.shape[0] * np.square(mean).sum() < 10 * self.total)


@dataclass
class Problem(Reading):
    settings: Settings
    tolerance: Tolerance
    samples: float
    """The number of rows, or their total weight."""
    count: int | None
    """Components wanted, or None where the spectrum decides."""
    recorded: tuple[Array, Moments] | None = None
    """What a float64 Gram pass found, if the rows themselves are gone."""
    exact: Centred | None = field(default=None, init=False)
    """The centred data, once a pass has measured it in float64."""

    @property
    def wide(self) -> bool:
        """Whether the work is on the samples' side, which takes every row at once."""
        matrix = self.rough.matrix
        at_hand = self.recorded is None and not isinstance(matrix, Parts)
        return at_hand and matrix.shape[0] < matrix.shape[1]

    @property
    def view_weight(self) -> float:
        """The rows' total weight in the views, where the largest weight is 1."""
        return self.samples if self.weights is None else self.samples / self.weights.max()

    @property
    def aim(self) -> Tolerance:
        """For iteration, which on small float64 data should come as close as LAPACK would."""
        matrix = self.rough.matrix
        if matrix.size > SMALL or matrix.result_dtype is np.float32:
            return self.tolerance
        return replace(self.tolerance, residual=1e-13, slack=1e-14)

    def iterating(self) -> AbstractContextManager[object]:
        """For many short passes. Dask's workers may be in this process, and need its threads."""
        return nullcontext() if self.rough.matrix.is_remote else self.backend.iterating()

    def tall(self, data: Centred) -> View:
        """The view or its transpose, whichever the work is on."""
        return data.view.T if self.wide else data.view

    def centred(self, moments: Moments, rough: View) -> Centred:
        """The exact view, from the moments of a rough one."""
        weight = self.view_weight
        means = moments.sums / weight * self.settings.center
        norms = np.sqrt(np.maximum(moments.squares - weight * means**2, 0)) / rough.gain
        to_deviation = math.sqrt(self.samples / weight / (self.samples - 1))
        if self.settings.scale:
            gain, unit = 1 / np.where(norms > 0, norms, 1), 1.0
            scale = np.where(norms > 0, norms * to_deviation, 1)
        else:
            size = math.ldexp(1.0, max(math.frexp(norms.max())[1], -1000) - 1)
            gain, unit, scale = np.full_like(norms, 1 / size), size * to_deviation, None
        rest = rough.rest + means / rough.gain
        view = View(rough.matrix, rough.shift, rest, gain, rough.roots, False, rough.origin)
        return Centred(view, norms * gain, unit, scale)

    def rank_limit(self, data: Centred) -> int:
        """No more directions than this can vary."""
        rows = self.rough.shape[0] if self.weights is None else np.count_nonzero(self.weights)
        return int(min(rows - self.settings.center, np.count_nonzero(data.norms)))

    def depth(self, data: Centred) -> int:
        """How many eigenpairs a solver must find."""
        limit = self.rank_limit(data)
        return limit if self.count is None else min(self.count, limit)

    def kept(self, spectrum: Spectrum, total: float) -> int:
        """How many components the model will have."""
        wanted = self.settings.n_components
        if self.count is not None:
            return self.count
        if isinstance(wanted, str):
            return selection.count_by_evidence(spectrum.values, self.samples, self.rough.shape[1])
        return selection.count_for_share(spectrum.values / total, float(wanted or 0))

    def relied_on(self, spectrum: Spectrum, total: float) -> Spectrum:
        """The pairs that must be accurate."""
        every = isinstance(self.settings.n_components, str)
        return spectrum if every else spectrum.head(self.kept(spectrum, total))
