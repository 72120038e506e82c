"""Torch's tensors against NumPy's arrays, one image's tokens, and the module from to_torch."""

from functools import partial

import ml_dtypes
import numpy as np

from gpupca import PCA

from ..race import race
from ..records import Case
from ..truth import variance_judge
from ..workloads import Workload, describe

TOKENS = Workload("tokens", 262_144, 384, 32, "float32", 1 / 1.1)
IMAGES = [Workload("one image", rows, 384, 3, "float32", 1) for rows in (256, 1369)]
BATCH_ROWS, IMAGE_ROWS = 8192, 256


def tensors(options):
    if not options.has("torch"):
        return
    workload, repeats = TOKENS.shortened(options.share), min(options.repeats, 3)
    X = workload.data()[: workload.rows // IMAGE_ROWS * IMAGE_ROWS or None]
    yield from _kinds(X, workload.components, repeats)
    for image in IMAGES:
        yield _one_image(image.data(), image.components, options.repeats)
    yield from _module(X, options.repeats)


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
        "(B, T, D) less its first token": (padded.numpy()[:, 1:], padded[:, 1:], -1),
    }

    def feed(new, data):
        pca, step = new(), BATCH_ROWS * len(data) // len(X)
        for start in range(0, len(data), step):
            pca.partial_fit(data[start : start + step])
        return pca.components_

    def calls(data, axis):
        new = partial(PCA, k, backend="cpu", feature_axis=axis)
        return {
            "fit": partial(new().fit, data),
            "partial_fit": partial(feed, new, data),
            "transform": partial(new().fit(data).transform, data),
        }

    for name, (array, tensor, axis) in kinds.items():
        theirs = calls(array, axis)
        for method, ours in calls(tensor, axis).items():
            case = Case(
                "tensors", f"{method}, {name}", describe(array.reshape(X.shape), k), TOKENS.target
            )
            yield race(case, ours, [{"gpupca on NumPy": theirs[method]}], repeats)


def _one_image(X, k, repeats):
    import torch

    tensor = torch.from_numpy(X)

    def lowrank(q, niter):
        return torch.pca_lowrank(tensor, q=q, niter=niter)[1].numpy() ** 2 / (len(X) - 1)

    torch.manual_seed(0)
    found = [
        {f"torch.pca_lowrank q={q} niter={n}": partial(lowrank, q, n) for n in range(2, 20)}
        for q in (8, 16, 32)
    ]
    case, pca = Case("tensors", f"{len(X):,} tokens", describe(X, k), 1), PCA(k, backend="cpu")
    judge = variance_judge(X, k)
    return race(case, lambda: pca.fit(tensor).explained_variance_, found, repeats, judge)


def _module(X, repeats):
    import torch

    class Plain(torch.nn.Module):
        def __init__(self, width):
            super().__init__()
            self.register_buffer("mean", torch.ones(X.shape[1]))
            self.linear = torch.nn.Linear(X.shape[1], width).requires_grad_(False)

        def forward(self, x):
            return self.linear(x - self.mean)

    for name, pca in [("k=64", PCA(64)), ("ZCA", PCA(whiten="zca"))]:
        module = pca.fit(X[:4096]).to_torch()
        for x in (torch.from_numpy(np.array(X[:rows])) for rows in (1, 4096)):
            case = Case("tensors", f"module, {name}, batch of {len(x):,}", "384 columns", 1)
            theirs = {"nn.Linear and a subtraction": partial(Plain(module.out_features), x)}
            yield race(case, partial(module, x), [theirs], repeats)
