"""Settle what an eigensolver leaves open: signs, and axes without variance."""

import numpy as np

from .accuracy import Floats
from .solvers.krylov import random_start

# Entries within this share of an axis's largest are tied for deciding its sign.
SIGN_TIE = 1e-4


def complete_axes(axes: Floats, count: int) -> Floats:
    """Add orthonormal rows up to `count`; the same ones whenever the given rows' span is."""
    if len(axes) == count:
        return axes
    extra = random_start(0, count - len(axes), axes.shape[1])
    for _ in range(2):
        extra -= (extra @ axes.T) @ axes
        # Wide data always lacks one axis, and QR would be a quarter of a small fit.
        extra = extra / np.linalg.norm(extra) if len(extra) == 1 else np.linalg.qr(extra.T)[0].T
    return np.concatenate([axes, extra])


def signs_towards(axes: Floats, reference: Floats) -> Floats:
    """-1 for each axis that points away from the reference's in the same place, and otherwise 1."""
    signs, count = np.ones(len(axes), axes.dtype), min(len(axes), len(reference))
    signs[:count][np.einsum("ij,ij->i", axes[:count], reference[:count], dtype=np.float64) < 0] = -1
    return signs


def orient(axes: Floats) -> None:
    """Make each row's largest entry positive or, among near ties, the first. Works in place."""
    highest, lowest = axes.max(1), -axes.min(1)
    negative = lowest > highest
    for row in np.flatnonzero(
        np.minimum(highest, lowest) >= (1 - SIGN_TIE) * np.maximum(highest, lowest)
    ):
        sizes = np.abs(axes[row])
        negative[row] = axes[row, (sizes >= (1 - SIGN_TIE) * sizes.max()).argmax()] < 0
    np.negative(axes, out=axes, where=negative[:, None])
