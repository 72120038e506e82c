"""Where the arithmetic runs, and how that is chosen."""

import functools
import importlib.util
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from ..hardware import Card
from .base import Backend
from .cpu import CPU

if TYPE_CHECKING:
    from .cuda.backend import CudaBackend

__all__ = ["CPU", "Backend", "choose", "choose_for_rows", "describe", "find_gpu"]

INSTALL = (
    "In gpupca's folder run pip install '.[cuda13]', or '.[cuda12]' if nvidia-smi shows CUDA 12"
)


def choose(name: str, device: int | None, pays: Callable[[Card], bool]) -> tuple[Backend, str]:
    """The backend for data on GPU `device` (None for the host), and the reason for it.

    `pays` says whether moving host data to a card would.
    """
    if name == "cpu":
        return CPU, "backend='cpu' was asked for"
    if name != "auto":
        return _require_gpu(name, device), f"backend={name!r} was asked for"
    too_light = "the CPU should finish before a GPU could fetch and fit this data"
    if device is None and _has_cupy() and not pays(Card.best()):  # Importing CuPy is slow.
        return CPU, too_light
    gpu = find_gpu(device)
    if isinstance(gpu, str):
        return CPU, f"using the CPU because {gpu}"
    if device is not None:
        return gpu, "the data is on the GPU"
    return (gpu, "the work pays for a transfer") if pays(gpu.card) else (CPU, too_light)


def choose_for_rows(name: str, device: int | None) -> Backend:
    """The backend that applies a fitted model, which must also work where there is no GPU."""
    if device is not None:
        return _require_gpu("cuda", device)
    try:
        return _require_gpu(name, None) if name.startswith("cuda") else CPU
    except RuntimeError:
        return CPU


def find_gpu(device: int | None) -> "CudaBackend | str":
    """A working GPU (by default the current one), or why there is none."""
    if not _has_cupy():
        return "CuPy is not installed"
    try:
        from . import cuda

        return cuda.open_device(device)
    except Exception as error:  # A missing driver, card or library each raises its own kind.
        return f"CUDA is unusable ({type(error).__name__}: {' '.join(str(error).split())})"


def describe() -> list[str]:
    """A line for the CPU, and one for each card or for why there is none."""
    lines, first = [CPU.describe()], find_gpu(None)
    if isinstance(first, str):
        return [*lines, f"cuda: {first}. {_cure(first)}."]
    from . import cuda

    lines.append(", ".join(f"CUDA {name} {number}" for name, number in cuda.versions().items()))
    for device in range(cuda.count_cards()):
        gpu = find_gpu(device)
        lines.append(f"cuda:{device}: {gpu if isinstance(gpu, str) else _describe_gpu(gpu)}")
    return lines


def _describe_gpu(gpu: "CudaBackend") -> str:
    card = gpu.card
    return (
        f"{card.name}; capability {card.capability[0]}.{card.capability[1]}; "
        f"{gpu.perform(gpu.memory_bytes) / 1e9:.1f} GB free; float64 at 1/{card.float64_ratio}; "
        f"{'' if card.has_tensor_cores else 'no '}tensor cores"
    )


def _require_gpu(name: str, device: int | None) -> Backend:
    number = name.partition(":")[2]
    gpu = find_gpu(int(number) if number else device)
    if isinstance(gpu, str):
        raise RuntimeError(
            f"backend={name!r} cannot be used: {gpu}. {_cure(gpu)}. Or pass backend='cpu'."
        )
    return gpu


def _cure(problem: str) -> str:
    if "NoDevice" in problem or "there is no GPU" in problem:
        return "Check that nvidia-smi lists the card, and that CUDA_VISIBLE_DEVICES includes it"
    if "Driver" in problem:
        return f"Install or update NVIDIA's driver, or match CuPy to it. {INSTALL}"
    if "memory" in problem.lower():
        return "Free some of the card's memory; nvidia-smi shows what is using it"
    return INSTALL


def _has_cupy() -> bool:
    return sys.modules["cupy"] is not None if "cupy" in sys.modules else _cupy_is_installed()


@functools.cache
def _cupy_is_installed() -> bool:
    return importlib.util.find_spec("cupy") is not None
