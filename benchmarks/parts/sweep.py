"""Random shapes, dtypes, memory orders and spectra, with each plausible route timed as well."""

import math

import numpy as np

from ..records import Case
from ..truth import variance_judge
from ..workloads import Workload, describe
from . import fits

COUNT = 60
LEAST_ENTRIES, MOST_ENTRIES = 300, 5e8
# Multiply-adds in a Gram matrix, which keeps the peers and the reference to seconds.
MOST_WORK = 1.5e11
# The decay and the noise floor.
SPECTRA = {
    "flat": (0, 0),
    "slow": (0.5, 1e-4),
    "1/i": (1, 1e-4),
    "fast": (2, 1e-6),
    "steep": (3, 1e-9),
    "spiked": (4, 1e-4),
}
DTYPES = {"float32": 0.5, "float64": 0.3, "float16": 0.1, "uint8": 0.1}


def sweep(options):
    for workload, order, spectrum in drawn(options.seed):
        workload = workload.shortened(options.share)
        X, k = workload.data(order, *SPECTRA[spectrum]), workload.components
        case = Case("sweep", workload.name, f"{describe(X, k)}, {spectrum}", workload.target)
        repeats = min(options.repeats, 3)
        yield fits.fit(case, X, k, variance_judge(X, k), options.machine, repeats, every_route=True)


def drawn(seed):
    """From tiny to gigabytes, with sizes spread evenly on a log scale."""
    random = np.random.default_rng(seed)

    def between(low, high):
        return math.exp(random.uniform(math.log(low), math.log(max(low, high))))

    for number, entries in enumerate(np.geomspace(LEAST_ENTRIES, MOST_ENTRIES, COUNT)):
        most = min(entries**0.5, MOST_WORK / entries)
        shorter = round(between(max(3, entries**0.2), most))
        longer, wide = max(shorter, int(entries / shorter)), random.random() < 0.25
        wide &= longer <= 500_000
        k = shorter if random.random() < 0.15 else round(between(1, shorter / 2))
        dtype = str(random.choice(list(DTYPES), p=list(DTYPES.values())))
        shape = (shorter, longer) if wide else (longer, shorter)
        order, spectrum = "CF"[random.random() < 0.3], str(random.choice(list(SPECTRA)))
        yield Workload(f"{seed}.{number + 1}", *shape, k, dtype, 1), order, spectrum
