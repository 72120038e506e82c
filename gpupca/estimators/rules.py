"""What a parameter may be, and how to say so."""

import math
import re
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np

Rule = tuple[Callable[[Any], bool], str]


def require(estimator: Any, name: str, rule: Rule) -> None:
    if not rule[0](value := getattr(estimator, name, None)):
        raise ValueError(
            f"The {name!r} parameter of {type(estimator).__name__} must be {rule[1]}. "
            f"Got {value!r} instead."
        )


def either(rule: Rule, other: str | None) -> Rule:
    """Or else that one word, or None."""

    def holds(value: Any) -> bool:
        return (value is None if other is None else is_word(value, other)) or rule[0](value)

    return holds, f"{other!r} or {rule[1]}"


def is_count(value: Any, least: int) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least


def is_size(value: Any) -> bool:
    return isinstance(value, float | Real) and 0 <= float(value) < math.inf


def is_word(value: Any, *words: str) -> bool:
    return isinstance(value, str) and value in words


def one_of(*words: str) -> Rule:
    return lambda value: is_word(value, *words), "one of " + ", ".join(map(repr, words))


FLAG: Rule = lambda value: isinstance(value, bool | np.bool_), "True or False"
COUNT: Rule = lambda value: is_count(value, 1), "a whole number of at least 1"
SIZE: Rule = is_size, "0 or a positive number"
JOBS: Rule = lambda value: value is None or isinstance(value, Integral), "None or a whole number"
RANDOM_STATE: Rule = (
    lambda value: (
        value is None
        or is_count(value, 0)
        or isinstance(value, np.random.RandomState | np.random.Generator)
    ),
    "None, a whole number, or a NumPy RandomState or Generator",
)
BACKEND: Rule = (
    lambda value: isinstance(value, str) and bool(re.fullmatch(r"auto|cpu|cuda(:\d+)?", value)),
    "'auto', 'cpu', 'cuda', or 'cuda:N' for GPU number N",
)
