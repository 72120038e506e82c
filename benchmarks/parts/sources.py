"""Data that is not one array in memory: a stream, files, a file beyond a memory cap, and Dask."""

import json
import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import sklearn.decomposition

import gpupca

from ..race import race
from ..records import Case, Entry, short
from ..truth import true_variances, variance_judge
from ..workloads import Workload, describe

STREAM, BATCH_ROWS = Workload("stream", 100_000, 256, 32, "float32", 25), 1280
EMBEDDINGS = Workload("embeddings", 200_000, 768, 64, "float32", 1.5)
CLUSTER, CHUNK_ROWS = Workload("dask", 1_000_000, 256, 32, "float32", 2), 50_000
SHARDS = 4


def stream(options):
    X, k = STREAM.shortened(options.share).data(), STREAM.components

    def feed(kind):
        pca = kind(k)
        for start in range(0, len(X), BATCH_ROWS):
            pca.partial_fit(X[start : start + BATCH_ROWS])
        return pca.explained_variance_

    ours = partial(feed, partial(gpupca.PCA, backend="cpu"))
    theirs = {"scikit-learn IncrementalPCA": partial(feed, sklearn.decomposition.IncrementalPCA)}
    case = Case("fit", "stream", f"{describe(X, k)}, in batches of {BATCH_ROWS:,}", STREAM.target)
    yield race(case, ours, [theirs], options.repeats, variance_judge(X, k))


def files(options):
    X, k = EMBEDDINGS.shortened(options.share).data(), EMBEDDINGS.components
    fit, what = gpupca.PCA(k, backend="cpu").fit, f"{describe(X, k)}, in {SHARDS} cached shards"
    for name, (library, write) in _WRITERS.items():
        if options.has(library):
            with tempfile.TemporaryDirectory() as folder:
                for number, rows in enumerate(np.array_split(X, SHARDS)):
                    write(Path(folder, f"{number}.{name.split()[0]}"), rows)
                case, held = Case("files", name, what, 1 / 1.5), {"in memory": partial(fit, X)}
                yield race(case, lambda: fit(gpupca.read(folder)), [held], options.repeats)


def capped(options):
    """In a process whose address space, mapped files included, is a quarter of the larger file."""
    if sys.platform != "linux":
        options.absent["the memory cap"] = "it needs Linux"
        return
    X, k = replace(EMBEDDINGS, dtype="float16").shortened(options.share).data(), 64
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.npy")

        def run(copies, *cap):
            rows = np.lib.format.open_memmap(path, "w+", X.dtype, (copies * len(X), X.shape[1]))
            rows.reshape(copies, *X.shape)[:] = X
            rows.flush()
            command = [sys.executable, "-m", "benchmarks.capped", path, k, options.repeats, *cap]
            return json.loads(subprocess.check_output(list(map(str, command))))

        cap = int(1.2 * run(1)["address space"])
        least = int(np.ceil(4 * cap * min(options.share, 1) / X.nbytes / 10))
        scatter = true_variances(X, k) * (len(X) - 1)
        for copies in (least, 10 * least):
            found, rows = run(copies, cap), copies * len(X)
            error = short(np.abs(found["variances"] / (scatter * copies / (rows - 1)) - 1).max())
            times = [short(seconds) for seconds in found["times"]]
            entry = Entry("gpupca", "ours", times, error, error <= 1e-4, found["resident"])
            what = f"{rows:,} × {X.shape[1]} float16, k={k}, in a cap of {cap / 1e9:.2f} GB"
            yield Case("capped", f"{copies * X.nbytes / 1e9:.2f} GB file", what, None, [entry])


def dask(options):
    if not options.has("dask_ml"):
        return
    import dask.array
    import dask_ml.decomposition
    import distributed

    X, k = CLUSTER.shortened(options.share).data(), CLUSTER.components
    settings = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.LocalCluster(**settings) as cluster, distributed.Client(cluster) as client:
        chunks = np.array_split(X, -(-len(X) // CHUNK_ROWS))
        held = zip(client.scatter(chunks), chunks, strict=True)
        array = dask.array.concatenate(
            [dask.array.from_delayed(future, chunk.shape, X.dtype) for future, chunk in held]
        )

        def fit(kind, **solver):
            return kind(k, **solver).fit(array).explained_variance_

        theirs = partial(fit, dask_ml.decomposition.PCA)
        randomized = partial(theirs, svd_solver="randomized")
        found = [
            {"dask-ml full": partial(theirs, svd_solver="full")},
            {
                f"dask-ml randomized, {n} iterations": partial(randomized, iterated_power=n)
                for n in (0, 4)
            },
        ]
        what = f"{describe(X, k)}, in {len(chunks)} chunks on 2 worker processes"
        case, repeats = Case("dask", "dask", what, CLUSTER.target), min(options.repeats, 2)
        yield race(case, partial(fit, gpupca.PCA), found, repeats, variance_judge(X, k))


def _safetensors(path, rows):
    import safetensors.numpy

    safetensors.numpy.save_file({"rows": rows}, path)


def _hdf5(path, rows, **options):
    import h5py

    with h5py.File(path, "w") as file:
        file.create_dataset("rows", data=rows, **options)


def _parquet(path, rows, lists):
    import pyarrow.parquet

    if lists:
        columns = {"vector": pyarrow.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])}
    else:
        columns = {f"x{at}": column for at, column in enumerate(rows.T)}
    pyarrow.parquet.write_table(pyarrow.table(columns), path)


_WRITERS = {
    "npy": ("numpy", np.save),
    "safetensors": ("safetensors", _safetensors),
    "h5": ("h5py", _hdf5),
    "h5 in chunks": ("h5py", partial(_hdf5, chunks=True)),
    "parquet of lists": ("pyarrow", partial(_parquet, lists=True)),
    "parquet of columns": ("pyarrow", partial(_parquet, lists=False)),
}
