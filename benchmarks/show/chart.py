"""Each case's lead as a bar, with a mark at its target."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from gpupca.archive import replacing

from .markdown import TITLES, by_part, times

MET, SHORT = "#2a7ab0", "#d9822b"


def draw(cases, path):
    parts = by_part([case for case in cases if case.lead])
    heights = [0.2 * len(some) + 0.8 for some in parts.values()]
    figure = Figure((8, sum(heights) + 0.4), layout="constrained")
    panels = figure.subplots(len(parts), squeeze=False, height_ratios=heights)[:, 0]
    for panel, (part, some) in zip(panels, parts.items(), strict=True):
        _bars(panel, some, [case.what if part == "sweep" else case.name for case in some])
        panel.set_title(TITLES[part], loc="left")
    figure.supxlabel("the fastest accurate peer's time over gpupca's; | marks the target", size=9)
    with replacing(path) as file:
        figure.savefig(file, format="png", dpi=110)


def _bars(panel, cases, labels):
    places, leads = np.arange(len(cases)), np.array([case.lead for case in cases])
    targets = np.array([case.target for case in cases], float)
    colours = [SHORT if case.is_short else MET for case in cases]
    panel.barh(places, leads - 1, 0.7, left=1, color=colours)
    panel.scatter(targets, places, 110, "black", marker="|", zorder=3)
    for place, lead, end in zip(places, leads, np.fmax(np.maximum(leads, 1), targets), strict=True):
        panel.text(end * 1.04, place, times(lead), va="center", size=8)
    panel.set_xscale("log")
    panel.set_xlim(
        0.85 * np.nanmin([1, *leads, *targets]), 1.5 * np.nanmax([1.5, *leads, *targets])
    )
    panel.set_ylim(len(cases) - 0.4, -0.6)
    panel.set_yticks(places, labels, size=8, parse_math=False)
    panel.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    panel.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}×"))
    panel.xaxis.set_minor_formatter(NullFormatter())
    panel.spines[["top", "right"]].set_visible(False)
