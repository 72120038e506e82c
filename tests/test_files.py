"""gpupca.read, and arrays that stay on disk."""

import pickle
import sys
import threading

import h5py
import ml_dtypes
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import safetensors.numpy
import zarr
from numpy.testing import assert_allclose, assert_array_equal

from gpupca import PCA, IncrementalPCA, memory, passes, read
from gpupca.sources import stored

from .processes import run_python
from .promise import FAST, assert_promise, decaying

pytestmark = pytest.mark.usefixtures("short_runs")


def hdf5(**options):
    def write(path, X):
        with h5py.File(path, "w", userblock_size=512) as file:
            file.create_dataset("group/rows", data=X, **options)
            file["labels"] = np.arange(len(X))

    return write


def lists(kind):
    def write(path, X):
        column = pa.FixedSizeListArray.from_arrays(X.ravel(), X.shape[1]).cast(kind(X.shape[1]))
        table = pa.table({"label": np.arange(len(X)), "text": ["a"] * len(X), "vector": column})
        pq.write_table(table, path, row_group_size=1000)

    return write


def tensors(dtype):
    return lambda path, X: safetensors.numpy.save_file({"a": X[0], "rows": X.astype(dtype)}, path)


WRITERS = {
    "rows.npy": np.save,
    "fortran.npy": lambda path, X: np.save(path, np.asfortranarray(X)),
    "big-endian.npy": lambda path, X: np.save(path, X.astype(">f4")),
    "half.npy": lambda path, X: np.save(path, X.astype("f2")),
    "single.safetensors": tensors("f4"),
    "brain.safetensors": tensors(ml_dtypes.bfloat16),
    "contiguous.h5": hdf5(),
    "compressed.hdf5": hdf5(compression="lzf"),
    "plain.parquet": lambda path, X: (
        pd.DataFrame(X, np.arange(len(X)) ** 2).add_prefix("x").to_parquet(path)
    ),
    "list.parquet": lists(lambda width: pa.list_(pa.float32())),
    "large.parquet": lists(lambda width: pa.large_list(pa.float32())),
    "fixed.pq": lists(lambda width: pa.list_(pa.float32(), width)),
}


@pytest.fixture
def X(random):
    """Whole numbers, which every dtype holds exactly."""
    return np.round(decaying(random, FAST // 40 + 500, 40) * 30 + 20).astype("f4")


def sharded(folder, name, X, cuts=(7, 15_000)):
    for number, part in enumerate(np.split(X, cuts), 9):
        WRITERS[name](folder / f"{number}-{name}", part)
    return folder


@pytest.mark.parametrize("name", WRITERS)
def test_formats(name, X, tmp_path):
    shards = read(sharded(tmp_path, name, X))
    assert shards.shape == X.shape
    assert_array_equal(np.concatenate(list(shards)).astype("f4"), X)
    pca = PCA(4)
    scores = pca.fit_transform(shards)
    assert_promise(pca, X)
    assert scores.dtype == np.float32
    assert_allclose(scores, (X - X.mean(0, "f8")) @ pca.components_.T, atol=1e-3)
    assert_array_equal(np.concatenate(list(pca.transform_batches(shards))), scores)
    assert pickle.loads(pickle.dumps(shards)).shape == X.shape


def test_each_backend_and_solver(X, backend, solver, tmp_path, random):
    weights = random.integers(3, size=len(X)) * (np.arange(len(X)) > 3000)
    X[weights == 0] = np.nan
    shards = read(sharded(tmp_path, "rows.npy", X))
    pca = PCA(4, scale=True, backend=backend, svd_solver=solver).fit(shards, sample_weight=weights)
    assert_promise(pca, X, weights)
    assert_promise(IncrementalPCA(3, backend=backend).fit(shards, None, weights), X, weights)


@pytest.mark.parametrize("kind", ["h5py", "zarr", "memmap"])
@pytest.mark.parametrize("wide", [False, True])
def test_open_arrays(kind, wide, X, tmp_path, monkeypatch):
    X = np.ascontiguousarray(X.T) if wide else X
    with h5py.File(tmp_path / "a.h5", "w") as file:
        if kind == "h5py":
            array = file.create_dataset("rows", data=X, chunks=(9, 30))
        elif kind == "zarr":
            array = zarr.create_array(
                tmp_path / "a.zarr", data=X, chunks=(30, 9000) if wide else (9000, 30)
            )
        else:
            np.save(tmp_path / "a.npy", X)
            array = np.load(tmp_path / "a.npy", mmap_mode="r")
            monkeypatch.setattr(stored, "LARGE_MEMMAP", 0)
        pca = PCA(3).fit(array)
        assert_promise(pca, X)
        assert_allclose(pca.transform(array), pca.transform(X), atol=1e-2)


def test_shards_of_different_formats_and_dtypes(X, tmp_path):
    np.save(tmp_path / "a.npy", X[:20_000])
    np.save(tmp_path / "b.npy", X[:0])
    WRITERS["compressed.hdf5"](tmp_path / "c.h5", X[20_000:].astype("i2"))
    pca = PCA(3).fit(read(tmp_path))
    assert pca.components_.dtype == np.float64
    assert_promise(pca, X)


def test_paths(tmp_path):
    (tmp_path / "year=1").mkdir()
    for name in ("s10.npy", "s9.npy", "year=1/s.npy", "_partial.npy", "[odd].npy"):
        np.save(tmp_path / name, np.eye(2))
    (tmp_path / "README.md").touch()

    def names(paths):
        return [path.name for path in read(paths).paths]

    assert names(tmp_path) == ["[odd].npy", "s9.npy", "s10.npy", "s.npy"]
    assert names(f"{tmp_path}/s*.npy") == ["s9.npy", "s10.npy"]
    assert names([tmp_path / "s10.npy", tmp_path / "[odd].npy"]) == ["s10.npy", "[odd].npy"]
    assert names(f"{tmp_path}/year=*") == ["s.npy"]
    (tmp_path / "linked").mkdir()
    for name in ("latest", "same"):
        (tmp_path / "linked" / name).symlink_to(tmp_path / "year=1")
    assert names(tmp_path / "linked") == ["s.npy"]
    with pytest.raises(FileNotFoundError, match="missing"):
        read([tmp_path, tmp_path / "missing*"])
    with pytest.raises(ValueError, match=r"README.md is not one of \.npy"):
        read(tmp_path / "README.md")
    for paths in (tmp_path, ["a.npy", "b.npy"]):
        with pytest.raises(TypeError, match=r"gpupca\.read"):
            PCA().fit(paths)


@pytest.mark.parametrize("name", WRITERS)
class TestBadShards:
    def test_cut_short(self, name, X, tmp_path):
        path = sharded(tmp_path, name, X[:99], [50]) / f"10-{name}"
        for share in (0.9, 0.01, 0):
            path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
            with pytest.raises(ValueError, match=f"10-{name} cannot be read"):
                read(tmp_path)

    def test_other_width(self, name, X, tmp_path):
        WRITERS[name](sharded(tmp_path, name, X[:99], [50]) / f"10-{name}", X[:9, :7])
        with pytest.raises(ValueError, match=f"10-{name} (has 7 columns|differs)"):
            read(tmp_path)

    def test_nan(self, name, X, tmp_path):
        pca = PCA(2).fit(read(sharded(tmp_path, name, X)))
        X[24_000, 5] = np.nan
        for method in (pca.fit, pca.transform, PCA(2).partial_fit):
            with pytest.raises(ValueError, match=f"11-{name} contains NaN at row 9000, column 5"):
                method(read(sharded(tmp_path, name, X)))


def test_a_shard_that_is_damaged_or_changes_later(X, tmp_path):
    for name in ("rows.npy", "list.parquet", "compressed.hdf5"):
        WRITERS[name](tmp_path / name, X)
        shards = read(tmp_path / name)
        WRITERS[name](tmp_path / name, X[:-9])
        with pytest.raises(ValueError, match=f"{name} cannot be read"):
            PCA(2).fit(shards)
    assert not [thread for thread in threading.enumerate() if "reader" in thread.name]


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.ones(3), "Expected 2D"),
        (np.ones((2, 2), complex), "Complex"),
        (np.array([["a"]]), "numbers"),
    ],
)
def test_arrays_that_are_not_tables_of_numbers(array, message, tmp_path):
    np.save(tmp_path / "bad.npy", array)
    with pytest.raises(ValueError, match=f"bad.npy.*{message}"):
        read(tmp_path)


def test_a_key_chooses_among_arrays(tmp_path):
    arrays = {"train": np.eye(3), "test": np.eye(2)}
    safetensors.numpy.save_file(arrays, tmp_path / "a.safetensors", {"note": "kept"})
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update(arrays)
    for path in tmp_path.iterdir():
        assert_array_equal(*read(path, key="test"), np.eye(2))
        for key, problem in (None, "2 arrays"), ("other", "no array 'other'"):
            with pytest.raises(ValueError, match=f"{path.name} has {problem}.*'train': \\(3, 3\\)"):
                read(path, key=key)


def test_parquet_columns(tmp_path, random):
    frame = pd.DataFrame(
        {"ID": range(9), "name": "x", "a": random.random(9), "b": np.arange(9) % 2}
    )
    frame.to_parquet(tmp_path / "1.parquet")
    frame[["b", "ID", "a"]].assign(userId=3).to_parquet(tmp_path / "2.parquet")
    frame[:0].astype(object).to_parquet(tmp_path / "3.parquet")
    shards = read(tmp_path)
    assert (shards.columns, shards.set_aside) == (["a", "b"], ["ID", "name", "userId"])
    pca = PCA().fit(shards)
    assert_promise(pca, pd.concat([frame, frame])[["a", "b"]])
    assert_allclose(pca.transform(frame[["a", "b"]]), pca.transform(shards)[:9])
    with pytest.raises(ValueError, match="same order"):
        pca.transform(read(tmp_path, columns=["b", "a"]))
    for column, problem in ("name", "'name' holds"), ("c", "no column 'c'"):
        with pytest.raises(ValueError, match=f"1.parquet.*{problem}"):
            read(tmp_path, columns=column)


def test_a_parquet_column_of_tensors(tmp_path, random):
    X = random.random((9, 2, 3))
    columns = {"n": np.arange(9), "v": pa.FixedShapeTensorArray.from_numpy_ndarray(X)}
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    assert_array_equal(*read(tmp_path), X.reshape(9, 6))


def test_parquet_lists_beside_floats_must_be_chosen(tmp_path):
    pq.write_table(pa.table({"v": [[1.0, 2], [3, 4]], "score": [0.5, 1]}), tmp_path / "a.parquet")
    with pytest.raises(ValueError, match=r"any of \['score', 'v'\]"):
        read(tmp_path)
    assert_array_equal(*read(tmp_path, columns=["v", "score"]), [[1, 2, 0.5], [3, 4, 1]])


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([[1.0, 2], [3, 4], [5]], "row 2 of column 'v' has 1 values"),
        ([[1.0, 2], None, [5, 6]], "row 1 of column 'v' has 0 values"),
        ([None, [1.0, 2], [5, 6]], "row 0 of column 'v' has 0 values"),
        ([[1.0, 2], [3, None]], "NaN at row 1, column 1"),
        ([1, 2, None], "row 2 of column 'v' has a missing value"),
        ([True, None], "row 1 of column 'v' has a missing value"),
    ],
)
def test_gaps_in_parquet(column, message, tmp_path):
    pq.write_table(pa.table({"v": column}), tmp_path / "a.parquet")
    with pytest.raises(ValueError, match=f"a.parquet.*{message}"):
        PCA().fit(read(tmp_path))


def test_a_missing_library_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    (tmp_path / "a.h5").touch()
    with pytest.raises(ImportError, match=r"needs h5py.*\[files\]"):
        read(tmp_path)


def test_the_next_run_is_read_while_this_one_is_in_use():
    second_begun = threading.Event()

    def arrays(length):
        yield np.ones((length, 2))
        second_begun.set()
        yield np.ones((length, 2))

    runs = stored.stored("X", (10**9, 2), np.dtype(float), arrays).runs()
    next(runs)
    assert second_begun.wait(30)
    runs.close()


def test_repeated_shards_are_not_rounded_alike(X, backend):
    from gpupca import backends
    from gpupca.sources.kinds import as_source
    from gpupca.sources.view import rough_view

    backend, part = backends.choose(backend, None, bool)[0], np.tile(X, 4)
    with backend.active():
        views = (rough_view(as_source([part] * count), None, True) for count in (1, 2))
        arguments = (backend.cheap_precision(160),)
        one, two = (passes.fold(backend, passes.gram, view, arguments, int)[0] for view in views)
        assert (backend.download(two) != 2 * backend.download(one)).any()


def test_scores_too_large_for_memory_can_stream(X, tmp_path, monkeypatch):
    pca, shards = PCA(40).fit(X), read(sharded(tmp_path, "rows.npy", X))
    monkeypatch.setattr(memory, "host_bytes", lambda: X.nbytes / 2)
    with pytest.raises(MemoryError, match="transform_batches"):
        pca.transform(shards)
    assert sum(map(len, pca.transform_batches(shards))) == len(X)


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's account of a process")
def test_memory_does_not_grow_with_the_file(X, tmp_path):
    np.save(tmp_path / "a.npy", np.tile(X.astype("f2"), (8, 4)))
    script = """
import re, sys, gpupca, gpupca.sources.parts
gpupca.sources.parts.RUN_BYTES = 2**23
for copies in (1, 10):
    gpupca.PCA(2).fit(gpupca.read([sys.argv[1]] * copies))
    print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
    first, second = map(int, run_python("-c", script, tmp_path / "a.npy").split())
    assert (second - first) * 1024 < (tmp_path / "a.npy").stat().st_size / 2


@pytest.mark.parametrize("shown", [False, True])
def test_progress(shown, X, tmp_path, capsys):
    shards, pca = read(sharded(tmp_path, "rows.npy", X)), PCA(2, progress=shown)
    for call, data in (
        (pca.fit, X),
        (pca.fit, shards),
        (pca.fit, iter(shards)),
        (pca.transform, shards),
    ):
        call(data)
        printed = capsys.readouterr()
        assert not printed.out
        assert "26.7k" in printed.err.split("\r")[-1] if shown else not printed.err
