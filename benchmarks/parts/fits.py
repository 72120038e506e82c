"""Fit and transform one matrix in memory, on each backend and with each peer."""

from functools import partial

import scipy.sparse
import sklearn.decomposition

import gpupca

from .. import peers, routes
from ..race import race
from ..records import Case, short
from ..truth import variance_judge
from ..workloads import describe, size_of

TRANSFORM_TARGET = 1.2


def of_workload(workload, options):
    X = workload.shortened(options.share).data(options.order, options.decay)
    yield from of_matrix(workload.name, X, workload.components, workload.target, options)


def of_matrix(name, X, k, target, options):
    judge, what = variance_judge(X, k), describe(X, k)
    yield fit(Case("fit", name, what, target), X, k, judge, options.machine, options.repeats)
    sample = X[: max(k + 2, min(10_000, 2**25 // X.shape[1]))]
    sample = sample.toarray() if scipy.sparse.issparse(X) else sample
    ours, theirs = (
        partial(pca.fit(sample).transform, X)
        for pca in (gpupca.PCA(k, backend="cpu"), sklearn.decomposition.PCA(k))
    )
    case = Case("transform", name, what, 1 if scipy.sparse.issparse(X) else TRANSFORM_TARGET)
    yield race(case, ours, [{"scikit-learn": theirs}], options.repeats)
    if options.machine.card:
        from . import cuda

        yield cuda.fit(name, X, k, judge, options.repeats)


def fit(case, X, k, judge, machine, repeats, every_route=False):
    ours, found = partial(peers.ours, X, k), peers.on(X, k)
    others = _lazily(X, k) if every_route else ()
    race(case, ours, found, repeats, judge, others)
    facts, chosen, report = routes.observed(X, k, "cpu")
    case.limit, bound = routes.limit(
        facts, chosen, report, size_of(X), machine.bandwidth, machine.gemm
    )
    case.limit_seconds, case.note = short(bound), routes.describe(report)
    return case


def _lazily(X, k):
    """Finding the routes takes a fit, which must not come before the first call is timed."""
    yield from routes.alternatives(X, k, *routes.observed(X, k, "cpu")[:2])
