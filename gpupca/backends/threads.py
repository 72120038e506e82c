"""A pool of threads that each run serial kernels and single-threaded BLAS.

Numba's own thread pool is not used: on its default layer, two callers at once abort the process.
"""

import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import contextmanager

import numpy as np
from threadpoolctl import ThreadpoolController

from ..hardware import usable_cores
from ..sources.matrix import Array, spans
from .base import Job


def _start_afresh() -> None:
    global _turn, _charge
    # BLAS thread counts can be process-wide, so callers take turns to change and restore them.
    _turn, _charge = threading.RLock(), threading.local()
    _pool.cache_clear()


@functools.lru_cache(maxsize=1)
def _pool(size: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(size, thread_name_prefix="gpupca")


@functools.cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


_turn, _charge = threading.RLock(), threading.local()
if hasattr(os, "register_at_fork"):  # A child has none of its parent's threads.
    os.register_at_fork(after_in_child=_start_afresh)


def allowed() -> int:
    """The least of the usable cores, BLAS's thread count and the usual environment limits."""
    if is_in_charge():
        return _charge.threads
    loading = sys.modules.get("torch.utils.data")
    if loading is not None and loading.get_worker_info():  # Its siblings have the other cores.
        return 1
    with _turn:
        limits = [library.num_threads for library in _blas().lib_controllers]
    return min([usable_cores(), *filter(None, limits)])


@contextmanager
def _one_thread() -> Iterator[None]:
    """threadpoolctl's own limit takes as long as a small solve."""
    counts = [(library, library.num_threads) for library in _blas().lib_controllers]
    threaded = [(library, count) for library, count in counts if count and count > 1]
    try:
        for library, _ in threaded:
            library.set_num_threads(1)
        yield
    finally:
        for library, count in threaded:
            library.set_num_threads(count)


def alone[T](call: Callable[[], T]) -> T:
    """Call SciPy's LAPACK without its threads, which would wait on the spinning ones of NumPy's."""
    with _turn, _one_thread():
        return call()


@contextmanager
def in_charge() -> Iterator[None]:
    """Keep BLAS's own threads asleep, and share out products among ours instead.

    Once woken they spin for a tenth of a second, which would halve the speed of the next pass.
    """
    with _turn:
        outer, _charge.threads = getattr(_charge, "threads", 0), allowed()
        try:
            with _one_thread():
                yield
        finally:
            _charge.threads = outer


def is_in_charge() -> bool:
    return bool(getattr(_charge, "threads", 0))


def multiply(a: Array, b: Array) -> Array:
    """ab, shared out along the longer side of b."""
    (depth, width), out = b.shape, np.empty((len(a), b.shape[1]), a.dtype)
    count = max(1, min(allowed(), a.size * width // 2**22))
    parts = list(spans(0, max(depth, width), -(-max(depth, width) // count)))
    sums = np.empty((len(parts) * (depth > width), *out.shape), a.dtype)

    def job(index: int, part: slice) -> Job:
        if depth > width:
            np.matmul(a[:, part], b[part], out=sums[index])
        else:
            np.matmul(a, b[:, part], out=out[:, part])
        yield

    run([job(*each) for each in enumerate(parts)])
    return sums.sum(0) if depth > width else out


def run(jobs: Sequence[Job]) -> None:
    """Finish the jobs in parallel. After an error or Ctrl-C, each stops at its next pause."""
    stop = threading.Event()

    def finish(job: Job) -> None:
        # NumPy's error state is per thread, and so are the limits of some BLAS libraries.
        with np.errstate(all="ignore"), _one_thread():
            while not stop.is_set() and next(job, True) is None:
                pass

    with _turn:
        pool, futures = _pool(allowed()), []
        with _one_thread():
            try:
                for job in jobs:
                    try:
                        futures.append(pool.submit(finish, job))
                    except RuntimeError:  # Pools close when the main thread ends.
                        finish(job)
                wait(futures, return_when=FIRST_EXCEPTION)
            finally:
                stop.set()
                wait(futures)
    for future in futures:
        future.result()
