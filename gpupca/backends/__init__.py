"""Where the arithmetic runs, and how that is chosen."""

import functools
import importlib.util
import sys

from .base import Backend
from .cpu import CPU

__all__ = ["CPU", "Backend", "choose", "choose_for_rows", "find_gpu"]

CURE = (
    "The CUDA backend needs an NVIDIA GPU, its driver, and CuPy: in gpupca's folder run "
    "pip install '.[cuda13]', or '.[cuda12]' if nvidia-smi shows CUDA 12. Or pass backend='cpu'."
)


def choose(name: str, device: int | None, transfer_pays: bool) -> tuple[Backend, str]:
    """The backend for data on GPU `device` (None for the host), and the reason for it."""
    if name == "cpu":
        return CPU, "backend='cpu' was asked for"
    if name != "auto":
        number = name.partition(":")[2]
        gpu = find_gpu(int(number) if number else device)
        if isinstance(gpu, str):
            raise RuntimeError(f"backend={name!r} cannot be used: {gpu}. {CURE}")
        return gpu, f"backend={name!r} was asked for"
    if device is None and not transfer_pays and _has_cupy():
        return CPU, "the CPU should finish before a GPU could fetch and fit this data"
    gpu = find_gpu(device)
    if isinstance(gpu, str):
        return CPU, f"using the CPU because {gpu}"
    return gpu, "the work pays for a transfer" if device is None else "the data is on the GPU"


def choose_for_rows(name: str, device: int | None) -> Backend:
    """The backend that applies a fitted model, which must also work where there is no GPU."""
    if device is not None:
        return choose("cuda", device, False)[0]
    try:
        return choose(name, None, False)[0] if name.startswith("cuda") else CPU
    except RuntimeError:
        return CPU


def find_gpu(device: int | None) -> Backend | str:
    """A working GPU (by default the current one), or why there is none."""
    if not _has_cupy():
        return "CuPy is not installed"
    try:
        from . import cuda

        return cuda.open_device(device)
    except Exception as error:  # A missing driver, card or library each raises its own kind.
        return f"CUDA is unusable ({type(error).__name__}: {' '.join(str(error).split())})"


def _has_cupy() -> bool:
    return sys.modules["cupy"] is not None if "cupy" in sys.modules else _cupy_is_installed()


@functools.cache
def _cupy_is_installed() -> bool:
    return importlib.util.find_spec("cupy") is not None
