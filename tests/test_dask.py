"""Dask arrays, on its own threads and on a cluster of two processes."""

import os

import dask
import dask.array as da
import numpy as np
import pytest
import scipy.sparse
import sparse
from distributed import Client, LocalCluster, get_worker, wait
from numpy.testing import assert_allclose

from gpupca import PCA, IncrementalPCA

from .processes import ROOT
from .promise import assert_promise, counts, decaying, low_rank

CHUNKS = {
    "even": (6000, -1),
    "whole": -1,
    "ragged": ((0, 1, 17_000, 0, 3, 6996), -1),
    "tiles": (9000, 17),
    "columns": (-1, 25),
}


@pytest.fixture
def X(random):
    return decaying(random, 24_000, 50) + 100


@pytest.fixture(scope="module")
def cluster():
    paths = os.pathsep.join([str(ROOT), str(ROOT / "kernels")])
    options = {"host": "127.0.0.1", "dashboard_address": None, "env": {"PYTHONPATH": paths}}
    # Left to itself, the scheduler now and then moves a chunk to an idle worker. With no stealing
    # and a link that it believes slow, whatever travels is what our graph needs.
    frugal = {"distributed.scheduler.work-stealing": False, "distributed.scheduler.bandwidth": 1000}
    with (
        dask.config.set(frugal),
        LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=50, **options) as cluster,
    ):
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        client.wait_for_workers(2)
        yield client


@pytest.mark.parametrize("chunks", CHUNKS)
def test_any_chunking(chunks, X, solver, random):
    weights, array = random.integers(3, size=len(X)), da.from_array(X, CHUNKS[chunks])
    pca = PCA(4, scale=True, svd_solver=solver).fit(array, sample_weight=da.from_array(weights))
    assert_promise(pca, X, weights)
    assert_allclose(pca.transform(array).compute(), pca.transform(X), atol=1e-9)


@pytest.mark.parametrize("shape", [(30, 4), (3, 200_000), (40, 30_000), (40_000, 30)])
@pytest.mark.parametrize("count", [None, 2, 0.9])
def test_any_shape_and_rank(shape, count, random):
    X = low_rank(random, *shape)
    assert_promise(PCA(count).fit(da.from_array(X, (-(-shape[0] // 7), -1))), X)


@pytest.mark.parametrize("form", [scipy.sparse.csr_matrix, scipy.sparse.csc_array, sparse.COO])
@pytest.mark.parametrize(("chunks", "solver"), [((9000, -1), "randomized"), ((9000, 70), "auto")])
def test_sparse_chunks(form, chunks, solver, random):
    X = counts(random, 20_000, 130).toarray()
    X[:, 5] += 1e9
    array = da.from_array(X, chunks).map_blocks(form, meta=form(np.zeros((0, 0))))
    pca = PCA(4, svd_solver=solver).fit(array)
    assert_promise(pca, X)
    assert_allclose(pca.transform(array).compute(), pca.transform(X), atol=1e-8)


def test_cupy_chunks(X, cupy, solver):
    array = da.from_array(X.astype("f4"), (9000, -1))
    array = array.map_blocks(cupy.asarray, meta=cupy.empty((0, 0), "f4"))
    with dask.config.set(scheduler="synchronous"):
        pca = PCA(3, svd_solver=solver).fit(array)
        scores = pca.transform(array).to_delayed()[0, 0].compute()
    assert pca.report_.backend == "cuda:0"
    assert_promise(pca, X.astype("f4"))
    assert isinstance(scores, cupy.ndarray)
    assert_allclose(scores.get(), pca.transform(X[:9000]), atol=1e-3)


def test_host_chunks_on_each_backend(X, backend):
    with dask.config.set(scheduler="synchronous"):
        assert_promise(PCA(3, backend=backend).fit(da.from_array(X, (9000, -1))), X)


def test_unknown_chunk_sizes(X):
    array = da.from_array(X, (5000, -1))
    chosen = array[array[:, 0] > 100]
    assert_promise(PCA(3).fit(chosen), X[X[:, 0] > 100])
    assert np.isnan(chosen.shape[0])


def test_the_other_methods_are_lazy(X):
    pca, made = PCA(50).fit(X), []
    array = da.from_array(X, (5000, -1)).map_blocks(lambda x: made.append(1) or x, meta=X[:0])
    methods = pca.transform, pca.inverse_transform, pca.score_samples, pca.reconstruction_error
    results = [method(array) for method in methods]
    assert not made
    for method, result in zip(methods, results, strict=True):
        assert result.shape == method(X).shape
        assert_allclose(result.compute(), method(X), atol=1e-9)
    before = pca.transform(X)
    pca.components_ *= -1
    assert_allclose(results[0].compute(), before, atol=1e-9)
    assert pca.score(array) == pytest.approx(pca.score(X))
    assert_allclose(np.concatenate(list(pca.transform_batches(array))), pca.transform(X), atol=1e-9)


def test_a_nan_is_located(X):
    pca = PCA(2).fit(X)
    X[17_001, 3] = np.nan
    array = da.from_array(X, CHUNKS["ragged"])
    for call in (pca.fit, lambda array: pca.transform(array).compute()):
        with pytest.raises(ValueError, match="NaN at row 17001, column 3"):
            call(array)


def test_on_a_cluster_only_small_matrices_travel(client, solver):
    def made():
        return da.random.default_rng(0).random((240_000, 40), chunks=(20_000, -1)) * np.arange(40)

    def received(dask_worker):
        return sum(entry["total"] for entry in dask_worker.transfer_outgoing_log)

    array = made().persist()
    wait(array)
    X = made().compute(scheduler="synchronous")
    before = sum(client.run(received).values())
    pca = PCA(3, svd_solver=solver).fit(array)
    assert_promise(pca, X)
    assert 0 < sum(client.run(received).values()) - before < X.nbytes / 20


def test_streams_and_sparse_chunks_on_a_cluster(client, random):
    X = counts(random, 3000, 40).toarray()
    array = da.from_array(X, (500, -1)).map_blocks(scipy.sparse.csr_matrix)
    pca = IncrementalPCA(3).fit(array[:2000]).partial_fit(array[2000:])
    assert_promise(pca, X, once=True)
    assert_allclose(pca.transform(array).compute(), pca.transform(X), atol=1e-9)


def test_a_worker_lost_in_the_middle_of_a_fit(client, tmp_path):
    def chunk(number, fatal):
        if fatal and not (tmp_path / "lost").exists():
            (tmp_path / "lost").write_text(get_worker().address)
            os._exit(1)
        return np.random.default_rng(number).normal(number, np.arange(1.0, 41), (5000, 40))

    tasks = [dask.delayed(chunk)(number, number == 7) for number in range(12)]
    array = da.concatenate([da.from_delayed(task, (5000, 40), float) for task in tasks])
    pca = PCA(3).fit(array)
    assert (tmp_path / "lost").read_text() not in client.nthreads()
    assert_promise(pca, np.concatenate([chunk(number, False) for number in range(12)]))
