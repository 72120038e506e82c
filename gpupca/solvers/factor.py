"""Eigenpairs of FᵀF from an SVD of F, which also settles the numerical rank."""

import numpy as np

from ..accuracy import EPS, Floats, Spectrum
from ..backends.base import Backend
from ..sources.matrix import Array

# LAPACK adds along an axis term by term, which beyond this length can cost orthogonality.
LONG_AXIS = 2000


def from_factor(backend: Backend, factor: Array, norms: Floats, null: float, rank: int) -> Spectrum:
    """All pairs that are not null, and at most `rank`.

    `norms` are the data's column norms. A direction is null if its eigenvalue is below `null` once
    columns have norm 1, so that a column in small units is never taken for noise.
    """
    # An SVD keeps small columns' relative accuracy only if they come last.
    width = len(norms)
    order = np.argsort(-norms, kind="stable")[: np.count_nonzero(norms)]
    norms, factor = norms[order], factor[:, backend.upload(order)]
    graded = norms[-1] < 1e-10 * norms[0]
    roots, vectors = backend.svd(factor, graded)
    if float(roots[:rank][-1]) ** 2 <= null * norms[0] ** 2:
        scales = backend.upload(norms)
        unit_roots, unit_vectors = backend.svd(factor / scales, False)
        rank = min(rank, int((unit_roots**2 > null).sum()))
        if rank < len(unit_roots):
            live = unit_roots[:rank, None] * unit_vectors[:rank] * scales
            roots, vectors = backend.svd(live, graded)
    vectors = straightened(backend, vectors[:rank]) if width > LONG_AXIS else vectors[:rank]
    roots, found = backend.download(roots[:rank]), backend.download(vectors)
    errors = 8 * EPS * roots * np.sqrt(found**2 @ norms**2)
    return Spectrum(roots**2, found, errors, 8 * EPS * roots[0] * roots).widened(order, width)


def straightened(backend: Backend, axes: Array) -> Array:
    """Nearly orthonormal axes, less what rounding left of the strong ones in the weak ones."""
    places = np.arange(len(axes))
    shares = backend.upload((np.sign(places[:, None] - places) + 1) / 2)
    axes -= (shares * (axes @ axes.T - backend.xp.eye(len(axes)))) @ axes
    return axes
