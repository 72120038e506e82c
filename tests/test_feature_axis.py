"""Arrays with several sample axes give what their rows would as a table, in their own shape."""

import tracemalloc

import dask.array as da
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import zarr
from numpy.testing import assert_allclose, assert_array_equal

from gpupca import PCA, IncrementalPCA
from gpupca.sources.folding import as_table

from .promise import FAST, assert_promise, decaying

SAME_WITHOUT_AVX2 = True


def table(X, axis):
    return np.moveaxis(np.asarray(X), axis, -1).reshape(-1, X.shape[axis])


def made(random, shape, axis):
    samples = np.delete(shape, axis)
    rows = decaying(random, samples.prod(), shape[axis]) + 3
    return np.ascontiguousarray(np.moveaxis(rows.reshape(*samples, -1), -1, axis))


@pytest.mark.parametrize("seed", range(60))
def test_any_piece_of_any_layout(seed):
    random = np.random.default_rng(seed)
    ndim = random.integers(1, 6)
    X = random.random(random.integers(2, 6, ndim)).transpose(random.permutation(ndim))
    cuts = [slice(None), slice(None), slice(1, None), slice(None, None, -1), slice(None, None, 2)]
    X, axis = X[tuple(random.choice(cuts, ndim))], random.integers(ndim)
    matrix, expected = as_table(X, axis, None), table(X, axis)
    assert matrix.shape == expected.shape
    for _ in range(20):
        start, columns = random.integers(len(expected)), slice(random.integers(X.shape[axis]), None)
        chosen = np.unique(random.integers(len(expected), size=4))
        for rows in (slice(start, start + 1 + random.integers(len(expected))), chosen):
            assert_array_equal(matrix.piece(rows, columns), expected[rows, columns])


@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((4, 9, 6), -1),
        ((5, 4, 4, 7), 1),
        ((6, 50), 0),
        ((6, 5, 8), -3),
        ((FAST // (50 * 48) + 20, 50, 48), 2),
        ((FAST // (40 * 35) + 1, 40, 5, 7), 1),
        ((4, 6000, 7, 7), 1),
    ],
)
@pytest.mark.parametrize("cut", [False, True])
def test_results_keep_the_sample_axes(shape, axis, cut, backend, random):
    X = made(random, shape, axis).astype("f4")
    X = X[:, 1:] if cut else X
    rows, pca = table(X, axis), PCA(3, feature_axis=axis, backend=backend)
    scores = pca.fit_transform(X)
    assert_promise(pca, rows)
    samples, place = tuple(np.delete(X.shape, axis)), axis % X.ndim
    assert scores.shape == (*samples[:place], 3, *samples[place:])
    found = [scores, pca.inverse_transform(scores), pca.reconstruction_error(X)]
    assert (found[1].shape, found[2].shape) == (X.shape, samples)
    pca.set_params(feature_axis=None)
    assert_allclose(table(scores, axis), pca.transform(rows), atol=1e-4)
    assert_allclose(table(found[1], axis), pca.inverse_transform(table(scores, axis)), atol=1e-4)
    assert_allclose(found[2].ravel(), pca.reconstruction_error(rows), rtol=1e-4, atol=1e-6)


def test_maps_on_a_card(cupy, solver, random):
    X = made(random, (FAST // (40 * 35) + 1, 40, 5, 7), 1).astype("f4")
    pca = PCA(3, feature_axis=1, svd_solver=solver)
    scores = pca.fit_transform(cupy.asarray(X))
    assert_promise(pca, table(X, 1))
    assert_allclose(scores.get(), pca.transform(X), atol=1e-4)


def test_maps_are_not_copied_whole(random):
    X = random.random((4000, 64, 8, 8), np.float32)
    pca = PCA(2, feature_axis=1).fit(X[:600])
    pca.transform(X[:600])
    tracemalloc.start()
    pca.fit_transform(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2


def stored_by_h5py(X, folder):
    with h5py.File(folder / "x.h5", "w") as file:
        file["x"] = X
    return h5py.File(folder / "x.h5")["x"]


SOURCES = {
    "array": lambda X, folder: X,
    "lists": lambda X, folder: X.tolist(),
    "objects": lambda X, folder: X.astype(object),
    "batches": lambda X, folder: np.split(X, [0, 1, 17]),
    "pairs": lambda X, folder: [(x, np.zeros(len(x))) for x in np.split(X, 4)],
    "h5py": stored_by_h5py,
    "zarr": lambda X, folder: zarr.array(X, chunks=(7, 2, 5, 3)),
    "dask": lambda X, folder: da.from_array(X, (7, -1, -1, -1)),
    "dask tiles": lambda X, folder: da.from_array(X, (1, 4, 2, 3)),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("kind", [PCA, IncrementalPCA])
def test_each_kind_of_source(source, kind, random, tmp_path, monkeypatch):
    monkeypatch.setattr("gpupca.sources.parts.RUN_BYTES", 500)
    X, mask = made(random, (24, 6, 5, 4), 1), random.random((24, 5, 4)) < 0.7
    given = SOURCES[source](X, tmp_path)
    pca = kind(2, feature_axis=1).fit(given, sample_weight=mask)
    assert_promise(pca, table(X, 1), mask.ravel(), once=True)
    expected, pieces = pca.transform(X), list(pca.transform_batches(given))
    assert len(pieces) > 1
    assert_allclose(np.concatenate(pieces), expected, atol=1e-12)
    assert_allclose(np.asarray(pca.transform(given)), expected, atol=1e-12)
    assert pca.score(given, sample_weight=mask) == pytest.approx(pca.score_samples(X)[mask].mean())


@pytest.mark.parametrize("flat", [False, True])
def test_a_mask_over_a_stream(flat, random):
    X, mask = made(random, (20, 7, 5), -1), random.random((20, 7)) < 0.6
    X[~mask] = np.nan
    weights = mask.ravel() if flat else mask
    pca = PCA(2, feature_axis=-1).fit(iter(np.split(X, [3, 3, 11])), sample_weight=weights)
    assert_promise(pca, X[mask], once=True)
    for wrong in (mask.T, mask[:-1], mask[:, 0], np.tile(mask, (2, 1))):
        for given in (X, iter([X]), [X[:5], X[5:]]):
            with pytest.raises(ValueError, match="sample_weight has shape"):
                pca.fit(given, sample_weight=wrong)


def test_batches_of_different_lengths(random):
    batches = [random.random((3, length, 5)) for length in (4, 0, 9)]
    pca = PCA(2, feature_axis=-1)
    for batch in batches:
        pca.partial_fit(batch)
    rows = np.concatenate([batch.reshape(-1, 5) for batch in batches])
    assert_promise(pca, rows, once=True)
    assert_promise(PCA(2, feature_axis=-1).fit(batches), rows)
    assert [scores.shape for scores in pca.transform_batches(batches)] == [(3, 4, 2), (3, 9, 2)]
    with pytest.raises(ValueError, match=r"\(3, 4, 2\) and \(3, 9, 2\).*transform_batches"):
        pca.transform(batches)


def test_single_samples_and_features_first(random):
    X = random.random((30, 5))
    pca = PCA(2, feature_axis=-1).fit(iter(X))
    assert_promise(pca, X, once=True)
    expected = pca.transform(X)
    assert_allclose(pca.transform(X[0]), expected[0])
    assert_allclose(pca.transform(iter(X)), expected)
    assert_allclose(pca.reconstruction_error(iter(X)), pca.reconstruction_error(X))
    assert_allclose(pca.set_params(feature_axis=0).transform([X[:9].T, X[9:].T]), expected.T)


def test_errors_say_where_and_what_to_do(random):
    X = random.random((6, 4, 3, 5))
    pca = PCA(2, feature_axis=1).fit(X)
    for call in (PCA().fit, PCA().partial_fit, lambda X: PCA().fit([X, X])):
        with pytest.raises(ValueError, match=r"4D array.*feature_axis"):
            call(X)
    with pytest.raises(ValueError, match=r"feature_axis=4 is out of range .* \(6, 4, 3, 5\)"):
        PCA(feature_axis=4).fit(X)
    with pytest.raises(ValueError, match="X has 3 features, but PCA is expecting 4"):
        pca.transform(X.swapaxes(1, 2))
    for only_a_table in (pd.DataFrame(np.eye(3)), scipy.sparse.eye_array(3)):
        assert PCA(feature_axis=-1).fit(only_a_table).n_components_ == 3
        with pytest.raises(ValueError, match="feature_axis=0 needs a dense array"):
            PCA(feature_axis=0).fit(only_a_table)
    with pytest.raises(ValueError, match=r"DataFrame, but the scores have shape \(6, 2, 3, 5\)"):
        PCA(2, feature_axis=1).set_output(transform="pandas").fit_transform(X)
    X[5, 1, 2, 3] = np.nan
    for call in (pca.fit, pca.partial_fit, pca.transform):
        with pytest.raises(ValueError, match=r"NaN at index \[5, 1, 2, 3\]"):
            call(X)
        with pytest.raises(ValueError, match=r"batch 1.* NaN at index \[1, 1, 2, 3\]"):
            call([X[:4], X[4:]])
        with pytest.raises(ValueError, match=r"masked .* at index \[5, 1, 2, 3\]"):
            call(np.ma.masked_invalid(X))
