"""Synchronised timings, and records that survive a failure."""

import time
from importlib.util import find_spec

import cupy

# A call is repeated up to this often, or until it has taken this long.
REPEATS, PATIENCE_SECONDS = 5, 1.0


def timed(call, patience=PATIENCE_SECONDS):
    """The best seconds of a few calls, the first call's, and its result."""
    times, results = [], []
    while len(times) < 2 or (len(times) < REPEATS and sum(times) < patience):
        results.clear()
        cupy.cuda.runtime.deviceSynchronize()
        start = time.perf_counter()
        results.append(call())
        cupy.cuda.runtime.deviceSynchronize()
        times.append(time.perf_counter() - start)
        if times[0] > 5 * patience:
            break
    return min(times), times[0], results[0]


def seconds(call):
    return timed(call, patience=0.3)[0]


def attempt(measure, **labels):
    """The labels, with what `measure` returns or with why it failed."""
    try:
        record = measure()
    except Exception as error:
        record = {"failure": f"{type(error).__name__}: {error}"[:300]}
    release_memory()
    return labels | record


def release_memory():
    """Each library keeps freed memory to itself."""
    cupy.get_default_memory_pool().free_all_blocks()
    if find_spec("torch"):
        import torch

        torch.cuda.empty_cache()
