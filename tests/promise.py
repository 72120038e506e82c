"""The accuracy promise, checked against a float64 SVD, and data to check it on."""

import itertools

import numpy as np
import scipy.linalg
import scipy.sparse

SOLVERS = ["auto", "full", "covariance_eigh", "arpack", "randomized"]
# With more entries than this, a fit may use the kernels and cheap arithmetic.
FAST = 2**20


def centred(X, weights=None, center=True, scale=False):
    """A float64 matrix A whose AᵀA is the covariance."""
    A = np.array(X.toarray() if scipy.sparse.issparse(X) else X, np.float64)
    weights = np.ones(len(A)) if weights is None else np.asarray(weights, float)
    # Column-major order makes NumPy add pairwise, which the reference needs.
    A, weights = np.asfortranarray(A[weights > 0]), weights[weights > 0]
    if center:
        A -= A[0].copy()
        for _ in range(2):
            A -= weights @ A / weights.sum()
    A *= np.sqrt(weights / (weights.sum() - 1))[:, None]
    if scale:
        norms = np.linalg.norm(A, axis=0)
        A /= np.where(norms > 0, norms, 1)
    return A


def true_variances(A):
    # Putting the large columns first keeps small variances' relative accuracy.
    A = A[:, np.argsort(-np.linalg.norm(A, axis=0))]
    return scipy.linalg.svd(A, compute_uv=False, lapack_driver="gesvd") ** 2


def assert_promise(pca, X, weights=None, once=False):
    """The table in docs/how-it-works.md, and what must hold of any fit. A stream is read `once`."""
    single = pca.components_.dtype == np.float32
    relative, residual, slack, depth = (
        (1e-4, 1e-3, 1e-6, 1e-10) if single else (1e-8, 1e-5, 1e-13, 1e-7 if once else 1e-14)
    )
    A = centred(X, weights, pca.center, pca.scale)
    axes, found = pca.components_.astype(float), pca.explained_variance_.astype(float)
    every = true_variances(A)
    truth = np.append(every, np.zeros(len(found)))[: len(found)]
    promised, top, note = truth > depth * every[0], every[0], str(pca.report_)

    np.testing.assert_allclose(found[promised], truth[promised], rtol=relative, err_msg=note)
    assert (found[~promised] <= 2 * depth * top).all(), note
    misses = np.linalg.norm((A @ axes.T).T @ A - found[:, None] * axes, axis=1)
    assert (misses <= residual * truth + slack * top)[promised].all(), note
    shares = (truth / (every.sum() or 1))[promised]
    np.testing.assert_allclose(pca.explained_variance_ratio_[promised], shares, rtol=2 * relative)
    identity = np.eye(len(axes))
    np.testing.assert_allclose(axes @ axes.T, identity, atol=1e-5 if single else 1e-11)
    assert pca.components_.flags.c_contiguous
    assert (np.diff(found) <= 0).all()


def cut_up(random, X):
    """Batches of uneven sizes, some of them empty or a single row."""
    rows = X.shape[0]
    cuts = np.sort([0, 1, rows, *random.integers(rows, size=random.integers(1, 12))])
    return [X[start:stop] for start, stop in itertools.pairwise(cuts)]


def counts(random, rows, columns):
    """Sparse, with a few kinds of row that each favour some columns."""
    rates = random.lognormal(-3.5, 1, (8, columns))[random.geometric(0.3, rows) % 8]
    return scipy.sparse.csr_array(random.poisson(rates).astype(float))


def with_spectrum(random, rows, columns, deviations):
    """Random data whose leading axes have about these deviations."""
    rotation = np.linalg.qr(random.standard_normal((columns, len(deviations))))[0]
    return random.standard_normal((rows, len(deviations))) * deviations @ rotation.T


def decaying(random, rows, columns):
    return with_spectrum(random, rows, columns, np.arange(1.0, min(rows, columns) + 1) ** -0.5)


def steep(random, rows, columns):
    deviations = np.logspace(0, -random.uniform(2, 8), min(rows, columns))
    return with_spectrum(random, rows, columns, deviations)


def flat(random, rows, columns):
    return random.standard_normal((rows, columns))


def low_rank(random, rows, columns):
    rank = random.integers(1, 6)
    return 1.0 * random.integers(-3, 4, (rows, rank)) @ random.integers(-3, 4, (rank, columns))


def repeated_rows(random, rows, columns):
    distinct = steep(random, random.integers(2, 2 * min(rows, columns) + 2), columns)
    return distinct[np.arange(rows) % len(distinct)]


def repeated_variances(random, rows, columns):
    scores = flat(random, rows, min(rows, columns))
    scores = np.linalg.qr(scores - scores.mean(0))[0]
    levels = 2.0 ** -(np.arange(scores.shape[1]) // random.integers(2, 30) % 8)
    return scores * levels @ np.linalg.qr(flat(random, columns, len(levels)))[0].T


def zeros_and_ones(random, rows, columns):
    return 1.0 * (random.random((rows, columns)) < np.logspace(-0.1, -3, columns))


def one_hot(random, rows, columns):
    return 1.0 * (random.integers(columns, size=(rows, 1)) == np.arange(columns))


def outliers(random, rows, columns):
    X = decaying(random, rows, columns)
    X[random.integers(rows, size=2)] *= 1e3
    X[random.integers(rows, size=3), random.integers(columns, size=3)] = 1e4
    return X


def heavy_tails(random, rows, columns):
    return random.standard_t(1.5, (rows, columns))


def drifting(random, rows, columns):
    return flat(random, rows, columns) + np.linspace(0, 10 ** random.uniform(1, 4), rows)[:, None]


def mixed_units(random, rows, columns):
    return decaying(random, rows, columns) * random.permutation(np.logspace(0, 6, columns))


def offset(random, rows, columns):
    return decaying(random, rows, columns) + 10 ** random.uniform(0, 4, columns)


def redundant_columns(random, rows, columns):
    X = decaying(random, rows, columns)
    X[:, random.random(columns) < 0.2] = 0.1
    X[:, -1] = X[:, 0]
    return X


KINDS = [
    decaying,
    steep,
    flat,
    low_rank,
    repeated_rows,
    repeated_variances,
    zeros_and_ones,
    one_hot,
    outliers,
    heavy_tails,
    drifting,
    mixed_units,
    offset,
    redundant_columns,
]
