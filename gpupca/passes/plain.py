"""A pass over small data that does no more than multiply."""

import numpy as np

from ..accuracy import Floats
from ..backends.base import Backend
from ..sources.matrix import Array, spans
from ..sources.view import View
from .layout import is_in_place, raw_reader

# Short enough that column sums, which BLAS adds term by term, keep their digits.
BLOCK_ROWS = 1024


def plain_square(backend: Backend, view: View, wide: bool) -> tuple[Array, Floats, Floats]:
    """AᵀA, or if `wide` A itself, and on the host A's weighted column sums and their squares."""
    (rows, columns), xp = view.shape, backend.xp
    raw = is_in_place(backend, view, np.float64) and not view.shift.any()
    read = raw_reader(view) if raw else backend.reader(view, np.float64)
    roots = xp.ones(rows) if view.roots is None else backend.upload(view.roots)
    product: Array = 0
    sums: Array = 0
    for part in spans(0, rows, rows if wide else BLOCK_ROWS):
        block = read(part, slice(0, columns))
        sums += roots[part] @ block
        product = block if wide else product + block.T @ block
    squares = xp.einsum("ij,ij->j", block, block) if wide else product.diagonal().copy()
    return product, backend.download(sums), backend.download(squares)
