"""Fast, accurate PCA on NVIDIA GPUs and CPUs: a drop-in for scikit-learn's."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .config import show_config
    from .estimators.discriminant import LinearDiscriminantAnalysis
    from .estimators.incremental import IncrementalPCA
    from .estimators.kernel_pca import KernelPCA
    from .estimators.locally_linear import LocallyLinearEmbedding
    from .estimators.pca import PCA
    from .estimators.saving import load
    from .estimators.spectral import SpectralEmbedding
    from .sources.files import read

__all__ = [
    "PCA",
    "IncrementalPCA",
    "KernelPCA",
    "LinearDiscriminantAnalysis",
    "LocallyLinearEmbedding",
    "SpectralEmbedding",
    "load",
    "read",
    "show_config",
]
_HOMES = {
    "PCA": ".estimators.pca",
    "IncrementalPCA": ".estimators.incremental",
    "KernelPCA": ".estimators.kernel_pca",
    "LinearDiscriminantAnalysis": ".estimators.discriminant",
    "LocallyLinearEmbedding": ".estimators.locally_linear",
    "SpectralEmbedding": ".estimators.spectral",
    "load": ".estimators.saving",
    "read": ".sources.files",
    "show_config": ".config",
}


def __getattr__(name: str) -> Any:
    # The libraries take a second to import, so they wait until a name is asked for.
    if name == "plot":
        return import_module(".plot", __name__)
    if name in _HOMES:
        return getattr(import_module(_HOMES[name], __name__), name)
    raise AttributeError(f"module 'gpupca' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
