"""Torch's tensors and other DLPack arrays as NumPy's or CuPy's, and back."""

import sys
from types import ModuleType
from typing import Any

import numpy as np
import scipy.sparse

from .matrix import Array, device_of

_DLPACK_CUDA = 2


def is_a(value: Any, module: str, name: str) -> bool:
    """isinstance for an optional library, which cannot have made `value` unless it is imported."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_tensor(value: Any) -> bool:
    return is_a(value, "torch", "Tensor")


def is_foreign(value: Any) -> bool:
    """Whether it offers DLPack, and is not an array that the backends know."""
    if not hasattr(type(value), "__dlpack__") or isinstance(value, np.ndarray):
        return False
    return not is_a(value, "cupy", "ndarray")


def shared(X: Any) -> Any:
    """The same memory as NumPy's, CuPy's or SciPy's array; where none can reach it, a copy."""
    if is_tensor(X):
        try:
            return _from_tensor(X)
        except RuntimeError as error:
            if "memory" in str(error):
                raise
            raise TypeError(
                f"This tensor's values cannot be read ({str(error).splitlines()[0]}). Pass a plain "
                "tensor or, within compiled or transformed code, use the module from to_torch()."
            ) from error
    # JAX offers no DLPack for an array that is spread over several devices.
    if getattr(X, "is_fully_replicated", True) and len(getattr(X, "devices", tuple)()) <= 1:
        kind, card = X.__dlpack_device__()
        if kind == _DLPACK_CUDA and (cupy := _cupy()):
            with cupy.cuda.Device(card):
                return cupy.from_dlpack(X)
    # NumPy's side of DLPack has no bfloat16, which __array__ can give.
    return np.asarray(X) if hasattr(X, "__array__") else np.from_dlpack(X)


def as_tensor(array: Array, like: Any) -> Any:
    """On the device of another."""
    torch = sys.modules["torch"]
    if isinstance(array, np.ndarray):
        tensor = torch.from_numpy(array)
        return tensor if like.is_cpu else tensor.to(like.device)
    with device_of(array):
        tensor = torch.from_dlpack(array)
    stream = torch.cuda.current_stream(like.device)
    if stream != torch.cuda.default_stream(like.device):
        # CuPy's pool would use this memory again without waiting for that stream.
        tensor = tensor.clone()
        stream.synchronize()
    return tensor


def _from_tensor(tensor: Any) -> Any:
    torch = sys.modules["torch"]
    if tensor.is_nested or tensor.is_quantized:
        raise TypeError("Nested and quantized tensors cannot be read. Pass a plain tensor.")
    tensor = tensor.detach()
    if tensor.layout != torch.strided:
        return _from_sparse(tensor.cpu().to_sparse_coo().coalesce())
    if tensor.dtype != torch.bfloat16 and not (tensor.is_floating_point() and tensor.itemsize < 2):
        return _in_place(tensor)
    import ml_dtypes

    bits = tensor.to(torch.bfloat16).resolve_neg().view(torch.int16)
    return _in_place(bits).view(ml_dtypes.bfloat16)


def _in_place(tensor: Any) -> Array:
    if not (tensor.is_cuda and sys.modules["torch"].version.hip is None and (cupy := _cupy())):
        return tensor.numpy(force=True)
    # Unlike asarray, from_dlpack has CuPy's stream wait for torch's.
    with sys.modules["torch"].cuda.device(tensor.device), cupy.cuda.Device(tensor.device.index):
        return cupy.from_dlpack(tensor.resolve_conj().resolve_neg())


def _from_sparse(coo: Any) -> Any:
    if coo.ndim != 2 or coo.dense_dim():
        raise ValueError(
            f"A sparse tensor must have two axes, both sparse, but this has shape "
            f"{tuple(coo.shape)}. Reshape it, or pass its to_dense()."
        )
    values = coo.values()
    values = values.float() if values.is_floating_point() and values.itemsize < 4 else values
    return scipy.sparse.coo_array((values.numpy(), coo.indices().numpy()), tuple(coo.shape))


def _cupy() -> ModuleType | None:
    try:
        import cupy
    except ImportError:
        return None
    return cupy
