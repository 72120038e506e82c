"""Small, ordinary data by a few float64 products, where the other routes' set-up would dominate.

It guards against nothing: data that is not finite, extreme or ill-conditioned is left to those.
"""

from collections.abc import Iterator

import numpy as np

from .. import passes
from ..accuracy import EPS, Floats, Spectrum
from ..backends.base import Moments
from ..passes.plain import BLOCK_ROWS
from ..prices import Route
from ..problem import Centred, Problem
from ..solvers.dense import EIGH_ERROR
from ..solvers.factor import straightened
from ..sources.matrix import Array
from ..sources.view import View
from .attempt import Attempt

# A mean within this many times the sampled rows' reach is taken off the products, not the rows.
NEAR = 2
# Then a column's squares may be this many times its squares about the mean.
MOST_CANCELLATION = 1000
# Between these no product overflows, and none that matters underflows.
LEAST_SQUARES, MOST_SQUARES = 1e-200, 1e200


def by_plain_square(problem: Problem, route: Route) -> Iterator[Attempt]:
    rough, backend = problem.rough, problem.backend
    near = (np.abs(rough.shift) * rough.gain).max() < NEAR
    for shift in (rough.rest, rough.shift)[not near :]:
        view = View(
            rough.matrix, shift, rough.rest, rough.rest + 1, rough.roots, False, rough.origin
        )
        product, sums, squares = problem.read(passes.plain_square, view, problem.wide)
        if (data := _centred(problem, view, sums, squares)) is not None:
            break
    if data is None or not (depth := problem.depth(data)):
        return
    means, gain = data.view.rest, data.view.gain
    if problem.wide:
        yield from _over_samples(problem, data, product, depth)
        return
    product -= backend.upload(sums[:, None] * means)
    product *= backend.upload(gain[:, None] * gain) if problem.settings.scale else gain[0] ** 2
    values, vectors = map(backend.download, backend.eigh(product, depth))
    # Columns of repeated values can all round the same way, which the mean then lines up.
    drifts = (vectors @ (means * gain)) ** 2 * problem.view_weight
    errors = _errors(values, vectors**2 @ (squares * gain**2) + drifts, view.shape[0])
    spectrum = Spectrum(values, vectors * (squares > 0), errors, errors)
    yield Attempt(data, spectrum, data.total, "covariance", "float64")


def _centred(problem: Problem, view: View, sums: Floats, squares: Floats) -> Centred | None:
    """None unless each column is all zeros or kept its digits."""
    pulls = sums**2 * (problem.settings.center / problem.view_weight)
    sound = (squares > LEAST_SQUARES) & (pulls < squares * (1 - 1 / MOST_CANCELLATION))
    if not squares.max() < MOST_SQUARES:
        return None
    if not sound.all():
        doubtful = view.matrix.host_piece(slice(None))[:, ~sound] != view.shift[~sound]
        if (doubtful if view.roots is None else doubtful[view.roots > 0]).any():
            return None
    none = view.rest
    return problem.centred(Moments(sums, squares, squares, none, none, none, none, 0), view)


def _over_samples(problem: Problem, data: Centred, A: Array, depth: int) -> Iterator[Attempt]:
    backend, view, scale = problem.backend, data.view, problem.settings.scale
    A, size = (A * backend.upload(view.gain), 1) if scale else (A, view.gain[0])
    gram = A @ A.T * size**2
    squares = backend.download(gram.diagonal().copy())
    if problem.settings.center:  # Centring projects the samples' roots out of both sides.
        roots = np.ones(len(A)) if view.roots is None else view.roots
        unit = backend.upload(roots / np.sqrt(problem.view_weight))
        pull = gram @ unit
        half = unit[:, None] * (pull - (pull @ unit) / 2 * unit)
        gram -= half + half.T
    values, vectors = backend.eigh(gram, depth)
    if problem.settings.center:
        vectors -= (vectors @ unit)[:, None] * unit
    values = backend.download(values)
    errors = _errors(values, backend.download(vectors) ** 2 @ squares, A.shape[1])
    if (errors < problem.tolerance.variance * values).all():
        axes = straightened(backend, vectors * backend.upload(size / np.sqrt(values))[:, None] @ A)
        spectrum = Spectrum(
            values, backend.download(axes), errors, errors * np.sqrt(values[0] / values)
        )
        yield Attempt(data, spectrum, data.total, "gram", "float64")


def _errors(values: Floats, squares: Floats, terms: int) -> Floats:
    """A sum of m equal terms errs by m/8 of an eps, and BLAS adds up a few hundred at a time."""
    rounding = EPS * (16 + min(terms, BLOCK_ROWS // 4))
    return rounding * squares + EIGH_ERROR * values[0]
