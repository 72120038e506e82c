"""Inputs that PCA libraries are known to get wrong, on every backend and solver.

Each runs at its own size, and `large`: with enough rows for the kernels and cheap arithmetic.
"""

import tracemalloc

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from gpupca import PCA

from .promise import FAST, assert_promise, low_rank, with_spectrum

B = np.array([[2.0, 0], [-2, 0], [0, 1], [0, -1]])
# Enough columns for the 16-bit kernel and, where there is none, for BLAS's float32.
WIDTH = 128


@pytest.fixture(params=[False, True], ids=["small", "large"])
def large(request):
    return request.param


@pytest.fixture
def fit(backend, solver):
    def fit(X, n_components=None, sample_weight=None, **parameters):
        if n_components is None:
            n_components = min(X.shape)  # "arpack" would otherwise keep one fewer.
        pca = PCA(n_components, svd_solver=solver, backend=backend, **parameters)
        return pca.fit(X, sample_weight=sample_weight)

    return fit


def grown(X, large):
    """X itself, or repeated and with zero columns added."""
    if not large:
        return X
    X = np.pad(X, [(0, 0), (0, WIDTH - X.shape[1])])
    return np.tile(X, (FAST // X.size + 1, 1))


def variances_of_b(X):
    return np.array([2, 0.5]) * len(X) / (len(X) - 1)


def tall_shape(rows, columns, large):
    return (FAST // WIDTH + 100, WIDTH) if large else (rows, columns)


def test_large_offset(fit, large):
    X = (grown(np.tile(B, (250, 1)), large) + 1000).astype("f4")
    pca = fit(X, 2)
    assert_allclose(pca.explained_variance_, variances_of_b(X), rtol=1e-5)
    assert_allclose(pca.transform(X)[:4], B, atol=2e-4)


def test_unix_times(fit, large, random):
    X = random.standard_normal(tall_shape(1000, 4, large))
    X[:, 1] = np.round(random.uniform(0, 60, len(X)) * 1024) / 1024
    plain = fit(X, 3)
    X[:, 1] += 1.7e9
    assert_allclose(fit(X, 3).explained_variance_, plain.explained_variance_, rtol=1e-8)


def test_long_sums(fit, random):
    X = (random.standard_normal((2_000_000, 2)) + 1000).astype("f4")
    pca = fit(X)
    assert_allclose(pca.explained_variance_, 1, atol=0.01)
    assert_promise(pca, X)


def test_drifting_rows(fit, large, random):
    X = random.standard_normal(tall_shape(5000, 20, large))
    X = (X + np.linspace(0, 1e4, len(X))[:, None]).astype("f4")
    assert_promise(fit(X, 20), X)


def test_ill_conditioned_data_is_whitened(fit, large, random):
    rows, columns = tall_shape(5000, 20, large)
    X = with_spectrum(random, rows, columns, np.logspace(0, -4, columns)).astype("f4")
    pca = fit(X, whiten=True)
    assert_promise(pca, X)
    assert_allclose(np.cov(pca.transform(X).T), np.eye(columns), atol=1e-4)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_mixed_units(fit, large, random, dtype):
    X = random.standard_normal(tall_shape(2000, 12, large))
    X = (X * random.permutation(np.logspace(0, 6, X.shape[1]))).astype(dtype)
    truth = np.linalg.svd(X - X.mean(0, "f8"), compute_uv=False) ** 2 / (len(X) - 1)
    assert_allclose(fit(X).explained_variance_, truth, rtol=1e-4 if dtype == "f4" else 1e-8)


@pytest.mark.parametrize("size", [1e-10, 1e-17, 1e17])
def test_magnitude(fit, large, random, size):
    X = (size * random.standard_normal(tall_shape(500, 5, large))).astype("f4")
    assert_allclose(fit(X, 5, whiten=True).transform(X).var(0, "f8", ddof=1), 1, rtol=1e-4)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_beyond_the_rank(fit, large, dtype):
    X = grown(np.pad(B, [(0, 0), (0, 1)]), large).astype(dtype)
    pca = fit(X, 3, whiten=True)
    assert pca.explained_variance_[2] == 0
    assert_array_equal(pca.transform(X + 1)[:, 2], 0)
    assert_promise(pca, X)


def test_constant_column(fit, large):
    pca = fit(grown(np.pad(B, [(0, 0), (0, 1)]), large), 3, scale=True)
    assert_allclose(pca.explained_variance_ratio_, [0.5, 0.5, 0], rtol=1e-8)
    assert pca.scale_[2] == 1


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_no_variance(fit, large, dtype):
    X = np.full(tall_shape(7, 3, large), 0.1, dtype)
    pca = fit(X, 3, whiten=True)
    assert_array_equal(pca.explained_variance_, 0)
    assert_array_equal(pca.explained_variance_ratio_, 0)
    assert_array_equal(pca.transform(X), 0)


def test_whitening_does_not_leak(fit, large):
    X = grown(B, large)
    pca = fit(X, 2, whiten=True)
    assert_allclose(pca.get_covariance().diagonal()[:2], variances_of_b(X), rtol=1e-8)
    assert_allclose(pca.inverse_transform(pca.transform(X)), X, atol=1e-8)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_flat_spectrum(fit, large, random, dtype):
    X = random.standard_normal((1030, 1030) if large else (600, 600)).astype(dtype)
    pca = fit(X, 10)
    assert_promise(pca, X)
    assert_array_equal(pca.transform(X), pca.fit_transform(X))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_sign_ties(fit, large, random, dtype):
    t = random.standard_normal((200, 1))
    half = np.sqrt(0.5)
    mirrored = grown(t * [1, -1], large).astype(dtype)
    assert_allclose(fit(mirrored, 1).components_[:, :2], [[half, -half]], atol=1e-4)
    related = grown(t * [3, -50] + random.standard_normal((200, 2)), large).astype(dtype)
    axes = fit(related, 2, scale=True).components_[:, :2]
    assert_allclose(axes, [[half, -half], [half, half]], atol=1e-4)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_weights(fit, large, dtype):
    X = grown(B, large).astype(dtype)
    weights = np.resize([1, 1, 9, 9], len(X))
    pca = fit(X, 2, sample_weight=weights)
    assert_allclose(pca.components_[:, :2], [[0, 1], [1, 0]], atol=1e-4)
    total = weights.sum()
    assert_allclose(pca.explained_variance_, np.array([0.9, 0.4]) * total / (total - 1), rtol=1e-5)


def test_no_centring(fit, large):
    X = grown(B + np.array([0, 10]), large)
    pca = fit(X, 2, center=False)
    assert_allclose(pca.components_[:, :2], [[0, 1], [1, 0]], atol=1e-8)
    assert_allclose(pca.singular_values_**2, np.array([402, 8]) * len(X) / 4, rtol=1e-8)
    assert_array_equal(pca.mean_, 0)


@pytest.mark.parametrize(("share", "count"), [(0.79, 1), (0.81, 2)])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_variance_share(fit, large, share, count, form):
    assert fit(form(grown(B, large)), share).n_components_ == count


def test_sparse_data_is_centred(fit, large):
    X = scipy.sparse.csr_array(grown(B + np.array([0, 10]), large))
    assert_allclose(fit(X, 1).components_[:, :2], [[1, 0]], atol=1e-8)


def test_sparse_duplicates_add_up(fit):
    X = scipy.sparse.csr_array(([1.0, 1, -2, 1, -1], [0, 0, 0, 1, 1], [0, 2, 3, 4, 5]))
    assert_allclose(fit(X).explained_variance_ratio_, [0.8, 0.2])
    assert X.nnz == 5


def test_very_wide(fit, large):
    width = 400_000 if large else 200_000
    X = np.repeat([[-1.0], [0], [1]], width, axis=1)
    fit(X, 1)  # Compiling would count as memory.
    tracemalloc.start()
    pca = fit(X, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(pca.explained_variance_, width, rtol=1e-8)
    assert peak < 40 * 8 * width  # A few dozen vectors, and nothing width × width.


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_precision(fit, large, dtype):
    X = grown(B, large).astype(dtype)
    pca = fit(X, 2)
    assert_allclose(pca.explained_variance_, variances_of_b(X), rtol=1e-5)
    assert pca.components_.dtype == pca.transform(X).dtype == np.float32
    assert_allclose(pca.transform(X)[:4], B, atol=2e-4)


def test_masked_cell(fit, large):
    X = np.ma.array(grown(B, large), mask=False)
    assert_promise(fit(X, 2), X.data)
    X[2, 1] = np.ma.masked
    with pytest.raises(ValueError, match=r"masked value .* row 2, column 1"):
        fit(X, 2)


@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (-np.inf, "infinity")])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_missing_value(fit, large, value, name, dtype):
    X = grown(B, large).astype(dtype)
    pca, row = fit(X, 2), len(X) - 2
    X[row, 1] = value
    for call in (lambda X: fit(X, 2), pca.transform, pca.score, pca.reconstruction_error):
        with pytest.raises(ValueError, match=f"{name} at row {row}, column 1"):
            call(X)


def test_one_row(fit, large):
    with pytest.raises(ValueError, match="at least two samples"):
        fit(np.ones((1, FAST + 1 if large else 2)))


@pytest.mark.parametrize("order", ["C", "F"])
def test_components_survive_safetensors(fit, large, random, order):
    X = np.asarray(random.standard_normal(tall_shape(30, 5, large)), "f4", order)
    axes = fit(X, 3).components_
    assert_array_equal(safetensors.numpy.load(safetensors.numpy.save({"a": axes}))["a"], axes)


@pytest.mark.parametrize("shape", [(317, 351), (268, 268), (351, 317), (7, 1025)])
@pytest.mark.parametrize("seed", range(4))
def test_an_svds_rounding_is_not_taken_for_variance(backend, shape, seed):
    X = low_rank(np.random.default_rng(seed), *shape)
    rank = np.linalg.matrix_rank(X - X.mean(0))
    pca = PCA(rank + 1, svd_solver="full", whiten=True, backend=backend).fit(X)
    assert pca.explained_variance_[-1] == pca.noise_variance_ == 0
    assert_array_equal(pca.transform(X)[:, -1], 0)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("solver", ["randomized", "covariance_eigh"])
def test_wide_data_with_a_mild_mean_is_read_where_it_lies(backend, random, order, scale, solver):
    X = with_spectrum(random, 260, 4300, 0.7 ** np.arange(20))
    X = (X + random.standard_normal(4300) * X.std(0)).astype(np.float32, order)
    pca = PCA(6, svd_solver=solver, scale=scale, backend=backend).fit(X)
    assert_promise(pca, X)
    scores = (X.astype(float) - pca.mean_) / (pca.scale_ if scale else 1) @ pca.components_.T
    assert_allclose(pca.transform(X), scores, atol=1e-5 * np.abs(scores).max())
