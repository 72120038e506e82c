"""The CUDA backend: our kernels, cuBLAS and cuSOLVER, all through CuPy."""

import functools
import os

import cupy
import numpy as np

from ...hardware import Card
from ...sources.inputs import as_matrix
from ...sources.view import rough_view
from ..base import Moments, Tile
from .backend import CudaBackend


def open_device(device: int | None) -> CudaBackend:
    """A backend for one call on a card, by default the current one. Raises if it does not work."""
    cards = count_cards()
    device = cupy.cuda.runtime.getDevice() if device is None else device
    if device >= cards:
        raise RuntimeError(f"there is no GPU {device}; {cards} found")
    return CudaBackend(device, _proven(device))


def count_cards() -> int:
    return cupy.cuda.runtime.getDeviceCount()


def versions() -> dict[str, str]:
    runtime = cupy.cuda.runtime
    numbers = {"driver": runtime.driverGetVersion(), "runtime": runtime.runtimeGetVersion()}
    return {name: f"{number // 1000}.{number % 1000 // 10}" for name, number in numbers.items()}


@functools.cache
def _proven(device: int) -> Card:
    """A missing compiler, cuBLAS or cuSOLVER shows only on first use, so use each."""
    backend = CudaBackend(device, _describe(device))
    view = rough_view(as_matrix(np.array([[0.5, 0], [0, 0.75]])), None, center=False)
    with backend.active():
        gram, whole = cupy.zeros((2, 2)), slice(0, 2)
        tile = Tile(view, "float64", whole, whole, whole, gram, Moments.zeros(2), budget=2**10)
        backend.run([backend.fused(tile)])
        values = backend.download(backend.eigh(gram, 2)[0])
    if not np.allclose(values, [0.5625, 0.25]):
        raise RuntimeError("the card got a small test problem wrong")
    return backend.card


if hasattr(os, "register_at_fork"):  # A child cannot use its parent's CUDA, and must find that out.
    os.register_at_fork(after_in_child=_proven.cache_clear)


def _describe(device: int) -> Card:
    facts = cupy.cuda.Device(device).attributes
    properties = cupy.cuda.runtime.getDeviceProperties(device)
    # Clocks are in kHz, and memory moves two bits a cycle on each line. Some cards report neither.
    bandwidth = facts.get("MemoryClockRate", 0) * 1e3 * facts.get("GlobalMemoryBusWidth", 0) / 4
    return Card(
        name=properties["name"].decode(),
        capability=(properties["major"], properties["minor"]),
        multiprocessors=facts["MultiProcessorCount"],
        clock=facts.get("ClockRate", 0) * 1e3 or 1.5e9,
        bandwidth=bandwidth or 2.5e11,
        float64_ratio=facts.get("SingleToDoublePrecisionPerfRatio") or 64,
    )
