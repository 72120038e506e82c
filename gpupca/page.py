"""One self-contained HTML page about a fit."""

import base64
import io
import warnings
from collections.abc import Callable
from functools import partial
from html import escape
from importlib.resources import files
from typing import Any

import numpy as np

from . import plot  # First, since it says what to install.
from .accuracy import Floats
from .estimators.pca import PCA
from .plot.common import Axes
from .plot.points import MOST_GROUPS, MOST_NAMED
from .plot.samples import add_arrows, draw_scores, each_pair
from .sources.files import Shards
from .sources.options import listed

MOST_POINTS, MOST_ROWS, MOST_NAMES = 2**21, 15, 60
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_some = partial(listed, most=MOST_NAMES, spell=str)


def render(pca: PCA, source: Shards, color: str | None) -> str:
    """`color` names one of the source's labels."""
    title = f"PCA of {listed([path.name for path in source.paths], 1, str)}"
    sections = [
        ("Variance", _table(pca)),
        ("Scree", _picture("Scree plot", partial(plot.scree, pca))),
    ]
    if pca.n_components_ > 1:
        sections += _samples(pca, source, color)
    for component in range(min(2, pca.n_components_)):
        heading = f"Loadings on pca{component}"
        sections.append((heading, _picture(heading, partial(plot.loadings, pca, component))))
    body = "\n".join(
        f"<section><h2>{heading}</h2>\n{content}</section>" for heading, content in sections
    )
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{POLICY}">
<title>{_text(title)}</title>
<style>
{files(__package__).joinpath("page.css").read_text("utf-8")}</style>
<h1>{_text(title)}</h1>
<p>{pca.n_samples_:,} samples of {pca.n_features_in_:,} features</p>
<main>
{body}
</main>
<h2>How the fit was done</h2>
{_method(pca, source)}
</html>
"""


def _table(pca: PCA) -> str:
    summary = pca.summary()
    rows = [
        f"<tr><td>pca{at}<td>{summary.variance[at]:.6g}<td>{summary.share[at]:.2%}<td>{summary.cumulative[at]:.2%}\n"
        for at in range(pca.n_components_)
    ]
    head = "<table><tr><th>component<th>variance<th>share<th>cumulative\n"
    table = f"{head}{''.join(rows[:MOST_ROWS])}</table>"
    if more := rows[MOST_ROWS:]:
        table += (
            f"<details><summary>{len(more):,} more</summary>{head}{''.join(more)}</table></details>"
        )
    return table


def _samples(pca: PCA, source: Shards, color: str | None) -> list[tuple[str, str]]:
    step = -(-source.shape[0] // MOST_POINTS)
    points, labels = _every(step, pca, source, color)

    def scores(ax: Axes) -> Axes:
        return draw_scores(pca, points, labels, (0, 1), ax)

    thinned = f"<p>One row in {step:,} is drawn. The fit used them all.</p>" * (step > 1)
    return [
        ("Scores", _picture("Scores on the first two components", scores) + thinned),
        ("Biplot", _picture("Biplot", lambda ax: add_arrows(pca, (0, 1), 10, scores(ax)))),
    ]


def _every(step: int, pca: PCA, source: Shards, color: str | None) -> tuple[Floats, Any]:
    """Evenly spaced rows' scores, and the labels that are to colour them."""
    import pandas

    reader, points, labels, start = source.label_reader(), [], [], 0
    for batch in each_pair(pca, source, (0, 1)):
        rows = np.arange(-start % step, len(batch), step)
        points.append(batch[rows])
        if reader:
            table = reader.take(len(batch))
            color = color or _telling(table)
            labels += [table[color].take(rows).to_pandas()] if color else []
            reader = reader if color else None
        start += len(batch)
    column = pandas.concat(labels).rename(color) if labels else None
    if column is not None and column.nunique() > MOST_GROUPS:  # Text files' labels are all text.
        numbers = pandas.to_numeric(column, errors="coerce")
        column = (
            numbers if numbers.count() > len(column) / 2 and len(column) > MOST_NAMED else column
        )
    return np.concatenate(points), column


def _telling(table: Any) -> str | None:
    """The first column with a few groups or else, for a few rows, the first with their names."""
    import pyarrow

    plain = [field.name for field in table.schema if not pyarrow.types.is_nested(field.type)]
    counts = {name: len(table[name].unique()) for name in plain}
    groups = (
        name for name, count in counts.items() if 1 < count <= min(MOST_GROUPS, len(table) / 2)
    )
    names = (name for name, count in counts.items() if count == len(table) <= MOST_NAMED)
    return next(groups, None) or next(names, None)


def _picture(description: str, draw: Callable[..., Axes]) -> str:
    """As SVG whose text the browser sets, so any alphabet shows. In an img it can run nothing."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    file = io.BytesIO()
    with (
        rc_context({"svg.fonttype": "none", "svg.hashsalt": "", "text.usetex": False}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure((6.4, 4.4), layout="constrained")
        draw(ax=figure.add_subplot())
        figure.savefig(
            file,
            format="svg",
            dpi=150,
            metadata=dict.fromkeys(["Date", "Creator", "Type", "Format"]),
        )
    encoded = base64.b64encode(file.getvalue()).decode()
    return f'<img alt="{description}" src="data:image/svg+xml;base64,{encoded}">'


def _method(pca: PCA, source: Shards) -> str:
    report, flags = (
        pca.report_,
        {"centred": pca.center, "scaled": pca.scale, "whitened": pca.whiten},
    )
    facts = {
        "files": _some([path.name for path in source.paths]),
        "columns used": _some(source.columns) or f"all {pca.n_features_in_:,}",
        "set aside": _some(source.explained) or "nothing",
        "notes": " ".join(source.notes),
        "treatment": ", ".join("not " * (not done) + step for step, done in flags.items()),
        "backend": report.backend,
        "solver": f"{report.solver}, in {report.precision}; passes over the data: {report.passes}",
        "why": report.reason,
        "estimated error": f"{report.error_estimate:.0e}, relative, in the least accurate variance",
    }
    entries = (f"<dt>{name}<dd>{_text(fact)}\n" for name, fact in facts.items() if fact)
    return f"<dl>{''.join(entries)}</dl>"


def _text(text: str) -> str:
    return escape("".join(each if each.isprintable() else " " for each in text))
