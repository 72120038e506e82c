"""Write batches of rows, beside their labels, as they come."""

import gzip
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ..extras import optional
from ..sources.files import Shards
from ..sources.matrix import Array, spans
from ..sources.options import distinct, listed
from ..sources.paths import PARQUET, suffix_of
from .messages import UsageError, tell

TABLE_ENTRIES = 2**22
_SEPARATORS = {".csv": ",", ".tsv": "\t", ".csv.gz": ",", ".tsv.gz": "\t"}
# A spreadsheet would run such a cell, unless it is just a number.
_FORMULA, _NUMBER = r"^([-=+@\t\r]|\s+[-=+@])", r"^[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?$"


def require_format(name: str) -> None:
    suffix, known = suffix_of(Path(name)), (*_SEPARATORS, *PARQUET, ".npy")
    if suffix not in known:
        raise UsageError(f"{name} must end in one of {', '.join(known)}.")
    if suffix != ".npy":
        optional("pyarrow", f"Writing {name}", "files")


def write_rows(
    file: BinaryIO, name: str, batches: Iterable[Array], columns: Sequence[str], source: Shards
) -> None:
    """In the format that `name` ends in. There is a row for each of the source's."""
    if (suffix := suffix_of(Path(name))) == ".npy":
        if source.labelled_by:
            tell("note", f"{name} holds only numbers, so it lacks {listed(source.labelled_by)}.")
        _write_npy(file, iter(batches), source.shape[0])
        return
    import pyarrow.csv
    import pyarrow.parquet

    tables = _tables(batches, columns, source)
    tables = tables if suffix in PARQUET else map(_as_plain_text, tables)
    first = next(tables)
    with gzip.GzipFile("", "wb", 1, file) if suffix.endswith(".gz") else nullcontext(file) as sink:
        if suffix in PARQUET:
            labels = first.column_names[: -len(columns)]
            writer = pyarrow.parquet.ParquetWriter(sink, first.schema, use_dictionary=labels)
        else:
            options = pyarrow.csv.WriteOptions(delimiter=_SEPARATORS[suffix])
            writer = pyarrow.csv.CSVWriter(sink, first.schema, write_options=options)
        with writer:
            for table in chain([first], tables):
                writer.write_table(table)


def _write_npy(file: BinaryIO, batches: Iterator[Array], rows: int) -> None:
    first = next(batches)
    header = {"descr": first.dtype.str, "fortran_order": False, "shape": (rows, first.shape[1])}
    np.lib.format.write_array_header_1_0(file, header)
    for batch in chain([first], batches):
        file.write(np.ascontiguousarray(batch).data)


def _tables(batches: Iterable[Array], columns: Sequence[str], source: Shards) -> Iterator[Any]:
    import pyarrow

    labels = source.label_reader()
    names = distinct([*columns, *(labels.schema.names if labels else ())])
    names = names[len(columns) :] + names[: len(columns)]
    for batch in batches:
        for rows in spans(0, len(batch), max(256, TABLE_ENTRIES // len(columns))):
            beside = labels.take(rows.stop - rows.start).columns if labels else []
            yield pyarrow.table([*beside, *np.ascontiguousarray(batch[rows].T)], names)


def _as_plain_text(table: Any) -> Any:
    """With an apostrophe before any text that a spreadsheet would take for a formula."""
    import pyarrow
    from pyarrow import compute, types

    def guarded(column: Any) -> Any:
        if types.is_primitive(column.type) or types.is_decimal(column.type):
            return column
        if types.is_nested(column.type) or types.is_binary(column.type):
            column = pyarrow.array(
                [None if cell is None else str(cell) for cell in column.to_pylist()]
            )
        text = column.cast(pyarrow.large_string())
        if not compute.any(compute.match_substring_regex(text, _FORMULA)).as_py():
            return text
        escaped = compute.replace_substring_regex(text, _FORMULA, r"'\1", max_replacements=1)
        return compute.if_else(compute.match_substring_regex(text, _NUMBER), text, escaped)

    names = guarded(pyarrow.array(table.column_names)).to_pylist()
    return pyarrow.table([guarded(column) for column in table.columns], names)
