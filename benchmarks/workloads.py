"""The matrices that are timed, and their true variances."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import LinearOperator, eigsh

BLOCK_ENTRIES = 2**23
NOISE_FLOOR = 1e-4
# Wider data has only this many directions above the floor, and they are only nearly orthogonal.
LARGEST_ROTATION = 2048
CLUSTERS = 200


@dataclass(frozen=True)
class Workload:
    name: str
    rows: int
    columns: int
    components: int
    dtype: str
    target: float
    """The fastest accurate peer's time over ours that we aim for."""
    fill: float | None = None
    """The share of entries that are stored, if the data is sparse."""

    def __str__(self):
        kind = self.dtype + (f", {self.fill:.1%} filled" if self.fill else "")
        return f"{self.name}: {self.rows:,} × {self.columns:,} {kind}, k={self.components}"

    @property
    def promise(self):
        """The relative error that a variance may have."""
        return 1e-8 if self.dtype == "float64" else 1e-4

    def shortened(self, share):
        return replace(self, rows=max(int(self.rows * share), self.components + 2))

    def data(self, order="C", decay=1.0):
        if self.fill:
            return self._counts(decay).asformat("csr" if order == "C" else "csc")
        return self._dense(order, decay)

    def _dense(self, order, decay):
        """A rotated spectrum λᵢ ∝ i^-decay over a noise floor, with means one deviation large."""
        random, rank = np.random.default_rng(0), min(self.columns, LARGEST_ROTATION)
        whole = rank == self.columns
        variances = np.arange(1.0, rank + 1) ** -decay + NOISE_FLOOR * whole
        if whole:
            rotation = np.linalg.qr(random.standard_normal((rank, rank)))[0]
        else:
            rotation = random.standard_normal((rank, self.columns), np.float32) / self.columns**0.5
        mixing = np.sqrt(variances, dtype=rotation.dtype)[:, None] * rotation
        deviation = np.sqrt(variances.sum() / self.columns + NOISE_FLOOR * (not whole))
        mean = random.standard_normal(self.columns) * deviation
        X = np.empty((self.rows, self.columns), self.dtype, order)
        for block in _blocks(X):
            values = random.standard_normal((len(block), rank), np.float32) @ mixing + mean
            if not whole:
                values += NOISE_FLOOR**0.5 * random.standard_normal(block.shape, np.float32)
            block[:] = values
        return X

    def _counts(self, decay):
        """Log counts, as of genes or words. Cluster i has rows ∝ i^-decay, and favourites."""
        random, shape = np.random.default_rng(0), (self.rows, self.columns)
        sizes = np.arange(1.0, CLUSTERS + 1) ** -decay
        clusters = random.choice(CLUSTERS, self.rows, p=sizes / sizes.sum())
        popularity, blocks = random.lognormal(0, 0.5, self.columns), []
        for count in np.bincount(clusters):
            rates = popularity * random.lognormal(0, 1, self.columns)
            rates /= rates.sum()
            draws = self.fill * self.columns
            for _ in range(10):  # Repeated draws of a column store one entry.
                draws *= self.fill / -np.expm1(-draws * rates).mean()
            rows = np.arange(count).repeat(random.poisson(draws, count))
            places = rows, random.choice(self.columns, len(rows), p=rates)
            ones = np.ones(len(rows), self.dtype)
            blocks.append(scipy.sparse.csr_matrix((ones, places), (count, shape[1])))
        X = scipy.sparse.vstack(blocks, "csr")[random.permutation(self.rows)]
        return X.log1p()


WORKLOADS = [
    Workload("narrow", 4_000_000, 16, 4, "float32", 2.5),
    Workload("tall", 1_000_000, 128, 16, "float32", 2.5),
    Workload("embeddings", 200_000, 768, 64, "float32", 2),
    Workload("cnn", 50_000, 2048, 128, "float32", 2),
    Workload("float64", 70_000, 784, 50, "float64", 1.5),
    Workload("float16", 200_000, 768, 64, "float16", 4),
    Workload("few-axes", 200_000, 1024, 3, "float32", 4),
    Workload("square", 8000, 8000, 32, "float32", 3.5),
    Workload("very-wide", 2000, 100_000, 20, "float32", 3.5),
    Workload("sparse", 100_000, 2000, 50, "float32", 4, fill=0.07),
    Workload("sparse-wide", 100_000, 50_000, 50, "float32", 2, fill=0.002),
]


def true_variances(X, count):
    """From the centred float64 scatter, which on these spectra equals an SVD's to 1e-13."""
    rows, columns = X.shape
    if scipy.sparse.issparse(X):
        X = X.astype(np.float64)
        mean = np.ravel(X.mean(0))
        scatter = LinearOperator(
            (columns, columns), lambda v: X.T @ (X @ v) - rows * (mean @ v) * mean, dtype=float
        )
    else:
        mean = sum(block.sum(0, np.float64) for block in _blocks(X)) / rows
        if rows < columns:
            centred = (block - block.mean(1, np.float64)[:, None] for block in _blocks(X.T))
        else:
            centred = (block - mean for block in _blocks(X))
        scatter = sum(block.T @ block for block in centred)
        if len(scatter) <= LARGEST_ROTATION:
            return np.linalg.eigvalsh(scatter)[::-1][:count] / (rows - 1)
    values = eigsh(scatter, count, tol=1e-10, return_eigenvectors=False)
    return np.sort(values)[::-1] / (rows - 1)


def _blocks(X):
    return np.array_split(X, -(-X.size // BLOCK_ENTRIES))
