"""Passes that multiply a view A by some vectors."""

import math
from collections.abc import Callable
from functools import reduce
from operator import add

import numpy as np

from ..accuracy import Float, Floats
from ..backends.base import Backend, Job, Product
from ..sources.matrix import Array, spans
from ..sources.view import View
from . import sparse
from .layout import block_rows, is_in_place, raw_reader, split
from .projection import project

# cuBLAS may add term by term, so float32 products, which are then checked in float64, take in only
# so many rows at once.
MOST_ROWS = 2**15


def gram_product(
    backend: Backend, view: View, vectors: Array, dtype: Float, mild: bool = False
) -> Array:
    """V AᵀA for vectors in the rows of V, reading each block once and adding up in float64.

    A `mild` view is exactly centred, by a mean small enough to be taken off the product instead.
    """
    if view.is_sparse:
        return sparse.gram_product(backend, view, vectors)
    roots = view.roots
    if (
        mild and not view.is_extreme and (roots is None or roots.all())
    ):  # A masked row may hold NaN.
        product = _from_raw(backend, view, vectors, dtype)
        if product is not None:
            return product
    job = backend.fused_gram_product(view, vectors, dtype)
    return _add_up(backend, view, vectors, job or _by_blas(backend, view, vectors, dtype, None))


def _from_raw(backend: Backend, view: View, vectors: Array, dtype: Float) -> Array | None:
    """None if the backend cannot multiply the stored data where it lies."""
    ones, mean = np.broadcast_to(1.0, view.matrix.shape[0]), view.shift + view.rest
    if view.transposed:
        outer, weights = backend.upload(ones if view.roots is None else view.roots), view.gain**2
    else:
        outer, weights = backend.upload(view.gain), ones if view.roots is None else view.roots**2

    def centred(vectors: Array) -> Array:
        """Taking the mean off the samples takes their roots off their vectors."""
        if not (view.transposed and mean.any()):
            return vectors
        return vectors - (vectors @ outer)[:, None] * (outer / (outer @ outer))

    scaled = centred(vectors) * outer
    job = backend.fused_raw_product(view, scaled, weights, dtype)
    if job is None and not is_in_place(backend, view, dtype):
        return None
    job = job or _by_blas(backend, view, scaled, dtype, weights)
    product = _add_up(backend, view, vectors, job) * outer
    if view.transposed:
        return centred(product)
    mean = backend.upload(mean * view.gain)
    weight = view.shape[0] if view.roots is None else float(weights.sum())
    return product - weight * (vectors @ mean)[:, None] * mean


def _by_blas(
    backend: Backend, view: View, vectors: Array, dtype: Float, weights: Floats | None
) -> Product:
    """On centred blocks or, given the rows' `weights`, on the stored data."""
    columns, workers = view.shape[1], backend.workers(view.matrix)
    length = block_rows(backend, view, workers, columns if weights is None else len(vectors), dtype)
    length = min(length, MOST_ROWS) if dtype is np.float32 else length
    thin = backend.xp.ascontiguousarray(vectors.T, dtype=dtype)

    def job(group: slice, total: Array) -> Job:
        read = backend.reader(view, dtype) if weights is None else raw_reader(view)
        for part in spans(group.start, group.stop, length):
            block = read(part, slice(0, columns))
            scores = backend.multiply(block, thin)
            if weights is not None and (view.transposed or view.roots is not None):
                scores *= backend.upload(weights[part, None].astype(dtype))
            total += backend.multiply(scores.T, block)
            yield

    return job


def _add_up(backend: Backend, view: View, vectors: Array, job: Product) -> Array:
    groups = split(view.shape[0], backend.workers(view.matrix))
    totals = [backend.xp.zeros(vectors.shape) for _ in groups]
    backend.run(list(map(job, groups, totals)))
    return reduce(add, totals)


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


def unexplained(backend: Backend, view: View, axes: Array) -> float:
    """The sum of squares outside orthonormal `axes`."""
    if view.is_sparse:
        return sparse.unexplained(backend, view, axes)
    parts: list[Array] = []
    decompose(backend, view, axes, lambda _, __, miss: parts.append(_squares(backend, miss)))
    return math.fsum(parts)


def score_squares(backend: Backend, view: View, vectors: Array) -> float:
    """‖AVᵀ‖², in float64."""
    parts: list[Array] = []
    project(backend, view, vectors, np.float64, lambda _, run: parts.append(_squares(backend, run)))
    return math.fsum(parts)


def _squares(backend: Backend, block: Array) -> Array:
    return backend.xp.einsum("ij,ij->", block, block)
