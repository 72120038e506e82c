"""What all the pictures share."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

from ..estimators.pca import PCA

Axes = Any

BLUE, RED, GREY = "#3b6ea8", "#c4453c", "#555555"
# Matplotlib would otherwise take a user's $ for mathematics, or hand their text to TeX.
AS_TEXT = {"parse_math": False, "usetex": False}
LONGEST_TEXT = 30


def canvas(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(layout="constrained").add_subplot()
    return ax


def shown(value: object) -> str:
    text = "".join(each if each.isprintable() else " " for each in str(value))
    return text if len(text) <= LONGEST_TEXT else f"{text[: LONGEST_TEXT - 10]}…{text[-9:]}"


def title_of(pca: PCA, component: int) -> str:
    return f"pca{component} ({pca.explained_variance_ratio_[component]:.1%})"


def require_components(pca: PCA, components: Sequence[int]) -> None:
    count = len(pca.summary().share)
    for component in components:
        if not (isinstance(component, Integral) and 0 <= component < count):
            raise ValueError(
                f"There is no component {component!r}: the model has {count}, counting from 0."
            )
