"""The libraries that are compared. Each fit takes X and k, and returns the k variances."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec

import numpy as np
import scipy.sparse
import sklearn.decomposition

import gpupca

OPTIONAL = {"faiss": "faiss-cpu", "torch": "torch"}
# Beyond these a full eigensolver, an SVD or ARPACK takes minutes, and is not tried.
WIDEST_COVARIANCE, LARGEST_SVD, LARGEST_ARPACK = 4096, 3e10, 3e10
# Multiples of k, and iterations.
LOWRANK = [(1, 2), (2, 2), (2, 3), (2, 4), (2, 5), (2, 6), (3, 4), (2, 8), (3, 6), (3, 8), (4, 16)]


@dataclass(frozen=True)
class Contender:
    name: str
    fit: Callable


def ours(X, k):
    return gpupca.PCA(k, backend="cpu").fit(X).explained_variance_


def absent():
    return {name: "not installed" for module, name in OPTIONAL.items() if not find_spec(module)}


def on(X, k, found=None):
    """The peers, as `race` takes them."""
    found = peers(X, k) if found is None else found
    return [{each.name: partial(each.fit, X, k) for each in settings} for settings in found]


def peers(X, k):
    """For each peer that could fit X, its settings from the quickest on."""
    (rows, columns), sparse = X.shape, scipy.sparse.issparse(X)
    size, stored = min(rows, columns), X.nnz if sparse else X.size
    suits = {
        "auto": k < size or not sparse,
        "covariance_eigh": columns <= min(WIDEST_COVARIANCE, max(4 * rows, 500)),
        "arpack": k < size / 2 and stored * k <= LARGEST_ARPACK,
        "full": not sparse and (stored * size <= LARGEST_SVD or 4 * k > size),
    }
    found = [
        [Contender(f"scikit-learn {solver}", partial(_sklearn, solver))]
        for solver in suits
        if suits[solver]
    ]
    if find_spec("faiss") and size <= WIDEST_COVARIANCE and not sparse:
        found.insert(1, [Contender("faiss PCAMatrix", _faiss)])
    # It centres sparse data with a dense matrix of the same shape.
    if find_spec("torch") and not (sparse and rows * columns > 1e9) and (k < size / 2 or size < 64):
        found.append(
            [
                Contender(f"torch.pca_lowrank q={width}k+6 niter={n}", partial(_torch, width, n))
                for width, n in LOWRANK
            ]
        )
    return found


def warm_up():
    """So that no peer's time includes its imports."""
    X = np.random.default_rng(0).random((200, 20), np.float32)
    for settings in peers(X, 2):
        settings[0].fit(X, 2)


def _sklearn(solver, X, k):
    pca = sklearn.decomposition.PCA(k, svd_solver=solver, random_state=0)
    return pca.fit(X).explained_variance_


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
        single = X.dtype in (np.float32, np.float16)
        tensor = torch.from_numpy(X).to(torch.float32 if single else torch.float64)
    with torch.sparse.check_sparse_tensor_invariants(False):
        roots = torch.pca_lowrank(tensor, q=min(width * k + 6, *X.shape), niter=iterations)[1]
    return roots[:k].double().numpy() ** 2 / (X.shape[0] - 1)
