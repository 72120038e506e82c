"""What a caller says about files, and which of a table's columns that leaves."""

import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from ..accuracy import Floats

Column = str | int
"""A name, a place counting from 1, or a range "first:last" of either."""

# Why a column is set aside: by what it holds, or by the caller's word.
TEXT, ROW_LABEL, EMPTY = "text", "row label", "empty"
INDEX, EXCLUDED, NOT_CHOSEN = "index", "excluded", "not chosen"
# More columns of numbers than this that were not chosen are other features, and not labels.
MOST_CARRIED = 20

_ID = re.compile(r"(?i:|(.*[_ .-])?(id|idx|index)|row|unnamed: 0)|.*[a-z]I[dD]")
_SEPARATORS = {"\\t": "\t", "tab": "\t", "space": " ", "\\s+": " "}


@dataclass
class Options:
    """As `gpupca.read` describes them."""

    key: str | None = None
    columns: Sequence[Column] | None = None
    exclude: Sequence[Column] = ()
    index: Sequence[Column] = ()
    transpose: bool = False
    missing: str = "error"
    sep: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    header: bool | None = None
    progress: bool = False
    features: Sequence[str] | None = None
    """A model's, to be picked by name."""
    fill: Floats | None = None
    """A model's means, to stand in for the files' own."""
    required: Sequence[str] = ()
    """Columns to keep even if they are empty, or among many that were not chosen."""
    as_flags: bool = False
    """Whether messages are for the command line."""

    def __post_init__(self) -> None:
        self.sep = self.sep and _SEPARATORS.get(self.sep, self.sep)
        if self.sep is not None and not re.fullmatch(r"[\t !#-*,/:-@[-`{-~]", self.sep):
            raise ValueError(
                f"{self.spell('sep')} must be one punctuation mark, 'tab' or 'space', not "
                f"{self.sep!r}."
            )
        for name, allowed in [
            ("decimal", (".", ",", None)),
            ("missing", ("error", "drop", "mean")),
            ("header", (True, False, None)),
        ]:
            if (value := getattr(self, name)) not in allowed:
                raise ValueError(f"{self.spell(name)} must be one of {allowed}, not {value!r}.")
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except LookupError:
            raise ValueError(f"{self.spell('encoding')} {self.encoding!r} is not known.") from None
        if self.columns is not None and not self.columns:
            raise ValueError(
                f"{self.spell('columns')} is empty. Name at least one, or leave it out."
            )

    def spell(self, name: str, value: object = None) -> str:
        """An option as its caller would write it."""
        if not self.as_flags:
            return f"{name}=" + ("" if value is None else repr(value))
        if isinstance(value, bool) or value is None:
            return f"--{'no-' * (value is False)}{name}"
        return f"--{name} {value}"


def choose(
    names: Sequence[str], reasons: Sequence[str | None], options: Options
) -> tuple[list[int], dict[int, str]]:
    """The columns to use, and why each other is set aside, given the `reasons` in the file."""
    places = {name: at for at, name in enumerate(names)}

    def find(wanted: Iterable[Column]) -> list[int]:
        return [at for column in wanted for at in _places(column, places, len(names))]

    aside = dict.fromkeys(find(options.exclude), EXCLUDED)
    aside |= dict.fromkeys(find(options.index), INDEX)
    if options.columns is None:
        used = [at for at, reason in enumerate(reasons) if reason is None and at not in aside]
    else:
        used = [at for at in dict.fromkeys(find(options.columns)) if at not in aside]
    others = sorted(set(range(len(names))) - set(used))
    return used, {at: aside.get(at) or reasons[at] or NOT_CHOSEN for at in others}


def require_features(wanted: Sequence[str], names: Sequence[object]) -> None:
    present = set(names)
    if absent := [name for name in wanted if name not in present]:
        raise ValueError(f"The model needs {listed(absent)}, but the columns are {listed(names)}.")


def for_model(options: Options, names: Sequence[str]) -> Options:
    """With a model's features as the columns, so that what the others hold does not matter."""
    if not options.features or options.columns or options.transpose:
        return options
    require_features(options.features, names)
    return replace(options, columns=options.features)


def carried(names: Sequence[str], aside: dict[int, str], options: Options) -> list[int]:
    """The columns that label the rows."""
    are_features = Counter(aside.values())[NOT_CHOSEN] > MOST_CARRIED
    left_out = (EMPTY, NOT_CHOSEN) if are_features else (EMPTY,)
    return [at for at, why in aside.items() if why not in left_out or names[at] in options.required]


def is_id_name(name: str) -> bool:
    return bool(_ID.fullmatch(name))


def distinct(names: Iterable[str]) -> list[str]:
    """With .1, .2 and so on after a name's repeats, as pandas has it."""
    names, repeats = list(names), Counter[str]()
    taken = set(names)
    for at, name in enumerate(names):
        if not repeats[name]:
            repeats[name] = 1
            continue
        while (other := f"{name}.{repeats[name]}") in taken:
            repeats[name] += 1
        names[at] = other
        taken.add(other)
    return names


def listed(names: Sequence[object], most: int = 12, spell: Callable[[object], str] = repr) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(spell, names[:most])) + more


def _places(column: Column, places: dict[str, int], count: int) -> range:
    def place(text: str) -> int | None:
        is_place = text.isdecimal() and 1 <= int(text) <= count
        return places.get(text, int(text) - 1 if is_place else None)

    if not isinstance(column, str):
        first = last = column - 1 if 1 <= column <= count else None
    elif (first := place(column)) is not None or ":" not in column:
        last = first
    else:
        first, last = map(place, column.split(":", 1))
    if first is None or last is None or first > last:
        raise ValueError(
            f"There is no column {column!r}. Give a name, or a place from 1 to {count}; the names "
            f"are {listed(list(places))}."
        )
    return range(first, last + 1)
