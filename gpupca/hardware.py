"""What a processor is good at, as plain numbers for the plan."""

import functools
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

# Tensor cores truncate as they add, so a GPU adds up only this many rows before using float64.
CHUNK_ROWS = 1024
# Bytes a second from ordinary host memory to a card.
LINK_RATE = 1.2e10


@dataclass(frozen=True)
class Costs:
    """Prices in float32 multiply-adds at BLAS speed."""

    read: Mapping[str, float]
    """Of bringing one entry to a product in each precision."""
    product: Mapping[str, float]
    """Of one multiply-add in each precision."""
    triangle: float
    """The share of a symmetric product that is computed."""
    solving: float
    """How much less suited the processor is to eigensolvers than a CPU."""
    thin_waste: int
    """A thin product costs as much as this many more vectors would."""
    sparse_read: float
    """Of reaching one stored entry of a sparse matrix, in a thin product."""
    sparse_product: float
    """Of multiplying it by one vector and back."""
    sparse_pair: float = math.inf
    """Of multiplying two such entries in a Gram matrix."""
    held: float = math.inf
    """Of multiplying an entry of small data by one vector and back, in a kernel for whole steps."""
    step: float = 0
    """Of starting a pass."""
    overlaps: bool = False
    """Whether a thin product is done while the next entries are on their way."""

    def squares_sparse(self, fill: float | None) -> bool:
        """Whether a Gram matrix is quicker from stored entries than from blocks filled in."""
        return fill is not None and fill**2 < self.product["float64"] / self.sparse_pair


@functools.cache
def cpu_costs(itemsize: int) -> Costs:
    """For data with entries of this size."""
    product = {"int16": 0.45, "float32": 1.0, "float64": 2.0}
    return Costs(
        dict.fromkeys(product, 3.75 * max(itemsize, 4)),
        product,
        triangle=0.5,
        solving=1,
        thin_waste=0,
        sparse_read=100,
        sparse_product=25,
        sparse_pair=35,
        held=7,
        step=3e7,
        overlaps=True,
    )


CPU_COSTS = cpu_costs(4)
# Float32 multiply-adds a second.
CORE_RATE = 5e10


def usable_cores() -> int:
    """Those that this process may run on, within the usual environment limits."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    settings = (os.environ.get(name, "") for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"))
    limits = [cores, *(int(text) for text in settings if text.isdigit())]
    return min((limit for limit in limits if limit), default=1)


@dataclass(frozen=True)
class Card:
    """An NVIDIA GPU."""

    name: str
    capability: tuple[int, int]
    multiprocessors: int
    clock: float
    bandwidth: float
    """Bytes a second."""
    float64_ratio: int
    """How many times slower float64 is than float32."""

    @classmethod
    def best(cls) -> Self:
        """As quick as any card, to tell whether one is worth looking for."""
        return cls("any", (10, 0), 200, 2.5e9, 8e12, 2)

    @property
    def rate(self) -> float:
        """Float32 multiply-adds a second."""
        return self.multiprocessors * (128 if self.capability > (8, 0) else 64) * self.clock

    @property
    def has_tensor_cores(self) -> bool:
        return self.capability >= (7, 0) and "GTX" not in self.name

    def costs(self, itemsize: int, on_host: bool) -> Costs:
        """For data with entries of this size."""
        byte, for_data_centres = self.rate / self.bandwidth, self.float64_ratio <= 4
        fetch = itemsize * (self.rate / LINK_RATE if on_host else byte)
        sizes = {"float16": 2, "float32": 4, "float64": 8}
        product = {
            # Each chunk's product is also written and read again.
            "float16": (1 / 15 if for_data_centres else 1 / 2) + 8 * byte / CHUNK_ROWS,
            "float32": 1.2,
            "float64": self.float64_ratio * (0.65 if for_data_centres else 1),
        }
        read = {name: fetch + 2 * size * byte for name, size in sizes.items()}
        return Costs(read, product, 1, 5 + product["float64"] / 2, 12, 100 * byte, 16 * byte)
