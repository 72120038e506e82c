"""What small calls, start-up and compiling cost."""

import os
import subprocess
import sys
import tempfile
from functools import partial

import sklearn.datasets
import sklearn.decomposition

import gpupca

from .. import measure
from ..race import race
from ..records import Case, Entry, short

SCRIPT = "import numpy as np; from {} import PCA; PCA({}).fit(np.random.rand{}.astype('f4'))"
SMALL, LARGE = (2, (150, 4)), (8, (50_000, 64))


def overheads(options):
    X = sklearn.datasets.load_iris().data
    models = gpupca.PCA(2).fit(X), sklearn.decomposition.PCA(2).fit(X)
    pairs = {
        ("small fit", "150 × 4", 1): [partial(model.fit, X) for model in models],
        ("small transform", "one row", 3): [partial(model.transform, X[:1]) for model in models],
        ("small script", "imports, and fits 150 × 4", 1 / 1.5): _scripts(*SMALL),
        ("large script", "imports, and fits 50,000 × 64", None): _scripts(*LARGE),
    }
    for labels, (ours, theirs) in pairs.items():
        yield race(Case("overheads", *labels), ours, [{"scikit-learn": theirs}], options.repeats)
    with tempfile.TemporaryDirectory() as cache:
        large = partial(_scripts(*LARGE)[0], NUMBA_CACHE_DIR=cache)
        cold, warm = measure.timed(large)[0], measure.timed(large)[0]
    entry = Entry("gpupca", "ours", [short(cold - warm)])
    yield Case("overheads", "compiling", "once, at the first large fit", None, [entry])


def _scripts(k, shape):
    modules = "gpupca", "sklearn.decomposition"
    return [partial(_run, SCRIPT.format(module, k, shape)) for module in modules]


def _run(script, **environment):
    subprocess.run([sys.executable, "-c", script], check=True, env=os.environ | environment)
