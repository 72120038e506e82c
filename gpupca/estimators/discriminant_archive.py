"""What LDA adds to its file: its discriminants, and any totals that it can carry on from."""

from dataclasses import asdict
from typing import Any

import numpy as np

from ..accuracy import Floats
from ..archive import Archive
from ..beyond.classes import ClassTotals
from ..beyond.discriminants import Discriminants
from ..beyond.lda import Solution


def pack(solution: Solution | None, totals: ClassTotals | None) -> Archive:
    header: dict[str, Any] = {"solved": solution is not None, "totals": totals is not None}
    arrays: dict[str, Floats] = {}
    if solution is not None:
        header |= {"n_components": solution.count, "centred": solution.is_centred}
        arrays |= asdict(solution.found) | {"means": solution.means, "priors": solution.priors}
        header["has_covariance"] = solution.covariance is not None
        if solution.covariance is not None:
            arrays["covariance"] = solution.covariance
    if totals is not None:
        header["has_own"] = bool(totals.own)
        parts = vars(totals).items()
        arrays |= {f"totals_{name}": np.asarray(part) for name, part in parts if len(part)}
    return Archive(header, arrays)


def unpack_totals(archive: Archive, classes: int, features: int) -> ClassTotals:
    own = ()
    if archive.field("has_own", bool):
        own = tuple(archive.finite("totals_own", classes, features, features))
    return ClassTotals(
        archive.finite("totals_counts", classes, least=0),
        archive.finite("totals_means", classes, features),
        archive.finite("totals_scatter", features, features),
        own,
    )


def unpack_solution(archive: Archive, classes: int, features: int) -> Solution:
    if not ((heights := archive.array("heights", classes)) < np.inf).all():
        raise ValueError("'heights' holds NaN or infinity")
    if (count := archive.field("n_components", int)) < 0:
        raise ValueError(f"its n_components is {count}")
    found = Discriminants(
        archive.finite("centre", features),
        archive.finite("scalings", features, None),
        archive.finite("shares", None),
        archive.finite("slopes", classes, features),
        heights,
        archive.finite("pull", features),
    )
    stored = archive.field("has_covariance", bool)
    return Solution(
        found,
        archive.finite("means", classes, features),
        archive.finite("priors", classes, least=0),
        archive.finite("covariance", features, features) if stored else None,
        count,
        archive.field("centred", bool),
    )
