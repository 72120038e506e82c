"""Each way to call gpupca beside scikit-learn's, small and large, with one thread and with all."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import sklearn.decomposition
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import gpupca

from ..race import race
from ..records import Case
from ..workloads import Workload, describe

SIZES = {
    "small": (
        Workload("", 3000, 70, 6, "float32", 1),
        Workload("", 3000, 400, 6, "float32", 1, 0.03),
    ),
    "large": (
        Workload("", 150_000, 320, 24, "float32", 1),
        Workload("", 40_000, 1500, 24, "float32", 1, 0.03),
    ),
}
BATCH_ROWS, BATCHES = 32, 400
# What the command replaces.
SCRIPT = """
import sys, numpy, sklearn.decomposition
pca = sklearn.decomposition.PCA(int(sys.argv[2]))
numpy.save(sys.argv[3], pca.fit_transform(numpy.load(sys.argv[1])))
"""

Ours, Theirs = partial(gpupca.PCA, backend="cpu"), sklearn.decomposition.PCA


def interfaces(options):
    for size, workloads in SIZES.items():
        X, counts = (workload.shortened(options.share).data() for workload in workloads)
        k = workloads[0].components
        with tempfile.TemporaryDirectory() as folder:
            pairs = {**_fits(X, k), **_uses(X, k), **_kinds(X, k, Path(folder), options)}
            pairs["sparse"] = partial(Ours(k).fit, counts), partial(Theirs(k).fit, counts)
            for threads in sorted({1, options.machine.threads}):
                limits = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], str(threads))
                with threadpool_limits(threads), mock.patch.dict(os.environ, limits):
                    for name, (ours, theirs) in pairs.items():
                        what = describe(counts if name == "sparse" else X, k)
                        label = f"{name}, {size}, {threads} thread{'s' * (threads > 1)}"
                        case, repeats = Case("interfaces", label, what, 1), min(options.repeats, 3)
                        yield race(case, ours, [{"scikit-learn": theirs}], repeats)


def _fits(X, k):
    weights = np.random.default_rng(0).random(len(X)) + 0.5

    def feed(pca):
        for start in range(0, min(BATCH_ROWS * BATCHES, len(X) - BATCH_ROWS + 1), BATCH_ROWS):
            pca.partial_fit(X[start : start + BATCH_ROWS])
        return pca.components_

    return {
        "fit": (partial(Ours(k).fit, X), partial(Theirs(k).fit, X)),
        "fit_transform": (partial(Ours(k).fit_transform, X), partial(Theirs(k).fit_transform, X)),
        "partial_fit": (
            lambda: feed(Ours(k)),
            lambda: feed(sklearn.decomposition.IncrementalPCA(k)),
        ),
        # scikit-learn takes no weights, so it has the easier job.
        "weights": (partial(Ours(k).fit, X, sample_weight=weights), partial(Theirs(k).fit, X)),
        "scale": (
            partial(Ours(k, scale=True).fit, X),
            lambda: Theirs(k).fit(StandardScaler().fit_transform(X)),
        ),
        "all components": (partial(Ours().fit, X), partial(Theirs().fit, X)),
    }


def _uses(X, k):
    models = Ours(k).fit(X), Theirs(k).fit(X)
    given = {"transform": X, "inverse_transform": models[0].transform(X), "score": X}
    return {
        name: [partial(getattr(model, name), data) for model in models]
        for name, data in given.items()
    }


def _kinds(X, k, folder, options):
    path, scores = folder / "rows.npy", folder / "scores.npy"
    np.save(path, X)
    command = ["-m", "gpupca", "fit", path, "-k", k, "--scores", scores]
    pairs = {
        "file": (lambda: Ours(k).fit(gpupca.read(path)), lambda: Theirs(k).fit(np.load(path, "r"))),
        "command": (partial(_python, *command), partial(_python, "-c", SCRIPT, path, k, scores)),
    }
    if options.has("pandas"):
        import pandas

        frame = pandas.DataFrame(X).add_prefix("x")
        pairs["DataFrame"] = [partial(kind(k).fit_transform, frame) for kind in (Ours, Theirs)]
    if options.has("torch"):
        import torch

        tensor = torch.from_numpy(X)
        pairs["tensor"] = [partial(kind(k).fit_transform, tensor) for kind in (Ours, Theirs)]
    return pairs


def _python(*arguments):
    subprocess.run([sys.executable, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)
