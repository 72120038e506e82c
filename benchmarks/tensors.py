"""Torch's tensors against NumPy's arrays, one image's tokens, and the module from to_torch."""

import statistics
from functools import partial
from importlib.util import find_spec

import ml_dtypes
import numpy as np

from gpupca import PCA

from . import measure
from .workloads import Workload, true_variances

TOKENS = Workload("tokens", 262_144, 384, 32, "float32", 1.1)
IMAGES = [Workload("one image", rows, 384, 3, "float32", 1) for rows in (256, 1369)]
BATCH_ROWS, IMAGE_ROWS, SMALL_CALLS = 8192, 256, 50


def compare(share, repeats):
    if not find_spec("torch"):
        return
    workload = TOKENS.shortened(share)
    X = workload.data()[: workload.rows // IMAGE_ROWS * IMAGE_ROWS or None]
    print(f"\n{workload}; time as a multiple of that on a NumPy table (limit 1.1 for tables)")
    _kinds(X, workload.components, repeats)
    for image in IMAGES:
        _one_image(image, repeats)
    _module(X, repeats)


def _kinds(X, k, repeats):
    import torch

    table, halves = torch.from_numpy(X), X.astype(ml_dtypes.bfloat16)
    tokens = table.reshape(-1, min(IMAGE_ROWS, len(X)), X.shape[1])
    padded = torch.cat([tokens[:, :1], tokens], 1)
    kinds = {
        "float32": (X, table, None),
        "bfloat16": (halves, table.bfloat16(), None),
        "needing gradients": (X, table.detach().requires_grad_(), None),
        "(B, T, D)": (X, tokens, -1),
        "(B, T, D) without its first token": (X, padded[:, 1:], -1),
        "(N, C, H × W)": (X, tokens.transpose(1, 2).contiguous(), 1),
    }

    def feed(pca, data):
        step = BATCH_ROWS * len(data) // len(X)
        for start in range(0, len(data), step):
            pca.partial_fit(data[start : start + step])
        return pca.components_

    for name, (array, tensor, axis) in kinds.items():
        pairs = [
            (array, partial(PCA, k, backend="cpu")),
            (tensor, partial(PCA, k, backend="cpu", feature_axis=axis)),
        ]
        calls = {
            "fit": [partial(new().fit, data) for data, new in pairs],
            "partial_fit": [lambda data=data, new=new: feed(new(), data) for data, new in pairs],
            "transform": [partial(new().fit(data).transform, data) for data, new in pairs],
        }
        times = {call: measure.best_times(both, repeats) for call, both in calls.items()}
        print(f"  {name}: " + ", ".join(f"{call} {b / a:.2f}" for call, (a, b) in times.items()))


def _one_image(workload, repeats):
    import torch

    X, k = workload.data(), workload.components
    tensor, truth = torch.from_numpy(X), true_variances(X, k) * (len(X) - 1)

    def error(settings):
        roots = (torch.pca_lowrank(tensor, **settings)[1][:k].numpy() for _ in range(9))
        return statistics.median(np.abs(each**2 / truth - 1).max() for each in roots)

    torch.manual_seed(0)
    tried = [{}]
    for q in (8, 12, 16, 24, 32):
        rising = ({"q": q, "niter": niter} for niter in range(1, 50))
        tried.append(next(each for each in rising if error(each) <= workload.promise))
    calls = [partial(PCA(k, backend="cpu").fit, tensor)]
    calls += [partial(torch.pca_lowrank, tensor, **settings) for settings in tried]
    ours, default, *tuned = measure.best_times([_many(call) for call in calls], repeats)
    print(f"\n{workload}: {1000 * ours / SMALL_CALLS:.2f} ms")
    print(f"  {default / ours:.2f}× torch.pca_lowrank's defaults, which are {error({}):.0e} off")
    print(
        f"  {min(tuned) / ours:.2f}× its quickest accurate {tried[1 + np.argmin(tuned)]}; target 1×"
    )


def _module(X, repeats):
    import torch

    class Plain(torch.nn.Module):
        def __init__(self, width):
            super().__init__()
            self.register_buffer("mean", torch.ones(X.shape[1]))
            self.linear = torch.nn.Linear(X.shape[1], width)

        def forward(self, x):
            return self.linear(x - self.mean)

    print("\nto_torch, against nn.Linear after a subtraction (target 1×)")
    for name, pca in [("64 components", PCA(64)), ("ZCA", PCA(whiten="zca"))]:
        module, leads = pca.fit(X[:4096]).to_torch(), []
        for rows in (1, 64, 4096):
            x, both = torch.from_numpy(X[:rows]), (module, Plain(module.out_features))
            with torch.no_grad():
                calls = [
                    _many(partial(each, x), 40 if rows == 1 else 1 + 640 // rows) for each in both
                ]
                ours, theirs = measure.best_times(calls, repeats)
            leads.append(f"{theirs / ours:.2f}× on {rows:,}")
        print(f"  {name}: {', '.join(leads)} rows")


def _many(call, factor=1):
    def repeat():
        for _ in range(factor * SMALL_CALLS):
            call()

    return repeat
