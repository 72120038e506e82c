"""Bring host data to a card through two pinned buffers, so that copying overlaps computing."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import cupy
import cupyx
import numpy as np

from ...sources.matrix import Array, lies_by_row, spans
from .. import threads
from ..base import Job

# One core cannot fill the link, so each thread packs at least this many bytes.
THREAD_BYTES = 2**22


class Piece(NamedTuple):
    """A matrix on the card. Its dtype may be one that CuPy lacks, and its strides count entries."""

    origin: Array
    dtype: np.dtype
    strides: tuple[int, int]


class _Slot:
    def __init__(self, size: int) -> None:
        self.pinned = cupyx.empty_pinned(size, np.uint8)
        self.on_card = cupy.empty(size, np.uint8)
        # The pool may hand over memory that work in the caller's stream is still using.
        self.free = cupy.cuda.get_current_stream().record()


class Staging:
    def __init__(self, device: int) -> None:
        self.device = device
        self.slots: list[_Slot] = []
        self.stream = None

    @contextmanager
    def fetch(self, array: Array) -> Iterator[Piece]:
        """A matrix from anywhere, for the work that is queued within this context."""
        if not isinstance(array, np.ndarray):
            if array.device.id == self.device:
                rows, columns = (stride // array.itemsize for stride in array.strides)
                yield Piece(array, array.dtype, (rows, columns))
                return
            array = array.get()  # Cards cannot always reach each other's memory.
        by_row = lies_by_row(array)
        lines = array if by_row else array.T
        dtype = np.dtype(np.float64) if array.itemsize > 8 else array.dtype.newbyteorder("=")
        size = array.size * dtype.itemsize
        slot, work = self._next_slot(size), cupy.cuda.get_current_stream()
        _pack(lines, slot.pinned[:size].view(dtype).reshape(lines.shape))
        copies = self.stream = self.stream or cupy.cuda.Stream(non_blocking=True)
        try:
            slot.on_card[:size].set(slot.pinned[:size], copies)
            work.wait_event(copies.record())
            length = lines.shape[1]
            yield Piece(slot.on_card, dtype, (length, 1) if by_row else (1, length))
        finally:
            slot.free = work.record()

    def close(self) -> None:
        """Give the buffers back, once nothing is reading them."""
        while self.slots:
            self.slots[-1].free.synchronize()
            self.slots.pop()

    def _next_slot(self, size: int) -> _Slot:
        """The older of the two slots, once it is free."""
        if len(self.slots) == 2:
            self.slots[0].free.synchronize()
            self.slots.reverse()
            if len(self.slots[1].pinned) >= size:
                return self.slots[1]
            self.slots.pop()
        self.slots.append(_Slot(size))
        self.slots[-1].free.synchronize()
        return self.slots[-1]


def _pack(lines: Array, out: Array) -> None:
    def job(part: slice) -> Job:
        out[part] = lines[part]
        yield

    workers = min(threads.allowed(), out.nbytes // THREAD_BYTES)
    if workers > 1:
        threads.run([job(part) for part in spans(0, len(out), -(-len(out) // workers))])
    else:
        out[:] = lines
