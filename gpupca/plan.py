"""Which routes to try, in which order. A function of plain numbers only."""

from dataclasses import dataclass, replace

from . import memory
from .accuracy import SMALL, Precision
from .backends.base import FUSED_BLOCK
from .hardware import CORE_RATE, Card, cpu_costs
from .prices import (
    CHEAP_LIMIT,
    Facts,
    Route,
    direct_cost,
    refinement_cost,
    route_bytes,
    scatter_bytes,
    scatter_cost,
    solve_cost,
    step_cost,
    usual_cost,
)
from .solvers.krylov import LEAST_STEPS, Search

CUDA_START_SECONDS = 0.5
# Below this cost an SVD is quicker than a scatter matrix with its error estimates.
TINY = 200_000
# With fewer rows or columns, small data is solved too soon to repay loading the kernels.
LEAST_HELD = 100
# Without kernels, reading costs this much more an entry. Holding the data has a fixed cost.
PLAIN_READ, HOLDING = 50, 2.5e7

BLOCKS = (4, 8, 12, 16, 24, 32, 48, 64)

CHEAPEST = "a scatter matrix is cheapest for this shape"


@dataclass(frozen=True)
class Plan:
    routes: tuple[Route, ...]
    reason: str


def make_plan(facts: Facts) -> Plan:
    """The routes, cheapest first. Raises MemoryError if none fits."""
    routes, reason = _preferred(facts)
    fitting = tuple(route for route in routes if route_bytes(facts, route) <= facts.memory)
    if not fitting:
        memory.require(
            min(route_bytes(facts, route) for route in routes),
            facts.memory,
            f"Fitting {facts.count or 'all'} components to {facts.samples:,} × {facts.features:,}",
            "Pass a smaller whole number as n_components, with svd_solver='auto'.",
        )
    return Plan(fitting, reason)


def plan_for_totals(features: int, count: int | None, extra: int, available: float) -> Plan:
    """A stream has only one route. Raises MemoryError if it does not fit."""
    memory.require(
        scatter_bytes(features, features if count is None else count + extra),
        available,
        f"Finding {count or 'all'} components of a stream of {features:,} columns",
        "Set n_components to a smaller whole number, which keeps the rows seen so far.",
    )
    return Plan((Route("scatter", "float64"),), "a stream keeps exact moments")


def transfer_pays(facts: Facts, itemsize: int, cores: int, card: Card) -> bool:
    """Whether host data would be fitted sooner on `card` than where it is."""
    if facts.entries <= SMALL or facts.fill is not None:
        return False
    on_cpu = _cheapest(replace(facts, cheap="int16", costs=cpu_costs(itemsize))) / (
        CORE_RATE * cores
    )
    cheap: Precision | None = "float16" if card.has_tensor_cores else None
    on_card = _cheapest(replace(facts, cheap=cheap, costs=card.costs(itemsize, on_host=True)))
    return on_cpu > on_card / card.rate + CUDA_START_SECONDS


def _cheapest(facts: Facts) -> float:
    """The cost of the first route, if the spectrum decays as it usually does."""
    route = _preferred(facts)[0][0]
    if route.search:
        return usual_cost(facts, route.precision, route.search.block)
    return direct_cost(facts, route)


def _preferred(facts: Facts) -> tuple[list[Route], str]:
    svd, exact = Route("svd", "float64"), Route("scatter", "float64")
    if facts.solver == "full":
        return [svd], "svd_solver='full' was asked for"
    few_rows = 3 * facts.samples < facts.size  # In parts: a scatter matrix would dwarf the data.
    if facts.entries <= SMALL:
        tiny = facts.entries * facts.size <= TINY
        quick = [] if facts.in_parts else [*_held(facts), Route("plain", "float64")]
        ladder = [*quick, svd] if tiny or few_rows else [*quick, exact, svd]
        return ladder, "small data is solved to rounding"
    ladder = [svd] if few_rows else [*_cheap_scatter(facts), exact, svd]
    if facts.solver == "covariance_eigh":
        return ladder, "svd_solver='covariance_eigh' was asked for"
    if not (facts.share or (facts.count and 2 * facts.pairs <= facts.size)):
        why = "iteration does not suit a large or unknown number of components"
        return ladder, CHEAPEST if facts.solver == "auto" else why
    if facts.solver != "auto":
        return [_krylov(facts, None), *ladder], f"svd_solver={facts.solver!r} was asked for"
    if route_bytes(facts, exact) > facts.memory:
        return [_krylov(facts, None), svd], "a scatter matrix would not fit in memory"
    direct = direct_cost(facts, ladder[0])
    if direct < LEAST_STEPS * facts.costs.step:
        return ladder, CHEAPEST
    krylov = _krylov(facts, direct)
    assert krylov.search is not None
    if 1.2 * usual_cost(facts, krylov.precision, krylov.search.block) < direct:
        few = "may be enough" if facts.share else "are wanted"
        return [krylov, *ladder], f"few components {few}, so iteration is cheapest"
    return ladder, CHEAPEST


def _held(facts: Facts) -> list[Route]:
    """Iteration on a copy in the cache, if that should be much quicker than a scatter matrix."""
    if not facts.count or facts.size < LEAST_HELD or facts.solver == "covariance_eigh":
        return []
    dense = replace(facts, fill=None)  # As small sparse data is made.
    usual = int((2.5 * facts.count + 16) * (1 if facts.single else 1.4))
    direct = scatter_cost(dense, "float64") + PLAIN_READ * facts.entries + 9 * facts.size**3
    each = facts.costs.held * (facts.entries + 4 * usual * facts.features)
    budget = int(min((direct - HOLDING) / each, 2 * facts.size / 3))
    search = Search(facts.count, usual - facts.count, FUSED_BLOCK, budget)
    return [Route("held", "float64", search=search)] if budget > 3 * usual else []


def _cheap_scatter(facts: Facts) -> list[Route]:
    if facts.cheap is None or facts.costs.squares_sparse(facts.fill):
        return []
    solve = solve_cost(facts)
    first, exact = (scatter_cost(facts, kind) + solve for kind in (facts.cheap, "float64"))
    refinement = refinement_cost(facts)
    if facts.variance_error < CHEAP_LIMIT:
        # Refinement cannot mend the float32 column sums of single-precision data.
        worthwhile = not facts.single and first + refinement < 0.85 * exact
    else:
        worthwhile = first < (0.6 if facts.pairs == facts.size else 0.8) * exact
    return [Route("scatter", facts.cheap, refinement < 0.7 * exact)] if worthwhile else []


def _krylov(facts: Facts, affordable: float | None) -> Route:
    """With a budget of what the direct route costs, if that is `affordable`."""
    rough = facts.single and facts.variance_error >= CHEAP_LIMIT and facts.fill is None
    precision: Precision = "float32" if rough else "float64"
    block = min(BLOCKS, key=lambda block: usual_cost(facts, precision, block))
    if affordable is not None:
        budget = int(affordable / step_cost(facts, precision, block)) * block
    elif facts.solver == "randomized" and facts.iterations is not None and facts.count:
        block = facts.pairs
        budget = (facts.iterations + 1) * block
    else:
        budget = 1000 * block
    search = Search(facts.count or 1, facts.extra, block, budget)
    if facts.count is None:  # As many as time and memory allow.
        first, second = (
            route_bytes(facts, Route("krylov", precision, False, replace(search, count=count)))
            for count in (1, 2)
        )
        fitting = (facts.memory - first) / max(second - first, 1)
        search = replace(search, count=int(max(1, min(budget // 3, facts.size // 3, fitting))))
    return Route("krylov", precision, search=search)
