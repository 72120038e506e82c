"""The GPU libraries that are compared. Each fit takes a CuPy X and k, and returns k variances."""

from functools import partial
from importlib.util import find_spec

import cupy
import numpy as np

from ..peers import Contender

# cuSOLVER's full eigensolver takes minutes, or fails, beyond about this size.
LARGEST_EIGH = 10_000


def peers(shape):
    """For each installed peer that can do this shape, its settings from the quickest on."""
    direct, found = min(shape) <= LARGEST_EIGH, []
    if direct:
        found.append([Contender("plain CuPy", plain_cupy)])
    if find_spec("torch"):
        if direct:
            found.append([Contender("plain torch", _plain_torch)])
        settings = [(2, 2), (3, 4), (3, 8), (4, 16)]
        found.append(
            [
                Contender(f"torch.pca_lowrank q={width}k+6 niter={n}", partial(_lowrank, width, n))
                for width, n in settings
            ]
        )
        solver = "covariance_eigh" if shape[1] <= LARGEST_EIGH else "randomized"
        found.append([Contender(f"scikit-learn array API {solver}", partial(_sklearn, solver))])
    if find_spec("cuml") and shape[1] <= LARGEST_EIGH:
        found.append([Contender("cuML", _cuml)])
    return found


def _scatter(centred):
    return centred.T @ centred if len(centred) >= centred.shape[1] else centred @ centred.T


def plain_cupy(X, k):
    X = X.astype(np.float32, copy=False)
    return cupy.linalg.eigh(_scatter(X - X.mean(0)))[0].get()[::-1][:k] / (len(X) - 1)


def centred_svds(X, k):
    from cupyx.scipy.sparse import linalg

    mean = X.T @ cupy.full(X.shape[0], 1 / X.shape[0], X.dtype)
    centred = linalg.LinearOperator(
        X.shape,
        matvec=lambda v: X @ v.ravel() - mean @ v.ravel(),
        rmatvec=lambda u: X.T @ u.ravel() - mean * u.sum(),
        dtype=X.dtype,
    )
    roots = linalg.svds(centred, k, return_singular_vectors=False)
    return np.sort(roots.get())[::-1] ** 2 / (X.shape[0] - 1)


def _tensor(X):
    import torch

    return torch.from_dlpack(X).float()


def _plain_torch(X, k):
    import torch

    X = _tensor(X)
    return torch.linalg.eigh(_scatter(X - X.mean(0)))[0].cpu().numpy()[::-1][:k] / (len(X) - 1)


def _lowrank(width, iterations, X, k):
    import torch

    roots = torch.pca_lowrank(_tensor(X), q=min(width * k + 6, *X.shape), niter=iterations)[1]
    return roots[:k].cpu().numpy() ** 2 / (len(X) - 1)


def _sklearn(solver, X, k):
    import sklearn.decomposition

    pca = sklearn.decomposition.PCA(k, svd_solver=solver, power_iteration_normalizer="QR")
    with sklearn.config_context(array_api_dispatch=True):
        return pca.fit(_tensor(X)).explained_variance_.cpu().numpy()


def _cuml(X, k):
    import cuml

    cupy.cuda.set_allocator(cupy.get_default_memory_pool().malloc)  # The import takes CuPy's over.
    pca = cuml.PCA(n_components=k, output_type="numpy")
    return pca.fit(X.astype(np.float32, copy=False)).explained_variance_
