"""Facts about a card that the backend's constants rest on."""

import os
from dataclasses import asdict
from functools import partial

import cupy
import cupyx
import numpy as np

from gpupca import backends
from gpupca.accuracy import Tolerance
from gpupca.backends.cuda import blas, versions
from gpupca.solvers import dense

from .timing import attempt, seconds


def card():
    gpu = backends.find_gpu(None)
    facts = {"free bytes": gpu.perform(gpu.memory_bytes), "cores": os.cpu_count()}
    yield asdict(gpu.card) | facts | versions() | {"cupy": cupy.__version__}


def all_of_them(small):
    entries = 2**16 if small else 2**27
    for rows in (256, 1024) if small else (256, 1024, 4096, 2**14, 2**16, 2**20):
        yield attempt(partial(gram_bias, rows), measured="float16 Gram bias", chunk_rows=rows)
    for columns in (32,) if small else (32, 128, 512, 1024, 4096):
        yield attempt(partial(products, columns, entries), measured="products", columns=columns)
    for size in (400,) if small else (512, 1024, 2048, 4096):
        yield attempt(partial(eigensolvers, size), measured="top 32 eigenpairs", size=size)
    yield attempt(partial(upload, 4 * entries), measured="upload")
    yield attempt(dlpack, measured="DLPack from a torch stream", contender="torch")


def gram_bias(rows):
    """How far the diagonal falls short, as a share."""
    block = cupy.random.default_rng(0).standard_normal((rows, 64)).astype(np.float16)
    product = cupy.empty((1, 64, 64), np.float32)
    blas.square_chunks(block, rows, product)
    exact = (block.astype(np.float64) ** 2).sum(0)
    return {"shortfall": float(1 - (product[0].diagonal() / exact).mean())}


def products(columns, entries):
    """Seconds for AᵀA by each means."""
    import cupy.cublas

    rows = entries // columns
    A = cupy.random.default_rng(0).standard_normal((rows, columns), np.float32)
    record = {"rows": rows, "syrk float32": seconds(lambda: cupy.cublas.syrk("N", A.T))}
    for entry, product in ("f2", "f4"), ("f4", "f4"), ("f8", "f8"):
        block, out = A.astype(entry), cupy.empty((rows // 1024, columns, columns), product)
        record[f"GEMM {block.dtype}"] = seconds(partial(blas.multiply, block.T, block, out[0]))
        record[f"batched {block.dtype}"] = seconds(partial(blas.square_chunks, block, 1024, out))
    return record


def eigensolvers(size):
    """Seconds for cuSOLVER, LAPACK, and Krylov iteration on each."""
    rotation = cupy.linalg.qr(cupy.random.default_rng(0).standard_normal((size, size)))[0]
    on_card = rotation / cupy.arange(1.0, size + 1) @ rotation.T
    gpu, tolerance, record = backends.find_gpu(None), Tolerance(1e-4, 1e-6, 0), {}
    least, dense.LEAST_QUEUED_SIZE = dense.LEAST_QUEUED_SIZE, 0
    for name, backend, matrix in ("GPU", gpu, on_card), ("CPU", backends.CPU, on_card.get()):
        with backend.active():
            record[f"eigh {name}"] = seconds(partial(backend.eigh, matrix, 32))
            iterate = partial(dense.leading, backend, matrix, 32, 10, tolerance)
            record[f"Krylov {name}"] = seconds(iterate)
    dense.LEAST_QUEUED_SIZE = least
    return record


def pinned_rate(size):
    """Bytes a second over the link."""
    pinned, target = cupyx.empty_pinned(size, np.uint8), cupy.empty(size, np.uint8)
    return size / seconds(lambda: target.set(pinned, cupy.cuda.get_current_stream()))


def upload(size):
    """Bytes a second: the link's own, CuPy's, and through our two buffers."""
    blocks, gpu = np.ones((8, size // 4096, 1024), np.float32), backends.find_gpu(None)

    def staged():
        for block in blocks:
            with gpu.staging.fetch(block):
                pass

    return {
        "pinned": pinned_rate(size),
        "cupy.asarray": blocks.nbytes / seconds(lambda: cupy.asarray(blocks)),
        "two buffers": blocks.nbytes / seconds(lambda: gpu.perform(staged)),
    }


def dlpack():
    """Whether CuPy waits for a tensor that another stream is still writing."""
    import torch

    with torch.cuda.stream(torch.cuda.Stream()):
        tensor = torch.zeros(2**26, device="cuda")
        for _ in range(200):
            tensor += 1
        array = cupy.from_dlpack(tensor.detach())
    return {"ordered": bool(array.min() == 200)}
