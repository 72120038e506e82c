"""The CUDA source files, compiled by CuPy on first use."""

import functools
from importlib.resources import files

import cupy
import numpy as np

_C_TYPES = {
    "bfloat16": "bfloat16",
    "float16": "__half",
    "float32": "float",
    "float64": "double",
    "bool": "flag",
    "int8": "signed char",
    "int16": "short",
    "int32": "int",
    "int64": "long long",
    "uint8": "unsigned char",
    "uint16": "unsigned short",
    "uint32": "unsigned",
    "uint64": "unsigned long long",
}

THREADS = 256


def source(name: str, **definitions: np.dtype | bool) -> str:
    """The text of `name`.cu, after its definitions."""
    lines = [
        f"#define {key} {int(value) if isinstance(value, bool) else _C_TYPES[value.name]}\n"
        for key, value in definitions.items()
    ]
    return "".join(lines) + (files("gpupca_kernels") / f"{name}.cu").read_text(encoding="utf-8")


@functools.cache
def kernel(name: str, **definitions: np.dtype | bool) -> cupy.RawKernel:
    """The kernel `name`. It checks no arguments, and takes each Python int as 64 bits."""
    return cupy.RawKernel(source(name, **definitions), name)
