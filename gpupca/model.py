"""A fitted model, and what it does to new rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from . import memory, passes
from .accuracy import Float, Floats
from .backends.base import Backend
from .output import Output
from .passes.projection import HARMLESS_OFFSET
from .sources.matrix import Array, Matrix, exact_origin, wrap
from .sources.view import View, plain_view

# Past this cancellation, whitening would show float32's rounding.
FLOAT32_CANCELLATION = 50
# Up to this many entries, centring a copy is quicker than deciding how to avoid one.
TINY = 2**14


@dataclass(frozen=True)
class Digits:
    """What rounding to the output dtype took off the mean and the axes."""

    mean: Floats
    axes: Floats | None
    cancellation: float


@dataclass(slots=True)
class Model:
    """Rows x have scores ((x − mean) / scale) · axesᵀ, with the given variances."""

    mean: Floats
    scale: Floats | None
    axes: Floats
    variances: Floats
    noise: float
    digits: Digits
    whiten: bool | str = False
    """Whether scores are divided by `deviations` and, with "zca", turned back by the axes."""
    eps: float = 0.0

    @classmethod
    def rounded(
        cls,
        dtype: Float,
        shift: Floats,
        rest: Floats,
        scale: Floats | None,
        axes: Floats,
        variances: Floats,
        noise: float,
        cancellation: float,
    ) -> Self:
        """From float64 results, where the mean is `shift + rest`."""
        mean, short = (shift + rest).astype(dtype), axes.astype(dtype, order="C", copy=False)
        lost = None if dtype is np.float64 else np.subtract(axes, short, out=np.empty_like(short))
        digits = Digits((shift - mean) + rest, lost, cancellation)
        return cls(mean, scale, short, variances.astype(dtype), float(noise), digits)

    def moved(self, origin: Floats) -> Self:
        """For data that has `origin` added to each row."""
        mean = (origin + self.mean).astype(self.mean.dtype)
        rest = (origin - mean) + self.mean + self.digits.mean
        return replace(self, mean=mean, digits=replace(self.digits, mean=rest))

    @property
    def width(self) -> int:
        """The columns that `transform` gives."""
        return self.axes.shape[self.whiten == "zca"]

    @property
    def deviations(self) -> Floats:
        """What each score is divided by. Where that is zero, so is the result."""
        if not self.whiten:
            return np.ones(len(self.axes))
        return np.sqrt(np.add(self.variances, self.eps, dtype=np.float64))

    @property
    def lost_digits(self) -> Floats | None:
        """Of the axes, unless the caller has replaced those."""
        lost = self.digits.axes
        return lost if lost is not None and lost.shape == self.axes.shape else None

    def model_variances(self) -> Floats:
        """Along the axes under probabilistic PCA."""
        return np.maximum(self.variances, self.noise, dtype=np.float64)

    def exact_axes(self) -> Floats:
        """In float64, with their lost digits."""
        if (lost := self.lost_digits) is None:
            return self.axes.astype(np.float64, copy=False)
        return np.add(self.axes, lost, dtype=np.float64)

    def transform(self, backend: Backend, X: Matrix) -> Array:
        """Scores, whitened if the model is."""
        if X.size <= TINY and backend.xp is np and (scores := self._plain_scores(X)) is not None:
            return scores
        double = self.axes.dtype == np.float64 or (self.whiten and self._is_delicate())
        dtype = np.float64 if double else X.result_dtype
        axes = vectors = self.exact_axes() if dtype is np.float64 else self.axes
        if self.whiten:
            vectors = axes * inverse(self.deviations).astype(dtype)[:, None]
        view, vectors, offset = self._view(X), backend.upload(vectors), self._offset()
        if self.whiten != "zca":
            return checked_product(backend, view, vectors, dtype, X, offset=offset)
        back = backend.upload(axes).T
        if self._repays_one_matrix(X.shape[0]):
            return checked_product(
                backend, view, _chain(backend, back, vectors), dtype, X, offset=offset
            )
        scores = wrap(checked_product(backend, view, vectors, dtype, X, offset=offset), X.device)
        return checked_product(backend, plain_view(scores), back, X.result_dtype, scores)

    def inverse_transform(self, backend: Backend, Y: Matrix) -> Array:
        """The rows that `transform` turns into these."""
        dtype, gain = Y.result_dtype, self.deviations
        axes = self.exact_axes() if dtype is np.float64 else self.axes
        scaled = axes if self.scale is None else axes * self.scale
        back, mean = (backend.upload(a.astype(dtype, copy=False)) for a in (scaled.T, self.mean))
        if self.whiten == "zca" and self._repays_one_matrix(Y.shape[0]):
            forth = backend.upload((axes * gain[:, None]).astype(dtype, copy=False))
            back, gain = _chain(backend, back, forth), np.ones(len(mean))
        elif self.whiten == "zca":
            Y = wrap(
                checked_product(backend, plain_view(Y), backend.upload(axes), dtype, Y), Y.device
            )
        return checked_product(backend, plain_view(Y, gain), back, dtype, Y, bias=mean[None])

    def reconstruction_error(self, backend: Backend, X: Matrix) -> Array:
        """Each row's squared distance from its round trip, in the data's own units."""
        axes = self.exact_axes()[self.deviations > 0]
        units = 1.0 if self.scale is None else backend.upload(self.scale)
        return self._per_row(backend, X, axes, lambda _, miss: ((miss * units) ** 2).sum(1))

    def log_likelihood(self, backend: Backend, X: Matrix) -> Array:
        """Each row's log density under probabilistic PCA (Tipping and Bishop 1999).

        A model without noise has its density on its own subspace, and none off it.
        """
        xp, axes, variances = backend.xp, self.exact_axes(), self.model_variances()
        if not self.noise:
            axes, variances = axes[variances > 0], variances[variances > 0]
        others = (axes.shape[1] - len(axes)) * bool(self.noise)
        log_volume = np.log(variances).sum() + others * math.log(self.noise or 1)
        log_volume += (len(axes) + others) * math.log(2 * math.pi)
        if self.scale is not None:
            stretches = self.scale
            if len(axes) + others < axes.shape[1]:
                stretches = np.linalg.qr((axes * self.scale).T).R.diagonal()
            log_volume += 2 * np.log(np.abs(stretches), dtype=np.float64).sum()
        single = np.float32 in (self.axes.dtype, X.result_dtype)
        rounding = (1e-9 if single else 1e-16) * variances.sum()
        deviations = backend.upload(np.sqrt(variances))

        def density(scores: Array, miss: Array) -> Array:
            off = xp.einsum("ij,ij->i", miss, miss)
            inside = -(((scores / deviations) ** 2).sum(1) + float(log_volume)) / 2
            if self.noise:
                return inside - off / (2 * self.noise)
            return xp.where(off > float(rounding), -math.inf, inside)

        return self._per_row(backend, X, axes, density)

    def covariance(self) -> Floats:
        """The covariance that the model gives the data, in the data's own units."""
        matrix = self._spectral(self.model_variances(), self.noise)
        if self.scale is not None:
            matrix *= np.outer(self.scale, self.scale)
        return matrix.astype(self.axes.dtype, copy=False)

    def precision(self) -> Floats:
        """The inverse of the covariance, on the model's subspace if that is singular."""
        matrix = self._spectral(inverse(self.model_variances()), self.noise and 1 / self.noise)
        if self.scale is not None:
            matrix /= np.outer(self.scale, self.scale)
        return matrix.astype(self.axes.dtype, copy=False)

    def _plain_scores(self, X: Matrix) -> Array | None:
        """Without setting up a pass. None unless the model and the rows need nothing more."""
        if (
            self.whiten
            or self.scale is not None
            or X.fill is not None
            or X.dtype != self.axes.dtype
        ):
            return None
        centred = X.host_data() - self.mean
        centred -= self.digits.mean
        scores = centred @ self.axes.T
        return scores if scores.dtype == X.dtype and math.isfinite(scores.sum()) else None

    def _is_delicate(self) -> bool:
        """Whether whitening would show float32's rounding."""
        cancellation = self.digits.cancellation
        if self.eps and len(self.variances):
            bound = math.sqrt(float(self.variances[0]) / (float(self.variances[-1]) + self.eps))
            cancellation = min(cancellation, bound) if self.variances[-1] else bound
        return cancellation > FLOAT32_CANCELLATION

    def _repays_one_matrix(self, rows: int) -> bool:
        """Whether ZCA is quicker by a features × features matrix than by way of the scores."""
        count, features = self.axes.shape
        return not count or rows * (2 * count - features) > 2 * count * features

    def _offset(self) -> float:
        """The mean's length, in deviations of the weakest score."""
        mean = self.mean if self.scale is None else self.mean / self.scale
        weakest = self.variances[-1] if len(self.variances) else 0
        # On a long vector BLAS would wake its threads, which then spin through the pass.
        size = mean @ mean if len(mean) < 4096 else np.square(mean).sum()
        return math.sqrt(float(size) / float(weakest)) if weakest > 0 else math.inf

    def _spectral(self, along: Floats, elsewhere: float) -> Floats:
        axes = self.exact_axes()
        features = axes.shape[1]
        memory.require(
            16 * features**2,
            memory.host_bytes(),
            f"A {features:,} × {features:,} matrix",
            "Use components_, explained_variance_ and noise_variance_, or score_samples.",
        )
        matrix = -axes.T @ axes
        matrix.flat[:: features + 1] += 1
        # Projecting twice keeps rounding off the axes, where it would swamp a far smaller value.
        inside = axes.T * along - elsewhere * (matrix @ axes.T)
        matrix *= elsewhere
        matrix += inside @ axes
        return matrix

    def _view(self, X: Matrix) -> View:
        gain = np.ones(X.shape[1]) if self.scale is None else 1 / self.scale
        origin = exact_origin(self.mean) if X.has_long_integers else None
        if X.fill is not None and len(self.variances):
            far = np.abs(self.mean) * gain > HARMLESS_OFFSET[np.float64] * self.variances[0] ** 0.5
            origin = np.where(far, self.mean.astype(np.float64), 0) if far.any() else origin
        if origin is None:
            return View(X, self.mean, self.digits.mean, gain)
        return View(X.less(origin), self.mean - origin, self.digits.mean, gain)

    def _per_row(
        self, backend: Backend, X: Matrix, axes: Floats, measure: Callable[[Array, Array], Array]
    ) -> Array:
        """`measure` of each row's scores and of what they miss."""
        out = Output(backend, X, 1)

        def receive(rows: slice, scores: Array, miss: Array) -> None:
            out.put(rows, measure(scores, miss)[:, None], witness=miss)

        passes.decompose(backend, self._view(X), backend.upload(axes), receive)
        return out.result()[:, 0]


def inverse(values: Floats) -> Floats:
    """Zero for zero."""
    return np.divide(1, values, out=np.zeros_like(values), where=values > 0)


def _chain(backend: Backend, second: Array, first: Array) -> Array:
    with backend.iterating():
        return backend.multiply(second, first)


def checked_product(
    backend: Backend,
    view: View,
    vectors: Array,
    dtype: Float,
    given: Matrix,
    bias: Array | None = None,
    offset: float = math.inf,
) -> Array:
    """AVᵀ + bias, checked, and kept where the view's data was `given`."""
    out = Output(backend, given, len(vectors), dtype)
    passes.project(backend, view, vectors, dtype, out.put, out.direct, bias=bias, offset=offset)
    return out.result()
