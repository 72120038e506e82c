"""The stand-in with the further names that the GPU benchmarks use. Its timings mean nothing."""

import contextlib
import operator
import sys
import types

import numpy as np

from . import arrays, machine
from . import installed as strictly_installed


def _generator(seed):
    normal = np.random.default_rng(seed).standard_normal
    return types.SimpleNamespace(standard_normal=arrays.on_card(normal))


@contextlib.contextmanager
def installed():
    """For a process of its own, since the additions are not taken back."""
    with strictly_installed() as state:
        cupy = sys.modules["cupy"]
        cupy.__version__ = "stand-in"
        cupy.random = types.SimpleNamespace(default_rng=_generator)
        cupy.cublas = sys.modules["cupy.cublas"] = types.ModuleType("cupy.cublas")
        cupy.cublas.syrk = arrays.on_card(lambda trans, a: a @ a.T)
        cupy.linalg.eigh = arrays.on_card(np.linalg.eigh)
        cupy.cuda.runtime.deviceSynchronize = lambda: state.stream.synchronize()
        machine.Pool.free_all_blocks = lambda pool: None
        machine.Pool.set_limit = lambda pool, size: setattr(state, "pool_limit", size)
        arrays.ndarray.__matmul__ = arrays.on_card(operator.matmul)
        for name in ("__dlpack__", "__dlpack_device__"):
            setattr(arrays.ndarray, name, arrays.on_card(getattr(np.ndarray, name)))
        yield
