"""The matrices that are timed, and their true variances."""

from dataclasses import dataclass, replace

import numpy as np

BLOCK_ENTRIES = 2**23


@dataclass(frozen=True)
class Workload:
    name: str
    rows: int
    columns: int
    components: int
    dtype: str
    target: float
    """The fastest accurate peer's time over ours that we aim for."""

    def __str__(self):
        return f"{self.name}: {self.rows:,} × {self.columns:,} {self.dtype}, k={self.components}"

    @property
    def promise(self):
        """The relative error that a variance may have."""
        return 1e-8 if self.dtype == "float64" else 1e-4

    def shortened(self, share):
        return replace(self, rows=max(int(self.rows * share), self.components + 2))

    def data(self, order="C", decay=1.0):
        """A rotated spectrum λᵢ ∝ i^-decay over a noise floor, with means one deviation large."""
        random = np.random.default_rng(0)
        variances = np.arange(1.0, self.columns + 1) ** -decay + 1e-4
        rotation = np.linalg.qr(random.standard_normal((self.columns, self.columns)))[0]
        mixing = np.sqrt(variances)[:, None] * rotation
        mean = random.standard_normal(self.columns) * np.sqrt(variances.mean())
        X = np.empty((self.rows, self.columns), self.dtype, order)
        for block in _blocks(X):
            block[:] = random.standard_normal(block.shape, np.float32) @ mixing + mean
        return X


WORKLOADS = [
    Workload("narrow", 4_000_000, 16, 4, "float32", 2.5),
    Workload("tall", 1_000_000, 128, 16, "float32", 2.5),
    Workload("embeddings", 200_000, 768, 64, "float32", 2),
    Workload("cnn", 50_000, 2048, 128, "float32", 2),
    Workload("float64", 70_000, 784, 50, "float64", 1.5),
    Workload("float16", 200_000, 768, 64, "float16", 4),
]


def true_variances(X, count):
    """From the centred float64 covariance, which on these spectra equals an SVD's to 1e-13."""
    mean = sum(block.sum(0, np.float64) for block in _blocks(X)) / len(X)
    centred = (block - mean for block in _blocks(X))
    scatter = sum(block.T @ block for block in centred)
    return np.linalg.eigvalsh(scatter)[::-1][:count] / (len(X) - 1)


def _blocks(X):
    return np.array_split(X, -(-X.size // BLOCK_ENTRIES))
