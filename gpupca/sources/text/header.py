"""Tell a table's titles, its header and its first row of data apart."""

import re
from collections import Counter
from itertools import pairwise

from ..options import Options, is_id_name
from . import cells
from .cells import Kind
from .lines import Row, filled_rows

_COUNTER = re.compile(r"(?i)#|n[or]\.?|row.?(name|num)\w*|sample|subject|participant|patient|obs")
_LABEL = re.compile(r"(?i)name|label|gene|country|date|time|wavelength")


def heads_ids(name: str) -> bool:
    """Whether a first column of this name could number the rows."""
    return is_id_name(name) or bool(_COUNTER.fullmatch(name))


class Top:
    """The start of a table. Raises ValueError where that could mean two things."""

    def __init__(self, lines: list[str], sep: str, options: Options) -> None:
        self._lines, self._sep, self._options = lines, sep, options
        rows = _rows(lines, sep)
        if not (body := _body(rows)):
            raise ValueError(
                f"It has no rows of numbers. If its cells are not separated by {sep!r}, pass "
                f"{options.spell('sep')}."
            )
        self.length, self.width = len(body[0].cells), max(row.filled for row in body)
        self._numeric = [at for at in range(self.width) if _holds_numbers(body, at)]
        self.notes: list[str] = []
        start = self._start(rows, body)
        self.header = None if options.header is False else self._header(rows, start)
        self.data = rows[start + (self.header is rows[start]) :]
        if not self.data:
            raise ValueError("It has a header, but no rows of numbers.")
        between = lines[self.header.line + 1 : self.data[0].line] if self.header else []
        if count := sum(map(cells.is_comment, between)):
            self.notes.append(f"Skipped {count:,} line(s) below the header that start with #.")
        if titles := [row.line for row in rows[:start] if row is not self.header]:
            which = f"line {titles[0] + 1}" + f" to line {titles[-1] + 1}" * (len(titles) > 1)
            self.notes.insert(0, f"Skipped {which} as a title: {lines[titles[0]].strip()[:60]!r}.")

    def _start(self, rows: list[Row], body: list[Row]) -> int:
        """Up from the first sound row, through any with gaps, typos or the wrong length."""
        numeric = self._numeric
        sound = (row for row in body if 2 * len(row.of_kind(Kind.NUMBER, numeric)) > len(numeric))
        start = rows.index(next(sound, body[0]))
        while start:
            above = rows[start - 1]
            numbers, texts = (above.of_kind(kind, numeric) for kind in (Kind.NUMBER, Kind.TEXT))
            is_short = len(above.cells) < self.length - 1 and 2 * len(numbers) < len(numeric)
            is_lone = not numbers and above.filled == 1 < self.length
            if is_short or is_lone:
                is_words = self._sep == " " and (texts or not numbers)
                if is_words or not any(map(self._fits, rows[: start - 1])):
                    break
            elif len(texts) > len(numbers) and not len(set(texts)) == 1 < len(texts):
                break  # The same text throughout would be a stand-in for numbers.
            start -= 1
        return start

    def _header(self, rows: list[Row], start: int) -> Row | None:
        """The row of names, which may be the `start` itself."""
        options, top, above = self._options, rows[start], rows[start - 1] if start else None
        if above is not None and self._fits(above):
            before = rows[max(start - 2, 0)]
            if self._could_head(before, above) and len(before.cells) == len(above.cells):
                raise ValueError(
                    f"Lines {before.line + 1} and {above.line + 1} both look like a header. Delete "
                    "one, or start it with #."
                )
            return above
        wanted = set(options.features or ())
        if options.header or (wanted and wanted <= set(map(cells.unescaped, top.cells))):
            return top
        if len(rows) > start + 1 and self._looks_like_names(top, rows[start + 1]):
            cure = options.spell("header", False)
            self.notes.append(
                f"Read line {top.line + 1} as the header. If it is data, pass {cure}."
            )
            return top
        if top.line and cells.is_comment(line := self._lines[top.line - 1]):  # From numpy.savetxt.
            for row in filled_rows(line.removeprefix("#"), self._sep):
                if row.filled == self.width and self._fits(row):
                    return Row(top.line - 1, row.cells)
        if above is not None and self._could_head(above, top):
            raise ValueError(
                f"Line {above.line + 1} has {above.filled} names, but the rows have {self.width} "
                f"cells when split at {self._sep!r}. Correct the header or, if that line is a "
                f"title, pass {options.spell('header', False)}."
            )
        self.notes.append(
            f"Read line {top.line + 1} as data, since it holds numbers. If it is the header, pass "
            f"{options.spell('header', True)}."
        )
        return None

    def _could_head(self, row: Row, below: Row) -> bool:
        """Whether it is too much like a header to be skipped as a title."""
        is_full = row.filled > 1 and all(row.cells[1:]) and Kind.NUMBER not in row.kinds
        return is_full and row.line + 1 == below.line and self._sep != " "

    def _fits(self, row: Row) -> bool:
        """Whether it could name the columns. R leaves out a name for the row names."""
        if len(row.cells) == self.width - 1 > 1:
            return all(row.cells)
        if len(row.cells) < self.width or row.filled > self.length + (self._sep != " "):
            return False
        unnamed = [at for at in self._numeric if not row.cells[at]]
        return (
            2 * len(unnamed) < len(self._numeric) or unnamed == self._numeric[:1] != self._numeric
        )

    def _looks_like_names(self, top: Row, second: Row) -> bool:
        """For a row that is largely numbers, such as years or wavelengths."""
        numeric, corner = self._numeric, top.cells[0]
        if texts := top.of_kind(Kind.TEXT, numeric):  # A typo would have a digit.
            return all(heads_ids(text) or not re.search(r"\d", text) for text in texts)
        if not corner and second.cells[0] and all(top.cells[1 : top.filled]):
            return 0 not in numeric or _counts_up(top, numeric)
        if top.kinds[0] is Kind.TEXT and (heads_ids(corner) or _LABEL.fullmatch(corner)):
            return second.cells[0] != corner and not heads_ids(second.cells[0])
        return (
            Kind.TEXT in top.kinds and _counts_up(top, numeric) and not _counts_up(second, numeric)
        )


def _rows(lines: list[str], sep: str) -> list[Row]:
    """Without comments. Where the first column is labels, such as #1, a whole row is no comment."""
    rows = filled_rows("".join("\n" if cells.is_comment(line) else line for line in lines), sep)
    if (body := _body(rows)) and _holds_numbers(body, 0):
        return rows
    tight = [at for at, line in enumerate(lines) if cells.is_comment(line) and line[1] != " "]
    hashed = _body([Row(at, row.cells) for at in tight for row in filled_rows(lines[at], sep)])
    fitting = [row for row in hashed if not body or len(row.cells) == len(body[0].cells)]
    return sorted(rows + fitting, key=lambda row: row.line)


def _body(rows: list[Row]) -> list[Row]:
    """The rows with numbers that have the usual length; in a tie, that of the last."""
    with_numbers = [row for row in rows if Kind.NUMBER in row.kinds]
    votes = Counter(len(row.cells) for row in reversed(with_numbers))
    usual = max(votes, key=votes.__getitem__, default=0)
    return [row for row in with_numbers if len(row.cells) == usual]


def _holds_numbers(body: list[Row], column: int) -> bool:
    kinds = [row.kinds[column] for row in body]
    return kinds.count(Kind.NUMBER) >= max(1, kinds.count(Kind.TEXT))


def _counts_up(row: Row, numeric: list[int]) -> bool:
    """Whether its numbers go in even steps, as years do, or run one way too long for chance."""
    found = (
        cells.number(cell.replace(",", "."), ".") for cell in row.of_kind(Kind.NUMBER, numeric)
    )
    values = [value for value in found if value is not None]
    steps = [b - a for a, b in pairwise(values)]
    if len(set(steps)) == 1 and steps[0] and values[0] % 1 == 0:
        is_year = steps[0] == 1 and 1800 < values[0] < 2200
        return (
            is_year
            or len(steps) > 3
            or values[:2] == [0, 1]
            or (len(steps) > 1 and values[0] >= 200)
        )
    return len(steps) > 6 and (min(steps) > 0 or max(steps) < 0)
