"""Work out from a table's first lines how it is laid out, and what each column is."""

import re
from dataclasses import dataclass, field
from functools import cached_property

from ..options import ROW_LABEL, TEXT, Options, distinct, is_id_name
from . import cells
from .cells import Kind
from .header import Top, heads_ids
from .marks import decimal_mark, separator


@dataclass
class Layout:
    sep: str
    decimal: str | None
    """None if nothing has shown it yet."""
    skipped: int
    """Lines before the data."""
    fields: int
    """The cells in a line, counting any empty ones at its end."""
    names: list[str]
    has_header: bool
    reasons: list[str | None]
    """Why each column is not numbers to be fitted."""
    sample: list[list[str]] = field(repr=False)
    """Each column's first cells."""
    notes: list[str]
    heading: bytes | None
    """The header's line, if it holds both numbers and other cells and so could pass for a row."""
    is_plain: bool
    """Whether no blanks come between a separator and a quote."""

    @cached_property
    def starts_with_text(self) -> bool:
        """Whether a row could start with a label such as #1."""
        return cells.are_text(self.sample[0])

    def name_cell(self, line: int, column: int) -> str:
        name = f" ({self.names[column]!r})" if self.has_header else ""
        return f"The cell at line {line}, column {column + 1}{name}"


def work_out(lines: list[str], has_tabs: bool, options: Options) -> Layout:
    """Raises ValueError where the lines could mean two things. `has_tabs` is by the file's name."""
    if not (plain := [line for line in lines if line.strip() and not line.startswith("# ")]):
        raise ValueError("It has no rows.")
    sep = options.sep or separator(plain, has_tabs)
    top = Top(lines, sep, options)
    header, data = top.header, top.data
    given = header.cells[: max(header.filled, top.width)] if header else []
    given = [""] * (top.width - len(given)) + given
    sample = [[row.cell(at) for row in data] for at in range(len(given))]
    with_text = {at for row in data for at, kind in enumerate(row.kinds) if kind is Kind.TEXT}
    reasons = [
        TEXT if at in with_text and cells.are_text(own) else None for at, own in enumerate(sample)
    ]
    names = distinct(cells.unescaped(name) or f"column {at + 1}" for at, name in enumerate(given))
    fields = max(len(given), top.length)
    is_plain = not re.search(f'(?m)(^|{re.escape(sep)}) +"', "".join(lines[data[0].line :]))
    is_mixed = header and Kind.NUMBER in header.kinds and len(set(header.kinds)) > 1
    heading = lines[header.line].encode() if header and is_mixed else None
    layout = Layout(
        sep,
        None,
        data[0].line,
        fields,
        names,
        bool(header),
        reasons,
        sample,
        top.notes,
        heading,
        is_plain,
    )
    if header:
        _mark_ids(layout, given, options)
    if header and len(header.cells) < top.width and not options.index:
        _require_row_names(layout, lines[data[0].line], options)
    layout.decimal = options.decimal or decimal_mark(data, reasons, sep, options)
    return layout


def _mark_ids(layout: Layout, given: list[str], options: Options) -> None:
    """Set aside the columns that number the rows, and speak of any other that is named so."""
    first = next(at for at, column in enumerate(layout.sample) if any(column))
    for at, name in enumerate(given):
        # Further along, "index" may well be a measurement.
        if not (
            heads_ids(name) if at == first else name.lower().endswith("id") and is_id_name(name)
        ):
            continue
        if layout.reasons[at] or _are_ids([cell for cell in layout.sample[at] if cell]):
            layout.reasons[at] = ROW_LABEL if at == first or not layout.reasons[at] else TEXT
            layout.names[at] = layout.names[at] if name or "id" in layout.names else "id"
        elif is_id_name(name) and not (
            options.columns or options.exclude or options.index or options.features
        ):
            layout.notes.append(
                f"Used column {layout.names[at]!r}, since it is not distinct whole numbers. If it "
                f"labels the rows, pass {options.spell('index', at + 1)}."
            )


def _require_row_names(layout: Layout, first_line: str, options: Options) -> None:
    """A header that is one name short is R's, unless the last column could be unnamed remarks."""
    first, last, width = layout.sample[0], layout.sample[-1], len(layout.names)
    numbers = [int(cell) for cell in first if cell.isdecimal()]
    counts = bool(numbers) and max(numbers) - min(numbers) < len(numbers)
    is_label = counts or first_line.lstrip().startswith('"') or cells.are_text(first)
    if not layout.reasons[0] or (layout.reasons[-1] and not (is_label and all(last))):
        raise ValueError(
            f"The header has {width - 1} names for {width} columns. Add the missing name or, if "
            f"the first column labels the rows, pass {options.spell('index', 1)}."
        )
    layout.notes.append("Took column 1 as row labels, since the header is one name short.")


def _are_ids(column: list[str]) -> bool:
    are_whole = all(re.fullmatch(r"[-+]?\d+([.,]0*)?", cell) for cell in column)
    return are_whole and len(set(column)) == len(column) > 0
