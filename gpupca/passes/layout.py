"""How a pass is cut into jobs and blocks, within a small share of the data's memory."""

import numpy as np

from ..accuracy import SMALL, Float
from ..backends.base import ROW_UNIT, Backend, Reader
from ..sources.matrix import Array, spans
from ..sources.view import View

# The share of the data's size that all threads' blocks, or their Gram matrices, may take.
SCRATCH_SHARE = 0.04
# Up to this many columns, two threads may each have a Gram matrix whatever the data's size.
MODEST_WIDTH = 2048


def split(total: int, parts: int, unit: int = ROW_UNIT) -> list[slice]:
    """At most `parts` about equal slices that start on multiples of `unit`."""
    return list(spans(0, total, -(-total // (parts * unit)) * unit))


def matrices_allowed(view: View, wanted: int) -> int:
    columns = view.shape[1]
    always = 2 if columns <= MODEST_WIDTH else 1
    return min(wanted, max(always, int(_scratch_bytes(view) / (8 * columns**2))))


def block_rows(
    backend: Backend, view: View, workers: int, width: int, dtype: type, depth: int = ROW_UNIT
) -> int:
    """Rows that fill a block, or the `depth` that BLAS likes; fewer if memory is short."""
    row_bytes = width * np.dtype(dtype).itemsize
    fitting = backend.block_bytes // row_bytes
    if view.matrix.size <= SMALL:
        return max(fitting, min(depth, SMALL // width), 1)
    affordable = int(_scratch_bytes(view) / (workers * row_bytes))
    return max(min(max(fitting, depth), affordable), fitting // 8, 16)


def block_budget(backend: Backend, view: View, workers: int) -> int:
    """The bytes that one job's blocks may take."""
    return block_rows(backend, view, workers, 1, np.uint8)


def is_in_place(backend: Backend, view: View, dtype: Float) -> bool:
    """Whether BLAS can multiply the caller's own memory in `dtype`, and should."""
    matrix = view.matrix
    plain = view.roots is None and matrix.dtype == dtype and matrix.fill is None
    return plain and backend.multiplies_in_place(matrix)


def raw_reader(view: View) -> Reader:
    """Reads the caller's own memory, neither centred nor scaled."""

    def read(rows: slice, columns: slice) -> Array:
        piece = view.matrix.piece(*view.locate(rows, columns))
        return piece.T if view.transposed else piece

    return read


def _scratch_bytes(view: View) -> float:
    return SCRATCH_SHARE * view.matrix.nbytes
