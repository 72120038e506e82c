"""Passes that give a matrix F with FᵀF = AᵀA, without squaring the view A."""

import numpy as np

from ..backends.base import Backend, Job
from ..sources.matrix import Array, spans
from ..sources.view import View
from .layout import matrices_allowed, split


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
    return factors[0] if len(factors) == 1 else xp.linalg.qr(xp.concatenate(factors), mode="r")


def whole(backend: Backend, view: View) -> Array:
    """A itself in float64, for when it is no larger than the answer."""
    return backend.reader(view, np.float64)(*(slice(0, side) for side in view.shape))
