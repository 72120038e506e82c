"""Runs as Markdown tables."""

import re
import statistics
from itertools import groupby
from operator import attrgetter

TITLES = {
    "fit": "Fitting",
    "transform": "Transforming",
    "cuda": "Fitting on the GPU",
    "real": "Real matrices",
    "sweep": "Random shapes",
    "interfaces": "Each interface",
    "overheads": "Overheads",
    "files": "Files",
    "capped": "Beyond a memory cap",
    "dask": "Dask",
    "tables": "Text and plots",
    "tensors": "Tensors",
    "beyond": "Beyond PCA",
}


def duration(seconds):
    unit, size = ("s", 1) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("µs", 1e-6)
    return f"{float(f'{seconds / size:.3g}'):g} {unit}"


def times(ratio):
    return f"{ratio:.{2 if ratio < 10 else 0}f}×"


def timing(entry):
    return duration(entry.seconds) + ("" if entry.spread is None else f" +{entry.spread:.0%}")


def megabytes(size):
    return f"{size / 1e6:,.{int(size < 1e7)}f} MB"


def error_of(entry):
    text = _unless_none(lambda error: f"{error:.0e}", entry.error)
    text = text.removesuffix("e+00").replace("e-0", "e-").replace("e+0", "e")
    return text + ("" if entry.accurate else " (inaccurate)")


def plain(text):
    """A file's name, say, as text that is neither Markdown nor HTML."""
    return re.sub(r"([\\`*\[\]<>|&$~]|\b_|_\b)", r"\\\1", " ".join(text.split()))


def _unless_none(form, value):
    return "" if value is None else form(value)


def _default(case):
    entry = next((each for each in case.entries if each.name == "scikit-learn auto"), None)
    return f"{duration(entry.seconds)}, {error_of(entry)}" if entry else ""


def _peer(case):
    if not (peer := case.peer):
        return ""
    return f"{plain(peer.name)}, {timing(peer)}" + ("" if peer.accurate else f", {error_of(peer)}")


def _asides(case):
    return "; ".join(f"{e.name}, {timing(e)}" for e in case.entries if e.role == "aside")


COLUMNS = {
    "case": lambda case: plain(case.name),
    "data": lambda case: plain(case.what),
    "gpupca": lambda case: timing(case.ours),
    "fastest peer": _peer,
    "lead": lambda case: _unless_none(times, case.lead) + " **short**" * case.is_short,
    "target": lambda case: _unless_none(lambda target: f"{target:.2g}×", case.target),
    "error": lambda case: error_of(case.ours),
    "memory": lambda case: _unless_none(megabytes, case.ours.peak_bytes),
    "first call": lambda case: duration(case.first_seconds) if case.limit else "",
    "transfer": lambda case: _unless_none(duration, case.transfer_seconds),
    "over the limit": lambda case: (
        f"{case.ours.seconds / case.limit_seconds:,.1f}× {case.limit}" if case.limit else ""
    ),
    "over the best route": lambda case: _unless_none(times, case.plan_ratio),
    "scikit-learn's default": _default,
    "beside": _asides,
    "note": lambda case: plain(case.note),
}
CONTENDER_COLUMNS = {
    "contender": lambda entry: plain(entry.name),
    "time": timing,
    "error": error_of,
    "memory": lambda entry: _unless_none(megabytes, entry.peak_bytes),
}


def table(columns, items):
    """Without the columns that would be empty."""
    cells = {title: [cell(item) for item in items] for title, cell in columns.items()}
    cells = {title: column for title, column in cells.items() if any(column)}
    rows = [list(cells), ["---"] * len(cells), *zip(*cells.values(), strict=True)]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def by_part(cases):
    ordered = sorted(cases, key=lambda case: list(TITLES).index(case.part))
    return {part: list(some) for part, some in groupby(ordered, attrgetter("part"))}


def mean_lead(cases):
    """Without the stream, whose lead would swamp the others'."""
    leads = [case.lead for case in cases if case.lead and case.name != "stream"]
    return statistics.geometric_mean(leads) if len(leads) > 1 else None


def verdict(cases):
    aimed = [case for case in cases if case.lead and case.target]
    sentences = [f"On target: {sum(not case.is_short for case in aimed)} of {len(aimed)}."] * bool(
        aimed
    )
    if cases[0].part not in ("overheads", "tables", "tensors") and (mean := mean_lead(cases)):
        apart = ", the stream apart" * any(case.name == "stream" for case in cases)
        sentences.append(f"Geometric mean of the leads{apart}: {times(mean)}.")
    if ratios := [case.plan_ratio for case in cases if case.plan_ratio]:
        near = sum(ratio <= 1.3 for ratio in ratios)
        sentences.append(f"Plans within 1.3× of the best route: {near} of {len(ratios)}.")
    return " ".join(sentences)


def setting(run):
    machine = run.machine
    rates = " and ".join(
        f"{2 * rate / 1e9:,.0f} in {dtype}" for dtype, rate in machine.gemm.items()
    )
    libraries = ", ".join(f"{name} {number}" for name, number in machine.libraries.items())
    absent = "; ".join(f"{name} ({why})" for name, why in run.absent.items()) or "nothing"
    card = f"; {machine.card}" if machine.card else ""
    lines = [
        f"Command: {run.command} ({run.date})",
        f"Hardware: {machine.processor}, {machine.threads} threads{card}",
        f"Measured limits: memory {machine.bandwidth / 1e9:,.0f} GB/s; GEMM GFLOP/s {rates}",
        f"Libraries: {libraries}",
        f"Not compared: {absent}",
    ]
    return "\n".join(f"- {plain(line)}" for line in lines)


def figures(run):
    """A table for each part, and then how the run was made."""
    sections = []
    for part, cases in by_part(run.cases).items():
        sections += [f"## {TITLES[part]}", verdict(cases), table(COLUMNS, cases)]
    return "\n\n".join(filter(None, [*sections, setting(run)])) + "\n"


def contenders(case):
    return f"### {plain(f'{case.part}: {case.name}, {case.what}')}\n\n" + table(
        CONTENDER_COLUMNS, case.entries
    )


def report(run):
    details = "\n\n".join(map(contenders, run.cases))
    return f"# Benchmark results\n\n{figures(run)}\n## Every contender\n\n{details}\n"


def comparison(old, new):
    """Cases match if their part, name and data do."""
    before, after = ({(c.part, c.name, c.what): c for c in run.cases} for run in (old, new))
    pairs = [(before[key], after[key]) for key in after if key in before]
    if not pairs:
        raise ValueError("The two runs have no case with the same name and data.")
    columns = {
        "part": lambda pair: pair[1].part,
        "case": lambda pair: plain(pair[1].name),
        "old time": lambda pair: timing(pair[0].ours),
        "new time": lambda pair: timing(pair[1].ours),
        "speed-up": lambda pair: times(pair[0].ours.seconds / pair[1].ours.seconds),
        "old lead": lambda pair: COLUMNS["lead"](pair[0]),
        "new lead": lambda pair: COLUMNS["lead"](pair[1]),
        "old error": lambda pair: error_of(pair[0].ours),
        "new error": lambda pair: error_of(pair[1].ours),
    }
    gain = statistics.geometric_mean(a.ours.seconds / b.ours.seconds for a, b in pairs)
    summary = (
        f"Geometric mean of the speed-ups: {times(gain)}. Cases that only one run has: "
        f"{len(before) - len(pairs)} old, {len(after) - len(pairs)} new."
    )
    sections = [table(columns, pairs), summary, "## Old", setting(old), "## New", setting(new)]
    return "\n\n".join(["# Comparison", *sections]) + "\n"
