"""Seeded random fits, each compared with a float64 SVD."""

import functools
import sys

import numpy as np
import pytest
import scipy.sparse
from sklearn.base import clone

from gpupca import PCA

from .conftest import GPU
from .promise import FAST, KINDS, SOLVERS, assert_promise, centred, cut_up, true_variances

FORMS = ["list", "stream", "merged", "sparse", "sparse list", "sparse stream"]


def draw_shape(random, large):
    if not large:
        return 2 + int(random.exponential(60)), 1 + int(random.exponential(30))
    short = int(2 ** random.uniform(1, 9))
    long = int(FAST * random.uniform(1.01, 1.3) / short)
    return (long, short) if random.random() < 0.7 else (short, long)


def draw_layout(random, X):
    layouts = [
        lambda: X,
        lambda: np.asfortranarray(X),
        lambda: X[::-1].copy()[::-1],
        lambda: np.repeat(X, 2, axis=1)[:, ::2],
    ]
    X = layouts[random.choice(4, p=[0.5, 0.3, 0.1, 0.1])]()
    X.flags.writeable = False
    return X


def draw_case(seed, large):
    """Data, weights and parameters."""
    random = np.random.default_rng(seed)
    rows, columns = draw_shape(random, large)
    X = KINDS[seed % len(KINDS)](random, rows, columns)
    dtype = random.choice(["f4", "f8", "f2", "i8"], p=[0.5, 0.35, 0.1, 0.05])
    if dtype == "f2":
        X /= max(1, np.abs(X).max() / 6e4)
    else:
        X *= 100 if dtype == "i8" else random.choice([1, 1, 1e-10, 1e7])
    weights = random.integers(4, size=rows) * random.choice([1, 0.7]) + 2 * (np.arange(rows) == 1)
    weights = weights if random.random() < 0.3 else None
    most = min(columns, rows if weights is None else int(min(rows, weights.sum())))
    counts = [None, 0.9, *np.minimum(most, [1, 3, 12, 40]).tolist()]
    parameters = {
        "n_components": counts[random.integers(len(counts))],
        "svd_solver": random.choice(SOLVERS, p=[0.4, 0.1, 0.25, 0.1, 0.15]).item(),
        "center": random.random() < 0.85,
        "scale": random.random() < 0.25,
        "whiten": random.random() < 0.3,
    }
    if weights is not None and rows < columns and parameters["n_components"] is None:
        parameters["n_components"] = most
    return draw_layout(random, X.astype(dtype)), weights, parameters


def check_case(seed, large, backend):
    X, weights, parameters = draw_case(seed, large)
    pca = PCA(**parameters, backend=backend)
    if backend == "cuda" and seed // len(KINDS) % 2:
        cupy = sys.modules["cupy"]
        scores = pca.fit_transform(cupy.asarray(X), sample_weight=weights).get()
    else:
        scores = pca.fit_transform(X, sample_weight=weights)
    assert_promise(pca, X, weights)
    check_scores(pca, X, weights, scores)
    check_noise(pca, X, weights)


def check_form(seed, large, backend, form):
    """The same cases, handed over in another way."""
    X, weights, parameters = draw_case(seed, large)
    random, pca = np.random.default_rng(seed), PCA(**parameters, backend=backend)
    once = form in ("stream", "sparse stream", "merged")
    if once:  # Its scatter matrix must be quick to solve.
        X = X[:, :400]
        if isinstance(pca.n_components, int):
            pca.n_components = min(pca.n_components, X.shape[1])
    given = X
    if "sparse" in form:  # Some columns stay full.
        X = X * (random.random(X.shape) < np.where(random.random(X.shape[1]) < 0.03, 1, 0.1))
        X = X.astype("f4") if X.dtype == "f2" else X
        given = scipy.sparse.csr_array(X)
    batches = cut_up(random, given)
    if form == "merged":
        stops = np.cumsum([batch.shape[0] for batch in batches])
        own = [None] * len(batches) if weights is None else np.split(weights, stops[:-1])
        fits = [
            clone(pca).partial_fit(batch, None, w) for batch, w in zip(batches, own, strict=True)
        ]
        pca = functools.reduce(PCA.merge, (fits[at] for at in random.permutation(len(fits))))
    else:
        pca.fit(iter(batches) if once else given if form == "sparse" else batches, None, weights)
    assert_promise(pca, X, weights, once)
    if not once:
        check_scores(pca, X, weights, pca.transform(given if form == "sparse" else batches))
        check_noise(pca, X, weights)


def check_scores(pca, X, weights, scores):
    """Scores are uncorrelated, with the reported variances, or 1 once whitened."""
    variances = pca.explained_variance_.astype(float)
    single = scores.dtype == np.float32
    clear = variances > (1e-6 if single else 1e-12) * variances[0]
    A = centred(scores[:, clear], weights, center=False)
    A /= 1 if pca.whiten else np.sqrt(variances[clear])
    np.testing.assert_allclose(A.T @ A, np.eye(clear.sum()), atol=2e-3 if single else 2e-5)
    assert not (pca.whiten and scores[:, variances == 0].any())


def check_noise(pca, X, weights):
    every = true_variances(centred(X, weights, pca.center, pca.scale))
    others = min(int(pca.n_samples_), X.shape[1]) - pca.n_components_
    if others > 0:
        relative, floor = (2e-4, 1e-10) if pca.components_.dtype == np.float32 else (1e-7, 1e-14)
        left = every[pca.n_components_ :].sum()
        assert pca.noise_variance_ * others == pytest.approx(left, relative, floor * every.sum())


@pytest.mark.parametrize("seed", range(10 * len(KINDS)))
def test_small_fits_keep_the_promise(seed, backend):
    check_case(seed, False, backend)


@pytest.mark.parametrize("seed", range(3 * len(KINDS)))
def test_large_fits_keep_the_promise(seed, backend):
    check_case(seed, True, backend)


@pytest.mark.parametrize("seed", range(len(KINDS)))
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("backend", ["cpu", "stand-in", GPU], indirect=True)
@pytest.mark.usefixtures("short_runs")
def test_other_forms_keep_the_promise(seed, form, large, backend):
    check_form(seed + len(KINDS) * FORMS.index(form), large, backend, form)
