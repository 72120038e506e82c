"""The error estimates that decide whether a cheap result is kept."""

import numpy as np
import pytest

from gpupca import PCA, passes
from gpupca.backends import CPU, find_gpu
from gpupca.rounding import Rounding
from gpupca.scatter import Scatter
from gpupca.sources.inputs import as_matrix
from gpupca.sources.view import rough_view

from . import promise
from .promise import FAST, KINDS, assert_promise

ROWS, COLUMNS = FAST // 100 + 500, 100


def check_estimates(backend, precision, X):
    view, rows = rough_view(as_matrix(X), None, center=True), len(X)
    with backend.active():
        upper, moments = passes.gram(backend, view, precision)
        rounding = Rounding.of(moments, moments.sums / np.sqrt(rows), rows, cheap=True)
        diagonal = backend.download(upper.diagonal())
        rounding = rounding.checked(diagonal)
        if not np.isfinite(diagonal).all():  # Float16 has overflowed.
            assert rounding is None
            return
        scatter = Scatter.from_upper(backend, upper, rounding, 1 / view.gain, moments.squares > 0)
        found = scatter.leading(40, 10, tolerance=None).head(40)

    A = promise.centred(X) * np.sqrt(rows - 1)
    assert (np.abs(found.values - promise.true_variances(A)[:40]) <= found.errors).all()
    misses = (A @ found.vectors.T).T @ A - found.values[:, None] * found.vectors
    assert (np.linalg.norm(misses, axis=1) <= found.residuals).all()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("precision", ["int16", "float32"])
def test_estimates_cover_the_true_errors(kind, precision, random):
    check_estimates(CPU, precision, kind(random, ROWS, COLUMNS).astype("f4"))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("rows", [ROWS, 300_000])
@pytest.mark.usefixtures("cupy")
def test_estimates_cover_the_true_errors_of_tensor_cores(kind, rows, random):
    check_estimates(find_gpu(None), "float16", kind(random, rows, 48).astype("f4"))


@pytest.mark.parametrize("backend", ["cpu", "cpu-without-avx2"], indirect=True)
class TestClimbing:
    def test_easy_data_is_read_once_in_cheap_arithmetic(self, backend, random):
        X = promise.decaying(random, 4 * ROWS, 2 * COLUMNS).astype("f4")
        report = PCA(8, backend=backend, svd_solver="covariance_eigh").fit(X).report_
        assert report.precision in ("int16", "float32")
        assert report.passes == 1
        assert report.error_estimate < 1e-4

    def test_a_steep_spectrum_climbs_and_says_so(self, backend, random):
        X = promise.with_spectrum(random, ROWS, 300, np.logspace(0, -4.5, 30)).astype("f4")
        pca = PCA(30, backend=backend, svd_solver="covariance_eigh").fit(X)
        assert "float64" in pca.report_.precision
        assert "was not accurate enough" in pca.report_.reason
        assert_promise(pca, X)

    def test_a_looser_tolerance_saves_the_climb(self, backend, random):
        X = promise.decaying(random, ROWS, 300)
        pca = PCA(8, tol=1e-3, backend=backend, svd_solver="covariance_eigh").fit(X)
        assert pca.report_.precision in ("int16", "float32")
        truth = promise.true_variances(promise.centred(X))[:8]
        np.testing.assert_allclose(pca.explained_variance_, truth, rtol=1e-3)

    def test_a_faulty_kernel_costs_speed_and_not_accuracy(self, backend, random, monkeypatch):
        def faulty(backend, view, precision, gram=passes.gram):
            upper, moments = gram(backend, view, precision)
            return upper * (1 if precision == "float64" else 1.01), moments

        monkeypatch.setattr(passes, "gram", faulty)
        X = promise.decaying(random, ROWS, 300).astype("f4")
        pca = PCA(8, backend=backend, svd_solver="covariance_eigh").fit(X)
        assert pca.report_.precision == "float64"
        assert_promise(pca, X)
