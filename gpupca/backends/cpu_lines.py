"""Feeds the caller's own memory, uncentred, to the kernels for long lines."""

from collections.abc import Iterator

import numpy as np

from gpupca_kernels import centre, lines, target, thin

from ..accuracy import Float, Floats
from ..sources.matrix import EVERY, Array, spans
from ..sources.view import View
from .base import Job, Product

# Outside these, the kernels that centre a block first are as quick.
MOST_VECTORS, SHORTEST_LINE = 64, 256
# Scores take in so many columns at once, which keeps the vectors in the cache.
STRIP_COLUMNS = 4096
CALL_ENTRIES = 2**23


def gram_product(view: View, vectors: Array, weights: Floats, dtype: Float) -> Product | None:
    data, (count, columns) = _stored(view, vectors), vectors.shape
    if data is None:
        return None
    width, by_row = centre.padded(count, target.CROSS_SIDE), data.strides[1] == data.itemsize
    packed = lines.pack(vectors, dtype) if by_row else thin.pack_vectors(vectors, dtype)
    block = lines.block_lines(columns if by_row else lines.STRIP, data.itemsize)

    def calls(rows: slice) -> Iterator[tuple[Array, Array]]:
        for part, added in _long_enough(rows, centre.padded(CALL_ENTRIES // columns, lines.STRIP)):
            own = weights[part].astype(dtype)
            own[:added] = 0
            yield data[part], own

    def add_by_rows(rows: slice, total: Array) -> Job:
        given = lines.Factors(width, packed, centre.buffer(block, width, dtype))
        sums = given._replace(along=centre.buffer(width, packed.shape[1], dtype))
        exact = centre.buffer(width, packed.shape[1], np.float64)
        for piece, own in calls(rows):
            lines.add_by_rows(lines.describe(piece), own, block, given, sums, exact)
            yield
        total += lines.unpack(exact[:count], columns)

    def add_by_columns(rows: slice, total: Array) -> Job:
        buffers = centre.buffer(width, lines.STRIP, dtype), centre.buffer(block, width, dtype)
        work, exact = lines.Factors(width, *buffers), np.zeros((columns, width))
        for piece, own in calls(rows):
            own = lines.pack(own[None], dtype)
            lines.add_by_columns(lines.describe(piece.T), own, block, packed, work, exact)
            yield
        total += exact[:, :count].T

    return add_by_rows if by_row else add_by_columns


def projection(view: View, vectors: Array, dtype: Float) -> Product | None:
    data, (count, columns) = _stored(view, vectors), vectors.shape
    if data is None or data.strides[1] != data.itemsize or columns < 16 * count:
        return None
    length = -(-columns // -(-columns // STRIP_COLUMNS))
    strips = [(strip, lines.pack(vectors[:, strip], dtype)) for strip in spans(0, columns, length)]
    width, block = centre.padded(count, target.CROSS_SIDE), lines.block_lines(length, data.itemsize)

    def project(rows: slice, out: Array) -> Job:
        across = centre.buffer(block, width, dtype)
        for part, added in _long_enough(rows, CALL_ENTRIES // length):
            scores = np.zeros((part.stop - part.start, count), dtype)
            for strip, packed in strips:
                factors = lines.Factors(width, packed, across)
                lines.add_scores(lines.describe(data[part, strip]), block, factors, scores)
                yield
            out[part.start + added - rows.start : part.stop - rows.start] = scores[added:]

    return project


def _stored(view: View, vectors: Array) -> Array | None:
    """The view's data, if the kernels can read it and suit it."""
    matrix = view.matrix
    suits = 0 < len(vectors) <= MOST_VECTORS and min(view.shape) >= SHORTEST_LINE
    if not suits or matrix.copies or matrix.device is not None:
        return None
    data = matrix.piece(EVERY, EVERY)
    readable = centre.is_readable(data) and data.itemsize in data.strides
    return (data.T if view.transposed else data) if readable else None


def _long_enough(rows: slice, length: int) -> Iterator[tuple[slice, int]]:
    """Runs of these rows, and how many earlier rows were added to give each a whole chunk."""
    for part in spans(rows.start, rows.stop, max(length, lines.CHUNK)):
        start = max(0, min(part.start, part.stop - lines.CHUNK))
        yield slice(start, part.stop), part.start - start
