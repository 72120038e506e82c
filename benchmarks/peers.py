"""The libraries that are compared. Each fit takes X and k, and returns the k variances."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec

import numpy as np
import scipy.sparse
import sklearn.decomposition

import gpupca

OPTIONAL = ("faiss", "torch")
# Beyond this many columns a full eigensolver or SVD takes minutes, and is not tried.
WIDEST_COVARIANCE = 4096


@dataclass(frozen=True)
class Contender:
    name: str
    fit: Callable


def ours():
    return Contender("gpupca", lambda X, k: gpupca.PCA(k, backend="cpu").fit(X).explained_variance_)


def absent():
    return [name for name in OPTIONAL if find_spec(name) is None]


def peers(workload):
    """For each peer that could do this workload, its settings from the quickest on."""
    solvers, squares = ["auto", "arpack"], workload.columns <= WIDEST_COVARIANCE
    if squares:
        solvers.insert(1, "covariance_eigh")
    if squares and not workload.fill:
        solvers.append("full")
    found = [[Contender(f"scikit-learn {name}", partial(_sklearn, name))] for name in solvers]
    if (
        "faiss" not in absent()
        and min(workload.rows, workload.columns) <= WIDEST_COVARIANCE
        and not workload.fill
    ):
        found.insert(2, [Contender("faiss PCAMatrix", _faiss)])
    # It centres sparse data with a dense matrix of the same shape.
    if "torch" not in absent() and not (workload.fill and workload.rows * workload.columns > 1e9):
        found.append(
            [
                Contender(f"torch.pca_lowrank q={width}k+6 niter={n}", partial(_torch, width, n))
                for width, n in [
                    (1, 2),
                    (2, 2),
                    (2, 4),
                    (2, 5),
                    (2, 6),
                    (3, 4),
                    (2, 8),
                    (3, 6),
                    (3, 8),
                    (4, 16),
                ]
            ]
        )
    return found


def _sklearn(solver, X, k):
    return (
        sklearn.decomposition.PCA(k, svd_solver=solver, random_state=0).fit(X).explained_variance_
    )


def _faiss(X, k):
    import faiss

    pca = faiss.PCAMatrix(X.shape[1], k)
    pca.max_points_per_d = len(X)  # By default it fits a sample of the rows.
    pca.train(np.ascontiguousarray(X, np.float32))
    return faiss.vector_to_array(pca.eigenvalues)[:k].astype(np.float64) / (len(X) - 1)


def _torch(width, iterations, X, k):
    import torch

    torch.manual_seed(0)
    if scipy.sparse.issparse(X):
        entries = X.tocoo()
        places = np.stack([entries.row, entries.col])
        tensor = torch.sparse_coo_tensor(places, entries.data, X.shape, check_invariants=False)
    else:
        tensor = torch.from_numpy(X).to(torch.float64 if X.dtype == np.float64 else torch.float32)
    with torch.sparse.check_sparse_tensor_invariants(False):
        roots = torch.pca_lowrank(tensor, q=min(width * k + 6, *X.shape), niter=iterations)[1]
    return roots[:k].double().numpy() ** 2 / (X.shape[0] - 1)
