"""The columns that were set aside, kept in step with the rows. They are Arrow tables."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow

from ..accuracy import Floats
from .matrix import spans
from .shard import Shard

BLANK_ROWS = 2**16


class Labels:
    """Of several shards' rows, or of the `kept` ones. A shard that lacks a column has nulls."""

    def __init__(self, shards: Sequence[Shard], kept: Floats | None) -> None:
        kinds: dict[str, Any] = {}
        for shard in shards:
            for column in next(shard.labels()).schema if shard.labels else ():
                agree = kinds.setdefault(column.name, column.type) == column.type
                kinds[column.name] = column.type if agree else pyarrow.large_string()
        self.schema = pyarrow.schema(kinds.items())
        self._tables, self._held = self._each(shards, kept), self.schema.empty_table()

    def take(self, count: int) -> Any:
        """The next rows."""
        tables = [self._held]
        while self.schema and sum(map(len, tables)) < count:
            tables.append(next(self._tables))
        whole = pyarrow.concat_tables(table for table in tables if len(table) or len(tables) == 1)
        self._held = whole.slice(count)
        return whole.slice(0, count)

    def _each(self, shards: Sequence[Shard], kept: Floats | None) -> Iterator[Any]:
        start = 0
        for shard in shards:
            lengths = (
                rows.stop - rows.start for rows in spans(0, shard.matrix.shape[0], BLANK_ROWS)
            )
            blanks = (pyarrow.table({"": pyarrow.nulls(length)}) for length in lengths)
            for table in shard.labels() if shard.labels else blanks:
                own, count = dict(zip(table.column_names, table.columns, strict=True)), len(table)
                columns = [own.get(name, pyarrow.nulls(count)) for name in self.schema.names]
                table = pyarrow.table(columns, self.schema.names).cast(self.schema)
                yield table if kept is None else table.filter(kept[start : start + count])
                start += count
