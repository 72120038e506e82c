"""Data that is not one array in memory: a stream, files, a file beyond a memory cap, and Dask."""

import json
import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import sklearn.decomposition

import gpupca

from . import measure
from .workloads import Workload, true_variances

STREAM, BATCH_ROWS = Workload("stream", 100_000, 256, 32, "float32", 25), 1280
EMBEDDINGS = Workload("embeddings", 200_000, 768, 64, "float32", 1.5)
CLUSTER, CHUNK_ROWS = Workload("dask", 1_000_000, 256, 32, "float32", 2), 50_000
SHARDS = 4


def stream(share, repeats):
    workload = STREAM.shortened(share)
    X, k = workload.data(), workload.components

    def feed(kind):
        pca = kind(k)
        for start in range(0, len(X), BATCH_ROWS):
            pca.partial_fit(X[start : start + BATCH_ROWS])
        return pca.explained_variance_

    calls = {
        "gpupca": partial(feed, partial(gpupca.PCA, backend="cpu")),
        "scikit-learn IncrementalPCA": partial(feed, sklearn.decomposition.IncrementalPCA),
    }
    print(f"\n{workload}, in batches of {BATCH_ROWS:,}")
    _race(workload, calls, true_variances(X, k), repeats)


def files(share, repeats):
    workload = EMBEDDINGS.shortened(share)
    X, fit = workload.data(), gpupca.PCA(workload.components, backend="cpu").fit
    print(f"\nfiles, in {SHARDS} cached shards; {workload}")
    for name, (library, write) in _WRITERS.items():
        if find_spec(library):
            with tempfile.TemporaryDirectory() as folder:
                for number, rows in enumerate(np.array_split(X, SHARDS)):
                    write(Path(folder, f"{number}.{name.split()[0]}"), rows)
                calls = [lambda: fit(gpupca.read(folder)), partial(fit, X)]
                read, held = measure.best_times(calls, repeats + 1)
            ratio = f"{read / held:.2f} of the time in memory (limit {workload.target:g})"
            print(f"  {name:<22}{read * 1e3:>9,.1f} ms: {ratio}")


def capped(share, repeats):
    """In a process whose address space, mapped files included, is a quarter of the larger file."""
    if sys.platform != "linux":
        return
    workload = replace(EMBEDDINGS, dtype="float16").shortened(share)
    X, command = workload.data(), [sys.executable, "-m", "benchmarks.capped"]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.npy")

        def run(copies, *cap):
            rows = np.lib.format.open_memmap(path, "w+", X.dtype, (copies * len(X), X.shape[1]))
            rows.reshape(copies, *X.shape)[:] = X
            rows.flush()
            arguments = map(str, [path, workload.components, repeats, *cap])
            return json.loads(subprocess.check_output([*command, *arguments]))

        cap = int(1.2 * run(1)["address space"])
        copies = int(np.ceil(4 * cap * min(share, 1) / X.nbytes / 10))
        print(f"\ncapped at {cap / 1e9:.2f} GB: one cached float16 file of {X.shape[1]} columns")
        truth, results = true_variances(X, workload.components) * (len(X) - 1), []
        for times in (copies, 10 * copies):
            results.append(result := run(times, cap))
            error = np.abs(result["variances"] / (truth * times / (times * len(X) - 1)) - 1).max()
            print(
                f"  {times * len(X):>12,} rows, {times * X.nbytes / 1e9:6.2f} GB: "
                f"{result['seconds']:6.2f} s, {result['resident'] / 1e6:,.0f} MB resident, "
                f"error {error:.0e}"
            )
    print(f"  ten times the rows: {results[1]['seconds'] / results[0]['seconds']:.1f}× the time")


def dask(share, repeats):
    if not find_spec("dask_ml"):
        print("\ndask: dask-ml is not installed")
        return
    import dask.array
    import dask_ml.decomposition
    import distributed

    workload = CLUSTER.shortened(share)
    X, k = workload.data(), workload.components
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        chunks = np.array_split(X, -(-len(X) // CHUNK_ROWS))
        held = zip(client.scatter(chunks), chunks, strict=True)
        array = dask.array.concatenate(
            [dask.array.from_delayed(future, chunk.shape, X.dtype) for future, chunk in held]
        )

        def theirs(solver, power=0):
            pca = dask_ml.decomposition.PCA(k, svd_solver=solver, iterated_power=power)
            return pca.fit(array).explained_variance_

        calls = {
            "gpupca": lambda: gpupca.PCA(k).fit(array).explained_variance_,
            "dask-ml full": partial(theirs, "full"),
            "dask-ml randomized, its default": partial(theirs, "randomized"),
            "dask-ml randomized, 4 iterations": partial(theirs, "randomized", 4),
        }
        print(f"\n{workload}, in {len(chunks)} chunks on 2 worker processes")
        _race(workload, calls, true_variances(X, k), min(repeats, 2))


def _race(workload, calls, truth, repeats):
    """Ours comes first. Its lead is over the fastest accurate peer or, without one, the fastest."""
    errors = [np.abs(call() / truth - 1).max() for call in calls.values()]
    rows = list(zip(calls, measure.best_times(list(calls.values()), repeats), errors, strict=True))
    for name, seconds, error in rows:
        note = "" if error <= workload.promise else "  inaccurate"
        print(f"  {name:<36}{seconds * 1e3:>9,.1f} ms{error:>10.0e}{note}")
    if errors[0] > workload.promise:
        raise SystemExit(f"gpupca missed its promise of {workload.promise:.0e}.")
    name, seconds, _ = min(rows[1:], key=lambda row: (row[2] > workload.promise, row[1]))
    print(f"  fit: {seconds / rows[0][1]:.2f}× {name} (target {workload.target:g}×)")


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
PARTS = {part.__name__: part for part in (stream, files, capped, dask)}
