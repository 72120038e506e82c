"""Any number of threads, two fits at once, forks and interruptions."""

import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

from gpupca import PCA
from gpupca.backends import CPU, threads

from .processes import run_python
from .promise import assert_promise, decaying


@pytest.fixture
def X(random):
    return decaying(random, 20_000, 128).astype("f4")


def blas_threads():
    return [library["num_threads"] for library in threadpool_info()]


def variances(X):
    return PCA(3).fit(X).explained_variance_


@pytest.mark.parametrize("workers", [1, 3, 64])
@pytest.mark.parametrize("shape", [(80_000, 14), (4000, 301), (301, 4000)])
@pytest.mark.parametrize("backend", ["cpu", "cpu-without-avx2"], indirect=True)
def test_any_number_of_threads(workers, shape, backend, solver, random, monkeypatch):
    monkeypatch.setattr(threads, "allowed", lambda: workers)
    monkeypatch.setattr(CPU, "workers", lambda matrix: workers)
    X = np.asarray(decaying(random, *shape) + 1, "f4", "F" if workers == 3 else "C")
    weights = random.integers(3, size=len(X))
    pca = PCA(6, svd_solver=solver, backend=backend).fit(X, sample_weight=weights)
    assert_promise(pca, X, weights)
    np.testing.assert_allclose(pca.transform(X), (X - pca.mean_) @ pca.components_.T, atol=1e-4)


def test_overlapping_fits_agree_and_leave_blas_as_it_was(X):
    expected, before = variances(X), blas_threads()
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(variances, [X] * 12):
            np.testing.assert_allclose(found, expected, rtol=1e-6)
    assert blas_threads() == before


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_a_child_process_can_fit_after_its_parent(X, method):
    expected = variances(X)
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert_array_equal(pool.apply_async(variances, [X]).get(120), expected)


def test_the_usual_limits_are_honoured(monkeypatch):
    assert 1 <= threads.allowed() <= os.cpu_count()
    with threadpool_limits(1):
        assert threads.allowed() == 1
    monkeypatch.setenv("NUMBA_NUM_THREADS", "1")
    assert threads.allowed() == 1


def test_an_error_in_one_job_stops_the_others(monkeypatch):
    monkeypatch.setattr(threads, "allowed", lambda: 2)
    started, before = threading.Event(), blas_threads()

    def endless():
        while True:
            started.set()
            yield

    def failing():
        started.wait()
        yield
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        threads.run([endless(), failing()])
    assert blas_threads() == before


def test_a_thread_that_outlives_the_main_one_can_fit():
    script = """
import threading, numpy as np, gpupca
X = np.tile(np.eye(2), (2**19, 1))
def fit(): print(gpupca.PCA(1).fit(X).explained_variance_.round(3))
fit()
threading.Thread(target=lambda: (threading.main_thread().join(), fit())).start()
"""
    assert run_python("-c", script).split() == ["[0.5]", "[0.5]"]
