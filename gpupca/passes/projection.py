"""The pass that gives a view A's scores on some vectors."""

import math
from collections.abc import Callable

import numpy as np

from ..accuracy import SMALL, Float
from ..backends.base import ROW_UNIT, Backend, Job, Product
from ..sources.matrix import EVERY, Array, spans
from ..sources.view import View
from . import sparse
from .layout import block_rows, is_in_place, raw_reader, split

# cuBLAS may add term by term, and m equal float32 terms then err by m/8 of an eps. So scores take
# in only so many columns at once.
MOST_COLUMNS = 2**12
# A mean up to this many deviations long may be taken off the scores instead of the rows.
HARMLESS_OFFSET: dict[Float, float] = {np.float32: 30, np.float64: 1000}


def project(
    backend: Backend,
    view: View,
    vectors: Array,
    dtype: Float,
    receive: Callable[[slice, Array], None],
    out: Array | None = None,
    *,
    bias: Array | None = None,
    offset: float = math.inf,
) -> None:
    """Hand `receive` each run of rows of AVᵀ + bias, for vectors in the rows of V.

    The runs are written straight into `out`, if there is one. `offset` is the mean's length in
    deviations of the weakest score; a small mean is taken off the product instead of the rows.
    """
    (rows, columns), count = view.shape, len(vectors)
    if view.is_sparse and count:

        def finish(part: slice, found: Array) -> None:
            found = found if bias is None else found + bias
            if out is not None:
                out[part] = found
            receive(part, found if out is None else out[part])

        sparse.project(backend, view, vectors, finish, dtype, offset)
        return
    vectors, width = vectors.astype(dtype, copy=False), _strip_width(backend, view)
    raw, product = False, None
    scaled = (view.gain != 1).any()
    if offset < HARMLESS_OFFSET[dtype] and not (scaled and view.is_extreme):
        raw = is_in_place(backend, view, dtype)
        stretched = vectors * backend.upload(view.gain.astype(dtype)) if scaled else vectors
        centring = _centre_scores(backend, view, stretched, dtype)
        if raw and view.matrix.size <= SMALL and width == columns:  # Quicker than a pass.
            found = backend.multiply(view.matrix.piece(EVERY, EVERY), stretched.T, out)
            found += centring
            receive(slice(0, rows), found)
            return
        product = backend.fused_raw_projection(view, stretched, dtype)
        if raw or product:
            vectors, bias = stretched, centring
    product = product or backend.fused_projection(view, vectors, dtype)
    workers = backend.workers(view.matrix)
    held = max(1 if product or raw else width, count if out is None else min(count, ROW_UNIT))
    length = block_rows(backend, view, workers, held, dtype)
    # A column of ones adds the bias within the product, which pays where that widens the rows.
    thin = vectors.T
    if bias is not None and not product and width == columns < count // 2:
        thin, bias = backend.xp.concatenate([thin, bias]), None

    def job(group: slice) -> Job:
        multiply = product or _by_blas(backend, view, thin, width, raw)
        for part in spans(group.start, group.stop, length):
            shape = part.stop - part.start, count
            found = backend.xp.empty(shape, dtype) if out is None else out[part]
            yield from multiply(part, found)
            if bias is not None:
                found += bias
            receive(part, found)
            yield

    backend.run([job(group) for group in split(rows, workers, min(length, ROW_UNIT))])


def scores(backend: Backend, view: View, vectors: Array, dtype: Float, mild: bool = False) -> Array:
    """V Aᵀ in float64, from products in `dtype`. A `mild` view is as for `gram_product`."""
    found = backend.xp.empty((view.shape[0], len(vectors)))
    plain = mild and view.transposed and view.roots is None and not view.is_extreme
    if plain and not view.is_sparse and (job := backend.fused_raw_projection(view, vectors, dtype)):
        parts = split(len(found), backend.workers(view.matrix))
        backend.run([job(part, found[part]) for part in parts])
        found -= np.outer(view.shift + view.rest, vectors.sum(1))
        found *= view.gain[:, None]
    else:
        project(backend, view, vectors, dtype, found.__setitem__)
    return found.T


def _centre_scores(backend: Backend, view: View, vectors: Array, dtype: Float) -> Array:
    """What takes the view's mean off the products of its data as that is stored."""
    mean = backend.upload((-view.shift - view.rest).astype(dtype))
    if view.matrix.size > SMALL:  # BLAS's threads would go on spinning through the pass.
        return (vectors * mean).sum(1)[None]
    return backend.multiply(mean[None], vectors.T)


def _by_blas(backend: Backend, view: View, thin: Array, width: int, raw: bool) -> Product:
    """For one job. An extra row of `thin` is added to each product."""
    xp, columns = backend.xp, view.shape[1]
    read = raw_reader(view) if raw else backend.reader(view, thin.dtype.type)

    def multiply(rows: slice, out: Array) -> Job:
        if len(thin) > columns:
            block = [read(rows, slice(0, columns)), xp.ones((len(out), 1), thin.dtype)]
            backend.multiply(xp.concatenate(block, 1), thin, out)
            return
        for strip in spans(0, columns, width):
            backend.multiply(read(rows, strip), thin[strip], out, add=strip.start > 0)
            yield

    return multiply


def _strip_width(backend: Backend, view: View) -> int:
    columns = view.shape[1]
    if backend.has_long_sums:
        return min(columns, MOST_COLUMNS)
    fits = columns < backend.widest_strip or view.matrix.size <= SMALL
    return columns if fits else backend.widest_strip // 2
