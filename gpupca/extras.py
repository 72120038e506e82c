"""Libraries that only some jobs need."""

import importlib
from types import ModuleType


def optional(module: str, job: str, extra: str) -> ModuleType:
    """Raises ImportError with the cure."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{job} needs {module}. In gpupca's folder run pip install '.[{extra}]'."
        ) from error
