"""A text file, parsed once on several threads into numbers and labels."""

import re
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from gzip import BadGzipFile
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ...hardware import usable_cores
from ...progress import Bar
from ..inputs import naming
from ..matrix import Array
from ..options import EMPTY, TEXT, Options, carried, choose, for_model
from ..parts import CACHED
from ..shard import Shard
from ..spill import Spill
from ..stored import stored
from . import cells, lines
from .layout import Layout, work_out
from .parsing import Block, NotANumber

T = TypeVar("T")

# A block has this many characters, or so many for each column, which repays pandas's work on those.
BLOCK_CHARACTERS, COLUMN_CHARACTERS = 2**22, 2**11
MOST_THREADS = 8
# Of each block, this many cells of a text column are looked at for numbers.
SPOT_CHECKS = 16
SUMMARY_ROWS, _SUMMARY = 6, re.compile(r"(?i)((grand )?totals?|sum(me)?|mean|average|avg):?")


def open_text(path: Path, options: Options, spill: Spill) -> Shard:
    with naming(str(path)):
        try:
            with lines.opened(path, options) as file:
                layout = work_out(lines.head(file), options)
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
            raise ValueError(f"No column of numbers is left among {layout.names[:12]}.")
        self.labels = carried(self.aside)
        self.integers = {
            at
            for at in self.labels
            if any(layout.sample[at]) and cells.are_integers(layout.sample[at])
        }
        self.as_text = [at for at in self.labels if at not in self.integers]
        self.spotted: dict[int, list[str]] = {
            at: [] for at in self.as_text if self.aside[at] == TEXT
        }
        self.blocks: list[tuple[Callable[[], Array], Callable[[], Any]]] = []
        self.rows = self.comments = 0
        self.has_numbers = np.isin([layout.names[at] for at in self.used], list(options.required))
        self.has_numbers |= options.columns is not None
        """Or must have, since it was asked for."""
        self.sums = np.zeros(len(self.used))
        self.first_gap = np.full(len(self.used), np.inf)
        """The line of each column's first missing value."""

    def read(self, path: Path) -> bool:
        """False if a column that began empty proves to be text, and the layout now says so."""
        layout = self.layout
        size = max(BLOCK_CHARACTERS, COLUMN_CHARACTERS * layout.fields)

        def parse(text: str, line: int) -> Any:
            block = Block(text, line, layout, self.options)
            return block, *block.parse(self.used, self.labels, self.as_text)

        with lines.opened(path, self.options) as file, Bar(self.options.progress) as bar:
            bar.start(path.name, None)
            try:
                with closing(_in_order(parse, lines.blocks(file, layout.skipped, size))) as parsed:
                    for block, values, labels, rows in parsed:
                        self._add(block, values, labels, rows)
                        bar.advance(len(values))
            except NotANumber as error:
                if (
                    not error.is_text
                    or self.has_numbers[self.used.index(error.column)]
                    or cells.count_numbers(layout.sample[error.column])
                ):
                    raise
                layout.reasons[error.column] = TEXT
                return False
        return True

    def shard(self, path: Path) -> Shard:
        layout, notes = self.layout, list(self.layout.notes)
        for at, spots in self.spotted.items():
            if cells.count_numbers(spots) > 0.75 * len(spots):
                cure = self.options.spell("exclude")
                raise ValueError(
                    f"Column {layout.names[at]!r} starts with text, such as "
                    f"{max(layout.sample[at])!r}, but is mostly numbers. Correct it, or set it "
                    f"aside with {cure}."
                )
        kept = np.flatnonzero(self.has_numbers)
        empty = {
            at: EMPTY for at, filled in zip(self.used, self.has_numbers, strict=True) if not filled
        }
        names, blocks = [layout.names[self.used[at]] for at in kept], self.blocks
        if self.comments:
            notes.append(f"Skipped {self.comments:,} line(s) among the rows that start with #.")

        def arrays(length: int) -> Iterator[Array]:
            return (values()[:, kept] if empty else values() for values, _ in blocks)

        shape, known = (self.rows, len(kept)), names if layout.has_header else None
        matrix = stored(str(path), shape, np.dtype(np.float64), arrays, CACHED, known)
        aside = {layout.names[at]: why for at, why in sorted((self.aside | empty).items())}
        return Shard(matrix, names, aside, notes, self._label_tables if self.labels else None)

    def _add(self, block: Block, values: Array, labels: Any, rows: Array) -> None:
        self.comments += block.comments
        if not len(values):
            return
        gaps = np.isnan(values)
        holed = np.flatnonzero(gaps.any(0))
        self.has_numbers |= ~gaps.all(0)
        for at in holed[np.isinf(self.first_gap[holed])]:
            self.first_gap[at] = block.line_of(rows[gaps[:, at].argmax()])
        self._require_complete()
        self._require_no_total(block, values, labels, rows)
        for at, spots in self.spotted.items():
            spots += labels[at].iloc[:: -(-len(labels) // SPOT_CHECKS)].str.strip().tolist()
        for at in list(self.integers):
            kind = labels[at].dtype.kind  # Any gap makes pandas take them as floats.
            if kind not in "if" or (kind == "f" and (labels[at].dropna() % 1).any()):
                self.integers.remove(at)
        self.blocks.append((self.spill.keep(values), self.spill.keep(labels)))
        self.rows += len(values)

    def _require_complete(self) -> None:
        gaps, spell = np.where(self.has_numbers, self.first_gap, np.inf), self.options.spell
        if self.options.missing == "error" and np.isfinite(gaps.min()):
            raise ValueError(
                f"{self.layout.name_cell(int(gaps.min()), self.used[gaps.argmin()])} is missing. "
                f"Fill it in, or pass {spell('missing', 'drop')} or {spell('missing', 'mean')}."
            )

    def _require_no_total(self, block: Block, values: Array, labels: Any, rows: Array) -> None:
        """A spreadsheet's last rows often sum up the others."""
        above, self.sums = self.sums, self.sums + np.nansum(values, 0)
        last = labels.iloc[-SUMMARY_ROWS:].to_numpy(object).tolist()
        for at, own in enumerate(last, len(values) - len(last)):
            if name := next((cell for cell in own if _SUMMARY.fullmatch(str(cell).strip())), None):
                sums = above + np.nansum(values[:at], 0)
                likely = np.array([sums, sums / max(self.rows + at, 1)])
                if np.isclose(values[at], likely, rtol=0.02).any(0).mean() > 0.5:
                    raise ValueError(
                        f"Line {block.line_of(rows[at])}, {name.strip()!r}, sums up the rows above "
                        "it, and is no sample. Delete it, or start it with '# '."
                    )

    def _label_tables(self) -> Iterator[Any]:
        import pyarrow.compute

        def column(series: Any, at: int) -> Any:
            array = pyarrow.array(series, from_pandas=True)
            if at in self.integers:
                return array.cast(pyarrow.int64())
            return pyarrow.compute.utf8_trim_whitespace(array.cast(pyarrow.large_string()))

        for _, labels in self.blocks:
            frame = labels()
            yield pyarrow.table(
                {self.layout.names[at]: column(frame[at], at) for at in self.labels}
            )


def _in_order(work: Callable[..., T], tasks: Iterable[tuple[Any, ...]]) -> Any:
    """Results as they come due, with only a few tasks in hand."""
    threads, pending = min(MOST_THREADS, usable_cores()), deque[Future[T]]()
    with ThreadPoolExecutor(threads, thread_name_prefix="gpupca-parser") as pool:
        for task in tasks:
            pending.append(pool.submit(work, *task))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
