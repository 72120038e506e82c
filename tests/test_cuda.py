"""Choosing the CUDA backend, and what crosses to and from the card."""

import pickle
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpupca import PCA

from .promise import assert_promise, decaying

B = np.array([[2.0, 0], [-2, 0], [0, 1], [0, -1]])


@pytest.fixture
def no_cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)


@pytest.fixture
def worth_a_transfer(monkeypatch):
    monkeypatch.setattr("gpupca.fit.transfer_pays", lambda *facts: True)


@pytest.mark.parametrize("shape", [(40, 6), (9000, 130), (130, 9000)])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_device_input_gives_device_output(cupy, shape, dtype, solver, random):
    X = decaying(random, *shape).astype(dtype)
    pca, on_card = PCA(3, svd_solver=solver, whiten=True), cupy.asarray(X)
    scores = pca.fit_transform(on_card, sample_weight=cupy.ones(len(X)))
    assert pca.report_.backend == "cuda:0"
    assert_promise(pca, X)
    assert type(pca.components_) is type(pca.mean_) is np.ndarray
    assert (on_card.get() == X).all()
    for method, rows in [
        (pca.transform, on_card),
        (pca.reconstruction_error, on_card),
        (pca.score_samples, on_card),
        (pca.inverse_transform, scores),
    ]:
        result, expected = method(rows), method(rows.get())
        assert isinstance(result, cupy.ndarray)
        assert_allclose(result.get(), expected, atol=1e-5 * np.abs(expected).max())
    assert pca.score(on_card) == pytest.approx(pca.score(X))


def test_a_missing_value_on_the_card_is_named(cupy):
    with pytest.raises(ValueError, match="NaN at row 2, column 1"):
        PCA().fit(cupy.asarray(np.where(B == 1, np.nan, B)))


def test_the_cpu_can_fit_device_data(cupy, random):
    X = decaying(random, 9000, 130).astype("f4")
    pca = PCA(3, backend="cpu").fit(cupy.asarray(X))
    assert pca.report_.backend == "cpu"
    assert_promise(pca, X)


def test_device_data_stays_on_the_card(stand_in, random):
    X = sys.modules["cupy"].asarray(decaying(random, 50_000, 40))
    size, stand_in.uploaded = stand_in.uploaded, 0
    PCA(3).fit_transform(X)
    assert stand_in.uploaded + stand_in.downloaded < size / 100
    assert stand_in.waits < 20


def test_host_data_larger_than_the_card_crosses_once_as_it_is(stand_in, random):
    X = random.standard_normal((2_000_000, 16), "f4")
    stand_in.capacity = X.nbytes / 4
    pca = PCA(3, backend="cuda").fit(X)
    assert X.nbytes <= stand_in.uploaded < 1.01 * X.nbytes
    assert_allclose(pca.explained_variance_, PCA(3).fit(X).explained_variance_, rtol=1e-4)
    assert pca.transform(X).shape == (len(X), 3)


def test_work_follows_the_data_and_restores_the_current_card(stand_in):
    cupy = sys.modules["cupy"]
    with cupy.cuda.Device(1):
        X = cupy.asarray(B)
    assert PCA().fit(X).report_.backend == "cuda:1"
    other = PCA(backend="cuda:0").fit(X)
    assert other.report_.backend == "cuda:0"
    assert other.transform(X).device.id == 1
    assert (stand_in.current, stand_in.solver_errors) == (0, "ignore")


def test_auto_moves_host_data_only_when_that_pays(stand_in, request):
    assert "before a GPU could" in PCA().fit(B).report_.reason
    assert stand_in.uploaded == 0
    request.getfixturevalue("worth_a_transfer")
    assert PCA().fit(B).report_.backend == "cuda:0"


@pytest.mark.usefixtures("worth_a_transfer")
def test_auto_uses_the_cpu_when_the_card_is_full(stand_in, random):
    PCA().fit(B)
    stand_in.capacity = 1000
    X = decaying(random, 3000, 100)
    pca = PCA(3).fit(X)
    assert pca.report_.backend == "cpu"
    assert "memory" in pca.report_.reason
    assert_promise(pca, X)
    with pytest.raises(MemoryError, match="GB"):
        PCA(3, backend="cuda").fit(X)


@pytest.mark.usefixtures("no_cupy")
def test_without_cupy():
    report = PCA().fit(B).report_
    assert report.backend == "cpu"
    assert "CuPy is not installed" in report.reason
    with pytest.raises(RuntimeError, match=r"CuPy is not installed.*pip install"):
        PCA(backend="cuda").fit(B)


@pytest.mark.usefixtures("worth_a_transfer")
def test_without_a_card(stand_in):
    with pytest.raises(RuntimeError, match="no GPU 2; 2 found"):
        PCA(backend="cuda:2").fit(B)
    stand_in.cards = 0
    report = PCA().fit(B).report_
    assert report.backend == "cpu"
    assert "no CUDA-capable device" in report.reason
    with pytest.raises(RuntimeError, match=r"no CUDA-capable device.*backend='cpu'"):
        PCA(backend="cuda").fit(B)


@pytest.mark.usefixtures("worth_a_transfer", "stand_in")
def test_without_cusolver(monkeypatch):
    def missing(matrix):
        raise ImportError("libcusolver.so.12: cannot open shared object file")

    monkeypatch.setattr(sys.modules["cupy"].linalg, "eigh", missing)
    assert "libcusolver" in PCA().fit(B).report_.reason


def test_a_model_from_a_gpu_works_where_there_is_none(cupy, request):
    saved = pickle.dumps(PCA(backend="cuda").fit(cupy.asarray(B)))
    request.getfixturevalue("no_cupy")
    assert_allclose(pickle.loads(saved).transform(B), B, atol=1e-12)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda card, host: card + host,
        lambda card, host: host @ card,
        lambda card, host: np.asarray(card),
        lambda card, host: card.__setitem__(slice(None), host),
        lambda card, host: sys.modules["cupy"].sqrt(host),
    ],
)
@pytest.mark.usefixtures("stand_in")
def test_the_stand_in_refuses_host_arrays(mistake):
    with pytest.raises(TypeError):
        mistake(sys.modules["cupy"].eye(2), np.eye(2))
