"""Covariances drawn towards a multiple of the identity."""

import numpy as np

from ..accuracy import Floats
from ..backends.base import Backend
from ..passes import decompose
from ..sources.matrix import Array, Matrix
from ..sources.view import View
from .classes import lone_totals


def shrunk(covariance: Floats, share: float) -> Floats:
    result = (1 - share) * covariance
    result.flat[:: len(result) + 1] += share * covariance.diagonal().mean()
    return result


def ledoit_wolf(backend: Backend, matrix: Matrix) -> Floats:
    """The rows' covariance, with its correlations shrunk as by Ledoit and Wolf (2004)."""
    (rows, columns), totals = matrix.shape, lone_totals(backend, matrix)
    covariance = totals.scatter / rows
    scale = np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), 1))
    correlation = covariance / scale / scale[:, None]
    fourths: dict[int, Array] = {}

    def receive(part: slice, _: Array, block: Array) -> None:
        fourths[part.start] = (backend.xp.einsum("ij,ij->i", block, block) ** 2).sum()

    view = View(matrix, totals.means[0], np.zeros(columns), 1 / scale)
    decompose(backend, view, backend.xp.zeros((1, columns)), receive)
    fourth = sum(float(fourths[start]) for start in sorted(fourths)) / rows
    noise = (fourth - np.square(correlation).sum()) / rows
    distance = np.square(correlation - shrunk(correlation, 1)).sum()
    share = np.clip(noise / distance, 0, 1) if distance else 0
    return shrunk(correlation, share) * scale * scale[:, None]
