"""Small data by a few plain products, and what that leaves to the other routes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpupca import PCA

from .promise import KINDS, assert_promise, centred, decaying, true_variances


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("kind", KINDS)
def test_any_data_is_solved_to_rounding(kind, seed):
    random = np.random.default_rng(seed)
    rows, columns = (random.integers(100, 5000), random.integers(3, 60))[:: (-1) ** seed]
    X = kind(random, rows, columns)
    X += random.choice([0, 1, 5, 40]) * X.std(0)
    weights = random.integers(1, 4, rows) * (np.arange(rows) != 1) if seed % 3 == 0 else None
    options = {"scale": seed in (2, 3), "center": seed not in (4, 5)}
    pca = PCA(random.integers(1, min(X.shape)), **options).fit(X, sample_weight=weights)
    assert_promise(pca, X, weights)
    found = pca.explained_variance_[pca.explained_variance_ > 1e-8 * pca.explained_variance_[0]]
    truth = true_variances(centred(X, weights, **options))[: len(found)]
    assert_allclose(found, truth, rtol=1e-10)


@pytest.mark.parametrize(("shape", "solver"), [((3000, 20), "covariance"), ((20, 3000), "gram")])
@pytest.mark.parametrize(("constant", "passes"), [(0, 1), (0.1, 2), (1e9, 1)])
def test_a_constant_column_has_no_part_in_the_axes(
    shape, solver, constant, passes, backend, random
):
    X = decaying(random, *shape)
    X[:, 7] = constant
    pca, exact = (PCA(3, svd_solver=s, backend=backend).fit(X) for s in ("auto", "full"))
    assert pca.report_.solver == solver
    assert pca.report_.passes <= passes
    assert_allclose(pca.components_, exact.components_, rtol=0, atol=1e-12)
    assert_array_equal(pca.components_[:, 7], 0)
    assert pca.mean_[7] == constant


@pytest.mark.parametrize("size", [1e-170, 1e-110, 1e110, 1e160])
def test_a_column_whose_squares_are_out_of_range(size, random):
    X = decaying(random, 200, 6)
    expected = PCA(scale=True).fit(X).explained_variance_
    X[:, 2] *= size
    assert_allclose(PCA(scale=True).fit(X).explained_variance_, expected, rtol=1e-12)


def test_repeated_values_beside_a_mean(random):
    X = 0.1 * random.integers(2, size=(10_000, 99)) + 0.15
    truth = true_variances(centred(X))
    assert_allclose(PCA().fit(X).explained_variance_, truth, rtol=1e-10)
