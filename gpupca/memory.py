"""How much memory there is, and refusing work that needs more."""

import functools
import math
import os
from pathlib import Path

import numpy as np

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@functools.cache
def host_bytes() -> float:
    """The machine's memory, or its container's limit; infinite where neither is known."""
    limits = [math.inf]
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    texts = (Path(name).read_text() for name in _CONTAINER_LIMITS if os.access(name, os.R_OK))
    return min(limits + [int(text) for text in texts if text.strip().isdigit()])


def require(needed: float, available: float, work: str, way_out: str) -> None:
    """Raise MemoryError unless `needed` bytes are `available`."""
    if needed > available:
        raise MemoryError(
            f"{work} needs about {needed / 1e9:,.3f} GB of memory, and there are "
            f"{available / 1e9:,.3f} GB. {way_out}"
        )


def require_result(rows: int, width: int, dtype: type, available: float) -> None:
    require(
        rows * width * np.dtype(dtype).itemsize,
        available,
        f"A result of {rows:,} × {width:,}",
        "Pass fewer rows at a time, or use transform_batches.",
    )
