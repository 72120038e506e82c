"""The backend protocol on one card, for one call."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from importlib import import_module
from typing import Any

import cupy
import cupyx
import numpy as np

from ...accuracy import Float, Floats, Precision
from ...hardware import CHUNK_ROWS, Card, Costs
from ...sources.matrix import Array, Matrix
from ...sources.view import View
from ..base import Backend, Job, Reader, SparseWork, Tile
from . import blas, gram
from .centre import Centring
from .staging import Staging

LARGEST_BLOCK, SMALLEST_BLOCK = 2**28, 2**16


class CudaBackend(Backend):
    xp = cupy
    asynchronous = has_long_sums = True
    widest_strip = 2**31  # The card's threads share out a whole matrix by themselves.
    sum_depth = CHUNK_ROWS

    def __init__(self, device: int, card: Card) -> None:
        self.device, self.card, self.name = device, card, f"cuda:{device}"
        self.staging = Staging(device)

    @cached_property
    def block_bytes(self) -> int:
        # A pass holds several arrays of this size at once.
        return max(SMALLEST_BLOCK, int(min(LARGEST_BLOCK, self.memory_bytes() / 16)))

    @property
    def sparse(self) -> SparseWork:
        from .sparse import CudaSparse  # cuSPARSE is slow to load.

        return CudaSparse(self.device, self.block_bytes)

    @contextmanager
    def active(self) -> Iterator[None]:
        with (
            cupy.cuda.Device(self.device),
            cupyx.errstate(linalg="raise"),  # cuSOLVER would otherwise fail silently.
            np.errstate(all="ignore"),
        ):
            try:
                yield
            finally:
                self.staging.close()

    def perform[T](self, work: Callable[[], T]) -> T:
        """Another process can take memory at any time, so try again with smaller blocks."""
        while True:
            with self.active():
                try:
                    return work()
                except MemoryError:
                    if self.block_bytes <= SMALLEST_BLOCK:
                        raise
                    self.block_bytes = max(SMALLEST_BLOCK, self.block_bytes // 8)

    def memory_bytes(self) -> float:
        pool = cupy.get_default_memory_pool()
        free = cupy.cuda.runtime.memGetInfo()[0] + pool.free_bytes()
        return min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free

    def costs(self, matrix: Matrix) -> Costs:
        return self.card.costs(matrix.dtype.itemsize, on_host=matrix.device != self.device)

    def cheap_precision(self, columns: int) -> Precision | None:
        return "float16" if self.card.has_tensor_cores else None

    def multiplies_in_place(self, matrix: Matrix) -> bool:
        return matrix.device == self.device and not matrix.copies

    def upload(self, array: Array) -> Array:
        return cupy.asarray(array)

    def upload_sparse(self, csr: Any) -> Any:
        return import_module("cupyx.scipy.sparse").csr_matrix(csr)

    def download(self, array: Array) -> Floats:
        return cupy.asnumpy(array)

    def multiply(self, a: Array, b: Array, out: Array | None = None, add: bool = False) -> Array:
        out = cupy.empty((len(a), b.shape[1]), a.dtype) if out is None else out
        blas.multiply(a, b, out, add)
        return out

    def orthonormalise(self, rows: Array) -> Array:
        with cupyx.errstate(linalg="ignore"):  # A QR cannot fail, and asking would mean waiting.
            return super().orthonormalise(rows)

    def eigh(self, matrix: Array, count: int) -> tuple[Array, Array]:
        values, vectors = cupy.linalg.eigh(matrix)
        return values[::-1][:count], cupy.ascontiguousarray(vectors.T[::-1][:count])

    def svd(self, matrix: Array, graded: bool) -> tuple[Array, Array]:
        return cupy.linalg.svd(matrix, full_matrices=False)[1:]

    def fused(self, tile: Tile) -> Job:
        return gram.run_tile(tile, self.staging, self.card)

    def reader(self, view: View, dtype: Float) -> Reader:
        centring = Centring(view, dtype, self.staging, self.card)

        def read(rows: slice, columns: slice) -> Array:
            block = centring.new_block(rows.stop - rows.start, columns.stop - columns.start, dtype)
            centring.read(rows, columns, out=block)
            return block

        return read
