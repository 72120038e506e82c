"""gpupca transform."""

import warnings
from argparse import Namespace

from .. import backends
from ..archive import replacing
from .files import is_watched, open_inputs, open_model
from .messages import tell
from .writers import require_format, write_rows


def run(given: Namespace) -> None:
    require_format(given.output)
    if given.backend.startswith("cuda"):
        backends.choose(given.backend, None, bool)
    pca = open_model(given.model).set_params(
        backend=given.backend, progress=is_watched(), feature_axis=None
    )
    scores, names = list(pca.get_feature_names_out()), list(getattr(pca, "feature_names_in_", ()))
    if given.inverse:
        source = open_inputs(given, [given.output], features=scores)
        columns = names or [f"x{at}" for at in range(pca.n_features_in_)]
    else:
        source = open_inputs(
            given, [given.output], features=names, fill=pca.mean_ if pca.center else None
        )
        columns = scores
    if (source.matrix.names is None) == bool(names) and not given.inverse:
        lacking = "the input" if names else "the model"
        tell("note", f"Took the columns in order, since {lacking} has no names for them.")
    with warnings.catch_warnings(), replacing(given.output) as file:
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        method = pca.inverse_transform_batches if given.inverse else pca.transform_batches
        write_rows(file, given.output, method(source), columns, source)
    tell("note", f"Wrote {source.shape[0]:,} rows of {len(columns):,} numbers to {given.output}.")
