"""Kernel PCA (Schölkopf, Smola and Müller 1998): eigenpairs of a centred kernel matrix."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .. import memory
from ..accuracy import EPS, GRAM_NULL, Floats, Tolerance
from ..axes import complete_axes, orient, signs_towards
from ..backends.base import Backend
from ..fit import fit
from ..prices import scatter_bytes
from ..problem import Settings
from ..report import warn
from ..solvers.dense import iterates
from ..solvers.krylov import Operator, Search, krylov
from ..sources.matrix import name_place, spans, wrap
from .kernel_matrix import KernelMatrix
from .points import largest
from .similarity import Kernel, Similarities

EXTRA_PAIRS = 10
# A negative eigenvalue of more than this share of the largest is not taken for rounding.
INDEFINITE = 1e-5


@dataclass(frozen=True)
class KernelAxes:
    """In float64."""

    values: Floats
    vectors: Floats
    """In rows."""
    means: Floats
    """Of the kernel matrix's columns, as `Similarities` that are to be centred give it."""
    axes: Floats | None = None
    """Of a linear kernel, in rows over its features."""

    def without_zeros(self) -> Self:
        live = np.count_nonzero(self.values)
        axes = None if self.axes is None else self.axes[:live]
        return type(self)(self.values[:live], self.vectors[:live], self.means, axes)

    def scores(self) -> Floats:
        """Of the fitted points."""
        return self.vectors.T * np.sqrt(self.values)

    def weights_and_offsets(self) -> tuple[Floats, Floats]:
        """Other rows' scores are their kernel times the first, less the second."""
        if self.axes is not None:
            return self.axes.T, np.zeros(len(self.axes))
        weights = self.vectors.T / np.sqrt(np.where(self.values > 0, self.values, np.inf))
        weights -= weights.mean(0)
        return weights, self.means @ weights


def solve(similarities: Similarities, count: int | None, tol: float, direct: bool) -> KernelAxes:
    """The top `count` pairs or, for None, all that are positive. `direct` rules out iteration."""
    kernel, points, size, axes = similarities.kernel, similarities.points, similarities.size, None
    if kernel.name == "precomputed":
        require_symmetric(points)
    if kernel.is_linear:
        (values, vectors, axes), means = _by_pca(similarities, count, tol), np.zeros(size)
    elif count and not direct and iterates(size, count + EXTRA_PAIRS):
        values, vectors, means = _by_iterating(similarities, count, tol)
    else:
        values, vectors, means = _directly(similarities, count)
    noise = size * EPS * np.abs(means).max()  # What centring leaves of a constant kernel.
    if kernel.name == "precomputed":
        noise += 2 * math.sqrt(size) * float(np.finfo(points.dtype).eps) * largest(points)
    null = max(GRAM_NULL * values[0], noise)
    live = int((values > null).sum())
    if count is not None and values[-1] < -max(INDEFINITE * values[0], 10 * null):
        raise ValueError(
            f"The centred {kernel.name} kernel is not positive semi-definite: it has {live} "
            f"positive eigenvalues, and n_components={count} reaches {values[-1]:.3g}. Ask for at "
            f"most {live}, or None for all that are positive."
        )
    if not live and (points != points[0]).any():
        warn(
            f"The {kernel.name} kernel is the same for every pair of rows, so all scores are 0. "
            "Standardise X, or change gamma."
        )
    count = live if count is None else count
    oriented = complete_axes(vectors[:live].copy(), count)
    orient(oriented)
    if axes is not None:
        signs = signs_towards(vectors[:live], oriented)[:, None]
        axes = np.pad(axes[:live] * signs, [(0, count - live), (0, 0)])
    return KernelAxes(np.append(values[:live], np.zeros(count - live)), oriented, means, axes)


def ridge(backend: Backend, kernel: Kernel, scores: Floats, points: Floats, alpha: float) -> Floats:
    """The dual coefficients that predict the points from their scores (Bakır and others 2004)."""
    matrix = Similarities(kernel, scores, to_centre=False).on(backend).whole(scores)
    diagonal = backend.xp.arange(len(scores))
    matrix[diagonal, diagonal] += alpha
    try:
        solved = backend.xp.linalg.solve(matrix, backend.upload(points.astype(np.float64)))
    except np.linalg.LinAlgError:
        raise ValueError(f"The inverse transform is singular at alpha={alpha}. Raise it.") from None
    return require_finite(backend.download(solved), kernel)


def require_ridge_room(backend: Backend, size: int) -> None:
    memory.require(
        16.0 * size**2,
        backend.memory_bytes(),
        f"fit_inverse_transform=True on {size:,} rows",
        "Leave it out, or fit fewer rows.",
    )


def require_finite(found: Floats, kernel: Kernel) -> Floats:
    if not np.isfinite(found).all():
        raise ValueError(
            f"X is finite, but its {kernel.name} kernel is not. Rescale X or lower gamma; a "
            "fractional degree also needs gamma · x·y + coef0 to be positive."
        )
    return found


def require_symmetric(matrix: Floats) -> None:
    size, limit = len(matrix), 1e-5 * largest(matrix)
    for rows in spans(0, size, 128):
        if (odd := np.abs(matrix[rows, rows.start :] - matrix[rows.start :, rows].T) > limit).any():
            row, column = (rows.start + int(at) for at in np.unravel_index(odd.argmax(), odd.shape))
            raise ValueError(
                f"A precomputed kernel must be symmetric, but X differs from its transpose at "
                f"{name_place((row, column), None, True)}. Pass (X + X.T) / 2."
            )


def _by_pca(
    similarities: Similarities, count: int | None, tol: float
) -> tuple[Floats, Floats, Floats]:
    """A linear kernel's eigenvectors are PCA's scores, so its matrix is never made."""
    features, backend = wrap(similarities.features(similarities.points)), similarities.backend
    if similarities.size == 1:
        return np.zeros(1), np.ones((1, 1)), np.zeros(features.shape)
    count = count and min(count, *features.shape)
    settings = Settings(count, True, False, "auto", tol or 1e-12, None, 10, 0, backend.name, False)
    model = fit(features, None, settings).model
    scores = model.transform(backend, features).T
    values = np.einsum("ij,ij->i", scores, scores)
    return values, scores / np.sqrt(np.where(values > 0, values, 1))[:, None], model.axes


def _by_iterating(
    similarities: Similarities, count: int, tol: float
) -> tuple[Floats, Floats, Floats]:
    backend, size = similarities.backend, similarities.size
    block = max(16, count // 2) if backend.asynchronous else max(8, count // 3)
    search = Search(count, EXTRA_PAIRS, block, budget=max(size // 2, 200 * block))
    memory.require(
        8.0 * 3 * search.basis_for(count) * size,
        backend.memory_bytes() / 2,
        f"Finding {count:,} kernel components of {size:,} rows",
        "Pass a smaller n_components.",
    )
    # Scores of the fitted rows are read off the vectors, so those need more digits than PCA's.
    single = similarities.points.dtype == np.float32
    tolerance = Tolerance(tol or (1e-4 if single else 1e-8), 1e-15, GRAM_NULL)
    tolerance = tolerance if tol else replace(tolerance, residual=1e-5 if single else 1e-8)
    for cheap in (True, False) if single and not backend.has_long_sums else (False,):
        matrix = KernelMatrix(similarities, dtype := np.float32 if cheap else np.float64)
        means, norm = matrix.measure()
        if cheap and not 1e-15 < norm < math.inf:
            continue
        require_finite(means, similarities.kernel)
        with backend.iterating():
            operator = Operator(size, matrix.centred_times, size**2)
            found, done = krylov(backend, operator, search, tolerance)
        matrix.kept.clear()
        # Rounding moves no eigenvalue by more than its own norm.
        doubt, values = 8 * float(np.finfo(dtype).eps) * norm, found.values[:count]
        if done and not (cheap and doubt > tolerance.variance * values[-1]):
            return values, found.vectors[:count], means
    return _directly(similarities, count)


def _directly(similarities: Similarities, count: int | None) -> tuple[Floats, Floats, Floats]:
    backend, size = similarities.backend, similarities.size
    memory.require(
        scatter_bytes(size, size),
        backend.memory_bytes(),
        f"Solving the whole kernel matrix of {size:,} rows for {count or 'all'} components",
        "Pass a small n_components with eigen_solver='auto', which works a tile at a time.",
    )
    matrix = similarities.whole(similarities.points)
    means = matrix.mean(1)
    matrix -= means[:, None]
    matrix -= means - means.mean()
    means = require_finite(backend.download(means), similarities.kernel)
    values, vectors = backend.eigh(matrix, count or size)
    return backend.download(values), backend.download(vectors), means
