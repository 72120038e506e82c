"""Passes that give a matrix F with FᵀF = AᵀA, without squaring the view A."""

from typing import Any

import numpy as np

from ..backends.base import Backend, Job
from ..sources.matrix import Array, spans
from ..sources.view import View
from .layout import matrices_allowed, split
from .projection import scores


def triangle(backend: Backend, view: View) -> Array:
    """R of A = QR in float64, by Householder steps that each take in another block."""
    xp, (rows, columns) = backend.xp, view.shape
    workers = backend.workers(view.matrix)
    length = max(2 * columns, backend.block_bytes // (4 * columns))
    parallel = matrices_allowed(view, 8 * workers) == 8 * workers  # Otherwise LAPACK's threads.
    groups = split(rows, workers if parallel else 1, length)
    factors: list[Array] = [None] * len(groups)

    def job(index: int, group: slice) -> Job:
        read = backend.reader(view, np.float64)
        for part in spans(group.start, group.stop, length):
            block = read(part, slice(0, columns))
            if factors[index] is not None:
                block = xp.concatenate([factors[index], block])
            factors[index] = xp.linalg.qr(block, mode="r")
            yield

    backend.run([job(index, group) for index, group in enumerate(groups)])
    return factors[0] if len(factors) == 1 else joined_triangles(xp, *factors)


def joined_triangles(xp: Any, *triangles: Array) -> Array:
    return xp.linalg.qr(xp.concatenate(triangles), mode="r")


def sketch(backend: Backend, view: View, vectors: Array) -> tuple[Array, Array]:
    """R and QᵀA, where AVᵀ = QR. The second is such an F if V spans A's rows."""
    Q, R = backend.xp.linalg.qr(scores(backend, view, vectors, np.float64).T)
    return R, scores(backend, view.T, Q.T, np.float64)


def joined_sketches(xp: Any, *sketches: tuple[Array, Array]) -> tuple[Array, Array]:
    triangles, factors = map(xp.concatenate, zip(*sketches, strict=True))
    Q, R = xp.linalg.qr(triangles)
    return R, Q.T @ factors


def whole(backend: Backend, view: View) -> Array:
    """A itself in float64, for when it is no larger than the answer."""
    return backend.reader(view, np.float64)(*(slice(0, side) for side in view.shape))
