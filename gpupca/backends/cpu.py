"""The CPU backend: BLAS and LAPACK, and for large data Numba kernels on every core."""

import functools
from collections.abc import Sequence
from contextlib import AbstractContextManager
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
import scipy.linalg

from .. import memory
from ..accuracy import SMALL, Float, Floats, Precision
from ..hardware import Costs, cpu_costs
from ..sources.matrix import Array, Matrix
from ..sources.view import View
from . import threads
from .base import Backend, Job, Moments, Product, Reader, SparseWork, Step, Tile

# A product with more multiply-adds than this repays sharing it out.
SHARED_PRODUCT = 2**23
# And a larger matrix than this repays SciPy's threads.
SHARED_SOLVE = 1000


@functools.cache
def _kernels(kind: str = "kernels") -> ModuleType:
    """Imported late, so that most small fits never wait for Numba."""
    return import_module(f".cpu_{kind}", __package__)


class CpuBackend(Backend):
    name = "cpu"
    xp = np
    block_bytes = 2**19

    @property
    def sparse(self) -> SparseWork:
        return _kernels("sparse").CpuSparse()

    def iterating(self) -> AbstractContextManager[object]:
        return threads.in_charge()

    def active(self) -> AbstractContextManager[object]:
        # Results are checked for NaN and overflow, which a warning would only repeat.
        return np.errstate(all="ignore")

    def memory_bytes(self) -> float:
        return memory.host_bytes()

    def upload(self, array: Array) -> Array:
        return array

    def upload_sparse(self, csr: Any) -> Any:
        return csr

    def multiply(self, a: Array, b: Array, out: Array | None = None, add: bool = False) -> Array:
        if out is None and a.size * b.shape[1] > SHARED_PRODUCT and threads.is_in_charge():
            return threads.multiply(a, b)
        return np.add(out, a @ b, out=out) if add and out is not None else np.matmul(a, b, out=out)

    def orthonormalise(self, rows: Array) -> Array:
        """By CholeskyQR2, which is far quicker on long rows, unless they are nearly dependent."""
        if rows.size < 2**15:
            return super().orthonormalise(rows)
        for _ in range(2):
            gram = self.multiply(rows, rows.T)
            norms = np.sqrt(gram.diagonal())
            values = (
                np.linalg.eigvalsh(gram / norms / norms[:, None]) if norms.min() > 1e-100 else [0]
            )
            if values[0] < 1e-10:
                return super().orthonormalise(rows)
            rows = self.multiply(np.linalg.inv(np.linalg.cholesky(gram)), rows)
            if values[0] > 0.1:
                break
        return rows

    def costs(self, matrix: Matrix) -> Costs:
        return cpu_costs(matrix.dtype.itemsize)

    def multiplies_in_place(self, matrix: Matrix) -> bool:
        # The kernels centre larger data for next to nothing.
        return matrix.size <= SMALL and matrix.device is None

    def download(self, array: Array) -> Floats:
        return array

    def eigh(self, matrix: Array, count: int) -> tuple[Array, Array]:
        size = len(matrix)
        if size > 16 and 7 * count < size:
            top = {"range": "I", "il": size - count + 1, "iu": size, "lwork": 64 * size}
            solve = functools.partial(scipy.linalg.lapack.dsyevr, matrix.T, lower=True, **top)
            values, vectors, found, _, failed = (
                solve() if size > SHARED_SOLVE else threads.alone(solve)
            )
            if found == count and not failed:  # LAPACK can return fewer from a tight cluster.
                return values[:count][::-1], np.ascontiguousarray(vectors.T[::-1])
        values, vectors = np.linalg.eigh(matrix)
        return values[::-1][:count], np.ascontiguousarray(vectors.T[::-1][:count])

    def svd(self, matrix: Array, graded: bool) -> tuple[Array, Array]:
        if graded:  # The quicker divide and conquer loses values below eps of the largest.
            return scipy.linalg.svd(matrix, False, check_finite=False, lapack_driver="gesvd")[1:]
        return np.linalg.svd(matrix, full_matrices=False)[1:]

    def cheap_precision(self, columns: int) -> Precision | None:
        return _kernels().cheap_precision(columns)

    def workers(self, matrix: Matrix) -> int:
        # A thread must have enough data to repay its start and its buffers.
        if matrix.size <= SMALL:
            return 1
        return min(threads.allowed(), max(2, int(matrix.nbytes) // 2**22))

    def run(self, jobs: Sequence[Job]) -> None:
        if len(jobs) > 1:
            threads.run(jobs)
        else:
            super().run(jobs)

    def fused(self, tile: Tile) -> Job | None:
        return _kernels().fused(tile) if tile.view.matrix.size > SMALL else None

    def fused_projection(self, view: View, vectors: Array, dtype: Float) -> Product | None:
        return _kernels().projection(view, vectors, dtype) if view.matrix.size > SMALL else None

    def fused_gram_product(self, view: View, vectors: Array, dtype: Float) -> Product | None:
        return _kernels().gram_product(view, vectors, dtype) if view.matrix.size > SMALL else None

    def fused_raw_projection(self, view: View, vectors: Array, dtype: Float) -> Product | None:
        if view.matrix.size <= SMALL:
            return None
        return _kernels("lines").projection(view, vectors, dtype)

    def fused_raw_product(
        self, view: View, vectors: Array, weights: Floats, dtype: Float
    ) -> Product | None:
        if view.matrix.size <= SMALL:
            return None
        return _kernels("lines").gram_product(view, vectors, weights, dtype)

    def measure_small(self, view: View) -> Moments:
        return _kernels().measure_small(view)

    def hold(self, view: View) -> tuple[Array, Step]:
        return _kernels().hold(view)

    def reader(self, view: View, dtype: Float) -> Reader:
        if view.matrix.size > SMALL:
            return _kernels().reader(view, dtype)

        def read(rows: slice, columns: slice) -> Array:
            samples, features = view.locate(rows, columns)
            shift, gain, offset = view.terms(features, dtype)
            block = view.matrix.host_piece(samples, features).astype(dtype)
            if shift.any():
                block -= shift
            if (gain != 1).any():
                block *= gain
            if offset.any():
                block += offset
            if view.roots is not None:
                roots = view.roots[samples].astype(dtype, copy=False)
                block *= roots[:, None]
                block[roots == 0] = 0  # A masked row may hold NaN.
            return block.T if view.transposed else block

        return read

    def describe(self) -> str:
        features = ", ".join(_kernels().features()) or "no AVX2"
        return f"cpu: {threads.allowed()} threads; {features}"


CPU = CpuBackend()
