"""Shards on disk, read as one matrix."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..extras import optional
from . import formats
from .matrix import Array
from .missing import without_gaps
from .options import EMPTY, Column, Options, listed
from .parts import chained
from .paths import ARRAYS, KNOWN, PARQUET, TEXT, Paths, expanded, suffix_of
from .shard import Shard
from .spill import Spill

if TYPE_CHECKING:
    from .labels import Labels

Columns = Column | Sequence[Column]


class Shards:
    """The rows of some files, one after another. Iterating gives them as batches.

    Attributes
    ----------
    paths : list of Path
        In the order in which they are read.
    shape, dtype
        Of all the rows together.
    columns, set_aside : list of str
        A table's columns that are used, and the others.
    reasons : dict
        Why each of those was set aside.
    notes : list of str
        What had to be judged, such as whether line 1 is a header, and how to overrule that.
    """

    def __init__(self, paths: list[Path], options: Options) -> None:
        self.paths, self._options, spill = paths, options, Spill()
        _require_relevant(paths, options)
        if not (shards := _open_all(paths, options, spill)):
            raise ValueError(f"There are no rows in {_listed(paths)}.")
        named = next((shard for shard in shards if shard.matrix.names), shards[0])
        self._shards = shards = [_like(shard, named, options) for shard in shards]
        self.columns = _like(named, named, options).columns
        self.reasons = {name: why for shard in shards for name, why in shard.set_aside.items()}
        self.set_aside, self.notes = list(self.reasons), _notes(shards)
        self.matrix, self._kept = chained([shard.matrix for shard in shards]), None
        if options.missing != "error" and self.matrix.dtype.kind not in "biu":
            drop = options.missing == "drop"
            self.matrix, self._kept, note = without_gaps(self.matrix, drop, options.fill)
            self.notes += [note] if note else []
        self.shape, self.dtype = self.matrix.shape, self.matrix.dtype

    @property
    def labelled_by(self) -> list[str]:
        """The columns of `labels()`."""
        return [] if (reader := self.label_reader()) is None else reader.schema.names

    @property
    def explained(self) -> list[str]:
        """Each column that was set aside, with the reason."""
        return [f"{name} ({why})" for name, why in self.reasons.items()]

    def labels(self) -> Any:
        """The ids and labels that were set aside, as a pandas DataFrame with a row for each row."""
        pandas = optional("pandas", "labels()", "files")
        if (reader := self.label_reader()) is None:
            return pandas.DataFrame(index=range(self.shape[0]))
        return reader.take(self.shape[0]).to_pandas()

    def label_reader(self) -> "Labels | None":
        """The same a few rows at a time, if there are any."""
        if not any(shard.labels for shard in self._shards):
            return None
        optional("pyarrow", "Reading labels", "files")
        from .labels import Labels

        return Labels(self._shards, self._kept)

    def __iter__(self) -> Iterator[Array]:
        runs = (run.host_data() for run in self.matrix.runs())
        return (np.array(run) if self.matrix.fill is None else run.copy() for run in runs)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Shards, (self.paths, self._options)

    def __repr__(self) -> str:
        aside = f"; set aside {listed(self.set_aside)}" if self.set_aside else ""
        rows, columns = self.shape
        what = f"<{rows:,} × {columns:,} {self.dtype} in {_listed(self.paths)}{aside}>"
        return "\n".join([what, *self.notes])


def read(
    paths: Paths | Iterable[Paths],
    *,
    key: str | None = None,
    columns: Columns | None = None,
    exclude: Columns = (),
    index: Columns = (),
    transpose: bool = False,
    missing: str = "error",
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
    header: bool | None = None,
    progress: bool = False,
) -> Shards:
    """Open files as one matrix, for `fit` and `transform` to read a run of rows at a time.

    Parameters
    ----------
    paths : path, or several
        CSV, TSV, .npy, .npz, Parquet, safetensors or HDF5 files, folders of them, or patterns such
        as "a/*.npy".
    key : str, optional
        Which array of a safetensors, HDF5 or .npz file to read. By default, its only 2D one.
    columns, exclude, index : column, or several
        A table's columns to use, to set aside, and to take as row labels: names, places counting
        from 1, or ranges such as "a:d". By default, text and ids are set aside.
    transpose : bool, default=False
        Whether each file has its samples in columns.
    missing : {"error", "drop", "mean"}, default="error"
        Refuse missing values, drop their rows, or fill in their columns' means.
    sep, decimal, header : optional
        A text file's separator, its decimal mark, and whether it has a header. By default these are
        worked out.
    encoding : str, default="utf-8"
        A text file's.
    progress : bool, default=False
        Show a bar while text is parsed.
    """
    chosen = None if columns is None else _several(columns)
    options = Options(
        key,
        chosen,
        _several(exclude),
        _several(index),
        transpose,
        missing,
        sep,
        decimal,
        encoding,
        header,
        progress,
    )
    return Shards(expanded(paths), options)


def _several(columns: Columns) -> list[Any]:
    return (
        [columns]
        if isinstance(columns, str) or not isinstance(columns, Iterable)
        else list(columns)
    )


def _require_relevant(paths: list[Path], options: Options) -> None:
    for path in paths:
        suffix = suffix_of(path)
        if suffix not in KNOWN:
            raise ValueError(f"{path} is not one of {', '.join(KNOWN)}.")
        for name in ("columns", "exclude", "index") if suffix in ARRAYS else ("key",):
            if getattr(options, name):
                kind = "an array, which has no named columns" if suffix in ARRAYS else "a table"
                raise ValueError(
                    f"{options.spell(name)} does not apply to {path}, which holds {kind}."
                )


def _open_all(paths: list[Path], options: Options, spill: Spill) -> list[Shard]:
    """Those with rows. A column that is empty in only some is missing values there."""
    opened = [(path, _open(path, options, spill)) for path in paths]
    shards = [(path, shard) for path, shard in opened if shard and shard.matrix.shape[0]]
    used = {name for _, shard in shards for name in shard.columns}

    def complete(path: Path, shard: Shard) -> Shard:
        gaps = [name for name, why in shard.set_aside.items() if why == EMPTY and name in used]
        if not gaps or options.transpose:
            return shard
        return _open(path, replace(options, required=[*options.required, *gaps]), spill) or shard

    return [complete(*each) for each in shards]


def _open(path: Path, options: Options, spill: Spill) -> Shard | None:
    if (suffix := suffix_of(path)) in TEXT:
        optional("pyarrow", f"Reading {path}", "files")
        from .text.table import open_text

        shard: Shard | None = open_text(path, options, spill)
    elif suffix in PARQUET:
        optional("pyarrow", f"Reading {path}", "files")
        from .parquet import open_parquet

        shard = open_parquet(path, options)
    elif suffix == ".npz":
        shard = Shard(formats.open_npz(path, options.key, spill))
    else:
        opener = {".npy": formats.open_npy, ".safetensors": formats.open_safetensors}
        shard = Shard(opener.get(suffix, formats.open_hdf5)(path, options.key))
    return shard.transposed() if shard and options.transpose and shard.matrix.shape[0] else shard


def _like(shard: Shard, first: Shard, options: Options) -> Shard:
    """With a model's features, or else with the first shard's in their order."""
    if options.features:
        return shard.arranged(options.features)
    if shard.matrix.names is None or first.matrix.names is None:
        return shard
    if differences := sorted(set(shard.columns) ^ set(first.columns)):
        raise ValueError(
            f"{shard.matrix.label} differs from {first.matrix.label} in whether "
            f"{listed(differences)} are columns of numbers. Name the ones to use with "
            f"{options.spell('columns')}."
        )
    return shard.arranged(first.columns)


def _notes(shards: list[Shard]) -> list[str]:
    files: dict[str, list[Any]] = {}
    for shard in shards:
        for note in shard.notes:
            files.setdefault(note, []).append(shard.matrix.label)
    return [
        note if len(shards) == 1 else f"In {_listed(where)}: {note}"
        for note, where in files.items()
    ]


def _listed(paths: list[Any]) -> str:
    return listed(paths, 1, str)
