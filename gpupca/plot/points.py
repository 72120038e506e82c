"""Draw any number of labelled points."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas
from matplotlib import cm, colormaps, colors
from matplotlib.lines import Line2D

from ..accuracy import Floats
from ..sources.inputs import as_host
from .common import AS_TEXT, BLUE, GREY, Axes, shown

# More points than this are counted into pixels, where no group lies on top.
MOST_MARKERS, PIXELS = 20_000, 300
MOST_NAMED, MOST_GROUPS = 60, 18
_PALETTE = [
    colormaps["tab20"](at)[:3] for first in (0, 1) for at in range(first, 20, 2) if at // 2 != 7
]
_OTHER = (0.7, 0.7, 0.7)


@dataclass
class Colouring:
    palette: Floats
    """Red, green and blue in each row."""
    codes: Floats
    """Each point's row of that."""
    title: str = ""
    groups: list[str] | None = None
    """What each colour stands for."""
    scale: Any = None
    """Or the range of numbers that they span."""
    names: list[str] | None = None
    """Or each point's own."""

    @classmethod
    def of(cls, labels: Any, count: int) -> Self:
        plain = np.array([colors.to_rgb(BLUE)]), np.zeros(count, int)
        if labels is None:
            return cls(*plain)
        values = pandas.Series(as_host(labels))
        if len(values) != count:
            raise ValueError(
                f"There are {len(values):,} labels for {count:,} rows. Pass one for each."
            )
        title, (codes, kinds) = (
            shown("" if values.name is None else values.name),
            values.factorize(),
        )
        if values.dtype.kind in "fiu" and len(kinds) > MOST_GROUPS:
            numbers = np.ma.masked_invalid(values.to_numpy(float, na_value=np.nan))
            scale = colors.Normalize(numbers.min(), numbers.max())
            palette = np.vstack([colormaps["viridis"](np.arange(256))[:, :3], _OTHER])
            return cls(palette, (255 * scale(numbers)).filled(256).astype(int), title, scale=scale)
        if len(kinds) == count <= MOST_NAMED:
            return cls(*plain, names=[shown(value) for value in values])
        sizes = np.bincount(codes[codes >= 0], minlength=len(kinds))
        largest = np.argsort(-sizes, kind="stable")[:MOST_GROUPS].tolist()
        largest.sort(key=lambda at: kinds[at] if values.dtype.kind in "fiu" else str(kinds[at]))
        places = np.full(len(kinds) + 1, len(largest))  # The last is for a missing label.
        places[largest] = np.arange(len(largest))
        groups = [shown(kinds[at]) or "(blank)" for at in largest]
        groups += ["(other)" if len(kinds) > MOST_GROUPS else "(missing)"] * int(
            sizes[largest].sum() < count
        )
        return cls(np.array([*_PALETTE[: len(largest)], _OTHER]), places[codes], title, groups)


def draw(ax: Axes, points: Floats, colouring: Colouring) -> None:
    if len(points) > MOST_MARKERS:
        _draw_pixels(ax, points, colouring)
    else:
        order = np.random.default_rng(0).permutation(len(points))  # No group ends up on top.
        size, tints = np.clip(8000 / len(points), 2, 28), colouring.palette[colouring.codes[order]]
        ax.scatter(
            *points[order].T, size, tints, alpha=0.8, linewidths=0, rasterized=len(points) > 2000
        )
    for name, point in zip(colouring.names or (), points, strict=False):
        ax.annotate(
            name, point, (3, 3), textcoords="offset points", size="x-small", color=GREY, **AS_TEXT
        )
    if colouring.scale is not None:
        bar = ax.figure.colorbar(cm.ScalarMappable(colouring.scale, "viridis"), ax=ax)
        bar.set_label(colouring.title, **AS_TEXT)
    elif colouring.groups:
        _add_legend(ax, colouring.groups, colouring)


def _draw_pixels(ax: Axes, points: Floats, colouring: Colouring) -> None:
    """Each has its points' mean colour, and is the stronger the more they are."""
    low, high = np.array([(column.min(), column.max()) for column in points.T], float).T
    margin = 0.03 * np.where(high > low, high - low, 1)
    low, high = low - margin, high + margin
    x, y = (
        ((column - a) * (PIXELS / (b - a))).astype(np.intp)
        for column, a, b in zip(points.T, low, high, strict=True)
    )
    pixels = y * PIXELS + x
    counts = np.bincount(pixels, minlength=PIXELS**2)
    sums = [np.bincount(pixels, tint[colouring.codes], PIXELS**2) for tint in colouring.palette.T]
    strength = (counts > 0) * (0.35 + 0.65 * np.log1p(counts) / np.log1p(counts.max()))
    picture = np.column_stack([*(sums / np.maximum(counts, 1)), strength]).clip(0, 1)
    extent = low[0], high[0], low[1], high[1]
    ax.imshow(
        picture.reshape(PIXELS, PIXELS, 4),
        origin="lower",
        extent=extent,
        aspect="auto",
        interpolation="nearest",
    )


def _add_legend(ax: Axes, groups: list[str], colouring: Colouring) -> None:
    dots = [
        Line2D([], [], color=tint, marker="o", linestyle="")
        for tint in colouring.palette[: len(groups)]
    ]
    # The texts are set afterwards, because legend would leave out any that starts with _.
    place = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False, "fontsize": "small"}
    legend = ax.legend(dots, ["."] * len(dots), title=colouring.title or None, **place)
    legend.get_title().set(**AS_TEXT)
    for text, group in zip(legend.get_texts(), groups, strict=True):
        text.set(text=group, **AS_TEXT)
