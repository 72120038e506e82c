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

    @property
    def size(self) -> int:
        """The side of the scatter matrix, which is always formed over the shorter axis."""
        return min(self.samples, self.features)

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


def transfer_pays(facts: Facts, itemsize: int, cores: int, card: Card) -> bool:
    """Whether host data would be fitted sooner on `card` than where it is."""
    if facts.entries <= SMALL:
        return False
    on_cpu = _cheapest(replace(facts, cheap="int16", costs=CPU_COSTS)) / (CORE_RATE * cores)
    cheap: Precision | None = "float16" if card.has_tensor_cores else None
    on_card = _cheapest(replace(facts, cheap=cheap, costs=card.costs(itemsize, on_host=True)))
    return on_cpu > on_card / card.rate + CUDA_START_SECONDS


def _cheapest(facts: Facts) -> float:
    """The cost of the first route, if the spectrum decays as it usually does."""
    route = _preferred(facts)[0][0]
    if route.search:
        steps = _usual_vectors(route.search) / route.search.block
        return (1 + steps) * _thin_cost(facts, route.precision, route.search.block)
    refines = route.precision != "float64" and facts.variance_error < CHEAP_LIMIT
    refinement = refines * _thin_cost(facts, "float64", facts.pairs)
    return _scatter_cost(facts, route.precision) + _solve_cost(facts) + refinement


def _usual_vectors(search: Search) -> int:
    """About how many products a decaying spectrum needs."""
    return 3 * search.count + 6 * search.block


def _preferred(facts: Facts) -> tuple[list[Route], str]:
    svd, exact = Route("svd", "float64"), Route("scatter", "float64")
    if facts.solver == "full":
        return [svd], "svd_solver='full' was asked for"
    if facts.entries <= SMALL:
        tiny = facts.entries * facts.size <= TINY
        return [svd] if tiny else [exact, svd], "small data is solved to rounding"
    ladder = [*_cheap_scatter(facts), exact, svd]
    if facts.solver == "covariance_eigh":
        return ladder, "svd_solver='covariance_eigh' was asked for"
    if not facts.count or 2 * facts.pairs > facts.size:
        why = "iteration does not suit a large or unknown number of components"
        return ladder, CHEAPEST if facts.solver == "auto" else why
    if facts.solver != "auto":
        return [_krylov(facts, None), *ladder], f"svd_solver={facts.solver!r} was asked for"
    if _bytes(facts, exact) > facts.memory:
        return [_krylov(facts, None)], "a scatter matrix would not fit in memory"
    precision = ladder[0].precision
    direct = _scatter_cost(facts, precision) + _solve_cost(facts)
    krylov = _krylov(facts, direct)
    # Its budget is what the direct route costs.
    if krylov.search and krylov.search.budget > 1.3 * _usual_vectors(krylov.search):
        return [krylov, *ladder], "few components are wanted, so iteration is cheapest"
    return ladder, CHEAPEST


def _cheap_scatter(facts: Facts) -> list[Route]:
    if facts.cheap is None:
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
    count = facts.count or 1
    rough = facts.single and facts.variance_error >= CHEAP_LIMIT
    precision: Precision = "float32" if rough else "float64"
    block = min(max(8, -(-count // 16) * 8), 64)
    if affordable is not None:
        budget = int(affordable / _thin_cost(facts, precision, block)) * block
    elif facts.solver == "randomized" and facts.iterations is not None:
        block = facts.pairs
        budget = (facts.iterations + 1) * block
    else:
        budget = 1000 * block
    return Route("krylov", precision, search=Search(count, facts.extra, block, budget))


def _scatter_cost(facts: Facts, precision: Precision) -> float:
    costs = facts.costs
    products = facts.size * costs.triangle * costs.product[precision]
    return facts.entries * (costs.read[precision] + products)


def _thin_cost(facts: Facts, precision: Precision, vectors: int) -> float:
    # BLAS is slow on thin products: they cost as much as a dozen more vectors would.
    costs = facts.costs
    return facts.entries * (costs.read[precision] + 2 * (vectors + 12) * costs.product[precision])


def _solve_cost(facts: Facts) -> float:
    if iterates(facts.size, facts.pairs):
        return 25 * facts.pairs * facts.size**2 * facts.costs.solving
    return 12 * facts.size**3 * facts.costs.solving


def _bytes(facts: Facts, route: Route) -> float:
    axes = 5 * (facts.count or facts.size) * facts.features
    if route.search:
        basis = min(route.search.largest_basis, facts.size)
        return 8.0 * (axes + 3 * basis * facts.size)
    matrices = 8 if route.solver == "svd" else 2 if iterates(facts.size, facts.pairs) else 6
    return 8.0 * (axes + matrices * facts.size**2)
