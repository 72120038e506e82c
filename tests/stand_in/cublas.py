"""cuBLAS's two general products, worked out from the addresses, flags and sizes that they get."""

import ctypes

import numpy as np

from . import machine

CUBLAS_OP_N, CUBLAS_OP_T = 0, 1
CUBLAS_COMPUTE_32F, CUBLAS_COMPUTE_64F = 68, 70
CUBLAS_GEMM_DEFAULT = -1
TYPE_CODES = {"CUDA_R_32F": 0, "CUDA_R_64F": 1, "CUDA_R_16F": 2}

_DTYPES = [np.dtype(name) for name in ("f4", "f8", "f2")]
# The codes of the factors' type, the result's type and the compute type that cuBLAS accepts.
_SUPPORTED = {(2, 2, 68), (2, 0, 68), (0, 0, 68), (1, 1, 70)}
# Tensor cores add this many products between two truncations.
_STEP = 16


def get_handle():
    return 1000 + machine.state.current


def gemmEx(handle, transa, transb, m, n, k, alpha, *rest):
    a, b, beta, c, kind = rest[:3], rest[3:6], rest[6], rest[7:10], rest[10:]
    gemmStridedBatchedEx(
        handle, transa, transb, m, n, k, alpha, *a, 0, *b, 0, beta, *c, 0, 1, *kind
    )


def gemmStridedBatchedEx(handle, transa, transb, m, n, k, alpha, *rest):
    a, b, beta, c, (count, compute, algorithm) = rest[:4], rest[4:8], rest[8], rest[9:13], rest[13:]
    assert all(type(value) is int for value in (transa, transb, m, n, k, alpha, *rest))
    assert (handle, algorithm) == (get_handle(), CUBLAS_GEMM_DEFAULT)
    assert a[1] == b[1]
    assert (a[1], c[1], compute) in _SUPPORTED, "CUBLAS_STATUS_NOT_SUPPORTED"
    machine.state.launch(f"gemm {_DTYPES[a[1]]}")
    A, B = _matrices(transa, m, k, count, *a), _matrices(transb, k, n, count, *b)
    C = _matrices(CUBLAS_OP_N, m, n, count, *c)
    scalar = ctypes.c_double if compute == CUBLAS_COMPUTE_64F else ctypes.c_float
    alpha, beta = scalar.from_address(alpha).value, scalar.from_address(beta).value
    with np.errstate(all="ignore"):
        product = alpha * _product(A, B)
        C[...] = product + beta * C if beta else product


def _matrices(flag, rows, columns, count, address, code, leading, stride):
    """`count` column-major matrices, which must lie within one allocation on the current card."""
    if flag == CUBLAS_OP_T:
        return _matrices(CUBLAS_OP_N, columns, rows, count, address, code, leading, stride).mT
    assert 0 < rows <= leading < 2**31, "CUBLAS_STATUS_INVALID_VALUE"
    dtype, state = _DTYPES[code], machine.state
    size = ((count - 1) * stride + (columns - 1) * leading + rows) * dtype.itemsize
    assert any(
        start <= address <= start + length - size and card == state.current
        for start, length, card in list(state.buffers.values())
    ), "cudaErrorIllegalAddress"
    strides = [step * dtype.itemsize for step in (stride, 1, leading)]
    memory = (ctypes.c_char * size).from_address(address)
    return np.ndarray((count, rows, columns), dtype, memory, strides=strides)


def _product(A, B):
    if A.dtype == np.float32 and machine.state.adds_in_order:
        return (A[:, :, :, None] * B[:, None]).cumsum(2)[:, :, -1]
    return _on_tensor_cores(A, B) if A.dtype == np.float16 else A @ B


def _on_tensor_cores(A, B):
    """Products are exact, but the running sum is cut towards zero."""
    A, B = A.astype(np.float32), B.astype(np.float32)
    total = np.zeros((len(A), A.shape[1], B.shape[2]), np.float32)
    kept = np.int32(-1 << (23 - machine.state.accumulator_bits))
    for at in range(0, A.shape[2], _STEP):
        total += A[:, :, at : at + _STEP] @ B[:, at : at + _STEP]
        total.view(np.int32)[...] &= kept
    return total
