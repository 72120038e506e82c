"""Check a caller's sample weights."""

import math
from typing import Any

import numpy as np

from ..accuracy import Floats
from .form import Shape
from .inputs import as_host, require_real
from .matrix import Matrix


def weights_for(source: Matrix, sample_weight: Any) -> Floats | None:
    return as_weights(sample_weight, source.form.samples if source.form else source.shape[:1])


def as_weights(sample_weight: Any, samples: Shape | None) -> Floats | None:
    """A finite, non-negative float64 for each row. Without `samples`, they keep their shape."""
    if sample_weight is None:
        return None
    try:
        given = np.ma.asarray(as_host(sample_weight))
        require_real(given.dtype, "it")
        weights = np.ma.filled(given.astype(np.float64, copy=False), np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"sample_weight must hold one number for each row: {error}") from None
    if samples is not None:
        rows = math.prod(samples)
        if weights.shape not in ((), (rows,), samples):
            raise mismatch(weights, " × ".join(map(str, samples or (1,))))
        weights = weights.reshape(rows) if weights.ndim else np.full(rows, weights)
    bad = np.ravel(~((weights >= 0) & (weights < np.inf)))
    if bad.any():
        raise ValueError(
            f"sample_weight is {weights.flat[bad.argmax()]} at row {bad.argmax()}. Weights count "
            "repetitions, so each must be finite and not negative; use 0 to leave a row out."
        )
    return weights


def next_weights(weights: Floats, start: int, batch: Matrix) -> tuple[Floats, int]:
    """A batch's share of a whole stream's weights, and where the next one's starts."""
    unit = batch.form.item_rows if batch.form and weights.ndim > 1 else 1
    stop = start + batch.shape[0] // unit
    if stop > len(weights):
        raise mismatch(weights, f"at least {stop * unit}")
    return weights[start:stop], stop


def mismatch(weights: Floats, rows: str) -> ValueError:
    return ValueError(
        f"sample_weight has shape {weights.shape}, but X has {rows} rows. Pass one weight for each "
        "row."
    )


def total_weight(weights: Floats | None, rows: int) -> float:
    """How many samples the rows count for."""
    if weights is None:
        return rows
    with np.errstate(over="ignore"):
        return float(weights.sum())


def require_usable(total: float, *, whole: bool = True) -> None:
    """Raise unless weights with this total can make a `whole` fit, or else a part of one."""
    # Shares that add up to 1 may miss it by rounding.
    if not total < 1e100 or (whole and total <= 1 + 1e-9):
        raise ValueError(
            f"sample_weight adds up to {total:g}, but weights count repetitions, so they must add "
            "up to more than 1 (and below 1e100), and cannot all be zero. Rescale them, for "
            "example to add up to the number of rows."
        )
