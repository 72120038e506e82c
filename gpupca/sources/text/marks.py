"""Work out a table's separator and decimal mark."""

from collections import Counter

from ..options import Options
from . import cells
from .cells import Kind
from .lines import Row, filled_rows

# Separators are compared on about this many characters, and decimal marks on this many cells.
TRIAL_CHARACTERS, TRIAL_CELLS = 2**13, 1000


def separator(lines: list[str], has_tabs: bool) -> str:
    """The one that leaves most text in numbers. Labels hold spaces, so those must prove more."""
    count = max(3, TRIAL_CHARACTERS * len(lines) // sum(map(len, lines)))
    text = "".join(line[:TRIAL_CHARACTERS].rstrip("\n") + "\n" for line in lines[-count:])
    scores = {sep: _score(filled_rows(text, sep)) for sep in "\t;|," if sep in text}
    best = (
        "\t" if has_tabs and scores.get("\t") else max(scores, key=scores.__getitem__, default=",")
    )
    if not scores.get(best):
        return " " if _score(filled_rows(text, " ")) else ","
    if best != ",":
        return best

    def has_only_decimal_commas(row: Row) -> bool:
        return all(
            "," not in cell or (cell[-1] != "," and cells.decimals_for(cell)) for cell in row.cells
        )

    by_space = _score([row for row in filled_rows(text, " ") if has_only_decimal_commas(row)])
    return " " if by_space > scores[","] else ","


def decimal_mark(
    data: list[Row], reasons: list[str | None], sep: str, options: Options
) -> str | None:
    """None if no cell shows it. Raises if the only ones with a mark could be read both ways.

    A point may group thousands beside semicolons, or where it looks odd as a decimal.
    """
    votes, doubtful = Counter[str](), []
    marked = (
        (row.line + 1, at, cell)
        for row in data
        for at, (cell, reason) in enumerate(zip(row.cells, reasons, strict=False))
        if reason is None and ("," in cell or "." in cell)
    )
    for line, at, cell in marked:
        votes[marks := cells.decimals_for(cell)] += 1
        if len(marks) == 2 and ("," in cell or sep == ";" or _is_padded(cell, data, at)):
            doubtful.append((line, cell))
        if votes["."] + votes[","] == TRIAL_CELLS:
            break
    if votes["."] != votes[","]:
        return max(".,", key=votes.__getitem__)
    if doubtful:
        raise ValueError(
            f"Line {doubtful[0][0]} has {doubtful[0][1]!r}, which could have a decimal or a "
            f"thousands mark. Say which the decimal mark is, with {options.spell('decimal', ',')} "
            f"or {options.spell('decimal', '.')}."
        )
    return None


def _is_padded(cell: str, data: list[Row], column: int) -> bool:
    """A writer of 12.500 for a decimal would also write 950.000, and not 950."""
    return cell.endswith("0") and any(row.cell(column).lstrip("-").isdecimal() for row in data[:50])


def _score(rows: list[Row]) -> int:
    """The characters in numbers, in rows of one length. A lone row may be a title."""
    sizes, counts = Counter[int](), Counter(len(row.cells) for row in rows)
    for row in rows:
        if len(row.cells) > 1 and (counts[len(row.cells)] > 1 or row is rows[-1]):
            pairs = zip(row.cells, row.kinds, strict=True)
            sizes[len(row.cells)] += sum(len(cell) for cell, kind in pairs if kind is Kind.NUMBER)
    return max(sizes.values(), default=0)
