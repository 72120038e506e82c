"""Check an estimator's parameters, and turn them into the settings of a fit."""

import math
import re
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np

from ..problem import Settings

Rule = tuple[Callable[[Any], bool], str]


def _is_count(value: Any, least: int) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least


def _is_word(value: Any, *words: str) -> bool:
    return isinstance(value, str) and value in words


def _one_of(*words: str) -> Rule:
    return lambda value: _is_word(value, *words), "one of " + ", ".join(map(repr, words))


_FLAG: Rule = lambda value: isinstance(value, bool | np.bool_), "True or False"
_RULES: dict[str, Rule] = {
    "n_components": (
        lambda value: (
            value is None
            or _is_count(value, 0)
            or _is_word(value, "mle")
            or (isinstance(value, Real) and 0 < float(value) < 1)
        ),
        "a whole number, a share of the variance above 0 and below 1, 'mle', or None for all",
    ),
    "copy": _FLAG,
    "whiten": _FLAG,
    "center": _FLAG,
    "scale": _FLAG,
    "progress": _FLAG,
    "batch_size": (lambda value: value is None or _is_count(value, 1), "None or at least 1"),
    "svd_solver": _one_of("auto", "full", "covariance_eigh", "arpack", "randomized"),
    "tol": (
        lambda value: isinstance(value, Real) and 0 <= float(value) < math.inf,
        "0 for the default accuracy, or a positive relative error",
    ),
    "iterated_power": (
        lambda value: _is_word(value, "auto") or _is_count(value, 0),
        "'auto' or a whole number",
    ),
    "n_oversamples": (lambda value: _is_count(value, 1), "a whole number of at least 1"),
    "power_iteration_normalizer": _one_of("auto", "QR", "LU", "none"),
    "random_state": (
        lambda value: (
            value is None
            or _is_count(value, 0)
            or isinstance(value, np.random.RandomState | np.random.Generator)
        ),
        "None, a whole number, or a NumPy RandomState or Generator",
    ),
    "backend": (
        lambda value: isinstance(value, str) and bool(re.fullmatch(r"auto|cpu|cuda(:\d+)?", value)),
        "'auto', 'cpu', 'cuda', or 'cuda:N' for GPU number N",
    ),
}


def settings_of(estimator: Any) -> Settings:
    """Raises ValueError for the first parameter that is not valid."""
    for name, (holds, wanted) in _RULES.items():
        value = getattr(estimator, name, None)
        if not holds(value):
            raise ValueError(
                f"The {name!r} parameter of {type(estimator).__name__} must be {wanted}. "
                f"Got {value!r} instead."
            )
    state, iterations = estimator.random_state, estimator.iterated_power
    return Settings(
        n_components=estimator.n_components,
        center=bool(estimator.center),
        scale=bool(estimator.scale),
        svd_solver=estimator.svd_solver,
        tol=float(estimator.tol),
        iterations=None if iterations == "auto" else int(iterations),
        n_oversamples=int(estimator.n_oversamples),
        seed=int.from_bytes(state.bytes(4)) if hasattr(state, "bytes") else int(state or 0),
        backend=estimator.backend,
        progress=bool(estimator.progress),
    )
