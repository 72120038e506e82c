"""Time gpupca's backends beside every installed peer, and write JSON, Markdown and a chart."""

import shlex
import sys
import time
import warnings
from functools import partial

from threadpoolctl import threadpool_limits

from gpupca import backends

from . import arguments, machine, peers
from .options import Options
from .parts import beyond, fits, interfaces, overheads, own, real, sources, sweep, tables, tensors
from .records import Run, write
from .show import markdown
from .workloads import WORKLOADS

PARTS = {workload.name: partial(fits.of_workload, workload) for workload in WORKLOADS} | {
    part.__name__: part
    for part in (
        *(sources.stream, sources.files, sources.capped, sources.dask),
        *(real.real, sweep.sweep, interfaces.interfaces),
        *(overheads.overheads, tables.tables, tensors.tensors, beyond.beyond),
    )
}


def main(words):
    asked = arguments.parse(words)
    try:
        if asked.compare:
            return print(markdown.comparison(*map(Run.load, asked.compare)), end="")
        matrices = list(own.matrices(asked))
        asked.out.parent.mkdir(parents=True, exist_ok=True)
    except (ImportError, MemoryError, OSError, ValueError) as error:
        return f"python -m benchmarks: {error}"
    peers.warm_up()  # Their libraries must be loaded before they can be limited.
    with threadpool_limits(asked.threads), warnings.catch_warnings():
        # A peer that divides by zero shows it in its error.
        warnings.filterwarnings("ignore", category=RuntimeWarning, module="sklearn")
        run = _run(asked, matrices, words)
    wrong = [case.name for case in run.cases if not case.ours.accurate]
    return f"gpupca missed its accuracy promise on {', '.join(wrong)}." if wrong else None


def _run(asked, matrices, words):
    settings = asked.share, asked.repeats, asked.order, asked.decay, asked.seed
    options = Options(machine.describe(), *settings, absent=peers.absent())
    if isinstance(gpu := backends.find_gpu(None), str):
        options.absent["the CUDA backend and the GPU peers"] = gpu
    else:
        options.machine.card = gpu.card.name
        options.has("cuml")
    draws = options.has("matplotlib")
    command = shlex.join(["python", "-m", "benchmarks", *words])
    run = Run(command, time.strftime("%Y-%m-%d"), options.machine, options.absent)
    parts = [partial(fits.of_matrix, *each, 1) for each in matrices]
    try:
        for part in parts + [PARTS[name] for name in asked.parts]:
            for case in part(options):
                run.cases.append(case)
                run.save(asked.out)
                print(markdown.contenders(case), end="\n\n", flush=True)
    finally:  # What was measured before a failure or Ctrl-C is kept.
        _finish(run, asked.out, draws)
    return run


def _finish(run, path, draws):
    written = [path, path.with_suffix(".md")]
    run.save(path)
    write(written[1], markdown.report(run))
    if draws and any(case.lead for case in run.cases):
        from .show import chart

        written.append(path.with_suffix(".png"))
        chart.draw(run.cases, written[2])
    print(markdown.figures(run), f"Wrote {', '.join(map(str, written))}", sep="\n")


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
