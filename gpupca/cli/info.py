"""gpupca info."""

import json
from argparse import Namespace

from .. import backends
from ..config import show_config


def run(given: Namespace) -> None:
    if given.model is not None:
        from .describing import describe
        from .files import open_model

        print(describe(open_model(given.model), None, given.json))
    elif given.json:
        print(json.dumps({"backends": backends.describe()}))
    else:
        show_config()
