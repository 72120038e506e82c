"""Write docs/figures.md and its chart from benchmarks/published: python -m benchmarks.publish"""

from pathlib import Path

from .records import Run, write
from .show import markdown

ROOT = Path(__file__).parents[1]
PAGE, CHART = ROOT / "docs" / "figures.md", ROOT / "docs" / "images" / "leads.png"
OPENING = """# Figures

<!-- Written by python -m benchmarks.publish from benchmarks/published. -->

[Benchmarks](benchmarks.md) gives the method and explains the columns. Each run's command and
hardware follow its tables.

![The lead over the fastest accurate peer on each workload](images/leads.png)
"""


def runs():
    return [Run.load(path) for path in sorted((ROOT / "benchmarks" / "published").glob("*.json"))]


def page():
    return "\n".join([OPENING, *map(markdown.figures, runs())])


if __name__ == "__main__":
    from .show import chart

    write(PAGE, page())
    shown = ("fit", "cuda", "real")
    chart.draw([case for run in runs() for case in run.cases if case.part in shown], CHART)
