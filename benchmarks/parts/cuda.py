"""A fit on the card, beside the GPU peers."""

from contextlib import contextmanager
from functools import cache, partial

import cupy
import scipy.sparse

from gpupca import PCA

from .. import measure, peers, routes
from ..gpu import peers as gpu_peers
from ..gpu.timing import release_memory
from ..race import race
from ..records import Case, short
from ..workloads import describe, size_of

TARGET = 2
# For the card's limits.
READ_ENTRIES, GEMM_SIDE = 2**27, 4096


def fit(name, host, k, judge, repeats):
    case = Case("cuda", name, describe(host, k), TARGET)
    if scipy.sparse.issparse(host):
        import cupyx.scipy.sparse

        upload = partial(cupyx.scipy.sparse.csr_matrix, host.tocsr())
        found = [[peers.Contender("cupyx svds", gpu_peers.centred_svds)]]
    else:
        upload, found = partial(cupy.asarray, host), gpu_peers.peers(host.shape)
    case.transfer_seconds, X = _best(upload), upload()

    def ours(data, backend):
        return _synchronised(lambda: PCA(k, backend=backend).fit(data).explained_variance_)

    others = [
        ("gpupca from host memory", "aside", ours(host, "cuda")),
        ("gpupca on the CPU", "aside", ours(host, "cpu")),
    ]
    theirs = [
        {name: _synchronised(call) for name, call in settings.items()}
        for settings in peers.on(X, k, found)
    ]
    race(case, ours(X, "cuda"), theirs, repeats, judge, others, _peak_memory)
    facts, chosen, report = routes.observed(X, k, "cuda")
    case.limit, bound = routes.limit(facts, chosen, report, size_of(host), *_limits())
    case.limit_seconds, case.note = short(bound), routes.describe(report)
    return case


def _synchronised(call):
    def finished():
        result = call()
        cupy.cuda.runtime.deviceSynchronize()
        return result

    return finished


def _best(call):
    return short(min(measure.in_turns([_synchronised(call)], 3)[0]))


@contextmanager
def _peak_memory():
    """The libraries' pools keep what they took, so what is missing afterwards is the peak."""
    release_memory()
    peak, free = [], cupy.cuda.runtime.memGetInfo()[0]
    yield peak
    peak.append(max(0, free - cupy.cuda.runtime.memGetInfo()[0]))


@cache
def _limits():
    """Bytes read a second, and multiply-adds a second for each dtype."""
    ones, gemm = cupy.ones(READ_ENTRIES, "float32"), {}
    for dtype in ("float16", "float32", "float64"):
        A = cupy.zeros((GEMM_SIDE, GEMM_SIDE), dtype)
        gemm[dtype] = GEMM_SIDE**3 / _best(lambda A=A: A @ A)
    return ones.nbytes / _best(ones.sum), gemm
