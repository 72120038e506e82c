"""Test and time gpupca on this machine's GPU, in under eight minutes, and save the results."""

import argparse
import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).parents[2]
TOTAL_SECONDS = 465
# Each part has its own process and time limit, so that a crash or a hang spares the others.
SHAPES = ("narrow", "tall", "embeddings", "cnn", "square", "wide")
PARTS = {"card": 25, "tests": 110, "sanitizer": 35, "measurements": 45}
PARTS |= dict.fromkeys(SHAPES, 45) | {"host": 60, "sparse": 30}
MARK, FINE = "result: ", ("ok", "not installed")


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--out", type=Path, help="default: benchmarks/results/CARD.json")
    parser.add_argument("--rehearse", action="store_true", help="use the stand-in and small sizes")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"unknown part {min(unknown)!r}; choose from {', '.join(PARTS)}")
    if options.child:
        return run_here(options.parts[0], options.rehearse)

    deadline = time.monotonic() + TOTAL_SECONDS
    card = run_part("card", PARTS["card"], options.rehearse)
    if card["status"] != "ok":
        return "No GPU works: gpupca.show_config() gives the cure. --rehearse runs without one."
    name = "rehearsal" if options.rehearse else card["records"][0]["name"]
    folder = Path(tempfile.gettempdir()) if options.rehearse else ROOT / "benchmarks" / "results"
    path = options.out or folder / (re.sub(r"\W+", "-", name).lower() + ".json")
    results = {"card": name, "date": time.strftime("%Y-%m-%d"), "parts": {"card": card}}
    save(results, path)
    chosen = [part for part in options.parts or PARTS if part != "card"]
    for index, part in enumerate(chosen):
        # Should time run short, every part that is left gives up the same share of its own.
        share = (deadline - time.monotonic()) / sum(PARTS[later] for later in chosen[index:])
        seconds = PARTS[part] * min(share, 1 if part in ("tests", "sanitizer") else 2)
        results["parts"][part] = run_part(part, seconds, options.rehearse)
        save(results, path)
    failed = [part for part, result in results["parts"].items() if result["status"] not in FINE]
    print(f"\nSaved {path}")
    return f"Not completed: {', '.join(failed)}" if failed else None


def save(results, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(path.name + ".part")
    draft.write_text(json.dumps(results, indent=1) + "\n")
    draft.replace(path)


def run_part(part, seconds, rehearse):
    """What a part found, up to its end or its time limit."""
    print(f"\n== {part}", flush=True)
    command = command_for(part, rehearse)
    if command is None or seconds <= 0:
        return {"status": "not installed" if command is None else "no time left", "records": []}
    paths = os.pathsep.join([str(ROOT), str(ROOT / "kernels"), os.environ.get("PYTHONPATH", "")])
    environment = os.environ | {"PYTHONPATH": paths, "PYTHONUNBUFFERED": "1"}
    start = time.monotonic()
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        child = subprocess.Popen(
            command, cwd=ROOT, env=environment, stdout=log, stderr=log, start_new_session=True
        )
        try:
            status = "failed" if child.wait(seconds) else "ok"
        except subprocess.TimeoutExpired:
            status = "timed out"
        finally:
            stop(child)
        log.seek(0)
        lines = log.read().replace(str(ROOT), ".").splitlines()
    records = [json.loads(line.removeprefix(MARK)) for line in lines if line.startswith(MARK)]
    other = [line for line in lines if not line.startswith(MARK)][-40:]
    print(*records, *other, status, sep="\n", flush=True)
    seconds = round(time.monotonic() - start, 1)
    return {"status": status, "seconds": seconds, "records": records, "output": other}


def stop(child):
    if child.poll() is None:
        os.killpg(child.pid, signal.SIGKILL) if os.name == "posix" else child.kill()
        child.wait()


def command_for(part, rehearse):
    pytest = [sys.executable, "-m", "pytest", "-q", "--tb=line", "-p", "no:cacheprovider"]
    kernel_tests = [*pytest, "tests/test_cuda_kernels.py"]
    if part == "tests" and rehearse:
        return [*kernel_tests, "-k", "stand-in and multiply"]
    if part == "tests":
        workers = ["-n", "6"] if find_spec("xdist") else []
        return [*pytest, "-m", "gpu", "--continue-on-collection-errors", *workers]
    if part == "sanitizer":
        tool = None if rehearse else shutil.which("compute-sanitizer")
        return tool and [tool, "--error-exitcode=1", *kernel_tests, "-m", "gpu"]
    return [sys.executable, "-m", "benchmarks.gpu", "--child", part] + ["--rehearse"] * rehearse


def run_here(part, rehearse):
    os.environ["SCIPY_ARRAY_API"] = "1"  # For scikit-learn's array API mode, before any import.
    from gpupca import backends

    with contextlib.ExitStack() as stack:
        if rehearse:
            stack.enter_context(import_module("tests.stand_in.rehearsal").installed())
        problem = backends.find_gpu(None)
        if isinstance(problem, str):
            return problem
        from . import measurements, workloads

        if part == "card":
            records = measurements.card()
        elif part == "measurements":
            records = measurements.all_of_them(rehearse)
        else:
            records = workloads.compare(part, rehearse)
        failed = False
        for record in records:
            print(MARK + json.dumps(record))
            failed |= "failure" in record and record.get("contender", "gpupca") == "gpupca"
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
