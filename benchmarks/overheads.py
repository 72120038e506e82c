"""What small calls, start-up and compiling cost."""

import os
import subprocess
import sys
import tempfile
from functools import partial

import sklearn.datasets
import sklearn.decomposition

import gpupca

from . import measure

SMALL_FIT = "import numpy as np; from {} import PCA; PCA(2).fit(np.random.rand(150, 4))"
LARGE_FIT = "import numpy as np; from gpupca import PCA; PCA(8).fit(np.eye(50_000, 64, dtype='f4'))"


def compare(repeats):
    X = sklearn.datasets.load_iris().data
    models = gpupca.PCA(2).fit(X), sklearn.decomposition.PCA(2).fit(X)
    fits = [_many(partial(model.fit, X)) for model in models]
    transforms = [_many(partial(model.transform, X[:1])) for model in models]
    print("\noverheads")
    for name, calls, target in [("150 × 4 fit", fits, 1), ("one-row transform", transforms, 3)]:
        us, them = measure.best_times(calls, repeats)
        print(f"  {name}: {them / us:.2f}× scikit-learn (target {target}×)")

    scripts = SMALL_FIT.format("gpupca"), SMALL_FIT.format("sklearn.decomposition")
    us, them = measure.best_times([partial(_run, script) for script in scripts], repeats)
    print(f"  a script that fits a small array: {us / them:.2f} of scikit-learn's time (limit 1.5)")
    with tempfile.TemporaryDirectory() as cache:
        large = partial(_run, LARGE_FIT, NUMBA_CACHE_DIR=cache)
        cold, warm = measure.timed(large)[0], measure.timed(large)[0]
    print(f"  compiling for the first large fit: {cold - warm:.1f} s (limit 10)")


def _many(call):
    return lambda: [call() for _ in range(1000)]


def _run(script, **environment):
    subprocess.run([sys.executable, "-c", script], check=True, env=os.environ | environment)
