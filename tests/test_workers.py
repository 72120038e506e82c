"""In DataLoader workers, forked or spawned, and in several training processes."""

import sys

import pytest

from .processes import run_python

LOADER = """
import sys
import numpy as np, torch
from gpupca import PCA
from gpupca.backends import threads

class Chunks(torch.utils.data.Dataset):
    def __init__(self, X, pca):
        self.X, self.pca, self.module = X, pca, pca.to_torch()
        self.unsolved = PCA(3).partial_fit(X[0, :100])
    def __len__(self):
        return len(self.X)
    def __getitem__(self, at):
        x = self.X[at]
        own = PCA(3).fit(x).explained_variance_
        return self.pca.transform(x), self.module(x), self.unsolved.transform(x), own

def threads_in_worker(batch):
    return batch, threads.allowed()

if __name__ == "__main__":
    X = torch.randn(4, 30_000, 40, generator=torch.manual_seed(0)) * torch.arange(40) + 50
    pca = PCA(3).fit(list(X))  # This starts the parent's threads before any fork.
    pca.transform(X[0])
    chunks = Chunks(X, pca)
    loader = torch.utils.data.DataLoader(
        chunks, None, num_workers=2, collate_fn=threads_in_worker, timeout=300,
        multiprocessing_context=sys.argv[1],
    )
    results = list(loader)
    for at, (found, allowed) in enumerate(results):
        assert allowed == 1
        for ours, expected in zip(found, chunks[at], strict=True):
            np.testing.assert_allclose(ours, expected, rtol=1e-4, atol=1e-3)
    print(len(results))
"""


@pytest.mark.parametrize("start", ["fork", "forkserver", "spawn"])
def test_data_loader_workers(start, tmp_path):
    (tmp_path / "loading.py").write_text(LOADER)
    assert run_python(str(tmp_path / "loading.py"), start) == "4\n"


def test_training_processes_merge_their_fits():
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    printed = run_python("examples/merge_across_processes.py", GLOO_SOCKET_IFNAME=loopback)
    assert printed == "2 processes saw 1797 rows; the merged fit equals one fit to them all: True\n"
