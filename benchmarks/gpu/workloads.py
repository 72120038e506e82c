"""gpupca beside its peers on one card, and beside its own CPU backend."""

from functools import partial

import cupy
import numpy as np
import scipy.sparse

from gpupca import PCA, backends

from ..truth import true_variances as host_variances
from ..workloads import Workload
from . import peers
from .measurements import pinned_rate
from .timing import attempt, seconds, timed

# Rows, columns and components, at full size and for a rehearsal.
SHAPES = {
    "narrow": [(50_000_000, 16, 4), (70_000, 16, 4)],
    "tall": [(10_000_000, 128, 16), (9000, 128, 16)],
    "embeddings": [(2_000_000, 1024, 64), (600, 100, 8)],
    "cnn": [(500_000, 4096, 128), (600, 200, 8)],
    "square": [(30_000, 30_000, 32), (300, 300, 4)],
    "wide": [(5000, 1_000_000, 20), (100, 11_000, 4)],
    "host": [(2_000_000, 1024, 64), (9000, 128, 8)],
    "sparse": [(1_000_000, 5000, 50), (9000, 128, 4)],
}
PROMISE = 1e-4
BLOCK_ENTRIES = 2**26


def compare(name, small):
    rows, columns, k = SHAPES[name][small]
    if name == "sparse":
        yield from from_sparse(Workload(name, rows, columns, k, "float32", 2, fill=0.02))
        return
    card, entries = backends.find_gpu(None).card, rows * columns
    # The peers need room for several copies, and the float64 reference must not take long.
    room = cupy.cuda.runtime.memGetInfo()[0] / (3.8 * 4 * entries)
    time = 4 * card.rate / card.float64_ratio / (entries * min(rows, columns, peers.LARGEST_EIGH))
    X = make_data(*shortened((rows, columns), min(room, time)))
    if name == "host":
        yield from from_host(X, k)
        return
    yield from on_card(X, k)
    yield attempt(partial(on_cpu, X, k), contender="gpupca on the CPU")
    X = X.astype(np.float16)
    yield from on_card(X, k)


def shortened(shape, share):
    """With at most this share of its longer side."""
    (rows, columns), share = shape, min(1, share)
    return (int(rows * share), columns) if rows >= columns else (rows, int(columns * share))


def on_card(X, k):
    labels = {"shape": X.shape, "dtype": X.dtype.name, "k": k}
    truth = true_variances(X, k)
    record = partial(attempt, **labels)

    def fit(call):
        best, first, variances = timed(partial(call, X, k))
        return {"seconds": best, "first call": first, "error": relative_error(variances, truth)}

    pca = PCA(k)
    ours = record(partial(fit, lambda X, k: pca.fit(X).explained_variance_), contender="gpupca")
    yield judged(ours, pca)
    accurate = []
    for settings in peers.peers(X.shape):
        for contender in settings:
            result = record(partial(fit, contender.fit), contender=contender.name)
            yield result
            if result.get("error", np.inf) <= PROMISE:
                accurate.append(result["seconds"])
            if "failure" in result or result["seconds"] >= min(accurate, default=np.inf):
                break
    if "seconds" in ours:
        lead = min(accurate) / ours["seconds"] if accurate else None
        reads = ours["seconds"] / seconds(X.sum)
        yield labels | {"lead over the fastest accurate peer": lead, "reads of X": reads}
        yield record(partial(transforms, pca, X), contender="gpupca")


def judged(record, pca):
    if "error" in record:
        record["report"] = vars(pca.report_)
        if not record["error"] <= PROMISE:
            record["failure"] = "the accuracy promise was missed"
    return record


def transforms(pca, X):
    mean, axes = cupy.asarray(pca.mean_), cupy.asarray(pca.components_)
    scores = pca.transform(X)
    return {
        "transform": seconds(lambda: pca.transform(X)),
        "transform, plain CuPy": seconds(lambda: (X - mean) @ axes.T),
        "inverse": seconds(lambda: pca.inverse_transform(scores)),
        "inverse, plain CuPy": seconds(lambda: (scores @ axes).__iadd__(mean)),
    }


def on_cpu(X, k):
    """On as much of X as the CPU can fit in a few seconds."""
    rows, columns = shortened(X.shape, min(4e9 / X.nbytes, 2e12 / (X.size * min(X.shape))))
    part = X[:rows, :columns]
    host, cpu, gpu = part.get(), PCA(k, backend="cpu"), PCA(k)
    times = {
        "seconds": timed(lambda: cpu.fit(host))[0],
        "on the GPU": seconds(lambda: gpu.fit(part)),
    }
    return {"shape": host.shape} | times


def from_host(X, k):
    truth, host, pool = true_variances(X, k), X.get(), cupy.get_default_memory_pool()
    rate = pinned_rate(min(host.nbytes, 2**28))

    def fit(call):
        best, _, variances = timed(call)
        link = host.nbytes / best / rate
        return {"seconds": best, "share of link": link, "error": relative_error(variances, truth)}

    for backend, room in ("cuda", 0), ("cuda", host.nbytes // 4), ("auto", 0), ("cpu", 0):
        pca = PCA(k, backend=backend)
        pool.free_all_blocks()
        pool.set_limit(size=room and pool.used_bytes() + room)  # As if the card were smaller.
        measure = partial(fit, lambda pca=pca: pca.fit(host).explained_variance_)
        record = attempt(measure, contender="gpupca", backend=backend, memory_limit=room)
        yield judged(record, pca) | {"shape": host.shape}
    plain = partial(fit, lambda: peers.plain_cupy(cupy.asarray(host), k))
    yield attempt(plain, contender="cupy.asarray, then plain CuPy")


def from_sparse(workload):
    import cupyx.scipy.sparse

    # Drawing every row on the host would take longer than the rest of the part.
    copies, k = 10, workload.components
    host = workload.shortened(1 / copies).data()
    truth = host_variances(host, k) * (workload.rows - copies) / (workload.rows - 1)
    X = cupyx.scipy.sparse.csr_matrix(scipy.sparse.vstack([host] * copies, "csr"))

    def fit(call):
        best, first, variances = timed(call)
        return {"seconds": best, "first call": first, "error": relative_error(variances, truth)}

    for solver in ("auto", "covariance_eigh", "randomized"):
        pca = PCA(k, svd_solver=solver)
        measure = partial(fit, lambda pca=pca: pca.fit(X).explained_variance_)
        yield judged(attempt(measure, contender="gpupca", svd_solver=solver, shape=X.shape), pca)
    if hasattr(cupyx.scipy.sparse, "__path__"):  # The stand-in has no linalg.
        yield attempt(partial(fit, partial(peers.centred_svds, X, k)), contender="cupyx svds")


def relative_error(variances, truth):
    return float(np.abs(variances / truth - 1).max())


def make_data(rows, columns):
    """A spectrum λᵢ ∝ 1/i over a noise floor, with means about one deviation large."""
    random, rank = cupy.random.default_rng(0), min(rows, columns, 256)
    normal = partial(random.standard_normal, dtype=np.float32)
    mixing = (
        normal((rank, columns)) / cupy.sqrt(cupy.arange(1, rank + 1, dtype=np.float32))[:, None]
    )
    mean, X = 2 * normal(columns), cupy.empty((rows, columns), np.float32)
    for block in _blocks(X):
        block[:] = normal((len(block), rank)) @ mixing + 0.3 * normal(block.shape) + mean
    return X


def true_variances(X, k):
    """In float64: from the scatter matrix, or by a long subspace iteration if that is too large."""
    mean = sum(cupy.ones(len(block)) @ block.astype(np.float64) for block in _blocks(X)) / len(X)

    def centred():
        if len(X) >= X.shape[1]:
            return (block - mean for block in _blocks(X))
        return (block - part[:, None] for block, part in _blocks(X.T, mean))

    if min(X.shape) <= peers.LARGEST_EIGH:
        scatter = sum(block.T @ block for block in centred())
    else:
        images = cupy.random.default_rng(1).standard_normal((min(X.shape), 4 * k))
        for _ in range(12):
            basis = cupy.linalg.qr(images)[0]
            images = sum(block.T @ (block @ basis) for block in centred())
        scatter = basis.T @ images
    return cupy.linalg.eigh(scatter)[0].get()[::-1][:k] / (len(X) - 1)


def _blocks(X, beside=None):
    length = max(1, BLOCK_ENTRIES // X.shape[1])
    runs = [slice(at, at + length) for at in range(0, len(X), length)]
    return [X[run] if beside is None else (X[run], beside[run]) for run in runs]
