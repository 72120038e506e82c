"""What a run found, and its JSON form."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path

from gpupca.archive import replacing

FORMAT = 1


@dataclass
class Entry:
    """One contender on one case."""

    name: str
    role: str
    """"ours"; a "peer"; one of our "route"s, forced; or "aside", which is only shown."""
    times: list[float]
    error: float | None = None
    accurate: bool = True
    peak_bytes: float | None = None

    @property
    def seconds(self):
        return min(self.times)

    @property
    def spread(self):
        """By what share the median time exceeds the best."""
        return statistics.median(self.times) / self.seconds - 1 if len(self.times) > 1 else None


@dataclass
class Case:
    part: str
    name: str
    what: str
    target: float | None
    """The lead that is aimed for."""
    entries: list[Entry] = field(default_factory=list)
    first_seconds: float | None = None
    """Our first call, which is not among the times."""
    transfer_seconds: float | None = None
    """Of the data to the card, which is not in the times."""
    limit: str | None = None
    """What bounds our route on this machine: "memory" or "GEMM"."""
    limit_seconds: float | None = None
    note: str = ""

    @property
    def ours(self):
        return self.entries[0]

    @property
    def peer(self):
        """The fastest accurate one or, if none is accurate, the fastest."""
        peers = (entry for entry in self.entries if entry.role == "peer")
        return min(peers, key=lambda entry: (not entry.accurate, entry.seconds), default=None)

    @property
    def lead(self):
        return self.peer and self.peer.seconds / self.ours.seconds

    @property
    def is_short(self):
        return bool(self.lead and self.target and self.lead < self.target)

    @property
    def plan_ratio(self):
        """Our time over that of our best route, where those were timed."""
        routes = [e.seconds for e in self.entries if e.role == "route" and e.accurate]
        return max(1, self.ours.seconds / min(routes)) if routes else None


@dataclass
class Machine:
    processor: str
    threads: int
    bandwidth: float
    """Bytes read a second."""
    gemm: dict[str, float]
    """Multiply-adds a second, for each dtype."""
    libraries: dict[str, str]
    card: str | None = None


@dataclass
class Run:
    command: str
    date: str
    machine: Machine
    absent: dict[str, str]
    """What was not compared, and why."""
    cases: list[Case] = field(default_factory=list)

    def save(self, path):
        """With a case to a line, which keeps the file short and its changes readable."""
        fields = {"format": FORMAT} | asdict(self)
        cases = ",\n".join(json.dumps(case, ensure_ascii=False) for case in fields.pop("cases"))
        write(path, f'{json.dumps(fields, ensure_ascii=False)[:-1]}, "cases": [\n{cases}\n]}}\n')

    @classmethod
    def load(cls, path):
        try:
            fields = json.loads(Path(path).read_text(encoding="utf-8-sig"))
            if fields.pop("format") != FORMAT:
                raise ValueError("its format is another version's")
            cases = [
                Case(**case | {"entries": [Entry(**entry) for entry in case["entries"]]})
                for case in fields["cases"]
            ]
            return cls(**fields | {"machine": Machine(**fields["machine"]), "cases": cases})
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{path} is not a result of python -m benchmarks: {error!r}") from None


def write(path, text):
    with replacing(path) as file:
        file.write(text.encode())


def short(number):
    """To the digits that a measurement has."""
    return float(f"{number:.4g}")
