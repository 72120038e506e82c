"""The command's flags. Nothing heavy is imported here."""

import argparse
import csv
import re
from collections.abc import Sequence

FORMATS = "CSV or TSV (also gzipped), Parquet, .npy, .npz, safetensors or HDF5"


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("gpupca", description="Fast, accurate PCA of files.")
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(title="commands", dest="command")

    def command(name: str, job: str) -> argparse.ArgumentParser:
        return commands.add_parser(
            name, help=job, description=f"{job.capitalize()}.", allow_abbrev=False
        )

    _add_fit(command("fit", "find the components, and print the variance table"))
    _add_transform(command("transform", "apply a saved model to files"))
    info = command("info", "describe a model or, without one, this machine's backends")
    info.add_argument("model", metavar="MODEL", nargs="?")
    info.add_argument("--json", action="store_true", help="print one JSON object")
    if arguments and arguments[0] in commands.choices:  # Files may then come among the flags.
        named = argparse.Namespace(command=arguments[0])
        return commands.choices[arguments[0]].parse_intermixed_args(arguments[1:], named)
    if not parser.parse_args(arguments).version:
        parser.error("choose a command: fit, transform or info")
    from importlib import metadata

    found = [distribution.version for distribution in metadata.distributions(name="gpupca")]
    print("gpupca", *found[:1])
    raise SystemExit(0)


def _add_fit(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    _add_inputs(parser)
    add(
        "-k",
        type=_count,
        metavar="N|SHARE",
        help="how many components, or a share of the variance such as 0.9 (default: all)",
    )
    add(
        "--scale",
        action="store_true",
        help="give each column variance 1 first; use it for mixed units",
    )
    add("--whiten", action="store_true", help="give the scores variance 1")
    add("--no-center", action="store_true", help="do not subtract the columns' means")
    add("-o", "--output", metavar="MODEL.npz", help="save the model")
    add("--scores", metavar="FILE", help="write the scores, as .csv, .tsv, .parquet or .npy")
    add("--report", metavar="FILE.html", help="write a page with the table and plots")
    add(
        "--color",
        metavar="COLUMN",
        help="what colours the report's points (default: a column of labels)",
    )
    add("--json", action="store_true", help="print one JSON object instead of the table")


def _add_transform(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="from gpupca fit -o")
    _add_inputs(parser)
    add("-o", "--output", metavar="OUT", required=True, help=".csv, .tsv, .parquet or .npy")
    add("--inverse", action="store_true", help="turn scores back into features")


def _add_inputs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs", metavar="INPUT", nargs="+", help=f"files, folders or patterns: {FORMATS}"
    )
    parser.add_argument(
        "--backend",
        metavar="B",
        type=_backend,
        default="auto",
        help="auto (default), cpu, cuda or cuda:N",
    )
    about = "COLUMNS are names, places counting from 1, or ranges FIRST:LAST, with commas between."
    add = parser.add_argument_group("reading", about).add_argument
    for name, job in [
        ("columns", "use only these"),
        ("exclude", "set these aside"),
        ("index", "take these as row labels"),
    ]:
        add(f"--{name}", metavar="COLUMNS", type=_names, action="extend", help=job)
    add(
        "--missing",
        choices=["error", "drop", "mean"],
        default="error",
        help="refuse missing values (default), drop their rows, or fill in means",
    )
    add("--transpose", action="store_true", help="the samples are in columns")
    add("--sep", help="the separator: a mark, tab or space (default: worked out)")
    add(
        "--decimal",
        choices=[".", ","],
        metavar="MARK",
        help="a point or a comma (default: worked out)",
    )
    add("--encoding", default="utf-8", help="such as cp1252, latin-1 or utf-16 (default: utf-8)")
    add(
        "--header",
        action=argparse.BooleanOptionalAction,
        help="whether there is a line of names (default: worked out)",
    )
    add("--key", help="which array of a safetensors, HDF5 or .npz file")


def _count(text: str) -> int | float:
    if text.isdecimal() and int(text):
        return int(text)
    if re.fullmatch(r"0?\.\d+", text) and 0 < float(text) < 1:
        return float(text)
    raise argparse.ArgumentTypeError(
        f"{text!r} is neither a whole number from 1 up nor a share such as 0.9"
    )


def _backend(text: str) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not auto, cpu, cuda or cuda:N")
    return text


def _names(text: str) -> list[str]:
    return [
        name.strip() for row in csv.reader(text.splitlines(), skipinitialspace=True) for name in row
    ]
