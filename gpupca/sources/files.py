"""Shards on disk, read as one matrix."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from . import formats
from .matrix import Array
from .parts import Parts, chained

Paths = str | os.PathLike[str]

_ARRAYS = {
    ".npy": formats.open_npy,
    ".safetensors": formats.open_safetensors,
    **dict.fromkeys([".h5", ".hdf5", ".hdf"], formats.open_hdf5),
}
_TABLES = (".parquet", ".pq")


class Shards:
    """The rows of some files, one after another. Iterating gives them as NumPy batches.

    Attributes
    ----------
    paths : list of Path
        In the order in which they are read.
    shape, dtype
        Of all the rows together.
    columns, set_aside : list of str
        The Parquet columns that are used, and those that were left out unasked.
    """

    def __init__(self, paths: list[Path], key: str | None, columns: list[str] | None) -> None:
        self.paths, self.columns, self.set_aside = paths, columns or [], list[str]()
        self._arguments = paths, key, columns
        shards = [shard for path in paths if (shard := self._open(path, key)) and shard.shape[0]]
        if not shards:
            raise ValueError(f"There are no rows in {_listed(paths)}.")
        self.matrix = chained(shards)
        self.shape, self.dtype = self.matrix.shape, self.matrix.dtype

    def __iter__(self) -> Iterator[Array]:
        return (np.array(run.host_data()) for run in self.matrix.runs())

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Shards, self._arguments

    def __repr__(self) -> str:
        aside = f"; set aside {self.set_aside}" if self.set_aside else ""
        return (
            f"<{self.shape[0]:,} × {self.shape[1]:,} {self.dtype} in {_listed(self.paths)}{aside}>"
        )

    def _open(self, path: Path, key: str | None) -> Parts | None:
        suffix = path.suffix.lower()
        if suffix in _ARRAYS:
            if self._arguments[2] is not None:
                raise ValueError(f"columns names Parquet columns, but {path} holds an array.")
            return _ARRAYS[suffix](path, key)
        if suffix not in _TABLES:
            raise ValueError(f"{path} is not one of {', '.join([*_ARRAYS, *_TABLES])}.")
        if key is not None:
            raise ValueError(f"key names an array, but {path} holds a table. Pass columns instead.")
        formats.optional("pyarrow", path)
        from . import parquet

        if parquet.is_empty(path):
            return None
        if self._arguments[2] is None:
            used, others = parquet.default_columns(path)
            if not self.columns:
                self.columns, self.set_aside = used, others
            elif differences := sorted(set(used) ^ set(self.columns)):
                raise ValueError(
                    f"{path} differs from the files before it in whether {differences} are columns "
                    "of numbers. Pass the ones to use as columns."
                )
        return parquet.open_parquet(path, self.columns)


def read(
    paths: Paths | Iterable[Paths],
    *,
    key: str | None = None,
    columns: str | Sequence[str] | None = None,
) -> Shards:
    """Open files as one matrix, for `fit` and `transform` to read a run of rows at a time.

    Parameters
    ----------
    paths : path, or several
        .npy, Parquet, safetensors or HDF5 files, folders of them, or patterns such as "a/*.npy".
    key : str, optional
        Which array of a safetensors or HDF5 file to read. By default, its only 2D one.
    columns : str or list of str, optional
        Which Parquet columns to read, side by side. By default, its one column of lists, or else
        every column of numbers but pandas's index and integers named like an id.
    """
    entries = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not entries:
        raise ValueError("paths is empty. Pass at least one file, folder or pattern.")
    if columns is not None and not len(columns):
        raise ValueError("columns is empty. Name at least one, or leave it out.")
    names = [columns] if isinstance(columns, str) else columns
    found = [path.absolute() for entry in entries for path in _expanded(entry)]
    return Shards(found, key, None if names is None else list(names))


def _expanded(entry: Paths) -> list[Path]:
    path = Path(entry).expanduser()
    matches = [path] if path.exists() else map(Path, glob.glob(str(path), recursive=True))
    found = (file for match in matches for file in (_within(match) if match.is_dir() else [match]))
    # A link, or a pattern that matches a folder and its files, can lead to a file twice.
    distinct = {(file.parent.resolve(), file.name): file for file in found}
    if not distinct:
        raise FileNotFoundError(f"There is no .npy, Parquet, safetensors or HDF5 file at {entry}.")
    return sorted(distinct.values(), key=_natural_order)


def _within(folder: Path) -> Iterator[Path]:
    for name in glob.glob("**", root_dir=folder, recursive=True):
        # Tools keep their own notes and unfinished files under names that start with . or _.
        hidden, file = any(part[0] == "_" for part in Path(name).parts), folder / name
        if not hidden and file.suffix.lower() in (*_ARRAYS, *_TABLES) and not file.is_dir():
            yield file


def _natural_order(path: Path) -> list[str | int]:
    """Puts shard-9 before shard-10."""
    pieces = re.split(r"([0-9]+)", str(path))
    return [*(int(piece) if at % 2 else piece for at, piece in enumerate(pieces))]


def _listed(paths: list[Path]) -> str:
    return str(paths[0]) + (f" and {len(paths) - 1:,} more" if len(paths) > 1 else "")
