"""What this machine is, and how quickly it can read memory and multiply matrices."""

import platform
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import numpy as np

from gpupca import backends
from gpupca.backends import threads

from . import measure
from .records import Machine, short

LIBRARIES = ("numpy", "scipy", "numba", "scikit-learn", "torch", "faiss-cpu", "pandas", "dask-ml")
# Beyond any cache, and large enough for BLAS's full speed.
READ_BYTES, GEMM_SIDE = 2**30, 2048


def describe():
    features = backends.CPU.describe().partition("; ")[2]
    gemm = {dtype: short(_gemm_rate(dtype)) for dtype in ("float32", "float64")}
    processor = f"{_processor()} ({features})"
    return Machine(processor, threads.allowed(), short(_bandwidth()), gemm, dict(_versions()))


def _processor():
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text() if info.exists() else "")
    return named[1] if named else platform.processor() or platform.machine()


def _versions():
    yield "Python", platform.python_version()
    for name in LIBRARIES:
        try:
            yield name, version(name)
        except PackageNotFoundError:
            continue


def _best(call):
    return min(measure.in_turns([call], 4)[0])


def _bandwidth():
    """By whichever reads sooner: BLAS, or a maximum on each thread."""
    X = np.ones((READ_BYTES // 4096, 1024), np.float32)
    with ThreadPoolExecutor(count := threads.allowed()) as pool:
        shared = _best(lambda: list(pool.map(np.max, np.array_split(X, count))))
    return X.nbytes / min(shared, _best(partial(np.matmul, X, X[0])))


def _gemm_rate(dtype):
    A, B = np.ones((2, GEMM_SIDE, GEMM_SIDE), dtype)
    return GEMM_SIDE**3 / _best(partial(np.matmul, A, B))
