"""One workload: every contender's time, error and memory, and our lead over the best of them."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import sklearn.decomposition

import gpupca

from . import measure, peers
from .workloads import true_variances

# A peer this many times slower than the best accurate one is timed once, and tuned no further.
HOPELESS = 2.5


@dataclass
class Result:
    contender: peers.Contender
    seconds: float
    error: float
    accurate: bool


def compare(workload, X, repeats):
    """Print the workload's table, and return our lead over the fastest accurate peer."""
    k, truth = workload.components, true_variances(X, workload.components)

    def attempt(contender):
        contender.fit(X[: max(k + 2, 2**21 // X.shape[1])], k)  # Imports and compiles.
        seconds, variances = measure.timed(partial(contender.fit, X, k))
        error = np.abs(variances / truth - 1).max()
        return Result(contender, seconds, error, error <= workload.promise)

    us, others = attempt(peers.ours()), []

    def contends(result):
        rivals = [other.seconds for other in others if other.accurate]
        return result.seconds < HOPELESS * min(rivals, default=np.inf)

    for settings in peers.peers(workload):
        for contender in settings:
            result = attempt(contender)
            if result.accurate or not contends(result):
                break
        others.append(result)
    close = [us, *filter(contends, others)]
    times = measure.best_times([partial(result.contender.fit, X, k) for result in close], repeats)
    for result, seconds in zip(close, times, strict=True):
        result.seconds = min(result.seconds, seconds)

    print(f"\n{workload} ({(X.data if workload.fill else X).nbytes / 1e6:,.0f} MB of values)")
    print(f"  {'':<36}{'ms':>9}{'error':>10}{'peak MB':>10}")
    for result in [us, *others]:
        peak = measure.peak_bytes(partial(result.contender.fit, X, k))
        print(
            f"  {result.contender.name:<36}{result.seconds * 1e3:>9,.1f}{result.error:>10.0e}"
            f"{peak / 1e6:>10,.1f}{'' if result.accurate else '  inaccurate'}"
        )
    if not us.accurate:
        raise SystemExit(f"gpupca missed its promise of {workload.promise:.0e}.")
    accurate = [result for result in others if result.accurate]
    best = min(accurate or others, key=lambda result: result.seconds)
    lead = best.seconds / us.seconds
    print(f"  fit: {lead:.2f}× {best.contender.name} (target {workload.target:g}×)")
    print(f"  transform: {_transform_lead(X, k, repeats):.2f}× scikit-learn (target 1.2×)")
    return lead


def _transform_lead(X, k, repeats):
    sample = X[: max(k + 2, min(10_000, 2**25 // X.shape[1]))]
    models = gpupca.PCA(k, backend="cpu"), sklearn.decomposition.PCA(k)
    calls = [partial(model.fit(sample).transform, X) for model in models]
    us, them = measure.best_times(calls, repeats + 1)
    return them / us
