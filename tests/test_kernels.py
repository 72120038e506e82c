"""Each kernel against its NumPy expression, and built for other processors."""

import platform

import ml_dtypes
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

from gpupca.backends import CPU, cpu_kernels, cpu_lines
from gpupca.backends.base import Moments, Tile
from gpupca.sources.inputs import as_matrix
from gpupca.sources.view import View

from .processes import run_python
from .promise import counts

SHAPES = [(1, 1), (3, 17), (257, 16), (515, 33), (70, 300)]
LAYOUTS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "strided": lambda X: np.repeat(X[::-1], 2, axis=1)[::-1, ::2],
}


def draw_view(random, shape, layout, dtype, weighted):
    """A view, and the matrix that it stands for."""
    X = LAYOUTS[layout]((20 * random.random(shape)).astype(dtype))
    shift, rest, gain = random.uniform(0.5, 9, (3, shape[1]))
    roots = random.integers(3, size=shape[0]) / 2 if weighted else None
    expected = (X.astype(float) - shift - rest) * gain * (roots[:, None] if weighted else 1)
    return View(as_matrix(X), shift, rest, gain, roots), expected


@pytest.fixture(params=["plain", "weighted", "weighted and transposed"])
def form(request):
    return request.param


@pytest.fixture(params=LAYOUTS)
def views(request, form, random):
    drawn = [draw_view(random, shape, request.param, "f4", form != "plain") for shape in SHAPES]
    return [(view.T, A.T) for view, A in drawn] if "transposed" in form else drawn


def everything(A):
    return slice(0, A.shape[0]), slice(0, A.shape[1])


def multiply(view, precision, left, right):
    rows, columns = view.shape
    gram, moments = np.zeros((columns + 32, columns + 32)), Moments.zeros(columns)
    list(cpu_kernels.fused(Tile(view, precision, slice(0, rows), left, right, gram, moments, 0)))
    return gram[left, right], moments


@pytest.mark.parametrize("dtype", ["f2", ml_dtypes.bfloat16, "f4", "f8", "?", "u1", "i2", "i8"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_reading_each_dtype(dtype, layout, random):
    view, A = draw_view(random, (37, 45), layout, dtype, weighted=False)
    read = cpu_kernels.reader(view, view.matrix.result_dtype)
    assert_allclose(read(*everything(A)), A, atol=1e-4)
    assert_allclose(read(slice(5, 9), slice(3, 44)), A[5:9, 3:44], atol=1e-4)


def test_float64_gram(views):
    for view, A in views:
        if A.shape[1] <= cpu_kernels.BEATS_FLOAT64_BLAS:
            gram, moments = multiply(view, "float64", everything(A)[1], everything(A)[1])
            assert_allclose(np.triu(gram), np.triu(A.T @ A), atol=1e-8)
            assert_allclose(moments.squares, (A**2).sum(0))
            weights = np.ones(len(A)) if view.transposed or view.roots is None else view.roots
            assert_allclose(moments.sums, weights @ A, atol=1e-9)


def test_moments(views):
    for view, A in views:
        if not view.transposed:
            (rows, columns), found = everything(A), Moments.zeros(A.shape[1])
            list(cpu_kernels.fused(Tile(view, "float64", rows, columns, columns, None, found, 0)))
            assert_allclose(found.squares, (A**2).sum(0))
            assert_allclose(
                found.sums, (np.ones(len(A)) if view.roots is None else view.roots) @ A, atol=1e-9
            )
            assert ((found.stirs > 0) == A.any(0)).all()


@pytest.mark.parametrize("shape", [(256, 256), (259, 4500), (4231, 321)])
@pytest.mark.parametrize(("stored", "dtype"), [("f4", np.float32), ("f8", np.float64)])
@pytest.mark.parametrize("count", [1, 6])
def test_thin_products_of_long_lines(shape, stored, dtype, count, random):
    frame = np.full(np.add(shape, 2), np.nan, stored)  # Reading past an edge would show.
    X, error = frame[1:-1, 1:-1], 300 * np.finfo(dtype).eps
    X[:] = random.random(shape)
    view = View(as_matrix(X), *np.ones((3, shape[1])))
    for seen, A in (view, X.astype(float)), (view.T, X.T.astype(float)):
        V, weights = random.random((count, A.shape[1])), random.random(len(A))
        total, add = np.zeros_like(V), cpu_lines.gram_product(seen, V, weights, dtype)
        for rows in (slice(0, len(A) - 3), slice(len(A) - 3, len(A))):
            list(add(rows, total))
        assert_allclose(total, V @ A.T * weights @ A, rtol=error)
        scores, project = np.empty((len(A), count), dtype), cpu_lines.projection(seen, V, dtype)
        for rows in (slice(0, 2), slice(2, 250), slice(250, len(A))):
            list(project(rows, scores[rows]))
        assert_allclose(scores, A @ V.T, rtol=error)


@pytest.mark.parametrize("width", [1, 8, 9, 40])
@pytest.mark.parametrize(("dtype", "error"), [(np.float64, 1e-7), (np.float32, 1e-5)])
def test_thin_products_of_sparse_rows(width, dtype, error, random):
    work, S, rows = CPU.sparse, counts(random, 300, 70), slice(7, 290)
    by_row, by_column = work.table(283, width, dtype), work.table(70, width, dtype)
    by_column[:] = V = random.random(by_column.shape)
    work.multiply(as_matrix(S), rows, by_row, by_column, transposed=False)
    assert_allclose(by_row, S[rows] @ V, rtol=error)
    work.multiply(as_matrix(S), rows, by_row, by_column, transposed=True)
    assert_allclose(by_column, V + S[rows].T @ by_row, rtol=error)


def test_sparse_gram(random):
    A = random.random((900, 40)) * (random.random((900, 40)) < np.logspace(-3, 0, 40))
    (down, pulls), across = random.random((2, 900)), random.random(40)
    matrix, gram, runs = (
        as_matrix(scipy.sparse.csr_array(A)),
        np.zeros((40, 40)),
        [slice(0, 1), slice(1, 900)],
    )
    for first in range(3):
        totals = np.zeros((3, 40))
        list(
            CPU.sparse.square(
                matrix, runs, (across, down, pulls), totals, gram, slice(first, None, 3)
            )
        )
    A *= across * down[:, None]
    assert_allclose(gram, np.triu(A.T @ A))
    assert_allclose(totals, [pulls @ A, (A**2).sum(0), A.sum(0)])


def test_int16_gram(views):
    for view, A in views:
        columns, norms = everything(A)[1], np.linalg.norm(A, axis=0)
        exact, allowed = A.T @ A, 1.5e-4 * np.outer(norms, norms)
        gram, _ = multiply(view, "int16", columns, columns)
        assert (np.triu(np.abs(gram - exact)) <= allowed).all()
        if A.shape[1] > 32:
            corner = slice(0, 32), slice(32, A.shape[1])
            gram, _ = multiply(view, "int16", *corner)
            assert (np.abs(gram - exact[corner]) <= allowed[corner]).all()


@pytest.mark.parametrize("column", [np.ones(512), np.eye(512)[7], np.resize([1, -1, 0, 0], 512)])
def test_int16_sums_cannot_overflow(column):
    A = np.float32(column[:, None] * np.linspace(-9, 9, 40))
    view = View(as_matrix(A), np.zeros(40), np.zeros(40), np.ones(40))
    gram, _ = multiply(view, "int16", slice(0, 40), slice(0, 40))
    assert_allclose(np.triu(gram), np.triu(A.T @ A), rtol=2e-4)


@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 1e-5), (np.float64, 1e-13)])
@pytest.mark.parametrize("count", [1, 21])
def test_thin_products(views, count, dtype, error, random):
    for view, A in views:
        V, rows = random.standard_normal((count, A.shape[1])), everything(A)[0]
        scores, total = np.empty((len(A), count), dtype), np.ones(V.shape)
        list(cpu_kernels.projection(view, V, dtype)(rows, scores))
        list(cpu_kernels.gram_product(view, V, dtype)(rows, total))
        assert_allclose(scores, A @ V.T, atol=error * np.abs(scores).max())
        assert_allclose(total, 1 + V @ A.T @ A, atol=error * np.abs(total).max())


PROCESSORS = {"generic": ""}
if cpu_kernels.target.HAS_AVX2 and platform.machine() in ("x86_64", "AMD64"):
    PROCESSORS["haswell"] = "+avx2,+fma,+f16c"


@pytest.mark.parametrize("name", PROCESSORS)
def test_built_for_a_lesser_processor(name, tmp_path):
    output = run_python(
        *[
            "-m",
            "pytest",
            __file__,
            "-p",
            "no:cacheprovider",
            "-k",
            "gram or thin or f2 or overflow",
        ],
        NUMBA_CPU_NAME=name,
        NUMBA_CPU_FEATURES=PROCESSORS[name],
        NUMBA_CACHE_DIR=str(tmp_path),
    )
    assert " passed" in output


def test_without_a_writable_cache_folder():
    script = """
import numba.core.caching, numpy as np
def refuse(self): raise PermissionError
numba.core.caching._CacheLocator.ensure_cache_path = refuse
from gpupca import PCA
print(PCA(1).fit(np.tile(np.eye(2), (2**19, 1))).explained_variance_.round(3))
"""
    assert run_python("-c", script).strip() == "[0.5]"


def test_imports_wait_until_they_are_needed():
    script = """
import sys, gpupca
print(sorted({"numpy", "sklearn", "numba"} & set(sys.modules)))
gpupca.PCA(1).fit_transform([[1, 2], [3, 5]])
print(sorted({"numba", "cupy", "torch"} & set(sys.modules)))
"""
    assert run_python("-c", script).split() == ["[]", "[]"]
