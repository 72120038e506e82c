"""Some whole lines of a table, and what is wrong with them as rows."""

import re
from dataclasses import dataclass
from functools import cached_property

from . import cells
from .layout import Layout
from .lines import each_row


@dataclass
class Block:
    data: bytes
    """In UTF-8, ending with a newline."""
    first_line: int
    length: int
    """In lines."""
    layout: Layout
    comments: int = 0
    hashed_rows: int = 0
    """Those that start with # but are no comments."""
    starts: list[int] | None = None
    """How many lines come before each row, if some cell has several."""

    def line_of(self, row: int) -> int:
        return self.first_line + (row if self.starts is None else self.starts[row])

    def name_cell(self, row: int, column: int) -> str:
        return self.layout.name_cell(self.line_of(row), column)

    def is_blank(self, row: int) -> bool:
        return not self._lines[self.line_of(row) - self.first_line].strip(f'{self.layout.sep} \t"')

    def clear_comments(self) -> None:
        def cleared(match: re.Match[str]) -> str:
            line = match[0]
            if self.layout.starts_with_text and line[1:2] != " " and self._is_row(line):
                self.hashed_rows += 1
                return line
            if not cells.is_comment(line):
                return line
            self.comments += 1
            return ""

        if b"#" in self.data and (self.data.startswith(b"#") or b"\n#" in self.data):
            self.data = re.sub(r"(?m)^#.*", cleared, self.data.decode()).encode()

    def check_rows(self, least: int = 0) -> int:
        """Slowly find where each starts and the most cells that any has. Raises for a bad one."""
        layout, most, self.starts = self.layout, 0, []
        width, sep = len(layout.names), layout.sep
        # After a number, more separators are harmless. After an empty cell, they may be a shift.
        is_closed = layout.reasons[-1] is None and all(layout.sample[-1])
        for row in each_row(self.data.decode(), sep):
            self.starts.append(row.line)
            line, most = self.first_line + row.line, max(most, len(row.cells))
            is_long = row.filled > width or (len(row.cells) > layout.fields and not is_closed)
            if row.filled and (is_long or len(row.cells) < least):
                cure = (
                    f"Put quotes around any cell that holds a {sep!r}"
                    if is_long
                    else "Write NA in each gap"
                )
                raise ValueError(
                    f"Line {line} has {len(row.cells)} cells, but the table has {width} columns. "
                    f"{cure}."
                )
            if any(self._is_row(part) for cell in row.cells for part in cell.split("\n")[1:]):
                raise ValueError(
                    f"Line {line} opens a quote that takes in the rows after it. Close it."
                )
        return most

    def require_no_heading(self) -> None:
        if (
            self.layout.heading
            and (at := (b"\n" + self.data).find(b"\n" + self.layout.heading)) >= 0
        ):
            line = self.first_line + self.data.count(b"\n", 0, at)
            raise ValueError(f"Line {line} repeats the header. Delete it.")

    @cached_property
    def _lines(self) -> list[str]:
        return self.data.decode().split("\n")

    def _is_row(self, line: str) -> bool:
        """Whether it has some number, and the table's length."""
        lengths = range(len(self.layout.names), self.layout.fields + 1)
        rows = each_row(line, self.layout.sep)
        return any(len(row.cells) in lengths and cells.Kind.NUMBER in row.kinds for row in rows)
