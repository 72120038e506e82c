"""Data and settings in, model out: try the cheapest route, check it, and climb if it misses."""

from dataclasses import replace
from functools import partial
from numbers import Integral

import numpy as np

from . import backends, memory, passes, routes, selection
from .accuracy import GRAM_NULL, SMALL, Floats, Tolerance
from .backends.base import Backend, Moments
from .hardware import Card
from .plan import Plan, make_plan, plan_for_totals, transfer_pays
from .prices import Facts
from .problem import Problem, Settings
from .progress import Bar
from .result import Fit, conclude
from .sources.matrix import Matrix
from .sources.parts import CACHED, Parts, joined
from .sources.sparse import Sparse
from .sources.view import View, rough_view
from .sources.weights import require_usable, total_weight
from .totals import Totals

# Up to this many components, wide data in several parts is iterated on as it comes.
FEW = 32


def fit(matrix: Matrix, weights: Floats | None, settings: Settings) -> Fit:
    """Fit PCA to the accuracy that `settings` ask for."""
    if isinstance(matrix, Parts) and not matrix.is_remote:
        matrix = _within_reach(matrix, settings)
    rows, features = matrix.shape
    samples = total_weight(weights, rows)
    if weights is not None:
        require_usable(samples)
    elif rows == 1:
        raise ValueError(
            "PCA needs at least two samples to measure variance, but X has 1 sample. Rows are "
            "samples: if this row holds one feature's values, pass X.T."
        )
    count = selection.fixed_count(settings.n_components, samples, features, settings.svd_solver)
    tolerance = Tolerance.promised(matrix.result_dtype is np.float32, matrix.shape, settings.tol)
    facts = _facts(matrix, settings, count, tolerance.variance)

    def fit_on(backend: Backend, where: str) -> Fit:
        large = matrix.size > SMALL
        cheap = backend.cheap_precision(facts.size) if large else None
        costs, room = backend.costs(matrix), backend.memory_bytes()
        plan = make_plan(replace(facts, cheap=cheap, costs=costs, memory=room))
        view = rough_view(matrix, weights, settings.center)
        if large and isinstance(view.matrix, Sparse):
            view = replace(view, matrix=passes.adopted(backend, view))
        with Bar(settings.progress) as bar:
            problem = Problem(backend, view, weights, bar, settings, tolerance, samples, count)
            return _solve(problem, plan, where)

    backend, where = choose_backend(matrix, settings, facts)
    try:
        return backend.perform(partial(fit_on, backend, where))
    except MemoryError:
        if backend is backends.CPU or settings.backend != "auto":
            raise
    where = f"using the CPU because {backend.name} has too little memory"
    return backends.CPU.perform(partial(fit_on, backends.CPU, where))


def fit_totals(backend: Backend, totals: Totals, single: bool, settings: Settings) -> Fit:
    """Fit PCA to rows of which only the totals are left."""
    features, dtype = len(totals.mean), np.dtype(np.float32 if single else np.float64)
    wanted, matrix = settings.n_components, Matrix((totals.rows, features), dtype)
    count = selection.fixed_count(wanted, totals.weight, features, settings.svd_solver)
    tolerance = replace(Tolerance.promised(single, matrix.shape, settings.tol), null=GRAM_NULL)

    def solve() -> Fit:
        plan = plan_for_totals(features, count, settings.n_oversamples, backend.memory_bytes())
        own = totals if settings.center else totals.about_zero()
        moments = Moments.zeros(features, depth=backend.sum_depth)
        moments.squares[:] = own.scatter.diagonal() * (own.units > 0)
        view = View(matrix, own.mean, own.rest, 1 / np.where(own.units > 0, own.units, 1))
        recorded = backend.upload(own.scatter).copy(), moments
        problem = Problem(
            backend, view, None, Bar(False), settings, tolerance, own.weight, count, recorded
        )
        problem.passes = 1
        return _solve(problem, plan, f"the moments were solved on {backend.name}")

    return backend.perform(solve)


def choose_backend(
    matrix: Matrix, settings: Settings, facts: Facts | None = None
) -> tuple[Backend, str]:
    """Where to work on `matrix`, and why. Without `facts`, for one float64 scatter matrix."""

    def pays(card: Card) -> bool:
        if matrix.is_remote:  # Its workers may have no card.
            return False
        known = facts or replace(_facts(matrix, settings, 1, 0), solver="covariance_eigh")
        return transfer_pays(known, matrix.dtype.itemsize, backends.CPU.workers(matrix), card)

    return backends.choose(settings.backend, matrix.device, pays)


def _within_reach(parts: Parts, settings: Settings) -> Matrix:
    """As one matrix if it is small, or if it is wide and that takes no copy.

    Work on the samples' side needs every row at once. Across several parts it is slower than
    iterating on the features' side, unless many components are wanted.
    """
    rows, features = parts.shape
    near = parts.fetch_cost <= CACHED and parts.nbytes < memory.host_bytes() / 2
    if parts.size > SMALL and not (near and rows < features):
        return parts
    blocks, wanted = list(parts.blocks(rows)), settings.n_components
    few = isinstance(wanted, Integral) and int(wanted) <= FEW and parts.fill is None
    return parts if few and len(blocks) > 1 and parts.size > SMALL else joined(blocks)


def _facts(matrix: Matrix, settings: Settings, count: int | None, error: float) -> Facts:
    fetch = matrix.fetch_cost * matrix.nbytes / matrix.size if isinstance(matrix, Parts) else None
    return Facts(
        *matrix.shape,
        count,
        matrix.result_dtype is np.float32,
        error,
        settings.svd_solver,
        settings.n_oversamples,
        settings.iterations,
        share=count is None and not isinstance(settings.n_components, str),
        fill=matrix.fill,
        in_parts=fetch is not None,
        fetch=fetch or 0,
    )


def _solve(problem: Problem, plan: Plan, where: str) -> Fit:
    """From the first attempt that is accurate, or else the last."""
    tried: dict[str, None] = {}
    for attempt in (each for route in plan.routes for each in routes.attempts(problem, route)):
        tried[f"{attempt.solver} in {attempt.precision}"] = None
        accurate = problem.tolerance.accepts(problem.relied_on(attempt.spectrum, attempt.total))
        if accurate:
            break
    if not tried:
        raise MemoryError(
            f"A share of {problem.settings.n_components} takes more components than can be found "
            f"in {problem.backend.memory_bytes() / 1e9:,.3f} GB of memory. Pass a smaller share, "
            "or a whole number."
        )
    misses = [f"{name} was not accurate enough" for name in list(tried)[:-1]]
    return conclude(problem, attempt, accurate, "; ".join([where, plan.reason, *misses]))
