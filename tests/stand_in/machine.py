"""Imitated cards: their memory, their streams, and a count of what crosses to them."""

import contextlib
import weakref
from dataclasses import dataclass, field

import numpy as np


def _card(name, capability, multiprocessors, clock, memory_clock, bus, float64_ratio):
    return {
        "name": name,
        "major": capability[0],
        "minor": capability[1],
        "MultiProcessorCount": multiprocessors,
        "ClockRate": clock,
        "MemoryClockRate": memory_clock,
        "GlobalMemoryBusWidth": bus,
        "SingleToDoublePrecisionPerfRatio": float64_ratio,
    }


H100 = _card(b"NVIDIA H100 80GB HBM3", (9, 0), 132, 1_980_000, 2_619_000, 5120, 2)
RTX_4090 = _card(b"NVIDIA GeForce RTX 4090", (8, 9), 128, 2_520_000, 10_501_000, 384, 64)
GTX_1660 = _card(b"NVIDIA GeForce GTX 1660", (7, 5), 22, 1_785_000, 4_001_000, 192, 32)


class OutOfMemoryError(MemoryError):
    pass


@dataclass(eq=False)
class Operation:
    """Queued work on some buffers. It counts as running until the host has waited for it."""

    buffers: set
    deliver: object = None

    def finish(self):
        if self.deliver:
            self.deliver()
            self.deliver = None


class Stream:
    def __init__(self, non_blocking=False):
        self.operations = set()

    def __enter__(self):
        self.previous, state.stream = state.stream, self
        return self

    def __exit__(self, *error):
        state.stream = self.previous

    def queue(self, operation):
        self.operations = self.operations & state.running | {operation}
        state.running.add(operation)

    def record(self):
        return Event(set(self.operations))

    def wait_event(self, event):
        for operation in event.operations:
            operation.finish()
        self.operations |= event.operations

    def synchronize(self):
        state.waits += 1
        self.record().synchronize()


@dataclass
class Event:
    operations: set

    def synchronize(self):
        for operation in self.operations:
            operation.finish()
        state.running -= self.operations


@dataclass
class Machine:
    cards: int = 2
    card: dict = field(default_factory=H100.copy)
    capacity: float = 2**33
    taken: float = 0
    """Memory that looks free, but that another process gets first."""
    pool_limit: int = 0
    accumulator_bits: int = 21
    """This loses about 5e-9 of a sum for each row, as is reported of an H100."""
    adds_in_order: bool = False
    """Whether float32 products add their terms one after another, which is slow to imitate."""
    current: int = 0
    stream: Stream = field(default_factory=Stream)
    solver_errors: str = "ignore"
    uploaded: int = 0
    downloaded: int = 0
    waits: int = 0
    """Times the host let the whole queue drain."""
    most_copies_running: int = 0
    pinned_peak: int = 0
    used: int = 0
    peak: int = 0
    launches: list = field(default_factory=list)
    """The name and stream of each kernel and cuBLAS call."""
    running: set = field(default_factory=set)
    faults: list = field(default_factory=list)
    buffers: dict = field(default_factory=dict)
    pinned: dict = field(default_factory=dict)

    def allocate(self, array):
        array = owner(array)
        if id(array) in self.buffers:
            return
        if self.used + array.nbytes > min(self.capacity - self.taken, self.pool_limit or np.inf):
            raise OutOfMemoryError(f"Out of memory allocating {array.nbytes:,} bytes")
        self.buffers[id(array)] = array.ctypes.data, array.nbytes, self.current
        self.used += array.nbytes
        self.peak = max(self.peak, self.used)
        weakref.finalize(array, self._free, id(array))

    def _free(self, key):
        self.used -= self.buffers.pop(key)[1]
        for operation in self.running:  # The address may now be given out again.
            operation.buffers.discard(key)

    def free_pinned(self, key):
        del self.pinned[key]
        if self.is_busy(key):
            self.faults.append("a pinned buffer was freed while a copy was reading it")

    def is_busy(self, key):
        return any(key in operation.buffers for operation in self.running)

    def launch(self, name, arrays=()):
        self.launches.append((name, self.stream))
        self.stream.queue(Operation({id(owner(array)) for array in arrays}))


state = Machine()


def owner(array):
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


class Device:
    def __init__(self, device):
        if not 0 <= device < state.cards:
            raise RuntimeError("cudaErrorInvalidDevice: invalid device ordinal")
        self.id, self.attributes = device, state.card

    def __repr__(self):
        return f"<CUDA Device {self.id}>"

    def __enter__(self):
        self.previous, state.current = state.current, self.id
        return self

    def __exit__(self, *error):
        state.current = self.previous


class Pool:
    def free_bytes(self):
        return 0

    def used_bytes(self):
        return state.used

    def get_limit(self):
        return state.pool_limit


def count_cards():
    if not state.cards:
        raise RuntimeError("cudaErrorNoDevice: no CUDA-capable device is detected")
    return state.cards


def free_and_total():
    return state.capacity - state.used, state.capacity


def empty_pinned(shape, dtype):
    array = np.empty(shape, dtype)
    state.pinned[id(array)] = array.nbytes
    state.pinned_peak = max(state.pinned_peak, sum(state.pinned.values()))
    weakref.finalize(array, state.free_pinned, id(array))
    return array


@contextlib.contextmanager
def errstate(*, linalg):
    previous, state.solver_errors = state.solver_errors, linalg
    try:
        yield
    finally:
        state.solver_errors = previous
