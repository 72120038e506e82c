"""The gpupca command."""

import io
import os
import signal
import sys
import threading
import warnings
from collections.abc import Sequence
from importlib import import_module

from .arguments import parse
from .messages import UsageError, tell

BAD_INPUT, BAD_USAGE, CANNOT_RUN = 1, 2, 3
INTERRUPTED, PIPE_CLOSED, TERMINATED = 130, 141, 143


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and give its exit code."""
    given = parse(sys.argv[1:] if arguments is None else arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if arguments is None and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(TERMINATED))  # So drafts are removed.
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: tell("warning", message)
            import_module(f".{given.command}", __name__).run(given)  # Late, so --help is instant.
        sys.stdout.flush()
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except (ImportError, MemoryError, OSError, RuntimeError, TypeError, ValueError) as error:
        tell("error", error)
        if isinstance(error, ImportError | MemoryError | RuntimeError):
            return CANNOT_RUN
        return BAD_USAGE if isinstance(error, UsageError) else BAD_INPUT
    return 0
