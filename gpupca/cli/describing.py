"""A model, and the files that it was fitted on, for a person or for a program."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

from ..estimators.pca import PCA
from ..sources.files import Shards
from ..sources.options import listed
from .messages import printable

MOST_LINES, MOST_NAMES = 30, 20
_some = partial(listed, most=MOST_NAMES, spell=str)


def describe(pca: PCA, source: Shards | None, as_json: bool) -> str:
    columns = source.columns if source else list(getattr(pca, "feature_names_in_", ()))
    if as_json:
        return json.dumps(_facts(pca, columns, source))
    heading, *rows = repr(pca.summary()).splitlines()
    if len(rows) > MOST_LINES:
        rows[MOST_LINES - 2 : -1] = [f"... {len(rows) - MOST_LINES + 1:,} more, which --json lists"]
    steps = ["centred" if pca.center else "not centred", "scaled" if pca.scale else "not scaled"]
    steps += ["ZCA-whitened" if pca.whiten == "zca" else "whitened"] * bool(pca.whiten)
    lines = [heading, *rows, ""]
    lines.append(
        f"data: {pca.n_samples_:,} samples of {pca.n_features_in_:,} features, {', '.join(steps)}"
    )
    if columns:
        lines.append(f"used: {_some(columns)}")
    if source and (columns or source.reasons):
        lines.append(f"set aside: {_some(source.explained) or 'nothing'}")
    lines.append(f"backend: {pca.report_.backend} ({pca.report_.reason})")
    return "\n".join(map(printable, lines))


def _facts(pca: PCA, columns: Sequence[str], source: Shards | None) -> dict[str, Any]:
    facts = {
        "explained_variance": pca.explained_variance_.tolist(),
        "explained_variance_ratio": pca.explained_variance_ratio_.tolist(),
        "n_components": pca.n_components_,
        "n_samples": pca.n_samples_,
        "n_features": pca.n_features_in_,
        "columns": columns or [f"x{at}" for at in range(pca.n_features_in_)],
        **{name: getattr(pca, name) for name in ("center", "scale", "whiten")},
        **asdict(pca.report_),
    }
    return facts | ({"set_aside": source.reasons, "notes": source.notes} if source else {})
