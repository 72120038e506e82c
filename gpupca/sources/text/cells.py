"""What a cell's text stands for."""

import re
from collections.abc import Iterable
from enum import Enum

MISSING_MARKS = frozenset(
    [
        "NA",
        "N/A",
        "n/a",
        "na",
        "#N/A",
        "#NA",
        "NaN",
        "nan",
        "NAN",
        "-nan",
        "-NaN",
        "NULL",
        "null",
        "None",
        "<NA>",
        "?",
        ".",
        "-",
        "--",
        "–",
        "—",
    ]
) | {""}

_BLANKS = "\u00a0\u202f\u2009 "
_WHOLE = r"[1-9]\d{0,2}"


def _spelling(decimal: str, marks: str) -> re.Pattern[str]:
    grouped = rf"{_WHOLE}(?P<mark>[{marks}{_BLANKS}'’])\d{{3}}(?:(?P=mark)\d{{3}})*"
    digits = rf"(?:(?:{grouped}|\d+)(?:[{decimal}]\d*)?|[{decimal}]\d+)"
    return re.compile(rf"[-+−]?{digits}(?:[eE][-+−]?\d+)?", re.ASCII)


_NUMBER = {".": _spelling(".", ","), ",": _spelling(",", ".")}
_DRESSED = re.compile(
    r"(?i)[-+−(<>≤≥~]*\s*[$€£¥]?\s*[-+−]?(\d[\d,.]*|[.,]\d+|inf(inity)?)\s*[-%$€£¥)*]*"
)
_PLAIN = re.compile(r"-?[0-9]+(\.[0-9]*)?")
_ERROR = re.compile(r"#([A-Z¡¿][^\s,;|a-z]*[,;\t|]|N/A\b|[A-Z/0]+[!?]|#*[,;\t|]|#*$)")
_DATE = re.compile(r"\d{1,4}\.\d{1,2}\.\d{1,4}\.?|\d+(\.\d+){3}")


class Kind(Enum):
    MISSING, NUMBER, TEXT = range(3)


def kind_of(cell: str) -> Kind:
    """A number in a form that we refuse, such as 12%, is still no label."""
    if cell in MISSING_MARKS:
        return Kind.MISSING
    if (
        _PLAIN.fullmatch(cell)
        or decimals_for(cell)
        or (_DRESSED.fullmatch(cell) and not _DATE.fullmatch(cell))
    ):
        return Kind.NUMBER
    return Kind.TEXT


def decimals_for(cell: str) -> str:
    """The decimal marks with which it is a number."""
    return "".join(mark for mark, spelling in _NUMBER.items() if spelling.fullmatch(cell))


def is_ambiguous(cell: str) -> bool:
    """Whether, like 1,234, it is a different number with each decimal mark."""
    return ("," in cell or "." in cell) and len(decimals_for(cell)) == 2


def number(cell: str, decimal: str) -> float | None:
    """NaN if it is missing, and None if it is anything else but a number."""
    if cell in MISSING_MARKS:
        return float("nan")
    if not (match := _NUMBER[decimal].fullmatch(cell)):
        return None
    return float(cell.replace(match["mark"] or " ", "").replace(decimal, ".").replace("−", "-"))


def are_text(cells: Iterable[str]) -> bool:
    """Whether they are labels, rather than numbers among which are typos or stand-ins."""
    found: dict[Kind, list[str]] = {kind: [] for kind in Kind}
    for cell in cells:
        found[kind_of(cell)].append(cell)
    numbers, texts = found[Kind.NUMBER], found[Kind.TEXT]
    return len(texts) > len(numbers) and len(set(texts)) >= len(set(numbers))


def count_numbers(cells: Iterable[str]) -> int:
    return sum(kind_of(cell) is Kind.NUMBER for cell in cells)


def is_comment(line: str) -> bool:
    """Whether it starts with #, but for a spreadsheet's error or a column named #."""
    return line.startswith("#") and not _ERROR.match(line)


def unescaped(name: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from running it."""
    return name[1:] if re.match(r"'[-=+@]", name) else name
