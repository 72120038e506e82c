"""gpupca info."""

import json
from argparse import Namespace

from .. import backends
from ..config import show_config


def run(given: Namespace) -> None:
    if given.model is not None:
        from ..estimators.saving import load
        from .describing import describe

        print(describe(load(given.model), None, given.json))
    elif given.json:
        print(json.dumps({"backends": backends.describe()}))
    else:
        show_config()
