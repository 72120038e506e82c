"""ZCA, whiten_eps, and signs that stay put."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.decomposition
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

from gpupca import PCA, IncrementalPCA

from .promise import FAST, centred, decaying, mixed_units, with_spectrum

SAME_WITHOUT_AVX2 = True
B = np.array([[2.0, 0], [-2, 0], [0, 1], [0, -1]])


def by_the_formula(X, count, eps, scale):
    A = centred(X, scale=scale)
    _, roots, axes = (part[:count] for part in np.linalg.svd(A, full_matrices=False))
    return (A * np.sqrt(len(X) - 1)) @ axes.T / np.sqrt(roots**2 + eps) @ axes


@pytest.mark.parametrize("rows", [45, 400, FAST // 30 + 1])
@pytest.mark.parametrize("count", [4, 30])
@pytest.mark.parametrize(("eps", "scale"), [(0, False), (0.05, True)])
@pytest.mark.parametrize(("dtype", "error"), [("f4", 1e-3), ("f8", 1e-8)])
def test_zca(rows, count, eps, scale, dtype, error, backend, random):
    X = (decaying(random, rows, 30) + 1000).astype(dtype)
    pca = PCA(count, whiten="zca", whiten_eps=eps, scale=scale, backend=backend)
    white, expected = pca.fit_transform(X), by_the_formula(X, count, eps, scale)
    assert white.dtype == dtype
    assert_allclose(white, expected, atol=error * expected.max())
    assert_allclose(pca.transform(X[:2]), white[:2], atol=error / 10)
    restored, errors = pca.inverse_transform(white), pca.reconstruction_error(X)
    assert_allclose(pca.inverse_transform(white[:2]), restored[:2], atol=error)
    pca.set_params(whiten=False)
    assert_allclose(restored, pca.inverse_transform(pca.transform(X)), atol=error)
    assert_array_equal(errors, pca.reconstruction_error(X))


@pytest.mark.parametrize("rows", [10, 5000])
@pytest.mark.parametrize("kind", ["steep", "mixed units"])
def test_ill_conditioned_float32_is_white(rows, kind, random):
    steep = with_spectrum(random, 5000, 20, np.logspace(0, -4, 20))
    X = (steep if kind == "steep" else mixed_units(random, 5000, 20)).astype("f4")
    pca = PCA(whiten="zca").fit(X)
    white = np.concatenate([pca.transform(batch) for batch in np.split(X, 5000 // rows)])
    assert_allclose(np.cov(white.T), np.eye(20), atol=2e-4)
    assert_allclose((pca.inverse_transform(white) - X) / X.std(0), 0, atol=1e-5)


@pytest.mark.parametrize("whiten", [True, "zca", np.True_])
def test_eps_is_added_to_each_variance_and_undone(whiten):
    X, new = np.column_stack([B, np.zeros(4)]), np.array([[1.0, 2, 3]])
    pca = PCA(whiten=whiten, whiten_eps=0.25).fit(X)
    assert_allclose(pca.explained_variance_, [8 / 3, 2 / 3, 0])
    assert_allclose(pca.transform(new), new / np.sqrt(pca.explained_variance_ + 0.25))
    assert_allclose(pca.inverse_transform(pca.transform(new)), new)
    assert_allclose(pca.reconstruction_error(new), 0, atol=1e-20)
    pca.set_params(whiten_eps=0)
    assert_allclose(pca.inverse_transform(pca.transform(new)), [[1, 2, 0]], atol=1e-12)
    assert_allclose(pca.reconstruction_error(new), 9)


def test_a_small_eps_does_not_amplify_float32_rounding(random):
    X = (random.integers(-9, 9, (2000, 3)) @ random.integers(-9, 9, (3, 10))).astype("f4")
    white = PCA(whiten=True, whiten_eps=1e-8).fit_transform(X)
    assert np.abs(white[:, 3:]).max() < 1e-4


def test_zca_of_other_sources(cupy, random):
    X = random.poisson(0.3, (200, 8)).astype(float)
    expected = by_the_formula(X, 8, 0.1, False)
    pca = IncrementalPCA(whiten="zca", whiten_eps=0.1).fit(scipy.sparse.csr_array(X))
    for rows in (3, 200):
        assert_allclose(pca.transform(scipy.sparse.csr_array(X[:rows])), expected[:rows])
        white = pca.transform(cupy.asarray(X[:rows]))
        assert_allclose(white.get(), expected[:rows])
        assert_allclose(pca.inverse_transform(white).get(), X[:rows], atol=1e-12)


def test_zca_keeps_the_columns_and_their_names():
    frame = pd.DataFrame(B, columns=["a", "b"])
    pca = PCA(1, whiten="zca").set_output(transform="pandas")
    assert list(pca.fit_transform(frame).columns) == ["a", "b"]
    with pytest.raises(ValueError, match="one for each of the 2 features"):
        pca.inverse_transform([[1]])
    assert_array_equal(PCA(0, whiten="zca").fit_transform(B), 0 * B)


@pytest.mark.parametrize(
    "bad", [{"whiten": "ZCA"}, {"whiten_eps": -1}, {"whiten_eps": np.nan}, {"feature_axis": "last"}]
)
def test_bad_parameters_are_refused_even_after_a_fit(bad):
    pca = PCA(whiten=True).fit(B).set_params(**bad)
    for call in (pca.fit, pca.transform):
        with pytest.raises(ValueError, match=f"'{next(iter(bad))}' parameter"):
            call(B)


@pytest.mark.parametrize("form", [lambda pca: pca, lambda pca: pca.components_.tolist()])
@pytest.mark.parametrize("count", [2, 4, 6])
def test_align_signs(form, count, random):
    X = decaying(random, 500, 8).astype("f4")
    reference = sklearn.decomposition.PCA(count).fit(X[:400])
    reference.components_[::2] *= -1
    pca = PCA(4, whiten=True).partial_fit(X)
    first, scores = pca.components_, pca.transform(X.astype(float))
    signs = np.sign(np.sum(first[:count] * reference.components_[:4], 1))
    signs = np.append(signs, np.ones(4 - len(signs)))
    assert pca.align_signs(form(reference)) is pca
    assert (signs < 0).any()
    assert_array_equal(pca.components_, first * signs[:, None].astype("f4"), strict=True)
    assert_array_equal(pca.transform(X.astype(float)), scores * signs)


def test_align_signs_checks_its_reference():
    frame = pd.DataFrame(B, columns=["a", "b"])
    pca = PCA().fit(frame)
    with pytest.raises(NotFittedError):
        pca.align_signs(PCA())
    with pytest.raises(ValueError, match="the reference has 3 columns, but this fit has 2"):
        pca.align_signs(np.eye(3))
    with pytest.raises(ValueError, match="Column 0 of the reference is 'b'"):
        pca.align_signs(PCA().fit(frame[["b", "a"]]))
    with pytest.raises(ValueError, match=r"reference: .*NaN at row 0, column 1"):
        pca.align_signs([[1, np.nan]])
    assert_array_equal(pca.components_, np.eye(2))
