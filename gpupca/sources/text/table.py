"""A text file, parsed once on several threads into numbers and labels."""

import re
import zlib
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from functools import cached_property
from gzip import BadGzipFile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow

from ...hardware import usable_cores
from ...progress import Bar
from ..inputs import naming
from ..matrix import Array
from ..options import EMPTY, TEXT, Options, carried, choose, for_model, listed
from ..parts import CACHED
from ..paths import suffix_of
from ..shard import Shard
from ..spill import Spill
from ..stored import stored
from . import cells, lines
from .layout import Layout, work_out
from .parsing import MarkFound, NotANumber, Parsed, Parser

# A block has this many characters, or so many for each column, which repays the work on those.
BLOCK_CHARACTERS, COLUMN_CHARACTERS = 2**22, 2**10
MOST_THREADS = 8
# In each block, this many cells of a text column are looked at for numbers, and so many last rows
# for a total.
SPOT_CHECKS, SUMMARY_ROWS = 16, 6
_WHOLE = r"^\s*(0|-?[1-9][0-9]{0,17})\s*$"
_SUMMARY = re.compile(r"(?i)((grand )?total.*|gesamt.*|sum(me)?|all|mean|average|avg):?")


def open_text(path: Path, options: Options, spill: Spill) -> Shard:
    with naming(str(path)):
        try:
            with lines.opened(path, options) as file:
                layout = work_out(
                    lines.head(file), suffix_of(path).startswith((".tsv", ".tab")), options
                )
            options = for_model(options, layout.names) if layout.has_header else options
            while not (table := _Table(layout, options, spill)).read(path):
                pass
        except (BadGzipFile, EOFError, zlib.error) as error:
            raise ValueError(f"It is cut short, or is not gzipped ({error}).") from None
        return table.shard(path)


class _Table:
    def __init__(self, layout: Layout, options: Options, spill: Spill) -> None:
        self.layout, self.options, self.spill = layout, options, spill
        self.used, self.aside = choose(layout.names, layout.reasons, options)
        if not self.used:
            raise ValueError(f"No column of numbers is left among {listed(layout.names)}.")
        self.labels = carried(layout.names, self.aside, options)
        self.spots: dict[int, list[str]] = {at: [] for at in self.labels if self.aside[at] == TEXT}
        self.blocks: list[tuple[Callable[[], Array], Callable[[], list[Any]]]] = []
        self.rows = self.comments = self.hashed_rows = 0
        required = set(options.required)
        self.has_numbers = np.array([layout.names[at] in required for at in self.used])
        """Or must have, since it was asked for."""
        self.has_numbers |= options.columns is not None
        self.sums, self.first_gaps = np.zeros(len(self.used)), np.full(len(self.used), np.inf)

    def read(self, path: Path) -> bool:
        """False if later rows changed the layout, by a decimal mark or a column of text."""
        layout = self.layout
        parser = Parser(layout, self.options, self.used, self.labels)
        size = max(BLOCK_CHARACTERS, COLUMN_CHARACTERS * layout.fields)
        try:
            with (
                lines.opened(path, self.options) as file,
                Bar(self.options.progress) as bar,
                closing(_in_order(parser, lines.blocks(file, layout.skipped, size))) as results,
            ):
                bar.start(path.name, None)
                for parsed in results:
                    self._add(parsed)
                    bar.advance(len(parsed.values))
        except MarkFound as found:
            (layout.decimal,) = found.args
            return False
        except NotANumber as error:
            had_numbers = self.has_numbers[self.used.index(error.column)]
            if had_numbers or cells.count_numbers(layout.sample[error.column]) or not error.is_text:
                raise
            layout.reasons[error.column] = TEXT
            return False
        return True

    def shard(self, path: Path) -> Shard:
        layout, notes, blocks = self.layout, list(self.layout.notes), self.blocks
        for at, spots in self.spots.items():
            if self.rows > len(layout.sample[at]) and 2 * cells.count_numbers(spots) > len(spots):
                raise ValueError(
                    f"Column {layout.names[at]!r} starts with text, such as "
                    f"{max(layout.sample[at])!r}, but is mostly numbers. Correct it, or set it "
                    f"aside with {self.options.spell('exclude')}."
                )
        if self.comments:
            notes.append(f"Skipped {self.comments:,} line(s) among the rows that start with #.")
        if 0 < self.hashed_rows < self.rows:
            notes.append(
                f"Read {self.hashed_rows:,} row(s) that start with # as data. To skip one, add a "
                "blank after the #."
            )
        if self.rows > 3 and self.used[1:] and _adds_up(self.blocks[-1][0]()[-1], self.sums):
            notes.append("The last row is the sum of the others. If it is a total, delete it.")
        kept = np.flatnonzero(self.has_numbers)
        empty = {self.used[at]: EMPTY for at in np.flatnonzero(~self.has_numbers)}
        names = [layout.names[self.used[at]] for at in kept]

        def arrays(length: int) -> Iterator[Array]:
            return (values()[:, kept] if empty else values() for values, _ in blocks)

        shape, known = (self.rows, len(kept)), names if layout.has_header else None
        matrix = stored(str(path), shape, np.dtype(np.float64), arrays, CACHED, known)
        aside = {layout.names[at]: why for at, why in sorted((self.aside | empty).items())}
        return Shard(matrix, names, aside, notes, self._label_tables if self.labels else None)

    def _add(self, parsed: Parsed) -> None:
        block, values, sums, labels, rows = parsed
        self.comments += block.comments
        self.hashed_rows += block.hashed_rows
        if not len(values):
            return
        self.has_numbers |= ~np.isnan(sums)
        if (holed := np.flatnonzero(np.isnan(sums))).size:
            gaps = np.isnan(values[:, holed])
            self.has_numbers[holed] |= ~gaps.all(0)
            firsts = [block.line_of(row) for row in rows[gaps.argmax(0)]]
            self.first_gaps[holed] = np.minimum(self.first_gaps[holed], firsts)
        self._require_complete()
        self._require_no_total(parsed)
        for at, column in zip(self.labels, labels, strict=True):
            if at in self.spots:
                places = range(0, len(column), -(-len(column) // SPOT_CHECKS))
                self.spots[at] += [str(column[row].as_py() or "").strip() for row in places]
        self.blocks.append((self.spill.keep(values), self.spill.keep(labels)))
        self.rows, self.sums = self.rows + len(values), self.sums + sums

    def _require_complete(self) -> None:
        gaps, spell = np.where(self.has_numbers, self.first_gaps, np.inf), self.options.spell
        if self.options.missing == "error" and np.isfinite(gaps.min()):
            raise ValueError(
                f"{self.layout.name_cell(int(gaps.min()), self.used[gaps.argmin()])} is missing. "
                f"Fill it in, or pass {spell('missing', 'drop')} or {spell('missing', 'mean')}."
            )

    def _require_no_total(self, parsed: Parsed) -> None:
        """A spreadsheet's last rows often sum up the others."""
        values, first = parsed.values, max(0, len(parsed.values) - SUMMARY_ROWS)
        for column in parsed.labels:
            for at, name in enumerate(column[first:].to_pylist(), first):
                if not _SUMMARY.fullmatch(name := str(name).strip()):
                    continue
                sums = self.sums + np.nansum(values[:at], 0)
                likely = np.array([sums, sums / max(self.rows + at, 1)])
                agreed = np.isclose(values[at], likely, rtol=0.02).any(0)
                if 2 * agreed.sum() > np.isfinite(values[at] + sums).sum():
                    raise ValueError(
                        f"Line {parsed.block.line_of(parsed.rows[at])}, {name!r}, sums up the rows "
                        "above it, and is no sample. Delete it, or start it with '# '."
                    )

    def _label_tables(self) -> Iterator[Any]:
        from pyarrow.compute import utf8_trim_whitespace as trimmed

        names = [self.layout.names[at] for at in self.labels]
        for _, labels in self.blocks:
            pairs = zip(labels(), self._label_types, strict=True)
            yield pyarrow.table([trimmed(column).cast(kind) for column, kind in pairs], names)

    @cached_property
    def _label_types(self) -> list[str]:
        """Labels are whole numbers if they would all be written again as they are."""
        from pyarrow import compute

        whole = [True] * len(self.labels)
        for _, labels in self.blocks:
            whole = [
                so_far and compute.all(compute.match_substring_regex(column, _WHOLE)).as_py()
                for so_far, column in zip(whole, labels(), strict=True)
            ]
        return ["int64" if each else "string" for each in whole]


def _adds_up(last: Array, sums: Array) -> bool:
    return bool(last.any() and np.allclose(2 * last, sums, rtol=1e-4, atol=0))


def _in_order(
    parser: Parser, blocks: Iterable[tuple[bytes, int, int]]
) -> Generator[Parsed, None, None]:
    """Results as they come due, with only a few blocks in hand."""
    threads, pending = min(MOST_THREADS, usable_cores()), deque[Future[Parsed]]()
    with ThreadPoolExecutor(threads, thread_name_prefix="gpupca-parser") as pool:
        for block in blocks:
            pending.append(pool.submit(parser, *block))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
