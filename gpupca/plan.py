"""Which routes to try, in which order. A function of plain numbers only."""

from dataclasses import dataclass, replace
from typing import Literal

from . import memory
from .accuracy import SMALL, Precision
from .hardware import CORE_RATE, CPU_COSTS, Card, Costs
from .solvers.dense import iterates
from .solvers.krylov import Search

Solver = Literal["scatter", "krylov", "svd"]

CUDA_START_SECONDS = 0.5
# Below this cost an SVD is quicker than a scatter matrix with its error estimates.
TINY = 200_000
# No product cheaper than float64 is accurate beyond this without refinement.
CHEAP_LIMIT = 1e-6

BLOCKS = (4, 8, 12, 16, 24, 32, 48, 64)
# Iterating for a share of the variance is tried if it would pay with this many components.
USUAL_FOR_SHARE = 128

CHEAPEST = "a scatter matrix is cheapest for this shape"


@dataclass(frozen=True)
class Facts:
    """What a plan depends on."""

    samples: int
    features: int
    count: int | None
    """Components wanted, or None where the spectrum decides."""
    single: bool
    """Whether the data has at most float32's precision."""
    variance_error: float
    solver: str = "auto"
    extra: int = 10
    iterations: int | None = None
    cheap: Precision | None = None
    """The backend's quickest arithmetic for the scatter matrix."""
    costs: Costs = CPU_COSTS
    memory: float = float("inf")
    share: bool = False
    """Whether the count is the fewest that hold a share of the variance."""
    fill: float | None = None
    """The share of entries that are stored, if the data is sparse."""
    in_parts: bool = False
    """Whether only runs of whole rows can be read."""
    fetch: float = 0
    """What each pass pays to bring an entry from a file or a cluster."""

    @property
    def size(self) -> int:
        """The side of the scatter matrix, which is formed over the shorter axis if it can be."""
        return self.features if self.in_parts else min(self.samples, self.features)

    @property
    def entries(self) -> int:
        return self.samples * self.features

    @property
    def pairs(self) -> int:
        return self.size if self.count is None else min(self.size, self.count + self.extra)


@dataclass(frozen=True)
class Route:
    solver: Solver
    precision: Precision
    refines: bool = False
    """Whether a float64 pass over the wanted axes is cheaper than the next route."""
    search: Search | None = None


@dataclass(frozen=True)
class Plan:
    routes: tuple[Route, ...]
    reason: str


def make_plan(facts: Facts) -> Plan:
    """The routes, cheapest first. Raises MemoryError if none fits."""
    routes, reason = _preferred(facts)
    fitting = tuple(route for route in routes if _bytes(facts, route) <= facts.memory)
    if not fitting:
        memory.require(
            min(_bytes(facts, route) for route in routes),
            facts.memory,
            f"Fitting {facts.count or 'all'} components to {facts.samples:,} × {facts.features:,}",
            "Pass a smaller whole number as n_components, with svd_solver='auto'.",
        )
    return Plan(fitting, reason)


def plan_for_totals(features: int, count: int | None, extra: int, available: float) -> Plan:
    """A stream has only one route. Raises MemoryError if it does not fit."""
    memory.require(
        _scatter_bytes(features, features if count is None else count + extra),
        available,
        f"Finding {count or 'all'} components of a stream of {features:,} columns",
        "Set n_components to a smaller whole number, which keeps the rows seen so far.",
    )
    return Plan((Route("scatter", "float64"),), "a stream keeps exact moments")


def transfer_pays(facts: Facts, itemsize: int, cores: int, card: Card) -> bool:
    """Whether host data would be fitted sooner on `card` than where it is."""
    if facts.entries <= SMALL or facts.fill is not None:
        return False
    on_cpu = _cheapest(replace(facts, cheap="int16", costs=CPU_COSTS)) / (CORE_RATE * cores)
    cheap: Precision | None = "float16" if card.has_tensor_cores else None
    on_card = _cheapest(replace(facts, cheap=cheap, costs=card.costs(itemsize, on_host=True)))
    return on_cpu > on_card / card.rate + CUDA_START_SECONDS


def _cheapest(facts: Facts) -> float:
    """The cost of the first route, if the spectrum decays as it usually does."""
    route = _preferred(facts)[0][0]
    if route.search:
        return _usual_cost(facts, route.precision, route.search.block)
    return _direct_cost(facts, route)


def _direct_cost(facts: Facts, route: Route) -> float:
    if route.solver == "svd":
        return (
            20 * facts.entries * min(facts.samples, facts.features) * facts.costs.product["float64"]
        )
    refines = route.precision != "float64" and facts.variance_error < CHEAP_LIMIT
    refinement = refines * _thin_cost(facts, "float64", facts.pairs)
    return _scatter_cost(facts, route.precision) + _solve_cost(facts) + refinement


def _usual_cost(facts: Facts, precision: Precision, block: int) -> float:
    """Of iteration on a decaying spectrum, with the pass that finds the mean."""
    steps = 2.5 * (facts.count or USUAL_FOR_SHARE) / block + 5
    return steps * _step_cost(facts, precision, block) + _thin_cost(facts, precision, 0)


def _preferred(facts: Facts) -> tuple[list[Route], str]:
    svd, exact = Route("svd", "float64"), Route("scatter", "float64")
    if facts.solver == "full":
        return [svd], "svd_solver='full' was asked for"
    few_rows = 3 * facts.samples < facts.size  # In parts: a scatter matrix would dwarf the data.
    if facts.entries <= SMALL:
        tiny = facts.entries * facts.size <= TINY
        return [svd] if tiny or few_rows else [exact, svd], "small data is solved to rounding"
    ladder = [svd] if few_rows else [*_cheap_scatter(facts), exact, svd]
    if facts.solver == "covariance_eigh":
        return ladder, "svd_solver='covariance_eigh' was asked for"
    if not (facts.share or (facts.count and 2 * facts.pairs <= facts.size)):
        why = "iteration does not suit a large or unknown number of components"
        return ladder, CHEAPEST if facts.solver == "auto" else why
    if facts.solver != "auto":
        return [_krylov(facts, None), *ladder], f"svd_solver={facts.solver!r} was asked for"
    if _bytes(facts, exact) > facts.memory:
        return [_krylov(facts, None), svd], "a scatter matrix would not fit in memory"
    direct = _direct_cost(facts, ladder[0])
    krylov = _krylov(facts, direct)
    assert krylov.search is not None
    if 1.2 * _usual_cost(facts, krylov.precision, krylov.search.block) < direct:
        few = "may be enough" if facts.share else "are wanted"
        return [krylov, *ladder], f"few components {few}, so iteration is cheapest"
    return ladder, CHEAPEST


def _cheap_scatter(facts: Facts) -> list[Route]:
    if facts.cheap is None or facts.costs.squares_sparse(facts.fill):
        return []
    solve = _solve_cost(facts)
    first, exact = (_scatter_cost(facts, kind) + solve for kind in (facts.cheap, "float64"))
    refinement = _thin_cost(facts, "float64", facts.pairs) + solve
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
    block = min(BLOCKS, key=lambda block: _usual_cost(facts, precision, block))
    if affordable is not None:
        budget = int(affordable / _step_cost(facts, precision, block)) * block
    elif facts.solver == "randomized" and facts.iterations is not None and facts.count:
        block = facts.pairs
        budget = (facts.iterations + 1) * block
    else:
        budget = 1000 * block
    search = Search(facts.count or 1, facts.extra, block, budget)
    if facts.count is None:  # As many as time and memory allow.
        first, second = (
            _bytes(facts, Route("krylov", precision, False, replace(search, count=count)))
            for count in (1, 2)
        )
        fitting = (facts.memory - first) / max(second - first, 1)
        search = replace(search, count=int(max(1, min(budget // 3, facts.size // 3, fitting))))
    return Route("krylov", precision, search=search)


def _scatter_cost(facts: Facts, precision: Precision) -> float:
    costs, fill = facts.costs, facts.fill or 0
    if costs.squares_sparse(facts.fill):
        pairs = fill * facts.size * costs.triangle * costs.sparse_pair
        return facts.entries * (facts.fetch + fill * (8 * costs.sparse_read + pairs))
    products = facts.size * costs.triangle * costs.product[precision]
    return facts.entries * (facts.fetch + costs.read[precision] + products)


def _thin_cost(facts: Facts, precision: Precision, vectors: int) -> float:
    costs = facts.costs
    if facts.fill is None:
        each = costs.read[precision] + 2 * (vectors + costs.thin_waste) * costs.product[precision]
    else:
        each = facts.fill * (costs.sparse_read + max(vectors, 8) * costs.sparse_product)
    return facts.entries * (facts.fetch + each)


def _step_cost(facts: Facts, precision: Precision, block: int) -> float:
    """A product, and keeping its result clear of a basis of the usual size."""
    basis = 1.25 * (facts.count or USUAL_FOR_SHARE) + 2.5 * block
    sweep = facts.costs.read["float64"] + block * facts.costs.product["float64"]
    return _thin_cost(facts, precision, block) + 4 * basis * facts.size * sweep


def _solve_cost(facts: Facts) -> float:
    if iterates(facts.size, facts.pairs):
        return 25 * facts.pairs * facts.size**2 * facts.costs.solving
    return 12 * facts.size**3 * facts.costs.solving


def _bytes(facts: Facts, route: Route) -> float:
    rank = min(facts.samples, facts.features)
    if route.search:
        basis = min(route.search.basis_for(route.search.count), facts.size)
        return 8.0 * (5 * route.search.count * facts.features + 3 * basis * facts.size)
    axes = 5 * (facts.count or rank) * facts.features
    if route.solver == "svd":
        return 8.0 * (axes + 8 * rank * facts.size)
    return (
        8.0 * axes + _scatter_bytes(facts.size, facts.pairs) + 16.0 * facts.in_parts * facts.size**2
    )


def _scatter_bytes(size: int, pairs: int) -> float:
    """The memory for forming a scatter matrix and finding so many of its eigenpairs."""
    return 8.0 * (2 if iterates(size, pairs) else 6) * size**2
