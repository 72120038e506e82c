"""Pictures of a fitted PCA. Each draws on an Axes, by default a new one, and returns it."""

from ..extras import optional

for _library in ("matplotlib", "pandas"):
    optional(_library, "gpupca.plot", "plot")

from .components import images, loadings, scree  # noqa: E402
from .samples import biplot, scores  # noqa: E402

__all__ = ["biplot", "images", "loadings", "scores", "scree"]
