"""Files that hold arrays: .npy, .npz, safetensors and HDF5."""

import importlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from ..extras import optional
from .inputs import as_matrix, naming
from .matrix import Array
from .parts import Parts
from .spill import Spill
from .stored import mapped, reading, single_part, slices, stored

_TENSOR_TYPES = {"BOOL": "?", "BF16": "bfloat16"} | {
    f"{kind}{8 * size}": f"<{kind.lower()}{size}"
    for kind in "FIU"
    for size in (1, 2, 4, 8)[kind == "F" :]
}


def open_npy(path: Path, key: str | None) -> Parts:
    formats = np.lib.format
    with reading(str(path)), path.open("rb") as file:
        first = formats.read_magic(file) == (1, 0)
        header = formats.read_array_header_1_0 if first else formats.read_array_header_2_0
        shape, by_column, dtype = header(file)
        offset = file.tell()
    return mapped(path, offset, shape, dtype, not by_column)


def open_npz(path: Path, key: str | None, spill: Spill) -> Parts:
    """SciPy's sparse matrix, or one of NumPy's arrays. Either must be read whole."""
    with reading(str(path)), path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
        if "gpupca_format" in arrays:
            raise ValueError("it is a model, not data")
        if "format" in arrays and "shape" in arrays:
            found = {"matrix": scipy.sparse.load_npz(path)}
        else:
            found = {key: arrays[key]} if key and key in arrays else dict(arrays)
    chosen = found[_choose(path, {name: array.shape for name, array in found.items()}, key)]
    with naming(str(path)):
        fetch = spill.keep(as_matrix(chosen).host_data())
    return single_part(lambda: replace(as_matrix(fetch()), label=str(path)))


def open_safetensors(path: Path, key: str | None) -> Parts:
    # The library gives copies and no offsets, and the header is plain JSON.
    with reading(str(path)), path.open("rb") as file:
        size = int.from_bytes(file.read(8), "little")
        if 8 + size > path.stat().st_size:
            raise ValueError("it is cut short, or is not a safetensors file")
        header = json.loads(file.read(size))
        header.pop("__metadata__", None)
        shapes = {name: tuple(entry["shape"]) for name, entry in header.items()}
    entry = header[key := _choose(path, shapes, key)]
    if entry["dtype"] not in _TENSOR_TYPES:
        raise ValueError(f"{path} holds {entry['dtype']}. Store it in 16 bits or more.")
    if entry["dtype"] == "BF16":
        importlib.import_module("ml_dtypes")  # It tells NumPy about bfloat16.
    dtype = np.dtype(_TENSOR_TYPES[entry["dtype"]])
    return mapped(path, 8 + size + entry["data_offsets"][0], shapes[key], dtype)


def open_hdf5(path: Path, key: str | None) -> Parts:
    h5py, shapes = optional("h5py", f"Reading {path}", "files"), dict[str, tuple[int, ...]]()

    def note(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset):
            shapes[name] = item.shape or ()

    with reading(str(path)), h5py.File(path) as file:
        file.visititems(note)
        if key and key in file:  # It may be a link, or start with a slash.
            note(key, file[key])
    key = _choose(path, shapes, key)
    with reading(str(path)), h5py.File(path) as file:
        array = file[key]
        dtype, offset = array.dtype, array.id.get_offset() if array.id.get_storage_size() else None
        # Only a type that NumPy lays out as the file does can be mapped.
        plain = dtype.kind in "iuf" and array.id.get_type() == h5py.h5t.py_create(dtype)
        if offset is not None and plain and array.file == file:
            return mapped(path, offset, shapes[key], dtype)

    def arrays(length: int) -> Iterator[Array]:
        with h5py.File(path) as file:
            yield from slices(file[key], length)

    return stored(str(path), shapes[key], dtype, arrays)


def _choose(path: Path, shapes: Mapping[str, tuple[int, ...]], key: str | None) -> str:
    tables = [name for name, shape in shapes.items() if len(shape) == 2]
    if key is None and (len(tables) == 1 or len(shapes) == 1):
        return (tables or list(shapes))[0]
    if key is None or key not in shapes:
        problem = f"{len(tables)} arrays of two dimensions" if key is None else f"no array {key!r}"
        raise ValueError(f"{path} has {problem}. Pass one of these as the key: {dict(shapes)}.")
    return key
