"""A strict stand-in for CuPy, so that the real CUDA backend can run where there is no GPU.

It offers only the names that gpupca uses. Its arrays refuse to mix with host arrays or with another
card's, and it counts transfers, waits and memory.
"""

import contextlib
import functools
import operator
import types
import weakref
from dataclasses import dataclass, field

import numpy as np

CREATORS = ["ascontiguousarray", "concatenate", "empty", "eye", "ones", "zeros"]
FUNCTIONS = [*CREATORS, "einsum", "isfinite", "matmul", "sqrt", "triu", "where"]
LINALG = ["eigh", "norm", "qr", "svd"]
METHODS = ["all", "astype", "copy", "diagonal", "sum", "trace"]


class OutOfMemoryError(MemoryError):
    pass


@dataclass
class Machine:
    cards: int = 2
    capacity: float = 2**33
    current: int = 0
    solver_errors: str = "ignore"
    uploaded: int = 0
    downloaded: int = 0
    waits: int = 0
    used: int = 0
    peak: int = 0
    buffers: set = field(default_factory=set)

    def allocate(self, array):
        while isinstance(array.base, np.ndarray):
            array = array.base
        if id(array) in self.buffers:
            return
        if self.used + array.nbytes > self.capacity:
            raise OutOfMemoryError(f"Out of memory allocating {array.nbytes:,} bytes")
        self.buffers.add(id(array))
        self.used += array.nbytes
        self.peak = max(self.peak, self.used)
        weakref.finalize(array, self.free, id(array), array.nbytes)

    def free(self, key, size):
        self.buffers.remove(key)
        self.used -= size


machine = Machine()


class Device:
    def __init__(self, device):
        if not 0 <= device < machine.cards:
            raise RuntimeError("cudaErrorInvalidDevice: invalid device ordinal")
        self.id = device

    def __enter__(self):
        self.previous, machine.current = machine.current, self.id
        return self

    def __exit__(self, *error):
        machine.current = self.previous


class ndarray:
    __array_ufunc__ = None

    def __init__(self, values, card):
        if values.dtype.kind not in "biufc" or not values.dtype.isnative or values.itemsize > 16:
            raise ValueError(f"Unsupported dtype {values.dtype}")
        machine.allocate(values)
        self._values, self.device = values, Device(card)
        self.shape, self.dtype, self.ndim = values.shape, values.dtype, values.ndim

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Use `.get()`.")

    def __len__(self):
        return len(self._values)

    @property
    def T(self):
        return ndarray(self._values.T, self.device.id)

    def __getitem__(self, key):
        if all(part is None or isinstance(part, slice) for part in _parts(key)):
            return ndarray(self._values[key], self.device.id)  # A view launches nothing.
        return _on_card(operator.getitem)(self, _index(key))

    def __setitem__(self, key, value):
        _on_card(operator.setitem)(self, _index(key), value)

    def get(self):
        machine.waits += 1
        machine.downloaded += self._values.nbytes
        return self._values.copy()

    def __bool__(self):
        return bool(self.get())

    def __float__(self):
        return float(self.get())

    def __int__(self):
        return int(self.get())


def _parts(key):
    return key if isinstance(key, tuple) else (key,)


def _index(key):
    """CuPy uploads host arrays that are used as indices."""
    return tuple(asarray(part) if isinstance(part, np.ndarray) else part for part in _parts(key))


def _unwrap(value):
    if isinstance(value, np.ndarray):
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    if isinstance(value, list | tuple):
        return type(value)(map(_unwrap, value))
    if isinstance(value, ndarray):
        if value.device.id != machine.current:
            raise ValueError("The device where the array resides is not the current device")
        return value._values
    return value


def _wrap(value):
    if isinstance(value, tuple):
        return tuple(map(_wrap, value))
    if isinstance(value, np.ndarray | np.generic):  # Even a sum stays on the card.
        return ndarray(np.asarray(value), machine.current)
    return value


def _on_card(function):
    def call(*args, **kwargs):
        with np.errstate(all="ignore"):
            return _wrap(function(*_unwrap(args), **dict(_unwrap(list(kwargs.items())))))

    return call


def _solver(function):
    def call(*args, **kwargs):
        assert machine.solver_errors == "raise", "cuSOLVER would fail silently"
        assert args[0].dtype == np.float64, "CuPy does not widen as NumPy does"
        return _on_card(function)(*args, **kwargs)

    return call


for _name in METHODS:
    setattr(ndarray, _name, _on_card(getattr(np.ndarray, _name)))
for _name in ["add", "sub", "mul", "truediv", "pow", "matmul"]:
    for _form in (f"__{_name}__", f"__r{_name}__", f"__i{_name}__"):
        setattr(ndarray, _form, _on_card(getattr(np.ndarray, _form)))
for _name in ["__gt__", "__ge__", "__lt__", "__le__", "__neg__"]:
    setattr(ndarray, _name, _on_card(getattr(np.ndarray, _name)))


def asarray(array):
    if isinstance(array, ndarray):
        return _wrap(_unwrap(array))
    values = np.array(array)
    machine.uploaded += values.nbytes
    return ndarray(values, machine.current)


@contextlib.contextmanager
def errstate(*, linalg):
    previous, machine.solver_errors = machine.solver_errors, linalg
    try:
        yield
    finally:
        machine.solver_errors = previous


def _device_count():
    if not machine.cards:
        raise RuntimeError("cudaErrorNoDevice: no CUDA-capable device is detected")
    return machine.cards


@functools.cache
def modules():
    """`cupy` and `cupyx`, for `sys.modules`."""
    space = types.SimpleNamespace
    cupy, cupyx = types.ModuleType("cupy"), types.ModuleType("cupyx")
    vars(cupy).update(
        {name: _on_card(getattr(np, name)) for name in FUNCTIONS},
        ndarray=ndarray,
        asarray=asarray,
        asnumpy=ndarray.get,
        linalg=space(**{name: _solver(getattr(np.linalg, name)) for name in LINALG}),
        get_default_memory_pool=lambda: space(free_bytes=lambda: 0),
        cuda=space(
            Device=Device,
            runtime=space(
                getDevice=lambda: machine.current,
                getDeviceCount=_device_count,
                memGetInfo=lambda: (machine.capacity - machine.used, machine.capacity),
            ),
        ),
    )
    cupyx.errstate = errstate
    return {"cupy": cupy, "cupyx": cupyx}
