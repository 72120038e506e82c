"""Time and peak memory of a call."""

import threading
import time
import tracemalloc

import psutil

# BLAS and OpenMP threads spin for a while after a call, which would slow the next contender.
REST_SECONDS = 0.25


def timed(call):
    """The seconds that one call takes, and its result."""
    time.sleep(REST_SECONDS)
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def best_times(calls, repeats):
    """Each call's best time. The calls take turns, so that a busy spell slows them all alike."""
    rounds = [[timed(call)[0] for call in calls] for _ in range(repeats)]
    return [min(times) for times in zip(*rounds, strict=True)]


def peak_bytes(call):
    """The most memory that a call adds.

    Tracing sees all of NumPy's arrays, however brief; the resident size sees other libraries'.
    """
    process, finished = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch():
        while not finished.wait(0.002):
            sizes.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    tracemalloc.start()
    try:
        call()
        return max(tracemalloc.get_traced_memory()[1], max(sizes) - sizes[0])
    finally:
        tracemalloc.stop()
        finished.set()
        watcher.join()
