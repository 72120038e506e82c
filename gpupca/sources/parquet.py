"""A Parquet file's plain and list columns, side by side."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
import pyarrow.compute
import pyarrow.parquet

from .inputs import naming
from .matrix import Array
from .options import ROW_LABEL, TEXT, Options, carried, choose, for_model, is_id_name
from .shard import Shard
from .stored import reading, stored

# Arrow decodes this many entries at once, which bounds its memory and keeps them in the cache.
BATCH_ENTRIES = 2**20


def open_parquet(path: Path, options: Options) -> Shard | None:
    """None if it has no rows, since its columns' types and its lists' length then mean little."""
    with reading(str(path)), _open(path) as file:
        schema, rows = file.schema_arrow, file.metadata.num_rows
    if not rows:
        return None
    with naming(str(path)):
        used, aside = _choose(schema, options)
        columns = [schema.names[at] for at in used]
        types = [_type_of(schema, name) for name in columns]
    lists = [name for name, kind in zip(columns, types, strict=True) if _is_list(kind)]
    widths = dict.fromkeys(columns, 1)
    if lists:
        with reading(str(path)), _open(path) as file:
            top = next(file.iter_batches(1, columns=lists))
        widths |= {name: len(top[name][0].as_py() or [0]) for name in lists}
    width, dtype = sum(widths.values()), np.result_type(*{_dtype(kind) for kind in types})
    lenient = options.missing != "error"
    dtype = np.dtype(np.float64) if lenient and dtype.kind != "f" else dtype  # To hold NaN.

    def arrays(length: int) -> Iterator[Array]:
        start, length = 0, min(length, max(BATCH_ENTRIES // max(widths.values()), 256))
        with _open(path) as file:
            for batch in file.iter_batches(length, columns=columns):
                values = [_values(batch[n], n, widths[n], start, lenient) for n in columns]
                start += len(batch)
                if len(values) > 1:
                    whole = np.empty((len(batch), width), dtype, "C" if lists else "F")
                    values = [np.concatenate(values, axis=1, out=whole)]
                yield values[0].astype(dtype, copy=False)

    wanted = [
        schema.names[at]
        for at in carried(schema.names, aside, options)
        if not _is_list(schema.types[at])
    ]

    def labels() -> Iterator[Any]:
        with reading(str(path)), _open(path) as file:
            for batch in file.iter_batches(columns=wanted):
                yield pyarrow.table(batch).replace_schema_metadata()

    matrix = stored(str(path), (rows, width), dtype, arrays, names=None if lists else columns)
    reasons = {schema.names[at]: reason for at, reason in aside.items()}
    return Shard(matrix, columns, reasons, [], labels if wanted else None)


def _choose(schema: Any, options: Options) -> tuple[list[int], dict[int, str]]:
    """By default its one column of lists, or else its numbers but for pandas's index and ids."""
    index, fields = (schema.pandas_metadata or {}).get("index_columns", []), list(schema)
    reasons = [
        ROW_LABEL if field.name in index or _is_id(field) else None if _dtype(field.type) else TEXT
        for field in fields
    ]
    options = for_model(options, schema.names)
    used, aside = choose(schema.names, reasons, options)
    lists = [at for at in used if _is_list(fields[at].type)]
    if lists and options.columns is None:
        rivals = [at for at in used if at in lists or _dtype(fields[at].type).kind == "f"]
        if len(rivals) > 1:
            raise ValueError(
                f"The features could be in any of {sorted(fields[at].name for at in rivals)}. Name "
                f"the ones to use, as in {options.spell('columns', fields[lists[0]].name)}."
            )
        used, aside = choose(schema.names, reasons, replace(options, columns=[lists[0] + 1]))
    if not used:
        raise ValueError(f"There is no column of numbers, or of lists of them: {schema.names}.")
    return used, aside


def _open(path: Path) -> Any:
    # Buffering reads a long row group bit by bit.
    return pyarrow.parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False)


def _type_of(schema: Any, name: str) -> Any:
    if schema.get_field_index(name) < 0:
        raise ValueError(f"There is no single column {name!r} among {schema.names}.")
    kind = schema.field(name).type
    if not _dtype(kind):
        raise ValueError(f"Column {name!r} holds {kind}, which is not numbers or lists of them.")
    return kind


def _is_id(field: Any) -> bool:
    return pyarrow.types.is_integer(field.type) and is_id_name(field.name)


def _stored_type(kind: Any) -> Any:
    """An extension type, such as a tensor, is held in a plain one."""
    return getattr(kind, "storage_type", kind)


def _is_list(kind: Any) -> bool:
    kind = _stored_type(kind)
    return isinstance(kind, pyarrow.ListType | pyarrow.LargeListType | pyarrow.FixedSizeListType)


def _dtype(kind: Any) -> Any:
    """NumPy's type for a column's numbers, or None if it holds anything else."""
    kind, types = _stored_type(kind).value_type if _is_list(kind) else kind, pyarrow.types
    if types.is_decimal(kind):
        return np.dtype(np.float64)
    if types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind):
        return pyarrow.array([], kind).to_numpy(zero_copy_only=False).dtype
    return None


def _values(column: Any, name: str, width: int, start: int, lenient: bool) -> Array:
    """A column's numbers, with a row for each of its rows."""
    if _is_list(column.type):
        column = getattr(column, "storage", column)
        lengths = pyarrow.compute.list_value_length(column).fill_null(0).to_numpy()
        if (odd := lengths != width).any():
            raise ValueError(
                f"row {start + odd.argmax()} of column {name!r} has {lengths[odd.argmax()]} values."
                " Every list must have the same length, of at least 1."
            )
        column = column.flatten()
    if pyarrow.types.is_decimal(column.type) or (
        lenient and column.null_count and _dtype(column.type).kind != "f"
    ):
        column = column.cast(pyarrow.float64(), safe=False)
    if column.null_count and not pyarrow.types.is_floating(column.type):  # A float's is a NaN.
        row = start + column.is_null().to_numpy(zero_copy_only=False).argmax() // width
        raise ValueError(f"row {row} of column {name!r} has a missing value. Drop or fill it.")
    return column.to_numpy(zero_copy_only=False).reshape(-1, width)
