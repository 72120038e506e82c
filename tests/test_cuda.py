"""Choosing the CUDA backend, and what crosses to and from the card."""

import pickle
import sys

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpupca import PCA, show_config

from .promise import assert_promise, centred, decaying, one_hot, true_variances
from .stand_in import cublas
from .stand_in.machine import GTX_1660, H100, RTX_4090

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


def launched(machine):
    return {name for name, _ in machine.launches}


@pytest.mark.parametrize("dtype", ["f2", ml_dtypes.bfloat16, "f4"])
@pytest.mark.parametrize("order", "CF")
def test_device_data_is_read_once_by_tensor_cores(cupy, dtype, order, random):
    X = np.asarray(decaying(random, 300_000, 20) + 1, dtype, order)
    pca = PCA(4).fit(cupy.asarray(X))
    assert (pca.report_.precision, pca.report_.passes) == ("float16", 1)
    assert_promise(pca, X)
    assert_array_equal(PCA(4).fit(cupy.asarray(X)).components_, pca.components_)


@pytest.mark.parametrize("offset", [0, 1000])
def test_device_data_stays_on_the_card_and_is_not_copied(stand_in, offset, random):
    X = sys.modules["cupy"].asarray((decaying(random, 1_000_000, 32) + offset).astype("f4"))
    PCA(1).fit(X[:2])
    stand_in.uploaded = stand_in.waits = 0
    PCA(3).fit(X[:100_000])
    waits, stand_in.waits = stand_in.waits, 0
    pca = PCA(3).fit(X)
    assert stand_in.peak < 1.1 * X.nbytes
    assert stand_in.waits == waits  # However many blocks there are.
    stand_in.waits, stand_in.launches = 0, []
    scores = pca.transform(X)
    assert stand_in.peak < 1.1 * X.nbytes + scores.nbytes
    assert ("centre" in launched(stand_in)) == (offset > 0)
    rows = pca.inverse_transform(scores)
    assert stand_in.peak < 1.1 * X.nbytes + scores.nbytes + rows.nbytes
    assert stand_in.waits == 2  # Each call asks once whether its result is finite.
    assert stand_in.uploaded + stand_in.downloaded < X.nbytes / 1000


@pytest.mark.parametrize("shape", [(3000, 500), (500, 3000)])
@pytest.mark.parametrize("offset", [0.1, 1000])
@pytest.mark.parametrize("scale", [False, True])
def test_iteration_on_device_data(cupy, shape, offset, scale, random):
    X = (decaying(random, *shape) + offset).astype("f4")
    pca = PCA(6, svd_solver="randomized", scale=scale).fit(cupy.asarray(X))
    assert pca.report_.solver == "randomized"
    assert_promise(pca, X)


def test_iteration_does_not_wait_at_each_step(stand_in, random):
    X = sys.modules["cupy"].asarray(random.standard_normal((1500, 1500), "f4"))
    PCA(1).fit(X[:5, :5])
    stand_in.waits, stand_in.launches = 0, []
    report = PCA(6, svd_solver="randomized").fit(X).report_
    assert report.passes > 20
    assert stand_in.waits < report.passes
    # Only the column moments and one closing float64 product read the data through our kernel.
    assert [name for name, _ in stand_in.launches].count("gemm float32") >= 2 * (report.passes - 2)


@pytest.mark.parametrize("seed", [1, 15])
def test_long_float32_sums_cannot_bias_an_iteration(stand_in, seed):
    stand_in.adds_in_order = True
    X = one_hot(np.random.default_rng(seed), 98_304, 32).astype("f4")
    pca = PCA(1, svd_solver="randomized").fit(sys.modules["cupy"].asarray(X))
    error = abs(pca.explained_variance_[0] / true_variances(centred(X))[0] - 1)
    assert error <= pca.report_.error_estimate < 1e-4


@pytest.mark.parametrize("width", [100_000, 400_000])
def test_long_float32_sums_cannot_bias_scores(stand_in, width):
    stand_in.adds_in_order = True
    X = sys.modules["cupy"].asarray(np.repeat(np.float32([[-1.1], [0], [1.1]]), width, axis=1))
    assert_allclose(PCA(1).fit_transform(X).get()[2], 1.1 * np.sqrt(width), rtol=1e-4)


@pytest.mark.parametrize("size", [3e38, 1e-37, 1e-39])
def test_scaled_columns_at_the_ends_of_float32(cupy, size, random):
    X = decaying(random, 60_000, 20)
    X[:, 0] *= size / np.abs(X[:, 0]).max()
    X = X.astype("f4")
    pca = PCA(3, scale=True)
    scores = pca.fit_transform(cupy.asarray(X)).get()
    assert_promise(pca, X)
    expected = centred(X, scale=True) * np.sqrt(len(X) - 1) @ pca.components_.T
    assert_allclose(scores, expected, atol=1e-4 * expected.max())


def test_set_output_brings_scores_to_the_host(cupy):
    pca = PCA().set_output(transform="pandas")
    assert_allclose(pca.fit_transform(cupy.asarray(B))["pca0"], B[:, 0], atol=1e-12)


def test_a_large_covariance_is_solved_only_for_the_wanted_axes(stand_in, random, monkeypatch):
    linalg, sizes = sys.modules["cupy"].linalg, []
    monkeypatch.setattr(linalg, "eigh", lambda a, eigh=linalg.eigh: sizes.append(len(a)) or eigh(a))
    X = decaying(random, 1700, 1600)
    assert_promise(PCA(5, backend="cuda", svd_solver="covariance_eigh").fit(X), X)
    assert max(sizes) < 400


@pytest.mark.parametrize("order", "CF")
def test_host_data_larger_than_the_card_crosses_once_as_it_is(stand_in, order, random):
    X = np.asarray(decaying(random, 2_000_000, 16), "f2", order)
    stand_in.capacity = X.nbytes / 4
    pca = PCA(3, backend="cuda").fit(X)
    assert X.nbytes <= stand_in.uploaded < 1.01 * X.nbytes
    assert stand_in.most_copies_running == 2
    assert stand_in.pinned_peak < X.nbytes / 20
    assert stand_in.waits < 12
    assert not stand_in.pinned
    assert_promise(pca, X)
    assert_allclose(pca.transform(X), (X - pca.mean_) @ pca.components_.T, atol=1e-5)


@pytest.mark.parametrize("limit", ["taken", "pool_limit"])
def test_blocks_shrink_to_the_memory_that_there_is(stand_in, limit, random):
    X = decaying(random, 1_000_000, 16).astype("f4")
    setattr(stand_in, limit, stand_in.capacity - 5e5 if limit == "taken" else 500_000)
    pca = PCA(3, backend="cuda").fit(X)
    assert_promise(pca, X)
    assert pca.reconstruction_error(X).shape == (len(X),)


def test_work_is_queued_on_the_callers_stream(stand_in, random):
    X = decaying(random, 100_000, 16).astype("f4")
    with sys.modules["cupy"].cuda.Stream() as stream:
        PCA(3, backend="cuda").fit_transform(X)
    assert {used for _, used in stand_in.launches} == {stream}


def test_fits_on_other_streams_agree(cupy, random):
    X = decaying(random, 400_000, 16).astype("f4")
    expected = PCA(3, backend="cuda").fit_transform(X)
    with cupy.cuda.Stream(non_blocking=True):
        assert_array_equal(PCA(3, backend="cuda").fit_transform(X), expected)
        assert_allclose(PCA(3).fit_transform(cupy.asarray(X)).get(), expected, atol=1e-3)


@pytest.mark.parametrize("bits", [20, 17, 10])
def test_a_card_that_adds_badly_costs_speed_and_not_accuracy(stand_in, bits, random):
    stand_in.accumulator_bits = bits
    X = decaying(random, 300_000, 20).astype("f4")
    pca = PCA(4).fit(sys.modules["cupy"].asarray(X))
    assert pca.report_.precision == ("float16" if bits == 20 else "float64")
    assert_promise(pca, X)


def test_the_probes_see_a_fault_off_the_diagonal(stand_in, random, monkeypatch):
    def faulty(A, B, multiply=cublas._on_tensor_cores):
        product = multiply(A, B)
        if product.shape[1] == product.shape[2]:
            product[:, [0, 1], [1, 0]] += 0.01 * product[:, :1, 0]
        return product

    monkeypatch.setattr(cublas, "_on_tensor_cores", faulty)
    X = decaying(random, 300_000, 20).astype("f4")
    pca = PCA(4).fit(sys.modules["cupy"].asarray(X))
    assert "float16 was not accurate enough" in pca.report_.reason
    assert_promise(pca, X)


def test_values_beyond_float16_hand_over(cupy, random):
    X = decaying(random, 300_000, 20).astype("f4")
    X[7, 3] = 1e7
    pca = PCA(4).fit(cupy.asarray(X))
    assert pca.report_.precision == "float64"
    assert_promise(pca, X)


@pytest.mark.parametrize(
    ("card", "dtype", "precision"),
    [
        (H100, "f8", "float64"),
        (RTX_4090, "f8", "float16+float64"),
        (RTX_4090, "f4", "float16"),
        (GTX_1660, "f4", "float64"),
    ],
)
def test_the_route_suits_the_card(stand_in, card, dtype, precision, random):
    stand_in.card = card
    X = decaying(random, 50_000, 200).astype(dtype)
    pca = PCA(3, svd_solver="covariance_eigh").fit(sys.modules["cupy"].asarray(X))
    assert pca.report_.precision == precision
    assert_promise(pca, X)


def test_show_config_lists_the_cards(stand_in, capsys):
    show_config()
    printed = capsys.readouterr().out
    assert f"numpy {np.__version__}" in printed
    assert "cpu: " in printed
    assert "cuda:1: NVIDIA H100 80GB HBM3; capability 9.0; 8.6 GB free; float64 at 1/2" in printed
    stand_in.cards = 0
    show_config()
    assert "CUDA_VISIBLE_DEVICES" in capsys.readouterr().out


@pytest.mark.usefixtures("no_cupy")
def test_show_config_gives_the_cure(capsys):
    show_config()
    assert "CuPy is not installed. In gpupca's folder run pip install" in capsys.readouterr().out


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
