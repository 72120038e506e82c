"""How a fitted estimator's attributes become a model, and how data of any kind reaches that."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ..accuracy import Floats
from ..model import Digits, Model
from ..progress import Bar
from ..report import Report
from ..rows import Method, RowFunction
from ..sources.foreign import is_foreign
from ..sources.inputs import as_host, as_matrix, naming
from ..sources.kinds import as_source, each_batch, first_batch, is_one_shot, without_labels
from ..sources.matrix import Array, Matrix
from .columns import require_same_columns, wants_frame
from .fitting import Fitting
from .parameters import require_valid

Check = Callable[[Any, Matrix], None]


class Applying(Fitting):
    whiten: bool | str
    backend: str
    components_: Floats
    explained_variance_: Floats
    explained_variance_ratio_: Floats
    singular_values_: Floats
    mean_: Floats
    scale_: Floats | None
    noise_variance_: float
    report_: Report
    _digits: Digits
    # Earlier versions' pickles lack these.
    progress: bool = False
    whiten_eps: float = 0.0
    feature_axis: int | None = None

    def _model(self) -> Model:
        """Made from the public attributes at each call, since callers may flip or trim axes."""
        if "components_" not in vars(self):
            self._catch_up()
            check_is_fitted(self, "components_")
        if not (self.whiten is False and self.feature_axis is None):  # set_params checks nothing.
            require_valid(self, ("whiten", "whiten_eps", "feature_axis"))
        return Model(
            self.mean_,
            self.scale_,
            self.components_,
            self.explained_variance_,
            self.noise_variance_,
            self._digits,
            "zca" if self.whiten == "zca" else bool(self.whiten),
            float(self.whiten_eps) if self.whiten else 0.0,
        )

    def _function(self, method: Method) -> RowFunction:
        return RowFunction(self._model(), method, self.backend)

    def _scores(self, X: Any) -> Array:
        scores = self._apply("transform", X, self._are_features)
        if type(scores) is np.ndarray and scores.ndim == 2:
            return scores
        if wants_frame(self) and scores.ndim != 2:
            raise ValueError(
                "set_output asks for a DataFrame, but the scores have shape "
                f"{tuple(scores.shape)}. Pass a table, or set_output(transform='default')."
            )
        return np.asarray(as_host(scores)) if wants_frame(self) else scores

    def _apply(self, method: Method, X: Any, check: Check) -> Array:
        function, axis = self._function(method), self.feature_axis
        if type(X) is np.ndarray and axis is None:  # One row's time is mostly in finding its way.
            check(X, matrix := as_matrix(X))
            return function(matrix)
        if self._goes_by_batch(X := without_labels(X)):
            return function.joined(self._each_batch(function, X, check), axis)
        check(X, source := as_source(X, axis))
        return function.whole(source, self.progress)

    def _goes_by_batch(self, X: Any) -> bool:
        """A list's batches are read as one matrix, unless each result takes its batch's form."""
        if (first := first_batch(X)) is not None:
            return self.feature_axis is not None or is_foreign(first)
        return is_one_shot(X)

    def _each_batch(self, function: RowFunction, X: Any, check: Check) -> Iterator[Array]:
        axis, whole = self.feature_axis, None
        if not self._goes_by_batch(X):
            check(X, whole := as_source(X, axis))

        def results() -> Iterator[Array]:
            with Bar(self.progress) as bar:
                bar.start("rows", whole.shape[0] if whole else None)
                if whole:
                    yield from function.batches(whole, bar)
                    return
                for label, batch in each_batch(X, axis):
                    with naming(label):
                        check(batch, source := as_source(batch, axis))
                        yield from function.batches(source, bar)

        return results()

    _are_features = require_same_columns

    def _are_scores(self, X: Any, scores: Matrix) -> None:
        zca = bool(self.whiten == "zca")
        if scores.shape[1] != (width := self.components_.shape[zca]):
            raise ValueError(
                f"X has {scores.shape[1]} columns, but inverse_transform takes scores, which have "
                f"one for each of the {width} {'features' if zca else 'components'}. Pass what "
                "transform returned."
            )
