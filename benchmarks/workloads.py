"""The matrices that are timed."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse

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

    def shortened(self, share):
        return replace(self, rows=max(int(self.rows * share), min(self.rows, self.components + 2)))

    def data(self, order="C", decay=1.0, floor=NOISE_FLOOR):
        if self.fill:
            return self._counts(decay).asformat("csr" if order == "C" else "csc")
        return self._dense(order, decay, floor)

    def _dense(self, order, decay, floor):
        """A rotated spectrum λᵢ ∝ i^-decay over a noise floor, with means one deviation large."""
        random, whole = np.random.default_rng(0), self.columns <= LARGEST_ROTATION
        rank = self.columns if whole else min(LARGEST_ROTATION, 2 * self.rows)
        variances = np.arange(1.0, rank + 1) ** -decay + floor * whole
        if whole:
            rotation = np.linalg.qr(random.standard_normal((rank, rank)))[0]
        else:
            rotation = random.standard_normal((rank, self.columns), np.float32) / self.columns**0.5
        mixing = np.sqrt(variances, dtype=rotation.dtype)[:, None] * rotation
        mixing = mixing if self.dtype == "float64" else mixing.astype(np.float32, copy=False)
        deviation = np.sqrt(variances.sum() / self.columns + floor * (not whole))
        mean = random.standard_normal(self.columns) * deviation
        X = np.empty((self.rows, self.columns), self.dtype, order)
        for block in blocks(X):
            values = random.standard_normal((len(block), rank), np.float32) @ mixing + mean
            if not whole:
                values += floor**0.5 * random.standard_normal(block.shape, np.float32)
            pixels = self.dtype == "uint8"
            block[:] = (128 + 25 / deviation * values).clip(0, 255) if pixels else values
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


def blocks(X):
    return np.array_split(X, min(len(X), -(-X.size // BLOCK_ENTRIES)))


def describe(X, k):
    kind = X.dtype.name
    if scipy.sparse.issparse(X):
        kind += f", {X.nnz / (X.shape[0] * X.shape[1]):.1%} filled"
    elif X.flags.f_contiguous and not X.flags.c_contiguous:
        kind += ", Fortran order"
    return f"{X.shape[0]:,} × {X.shape[1]:,} {kind}, k={k}"


def size_of(X):
    return X.data.nbytes + X.indices.nbytes if scipy.sparse.issparse(X) else X.nbytes
