"""Time gpupca's CPU backend beside every installed peer, in one run."""

import argparse
import os
import platform
import statistics
from importlib.metadata import version

from . import fits, overheads, peers, sources, tables, tensors
from .workloads import WORKLOADS


def main():
    parts = [
        *(workload.name for workload in WORKLOADS),
        *sources.PARTS,
        "tables",
        "tensors",
        "overheads",
    ]
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)} (default: all)")
    parser.add_argument("--repeats", type=int, default=5, help="timed runs (default: 5)")
    parser.add_argument("--share", type=float, default=1, help="share of the rows (default: 1)")
    parser.add_argument("--order", choices="CF", default="C", help="memory order (default: C)")
    parser.add_argument("--decay", type=float, default=1, help="λᵢ ∝ i^-DECAY (default: 1)")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"unknown part {min(unknown)!r}; choose from {', '.join(parts)}")
    if options.repeats < 1 or options.share <= 0:
        parser.error("--repeats and --share must be positive")
    chosen = options.parts or parts

    libraries = ", ".join(f"{name} {version(name)}" for name in ("numpy", "numba", "scikit-learn"))
    print(f"{platform.machine()}, {os.cpu_count()} cores; {libraries}")
    if peers.absent():
        print(f"Not installed, so not compared: {', '.join(peers.absent())}")
    leads = []
    for workload in (each.shortened(options.share) for each in WORKLOADS if each.name in chosen):
        X = workload.data(options.order, options.decay)
        leads.append(fits.compare(workload, X, options.repeats))
    if len(leads) > 1:
        print(f"\ngeometric mean of the fits: {statistics.geometric_mean(leads):.2f}×")
    for name in (name for name in sources.PARTS if name in chosen):
        sources.PARTS[name](options.share, options.repeats)
    if "tables" in chosen:
        tables.compare(options.share, options.repeats)
    if "tensors" in chosen:
        tensors.compare(options.share, options.repeats)
    if "overheads" in chosen:
        overheads.compare(options.repeats)


if __name__ == "__main__":
    main()
