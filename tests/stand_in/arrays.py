"""Device arrays that refuse to mix with host arrays, or with another card's."""

import operator
import types

import numpy as np
import scipy.linalg

from . import machine


class ndarray:
    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        if any(isinstance(value, np.ndarray) and value.ndim for value in inputs):
            return NotImplemented
        return on_card(ufunc)(*inputs, **kwargs)

    def __array_function__(self, function, types, args, kwargs):
        """Like CuPy, it takes over those of NumPy's functions that are called on it."""
        if function not in (np.concatenate, np.empty_like, np.moveaxis):
            return NotImplemented
        if function is np.moveaxis:  # A view launches nothing.
            return ndarray(function(self._values, *args[1:]), self.device.id)
        return on_card(function)(*args, **kwargs)

    def __init__(self, values, card):
        plain = values.dtype.kind in "biufc" and values.dtype.isnative and values.dtype != "g"
        if not plain and values.dtype.name != "bfloat16":
            raise ValueError(f"Unsupported dtype {values.dtype}")
        machine.state.allocate(values)
        self._values, self.device = values, machine.Device(card)
        for name in ("shape", "dtype", "ndim", "size", "strides", "itemsize", "nbytes"):
            setattr(self, name, getattr(values, name))

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Use `.get()`.")

    def __dlpack__(self, **options):
        return self._values.__dlpack__(**options)

    def __dlpack_device__(self):
        return 2, self.device.id

    def __len__(self):
        return len(self._values)

    @property
    def data(self):
        return types.SimpleNamespace(ptr=self._values.ctypes.data)

    @property
    def T(self):
        return ndarray(self._values.T, self.device.id)

    def __getitem__(self, key):
        if all(part is None or isinstance(part, slice) for part in _parts(key)):
            return ndarray(self._values[key], self.device.id)  # A view launches nothing.
        return on_card(operator.getitem)(self, _index(key))

    def __setitem__(self, key, value):
        on_card(operator.setitem)(self, _index(key), value)

    def __matmul__(self, other):
        assert self.dtype == np.float64, "the caller's TF32 setting would change this product"
        return on_card(operator.matmul)(self, other)

    def get(self):
        machine.state.stream.synchronize()
        machine.state.downloaded += self.nbytes
        return self._values.copy()

    def set(self, arr, stream):
        """The values arrive only once something has waited for them."""
        state, target = machine.state, self._values
        source, buffer = id(machine.owner(arr)), id(machine.owner(target))
        assert (arr.shape, arr.dtype) == (self.shape, self.dtype)
        assert source in state.pinned, "a copy from ordinary memory does not overlap other work"
        assert not state.is_busy(source), "the pinned buffer was refilled while being copied"
        assert not state.is_busy(buffer), "the card's buffer was overwritten while being read"
        state.uploaded += arr.nbytes
        target.view(np.uint8)[...] = 0xFF
        values = arr.copy()
        stream.queue(machine.Operation({source, buffer}, lambda: np.copyto(target, values)))
        copies = sum(map(state.is_busy, list(state.pinned)))
        state.most_copies_running = max(state.most_copies_running, copies)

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


def unwrap(value):
    if isinstance(value, np.ndarray):
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    if isinstance(value, list | tuple):
        return type(value)(map(unwrap, value))
    if isinstance(value, ndarray):
        if value.device.id != machine.state.current:
            raise ValueError("The device where the array resides is not the current device")
        return value._values
    return value


def _wrap(value):
    if isinstance(value, tuple):
        return tuple(map(_wrap, value))
    if isinstance(value, np.ndarray | np.generic):  # Even a sum stays on the card.
        return ndarray(np.asarray(value), machine.state.current)
    return value


def on_card(function):
    def call(*args, **kwargs):
        with np.errstate(all="ignore"):
            return _wrap(function(*unwrap(args), **dict(unwrap(list(kwargs.items())))))

    return call


def solver(function):
    def call(matrix, *args, **kwargs):
        assert matrix.dtype == np.float64, "CuPy does not widen as NumPy does"
        if machine.state.solver_errors == "raise":
            machine.state.stream.synchronize()
        else:
            assert function is np.linalg.qr, "cuSOLVER would fail silently"
        return on_card(function)(matrix, *args, **kwargs)

    return call


def svd(a, full_matrices):
    """By CuPy's algorithm, and like it on the transpose unless `a` is tall."""
    if len(a) > a.shape[1]:
        return scipy.linalg.svd(a, full_matrices, lapack_driver="gesvd")
    u, roots, vt = scipy.linalg.svd(a.T, full_matrices, lapack_driver="gesvd")
    return vt.T, roots, u.T


def _method(name):
    def call(*args, **kwargs):
        assert name == "astype" or not kwargs, "CuPy lacks many of NumPy's keywords"
        return on_card(getattr(np.ndarray, name))(*args, **kwargs)

    return call


_METHODS = ["all", "astype", "copy", "diagonal", "max", "mean", "min", "reshape", "sum"]
_METHODS += ["trace", "view"]
_METHODS += [f"__{name}__" for name in ("and", "ge", "gt", "invert", "le", "lt", "neg")]
for _name in ["add", "sub", "mul", "truediv", "pow"]:
    _METHODS += [f"__{_name}__", f"__r{_name}__", f"__i{_name}__"]
for _name in _METHODS:
    setattr(ndarray, _name, _method(_name))


def empty(shape, dtype=float, order="C"):
    """Full of NaN, so that reading what was never written shows."""
    values = np.empty(shape, dtype, order)
    values.reshape(-1, order=order).view(np.uint8)[...] = 0xFF
    return _wrap(values)


def from_dlpack(array):
    """Whatever offers DLPack is taken to be on the current card."""
    return _wrap(np.from_dlpack(array))


def asarray(array, dtype=None):
    if isinstance(array, ndarray):
        return on_card(np.asarray)(array, dtype)
    values = np.array(array, dtype)
    machine.state.uploaded += values.nbytes
    return _wrap(values)
