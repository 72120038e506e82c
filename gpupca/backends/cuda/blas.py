"""cuBLAS products of row-major or column-major views, where they lie.

CuPy's own `@` copies slices, keeps float16 sums in float16, and follows the caller's TF32 setting.
"""

from typing import NamedTuple

import cupy
import numpy as np
from cupy.cuda import cublas, runtime

from ...sources.matrix import Array

_TYPES = {2: runtime.CUDA_R_16F, 4: runtime.CUDA_R_32F, 8: runtime.CUDA_R_64F}
_ZERO_AND_ONE = {size: np.array([0, 1], f"f{size}") for size in (4, 8)}


class _Operand(NamedTuple):
    array: Array
    flag: int
    """cuBLAS is column-major, so it sees a row-major matrix transposed unless told otherwise."""
    leading: int

    @property
    def arguments(self) -> tuple[int, int, int]:
        return self.array.data.ptr, _TYPES[self.array.itemsize], self.leading


def multiply(a: Array, b: Array, out: Array, add: bool = False) -> None:
    """out = ab, or out += ab."""
    if not out.size:
        return
    result = _in_place(out)
    assert result is not None
    if result.flag == cublas.CUBLAS_OP_T:
        a, b, result = b.T, a.T, result._replace(array=out.T)
    left, right = _operand(a), _operand(b)
    (zero, one), compute = _arithmetic(a)
    cublas.gemmEx(
        cupy.cuda.get_cublas_handle(),
        *(right.flag, left.flag, b.shape[1], *a.shape),
        *(one, *right.arguments, *left.arguments),
        *(one if add else zero, *result.arguments),
        *(compute, cublas.CUBLAS_GEMM_DEFAULT),
    )


def square_chunks(block: Array, rows: int, out: Array) -> None:
    """out[i] = CᵀC, where C is the block's i-th run of so many rows."""
    chunk, (count, width, _) = block[:rows], out.shape
    left, right = _in_place(chunk.T), _in_place(chunk)
    assert left is not None
    assert right is not None
    stride = rows * block.strides[0] // block.itemsize
    (zero, one), compute = _arithmetic(block)
    cublas.gemmStridedBatchedEx(
        cupy.cuda.get_cublas_handle(),
        *(right.flag, left.flag, width, width, rows),
        *(one, *right.arguments, stride, *left.arguments, stride),
        *(zero, out.data.ptr, _TYPES[out.itemsize], width, width * width),
        *(count, compute, cublas.CUBLAS_GEMM_DEFAULT),
    )


def _arithmetic(factor: Array) -> tuple[tuple[int, int], int]:
    """The host addresses of 0 and 1, and the compute type: float32 for all but float64."""
    size = max(factor.itemsize, 4)
    zero = _ZERO_AND_ONE[size].ctypes.data
    compute = cublas.CUBLAS_COMPUTE_64F if size == 8 else cublas.CUBLAS_COMPUTE_32F
    return (zero, zero + size), compute


def _operand(matrix: Array) -> _Operand:
    return _in_place(matrix) or _operand(matrix.copy())


def _in_place(matrix: Array) -> _Operand | None:
    for flag, seen in (cublas.CUBLAS_OP_N, matrix), (cublas.CUBLAS_OP_T, matrix.T):
        (lines, length), (apart, step) = seen.shape, seen.strides
        leading, remainder = divmod(apart, matrix.itemsize) if lines > 1 else (length, 0)
        if (length == 1 or step == matrix.itemsize) and length <= leading < 2**31 and not remainder:
            return _Operand(matrix, flag, leading)
    return None
