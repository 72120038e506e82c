"""Time and peak memory of a call."""

import math
import threading
import time
import tracemalloc
from contextlib import contextmanager, nullcontext

import psutil

# BLAS and OpenMP threads spin for a while after a call, which would slow the next contender.
REST_SECONDS = 0.12
# A quicker call is repeated until it has taken about this long.
SAMPLE_SECONDS = 0.03


def timed(call):
    """The seconds that one call takes, and its result."""
    time.sleep(REST_SECONDS)
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def sample(call):
    """One figure for a call's seconds: of a quick call, the median of a burst."""
    times = [timed(call)[0]]
    while sum(times) < SAMPLE_SECONDS:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return sorted(times)[math.ceil(len(times) / 2) - 1]


def in_turns(calls, repeats):
    """Each call's times. They take turns, so that a busy spell slows them all alike."""
    rounds = [[sample(call) for call in calls] for _ in range(repeats)]
    return [list(times) for times in zip(*rounds, strict=True)]


@contextmanager
def peak_memory():
    """Gives a list, which afterwards holds the most bytes that were added meanwhile.

    Tracing sees all of NumPy's arrays, however brief; the resident size sees other libraries'.
    """
    process, finished, peak = psutil.Process(), threading.Event(), []
    sizes = [process.memory_info().rss]

    def watch():
        while not finished.wait(0.005):
            sizes.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    tracemalloc.start()
    try:
        yield peak
        peak.append(max(tracemalloc.get_traced_memory()[1], max(sizes) - sizes[0]))
    finally:
        tracemalloc.stop()
        finished.set()
        watcher.join()


def unwatched():
    """In place of `peak_memory`, for calls that tracing would slow down greatly."""
    return nullcontext([None])
