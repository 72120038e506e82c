"""How many components to keep."""

import math
from numbers import Integral

import numpy as np

from .accuracy import EPS, Floats

Wanted = int | float | str | None


def fixed_count(wanted: Wanted, samples: float, features: int, solver: str) -> int | None:
    """The number of components, or None if the spectrum will decide. Raises if impossible."""
    most = min(math.floor(samples * (1 + 1e-12)), features)
    if wanted is None:
        return max(1, most - (solver == "arpack"))
    if wanted == "mle" and samples < features:
        raise ValueError(
            "n_components='mle' is only supported if n_samples >= n_features, but X has "
            f"{samples:g} samples of {features} features. Pass a number or a share of the variance."
        )
    if not isinstance(wanted, Integral):
        return None
    if int(wanted) > most:
        raise ValueError(
            f"n_components={wanted} must be between 0 and min(n_samples, n_features)={most}, with "
            f"n_samples={samples:g} and n_features={features}. Ask for at most {most}."
        )
    return int(wanted)


def count_for_share(shares: Floats, share: float) -> int:
    """The fewest components whose shares add up to more than `share`."""
    return max(1, min(int(shares.cumsum().searchsorted(share, side="right")) + 1, len(shares)))


def count_by_evidence(values: Floats, samples: float, features: int) -> int:
    """The rank that maximises Minka's (2000) Laplace approximation to the evidence.

    `values` are the eigenvalues that are not null.
    """
    if len(values) < features or features == 1:  # A model with no noise has infinite evidence.
        return max(1, len(values))
    values, n, p = values / values[0], samples, features
    logs, tails = np.log(values), values[::-1].cumsum()[::-1]
    best, best_rank, settled = -math.inf, 1, 0.0
    for k in range(1, p):
        # Terms that involve only the newest kept eigenvalue and others are added once.
        half, newest = (p - k + 1) / 2, values[k - 1]
        settled += math.lgamma(half) - half * math.log(math.pi) - math.log(2) - n / 2 * logs[k - 1]
        settled -= _log_gap(newest, values[k:]).sum() / 2
        settled -= _log_gap(1 / newest, 1 / values[: k - 1]).sum() / 2
        noise, pairs = tails[k] / (p - k), p * k - k * (k + 1) / 2
        evidence = (
            settled
            - (p - k) / 2 * (n * math.log(noise) + _log_gap(1 / noise, 1 / values[:k]).sum())
            + (pairs + k) / 2 * math.log(2 * math.pi / n)
        )
        if evidence > best:
            best, best_rank = evidence, k
    return best_rank


def _log_gap(larger: float, smaller: Floats) -> Floats:
    return np.log(np.maximum(larger - smaller, EPS * larger))
