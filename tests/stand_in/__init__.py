"""A strict stand-in for CuPy, so that the real CUDA backend can run where there is no GPU.

It offers only the names that gpupca uses. Our CUDA source runs as it is, compiled for the CPU.
"""

import contextlib
import functools
import sys
import types

import numpy as np

from . import arrays, cublas, kernels, machine, sparse

BACKEND = "gpupca.backends.cuda"
_bound_modules = {}


@contextlib.contextmanager
def installed():
    """Put a fresh imitated machine in CuPy's place, with a CUDA backend that is bound to it."""
    from gpupca import backends

    def swap(new):
        names = [name for name in sys.modules if name in _modules() or name.startswith(BACKEND)]
        old = {name: sys.modules.pop(name) for name in names}
        sys.modules.update(new)
        vars(backends).pop("cuda", None)
        if BACKEND in new:
            backends.cuda = new[BACKEND]
        return old

    machine.state = machine.Machine()
    real = swap(_bound_modules | _modules())
    if BACKEND in sys.modules:
        sys.modules[BACKEND]._proven.cache_clear()
    try:
        yield machine.state
    finally:
        _bound_modules.update(swap(real))


def _module(name, **members):
    module = types.ModuleType(name)
    vars(module).update(members)
    return module


@functools.cache
def _modules():
    space = types.SimpleNamespace
    cuda = _module(
        "cupy.cuda",
        Device=machine.Device,
        Stream=machine.Stream,
        cublas=cublas,
        get_cublas_handle=cublas.get_handle,
        get_current_stream=lambda: machine.state.stream,
        memory=space(OutOfMemoryError=machine.OutOfMemoryError),
        runtime=space(
            **cublas.TYPE_CODES,
            driverGetVersion=lambda: 13000,
            runtimeGetVersion=lambda: 13000,
            getDevice=lambda: machine.state.current,
            getDeviceCount=machine.count_cards,
            getDeviceProperties=lambda device: machine.state.card,
            memGetInfo=machine.free_and_total,
        ),
    )
    functions = [
        *["abs", "arange", "ascontiguousarray", "bincount", "concatenate", "einsum", "eye"],
        *["isfinite", "multiply", "ones", "sin", "sqrt", "stack", "triu", "where", "zeros"],
        *[
            "argpartition",
            "argsort",
            "exp",
            "expm1",
            "partition",
            "subtract",
            "take_along_axis",
            "tanh",
        ],
    ]
    routines = np.linalg.eigh, np.linalg.qr, np.linalg.solve, arrays.svd
    solvers = {routine.__name__: arrays.solver(routine) for routine in routines}
    cupy = _module(
        "cupy",
        **{name: arrays.on_card(getattr(np, name)) for name in functions},
        RawKernel=kernels.RawKernel,
        asarray=arrays.asarray,
        asnumpy=arrays.ndarray.get,
        cuda=cuda,
        empty=arrays.empty,
        from_dlpack=arrays.from_dlpack,
        get_default_memory_pool=machine.Pool,
        linalg=space(**solvers, norm=arrays.on_card(np.linalg.norm)),
        ndarray=arrays.ndarray,
    )
    formats = _module("cupyx.scipy.sparse", issparse=sparse.issparse, **sparse.CONSTRUCTORS)
    scipy = _module("cupyx.scipy", sparse=formats)
    cupyx = _module(
        "cupyx", empty_pinned=machine.empty_pinned, errstate=machine.errstate, scipy=scipy
    )
    return {module.__name__: module for module in (cupy, cuda, cupyx, scipy, formats)}
