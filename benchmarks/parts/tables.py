"""Reading text against pandas alone, the command's memory, and a plot of many points."""

import io
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import psutil

import gpupca

from .. import measure
from ..race import race
from ..records import Case

# Rows, columns of numbers, and whether an id and a text label stand beside them.
TABLES = {
    "wide": (5000, 20_000, False),
    "wide, labelled": (200, 20_000, True),
    "long": (2_400_000, 50, False),
    "long, narrow and labelled": (20_000_000, 4, True),
}


def tables(options):
    if not all(map(options.has, ["pandas", "pyarrow", "matplotlib"])):
        return
    import pandas

    for name, (rows, columns, labelled) in TABLES.items():
        with tempfile.TemporaryDirectory() as folder:
            path, rows = Path(folder, "table.csv"), max(20, int(rows * options.share))
            _write(path, rows, columns, labelled)
            what = f"{rows:,} × {columns:,}, {path.stat().st_size / 1e6:,.0f} MB"
            case, theirs = Case("tables", name, what, 1 / 1.3), partial(pandas.read_csv, path)
            seconds, peak = _command("fit", path, "-k", "3")
            case.note = f"gpupca fit: {seconds:.1f} s in {peak / 1e6:,.0f} MB"
            ours, repeats = partial(gpupca.read, path), min(options.repeats, 2)
            yield race(case, ours, [{"pandas": theirs}], repeats, watch=measure.unwatched)
    yield _points(max(100, int(1_000_000 * options.share)), options.repeats)


def _write(path, rows, columns, labelled):
    import pyarrow.csv

    random, length = np.random.default_rng(0), max(200, 2**22 // columns)
    with path.open("wb") as file:
        for start in range(0, rows, length):
            places = np.arange(start, min(start + length, rows))
            X = (
                random.standard_normal((columns, len(places)))
                / np.arange(1, columns + 1)[:, None] ** 0.3
            )
            labels = {"id": places, "kind": np.array(["oak", "elm", "ash"])[places % 3]}
            table = (labels if labelled else {}) | {f"x{at}": x for at, x in enumerate(X.round(6))}
            options = pyarrow.csv.WriteOptions(include_header=not start)
            pyarrow.csv.write_csv(pyarrow.table(table), file, options)


def _command(*arguments):
    """Its seconds, and its peak resident size."""
    start, peak = time.perf_counter(), 0
    with psutil.Popen(
        [sys.executable, "-m", "gpupca", *arguments], stdout=subprocess.DEVNULL
    ) as run:
        while run.poll() is None:
            peak = max(peak, run.memory_info().rss)
            time.sleep(0.02)
    assert not run.returncode
    return time.perf_counter() - start, peak


def _points(rows, repeats):
    from matplotlib.figure import Figure

    X = np.random.default_rng(0).standard_normal((rows, 16), np.float32)
    pca, labels = gpupca.PCA(4).fit(X), np.array(["oak", "elm", "ash"], object)[np.arange(rows) % 3]

    def draw():
        gpupca.plot.scores(pca, X, labels, ax=Figure().add_subplot()).figure.savefig(io.BytesIO())

    case = Case("tables", "plot.scores", f"{rows:,} labelled points, as a PNG", None)
    return race(case, draw, [], repeats)
