"""The command's flags."""

import argparse
import math
import time
from pathlib import Path

from .workloads import WORKLOADS

FITS = [*(workload.name for workload in WORKLOADS), "stream"]
OTHERS = [
    "real",
    "sweep",
    "interfaces",
    "overheads",
    "files",
    "capped",
    "dask",
    "tables",
    "tensors",
    "beyond",
]
DTYPES = ["float32", "float64", "float16", "uint8"]


def _number(kind, zero=False):
    def number(text):
        if not 0 <= (value := kind(text)) < math.inf or not (value or zero):
            least = "0 or more" if zero else "above 0"
            raise argparse.ArgumentTypeError(f"must be finite and {least}, not {text}")
        return value

    return number


def parse(arguments):
    parser = argparse.ArgumentParser(
        "python -m benchmarks", description="Time gpupca's backends beside every installed peer."
    )
    add, whole = parser.add_argument, _number(int)
    add("parts", nargs="*", help=f"fits (for {', '.join(FITS)}), {', '.join(OTHERS)}; default: all")
    add("--quick", action="store_true", help="only the fits, on a tenth of the rows, twice each")
    add("--shape", nargs=2, type=whole, metavar=("ROWS", "COLUMNS"), help="time this shape instead")
    add("--dtype", choices=DTYPES, help="for --shape (default: float32)")
    add("--file", type=Path, help="time this file instead: any that gpupca.read takes")
    add("-k", type=whole, help="components for --shape and --file (default: 10, or all if fewer)")
    add("--repeats", type=whole, help="timed runs (default: 5)")
    add("--share", type=_number(float), help="share of the built-in data's rows (default: 1)")
    add("--order", choices="CF", default="C", help="the fits' memory order (default: C)")
    add("--decay", type=_number(float, True), default=1, help="λᵢ ∝ i^-DECAY (default: 1)")
    add("--seed", type=_number(int, True), default=0, help="draws the sweep's shapes (default: 0)")
    add("--threads", type=whole, help="for every contender (default: all)")
    add("--out", type=Path, help="a new .json file; the .md and .png go beside it")
    add("--compare", nargs=2, type=Path, metavar=("OLD", "NEW"), help="compare two .json results")
    options = parser.parse_args(arguments)

    if unknown := set(options.parts) - {"fits", *FITS, *OTHERS}:
        parser.error(f"unknown part {min(unknown)!r}; choose from fits, {', '.join(FITS + OTHERS)}")
    if options.dtype and not options.shape:
        parser.error("--dtype goes with --shape")
    if options.k and not (options.shape or options.file):
        parser.error("-k goes with --shape or --file")
    if options.compare and (options.parts or options.shape or options.file or options.out):
        parser.error("--compare runs nothing and prints its table, so it goes alone")
    if not options.parts and not (options.shape or options.file):
        options.parts = FITS + OTHERS * (not options.quick)
    named = (FITS if part == "fits" else [part] for part in options.parts)
    options.parts = list(dict.fromkeys(name for names in named for name in names))
    options.repeats = options.repeats or (2 if options.quick else 5)
    options.share = options.share or (0.1 if options.quick else 1)
    options.out = options.out or Path("benchmark-results", time.strftime("%Y-%m-%d-%H%M%S.json"))
    if options.out.suffix != ".json":
        parser.error(f"--out must end in .json, unlike {options.out}")
    for path in map(options.out.with_suffix, (".json", ".md", ".png")):
        if path.exists():
            parser.error(f"{path} exists; remove it, or choose another --out")
    return options
