"""Fast, accurate PCA on NVIDIA GPUs and CPUs: a drop-in for scikit-learn's."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .estimators.pca import PCA

__all__ = ["PCA"]


def __getattr__(name: str) -> Any:
    # scikit-learn takes a second to import, so it waits until the class is asked for.
    if name == "PCA":
        from .estimators.pca import PCA

        return PCA
    raise AttributeError(f"module 'gpupca' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
