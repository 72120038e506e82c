"""What a fit tells its caller: how it was done, the variance table, and warnings."""

import os
import sys
import warnings
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray


def warn(message: str) -> None:
    """From the caller's own line, however deep in the libraries this is."""
    files = (getattr(sys.modules.get(name), "__file__", None) for name in ("gpupca", "sklearn"))
    folders = tuple(os.path.dirname(file) + os.sep for file in files if file)
    warnings.warn(message, skip_file_prefixes=folders)


@dataclass(frozen=True)
class Report:
    """How a fit was done."""

    backend: str
    """"cpu" or "cuda:N"."""
    solver: str
    """"covariance", "gram", "randomized" or "svd"."""
    precision: str
    """The products' arithmetic; "int16+float64" and "float32+float64" were refined."""
    passes: int
    """Times the data was read."""
    error_estimate: float
    """Estimated relative error of the least accurate variance."""
    reason: str
    """Why this backend and solver were used."""


@dataclass(frozen=True, repr=False, eq=False)
class Summary:
    """Each component's variance, share of the total and cumulative share. Prints as a table."""

    variance: NDArray[Any]
    share: NDArray[Any]
    cumulative: NDArray[Any]

    def __repr__(self) -> str:
        rows = zip(self.variance, self.share, self.cumulative, strict=True)
        lines = [f"{'component':<9} {'variance':>12} {'share':>8} {'cumulative':>11}"]
        for index, (variance, share, cumulative) in enumerate(rows):
            lines.append(f"{f'pca{index}':<9} {variance:>12.6g} {share:>8.2%} {cumulative:>11.2%}")
        return "\n".join(lines)
