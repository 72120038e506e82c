"""One block of lines as numbers and labels, by pandas's parser."""

import io
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas

from ...accuracy import Floats
from ..options import Options
from . import cells
from .layout import Layout
from .lines import each_row


class NotANumber(ValueError):
    """`is_text` says whether the column has no numbers at all in this block."""

    def __init__(self, message: str, column: int, is_text: bool) -> None:
        super().__init__(message)
        self.column, self.is_text = column, is_text


@dataclass
class Block:
    text: str
    first_line: int
    layout: Layout
    options: Options
    comments: int = 0
    _rows: int = 0

    def parse(
        self, used: list[int], labels: list[int], as_text: list[int]
    ) -> tuple[Floats, Any, Floats]:
        """Its numbers, its labels with blanks around them, and which rows of the text those are."""
        self._clear_comments()
        frame = self._frame(as_text)
        chosen = frame.take(used, axis=1)
        for at, dtype in zip(used, chosen.dtypes, strict=True):
            if dtype.kind not in "fiu":
                chosen[at] = self._numbers(chosen[at].tolist(), at)
        values, rows = chosen.to_numpy(np.float64)[1:], np.arange(len(frame) - 1)
        if not np.isfinite(values).all():
            for row, at in np.argwhere(np.isinf(values))[:1]:
                raise ValueError(f"{self.name_cell(row, used[at])} is infinite. Correct it.")
            blank = [
                row
                for row in np.flatnonzero(np.isnan(values).all(1)).tolist()
                if self._is_blank(row)
            ]
            rows = np.delete(rows, blank)
            values = values[rows] if blank else values
        return values, frame.take(labels, axis=1).take(rows + 1), rows

    def line_of(self, row: int) -> int:
        return self.first_line + (row if self._starts is None else self._starts[row])

    def name_cell(self, row: int, column: int) -> str:
        return self.layout.name_cell(self.line_of(row), column)

    def _frame(self, as_text: list[int]) -> Any:
        layout, sep = self.layout, self.layout.sep
        # pandas takes the first line's length on trust, so that line is ours, with a cell to spare.
        first = sep.join("0" * (layout.fields + 1))
        try:
            frame = pandas.read_csv(
                io.BytesIO(f"{first}\n{self.text}".encode()),
                sep=r"\s+" if sep == " " else sep,
                decimal=layout.decimal or ".",
                header=None,
                converters=dict.fromkeys(as_text, " ".__add__),  # So that a label "NA" stays one.
                na_values=cells.MISSING_MARKS,
                keep_default_na=False,
                skipinitialspace=True,
                skip_blank_lines=False,
                low_memory=False,
            )
        except pandas.errors.ParserError as error:
            self._require_rows()
            line = self.first_line + max((row.line for row in each_row(self.text, sep)), default=0)
            raise ValueError(f"Line {line} opens a quote that is never closed ({error}).") from None
        self._rows = len(frame) - 1
        spare = frame.iloc[1:, len(layout.names) :].notna().to_numpy().any()
        if spare or self._starts is not None:
            self._require_rows()
        return frame

    @cached_property
    def _starts(self) -> list[int] | None:
        """How many lines come before each row, if some cell has several."""
        if '"' not in self.text or self._rows == self.text.count("\n") + (self.text[-1] != "\n"):
            return None
        return [row.line for row in each_row(self.text, self.layout.sep)]

    @cached_property
    def _lines(self) -> list[str]:
        return self.text.split("\n")

    def _require_rows(self) -> None:
        width, sep = len(self.layout.names), self.layout.sep
        for row in each_row(self.text, sep):
            line = self.first_line + row.line
            if row.filled > width or len(row.cells) > self.layout.fields + 1:
                raise ValueError(
                    f"Line {line} has {len(row.cells)} cells, but the table has {width} columns. "
                    f"Put quotes around any cell that holds a {sep!r}."
                )
            if any(self._is_row(part) for cell in row.cells for part in cell.split("\n")[1:]):
                raise ValueError(
                    f"Line {line} opens a quote that takes in the rows after it. Close it."
                )

    def _is_row(self, line: str) -> bool:
        """Whether it has some number, and the table's length."""
        return any(
            len(self.layout.names) <= len(row.cells) <= self.layout.fields
            and cells.Kind.NUMBER in row.kinds
            for row in each_row(line, self.layout.sep)
        )

    def _is_blank(self, row: int) -> bool:
        return not self._lines[self.line_of(row) - self.first_line].strip(f'{self.layout.sep} \t"')

    def _clear_comments(self) -> None:
        def cleared(match: re.Match[str]) -> str:
            line = match[0]
            is_label = self.layout.reasons[0] and line[1:2] != " " and self._is_row(line)
            if is_label or not cells.is_comment(line):
                return line
            self.comments += 1
            return ""

        if "#" in self.text and (self.text[0] == "#" or "\n#" in self.text):
            self.text = re.sub(r"(?m)^#.*", cleared, self.text)

    def _numbers(self, column: list[Any], at: int) -> list[float]:
        """For what pandas left as text: thousands marks, stray blanks, or a typo."""
        decimal, spell = self.layout.decimal or ".", self.options.spell
        texts = ["" if pandas.isna(cell) else str(cell).strip() for cell in column[1:]]
        values = [cells.number(text, decimal) for text in texts]
        # Among 1.5 and 2.25, 1,234 is more likely a slip than a thousand.
        if not self.options.decimal and (
            not self.layout.decimal or any(decimal in t for t in texts)
        ):
            doubts = (decimal not in text and cells.is_ambiguous(text) for text in texts)
            values = [None if doubt else value for doubt, value in zip(doubts, values, strict=True)]
        if None in values:
            row = values.index(None)
            problem = (
                f"is not a number. Correct it, or set the column aside with {spell('exclude')}"
            )
            if cells.decimals_for(texts[row]):
                problem = f"may have another decimal mark. Correct it, or pass {spell('decimal')}"
            message = f"{self.name_cell(row, at)} is {texts[row][:60]!r}, which {problem}."
            raise NotANumber(message, at, cells.are_text(texts))
        return [0.0, *(value or 0.0 for value in values)]
