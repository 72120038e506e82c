"""Passes that multiply a view A by some vectors."""

from collections.abc import Callable
from functools import reduce
from operator import add

import numpy as np

from ..accuracy import SMALL, Float
from ..backends.base import ROW_UNIT, Backend, Job, Reader
from ..sources.matrix import EVERY, Array, spans
from ..sources.view import View
from .layout import block_rows, split

# cuBLAS may add term by term, and m equal float32 terms then err by m/8 of an eps. So scores take
# in only so many columns at once, and products that will be checked in float64 so many rows.
MOST_COLUMNS, MOST_ROWS = 2**12, 2**15


def gram_product(
    backend: Backend, view: View, vectors: Array, dtype: Float, mild: bool = False
) -> Array:
    """V AᵀA for vectors in the rows of V, reading each block once and adding up in float64.

    A `mild` view is exactly centred, by a mean small enough to be taken off the product instead.
    """
    uniform = not view.transposed or (view.gain == view.gain[0]).all()
    if not (mild and uniform and _in_place(backend, view, dtype)):
        return _gram_product(backend, view, vectors, dtype, raw=False)
    if view.transposed:  # Taking the mean off the samples takes it off their vectors.
        gain, centres = float(view.gain[0]), bool(view.shift.any() or view.rest.any())
        vectors = vectors - centres * vectors.mean(1)[:, None]
        product = _gram_product(backend, view, vectors * gain, dtype, raw=True) * gain
        return product - centres * product.mean(1)[:, None]
    gain, mean = backend.upload(view.gain), backend.upload((view.shift + view.rest) * view.gain)
    product = _gram_product(backend, view, vectors * gain, dtype, raw=True) * gain
    return product - view.shape[0] * (vectors @ mean)[:, None] * mean


def _gram_product(backend: Backend, view: View, vectors: Array, dtype: Float, raw: bool) -> Array:
    xp, (rows, columns) = backend.xp, view.shape
    workers = backend.workers(view.matrix)
    length = block_rows(backend, view, workers, len(vectors) if raw else columns, dtype)
    length = min(length, MOST_ROWS) if dtype is np.float32 else length
    thin = xp.ascontiguousarray(vectors.T, dtype=dtype)

    def by_blas(group: slice, total: Array) -> Job:
        read = _raw_reader(view) if raw else backend.reader(view, dtype)
        for part in spans(group.start, group.stop, length):
            block = read(part, slice(0, columns))
            total += backend.multiply(backend.multiply(block, thin).T, block)
            yield

    groups = split(rows, workers, length)
    totals = [xp.zeros(vectors.shape) for _ in groups]
    job = backend.fused_gram_product(view, vectors, dtype) or by_blas
    backend.run(list(map(job, groups, totals)))
    return reduce(add, totals)


def project(
    backend: Backend,
    view: View,
    vectors: Array,
    dtype: Float,
    receive: Callable[[slice, Array], None],
    out: Array | None = None,
    *,
    bias: Array | None = None,
    mild: bool = False,
) -> None:
    """Hand `receive` each run of rows of AVᵀ + bias, for vectors in the rows of V.

    The runs are written straight into `out`, if there is one. A `mild` view has a mean small enough
    to be taken off the product instead.
    """
    xp, (rows, columns), count = backend.xp, view.shape, len(vectors)
    vectors = vectors.astype(dtype, copy=False)
    width = _strip_width(backend, view)
    raw = mild and _in_place(backend, view, dtype)
    if raw:
        if (view.gain != 1).any():
            vectors = vectors * backend.upload(view.gain.astype(dtype))
        bias = backend.multiply(
            backend.upload((-view.shift - view.rest).astype(dtype))[None], vectors.T
        )
        if view.matrix.size <= SMALL and width == columns:  # Quicker than laying out a pass.
            scores = backend.multiply(view.matrix.piece(EVERY, EVERY), vectors.T, out)
            scores += bias
            receive(slice(0, rows), scores)
            return
    fused = backend.fused_projection(view, vectors, dtype)
    workers = backend.workers(view.matrix)
    held = max(1 if fused or raw else width, count if out is None else min(count, ROW_UNIT))
    length = block_rows(backend, view, workers, held, dtype)
    thin = vectors.T
    # A column of ones adds the bias within the product, which pays where that widens the rows.
    with_ones = bias is not None and not fused and width == columns < count // 2
    if with_ones:
        thin = xp.concatenate([thin, bias])

    def job(group: slice) -> Job:
        read = _raw_reader(view) if raw else backend.reader(view, dtype)
        for part in spans(group.start, group.stop, length):
            scores = xp.empty((part.stop - part.start, count), dtype) if out is None else out[part]
            if fused:
                yield from fused(part, scores)
            elif with_ones:
                block = [read(part, slice(0, columns)), xp.ones((len(scores), 1), dtype)]
                backend.multiply(xp.concatenate(block, 1), thin, scores)
            else:
                for strip in spans(0, columns, width):
                    backend.multiply(read(part, strip), thin[strip], scores, add=strip.start > 0)
            if bias is not None and not with_ones:
                scores += bias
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


def _strip_width(backend: Backend, view: View) -> int:
    columns = view.shape[1]
    if backend.has_long_sums:
        return min(columns, MOST_COLUMNS)
    fits = columns < backend.widest_strip or view.matrix.size <= SMALL
    return columns if fits else backend.widest_strip // 2


def _in_place(backend: Backend, view: View, dtype: Float) -> bool:
    matrix = view.matrix
    plain = view.roots is None and matrix.dtype == dtype
    return plain and backend.multiplies_in_place(matrix) and not view.is_extreme


def _raw_reader(view: View) -> Reader:
    """Reads the caller's own memory, neither centred nor scaled."""

    def read(rows: slice, columns: slice) -> Array:
        piece = view.matrix.piece(*view.locate(rows, columns))
        return piece.T if view.transposed else piece

    return read
