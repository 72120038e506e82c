"""The user's own shape or file."""

import numpy as np

import gpupca
from gpupca import memory

from ..workloads import Workload

# The peers and the reference take this many float32 copies of the data.
COPIES = 5


def matrices(arguments):
    """(name, X, k) for each that was asked for."""
    if arguments.shape:
        k, dtype = _components(arguments.shape, arguments.k), arguments.dtype or "float32"
        _require_room(np.prod(arguments.shape, dtype=float) * max(4, np.dtype(dtype).itemsize))
        workload = Workload("shape", *arguments.shape, k, dtype, 1)
        yield workload.name, workload.data(arguments.order, arguments.decay), k
    if arguments.file:
        matrix = gpupca.read(arguments.file).matrix
        k = _components(matrix.shape, arguments.k)
        _require_room(matrix.nbytes * max(1, 4 / matrix.dtype.itemsize))
        matrix.require_finite()
        X = matrix.host_data()
        # The peers take no bfloat16.
        yield arguments.file.name, X.astype(np.float32) if X.dtype.name == "bfloat16" else X, k


def _components(shape, k):
    if min(shape) < 2:
        raise ValueError(f"The data is {shape[0]} × {shape[1]}, and both must be at least 2.")
    if k and k > min(shape):
        raise ValueError(
            f"-k {k} is more than {shape[0]:,} × {shape[1]:,} has. Pass at most {min(shape)}."
        )
    return k or min(10, *shape)


def _require_room(size):
    work = "Comparing with the peers, which copy the data,"
    memory.require(COPIES * size, memory.host_bytes(), work, "Pass fewer rows.")
