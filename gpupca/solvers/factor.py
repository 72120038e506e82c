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
    found = from_live_rows(backend, factor, len(factor), norms).head(rank)
    if found.values[-1] > null * norms.max() ** 2:
        return found
    scales = backend.upload(norms)
    roots, vectors = backend.svd(factor / backend.xp.where(scales > 0, scales, 1), False)
    live = min(rank, int((roots**2 > null).sum()))
    if live == min(len(roots), np.count_nonzero(norms)):
        return found
    return from_live_rows(backend, roots[:, None] * vectors * scales, live, norms)


def from_live_rows(backend: Backend, factor: Array, live: int, norms: Floats) -> Spectrum:
    """The pairs within the span of the first `live` rows; the others are null directions."""
    # An SVD keeps small columns' relative accuracy only if they come last.
    width, xp = len(norms), backend.xp
    order = np.argsort(-norms, kind="stable")[: np.count_nonzero(norms)]
    norms, factor = norms[order], factor[:, backend.upload(order)]
    graded = norms[-1] < 1e-10 * norms[0]
    roots, vectors = backend.svd(factor[:live], graded)
    # What is null on standardised columns can still be a part of a weak axis's variance.
    faint = factor[live:] @ vectors.T
    if len(faint) and not ((faint**2).sum(0) <= 1e-12 * roots**2).all():
        roots, turn = backend.svd(xp.concatenate([xp.eye(len(roots)) * roots, faint]), graded)
        vectors = turn @ vectors
    vectors = straightened(backend, vectors) if width > LONG_AXIS else vectors
    roots, found = backend.download(roots), backend.download(vectors)
    errors = 8 * EPS * roots * np.sqrt(found**2 @ norms**2)
    return Spectrum(roots**2, found, errors, 8 * EPS * roots[0] * roots).widened(order, width)


def straightened(backend: Backend, axes: Array) -> Array:
    """Nearly orthonormal axes, less what rounding left of the strong ones in the weak ones."""
    places = np.arange(len(axes))
    shares = backend.upload((np.sign(places[:, None] - places) + 1) / 2)
    axes -= (shares * (axes @ axes.T - backend.xp.eye(len(axes)))) @ axes
    return axes
