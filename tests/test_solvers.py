"""Block Krylov iteration on known spectra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpupca import PCA
from gpupca.accuracy import Tolerance
from gpupca.backends import CPU
from gpupca.solvers.basis import Basis
from gpupca.solvers.krylov import Operator, Search, krylov

from .promise import assert_promise, decaying, flat, with_spectrum

SIZE = 500
TOLERANCE = Tolerance(variance=1e-8, slack=1e-13, null=0)
SPECTRA = {
    "decaying": 1 / np.arange(1.0, SIZE + 1),
    "nearly flat": np.linspace(2, 1, SIZE),
    "steep": 0.6 ** np.arange(SIZE),
    "identity": np.ones(SIZE),
    "more copies than a block": np.r_[np.full(17, 3.0), np.linspace(1, 0, SIZE - 17)],
    "a tie at the cut": np.r_[np.linspace(9, 5, 15), np.full(12, 4.0), np.ones(SIZE - 27)],
    "rank of twenty": np.r_[np.linspace(2, 1, 20), np.zeros(SIZE - 20)],
}


def search(values, random, budget=10**5):
    rotation = np.linalg.qr(random.standard_normal((SIZE, SIZE)))[0]
    matrix = rotation * values @ rotation.T
    operator = Operator(SIZE, lambda vectors: vectors @ matrix, SIZE**2)
    spectrum, done = krylov(CPU, operator, Search(20, 5, 8, budget), TOLERANCE)
    return matrix, spectrum.head(20), done


@pytest.mark.parametrize("name", SPECTRA)
def test_it_converges_and_knows_its_residuals(name, random):
    matrix, found, done = search(SPECTRA[name], random)
    assert done
    assert TOLERANCE.accepts(found)
    assert_allclose(found.values, SPECTRA[name][:20], rtol=1e-8)
    assert_allclose(found.vectors @ found.vectors.T, np.eye(20), atol=1e-12)
    misses = found.vectors @ matrix - found.values[:, None] * found.vectors
    assert (np.linalg.norm(misses, axis=1) <= found.residuals + 1e-14).all()


@pytest.mark.parametrize("block", [1, 4, 12])
@pytest.mark.parametrize("name", SPECTRA)
def test_the_basis_stays_orthonormal(name, block, random):
    basis = Basis(CPU, random.standard_normal((block, SIZE)), 480)
    while not basis.is_full:
        basis.extend(lambda vectors: vectors * SPECTRA[name], None)
    assert_allclose(basis.Q @ basis.Q.T, np.eye(480), rtol=0, atol=1e-12)
    assert_allclose(basis.H, basis.Q * SPECTRA[name] @ basis.Q.T, rtol=0, atol=1e-11)


def test_a_spent_budget_is_reported(random):
    _, found, done = search(SPECTRA["nearly flat"], random, budget=40)
    assert not done
    assert not TOLERANCE.accepts(found)


def test_too_few_iterations_move_on_to_a_direct_route(random):
    X = flat(random, 3000, 400).astype("f4")
    pca = PCA(5, svd_solver="randomized", iterated_power=0).fit(X)
    assert pca.report_.solver == "covariance"
    assert_promise(pca, X)


@pytest.mark.parametrize(
    ("solver", "shape", "used"),
    [
        ("full", (3000, 400), "svd"),
        ("covariance_eigh", (3000, 400), "covariance"),
        ("covariance_eigh", (400, 3000), "gram"),
        ("randomized", (3000, 400), "randomized"),
        ("arpack", (400, 3000), "randomized"),
    ],
)
def test_the_named_solver_is_used(solver, shape, used, backend, random):
    X = flat(random, *shape)
    pca = PCA(5, svd_solver=solver, backend=backend).fit(X)
    assert pca.report_.solver == used
    assert_promise(pca, X)


@pytest.mark.parametrize("block", [8, 11, 64])
def test_a_value_just_above_a_flat_spectrum_is_not_missed(block, random):
    values = np.append(1.03, 1 + 0.006 * random.random(2500))
    operator = Operator(len(values), lambda vectors: vectors * values, cost=10**9)
    found, _ = krylov(CPU, operator, Search(1, 10, block, 10**4), Tolerance(0.01, 1e-6, 0))
    assert found.values[0] == pytest.approx(1.03, 0.01)


@pytest.mark.parametrize("seed", range(4))
def test_long_axes_over_repeated_columns_stay_orthogonal(seed):
    random = np.random.default_rng(seed)
    X = with_spectrum(random, 6, 3, [1, 1e-3, 1e-5])[:, random.integers(3, size=200_000)]
    assert_promise(PCA(3, center=False, svd_solver="full").fit(X), X)


@pytest.mark.parametrize("name", SPECTRA)
@pytest.mark.parametrize("share", [0.03, 0.31, 0.62])
def test_the_basis_grows_until_a_share_is_met(name, share, random):
    values = SPECTRA[name]
    rotation = np.linalg.qr(random.standard_normal((SIZE, SIZE)))[0]
    operator = Operator(SIZE, lambda vectors: vectors @ rotation * values @ rotation.T, SIZE**2)
    enough = (share + 1e-6) * values.sum()
    count = (values.cumsum() <= enough).sum() + 1
    for most in (SIZE, max(count - 1, 1)):
        found, done = krylov(CPU, operator, Search(most, 5, 8, 10**5, 0, enough), TOLERANCE)
        assert done == (most >= count)
        if done:
            assert_allclose(found.values[:count], values[:count], rtol=1e-8)


@pytest.mark.parametrize("shape", [(1500, 900), (900, 1500)])
@pytest.mark.parametrize(("share", "route"), [(0.5, "randomized"), (0.99, "covariance gram")])
def test_a_share_iterates_if_few_components_hold_it(shape, share, route, backend, random):
    X = decaying(random, *shape).astype("f4")
    pca = PCA(share, svd_solver="randomized", backend=backend).fit(X)
    assert_promise(pca, X)
    assert pca.report_.solver in route
    shares = pca.explained_variance_ratio_.cumsum()
    assert shares[-2] <= share < shares[-1]


def test_a_share_that_memory_cannot_reach_is_refused(random, monkeypatch):
    monkeypatch.setattr("gpupca.memory.host_bytes", lambda: 2e7)
    X = decaying(random, 1500, 1500)
    assert PCA(0.3).fit(X).report_.solver == "randomized"
    with pytest.raises(MemoryError, match=r"0\.020 GB.*smaller share"):
        PCA(0.95).fit(X)


@pytest.mark.parametrize("shape", [(4000, 300), (300, 4000)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("options", [{}, {"scale": True}, {"center": False}], ids=str)
@pytest.mark.parametrize("weighted", [False, True])
def test_iterating_on_uncentred_data(shape, order, options, weighted, backend, random):
    X = decaying(random, *shape)
    X = np.array((X + X.std()) * random.uniform(1, 2, shape[1]), "f4", order=order)
    weights = random.uniform(0.5, 2, shape[0]) if weighted else None
    pca = PCA(3, svd_solver="randomized", backend=backend, **options).fit(X, None, weights)
    assert_promise(pca, X, weights)
    assert pca.report_.solver == "randomized"
