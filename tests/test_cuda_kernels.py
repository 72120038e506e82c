"""The CUDA kernels and cuBLAS calls against NumPy, and proof that mistakes in them would show."""

import itertools
import sys

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpupca import backends, passes
from gpupca.sources.inputs import as_matrix

from .test_kernels import LAYOUTS, SHAPES, draw_view, everything

DTYPES = ["f2", ml_dtypes.bfloat16, "f4", "f8", "?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"]


@pytest.fixture
def gpu(cupy):
    backend = backends.choose("cuda", None, None)[0]
    with backend.active():
        yield backend


def moved(view, cupy):
    """The view with its data on the card, laid out as it was."""
    X = view.matrix.piece(slice(None), slice(None))
    if X.flags.forc:
        on_card = cupy.asarray(X)
    else:
        on_card = cupy.asarray(np.repeat(X[::-1], 2, axis=1))[::-1, ::2]
    view.matrix = as_matrix(on_card)
    return view


def each_view(random, cupy):
    forms = itertools.product([*SHAPES, (2100, 9)], LAYOUTS, [False, True])
    for index, (shape, layout, weighted) in enumerate(forms):
        view, A = draw_view(random, shape, layout, "f4", weighted)
        view = moved(view, cupy) if index % 3 else view
        yield view, A
        yield view.T, A.T


def check_reading(gpu, random):
    for view, A in each_view(random, gpu.xp):
        read, (rows, columns) = gpu.reader(view, np.float64), A.shape
        assert_allclose(read(*everything(A)).get(), A, atol=1e-12)
        corner = slice(rows // 2, rows), slice(columns // 3, columns)
        assert_allclose(read(*corner).get(), A[corner], atol=1e-12)


def check_multiplying(gpu, random):
    def placed(matrix, form):
        """On the card as a slice of a larger array, in each layout."""
        if form == "F":
            return placed(matrix.T, "C").T
        step = 2 if form == "strided" else 1
        larger = np.pad(matrix.repeat(step, axis=1), 1, constant_values=np.nan)
        return gpu.upload(np.ascontiguousarray(larger))[1:-1, 1:-1:step]

    shapes = [(5, 5, 5), (7, 3, 9), (1, 4, 6), (6, 4, 1), (4, 1, 6), (1, 1, 1)]
    for (m, k, n), *forms in itertools.product(shapes, LAYOUTS, LAYOUTS, "CF"):
        a, b, c = (random.standard_normal(shape, "f4") for shape in [(m, k), (k, n), (m, n)])
        left, right, out = map(placed, (a, b, c), forms)
        assert_allclose(gpu.multiply(left, right).get(), a @ b, atol=1e-5)
        assert_allclose(gpu.multiply(left, right, out, add=True).get(), c + a @ b, atol=1e-5)


def test_reading(gpu, random):
    check_reading(gpu, random)


def test_multiplying(gpu, random):
    check_multiplying(gpu, random)


@pytest.mark.parametrize("dtype", [*DTYPES, ">f4", np.longdouble])
def test_reading_each_dtype(gpu, dtype, random):
    view, A = draw_view(random, (37, 45), "C", dtype, weighted=False)
    block = gpu.reader(view, view.matrix.result_dtype)(*everything(A))
    assert_allclose(block.get(), A, atol=1e-4)


@pytest.mark.parametrize(("precision", "error"), [("float64", 1e-13), ("float16", 2e-3)])
def test_gram_and_moments(gpu, precision, error, random):
    for view, A in each_view(random, gpu.xp):
        if A.shape[1] < 600:
            gram, moments = passes.gram(gpu, view, precision)
            norms = np.linalg.norm(A, axis=0)
            assert (np.abs(gram.get() - A.T @ A) <= error * np.outer(norms, norms)).all()
            roots = np.ones(len(A)) if view.transposed or view.roots is None else view.roots
            assert_allclose(moments.sums, roots @ A, atol=error * norms.max())
            assert_allclose(moments.squares, norms**2, rtol=error)
            assert_allclose(passes.column_moments(gpu, view).squares, norms**2, rtol=1e-13)


def test_float16_rounding_is_unbiased_and_repeats(gpu, random):
    values = np.float32([1 + 2**-12, -3.3, 1000.1, 1e-6, -2e-8, 0.5, 0, 60_000.5])
    view, _ = draw_view(random, (2**15, 8), "C", "f4", weighted=False)
    view.matrix.piece(slice(None), slice(None))[:] = values
    view.shift[:], view.rest[:], view.gain[:] = 0, 0, 1
    centre = sys.modules["gpupca.backends.cuda.centre"]
    centring = centre.Centring(view, np.float32, gpu.staging, gpu.card)
    first, second = (centring.new_block(*view.shape, np.float16) for _ in range(2))
    centring.read(*everything(first), out=first)
    for rows in (slice(0, 999), slice(999, 2**15)):
        centring.read(rows, slice(0, 8), out=second[rows])
    assert_array_equal(first.get(), second.get())
    steps = np.abs(np.spacing(values.astype("f2"))).astype(float)
    errors = (first.get().astype(float) - values) / steps
    assert np.abs(errors).max() < 1
    assert np.abs(errors.mean(0)).max() < 0.015
    assert np.abs(np.corrcoef(errors[:, :5].T) - np.eye(5)).max() < 0.03


@pytest.mark.parametrize("cupy", ["stand-in"], indirect=True)
class TestPlantedFaults:
    def test_a_wrong_index(self, gpu, random, monkeypatch):
        compiled = sys.modules["gpupca.backends.cuda.compiled"]

        def faulty(name, **definitions):
            code = compiled.source(name, **definitions).replace("shift[feature]", "shift[0]")
            return gpu.xp.RawKernel(code, name)

        monkeypatch.setattr("gpupca.backends.cuda.centre.kernel", faulty)
        with pytest.raises(AssertionError, match="Not equal to tolerance"):
            check_reading(gpu, random)

    def test_a_transposed_flag(self, gpu, random, monkeypatch):
        cublas = gpu.xp.cuda.cublas

        def faulty(handle, transa, *rest, gemm=cublas.gemmEx):
            gemm(handle, 1 - transa, *rest)

        monkeypatch.setattr(cublas, "gemmEx", faulty)
        with pytest.raises(AssertionError, match="Not equal to tolerance"):
            check_multiplying(gpu, random)

    def test_a_missing_wait_for_the_copy(self, gpu, random, monkeypatch):
        monkeypatch.setattr(gpu.xp.cuda.Stream, "wait_event", lambda *_: None)
        with pytest.raises(AssertionError, match="Not equal to tolerance"):
            check_reading(gpu, random)
        gpu.staging.stream.synchronize()

    def test_a_buffer_reused_too_soon(self, gpu, random):
        view, _ = draw_view(random, (2**20, 4), "C", "f4", weighted=False)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("tests.stand_in.machine.Event.synchronize", lambda _: None)
            with pytest.raises(AssertionError, match="refilled while being copied"):
                passes.gram(gpu, view, "float64")
