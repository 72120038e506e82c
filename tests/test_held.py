"""A few components of small data, by iteration on a copy in the cache."""

import ml_dtypes
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from gpupca import PCA

from .promise import KINDS, assert_promise, decaying


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("kind", KINDS)
def test_any_data_is_solved_to_rounding(kind, seed):
    random = np.random.default_rng(seed)
    rows, columns = random.integers(150, 400, 2)
    X = kind(random, rows, columns).astype(["f4", "f8"][seed % 2], order=random.choice(["C", "F"]))
    weights = random.integers(3, size=rows) if seed == 2 else None
    options = {"n_components": random.integers(1, 7), "scale": seed == 3, "center": seed != 4}
    pca = PCA(**options, random_state=seed).fit(X, sample_weight=weights)
    exact = PCA(**options, svd_solver="full").fit(X, sample_weight=weights)
    assert_promise(pca, X, weights)
    close = 1e-10 if seed % 2 else 3e-7
    assert_allclose(pca.explained_variance_, exact.explained_variance_, rtol=close)
    assert_allclose(pca.noise_variance_, exact.noise_variance_, rtol=1e-6)


@pytest.mark.parametrize(
    "form",
    [
        np.asarray,
        np.asfortranarray,
        lambda X: X[::-1, ::-1][::-1, ::-1].repeat(2, 1)[:, ::2],
        lambda X: X.astype(">f8"),
        lambda X: X.astype("u1"),
        lambda X: X.astype(ml_dtypes.bfloat16),
        scipy.sparse.csr_array,
    ],
)
@pytest.mark.parametrize("shape", [(257, 384), (1001, 259)])
def test_it_is_used_and_gives_the_svds_axes(form, shape, random):
    X = decaying(random, *shape)
    X = np.round((X - X.min()) / np.ptp(X) * 120)
    X[:, 7] = 3
    pca, exact = PCA(3).fit(form(X)), PCA(3, svd_solver="full").fit(X)
    assert (pca.report_.solver, pca.report_.passes) == ("randomized", 2)
    single = pca.components_.dtype == np.float32
    assert_allclose(pca.components_, exact.components_, rtol=0, atol=1e-6 if single else 1e-12)
    assert_array_equal(pca.components_[:, 7], 0)


@pytest.mark.parametrize("copies", [2, 3, 5])
@pytest.mark.parametrize("apart", [0, 1e-12, 1e-8, 1e-6, 1e-4])
def test_no_copy_of_a_repeated_variance_is_missed(copies, apart, random):
    scores = random.standard_normal((300, 250))
    scores = np.linalg.qr(scores - scores.mean(0))[0]
    deviations = np.append(3 + apart * np.arange(copies), 1 / np.arange(1, 251 - copies))
    X = scores * deviations @ np.linalg.qr(random.standard_normal((250, 250)))[0]
    for data in (X, X.astype("f4")):
        assert_promise(PCA(copies + 1).fit(data), data)


def test_a_nan_is_located(random):
    X = decaying(random, 256, 384)
    X[200, 383] = np.nan
    with pytest.raises(ValueError, match="NaN at row 200, column 383"):
        PCA(3).fit(X)
