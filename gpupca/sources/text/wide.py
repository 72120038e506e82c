"""Parse a very wide block as one long column, which spares the parser its work on each."""

from typing import Any

import numpy as np
import pyarrow
import pyarrow.csv

from ...accuracy import Floats
from . import cells
from .block import Block
from .lines import each_row

# From this many columns it is quicker, if no more than so many are not numbers to be used.
LEAST_WIDTH, MOST_OTHERS = 1000, 32
_NEWLINE, _ZERO = b"\n0"


def parse_wide(block: Block, used: list[int], labels: list[int]) -> tuple[Floats, list[Any]] | None:
    """Its numbers and labels, or None unless it is wide and each separator ends a cell."""
    layout, data = block.layout, np.frombuffer(block.data, np.uint8)
    if layout.fields < LEAST_WIDTH or layout.fields - len(used) > MOST_OTHERS:
        return None
    ends = np.flatnonzero((data == ord(layout.sep)) | (data == _NEWLINE))
    if len(ends) != block.length * layout.fields:
        return None
    if (data[ends[layout.fields - 1 :: layout.fields]] != _NEWLINE).any():
        return None
    column, texts = data.copy(), dict[int, list[str]]()
    column[ends] = _NEWLINE
    for at in set(range(len(layout.names))) - set(used):
        texts[at] = []
        for cell in range(at, len(ends), layout.fields):
            place = slice(ends[cell - 1] + 1 if cell else 0, ends[cell])
            if (text := block.data[place].decode()).count('"') % 2:
                return None
            texts[at] += [row.cell(0) for row in each_row(text + "\n", layout.sep)]
            column[place] = _ZERO
    values = _numbers(column, layout.decimal or ".")
    if len(values) != len(ends):
        return None
    values = values.reshape(block.length, layout.fields)
    if not np.isnan(values[:, len(layout.names) :]).all():
        return None
    values = values if used == list(range(layout.fields)) else values.take(used, 1)
    return values, [pyarrow.array(texts[at], pyarrow.string()) for at in labels]


def _numbers(column: Floats, decimal: str) -> Floats:
    table = pyarrow.csv.read_csv(
        pyarrow.BufferReader(column),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=2**18, column_names=["x"]),
        pyarrow.csv.ParseOptions(delimiter=";", ignore_empty_lines=False),
        pyarrow.csv.ConvertOptions(
            column_types={"x": pyarrow.float64()},
            null_values=list(cells.MISSING_MARKS),
            decimal_point=decimal,
        ),
    )
    return table["x"].to_numpy()
