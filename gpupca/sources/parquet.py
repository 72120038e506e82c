"""A Parquet file's plain and list columns, side by side."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
import pyarrow.compute
import pyarrow.parquet

from .inputs import naming
from .matrix import Array
from .parts import Parts
from .stored import reading, stored

# Arrow decodes this many entries at once, which bounds its memory and keeps them in the cache.
BATCH_ENTRIES = 2**20
_ID = re.compile(r"(?i:|(.*[_ ])?(id|idx|index)|row|unnamed: 0)|.*[a-z]I[dD]")


def is_empty(path: Path) -> bool:
    """Its columns' types, and its lists' length, then mean little."""
    with reading(str(path)):
        return not pyarrow.parquet.read_metadata(path).num_rows


def default_columns(path: Path) -> tuple[list[str], list[str]]:
    """The columns that hold features, and the others."""
    with reading(str(path)):
        schema = pyarrow.parquet.read_schema(path)
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    fields = [field for field in schema if field.name not in index and _dtype(field.type)]
    lists = [field.name for field in fields if _is_list(field.type)]
    floats = [field.name for field in fields if _dtype(field.type).kind == "f"]
    if lists and len({*lists, *floats}) > 1:
        raise ValueError(
            f"{path} could hold its features in any of {sorted({*lists, *floats})}. Name the ones "
            "to use, as in columns=" + repr(lists[:1]) + "."
        )
    used = lists or [field.name for field in fields if not _is_id(field)]
    if not used:
        raise ValueError(f"{path} has no column of numbers, or of lists of them: {schema.names}.")
    chosen = set(used)
    return used, [name for name in schema.names if name not in chosen]


def open_parquet(path: Path, columns: Sequence[str]) -> Parts:
    with reading(str(path)), _open(path) as file:
        schema, rows = file.schema_arrow, file.metadata.num_rows
    with naming(str(path)):
        types = [_type_of(schema, name) for name in columns]
    lists = [name for name, kind in zip(columns, types, strict=True) if _is_list(kind)]
    widths = dict.fromkeys(columns, 1)
    if lists:
        with reading(str(path)), _open(path) as file:
            top = next(file.iter_batches(1, columns=lists))
        widths |= {name: len(top[name][0].as_py() or [0]) for name in lists}
    width, dtype = sum(widths.values()), np.result_type(*{_dtype(kind) for kind in types})

    def arrays(length: int) -> Iterator[Array]:
        start, length = 0, min(length, max(BATCH_ENTRIES // max(widths.values()), 256))
        with _open(path) as file:
            for batch in file.iter_batches(length, columns=list(widths)):
                values = [_values(batch[name], name, widths[name], start) for name in columns]
                start += len(batch)
                if len(values) > 1:
                    whole = np.empty((len(batch), width), dtype, "C" if lists else "F")
                    values = [np.concatenate(values, axis=1, out=whole)]
                yield values[0].astype(dtype, copy=False)

    return stored(str(path), (rows, width), dtype, arrays, names=None if lists else list(columns))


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
    return pyarrow.types.is_integer(field.type) and bool(_ID.fullmatch(field.name))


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


def _values(column: Any, name: str, width: int, start: int) -> Array:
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
    if pyarrow.types.is_decimal(column.type):
        column = column.cast(pyarrow.float64())
    if column.null_count and not pyarrow.types.is_floating(column.type):  # A float's is a NaN.
        row = start + column.is_null().to_numpy(zero_copy_only=False).argmax() // width
        raise ValueError(f"row {row} of column {name!r} has a missing value. Drop or fill it.")
    return column.to_numpy(zero_copy_only=False).reshape(-1, width)
