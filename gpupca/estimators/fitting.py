"""An estimator's fitted state: how data gets into it, and how its attributes come out."""

import warnings
from dataclasses import replace
from numbers import Integral
from operator import attrgetter
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils.validation import check_is_fitted

from ..accuracy import SMALL
from ..fit import fit
from ..problem import Settings
from ..progress import Bar
from ..result import Fit
from ..sources.inputs import naming
from ..sources.kinds import (
    as_source,
    each_batch,
    is_one_shot,
    lone_batch,
    width_if_empty,
    without_labels,
)
from ..sources.matrix import Matrix
from ..sources.parts import require_like
from ..sources.weights import as_weights, mismatch, next_weights, weights_for
from ..stream import Stream
from .columns import describe_columns, require_same_columns
from .parameters import settings_of


class Fitting(BaseEstimator):
    """Each call works on a copy and takes its state in one step, so a failure changes nothing."""

    feature_axis: int | None
    _stream: Stream | None = None
    """The exact moments, where they are kept."""
    _unsolved: Settings | None = None
    """What to solve them with when a result is next read."""
    _RESULTS: ClassVar[dict[str, str]] = {
        "components_": "model.axes",
        "explained_variance_": "model.variances",
        "explained_variance_ratio_": "shares",
        "singular_values_": "singular_values",
        "mean_": "model.mean",
        "scale_": "model.scale",
        "noise_variance_": "model.noise",
        "n_components_": "count",
        "report_": "report",
        "_digits": "model.digits",
    }
    """Attributes, and where a fit has them."""
    _COUNTS: ClassVar[tuple[str, ...]] = ("n_samples_",)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to X, samples by features, or to batches. A weight of 3 counts a row three times."""
        settings, fresh = settings_of(self), self._without_results()
        for name in ("_stream", "n_features_in_", "feature_names_in_"):
            fresh.__dict__.pop(name, None)
        if is_one_shot(X):
            fresh._take_batches(X, sample_weight, settings)
            fresh._solve()
        else:
            X = without_labels(X)
            fresh._fit_source(X, as_source(X, self.feature_axis), sample_weight, settings)
        self.__dict__ = fresh.__dict__
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add rows to those seen so far. The result is that of one fit to them all."""
        settings, grown = settings_of(self), self._without_results()
        if "n_features_in_" in vars(self):
            self._exact_moments("partial_fit")
        X = lone_batch(X)
        if is_one_shot(X):
            grown._take_batches(X, sample_weight, settings)
        elif (width := width_if_empty(X, self.feature_axis)) is None:
            grown._take(X, as_source(X, self.feature_axis), sample_weight, settings)
        elif grown._stream or width:
            grown.__dict__.setdefault("n_features_in_", width)
            grown._hold(grown._stream or Stream(width), settings)
        self.__dict__ = grown.__dict__
        return self

    def merge(self, other: "Fitting") -> Self:
        """A new estimator with these parameters, as if fitted on the rows of both."""
        if not isinstance(other, Fitting):
            raise TypeError(f"merge takes one of gpupca's estimators, not {type(other).__name__}.")
        settings, both = settings_of(self), clone(self)
        streams = [each._exact_moments("merge") for each in (self, other)]
        ours, theirs = (vars(each).get("feature_names_in_") for each in (self, other))
        second = Matrix(
            (0, streams[1].features), np.dtype(float), names=theirs, label="the other fit"
        )
        require_like(second, streams[0].features, ours, "this one")
        both.n_features_in_ = self.n_features_in_
        if ours is not None or theirs is not None:
            both.feature_names_in_ = theirs if ours is None else ours
        both._hold(streams[0].merged(streams[1], settings), settings)
        return both

    if not TYPE_CHECKING:  # A type checker would then accept any misspelt attribute.

        def __getattr__(self, name: str) -> Any:
            if self._unsolved is None or name not in self._RESULTS:
                raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
            self._catch_up()
            return vars(self)[name]

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if self._lasting_stream() is None:
            state.pop("_stream", None)
        return state

    def _lasting_stream(self) -> Stream | None:
        """Nobody expects a plain fit's pickle or file to hold their data."""
        stream = self._stream
        return None if stream and stream.incidental and stream.keeps_rows else stream

    def _without_results(self) -> Self:
        other = object.__new__(type(self))
        stale = {*self._RESULTS, "_unsolved"}
        other.__dict__ = {name: value for name, value in vars(self).items() if name not in stale}
        return other

    def _exact_moments(self, caller: str) -> Stream:
        if self._stream is None:
            check_is_fitted(self)
            raise ValueError(
                f"{caller} needs exact moments, and this {type(self).__name__} was fitted by a "
                "route that does not keep them. Fit it with partial_fit from the start, on an "
                "iterator of batches, or as an IncrementalPCA."
            )
        return self._stream

    def _fit_source(self, X: Any, source: Matrix, sample_weight: Any, settings: Settings) -> None:
        self.__dict__.update(describe_columns(X, source))
        weights = weights_for(source, sample_weight)
        result = fit(source, weights, settings)
        if source.size <= SMALL:
            self._stream = Stream.holding(source, weights, result.samples, settings)
        self._count(result.samples)
        self.__dict__.update(self._attributes(result))

    def _take(self, X: Any, source: Matrix, sample_weight: Any, settings: Settings) -> None:
        if self._stream is None or not self._stream.samples:
            self.__dict__.update(describe_columns(X, source) | vars(self))
        require_same_columns(self, X, source)
        wanted, features = settings.n_components, source.shape[1]
        if isinstance(wanted, Integral) and wanted > features:
            raise ValueError(
                f"n_components={wanted} is invalid for n_features={features}. Ask for at most that."
            )
        weights = weights_for(source, sample_weight)
        self._hold((self._stream or Stream(features)).plus(source, weights, settings), settings)

    def _take_batches(self, batches: Any, sample_weight: Any, settings: Settings) -> None:
        weights, start = as_weights(sample_weight, None), 0
        quiet = replace(settings, progress=False)
        with Bar(settings.progress) as bar:
            bar.start("rows", None)
            for label, batch in each_batch(batches, self.feature_axis):
                with naming(label):
                    source, own = as_source(batch, self.feature_axis), weights
                    if weights is not None and weights.ndim:
                        own, start = next_weights(weights, start, source)
                    self._take(batch, source, own, quiet)
                bar.advance(source.shape[0])
        if weights is not None and weights.ndim and start < len(weights):
            raise mismatch(weights, str(start * weights[0].size))

    def _hold(self, stream: Stream, settings: Settings) -> None:
        self._stream, self._unsolved = stream, settings
        self._count(stream.samples)

    def _count(self, samples: float) -> None:
        self.__dict__.update(
            dict.fromkeys(self._COUNTS, int(samples) if samples % 1 == 0 else samples)
        )

    def _catch_up(self) -> None:
        """Solve for a reader, to whom a stream that cannot be solved yet is not fitted yet."""
        try:
            self._solve()
        except ValueError as error:
            raise NotFittedError(str(error)) from None

    def _solve(self) -> None:
        state = vars(self).copy()
        if (settings := state.pop("_unsolved", None)) is not None:
            state["_stream"], result = state["_stream"].solved(settings)
            self.__dict__ = self._attributes(result) | state

    def _attributes(self, result: Fit) -> dict[str, Any]:
        if result.missed is not None:
            warnings.warn(
                f"The variances have an estimated relative error of "
                f"{result.report.error_estimate:.1e}, short of the target of {result.missed:.1e} "
                f"({result.report.reason}). Raise tol, use float64, or keep fewer components.",
                ConvergenceWarning,
                stacklevel=4,
            )
        return {name: attrgetter(path)(result) for name, path in self._RESULTS.items()}
