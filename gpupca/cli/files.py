"""Open a command's inputs, having checked that its outputs can be written and harm none."""

import os
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..estimators.pca import PCA
from ..estimators.saving import load
from ..sources.files import Shards
from ..sources.options import Options
from ..sources.paths import expanded
from .messages import UsageError, tell

_SHARED = ("key", "columns", "transpose", "missing", "sep", "decimal", "encoding", "header")


def open_inputs(given: Namespace, outputs: Sequence[str | None], **others: Any) -> Shards:
    try:
        shared = {name: getattr(given, name) for name in _SHARED}
        chosen: dict[str, Any] = {"exclude": given.exclude or (), "index": given.index or ()}
        options = Options(**shared, **chosen, **others, progress=is_watched(), as_flags=True)
    except ValueError as error:
        raise UsageError(error) from None
    paths = expanded(given.inputs)
    model = [Path(given.model).expanduser()] if "model" in given else []
    _require_free([name for name in outputs if name is not None], paths + model)
    shards = Shards(paths, options)
    for note in shards.notes:
        tell("note", note)
    return shards


def open_model(path: str) -> PCA:
    if not isinstance(model := load(path), PCA):
        raise ValueError(
            f"{path} holds a {type(model).__name__}, and the command applies only PCA. Open it in "
            "Python with gpupca.load."
        )
    return model


def is_watched() -> bool:
    return sys.stderr.isatty()


def _require_free(outputs: list[str], inputs: list[Path]) -> None:
    targets = [Path(name).expanduser().resolve() for name in outputs]
    for name, target in zip(outputs, targets, strict=True):
        if targets.count(target) > 1:
            raise UsageError(f"{name} is named for two outputs. Give each a file of its own.")
        if target.exists() and any(target.samefile(path) for path in inputs):
            raise UsageError(
                f"{name} is an input, and will not be overwritten. Choose another name."
            )
        if target.exists() and not target.is_file():
            raise UsageError(f"{name} is a folder or a device. Name a file.")
        if not target.parent.is_dir() or not os.access(target.parent, os.W_OK):
            raise UsageError(
                f"{name} cannot be written: there is no writable folder {target.parent}."
            )
