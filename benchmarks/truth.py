"""The float64 reference that contenders are judged by."""

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import LinearOperator, eigsh

from .records import short
from .workloads import blocks

LARGEST_EIGH = 2048
# Down to this share of the largest variance, a float64 scatter matrix is as good as an SVD.
SQUARABLE = 1e-5


def promise(dtype):
    """The relative error that a variance may have, and down to what share of the largest."""
    single = np.dtype(dtype).name in ("float32", "float16", "bfloat16")
    return (1e-4, 1e-10) if single else (1e-8, 1e-14)


def variance_judge(X, count, dtype=None):
    """Gives the worst relative error of some variances of X, and whether that meets the promise."""
    truth, (allowed, depth) = true_variances(X, count), promise(dtype or X.dtype)
    promised = truth > depth * truth[0]

    def judge(variances):
        if len(variances) < count:
            return 1.0, False
        errors = np.abs(variances[:count][promised] / truth[promised] - 1)
        error = np.nan_to_num(errors.max(initial=0), nan=1)
        return short(error), bool(error <= allowed)

    return judge


def true_variances(X, count):
    rows, columns = X.shape
    if scipy.sparse.issparse(X) and count < min(X.shape) // 2:
        X = X.astype(np.float64)
        mean = np.ravel(X.mean(0))
        scatter = LinearOperator(
            (columns, columns), lambda v: X.T @ (X @ v) - rows * (mean @ v) * mean, dtype=float
        )
        return _leading(scatter, count) / (rows - 1)
    X = X.toarray() if scipy.sparse.issparse(X) else X
    scatter = sum(block.T @ block for block in _centred(X))
    if len(scatter) > max(LARGEST_EIGH, 20 * count):
        values = _leading(scatter, count)
    else:
        values = np.linalg.eigvalsh(scatter)[::-1][:count]
    if values[: rows - 1][-1] < SQUARABLE * values[0]:
        triangle = np.zeros((0, len(scatter)))
        for block in _centred(X):
            triangle = np.linalg.qr(np.concatenate([triangle, block]), mode="r")
        values = np.linalg.svd(triangle, compute_uv=False)[:count] ** 2
    values[rows - 1 :] = 0
    return values / (rows - 1)


def _leading(scatter, count):
    return np.sort(eigsh(scatter, count, tol=1e-10, return_eigenvectors=False))[::-1]


def _centred(X):
    """Blocks along the longer side. Taking off the first row keeps a large mean's rounding out."""
    if len(X) < X.shape[1]:
        wide = (block.astype(np.float64) - block[:, :1] for block in blocks(X.T))
        return (block - block.mean(1)[:, None] for block in wide)
    mean = sum((block.astype(np.float64) - X[0]).sum(0) for block in blocks(X)) / len(X)
    return (block.astype(np.float64) - X[0] - mean for block in blocks(X))
