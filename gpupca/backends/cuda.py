"""The CUDA backend: CuPy's array operations, cuBLAS and cuSOLVER, in float64."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager

import cupy
import cupyx
import numpy as np

from ..accuracy import Floats
from ..sources.matrix import Array
from .base import Backend


class CudaBackend(Backend):
    xp = cupy

    def __init__(self, device: int) -> None:
        self.device = device
        self.name = f"cuda:{device}"

    @property
    def block_bytes(self) -> int:
        # A pass holds several arrays of this size at once.
        return int(min(2**26, self.memory_bytes() / 16))

    @contextmanager
    def active(self) -> Iterator[None]:
        # cuSOLVER fails silently unless told to raise.
        with (
            cupy.cuda.Device(self.device),
            cupyx.errstate(linalg="raise"),
            np.errstate(all="ignore"),
        ):
            yield

    def memory_bytes(self) -> float:
        free, _ = cupy.cuda.runtime.memGetInfo()
        return free + cupy.get_default_memory_pool().free_bytes()

    def upload(self, array: Array) -> Array:
        if isinstance(array, np.ndarray):
            if array.dtype.name == "bfloat16":
                array = array.astype(np.float32)
            elif array.itemsize > 8 or not array.dtype.isnative:
                array = array.astype(np.float64)
        elif array.device.id != self.device:
            array = array.get()  # Cards cannot always reach each other's memory.
        return cupy.asarray(array)

    def download(self, array: Array) -> Floats:
        return cupy.asnumpy(array)

    def eigh(self, matrix: Array, count: int) -> tuple[Array, Array]:
        values, vectors = cupy.linalg.eigh(matrix)
        return values[::-1][:count], cupy.ascontiguousarray(vectors.T[::-1][:count])

    def svd(self, matrix: Array, graded: bool) -> tuple[Array, Array]:
        return cupy.linalg.svd(matrix, full_matrices=False)[1:]


def open_device(device: int | None) -> CudaBackend:
    """The backend for a card, by default the current one. Raises if it does not work."""
    cards = cupy.cuda.runtime.getDeviceCount()
    device = cupy.cuda.runtime.getDevice() if device is None else device
    if device >= cards:
        raise RuntimeError(f"there is no GPU {device}; {cards} found")
    return _proven(device)


@functools.cache
def _proven(device: int) -> CudaBackend:
    backend = CudaBackend(device)
    with backend.active():  # A missing compiler, cuBLAS or cuSOLVER shows only on first use.
        identity = cupy.eye(2)
        backend.download(backend.eigh(identity @ identity + 1, 2)[0])
    return backend
