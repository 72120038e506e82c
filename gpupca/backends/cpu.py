"""The CPU backend: BLAS and LAPACK, and for large data Numba kernels on every core."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from types import ModuleType

import numpy as np
import scipy.linalg

from .. import memory
from ..accuracy import SMALL, Float, Floats, Precision
from ..hardware import CPU_COSTS, Costs
from ..sources.matrix import Array, Matrix
from ..sources.view import View
from . import threads
from .base import Backend, Job, Product, Reader, Tile


def _kernels() -> ModuleType:
    """Imported late, so that small fits never wait for Numba."""
    from . import cpu_kernels

    return cpu_kernels


class CpuBackend(Backend):
    name = "cpu"
    xp = np
    block_bytes = 2**19

    def active(self) -> AbstractContextManager[object]:
        # Results are checked for NaN and overflow, which a warning would only repeat.
        return np.errstate(all="ignore")

    def memory_bytes(self) -> float:
        return memory.host_bytes()

    def upload(self, array: Array) -> Array:
        return array

    def multiply(self, a: Array, b: Array, out: Array | None = None, add: bool = False) -> Array:
        return np.add(out, a @ b, out=out) if add and out is not None else np.matmul(a, b, out=out)

    def costs(self, matrix: Matrix) -> Costs:
        return CPU_COSTS

    def multiplies_in_place(self, matrix: Matrix) -> bool:
        # The kernels centre larger data for next to nothing.
        return matrix.size <= SMALL and matrix.device is None

    def download(self, array: Array) -> Floats:
        return array

    def eigh(self, matrix: Array, count: int) -> tuple[Array, Array]:
        size = len(matrix)
        if size > 256 and count < size // 6:
            top = (size - count, size - 1)
            values, vectors = scipy.linalg.eigh(matrix, subset_by_index=top, check_finite=False)
            if len(values) == count:  # LAPACK can return fewer from a tight cluster.
                return values[::-1], np.ascontiguousarray(vectors.T[::-1])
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
        return min(threads.allowed(), max(2, matrix.size * matrix.dtype.itemsize // 2**22))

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

    def reader(self, view: View, dtype: Float) -> Reader:
        if view.matrix.size > SMALL:
            return _kernels().reader(view, dtype)

        def read(rows: slice, columns: slice) -> Array:
            samples, features = view.locate(rows, columns)
            shift, gain, offset = view.terms(features, dtype)
            block = view.matrix.host_piece(samples, features).astype(dtype, copy=False) - shift
            if (gain != 1).any():
                block *= gain
            if offset.any():
                block += offset
            if view.roots is not None:
                roots = view.roots[samples, None].astype(dtype)
                block = np.where(roots > 0, block * roots, 0)
            return block.T if view.transposed else block

        return read

    def describe(self) -> str:
        features = ", ".join(_kernels().features()) or "no AVX2"
        return f"cpu: {threads.allowed()} threads; {features}"


CPU = CpuBackend()
