"""Check an estimator's parameters, and turn them into the settings of a fit."""

import functools
import inspect
from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np

from ..problem import Settings
from .rules import (
    BACKEND,
    COUNT,
    FLAG,
    RANDOM_STATE,
    Rule,
    is_count,
    is_size,
    is_word,
    one_of,
    require,
)

_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


_RULES: dict[str, Rule] = {
    "n_components": (
        lambda value: (
            value is None
            or is_count(value, 0)
            or is_word(value, "mle")
            or (isinstance(value, Real) and 0 < float(value) < 1)
        ),
        "a whole number, a share of the variance above 0 and below 1, 'mle', or None for all",
    ),
    "copy": FLAG,
    "whiten": (
        lambda value: isinstance(value, bool | np.bool_) or is_word(value, "zca"),
        "True, False or 'zca'",
    ),
    "whiten_eps": (is_size, "0, or a positive number to add to each variance"),
    "feature_axis": (
        lambda value: value is None or is_count(value, -64),
        "None for a table, or the number of the axis that holds the features",
    ),
    "center": FLAG,
    "scale": FLAG,
    "progress": FLAG,
    "batch_size": (lambda value: value is None or is_count(value, 1), "None or at least 1"),
    "svd_solver": one_of("auto", "full", "covariance_eigh", "arpack", "randomized"),
    "tol": (is_size, "0 for the default accuracy, or a positive relative error"),
    "iterated_power": (
        lambda value: is_word(value, "auto") or is_count(value, 0),
        "'auto' or a whole number",
    ),
    "n_oversamples": COUNT,
    "power_iteration_normalizer": one_of("auto", "QR", "LU", "none"),
    "random_state": RANDOM_STATE,
    "backend": BACKEND,
}


def require_valid(estimator: Any, names: Iterable[str] = _RULES) -> None:
    """Raise ValueError for the first of these parameters that is not."""
    defaults = _defaults(estimator.__class__)
    for name in names:
        value = getattr(estimator, name, None)
        if value is not defaults[name]:
            require(estimator, name, _RULES[name])


@functools.cache
def _defaults(kind: type) -> dict[str, Any]:
    """Those that are valid, which spares a small fit a tenth of its time."""
    found = {name: each.default for name, each in inspect.signature(kind).parameters.items()}
    valid = {name for name, (holds, _) in _RULES.items() if holds(found.get(name))}
    return {name: found.get(name) if name in valid else object() for name in _RULES}


def settings_of(estimator: Any) -> Settings:
    require_valid(estimator)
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


def to_json(value: Any) -> Any:
    """A valid parameter as plain values. A random generator becomes its state."""
    if isinstance(value, np.random.RandomState):
        return {"RandomState": to_json(value.get_state(legacy=False))}
    if isinstance(value, np.random.Generator):
        return {"Generator": to_json(value.bit_generator.state)}
    if isinstance(value, dict):
        return {key: to_json(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return list(map(to_json, value))
    if hasattr(value, "tolist"):
        return value.tolist()
    return float(value) if isinstance(value, Real) and not isinstance(value, int) else value


def from_json(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    try:
        ((kind, state),) = value.items()
        bits = {name: getattr(np.random, name) for name in _BIT_GENERATORS}[
            state["bit_generator"]
        ]()
        if kind == "Generator":
            bits.state = state
            return np.random.Generator(bits)
        (random := np.random.RandomState(bits)).set_state(state)
        return random
    except (LookupError, OverflowError, TypeError, ValueError) as error:
        raise ValueError(f"its random_state is not one of NumPy's ({error!r})") from None
