"""A text file's lines, and their cells."""

import csv
import gzip
import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TextIO

import numpy as np

from ..options import Options
from .cells import Kind, kind_of

# The head has this many characters and then this many more lines, which may each be as long.
HEAD_CHARACTERS, MORE_LINES = 2**17, 4
# A block is made up to this many lines longer, so as not to end within quotes.
LONGEST_CELL = 1000


@dataclass(eq=False)
class Row:
    line: int
    """Counting from 0."""
    cells: list[str]

    @cached_property
    def kinds(self) -> list[Kind]:
        return [kind_of(cell) for cell in self.cells]

    @cached_property
    def filled(self) -> int:
        """Its length without empty cells at the end."""
        return next((at for at in range(len(self.cells), 0, -1) if self.cells[at - 1]), 0)

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    def of_kind(self, kind: Kind, columns: list[int]) -> list[str]:
        return [self.cells[at] for at in columns if at < len(self.cells) and self.kinds[at] is kind]


@contextmanager
def opened(path: Path, options: Options) -> Iterator[TextIO]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=options.encoding) as file:
            yield file
    except UnicodeError as error:
        raise ValueError(
            f"It is not {options.encoding} text ({error}). Name its encoding with "
            f"{options.spell('encoding')}, such as cp1252, latin-1 or utf-16."
        ) from None


def head(file: TextIO) -> list[str]:
    """Enough lines to tell how it is laid out."""
    lines, size, more = list[str](), 0, 0
    for line in file:
        lines.append(line if lines else line.removeprefix("\ufeff"))
        if line.strip() and not line.startswith("#"):
            size, more = size + len(line), more + (size > HEAD_CHARACTERS)
        if more == MORE_LINES:
            break
    if any("\0" in line for line in lines):
        raise UnicodeError("it holds zero bytes")
    return lines


def blocks(file: TextIO, skipped: int, size: int) -> Iterator[tuple[bytes, int, int]]:
    """Whole lines of about `size` characters, with the first one's number and their count."""
    for _ in range(skipped):
        file.readline()
    number = skipped + 1
    while text := file.read(size):
        parts = [(text.removeprefix("\ufeff") if number == 1 else text).encode()]
        quotes = _count(parts[0], b'"')
        while len(parts) == 1 or (quotes % 2 and len(parts) < LONGEST_CELL and parts[-1]):
            parts.append(file.readline().encode())
            quotes += parts[-1].count(b'"')
        data = b"".join(parts)
        data = data if data.endswith(b"\n") else data + b"\n"
        yield data, number, (length := _count(data, b"\n"))
        number += length


def _count(data: bytes, byte: bytes) -> int:
    """Several times as fast as bytes.count."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == byte[0])) if byte in data else 0


def filled_rows(text: str, sep: str) -> list[Row]:
    return [row for row in each_row(text, sep) if any(row.cells)]


def each_row(text: str, sep: str) -> Iterator[Row]:
    """A space stands for any run of blanks."""
    lines: Iterator[str] = io.StringIO(text)
    if sep == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader, before = csv.reader(lines, delimiter=sep, skipinitialspace=True), 0
    try:
        for cells in reader:
            yield Row(before, [cell.strip() for cell in cells])
            before = reader.line_num
    except csv.Error:  # A cell is too long, which pandas will say if it matters.
        return
