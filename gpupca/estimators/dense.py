"""What the estimators beside PCA share: they take dense data that is in memory."""

import math
import os
from functools import partial
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from .. import backends
from ..accuracy import Floats
from ..backends import Backend
from ..beyond.points import largest
from ..hardware import CORE_RATE, Card, usable_cores
from ..plan import CUDA_START_SECONDS
from ..sources.foreign import as_tensor, is_tensor
from ..sources.inputs import as_host
from ..sources.kinds import as_source, is_one_shot
from ..sources.matrix import Array, Matrix
from ..sources.parts import Parts
from .columns import require_same_columns, wants_frame
from .rules import Rule, require


class DenseEstimator(BaseEstimator):
    """A fit sets its attributes in one step at the end, so a failure changes nothing."""

    backend: str
    _RULES: ClassVar[dict[str, Rule]]

    def _require_valid(self) -> None:
        for name, rule in self._RULES.items():
            require(self, name, rule)

    def _matrix(self, X: Any) -> Matrix:
        name = type(self).__name__
        if (
            isinstance(X, str | os.PathLike)
            or is_one_shot(X)
            or isinstance(matrix := as_source(X), Parts)
        ):
            raise TypeError(
                f"{name} takes one array or DataFrame that is in memory, but X is a "
                f"{type(X).__name__}. Load it into one, or reduce it with PCA first."
            )
        if matrix.fill is not None:
            raise TypeError(
                f"{name} needs dense data, but X is sparse. Pass X.toarray(), or reduce it with "
                "PCA first."
            )
        return matrix

    def _new_rows(self, X: Any) -> Matrix:
        check_is_fitted(self)
        require_same_columns(self, X, matrix := self._matrix(X))
        return matrix

    def _choose(self, matrix: Matrix, products: float) -> Backend:
        """For a fit of about so many float64 multiply-adds."""

        def pays(card: Card) -> bool:
            on_card = products * card.float64_ratio / card.rate + CUDA_START_SECONDS
            return 2 * products / (CORE_RATE * usable_cores()) > on_card

        return backends.choose(self.backend, matrix.device, pays)[0]

    def _replace_results(self, results: dict[str, Any]) -> None:
        kept = {name: value for name, value in vars(self).items() if not name.endswith("_")}
        self.__dict__ = kept | results

    def _returned(self, table: Floats, matrix: Matrix) -> Array:
        """Scores from the host, for `set_output` or else as `_in_place_of` gives them."""
        if wants_frame(self):
            return table.astype(matrix.result_dtype, order="C")
        return self._in_place_of(table, matrix)

    def _in_place_of(self, table: Floats, matrix: Matrix) -> Array:
        """A result from the host, as the kind of array that the rows came in."""
        table = table.astype(matrix.result_dtype, order="C")
        if matrix.device is not None:
            backend = backends.choose_for_rows(self.backend, matrix.device)
            table = backend.perform(partial(backend.upload, table))
        return like_given(table, matrix)


class DenseTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, DenseEstimator):
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one .npz for `gpupca.load`, which replaces any old file only once it is whole."""
        from .saving import save

        save(self, path)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def like_given(array: Array, matrix: Matrix) -> Array:
    """As a tensor if the rows were one, and as NumPy's if they were another library's."""
    given = matrix.form and matrix.form.given
    if is_tensor(given):
        return as_tensor(array, given)
    return array if given is None else as_host(array)


def host_points(matrix: Matrix, copy: bool = False) -> Floats:
    """The rows, finite, in float32 or float64."""
    points = matrix.host_data()
    points = np.array(points, matrix.result_dtype, copy=copy or None, order="C" if copy else "K")
    if not math.isfinite(largest(points)):
        matrix.require_finite()
    return points


def require_square(shape: tuple[int, int], what: str) -> None:
    if shape[0] != shape[1]:
        raise ValueError(
            f"A precomputed {what} must be a square matrix of samples by samples, but X has shape "
            f"{shape}."
        )


def require_more_rows(rows: int, name: str, value: int) -> None:
    if rows <= value:
        raise ValueError(
            f"{name}={value} needs more rows than that, but X has {rows} sample{'s' * (rows > 1)}. "
            f"Lower {name}."
        )
