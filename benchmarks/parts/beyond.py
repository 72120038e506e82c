"""Kernel PCA, LDA and the two embeddings, against scikit-learn with the same settings."""

from functools import partial

import numpy as np
import scipy.linalg
import sklearn.datasets
import sklearn.decomposition
import sklearn.discriminant_analysis
import sklearn.manifold

import gpupca

from .. import measure
from ..race import race
from ..records import Case
from ..workloads import Workload

TARGET = 2
# Between our span and scikit-learn's, in radians. Its own rounding accounts for up to this much.
WIDEST_ANGLE = 1e-2
CLASSES = 10


def beyond(options):
    for kind, settings, what, data in _cases(options.share):
        name = ", ".join([kind.__name__, *(f"{key}={value}" for key, value in settings.items())])
        X, models = data[0], (getattr(gpupca, kind.__name__)(**settings), kind(**settings))
        case = Case("beyond", name, f"{len(X):,} × {X.shape[1]:,} {X.dtype}, {what}", TARGET)
        ours, theirs = (partial(model.fit, *data) for model in models)
        # Tracing memory would nearly double the time of scikit-learn's loops over rows.
        race(case, ours, [{"scikit-learn": theirs}], options.repeats, watch=measure.unwatched)
        angle = scipy.linalg.subspace_angles(*map(_axes, models)).max()
        case.ours.accurate = bool(angle < WIDEST_ANGLE)
        case.note = f"spans differ by {angle:.0e} radians"
        yield case


def _axes(model):
    names = "eigenvectors_", "scalings_", "embedding_"
    return next(getattr(model, name) for name in names if hasattr(model, name)).astype(float)


def _cases(share):
    def table(rows, columns, dtype):
        return Workload("", max(1000, int(rows * share)), columns, 1, dtype, TARGET).data()

    kernel = sklearn.decomposition.KernelPCA
    for dtype, count in ("float32", 8), ("float64", 8), ("float32", 32):
        yield (
            kernel,
            {"n_components": count, "kernel": "rbf"},
            "λᵢ ∝ 1/i",
            [table(10_000, 100, dtype)],
        )
    yield kernel, {"n_components": 8}, "λᵢ ∝ 1/i", [table(10_000, 100, "float32")]
    random = np.random.default_rng(0)
    X = table(200_000, 512, "float32")
    y = random.integers(CLASSES, size=len(X))
    X += random.normal(0, 0.02, (CLASSES, 512)).astype(X.dtype)[y]
    yield sklearn.discriminant_analysis.LinearDiscriminantAnalysis, {}, f"{CLASSES} classes", [X, y]
    for kind, settings in [
        (sklearn.manifold.LocallyLinearEmbedding, {"n_neighbors": 12}),
        (sklearn.manifold.SpectralEmbedding, {"n_neighbors": 12}),
        (sklearn.manifold.SpectralEmbedding, {}),
    ]:
        for columns in (3, 100):
            yield kind, settings, "a Swiss roll", [_roll(max(1000, int(20_000 * share)), columns)]


def _roll(rows, columns):
    """Turned into so many dimensions, with a little noise in each."""
    random = np.random.default_rng(0)
    turn = np.linalg.qr(random.standard_normal((columns, 3)))[0]
    points = sklearn.datasets.make_swiss_roll(rows, random_state=0)[0] @ turn.T
    return points + random.normal(0, 0.02, points.shape)
