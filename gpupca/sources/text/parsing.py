"""A block's numbers and labels: by Arrow if it is regular, and otherwise by pandas."""

import io
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow
import pyarrow.csv

from ...accuracy import Floats
from ...extras import optional
from ..options import Options
from . import cells
from .block import Block
from .layout import Layout
from .lines import Row, filled_rows
from .marks import decimal_mark
from .wide import parse_wide

# Arrow takes this many bytes at once, which stay in the cache, or so many for each column.
CHUNK_BYTES, COLUMN_BYTES = 2**19, 2**12
_MARKED = re.compile(rb"[.,]\d+[ \"]*[;\n]")


class NotANumber(ValueError):
    """`is_text` says whether the column looks like labels in this block."""

    def __init__(self, message: str, column: int, is_text: bool) -> None:
        super().__init__(message)
        self.column, self.is_text = column, is_text


class MarkFound(Exception):
    """The decimal mark, in a table that began with whole numbers."""


class Parsed(NamedTuple):
    block: Block
    values: Floats
    sums: Floats
    """Of the columns; NaN where one has a gap."""
    labels: list[Any]
    """Arrow's arrays of text, which may have blanks around it."""
    rows: Floats
    """Which of the block's rows these are."""


@dataclass
class Parser:
    layout: Layout
    options: Options
    used: list[int]
    labels: list[int]

    def __call__(self, data: bytes, first_line: int, length: int) -> Parsed:
        block, found = Block(data, first_line, length, self.layout), None
        block.clear_comments()
        block.require_no_heading()
        if self.layout.decimal is None and self.layout.sep == ";" and _MARKED.search(block.data):
            self._look_for_mark(block)
        if self.layout.is_plain:
            with suppress(pyarrow.ArrowInvalid, pyarrow.ArrowKeyError):
                found = parse_wide(block, self.used, self.labels) or self._by_arrow(block)
        values, labels = found or self._by_pandas(block)
        rows = np.arange(len(values))
        with np.errstate(all="ignore"):
            if not np.isfinite(sums := values.sum(0)).all():
                for row, at in np.argwhere(np.isinf(values))[:1]:
                    raise ValueError(
                        f"{block.name_cell(row, self.used[at])} is infinite. Correct it."
                    )
                if self.layout.sep == " ":  # A gap would have moved the cells after it.
                    block.check_rows(least=max(self.used) + 1)
                without_numbers = np.flatnonzero(np.isnan(values).all(1)).tolist()
                if blank := [row for row in without_numbers if block.is_blank(row)]:
                    rows = np.delete(rows, blank)
                    values, labels = values[rows], [column.take(rows) for column in labels]
                    sums = values.sum(0)
        return Parsed(block, values, sums, labels, rows)

    def _by_arrow(self, block: Block) -> tuple[Floats, list[Any]]:
        reading, converting = self._arrow_options
        has_quotes = b'"' in block.data
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self.layout.sep, newlines_in_values=has_quotes, ignore_empty_lines=False
        )
        table = pyarrow.csv.read_csv(pyarrow.BufferReader(block.data), reading, parsing, converting)
        if len(table) != block.length:
            block.check_rows()
        count = len(self.used)
        batches = table.select(range(count)).to_batches()
        parts = [batch.to_tensor(null_to_nan=True, row_major=False).to_numpy() for batch in batches]
        return np.concatenate(parts), [table[count + at] for at in range(len(self.labels))]

    @cached_property
    def _arrow_options(self) -> tuple[Any, Any]:
        layout, names = self.layout, [str(at) for at in range(self.layout.fields)]
        kinds = {names[at]: pyarrow.float64() for at in self.used}
        kinds |= {names[at]: pyarrow.string() for at in self.labels}
        kinds |= dict.fromkeys(names[len(layout.names) :], pyarrow.null())
        size = max(CHUNK_BYTES, COLUMN_BYTES * len(names))
        reading = pyarrow.csv.ReadOptions(use_threads=False, block_size=size, column_names=names)
        return reading, pyarrow.csv.ConvertOptions(
            check_utf8=False,
            column_types=kinds,
            include_columns=list(kinds),
            null_values=list(cells.MISSING_MARKS),
            decimal_point=layout.decimal or ".",
        )

    def _look_for_mark(self, block: Block) -> None:
        layout = self.layout
        rows = [
            Row(block.first_line - 1 + row.line, row.cells)
            for row in filled_rows(block.data.decode(), layout.sep)
        ]
        if mark := decimal_mark(rows, layout.reasons, layout.sep, self.options):
            raise MarkFound(mark)

    def _frame(self, block: Block, fields: int) -> Any:
        """None if a row has more cells, or a quote is not closed."""
        pandas, layout = optional("pandas", "Reading this table", "files"), self.layout
        # pandas takes the first line's length on trust, so that line is ours.
        first = layout.sep.join("0" * fields) + "\n"
        with suppress(pandas.errors.ParserError):
            return pandas.read_csv(
                io.BytesIO(first.encode() + block.data),
                sep=r"\s+" if layout.sep == " " else layout.sep,
                decimal=layout.decimal or ".",
                header=None,
                converters=dict.fromkeys(self.labels, " ".__add__),  # So a label "NA" stays one.
                na_values=cells.MISSING_MARKS,
                keep_default_na=False,
                skipinitialspace=True,
                skip_blank_lines=False,
                low_memory=False,
            ).iloc[1:]
        return None

    def _by_pandas(self, block: Block) -> tuple[Floats, list[Any]]:
        layout = self.layout
        if (frame := self._frame(block, layout.fields)) is None:
            frame = self._frame(block, max(layout.fields, block.check_rows()))
        elif (
            len(frame) != block.length
            or frame.iloc[:, len(layout.names) :].notna().to_numpy().any()
        ):
            block.check_rows()
        if frame is None:
            line = block.line_of(-1) if block.starts else block.first_line
            raise ValueError(f"Line {line} opens a quote that is never closed. Close it.")
        chosen = frame.take(self.used, axis=1)
        for at, dtype in zip(self.used, chosen.dtypes, strict=True):
            if dtype.kind not in "fiu":
                texts = [str(cell).strip() for cell in chosen[at].astype(object).fillna("")]
                chosen[at] = self._numbers(block, texts, at)
        labels = [pyarrow.array(frame[at].to_numpy(object), pyarrow.string()) for at in self.labels]
        return chosen.to_numpy(np.float64), labels

    def _numbers(self, block: Block, texts: list[str], at: int) -> list[float | None]:
        """For what pandas left as text: thousands marks, stray blanks, or a typo."""
        if self.layout.decimal is None and any("," in text for text in texts):
            self._look_for_mark(block)
        decimal, spell = self.layout.decimal or ".", self.options.spell
        values = [cells.number(text, decimal) for text in texts]
        # Among 1.5 and 2.25, 1,234 is more likely a slip than a thousand.
        is_doubtful = not self.layout.decimal or any(decimal in text for text in texts)
        if is_doubtful and not self.options.decimal:
            doubts = (decimal not in text and cells.is_ambiguous(text) for text in texts)
            values = [None if doubt else value for doubt, value in zip(doubts, values, strict=True)]
        if None in values:
            row = values.index(None)
            problem = (
                f"is not a number. Correct it, or set the column aside with {spell('exclude')}"
            )
            if cells.decimals_for(texts[row]):
                problem = f"may have another decimal mark. Correct it, or pass {spell('decimal')}"
            message = f"{block.name_cell(row, at)} is {texts[row][:60]!r}, which {problem}."
            raise NotANumber(message, at, cells.are_text(texts))
        return values
