"""Pictures of the model alone."""

import math

import numpy as np
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ..estimators.pca import PCA
from .common import AS_TEXT, BLUE, GREY, RED, Axes, canvas, require_components, shown, title_of

MOST_BARS = 60


def scree(pca: PCA, *, ax: Axes | None = None) -> Axes:
    """Each component's share of the variance, and the cumulative share."""
    require_components(pca, [0])
    summary, ax = pca.summary(), canvas(ax)
    places = np.arange(len(summary.share))
    if few := len(places) <= MOST_BARS:
        ax.bar(places, summary.share, color=BLUE, label="share")
    else:
        ax.stairs(
            summary.share, np.arange(len(places) + 1) - 0.5, fill=True, color=BLUE, label="share"
        )
    ax.plot(
        places, summary.cumulative, color=RED, marker="o" * few, markersize=4, label="cumulative"
    )
    ax.set(
        xlabel="component",
        ylabel="share of the variance",
        ylim=(0, 1.05 * summary.cumulative[-1] or 1),
    )
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(loc="center right", frameon=False)
    return ax


def loadings(pca: PCA, component: int = 0, *, top: int = 20, ax: Axes | None = None) -> Axes:
    """The features that load most heavily on one component."""
    require_components(pca, [component])
    values, ax = pca.loadings().iloc[:, component], canvas(ax)
    values = values.iloc[np.argsort(-np.abs(values.to_numpy()), kind="stable")[:top]]
    places = -np.arange(len(values))
    ax.barh(places, values, color=np.where(values < 0, RED, BLUE))
    ax.set_yticks(places, [shown(name) for name in values.index], **AS_TEXT)
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.set_xlabel(f"loading on {title_of(pca, component)}")
    return ax


def images(pca: PCA, shape: tuple[int, ...], *, count: int = 12, ax: Axes | None = None) -> Axes:
    """The first axes as images of the samples' `shape`: (H, W), (H, W, 3) or (3, H, W)."""
    require_components(pca, [0])
    shape, features = tuple(shape), pca.n_features_in_
    if math.prod(shape) != features or not (
        len(shape) == 2 or (len(shape) == 3 and {1, 3} & {shape[0], shape[2]})
    ):
        raise ValueError(
            f"shape must be (H, W), (H, W, 3) or (3, H, W), with {features} entries, but is "
            f"{shape}."
        )
    axes, ax = pca.components_[: max(count, 1)], canvas(ax)
    tiles = (axes / np.abs(axes).max(1, keepdims=True)).reshape(-1, *shape)
    tiles = np.moveaxis(tiles, 1, -1) if len(shape) == 3 and shape[2] not in (1, 3) else tiles
    height, across = tiles.shape[1] / tiles.shape[2], math.ceil(math.sqrt(len(tiles) * 4 / 3))
    across = min(across, len(tiles))
    for at, tile in enumerate(tiles):
        left, top = 1.1 * (at % across), (height + 0.3) * (at // across)
        extent = left, left + 1, top + height, top
        ax.imshow((tile + 1) / 2, "RdBu", vmin=0, vmax=1, extent=extent, interpolation="nearest")
        ax.text(left + 0.5, top - 0.03, title_of(pca, at), ha="center", va="bottom", size="small")
    ax.set(xlim=(0, 1.1 * across - 0.1), ylim=(top + height, -0.3))
    ax.set_axis_off()
    return ax
