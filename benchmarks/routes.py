"""gpupca's routes, forced one at a time, and the limit that the machine sets on the one it took."""

from dataclasses import replace
from functools import partial
from unittest import mock

import gpupca
from gpupca import fit, plan, prices
from gpupca.accuracy import SMALL

# Routes whose estimated cost is this many times the least are not tried.
IMPLAUSIBLE = 4


def observed(X, k, backend):
    """The facts and plan of a fit, and its report."""
    with mock.patch.object(fit, "make_plan", wraps=plan.make_plan) as planner:
        report = gpupca.PCA(k, backend=backend).fit(X).report_
    (facts,) = planner.call_args.args
    return facts, plan.make_plan(facts), report


def describe(report):
    passes = f"{report.passes} pass{'es' * (report.passes != 1)}"
    return f"{report.solver} in {report.precision}, {passes}"


def limit(facts, chosen, report, size, bandwidth, gemm):
    """Whichever takes longer: the route's passes over `size` bytes, or its multiply-adds."""
    stored, search = facts.entries * (facts.fill or 1), chosen.routes[0].search
    if report.solver == "randomized":
        products = 2 * stored * max(facts.count, search.block * (report.passes - 1))
    else:
        products = stored * facts.size * (facts.fill or 1) * (2 if report.solver == "svd" else 0.5)
    # The paired 16-bit multiply-add does twice the work of a float32 one.
    rates = gemm | {"int16": 2 * gemm["float32"]}
    rate = rates[report.precision.partition("+")[0]]
    bounds = {"memory": report.passes * size / bandwidth, "GEMM": products / rate}
    return max(bounds.items(), key=lambda bound: bound[1])


def alternatives(X, k, facts, chosen):
    """(name, "route", call) for each plausible route that the plan did not start with."""
    exact = prices.Route("scatter", "float64"), prices.Route("svd", "float64")
    costs = {route: prices.direct_cost(facts, route) for route in exact}
    if facts.cheap and (facts.variance_error >= prices.CHEAP_LIMIT or not facts.single):
        cheap = prices.Route("scatter", facts.cheap, refines=True)
        costs[cheap] = prices.direct_cost(facts, cheap)
    if facts.entries <= SMALL:
        costs = dict.fromkeys([*exact, *chosen.routes], 1)
    elif 2 * facts.pairs <= facts.size:
        costs |= _iterations(facts)
    least = min(costs.values())
    for route, cost in costs.items():
        if _name(route) != _name(chosen.routes[0]) and cost < IMPLAUSIBLE * least:
            ladder = route, *(exact[exact.index(route) + 1 :] if route in exact else exact)
            yield _name(route), "route", partial(_fit, X, k, replace(chosen, routes=ladder))


def _iterations(facts):
    """With the block that the plan would choose, and the next smaller and larger."""
    route = plan.make_plan(replace(facts, solver="arpack")).routes[0]
    at = plan.BLOCKS.index(route.search.block)
    return {
        replace(route, search=replace(route.search, block=block)): prices.usual_cost(
            facts, route.precision, block
        )
        for block in plan.BLOCKS[max(0, at - 1) : at + 2]
    }


def _name(route):
    block = f", block {route.search.block}" if route.search else ""
    return f"{route.solver} in {route.precision}{block}"


def _fit(X, k, forced):
    original, fit.make_plan = fit.make_plan, lambda facts: forced  # mock would cost a small fit.
    try:
        return gpupca.PCA(k, backend="cpu").fit(X).explained_variance_
    finally:
        fit.make_plan = original
