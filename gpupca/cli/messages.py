"""What the command says on stderr."""

import re
import sys

# The library speaks of parameters, where this command's user has flags.
_FLAGS = {
    r"\bn_components=": "-k ",
    r"as n_components, with svd_solver='auto'": "as -k",
    r"pass scale=True": "pass --scale",
    r"\bbackend='([\w:]+)'": r"--backend \1",
    r"pass X\.T": "pass --transpose",
    r"drop such rows, or fill in .*SimpleImputer": "for NaN, pass --missing drop or --missing mean",
}


class UsageError(ValueError):
    """The command was wrong, whatever the files hold."""


def tell(kind: str, message: object) -> None:
    text = str(message) or type(message).__name__
    if isinstance(message, OSError) and message.strerror:
        text = f"{message.filename}: {message.strerror}" if message.filename else message.strerror
    for pattern, flag in _FLAGS.items():
        text = re.sub(pattern, flag, text)
    print(f"gpupca: {kind}: {printable(text)}", file=sys.stderr)


def printable(text: str) -> str:
    """A file's text must not be able to drive the terminal."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
