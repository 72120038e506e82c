"""Feeds the caller's own memory, uncentred, to the kernels for long lines."""

from collections.abc import Iterator

import numpy as np

from gpupca_kernels import centre, lines, target, thin

from ..accuracy import Float, Floats
from ..sources.matrix import EVERY, Array, spans
from ..sources.view import View
from .base import Job, Product

# Outside these, the kernels that centre a block first are as quick.
MOST_VECTORS, SHORTEST_LINE, ROW_PER_VECTOR = 64, 256, 12
# Scores take in so many columns at once, which keeps the vectors in the cache.
STRIP_COLUMNS = 4096
CALL_ENTRIES = 2**23


def gram_product(view: View, vectors: Array, weights: Floats, dtype: Float) -> Product | None:
    data, (count, columns) = _stored(view, vectors), vectors.shape
    if data is None:
        return None
    width, by_row = centre.padded(count, target.CROSS_FACTORS), data.strides[1] == data.itemsize
    packed = lines.pack(vectors, dtype) if by_row else thin.pack_vectors(vectors, dtype)
    strip = lines.strip_length(width, packed.itemsize)
    block = lines.block_lines(columns if by_row else strip, data.itemsize)

    def calls(rows: slice) -> Iterator[tuple[Array, Array]]:
        for part, own, _ in _long_enough(rows, centre.padded(CALL_ENTRIES // columns, strip)):
            masked = np.zeros(part.stop - part.start, dtype)
            masked[own] = weights[part][own]
            yield data[part], masked

    def add_by_rows(rows: slice, total: Array) -> Job:
        given = lines.Factors(width, packed, centre.buffer(block, width, dtype))
        sums = given._replace(along=centre.buffer(width, packed.shape[1], dtype))
        exact = centre.buffer(width, packed.shape[1], np.float64)
        for piece, own in calls(rows):
            lines.add_by_rows(lines.describe(piece), own, block, given, sums, exact)
            yield
        total += lines.unpack(exact[:count], columns)

    def add_by_columns(rows: slice, total: Array) -> Job:
        buffers = centre.buffer(width, strip, dtype), centre.buffer(block, width, dtype)
        work, exact = lines.Factors(width, *buffers), np.zeros((columns, width))
        for piece, own in calls(rows):
            own = lines.pack(own[None], dtype)
            lines.add_by_columns(lines.describe(piece.T), own, strip, block, packed, work, exact)
            yield
        total += exact[:, :count].T

    return add_by_rows if by_row else add_by_columns


def projection(view: View, vectors: Array, dtype: Float) -> Product | None:
    data, (count, columns) = _stored(view, vectors), vectors.shape
    if data is None:
        return None
    if data.strides[1] != data.itemsize:
        return _project_columns(data, vectors, dtype)
    return _project_rows(data, vectors, dtype) if columns >= ROW_PER_VECTOR * count else None


def _project_rows(data: Array, vectors: Array, dtype: Float) -> Product:
    count, columns = vectors.shape
    length = -(-columns // -(-columns // STRIP_COLUMNS))
    strips = [(strip, lines.pack(vectors[:, strip], dtype)) for strip in spans(0, columns, length)]
    width, block = (
        centre.padded(count, target.CROSS_FACTORS),
        lines.block_lines(length, data.itemsize),
    )

    def project(rows: slice, out: Array) -> Job:
        across = centre.buffer(block, width, dtype)
        for part, own, place in _long_enough(rows, CALL_ENTRIES // length):
            scores = np.zeros((part.stop - part.start, count), dtype)
            for strip, packed in strips:
                factors = lines.Factors(width, packed, across)
                lines.add_scores(lines.describe(data[part, strip]), block, factors, scores)
                yield
            out[place] = scores[own]

    return project


def _project_columns(data: Array, vectors: Array, dtype: Float) -> Product:
    (count, columns), packed = vectors.shape, thin.pack_vectors(vectors, dtype)
    width = centre.padded(count, target.CROSS_FACTORS)
    strip = lines.strip_length(width, packed.itemsize)
    block = lines.block_lines(strip, data.itemsize)

    def project(rows: slice, out: Array) -> Job:
        buffers = centre.buffer(width, strip, dtype), centre.buffer(block, width, dtype)
        work = lines.Factors(width, *buffers)
        for part, own, place in _long_enough(rows, strip):
            length, scores = part.stop - part.start, np.zeros_like(work.along[:count])
            for some in spans(0, columns, STRIP_COLUMNS):
                x, stop = lines.describe(data[part, some].T), centre.padded(length, lines.CHUNK)
                lines.score_strip(x, 0, stop, block, packed[some], work)
                scores += work.along[:count]
                yield
            out[place] = lines.unpack(scores, length).T[own]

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


def _long_enough(rows: slice, length: int) -> Iterator[tuple[slice, slice, slice]]:
    """Runs of these rows, each widened to at least a chunk.

    With each comes where its own rows are within it, and where they are within all `rows`.
    """
    for own in spans(rows.start, rows.stop, max(length, lines.CHUNK)):
        start = max(0, min(own.start, own.stop - lines.CHUNK))
        within = (slice(own.start - first, own.stop - first) for first in (start, rows.start))
        yield slice(start, max(own.stop, lines.CHUNK)), next(within), next(within)
