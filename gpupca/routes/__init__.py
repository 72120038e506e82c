"""The ways to reach a spectrum. Each yields attempts, every one dearer and better than the last."""

from collections.abc import Iterator

from ..prices import Route
from ..problem import Problem
from .attempt import Attempt, over_features
from .factoring import by_svd
from .iterating import by_holding, by_krylov
from .plain import by_plain_square
from .squaring import by_scatter

__all__ = ["Attempt", "attempts", "over_features"]

_WAYS = {
    "plain": by_plain_square,
    "scatter": by_scatter,
    "krylov": by_krylov,
    "held": by_holding,
    "svd": by_svd,
}


def attempts(problem: Problem, route: Route) -> Iterator[Attempt]:
    """Follow one route for as long as the caller wants something better."""
    return _WAYS[route.solver](problem, route)
