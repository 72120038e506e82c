"""Pictures of data, seen along two of a model's axes."""

from collections.abc import Iterator
from copy import copy
from typing import Any

import numpy as np

from ..accuracy import Floats
from ..estimators.pca import PCA
from ..sources.inputs import as_host
from .common import AS_TEXT, Axes, canvas, require_components, shown, title_of
from .points import Colouring, draw

Pair = tuple[int, int]

INK = "#222222"


def scores(
    pca: PCA, X: Any, labels: Any = None, *, components: Pair = (0, 1), ax: Axes | None = None
) -> Axes:
    """The rows of X, which is anything that `transform` takes, coloured by a label for each."""
    points = np.concatenate(list(each_pair(pca, X, components)))
    return draw_scores(pca, points, labels, components, ax)


def biplot(
    pca: PCA,
    X: Any,
    labels: Any = None,
    *,
    components: Pair = (0, 1),
    top: int = 10,
    ax: Axes | None = None,
) -> Axes:
    """The scores, with an arrow for each of the `top` features' loadings."""
    return add_arrows(pca, components, top, scores(pca, X, labels, components=components, ax=ax))


def each_pair(pca: PCA, X: Any, components: Pair) -> Iterator[Floats]:
    """Two columns of the scores, without the work for the others."""
    if len(components) != 2:
        raise ValueError(f"components must be two numbers, but is {components!r}.")
    require_components(pca, components)
    two, which = copy(pca).set_params(whiten=bool(pca.whiten)), list(components)
    two.components_, two.explained_variance_ = (
        pca.components_[which],
        pca.explained_variance_[which],
    )
    for batch in two.transform_batches(X):
        yield np.moveaxis(
            as_host(batch), pca.feature_axis if pca.feature_axis is not None else 1, -1
        ).reshape(-1, 2)


def draw_scores(pca: PCA, points: Floats, labels: Any, components: Pair, ax: Axes | None) -> Axes:
    colouring, ax = Colouring.of(labels, len(points)), canvas(ax)
    draw(ax, points, colouring)
    ax.set(xlabel=title_of(pca, components[0]), ylabel=title_of(pca, components[1]))
    return ax


def add_arrows(pca: PCA, components: Pair, top: int, ax: Axes) -> Axes:
    """All stretched alike to fill the picture. The upper and right axes give their true sizes."""
    table = pca.loadings().iloc[:, list(components)]
    table = table.iloc[np.argsort(-np.hypot(*table.to_numpy().T), kind="stable")[:top]]
    reach = np.abs([ax.get_xlim(), ax.get_ylim()]).max(1)
    stretch = 0.75 / ((np.abs(table.to_numpy()) / reach).max(initial=0) or 1)
    tips = stretch * table.to_numpy()
    places = _apart(tips / reach) * reach
    for name, tip, place in zip(table.index, tips, places, strict=True):
        ax.annotate(
            "",
            tip,
            (0, 0),
            arrowprops={"arrowstyle": "->", "color": INK, "shrinkA": 0, "shrinkB": 0},
        )
        box = {"color": "white", "alpha": 0.7, "pad": 0.5, "linewidth": 0}
        side = "left" if tip[0] >= 0 else "right"
        ax.text(
            *place, shown(name), ha=side, va="center", size="small", color=INK, bbox=box, **AS_TEXT
        )
    ax.set(xlim=1.25 * reach[0] * np.array([-1, 1]), ylim=reach[1] * np.array([-1, 1]))
    both_ways = (lambda score: score / stretch, lambda loading: loading * stretch)
    ax.secondary_xaxis("top", functions=both_ways).set_xlabel("loading")
    if not ax.get_legend():
        ax.secondary_yaxis("right", functions=both_ways)
    return ax


def _apart(tips: Floats, line: float = 0.075, width: float = 0.5) -> Floats:
    """Places for the arrows' names, moved outwards until none covers another."""
    places = 1.03 * tips
    order = np.argsort(np.abs(places[:, 1]))
    for done, at in enumerate(order):
        others = places[order[:done]]
        near = others[
            (np.abs(others[:, 0] - places[at, 0]) < width) & (others[:, 0] * places[at, 0] >= 0), 1
        ]
        while (np.abs(near - places[at, 1]) < line).any():
            places[at, 1] += np.copysign(line / 4, places[at, 1])
    return places
