"""Time gpupca beside others on one case."""

import math

from . import measure
from .records import Entry, short

# A peer this many times slower than the best accurate one is timed once, and tuned no further.
HOPELESS = 2.5
# Beyond this, one call is enough for a contender that is also far behind us.
LONG_SECONDS = 4


def race(case, ours, peers, repeats, judge=None, others=(), watch=measure.peak_memory):
    """Fill in the case's entries.

    Each of `peers` maps names to calls, from the quickest setting on, and is represented by its
    first accurate one. `judge` gives a result's error, and whether that is accurate. `others` are
    (name, role, call).
    """
    entries, calls = [], []

    def attempt(name, role, call):
        with watch() as peak:
            seconds, result = measure.timed(call)
        if seconds < LONG_SECONDS:  # A first call, and watching its memory, can both cost time.
            seconds = measure.sample(call)
        error, accurate = judge(result) if judge else (None, True)
        return Entry(name, role, [seconds], error, accurate, peak[0])

    def contends(entry):
        rivals = [each.seconds for each in entries if each.role == entry.role and each.accurate]
        return entry.seconds < HOPELESS * min(rivals, default=math.inf)

    def is_close(entry):
        matters = entry is case.peer or (entry.accurate and contends(entry))
        return matters and entry.seconds < max(LONG_SECONDS, 2 * HOPELESS * entries[0].seconds)

    case.first_seconds = short(measure.timed(ours)[0])
    for name, role, call in [("gpupca", "ours", ours), *others]:
        entries.append(attempt(name, role, call))
        calls.append(call)
    for settings in peers:
        for name, call in settings.items():
            entry = attempt(name, "peer", call)
            if entry.accurate or not contends(entry):
                break
        entries.append(entry)
        calls.append(call)
    case.entries = entries
    close = [0, *(at for at, entry in enumerate(entries) if at and is_close(entry))]
    for at, times in zip(
        close, measure.in_turns([calls[at] for at in close], repeats), strict=True
    ):
        entries[at].times = times
    for entry in entries:
        entry.times = [short(seconds) for seconds in entry.times]
    return case
