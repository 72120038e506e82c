"""Check that later data has the columns that earlier data had, as scikit-learn does."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from ..accuracy import Floats
from ..sources.inputs import as_matrix, naming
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


def wants_frame(estimator: Any) -> bool:
    """Whether `set_output` or scikit-learn's configuration asks for a DataFrame."""
    chosen = getattr(estimator, "_sklearn_output_config", {}).get("transform")
    return (chosen or get_config()["transform_output"]) != "default"


def reference_axes(estimator: Any, reference: Any) -> Floats:
    """Another fit's axes, or an array's rows, which must be over the estimator's columns."""
    if isinstance(reference, BaseEstimator):
        check_is_fitted(reference)
    with naming("the reference"):
        matrix = as_matrix(getattr(reference, "components_", reference))
        matrix.require_finite()
    names = getattr(reference, "feature_names_in_", matrix.names)
    ours = vars(estimator).get("feature_names_in_")
    other = replace(matrix, names=names, label="the reference")
    require_like(other, estimator.n_features_in_, ours, "this fit")
    return matrix.dense(np.dtype(np.float64)).host_data()
