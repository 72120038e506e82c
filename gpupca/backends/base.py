"""The operations whose CPU and GPU forms differ. Everything else is written over `xp`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..accuracy import Float, Floats, Precision
from ..hardware import Costs
from ..sources.matrix import Array, Matrix
from ..sources.sparse import Sparse
from ..sources.view import View

Job = Iterator[None]
"""Work that pauses now and then, so that it can be interrupted."""

Reader = Callable[[slice, slice], Array]
"""Gives some rows and columns of a view. The block is the caller's until the next call."""

Product = Callable[[slice, Array], Job]
"""Multiplies some rows of a view by fixed vectors, into the given array. Safe in any thread."""

Factors = tuple[Floats, Floats, Floats]
"""What scales each column, what scales each row, and each row's weight in the columns' sums."""

# Tiles start on multiples of this, and a Gram matrix is padded to one, which suits every kernel.
TILE_UNIT = 32
# Each job's rows start on a multiple of this.
ROW_UNIT = 256
# A `Step` takes this many vectors.
FUSED_BLOCK = 2


@dataclass(frozen=True)
class Moments:
    """Totals for each column of a view, on the host, and what rounding did to its entries."""

    sums: Floats
    squares: Floats
    stirs: Floats
    """Above zero unless every entry is zero, even where their squares underflow."""
    noise: Floats
    """At most the sum of the entries' rounding variances."""
    spread: Floats
    """At most any one entry's rounding deviation."""
    lumps: Floats
    """The sum, over blocks added up in float32, of the square of the block's `squares`."""
    misses: Floats
    """In rows, the Gram matrix's measured error times vectors of random signs, if any."""
    depth: int
    """About how many rows were added one after another."""

    @classmethod
    def zeros(cls, columns: int, probes: int = 0, depth: int = 0) -> Self:
        sums, squares, stirs, noise, spread, lumps = np.zeros((6, columns))
        return cls(sums, squares, stirs, noise, spread, lumps, np.zeros((probes, columns)), depth)

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.sums + other.sums,
            self.squares + other.squares,
            self.stirs + other.stirs,
            self.noise + other.noise,
            np.maximum(self.spread, other.spread),
            self.lumps + other.lumps,
            self.misses + other.misses,
            max(self.depth, other.depth),
        )


@dataclass(frozen=True)
class Tile:
    """One job's share of a Gram matrix: add view[rows, left]ᵀ view[rows, right] to `gram`.

    A tile on the diagonal need only fill its upper triangle, and also fills in `moments`.
    """

    view: View
    precision: Precision
    rows: slice
    left: slice
    right: slice
    gram: Array | None
    moments: Moments
    budget: int
    """The bytes that the job's blocks may take."""


Step = Callable[[Array, Array, Array, Array, int], bool]
"""Does all of `Basis.extend`, given its Q, W, H, outside and used, or else returns False."""


class SparseWork(ABC):
    """A backend's arithmetic on runs of sparse rows."""

    run_entries: int
    """How many stored entries to take at once."""
    run_rows: int
    """And how many rows, when adding up columns."""

    @abstractmethod
    def adopt(self, matrix: Sparse) -> Sparse:
        """The same matrix, on this backend."""

    def filled_in(self, matrix: Sparse) -> Matrix:
        """The same matrix, with the quickest dense pieces that this backend can make."""
        return matrix

    @abstractmethod
    def table(self, rows: int, width: int, dtype: Float = np.float64) -> Array:
        """Zeros of at least this precision, laid out for `multiply`."""

    @abstractmethod
    def multiply(
        self, matrix: Sparse, rows: slice, by_row: Array, by_column: Array, transposed: bool
    ) -> None:
        """by_row += S by_column or, if `transposed`, by_column += Sᵀ by_row, for these rows S."""

    @abstractmethod
    def measure(self, matrix: Sparse, runs: Iterable[slice], factors: Factors, out: Floats) -> Job:
        """Add the scaled columns' weighted sums, squares and sizes to the rows of `out`."""

    def square(
        self,
        matrix: Sparse,
        runs: Iterable[slice],
        factors: Factors,
        out: Floats,
        gram: Array,
        lines: slice,
    ) -> Job:
        """Measure, and add to some `lines` of the upper triangle, where the costs price that."""
        raise NotImplementedError


class Backend(ABC):
    """A device, its array namespace `xp`, and its ways to read blocks and factor matrices."""

    name: str
    xp: Any
    asynchronous = False
    """Whether work is queued, so that looking at a result stalls it."""
    widest_strip = 2048
    """The most columns that a job should multiply at once."""
    sum_depth = 256
    """About how many rows its Gram matrices add one after another."""
    has_long_sums = False
    """Whether `multiply` may add all its terms one after another."""

    @property
    @abstractmethod
    def block_bytes(self) -> int:
        """The block size that suits the device."""

    @property
    @abstractmethod
    def sparse(self) -> SparseWork:
        """Its ways with sparse data."""

    @abstractmethod
    def active(self) -> AbstractContextManager[Any]:
        """The context in which all work on this backend must run."""

    @abstractmethod
    def memory_bytes(self) -> float:
        """The memory that work may use."""

    @abstractmethod
    def costs(self, matrix: Matrix) -> Costs:
        """What work on `matrix` costs here."""

    @abstractmethod
    def cheap_precision(self, columns: int) -> Precision | None:
        """The quickest arithmetic below float64 for a Gram matrix of this size."""

    @abstractmethod
    def multiplies_in_place(self, matrix: Matrix) -> bool:
        """Whether BLAS on `matrix` where it lies is quicker than reading centred blocks."""

    @abstractmethod
    def upload(self, array: Array) -> Array:
        """A small host array, on this backend."""

    @abstractmethod
    def upload_sparse(self, csr: Any) -> Any:
        """SciPy's float64 CSR array, as one that multiplies this backend's arrays by `@`."""

    @abstractmethod
    def multiply(self, a: Array, b: Array, out: Array | None = None, add: bool = False) -> Array:
        """ab in the full precision of their dtype, written to or added to `out` if there is one."""

    @abstractmethod
    def download(self, array: Array) -> Floats:
        """An array of this backend, on the host."""

    @abstractmethod
    def eigh(self, matrix: Array, count: int) -> tuple[Array, Array]:
        """The top `count` eigenvalues of a symmetric matrix, descending, and vectors in rows."""

    @abstractmethod
    def svd(self, matrix: Array, graded: bool) -> tuple[Array, Array]:
        """Singular values and right vectors; `graded` columns fall by many orders of magnitude."""

    def perform[T](self, work: Callable[[], T]) -> T:
        """Call `work` with this backend active."""
        with self.active():
            return work()

    def iterating(self) -> AbstractContextManager[Any]:
        """The context for work that alternates between passes and small products."""
        return nullcontext()

    def orthonormalise(self, rows: Array) -> Array:
        """Orthonormal rows that span the given ones, whatever their rank."""
        return self.xp.ascontiguousarray(self.xp.linalg.qr(rows.T)[0].T)

    def workers(self, matrix: Matrix) -> int:
        """How many jobs a pass over `matrix` should be split into."""
        return 1

    def run(self, jobs: Sequence[Job]) -> None:
        """Finish all the jobs."""
        for job in jobs:
            for _ in job:
                pass

    def fused(self, tile: Tile) -> Job | None:
        """A kernel for the whole tile, where one beats blocks and matrix products."""
        return None

    def fused_projection(self, view: View, vectors: Array, dtype: Float) -> Product | None:
        """A kernel that writes AVᵀ, where one beats blocks and matrix products."""
        return None

    def fused_gram_product(self, view: View, vectors: Array, dtype: Float) -> Product | None:
        """Likewise, one that adds V AᵀA."""
        return None

    def fused_raw_projection(self, view: View, vectors: Array, dtype: Float) -> Product | None:
        """Likewise, one that writes XVᵀ, where X is the view's data as it is stored."""
        return None

    def fused_raw_product(
        self, view: View, vectors: Array, weights: Floats, dtype: Float
    ) -> Product | None:
        """Likewise, one that adds V XᵀWX."""
        return None

    def measure_small(self, view: View) -> Moments:
        """Column sums and squares for `hold`, where the costs price that."""
        raise NotImplementedError

    def hold(self, view: View) -> tuple[Array, Step]:
        """A small view in float64, padded with zeros, and a kernel for iterating on that."""
        raise NotImplementedError

    @abstractmethod
    def reader(self, view: View, dtype: Float) -> Reader:
        """Reads blocks of `view` in `dtype`."""
