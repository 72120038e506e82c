"""Sparse data gives what its dense form would, and is never made dense."""

import sys
import tracemalloc
from importlib import import_module

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from gpupca import PCA
from gpupca.backends import threads

from .promise import assert_promise, centred, counts, true_variances

SAME_WITHOUT_AVX2 = True
TALL, WIDE = (9000, 150), (150, 9000)


def with_long_indices(X):
    X = X.copy()
    X.indices, X.indptr = X.indices.astype("i8"), X.indptr.astype("i8")
    return X


def disordered(X):
    """Each entry as two halves, with each row's entries backwards."""
    X = X[::-1]
    starts = 2 * (X.nnz - X.indptr[::-1])
    return type(X)(((X.data[::-1] / 2).repeat(2), X.indices[::-1].repeat(2), starts), X.shape)


FORMS = {
    "csr_matrix": scipy.sparse.csr_matrix,
    "csc": scipy.sparse.csc_array,
    "coo": scipy.sparse.coo_array,
    "lil": scipy.sparse.lil_array,
    "64-bit csr": with_long_indices,
    "64-bit csc": lambda X: with_long_indices(X.tocsc()),
    "disordered": disordered,
    "float32": lambda X: X.astype("f4"),
    "uint16": lambda X: X.astype("u2"),
    "long double": lambda X: X.astype("g"),
    "PyData": lambda X: import_module("sparse").COO.from_scipy_sparse(X),
}


def assert_scores(pca, X, dense):
    scale = 1 if pca.scale_ is None else pca.scale_
    expected = (dense - dense[0] - (dense - dense[0]).mean(0)) / scale @ pca.components_.T
    share = 1e-5 if pca.components_.dtype == "f4" else 1e-9
    assert_allclose(pca.transform(X), expected, atol=share * np.abs(expected).max())


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("solver", ["covariance_eigh", "randomized"])
def test_forms(form, solver, backend, random):
    given = counts(random, *TALL)
    X = FORMS[form](given)
    before = X.data.copy()
    pca = PCA(5, scale=True, svd_solver=solver, backend=backend).fit(X)
    assert_promise(pca, given)
    assert_scores(pca, X, given.toarray())
    assert_array_equal(X.data, before)


@pytest.mark.parametrize("shape", [TALL, WIDE])
@pytest.mark.parametrize("options", [{}, {"scale": True}, {"center": False}], ids=str)
@pytest.mark.parametrize("weighted", [False, True])
def test_options(shape, options, weighted, backend, solver, random):
    X, weights = counts(random, *shape), random.integers(3, size=shape[0]) if weighted else None
    if weighted:
        X.data[np.repeat(weights == 0, np.diff(X.indptr))] = np.nan
    pca = PCA(6, svd_solver=solver, backend=backend, **options).fit(X, sample_weight=weights)
    assert_promise(pca, X, weights)


@pytest.mark.parametrize("shape", [TALL, WIDE])
@pytest.mark.parametrize("dtype", ["f4", "f8", "i8"])
def test_full_columns_far_from_zero(shape, dtype, backend, solver, random):
    dense = counts(random, *shape).toarray().astype(dtype)
    start = {"f4": 2**20, "f8": 1.7e12, "i8": 17 * 10**17}[dtype]
    dense[:, 3], dense[:, 7] = start + random.integers(9, size=len(dense)), 7
    X = scipy.sparse.csr_array(dense)
    pca = PCA(4, svd_solver=solver, backend=backend).fit(X)
    assert_promise(pca, dense - dense[0])
    assert pca.mean_.dtype == ("f4" if dtype == "f4" else "f8")
    assert_allclose(pca.mean_, dense.mean(0, "f8"), rtol=1e-6)
    assert_scores(pca, X, (dense - dense[0]).astype("f8"))


@pytest.mark.parametrize("size", [1e-170, 1e170])
def test_scaled_columns_of_any_size(size, backend, solver, random):
    X = counts(random, *TALL)
    assert_promise(PCA(3, scale=True, svd_solver=solver, backend=backend).fit(X * size), X)


def test_one_hot_columns_have_a_null_axis(backend, random):
    X = scipy.sparse.csr_array(random.integers(60, size=(20_000, 1)) == np.arange(60))
    pca = PCA(backend=backend).fit(X)
    assert_promise(pca, X)
    assert pca.explained_variance_[-1] == 0


def test_no_entries(backend, solver):
    X = scipy.sparse.csr_array(TALL)
    pca = PCA(2, svd_solver=solver, backend=backend).fit(X)
    assert_array_equal(pca.explained_variance_, 0)
    assert_array_equal(pca.transform(X), 0)


@pytest.mark.parametrize("workers", [1, 7, 64])
@pytest.mark.parametrize("solver", ["covariance_eigh", "randomized"])
def test_any_number_of_threads(workers, solver, random, monkeypatch):
    monkeypatch.setattr("gpupca.backends.CPU.workers", lambda matrix: workers)
    monkeypatch.setattr(threads, "allowed", lambda: workers)
    X = counts(random, 3000, 500)
    assert_promise(PCA(5, svd_solver=solver).fit(X), X)


@pytest.mark.parametrize("shape", [(200_000, 300_000), (300_000, 200_000)])
def test_data_whose_dense_form_would_take_terabytes(shape, random):
    rows, sizes = np.arange(shape[0]), random.normal(size=shape[0])
    columns = np.where(rows % 2, random.integers(shape[1], size=shape[0]), rows // 2 % 3)
    X = scipy.sparse.csr_array((sizes * np.where(rows % 2, 1, columns + 2), (rows, columns)), shape)
    PCA(3).fit(X[:100])  # Compiling would count as memory.
    tracemalloc.start()
    pca = PCA(3)
    scores = pca.fit_transform(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(pca.components_.argmax(1), [2, 1, 0])
    assert_allclose(pca.explained_variance_, X[:, [2, 1, 0]].toarray().var(0, ddof=1), rtol=1e-3)
    assert_allclose(scores.var(0, ddof=1), pca.explained_variance_, rtol=1e-8)
    assert peak < 500 * 8 * max(shape)


@pytest.mark.parametrize("shape", [TALL, WIDE])
def test_noise_beside_a_column_in_large_units(shape, backend, random, monkeypatch):
    monkeypatch.delattr("gpupca.passes.products.decompose")  # It would fill in every column.
    dense = counts(random, *shape).toarray()
    dense[:, 0] = 1e7 * random.random(len(dense))
    pca = PCA(1, backend=backend).fit(scipy.sparse.csr_array(dense))
    others = true_variances(centred(dense))[1:].sum()
    assert pca.noise_variance_ == pytest.approx(others / (min(shape) - 1), rel=1e-8)


@pytest.mark.parametrize("kind", ["counts", "offset", "long rows"])
def test_float32_scores(kind, backend, random):
    X = counts(random, 60 if kind == "long rows" else 4000, 60_000 if kind == "long rows" else 300)
    X = X.toarray().astype("f4")
    if kind == "offset":
        X[:, :3] += 900
    elif kind == "long rows":
        X[::2] = 0.1
    pca = PCA(5, backend=backend).fit(X)
    expected = (X - X.mean(0, dtype="f8")) @ pca.components_.T.astype("f8")
    scores = pca.transform(scipy.sparse.csr_array(X))
    assert scores.dtype == np.float32
    assert np.abs(scores - expected).max() < 1e-5 * np.abs(expected).max()


@pytest.mark.parametrize(("columns", "level"), [(1000, 14), (250, 14), (500, 1), (60, 14)])
def test_float32_scores_of_equal_terms_beside_a_mean(columns, level, backend):
    X = (level + np.arange(1200)[:, None] % 2 * np.ones(columns)).astype("f4")
    scores = PCA(1, backend=backend).fit(X).transform(scipy.sparse.csr_array(X))
    assert_allclose(scores[:, 0], (np.arange(1200) % 2 - 0.5) * columns**0.5, rtol=1e-4)


def test_the_other_methods(backend, random):
    X = counts(random, *TALL)
    pca, dense = PCA(4, whiten=True, backend=backend).fit(X), X.toarray()
    for method in (pca.transform, pca.reconstruction_error, pca.score_samples):
        assert_allclose(method(X), method(dense), atol=1e-9)
    whole = PCA(backend=backend).fit(X)
    assert_allclose(whole.inverse_transform(X), whole.inverse_transform(dense), atol=1e-9)


@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
def test_a_nan_is_located(form, backend, random):
    X = counts(random, *TALL).tolil()
    pca = PCA(2, backend=backend).fit(X)
    X[8765, 43] = np.nan
    for method in (pca.transform, pca.fit, PCA(2).partial_fit):
        with pytest.raises(ValueError, match="NaN at row 8765, column 43"):
            method(X.asformat(form))


@pytest.mark.parametrize(("array", "value"), [("indices", 150), ("indices", -1), ("indptr", 10**7)])
def test_damaged_indices_are_refused(array, value, random):
    X = counts(random, *TALL)
    getattr(X, array)[5] = value
    with pytest.raises(ValueError, match=f"damaged sparse matrix: its {array}"):
        PCA(2).fit(X)


@pytest.mark.parametrize("shape", [(40, 9), TALL, WIDE])
@pytest.mark.parametrize("form", ["csr_matrix", "csc_matrix", "coo_matrix"])
def test_cupyx(shape, form, cupy, solver, random):
    import cupyx.scipy.sparse

    host = counts(random, *shape).astype("f4")
    X = getattr(cupyx.scipy.sparse, form)(host)
    pca = PCA(4, scale=True, svd_solver=solver).fit(X)
    assert_promise(pca, host)
    assert pca.report_.backend == "cuda:0"
    scores = pca.transform(X)
    assert isinstance(scores, cupy.ndarray)
    assert_allclose(scores.get(), pca.transform(host), atol=1e-3)
    assert_promise(PCA(4, backend="cpu").fit(X), host)


def test_cupyx_data_stays_on_its_card(stand_in, random):
    host = counts(random, 60_000, 100)
    with sys.modules["cupy"].cuda.Device(1):
        X = sys.modules["cupyx.scipy.sparse"].csr_matrix(host)
    pca = PCA(2, svd_solver="randomized").fit(X)
    assert pca.report_.backend == "cuda:1"
    assert stand_in.downloaded < host.data.nbytes / 4
    assert_promise(pca, host)
