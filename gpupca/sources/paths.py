"""Which files a caller's paths, folders and patterns stand for."""

import glob
import os
import re
from collections.abc import Iterable
from pathlib import Path

Paths = str | os.PathLike[str]

ARRAYS = (".npy", ".npz", ".safetensors", ".h5", ".hdf5", ".hdf")
PARQUET = (".parquet", ".pq")
TEXT = tuple(
    f".{kind}{gz}" for gz in ("", ".gz") for kind in ("csv", "tsv", "txt", "tab", "dat", "data")
)
KNOWN = (*ARRAYS, *PARQUET, *TEXT)
# A folder stands for the first of these kinds that it has: later ones are often notes or models.
_IN_FOLDERS = ({*ARRAYS, *PARQUET} - {".npz"}, {".csv", ".tsv", ".csv.gz", ".tsv.gz"}, {".npz"})


def suffix_of(path: Path) -> str:
    return "".join(path.suffixes[-1 - (path.suffix.lower() == ".gz") :]).lower()


def expanded(paths: Paths | Iterable[Paths]) -> list[Path]:
    entries = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not entries:
        raise ValueError("paths is empty. Pass at least one file, folder or pattern.")
    return [path.absolute() for entry in entries for path in _files(entry)]


def _files(entry: Paths) -> list[Path]:
    path = Path(entry).expanduser()
    matches = [path] if path.exists() else map(Path, glob.glob(str(path), recursive=True))
    found = (file for match in matches for file in (_within(match) if match.is_dir() else [match]))
    # A link, or a pattern that matches a folder and its files, can lead to a file twice.
    distinct = {(file.parent.resolve(), file.name): file for file in found}
    if not distinct:
        raise FileNotFoundError(f"There is no file of data at {entry}.")
    return sorted(distinct.values(), key=_natural_order)


def _within(folder: Path) -> list[Path]:
    # Tools keep their own notes and unfinished files under names that start with . or _.
    names = map(Path, glob.glob("**", root_dir=folder, recursive=True))
    files = [folder / name for name in names if not any(part[0] == "_" for part in name.parts)]
    kinds = ([f for f in files if suffix_of(f) in kind and not f.is_dir()] for kind in _IN_FOLDERS)
    return next(filter(None, kinds), [])


def _natural_order(path: Path) -> list[str | int]:
    """Puts shard-9 before shard-10."""
    pieces = re.split(r"([0-9]+)", str(path))
    return [*(int(piece) if at % 2 else piece for at, piece in enumerate(pieces))]
