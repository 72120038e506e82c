"""gpupca fit."""

from argparse import Namespace
from contextlib import ExitStack

from .. import backends
from ..archive import replacing
from ..estimators.pca import PCA
from .describing import describe
from .files import is_watched, open_inputs
from .messages import UsageError
from .writers import require_format, write_rows


def run(given: Namespace) -> None:
    if given.scores is not None:
        require_format(given.scores)
    for flag, name, suffixes in [
        ("-o", given.output, (".npz",)),
        ("--report", given.report, (".html", ".htm")),
    ]:
        if name is not None and not name.lower().endswith(suffixes):
            raise UsageError(
                f"{flag} {name} must end in {suffixes[0]}. For the scores, use --scores."
            )
    if given.report is not None:
        from .. import page
    elif given.color is not None:
        raise UsageError("--color applies only to --report.")
    if given.backend.startswith("cuda"):  # Any refusal then comes before the reading.
        backends.choose(given.backend, None, bool)
    outputs = [given.output, given.scores, given.report]
    source = open_inputs(given, outputs, required=[given.color] if given.color else [])
    if given.color is not None and given.color not in source.labelled_by:
        raise UsageError(
            f"--color takes one of the columns that were set aside: {source.labelled_by}."
        )
    pca = PCA(given.k, scale=given.scale, whiten=given.whiten, center=not given.no_center)
    pca.set_params(backend=given.backend, progress=is_watched()).fit(source)
    with ExitStack() as drafts:  # None takes its place until all are written.
        if given.scores is not None:
            file, columns = (
                drafts.enter_context(replacing(given.scores)),
                list(pca.get_feature_names_out()),
            )
            write_rows(file, given.scores, pca.transform_batches(source), columns, source)
        if given.report is not None:
            drafts.enter_context(replacing(given.report)).write(
                page.render(pca, source, given.color).encode()
            )
        if given.output is not None:
            pca.set_params(progress=False).save(given.output)
    print(describe(pca, source, given.json))
