"""Exact neighbours, and the two embeddings that are built on them."""

import numpy as np
import pytest
import scipy.sparse
import scipy.spatial
import sklearn.manifold
from numpy.testing import assert_allclose, assert_array_equal

from gpupca import LocallyLinearEmbedding, SpectralEmbedding, backends
from gpupca.beyond import graphs, local, neighbours

from .beyond import angle, roll
from .promise import KINDS

SAME_WITHOUT_AVX2 = True


def search(name, function, *arguments):
    backend = backends.choose(name, None, bool)[0]
    return backend.perform(lambda: function(backend, *arguments))


def assert_nearest(found, distances):
    count, squares = found.shape[1], distances**2
    reach = np.sort(squares, 1)[:, count - 1, None]
    tied = np.abs(squares - reach) <= 1e-9 * reach
    expected = np.argsort(np.where(tied, reach, squares), 1, kind="stable")[:, :count]
    assert_array_equal(found, np.sort(expected, 1))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("columns", "count"), [(3, 4), (12, 1), (20, 7), (10, 70), (4, 600)])
def test_neighbours_are_exact(kind, columns, count, backend, random):
    X = kind(random, 1700, columns)
    distances = scipy.spatial.distance.cdist(X, X)
    assert_nearest(search(backend, neighbours.nearest, X[50:], X[:50], count), distances[:50, 50:])
    assert_nearest(search(backend, neighbours.nearest, X, X[:3], count), distances[:3])
    np.fill_diagonal(distances, np.inf)
    assert_nearest(search(backend, neighbours.nearest_others, X, count), distances)


@pytest.mark.parametrize("size", [1e-200, 1, 1e200])
@pytest.mark.parametrize("gap", [0, 1e5, 1e10])
def test_neighbours_in_tight_and_distant_clusters(size, gap, backend):
    X = roll(2500, 15) + gap * (np.arange(2500) % 3)[:, None]
    distances = scipy.spatial.distance.cdist(X, X)
    scaled = X * 2.0 ** round(np.log2(size))
    assert_nearest(search(backend, neighbours.nearest, scaled, scaled, 6), distances)


@pytest.mark.parametrize("columns", [3, 30])
@pytest.mark.parametrize(("near", "count"), [(10, 2), (25, 3)])
def test_lle_matches(columns, near, count, backend):
    X, new = np.split(roll(900, columns), [800])
    settings = {"n_neighbors": near, "n_components": count}
    ours = LocallyLinearEmbedding(backend=backend, **settings).fit(X)
    theirs = sklearn.manifold.LocallyLinearEmbedding(eigen_solver="dense", **settings).fit(X)
    # Its matrix is a square, whose rounding turns the vectors by about this much.
    assert_allclose(np.abs(ours.embedding_), np.abs(theirs.embedding_), atol=1e-6)
    assert_allclose(np.abs(ours.transform(new)), np.abs(theirs.transform(new)), atol=1e-6)
    assert ours.reconstruction_error_ == pytest.approx(theirs.reconstruction_error_, rel=1e-5)
    assert_array_equal(ours.nbrs_.kneighbors(new)[1], theirs.nbrs_.kneighbors(new)[1])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("near", "reg"), [(3, 1e-3), (9, 1e-3), (9, 1e-8)])
def test_lle_reaches_the_least_singular_values(kind, near, reg, random):
    X = kind(random, 250, 4)
    found = search("cpu", neighbours.nearest_others, X, near)
    weights = search("cpu", local.barycentres, X, X, found, reg)
    embedding, error, _ = search("cpu", lambda _: local.embed(found, weights, 3))
    A = np.eye(250) - local.mixing(found, weights, 250).toarray()
    roots = np.linalg.svd(A, compute_uv=False)
    assert_allclose(embedding.T @ embedding, np.eye(3), atol=1e-10)
    assert_allclose(embedding.sum(0), 0, atol=1e-10)
    assert error**0.5 == pytest.approx(np.linalg.norm(roots[-4:-1]), rel=1e-6, abs=1e-12 * roots[0])


@pytest.mark.parametrize("columns", [3, 30])
@pytest.mark.parametrize(
    "settings",
    [{}, {"n_neighbors": 9}, {"affinity": "rbf", "gamma": 0.2}, {"n_components": 12}],
    ids=str,
)
def test_spectral_matches(columns, settings, backend):
    X = roll(700, columns)
    ours = SpectralEmbedding(backend=backend, **settings).fit(X)
    theirs = sklearn.manifold.SpectralEmbedding(random_state=0, **settings).fit(X)
    assert_allclose(ours.embedding_, theirs.embedding_, atol=1e-7 * np.abs(theirs.embedding_).max())
    assert abs(ours.affinity_matrix_ - theirs.affinity_matrix_).max() < 1e-12


def test_each_graph_gets_the_solver_that_suits_it(monkeypatch, backend, random):
    sizes, factorised = [], graphs.factorised
    monkeypatch.setattr(
        graphs, "factorised", lambda A, *rest: sizes.append(A.shape[0]) or factorised(A, *rest)
    )
    for X in roll(3000), random.standard_normal((3001, 20)) * np.linspace(2, 1, 20):
        model = SpectralEmbedding(n_neighbors=10, backend=backend).fit(X)
        laplacian, roots = scipy.sparse.csgraph.laplacian(model.affinity_matrix_, True, True)
        vectors = scipy.linalg.eigh(laplacian.toarray(), subset_by_index=(1, 2))[1]
        assert angle(model.embedding_, vectors / roots[:, None]) < 1e-6
    assert sizes == [3000]


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_matrix, scipy.sparse.coo_array])
@pytest.mark.parametrize("dtype", [bool, np.int8, np.float32])
def test_a_precomputed_ring(form, dtype):
    ring = np.roll(np.eye(300), 1, 0)
    turns = np.arange(300) * 2 * np.pi / 300
    circle = np.column_stack([np.cos(turns), np.sin(turns)])
    model = SpectralEmbedding(affinity="precomputed")
    assert angle(model.fit_transform(form((ring + ring.T).astype(dtype))), circle) < 1e-6
    with pytest.warns(UserWarning, match="not symmetric"):
        assert angle(model.fit_transform(form(ring.astype(dtype))), circle) < 1e-6


def test_a_negative_affinity():
    with pytest.raises(ValueError, match="X is -1 at row 1, column 2"):
        SpectralEmbedding(1, affinity="precomputed").fit([[0, 1, 0], [1, 0, -1], [0, -1, 0]])


@pytest.mark.parametrize("kind", [LocallyLinearEmbedding, SpectralEmbedding])
@pytest.mark.parametrize("pieces", [2, 6])
def test_a_disconnected_graph(kind, pieces, backend, random):
    piece = np.arange(pieces).repeat(60 + np.arange(pieces))
    X = random.standard_normal((len(piece), 3)) + 100 * piece[:, None]
    with pytest.warns(UserWarning, match=f"{pieces} (pieces|groups).*Raise n_neighbors"):
        found = kind(n_neighbors=12, n_components=2, backend=backend).fit_transform(X)
    flat = [max(np.ptp(axis[piece == at]) for at in range(pieces)) < 1e-9 for axis in found.T]
    assert flat == [True, pieces > 2]
    assert np.linalg.matrix_rank(found - found.mean(0)) == 2


def test_a_point_without_edges_sits_at_the_origin():
    X, model = roll(200), SpectralEmbedding(affinity="rbf", gamma=0.1)
    with pytest.warns(UserWarning, match="2 pieces.*Lower gamma"):
        found = model.fit_transform(np.vstack([X, [1e4, 0, 0]]))
    assert_allclose(found, np.vstack([model.fit_transform(X), [0, 0]]), atol=1e-9)


@pytest.mark.parametrize("kind", [LocallyLinearEmbedding, SpectralEmbedding])
def test_duplicate_points(kind, backend):
    X = roll(500)
    found = kind(n_neighbors=14, backend=backend).fit_transform(np.vstack([X, X[:20]]))
    assert np.abs(found[500:] - found[:20]).max() < 0.1 * found.std()
    with pytest.warns(UserWarning, match="drop duplicate rows"):
        assert np.isfinite(kind(n_neighbors=5, backend=backend).fit_transform(X.repeat(9, 0))).all()


@pytest.mark.parametrize(("levels", "columns"), [(5, 6), (2, 20)])
def test_a_row_is_placed_alike_in_any_batch_when_distances_tie(levels, columns, backend, random):
    new, X = np.split(0.1 * random.integers(levels, size=(1500, columns)), [120])
    model = LocallyLinearEmbedding(n_neighbors=10, backend=backend).fit(X)
    for length in 1, 20:
        parts = [model.transform(new[at : at + length]) for at in range(0, 120, length)]
        assert_allclose(np.vstack(parts), model.transform(new), atol=1e-12)


def test_warnings_point_at_the_callers_line():
    with pytest.warns(UserWarning, match="groups") as caught:
        LocallyLinearEmbedding(n_neighbors=2).fit_transform(np.eye(3).repeat(4, 0))
    assert caught[0].filename == __file__


@pytest.mark.parametrize("gamma", [0.002, 0.3])
def test_a_dense_affinity_by_either_solver(gamma, backend):
    X, settings = roll(2000), {"affinity": "rbf", "gamma": gamma}
    expected = sklearn.manifold.SpectralEmbedding(random_state=0, **settings).fit_transform(X)
    assert angle(SpectralEmbedding(backend=backend, **settings).fit_transform(X), expected) < 1e-7


def test_copies_of_a_row_do_not_widen_the_graph():
    X = np.vstack([np.zeros((3000, 1)), np.arange(1.0, 300)[:, None] ** 1.01])
    graph = SpectralEmbedding(n_neighbors=6).fit(X).affinity_matrix_
    graph.setdiag(0)
    assert graphs.level_widths(graph, np.zeros(len(X), int), directed=True).max() < 20


def test_lle_without_regularisation(backend):
    with pytest.raises(ValueError, match="Raise reg"):
        LocallyLinearEmbedding(n_neighbors=9, reg=0, backend=backend).fit(roll(100))
