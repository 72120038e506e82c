"""What a fitted model does with rows, against the plain formulas."""

import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

from gpupca import PCA

from .promise import FAST, assert_promise, centred, decaying, true_variances, with_spectrum

B = np.array([[2.0, 0], [-2, 0], [0, 1], [0, -1]])


@pytest.mark.parametrize("shape", [(40, 7), (FAST // 50 + 3, 50), (300, 4100)])
@pytest.mark.parametrize("options", [{}, {"scale": True, "whiten": True}, {"center": False}])
@pytest.mark.parametrize(("dtype", "error"), [("f4", 1e-5), ("f8", 1e-11)])
def test_round_trip(shape, options, dtype, error, backend, random):
    X = (decaying(random, *shape) * random.uniform(1, 9, shape[1]) + 0.3).astype(dtype)
    pca = PCA(3, backend=backend, **options).fit(X)
    scale = 1 if pca.scale_ is None else pca.scale_
    scores = (X.astype(float) - pca.mean_) / scale @ pca.components_.T
    rows = scores @ pca.components_ * scale + pca.mean_
    scores /= np.sqrt(pca.explained_variance_) if pca.whiten else 1
    assert_allclose(pca.transform(X), scores, atol=error * scores.max())
    assert_allclose(pca.inverse_transform(scores.astype(dtype)), rows, atol=error * rows.max())
    assert_allclose(pca.reconstruction_error(X), ((X - rows) ** 2).sum(1), rtol=100 * error)


@pytest.mark.parametrize("rows", [100, FAST // 40 + 1])
@pytest.mark.parametrize("offset", [0, 3, 300, 1e6])
def test_float32_scores_survive_an_offset(rows, offset, backend, random):
    X = (random.standard_normal((rows, 40)) + offset).astype("f4")
    pca = PCA(3, backend=backend).fit(X)
    expected = (X - X.mean(0, "f8")) @ pca.components_.T
    assert_allclose(pca.transform(X), expected, atol=1e-5 * expected.max())


@pytest.mark.parametrize("count", [0, 2, 5])
@pytest.mark.parametrize("scale", [False, True])
def test_likelihood_is_that_of_the_covariance(count, scale, backend, random):
    X = decaying(random, 60, 5) * [1, 2, 3, 40, 5] + 7
    pca = PCA(count, scale=scale, whiten=True, backend=backend).fit(X)
    expected = scipy.stats.multivariate_normal(pca.mean_, pca.get_covariance()).logpdf(X)
    assert_allclose(pca.score_samples(X), expected)
    weights = random.integers(3, size=60)
    assert pca.score(X, sample_weight=weights) == pytest.approx(expected.repeat(weights).mean())
    assert_allclose(pca.get_covariance() @ pca.get_precision(), np.eye(5), atol=1e-10)


@pytest.mark.parametrize("count", [2, 3])
def test_a_singular_model_has_its_density_on_its_subspace(count, backend):
    X = np.pad(B, [(0, 0), (0, 1)])
    pca = PCA(count, backend=backend).fit(X)
    assert_allclose(pca.score_samples(X), PCA().fit(B).score_samples(B))
    assert pca.score_samples([[0, 0, 1]]) == -np.inf
    assert_allclose(pca.get_precision(), np.diag([3 / 8, 3 / 2, 0]), atol=1e-12)


@pytest.mark.parametrize("shape", [(9, 4), (4, 9), (FAST // 40 + 1, 40), (40, FAST // 40 + 1)])
def test_no_components(shape, backend, solver, random):
    X = random.standard_normal(shape).astype("f4")
    pca = PCA(0, backend=backend, svd_solver=solver).fit(X)
    assert pca.transform(X).shape == (len(X), 0)
    assert pca.noise_variance_ == pytest.approx(X.var(0, "f8", ddof=1).sum() / min(shape), 1e-4)
    assert_allclose(pca.reconstruction_error(X), ((X - X.mean(0, "f8")) ** 2).sum(1), rtol=1e-5)


def test_null_axes_do_not_depend_on_the_route(backend, solver, random):
    X = random.standard_normal((3000, 3)) @ random.standard_normal((3, 20))
    expected = PCA(6, svd_solver="full").fit(X[:3000]).components_
    pca = PCA(6, backend=backend, svd_solver=solver).fit(X[::-1])
    assert_array_equal(pca.explained_variance_[3:], 0)
    assert_allclose(pca.components_, expected, atol=1e-9)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("rows_dtype", ["f4", "f8"])
def test_edited_attributes_are_what_transform_uses(dtype, rows_dtype, random):
    X = decaying(random, 50, 6) + 100
    pca, rows = PCA(4).fit(X.astype(dtype)), X.astype(rows_dtype)
    scores = pca.transform(rows)
    pca.components_ = -pca.components_[:2]
    assert_allclose(pca.transform(rows), -scores[:, :2], atol=1e-5)
    pca.mean_ = np.zeros(6)
    assert_allclose(pca.transform(rows), X @ pca.components_.T, atol=1e-4)


def test_summary_prints_as_a_table():
    summary = PCA().fit(B).summary()
    assert_allclose(summary.cumulative, [0.8, 1])
    assert [line.split() for line in str(summary).splitlines()] == [
        ["component", "variance", "share", "cumulative"],
        ["pca0", "2.66667", "80.00%", "80.00%"],
        ["pca1", "0.666667", "20.00%", "100.00%"],
    ]


def test_wide_data_with_most_samples_on_the_mean(backend, solver, random):
    X = np.zeros((60, 20_000))
    X[0] = random.integers(-5, 6, 20_000)
    X[1] = -X[0]
    pca = PCA(5, backend=backend, svd_solver=solver).fit(X)
    assert_allclose(pca.explained_variance_, [(X**2).sum() / 59, 0, 0, 0, 0], rtol=1e-8)
    assert pca.noise_variance_ == 0


@pytest.mark.parametrize("rows", [200, 400_000])
def test_noise_in_small_units_is_not_taken_for_rounding(rows, backend, solver, random):
    X = (random.standard_normal((rows, 3)) * [3e6, 1, 1]).astype("f4")
    pca = PCA(1, backend=backend, svd_solver=solver).fit(X)
    assert pca.noise_variance_ == pytest.approx(true_variances(centred(X))[1:].mean(), 1e-4)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("seed", [45, 173, 264, 351, 476])
def test_a_null_direction_keeps_its_part_in_a_weak_axis(seed, method, backend):
    random = np.random.default_rng(seed)
    columns, rows = random.integers(3, 12), random.integers(20, 200)
    X = with_spectrum(random, rows, columns, np.logspace(0, -random.uniform(5, 8), columns))
    X = (X * 10 ** random.uniform(0, random.uniform(0, 3), columns)).astype("f4")
    pca = getattr(PCA(backend=backend), method)(X)
    assert pca.explained_variance_[-1] == 0
    assert_promise(pca, X)


def test_a_singular_scaled_model_measures_its_subspace_in_the_datas_units(random):
    X = random.standard_normal((500, 2)) @ [[10, 0, 1000], [0, 1, 0]]
    assert PCA(scale=True).fit(X).score(X) == pytest.approx(PCA().fit(X).score(X))


def test_a_small_step_off_a_singular_model_is_seen(random):
    pca = PCA().fit(random.standard_normal((500, 3)) * [1e6, 1, 0])
    assert list(np.isfinite(pca.score_samples([[0, 0, 0], [0, 0, 1]]))) == [True, False]


def test_precision_with_mixed_units(random):
    X = random.standard_normal((500, 4)) * [1e6, 1e3, 1e-2, 1e-3]
    expected = np.linalg.inv(np.corrcoef(X.T)).diagonal() / X.var(0, ddof=1)
    assert_allclose(PCA(3).fit(X).get_precision().diagonal(), expected, rtol=1e-6)


def test_score_takes_weights_of_any_size():
    pca = PCA(1).fit(B)
    assert pca.score(B, sample_weight=[0.5, 0, 0, 0]) == pytest.approx(pca.score(B[:1]))
