"""KernelPCA against scikit-learn's, and against kernels in extended precision."""

import tracemalloc

import numpy as np
import pytest
import sklearn.decomposition
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError

from gpupca import PCA, KernelPCA, load

from .beyond import angle
from .promise import KINDS, decaying

SAME_WITHOUT_AVX2 = True
KERNELS = ["linear", "poly", "rbf", "sigmoid", "cosine"]


def exact_rbf_values(X, gamma):
    X = X.astype(np.longdouble)
    K = np.expm1(-gamma * np.square(X[:, None] - X).sum(2))
    K -= K.mean(0)
    return np.linalg.eigvalsh((K - K.mean(1)[:, None]).astype(float))[::-1]


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("rows", "count"), [(60, 4), (700, 4), (700, 120)])
def test_results_match(kernel, rows, count, backend, random):
    X, new = np.split(decaying(random, rows + 300, 150) * 3 + 0.2, [rows])
    settings = {"kernel": kernel, "fit_inverse_transform": kernel != "sigmoid"}
    ours = KernelPCA(count, backend=backend, **settings)
    theirs = sklearn.decomposition.KernelPCA(count, eigen_solver="dense", **settings)
    scores = theirs.fit_transform(X)
    close = {"atol": 1e-6 * np.abs(scores).max()}
    assert_allclose(ours.fit_transform(X), scores, **close)
    assert_allclose(ours.eigenvalues_, theirs.eigenvalues_, rtol=1e-9)
    assert_allclose(ours.transform(new), theirs.transform(new), **close)
    assert_allclose(ours.transform(X), scores, **close)
    if ours.fit_inverse_transform:
        assert_allclose(ours.inverse_transform(scores), theirs.inverse_transform(scores), atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("count", [3, None])
def test_precomputed(dtype, count, backend, random):
    X = decaying(random, 600, 5) + 2
    model = KernelPCA(count, kernel="precomputed", backend=backend).fit((X @ X.T).astype(dtype))
    expected = PCA(count).fit(X).transform(X[:9])
    found = model.transform((X[:9] @ X.T).astype(dtype))
    assert_allclose(np.abs(found), np.abs(expected), atol=1e-4 if dtype is np.float32 else 1e-8)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("dtype", "error"), [(np.float64, 1e-8), (np.float32, 1e-4)])
def test_the_promise_on_awkward_data(kind, seed, dtype, error):
    random = np.random.default_rng(seed)
    X = kind(random, random.integers(300, 360), random.integers(3, 9)).astype(dtype)
    gamma = 10 ** random.uniform(-2, 1)
    model, truth = KernelPCA(6, kernel="rbf", gamma=gamma).fit(X), exact_rbf_values(X, gamma)[:6]
    assert_allclose(model.eigenvalues_, truth, rtol=error, atol=2e-12 * truth[0])
    assert_allclose(model.eigenvectors_.T @ model.eigenvectors_, np.eye(6), atol=error / 10)
    assert_allclose(model.transform(X), model.fit_transform(X), atol=error * truth[0] ** 0.5)


@pytest.mark.parametrize(("gamma", "gap"), [(1e-14, 0), (0.3, 1e9)])
def test_rbf_keeps_its_digits(gamma, gap, backend, random):
    X = decaying(random, 300, 4) + 1e6 + gap * (np.arange(300) % 2)[:, None]
    model = KernelPCA(4, kernel="rbf", gamma=gamma, backend=backend).fit(X)
    assert_allclose(model.eigenvalues_, exact_rbf_values(X, gamma)[:4], rtol=1e-8)


def test_a_linear_kernel_is_pca_whatever_the_offset(backend, random):
    X = decaying(random, 50_000, 6) + 1e8
    model = KernelPCA(backend=backend)
    assert_allclose(np.abs(model.fit_transform(X)), np.abs(PCA().fit_transform(X)), atol=1e-6)
    assert_allclose(model.transform(X[:5]), model.fit_transform(X)[:5], atol=1e-9)


@pytest.mark.parametrize(
    "settings", [{}, {"kernel": "rbf"}, {"kernel": "poly", "degree": 1}], ids=str
)
def test_transform_agrees_with_the_fit_beside_an_outlier(settings, backend, random, tmp_path):
    X = random.standard_normal((600, 12))
    X[0, 0] = 99_999
    model = KernelPCA(4, backend=backend, **settings)
    scores = model.fit_transform(X)
    model.save(tmp_path / "model.npz")
    errors = np.abs(load(tmp_path / "model.npz").transform(X) - scores).max(0)
    assert (errors < (1e-6 if settings else 1e-10) * np.abs(scores).max(0)).all()


def test_a_saturated_kernel(random):
    with pytest.warns(UserWarning, match="same for every pair"):
        assert not KernelPCA(2, kernel="sigmoid").fit_transform(100 + random.random((30, 3))).any()


@pytest.mark.parametrize("rows", [40, 500])
def test_beyond_the_rank(rows, backend, random):
    X, settings = random.standard_normal((rows, 2)), {"kernel": "poly", "degree": 2}
    model = KernelPCA(8, backend=backend, **settings).fit(X)
    assert (model.eigenvalues_ > 0).tolist() == [True] * 5 + [False] * 3
    assert not model.transform(X + 1)[:, 5:].any()
    assert model.set_params(remove_zero_eig=True).fit_transform(X).shape == (rows, 5)
    assert KernelPCA(**settings).fit_transform(X).shape == (rows, 5)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("rows", [1, 7, 400])
def test_identical_rows(kernel, rows):
    X = np.full((rows, 3), 0.7)
    assert not KernelPCA(2, kernel=kernel).fit(X).transform(X + 1).any()
    assert KernelPCA(kernel=kernel).fit(X).transform(X).shape == (rows, 0)


def test_repeated_eigenvalues():
    turns = np.arange(600) * 2 * np.pi / 600
    X = np.column_stack([np.cos(turns), np.sin(turns)])
    assert angle(KernelPCA(2, kernel="rbf").fit_transform(X), X) < 1e-7
    assert_allclose(KernelPCA(9, kernel="rbf", gamma=1e9).fit(X).eigenvalues_, 1)


def test_a_matrix_that_does_not_fit_is_made_in_tiles(monkeypatch, random):
    X = decaying(random, 3000, 4)
    expected = KernelPCA(2, kernel="rbf").fit_transform(X)
    monkeypatch.setattr("gpupca.memory.host_bytes", lambda: 3e7)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    tracemalloc.start()
    found = KernelPCA(2, kernel="rbf").fit_transform(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(found, expected, atol=1e-12)
    assert peak < 3e7 < 8 * len(X) ** 2 / 2


def test_an_indefinite_kernel(random):
    X = 2 * random.standard_normal((50, 3))
    positive = len(KernelPCA(kernel="sigmoid").fit(X).eigenvalues_)
    with pytest.raises(ValueError, match=f"not positive semi-definite: it has {positive} positive"):
        KernelPCA(50, kernel="sigmoid").fit(X)


@pytest.mark.parametrize("rows", [20, 400])
@pytest.mark.parametrize(
    ("settings", "size", "message"),
    [
        ({"kernel": "poly", "degree": 2.5}, 9, "fractional degree"),
        ({"kernel": "poly"}, 1e80, "its poly kernel is not"),
        ({"kernel": "precomputed"}, 1, "square matrix"),
    ],
)
def test_bad_kernels(settings, size, message, rows, random):
    with pytest.raises(ValueError, match=message):
        KernelPCA(2, **settings).fit(size * random.standard_normal((rows, 3)))


def test_other_mistakes():
    with pytest.raises(ValueError, match=r"symmetric.*row 0, column 1"):
        KernelPCA(kernel="precomputed").fit([[1, 2], [0, 1]])
    with pytest.raises(ValueError, match="float32 cannot hold"):
        KernelPCA(kernel="poly").fit(np.eye(3, dtype=np.float32) * 1e10)
    model = KernelPCA(1, fit_inverse_transform=True).fit(np.eye(3))
    with pytest.raises(ValueError, match="takes scores, which have 1"):
        model.inverse_transform(np.eye(3))
    with pytest.raises(NotFittedError, match="fit_inverse_transform"):
        model.set_params(fit_inverse_transform=False).fit(np.eye(3)).inverse_transform([[1]])
