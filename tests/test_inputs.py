"""Every kind of input gives what its values would as a plain array."""

import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from gpupca import PCA

from .promise import FAST, assert_promise, decaying


def unaligned(X):
    records = np.zeros(len(X), [("flag", "u1"), ("row", "f4", X.shape[1])])
    records["row"] = X
    return records["row"]


def mixed_frame(X):
    kinds = dict(enumerate(["int8", "float32", "Int64", "Float64", "category", object]))
    return pd.DataFrame(X).astype(kinds).add_prefix("x")


SINGLE = {
    "float16": lambda X: X.astype("f2"),
    "bfloat16": lambda X: X.astype(ml_dtypes.bfloat16),
    "big-endian float32": lambda X: X.astype(">f4"),
    "unaligned float32": unaligned,
    "float32 frame": lambda X: pd.DataFrame(X.astype("f4")).add_prefix("x"),
    "float32 polars": lambda X: pl.DataFrame(X.astype("f4"), orient="row"),
    "float32 csc": lambda X: scipy.sparse.csc_matrix(X.astype("f4")),
}
DOUBLE = {
    "uint8": lambda X: X.astype("u1"),
    "int32": lambda X: X.astype("i4"),
    "long double": lambda X: X.astype(np.longdouble),
    "lists": np.ndarray.tolist,
    "objects": lambda X: X.astype(object),
    "mixed frame": mixed_frame,
    "coo": scipy.sparse.coo_array,
    "int csr": lambda X: scipy.sparse.csr_array(X.astype(int)),
}
SHAPES = {"small": (60, 9), "tall": (FAST // 110 + 7, 110), "wide": (110, FAST // 110 + 7)}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("form", SINGLE | DOUBLE)
def test_forms(form, shape, backend, random):
    values = decaying(random, *SHAPES[shape])
    values = np.round((values - values.min()) / np.ptp(values) * 120)
    X = (SINGLE | DOUBLE)[form](values)
    pca = PCA(4, backend=backend)
    scores = pca.fit_transform(X)
    assert_promise(pca, values)
    assert type(scores) is np.ndarray
    assert scores.dtype == pca.mean_.dtype == ("f4" if form in SINGLE else "f8")
    expected = (values - values.mean(0)) @ pca.components_.T
    assert_allclose(scores, expected, atol=(1e-5 if form in SINGLE else 1e-10) * expected.max())


@pytest.mark.parametrize("rows", [50, FAST // 100 + 1])
def test_bool(rows, backend, random):
    X = random.random((rows, 100)) < np.linspace(0, 1, 100)
    assert_promise(PCA(5, backend=backend).fit(X), X)


@pytest.mark.parametrize("rows", [50, FAST // 100 + 1])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_weight_is_a_repetition(rows, dtype, backend, solver, random):
    X, weights = decaying(random, rows, 100).astype(dtype), random.integers(4, size=rows)
    repeated = X.repeat(weights, axis=0)
    X[weights == 0] = np.nan
    pca = PCA(5, scale=True, backend=backend, svd_solver=solver).fit(X, sample_weight=weights)
    assert_promise(pca, repeated)
    assert pca.n_samples_ == len(repeated)
    assert_allclose(pca.mean_, repeated.mean(0, "f8"), atol=1e-6)
    assert_allclose(pca.scale_, repeated.std(0, "f8", ddof=1), rtol=1e-5)


def test_weights_decide_how_many_components_there_can_be(random):
    X = random.standard_normal((3, 6))
    assert PCA().fit(X, sample_weight=[2, 1, 1]).n_components_ == 4
    assert PCA().fit(X, sample_weight=[0, 1, 1]).n_components_ == 2


def test_fits_repeat_and_leave_the_global_random_state_alone(solver, random):
    X = decaying(random, 4000, 300).astype("f4")
    state = np.random.get_bit_generator().state["state"]
    first, second = (PCA(5, svd_solver=solver).fit_transform(X) for _ in range(2))
    assert_array_equal(first, second)
    np.testing.assert_equal(np.random.get_bit_generator().state["state"], state)


@pytest.mark.parametrize("rows", [50, FAST // 40 + 1])
def test_any_byte_but_zero_is_true(rows, backend, random):
    truth = random.random((rows, 40)) < 0.3
    X = (truth * np.uint8(255)).view(bool)
    pca = PCA(2, backend=backend).fit(X)
    assert_promise(pca, truth)
    assert_array_equal(pca.transform(X), pca.transform(truth))


@pytest.mark.parametrize("rows", [50, FAST // 3 + 1])
@pytest.mark.parametrize("start", [np.int64(17 * 10**17), np.int64(-(2**63)), np.uint64(2**63)])
def test_integers_beyond_53_bits(rows, start, backend, random):
    small = random.integers(1000, size=(rows, 3)).astype(start.dtype)
    X = small + np.array([start, 0, start], start.dtype)
    pca = PCA(2, backend=backend).fit(X)
    assert_promise(pca, small)
    assert_allclose(pca.mean_, X.mean(0), rtol=1e-10)
    assert_allclose(pca.transform(X), (small - small.mean(0)) @ pca.components_.T, atol=1e-8)


@pytest.mark.parametrize("shape", [(1000, 5), (FAST // 140 + 1, 140), (1000, 1100)])
@pytest.mark.parametrize(("dtype", "faint"), [("f4", 1e-25), ("f8", 1e-200)])
def test_columns_whose_size_a_few_rows_cannot_show(shape, dtype, faint, backend, random):
    X = random.random(shape).astype(dtype)
    X[1:, 0] *= faint
    assert_promise(PCA(2, backend=backend).fit(X), X)
    X[:, :3] = 0
    X[2, :3] = 1
    rare = X * np.where(np.arange(shape[1]) < 3, faint, 1).astype(dtype)
    assert_promise(PCA(2, scale=True, backend=backend).fit(rare), X)
