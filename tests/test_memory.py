"""Memory beyond the input and output stays far below a copy of the data."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

from gpupca import PCA
from gpupca.backends import threads

pytestmark = pytest.mark.parametrize("backend", ["cpu", "cpu-without-avx2"], indirect=True)


def peak_bytes(call):
    call()  # Compiling would count as memory.
    tracemalloc.start()
    try:
        result = call()
        return tracemalloc.get_traced_memory()[1] - getattr(result, "nbytes", 0)
    finally:
        tracemalloc.stop()


def noise(random, rows, columns):
    X = random.standard_normal((rows, columns), "f4")
    X[:, :4] *= [40, 30, 20, 10]
    return X


@pytest.mark.parametrize("workers", [2, 64])
@pytest.mark.parametrize("shape", [(2_000_000, 16), (300_000, 128), (50_000, 768)])
def test_tall_data_takes_a_tenth_and_a_few_matrices(shape, workers, backend, random, monkeypatch):
    monkeypatch.setattr(threads, "allowed", lambda: workers)
    X, pca = noise(random, *shape), PCA(4, svd_solver="covariance_eigh", backend=backend)
    assert peak_bytes(lambda: pca.fit(X)) < X.nbytes / 10 + 4 * 8 * shape[1] ** 2
    assert peak_bytes(lambda: pca.transform(X)) < X.nbytes / 10


def test_a_float16_memmap_is_not_copied(tmp_path, backend, solver, random):
    np.save(tmp_path / "half.npy", noise(random, 400_000, 100).astype("f2"))
    X = np.load(tmp_path / "half.npy", mmap_mode="r")
    pca = PCA(4, scale=True, svd_solver=solver, backend=backend)
    assert peak_bytes(lambda: pca.fit(X)) < X.nbytes / 10


def test_a_frame_of_mixed_columns_is_not_copied(backend, random):
    frame = pd.DataFrame(noise(random, 500_000, 40)).astype({1: "f8", 5: "i2"})
    assert peak_bytes(lambda: PCA(4, backend=backend).fit(frame)) < frame.memory_usage().sum() / 4


def test_wide_data_needs_no_columns_by_columns_matrix(backend, solver, random):
    X = noise(random, 500, 50_000)
    assert peak_bytes(lambda: PCA(2, svd_solver=solver, backend=backend).fit(X)) < X.nbytes / 3
