"""The processor that Numba compiles for, and how kernels are compiled for it."""

import platform
from collections.abc import Callable
from typing import Any

import numba
from numba.core import codegen

# NUMBA_CPU_NAME=generic sets the features to "", which must not fall back to the host's.
_named = numba.config.CPU_FEATURES
_FEATURES = (codegen.get_host_cpu_features() if _named is None else _named).split(",")

HAS_AVX512 = "+avx512bw" in _FEATURES
HAS_AVX2 = "+avx2" in _FEATURES
READS_FLOAT16 = "+f16c" in _FEATURES or platform.machine().lower() in ("arm64", "aarch64")

# A vector is a cache line: one AVX-512 register, or several smaller ones.
VECTOR_BYTES = 64
LANES = VECTOR_BYTES // 4
# A tile of products is up to this many vectors, which hides latency and fits the registers.
TILE_ROWS = 16 if HAS_AVX512 else 4
# Or it crosses so many registers of data with so many of factors, which takes fewer loads.
REGISTER_BYTES, CROSS_DATA, CROSS_FACTORS = (64, 4, 4) if HAS_AVX512 else (32, 3, 4)

# Kernels allocate nothing, so they need no reference counts, whose atomics would clog inner loops.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, and keep the result on disk where a cache folder is writable."""
    try:
        return numba.njit(function, cache=True, **_OPTIONS)
    except RuntimeError:
        return numba.njit(function, **_OPTIONS)


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a helper into each kernel that calls it."""
    return numba.njit(function, forceinline=True, no_cpython_wrapper=True, **_OPTIONS)
