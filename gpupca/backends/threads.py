"""A pool of threads that each run serial kernels and single-threaded BLAS.

Numba's own thread pool is not used: on its default layer, two callers at once abort the process.
"""

import functools
import os
import threading
from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

import numpy as np
from threadpoolctl import ThreadpoolController

from .base import Job

_LIMITS = ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS")


def _start_afresh() -> None:
    global _turn
    # BLAS thread counts can be process-wide, so callers take turns to change and restore them.
    _turn = threading.RLock()
    _pool.cache_clear()


@functools.lru_cache(maxsize=1)
def _pool(size: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(size, thread_name_prefix="gpupca")


@functools.cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


_turn = threading.RLock()
if hasattr(os, "register_at_fork"):  # A child has none of its parent's threads.
    os.register_at_fork(after_in_child=_start_afresh)


def allowed() -> int:
    """The least of the usable cores, BLAS's thread count and the usual environment limits."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    settings = (os.environ.get(name, "") for name in _LIMITS)
    limits = [cores, *(int(text) for text in settings if text.isdigit())]
    with _turn:
        limits += [library.num_threads for library in _blas().lib_controllers]
    return min((limit for limit in limits if limit), default=1)


def run(jobs: Sequence[Job]) -> None:
    """Finish the jobs in parallel. After an error or Ctrl-C, each stops at its next pause."""
    stop = threading.Event()

    def finish(job: Job) -> None:
        # NumPy's error state is per thread, and so are the limits of some BLAS libraries.
        with np.errstate(all="ignore"), _blas().limit(limits=1):
            while not stop.is_set() and next(job, True) is None:
                pass

    with _turn:
        pool, futures = _pool(allowed()), []
        with _blas().limit(limits=1):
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
