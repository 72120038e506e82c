"""An estimator as an archive, and back. docs/saving.md has the format."""

import os
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ..archive import Archive
from . import pca_archive
from .parameters import from_json, to_json
from .pca import PCA

# Subclasses come first, and PCA before the classes that are slow to import.
_NAMES = (
    "IncrementalPCA",
    "PCA",
    "KernelPCA",
    "LinearDiscriminantAnalysis",
    "LocallyLinearEmbedding",
)


def save(model: Any, path: str | os.PathLike[str]) -> None:
    check_is_fitted(model, "n_features_in_")
    own = pca_archive.pack(model) if isinstance(model, PCA) else model._pack()
    name = next(name for name in _NAMES if isinstance(model, _kind(name)))
    names = vars(model).get("feature_names_in_")
    header = {
        "estimator": name,
        "parameters": {key: to_json(getattr(model, key)) for key in _kind(name)().get_params()},
        "output": getattr(model, "_sklearn_output_config", {}).get("transform"),
        "n_features": int(model.n_features_in_),
        "feature_names": None if names is None else list(names),
    }
    archive = Archive(header | own.header, own.arrays)
    try:
        _unpack(archive)
    except ValueError as error:
        raise ValueError(
            f"{path} was not written, because the model's attributes have been changed and no "
            f"longer agree: {error}."
        ) from None
    archive.write(path)


def load(path: str | os.PathLike[str]) -> Any:
    """Open a model that its `save` method wrote. It runs no code from the file, and needs no GPU.

    Raises ValueError, with the file and the cause, if that is cut short, damaged, inconsistent,
    not a model, or from a newer gpupca.
    """
    file = Path(path).expanduser()
    try:
        return _unpack(Archive.read(file))
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path} cannot be loaded: {str(error).rstrip('.')}.") from error


def _kind(name: str) -> Any:
    return getattr(import_module("gpupca"), name)


def _unpack(archive: Archive) -> Any:
    if (name := archive.field("estimator", str)) not in _NAMES:
        raise ValueError(f"it holds a {name!r}, which this gpupca does not have")
    parameters = archive.field("parameters", dict)
    if odd := sorted(set(parameters) ^ set(_kind(name)().get_params())):
        raise ValueError(f"its parameters differ from {name}'s in {odd}")
    model = _kind(name)(**{key: from_json(value) for key, value in parameters.items()})
    if (output := archive.field("output", str, type(None))) not in (
        None,
        "default",
        "pandas",
        "polars",
    ):
        raise ValueError(f"its output is {output!r}")
    model.set_output(transform=output)
    model.n_features_in_ = features = archive.field("n_features", int)
    if (names := archive.field("feature_names", list, type(None))) is not None:
        if len(names) != features or not all(isinstance(name, str) for name in names):
            raise ValueError(f"its feature_names are not {features} names")
        model.feature_names_in_ = np.array(names, object)
    if isinstance(model, PCA):
        pca_archive.unpack(model, archive)
    else:
        model._unpack(archive)
    return model
