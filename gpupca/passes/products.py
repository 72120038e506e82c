"""Passes that multiply a view A by some vectors."""

from collections.abc import Callable
from functools import reduce
from operator import add

import numpy as np

from ..accuracy import SMALL, Float
from ..backends.base import ROW_UNIT, Backend, Job
from ..sources.matrix import Array, spans
from ..sources.view import View
from .layout import WIDEST_STRIP, block_rows, split


def gram_product(backend: Backend, view: View, vectors: Array, dtype: Float) -> Array:
    """V AᵀA for vectors in the rows of V, reading each block once and adding up in float64."""
    xp, (rows, columns) = backend.xp, view.shape
    workers = backend.workers(view.matrix)
    length = block_rows(backend, view, workers, columns, dtype)
    thin = xp.ascontiguousarray(vectors.T, dtype=dtype)

    def by_blas(group: slice, total: Array) -> Job:
        read = backend.reader(view, dtype)
        for part in spans(group.start, group.stop, length):
            block = read(part, slice(0, columns))
            total += (block @ thin).T @ block
            yield

    groups = split(rows, workers, length)
    totals = [xp.zeros(vectors.shape) for _ in groups]
    backend.run(
        list(map(backend.fused_gram_product(view, vectors, dtype) or by_blas, groups, totals))
    )
    return reduce(add, totals)


def project(
    backend: Backend,
    view: View,
    vectors: Array,
    dtype: Float,
    receive: Callable[[slice, Array], None],
    out: Array | None = None,
) -> None:
    """Hand `receive` each run of rows of AVᵀ, for vectors in the rows of V.

    The runs are written straight into `out`, if there is one.
    """
    xp, (rows, columns), count = backend.xp, view.shape, len(vectors)
    workers = backend.workers(view.matrix)
    fused = backend.fused_projection(view, vectors, dtype)
    width = columns if columns < WIDEST_STRIP or view.matrix.size <= SMALL else WIDEST_STRIP // 2
    held = max(1 if fused else width, count if out is None else min(count, ROW_UNIT))
    length = block_rows(backend, view, workers, held, dtype)
    thin = vectors.astype(dtype, copy=False).T

    def job(group: slice) -> Job:
        read = backend.reader(view, dtype)
        for part in spans(group.start, group.stop, length):
            scores = xp.empty((part.stop - part.start, count), dtype) if out is None else out[part]
            if fused:
                yield from fused(part, scores)
            else:
                xp.matmul(read(part, slice(0, width)), thin[:width], out=scores)
                for strip in spans(width, columns, width):
                    scores += read(part, strip) @ thin[strip]
            receive(part, scores)
            yield

    backend.run([job(group) for group in split(rows, workers, min(length, ROW_UNIT))])


def decompose(
    backend: Backend, view: View, axes: Array, receive: Callable[[slice, Array, Array], None]
) -> None:
    """Hand `receive` each run of rows' scores on orthonormal `axes` and what those miss."""
    rows, columns = view.shape
    workers = backend.workers(view.matrix)
    length = block_rows(backend, view, workers, 3 * columns, np.float64)

    def job(group: slice) -> Job:
        read = backend.reader(view, np.float64)
        for part in spans(group.start, group.stop, length):
            block = read(part, slice(0, columns))
            scores = block @ axes.T
            block -= scores @ axes
            receive(part, scores, block)
            yield

    backend.run([job(group) for group in split(rows, workers, length)])
