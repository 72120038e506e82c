"""Each training process fits its share of the data, and all end up with the same exact PCA."""

import functools
import tempfile
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
from sklearn.datasets import load_digits
from torch.utils.data import DataLoader

from gpupca import PCA

PROCESSES = 2


def train(rank, meeting_place):
    dist.init_process_group("gloo", init_method=meeting_place, rank=rank, world_size=PROCESSES)
    X = torch.from_numpy(load_digits().data)
    # DistributedSampler would repeat a few rows to make the shares equal.
    own = PCA(16).fit(DataLoader(X[rank::PROCESSES], batch_size=128))

    fits = [None] * PROCESSES
    dist.all_gather_object(fits, own)
    pca = functools.reduce(PCA.merge, fits)

    if rank == 0:
        same = np.allclose(pca.components_, PCA(16).fit(X).components_)
        print(f"{PROCESSES} processes saw {pca.n_samples_} rows;", end=" ")
        print(f"the merged fit equals one fit to them all: {same}")
    dist.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(train, [Path(folder, "meeting").as_uri()], PROCESSES)
