"""A fitted model, and what it does to new rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from . import memory, passes
from .accuracy import SMALL, Float, Floats
from .backends.base import Backend
from .sources.matrix import Array, Matrix
from .sources.view import View

# Entries within this share of an axis's largest are tied for deciding its sign.
SIGN_TIE = 1e-4
# Past this cancellation, whitening would show float32's rounding.
FLOAT32_CANCELLATION = 50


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
        lost = None if dtype is np.float64 else (axes - short).astype(dtype)
        digits = Digits((shift - mean) + rest, lost, cancellation)
        return cls(mean, scale, short, variances.astype(dtype), float(noise), digits)

    def transform(self, backend: Backend, X: Matrix, whiten: bool) -> Array:
        """Scores, with variance 1 if whitened; a null axis then scores 0."""
        delicate = whiten and self.digits.cancellation > FLOAT32_CANCELLATION
        dtype = np.float64 if delicate or self.axes.dtype == np.float64 else X.result_dtype
        axes = self._exact_axes() if dtype is np.float64 else self.axes
        if whiten:
            axes = axes * _inverse(np.sqrt(self.variances, dtype=dtype))[:, None]
        out = _Output(backend, X, len(axes))
        passes.project(
            backend, self._view(X), backend.upload(axes), dtype, out.put, out.direct(dtype)
        )
        return out.array

    def inverse_transform(self, backend: Backend, Y: Matrix, whiten: bool) -> Array:
        """The rows that have these scores."""
        dtype, (count, features) = Y.result_dtype, self.axes.shape
        axes = self._exact_axes() if dtype is np.float64 else self.axes
        if self.scale is not None:
            axes = axes * self.scale
        axes, mean = (backend.upload(part.astype(dtype, copy=False)) for part in (axes, self.mean))
        gain = np.sqrt(self.variances, dtype=np.float64) if whiten else np.ones(count)
        out = _Output(backend, Y, features)

        def receive(rows: slice, block: Array) -> None:
            block += mean
            out.put(rows, block)

        view = View(Y, np.zeros(count), np.zeros(count), gain)
        passes.project(backend, view, axes.T, dtype, receive, out.direct(dtype))
        return out.array

    def reconstruction_error(self, backend: Backend, X: Matrix, whiten: bool) -> Array:
        """Each row's squared distance from its round trip, in the data's own units."""
        axes = self._exact_axes()[self.variances > 0] if whiten else self._exact_axes()
        units = 1.0 if self.scale is None else backend.upload(self.scale)
        return self._per_row(backend, X, axes, lambda _, miss: ((miss * units) ** 2).sum(1))

    def log_likelihood(self, backend: Backend, X: Matrix) -> Array:
        """Each row's log density under probabilistic PCA (Tipping and Bishop 1999).

        A model without noise has its density on its own subspace, and none off it.
        """
        xp, axes, variances = backend.xp, self._exact_axes(), self._model_variances()
        if not self.noise:
            axes, variances = axes[variances > 0], variances[variances > 0]
        others = (axes.shape[1] - len(axes)) * bool(self.noise)
        log_volume = np.log(variances).sum() + others * math.log(self.noise or 1)
        log_volume += (len(axes) + others) * math.log(2 * math.pi)
        if self.scale is not None:
            log_volume += 2 * np.log(self.scale, dtype=np.float64).sum()
        deviations, rounding = backend.upload(np.sqrt(variances)), 1e-9 * variances.sum()

        def density(scores: Array, miss: Array) -> Array:
            off = (miss**2).sum(1)
            inside = -(((scores / deviations) ** 2).sum(1) + float(log_volume)) / 2
            if self.noise:
                return inside - off / (2 * self.noise)
            return xp.where(off > float(rounding), -math.inf, inside)

        return self._per_row(backend, X, axes, density)

    def covariance(self) -> Floats:
        """The covariance that the model gives the data, in the data's own units."""
        matrix = self._spectral(self._model_variances(), self.noise)
        if self.scale is not None:
            matrix *= np.outer(self.scale, self.scale)
        return matrix.astype(self.axes.dtype, copy=False)

    def precision(self) -> Floats:
        """The inverse of the covariance, on the model's subspace if that is singular."""
        matrix = self._spectral(_inverse(self._model_variances()), self.noise and 1 / self.noise)
        if self.scale is not None:
            matrix /= np.outer(self.scale, self.scale)
        return matrix.astype(self.axes.dtype, copy=False)

    def _spectral(self, along: Floats, elsewhere: float) -> Floats:
        axes = self._exact_axes()
        features = axes.shape[1]
        memory.require(
            16 * features**2,
            memory.host_bytes(),
            f"A {features:,} × {features:,} matrix",
            "Use components_, explained_variance_ and noise_variance_, or score_samples.",
        )
        matrix = (axes.T * (along - elsewhere)) @ axes
        matrix.flat[:: features + 1] += elsewhere
        return matrix

    def _model_variances(self) -> Floats:
        return np.maximum(self.variances, self.noise, dtype=np.float64)

    def _exact_axes(self) -> Floats:
        lost = self.digits.axes
        if lost is None or lost.shape != self.axes.shape:  # The caller may have replaced the axes.
            return self.axes.astype(np.float64, copy=False)
        return np.add(self.axes, lost, dtype=np.float64)

    def _view(self, X: Matrix) -> View:
        gain = np.ones(X.shape[1]) if self.scale is None else 1 / self.scale
        return View(X, self.mean, self.digits.mean, gain)

    def _per_row(
        self, backend: Backend, X: Matrix, axes: Floats, measure: Callable[[Array, Array], Array]
    ) -> Array:
        """`measure` of each row's scores and of what they miss."""
        out = _Output(backend, X, 1)

        def receive(rows: slice, scores: Array, miss: Array) -> None:
            out.require_finite(miss)
            out.put(rows, measure(scores, miss)[:, None], check=False)

        passes.decompose(backend, self._view(X), backend.upload(axes), receive)
        return out.array[:, 0]


class _Output:
    """A result with a row for each of X's, where X is."""

    def __init__(self, backend: Backend, X: Matrix, width: int) -> None:
        self.backend, self.X = backend, X
        rows, on_host = X.shape[0], X.device is None
        if rows * width > SMALL:
            memory.require(
                rows * width * np.dtype(X.result_dtype).itemsize,
                memory.host_bytes() if on_host else backend.memory_bytes(),
                f"A result of {rows:,} × {width:,}",
                "Pass fewer rows at a time.",
            )
        self.array = (np if on_host else backend.xp).empty((rows, width), X.result_dtype)

    def direct(self, dtype: Float) -> Array | None:
        """The result itself, if the backend can write products of this dtype into it."""
        on_backend = isinstance(self.array, self.backend.xp.ndarray)
        return self.array if on_backend and self.array.dtype == dtype else None

    def put(self, rows: slice, block: Array, check: bool = True) -> None:
        block = block.astype(self.array.dtype, copy=False)
        if check:
            self.require_finite(block)
        self.array[rows] = self.backend.download(block) if self.X.device is None else block

    def require_finite(self, block: Array) -> None:
        """A NaN or infinity in X reaches the result, which is the smaller thing to check."""
        if not self.backend.xp.isfinite(block).all():
            self.X.require_finite()
            raise ValueError(
                f"X is finite, but the result overflows {self.array.dtype}. Check that X is in the "
                "units that the model was fitted on."
            )


def complete_axes(axes: Floats, count: int) -> Floats:
    """Add orthonormal rows up to `count`; the same ones whenever the given rows' span is."""
    if len(axes) == count:
        return axes
    extra = np.random.default_rng(0).standard_normal((count - len(axes), axes.shape[1]))
    for _ in range(2):
        extra = np.linalg.qr((extra - (extra @ axes.T) @ axes).T)[0].T
    return np.concatenate([axes, extra])


def orient(axes: Floats) -> Floats:
    """Make each row's largest entry positive or, among near ties, the first."""
    sizes = np.abs(axes)
    first = (sizes >= (1 - SIGN_TIE) * sizes.max(1, keepdims=True)).argmax(1)
    return axes * np.sign(axes[np.arange(len(axes)), first])[:, None]


def _inverse(values: Floats) -> Floats:
    return np.divide(1, values, out=np.zeros_like(values), where=values > 0)
