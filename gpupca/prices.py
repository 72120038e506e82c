"""What each route should cost in time and memory, from plain numbers."""

import math
from dataclasses import dataclass
from typing import Literal

from .accuracy import Precision
from .hardware import CPU_COSTS, Costs
from .solvers.dense import iterates
from .solvers.krylov import Search

Solver = Literal["plain", "scatter", "krylov", "held", "svd"]

# No product cheaper than float64 is accurate beyond this without refinement.
CHEAP_LIMIT = 1e-6
# Iterating for a share of the variance is tried if it would pay with this many components.
USUAL_FOR_SHARE = 128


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


def direct_cost(facts: Facts, route: Route) -> float:
    if route.solver == "svd":
        return (
            20 * facts.entries * min(facts.samples, facts.features) * facts.costs.product["float64"]
        )
    refines = route.precision != "float64" and facts.variance_error < CHEAP_LIMIT
    # Tall data's mean is found by the pass that multiplies it.
    mean = (facts.size < facts.features) * thin_cost(facts, route.precision, 0)
    first = mean + scatter_cost(facts, route.precision) + solve_cost(facts)
    return first + refines * refinement_cost(facts)


def refinement_cost(facts: Facts) -> float:
    return thin_cost(facts, "float64", facts.pairs) + solve_cost(facts)


def usual_cost(facts: Facts, precision: Precision, block: int) -> float:
    """Of iteration on a decaying spectrum, with the pass that finds the mean."""
    steps = 2.5 * (facts.count or USUAL_FOR_SHARE) / block + 5
    return steps * step_cost(facts, precision, block) + thin_cost(facts, precision, 0)


def scatter_cost(facts: Facts, precision: Precision) -> float:
    costs, fill = facts.costs, facts.fill or 0
    if costs.squares_sparse(facts.fill):
        pairs = fill * facts.size * costs.triangle * costs.sparse_pair
        return facts.entries * (facts.fetch + fill * (8 * costs.sparse_read + pairs))
    products = facts.size * costs.triangle * costs.product[precision]
    return facts.entries * (facts.fetch + costs.read[precision] + products)


def thin_cost(facts: Facts, precision: Precision, vectors: int) -> float:
    costs = facts.costs
    if facts.fill is None:
        terms = costs.read[precision], 2 * (vectors + costs.thin_waste) * costs.product[precision]
        each = math.hypot(*terms) if costs.overlaps else sum(terms)
    else:
        each = facts.fill * (costs.sparse_read + max(vectors, 8) * costs.sparse_product)
    return facts.entries * (facts.fetch + each) + costs.step


def step_cost(facts: Facts, precision: Precision, block: int) -> float:
    """A product, and keeping its result clear of a basis of the usual size."""
    basis = 1.25 * (facts.count or USUAL_FOR_SHARE) + 2.5 * block
    sweep = facts.costs.read["float64"] + block * facts.costs.product["float64"]
    return thin_cost(facts, precision, block) + 3 * basis * facts.size * sweep


def solve_cost(facts: Facts) -> float:
    if iterates(facts.size, facts.pairs):
        return 25 * facts.pairs * facts.size**2 * facts.costs.solving
    return 12 * facts.size**3 * facts.costs.solving


def route_bytes(facts: Facts, route: Route) -> float:
    rank = min(facts.samples, facts.features)
    if route.search:
        basis = min(route.search.basis_for(route.search.count), facts.size)
        return 8.0 * (5 * route.search.count * facts.features + 3 * basis * facts.size)
    axes = 5 * (facts.count or rank) * facts.features
    if route.solver == "svd":
        return 8.0 * (axes + 8 * rank * facts.size)
    return (
        8.0 * axes + scatter_bytes(facts.size, facts.pairs) + 16.0 * facts.in_parts * facts.size**2
    )


def scatter_bytes(size: int, pairs: int) -> float:
    """The memory for forming a scatter matrix and finding so many of its eigenpairs."""
    return 8.0 * (2 if iterates(size, pairs) else 6) * size**2
