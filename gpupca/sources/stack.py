"""Small blocks of rows, seen as larger ones."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np
import scipy.sparse

from .matrix import Array, Matrix, device_of
from .sparse import Sparse


def gathered(blocks: Iterable[Matrix], length: int) -> Iterator[Matrix]:
    """Neighbouring blocks of one dtype, stacked up to about this length."""
    held: list[Matrix] = []
    rows = 0
    for block in blocks:
        stacks = (block.fill is None or block.device is None) and rows + block.shape[0] <= length
        if held and not (stacks and block.device == held[0].device):
            yield _stacked(held)
            held, rows = [], 0
        held.append(block)
        rows += block.shape[0]
        if rows >= length:
            yield _stacked(held)
            held, rows = [], 0
    if held:
        yield _stacked(held)


def _stacked(parts: list[Matrix]) -> Matrix:
    first = parts[0]
    if len(parts) == 1:
        return first
    if isinstance(first, Sparse):
        csr = scipy.sparse.vstack([part.host_data() for part in parts], "csr")
        return replace(first.holding(csr), members=tuple(parts))
    starts = list(accumulate((part.shape[0] for part in parts), initial=0))

    def piece(rows: Any, columns: slice) -> Array:
        if isinstance(rows, slice):
            low, high, _ = rows.indices(starts[-1])
            which = range(bisect_right(starts, low) - 1, bisect_left(starts, high))
            own = [(at, slice(max(low - starts[at], 0), high - starts[at])) for at in which]
        else:
            homes = np.searchsorted(starts, rows, side="right") - 1
            own = [(at, rows[homes == at] - starts[at]) for at in np.unique(homes)]
        pieces = [parts[at].piece(some, columns) for at, some in own]
        with device_of(pieces[0]):
            return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)

    shape = starts[-1], first.shape[1]
    return replace(first, shape=shape, piece=piece, copies=True, members=tuple(parts))
