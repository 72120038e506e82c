"""Check that later data has the columns that earlier data had, as scikit-learn does."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from ..sources.kinds import is_frame
from ..sources.matrix import Matrix
from ..sources.parts import require_like


def describe_columns(X: Any, matrix: Matrix) -> dict[str, Any]:
    """`n_features_in_` and, if the columns have names that are text, `feature_names_in_`."""
    found: dict[str, Any] = {"n_features_in_": matrix.shape[1]}
    if matrix.names is None:
        return found
    if is_frame(X):
        validate_data(witness := BaseEstimator(), X, skip_check_array=True)
        return vars(witness) | found
    if all(isinstance(name, str) for name in matrix.names):
        found["feature_names_in_"] = np.array(matrix.names, object)
    return found


def require_same_columns(estimator: Any, X: Any, matrix: Matrix) -> None:
    names, width = vars(estimator).get("feature_names_in_"), estimator.n_features_in_
    if matrix.names is not None and not is_frame(X):
        if matrix.shape[1] == width:
            require_like(matrix, width, names, "the data that was fitted")
    elif matrix.names is not None or names is not None:
        validate_data(estimator, X, reset=False, skip_check_array=True, ensure_2d=False)
    if matrix.shape[1] != width:
        raise ValueError(
            f"X has {matrix.shape[1]} features, but {type(estimator).__name__} is expecting "
            f"{width} features as input. Pass the columns it was fitted on."
        )
