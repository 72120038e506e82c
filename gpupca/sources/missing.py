"""Drop the rows that have missing values, or fill those in."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse

from ..accuracy import Floats
from .inputs import as_matrix
from .matrix import Matrix, name_column, numbered
from .parts import Parts

BLOCK_ENTRIES = 2**22


def without_gaps(
    parts: Parts, drop: bool, fill: Floats | None
) -> tuple[Parts, Floats | None, str | None]:
    """The mended rows, which of the old ones they are if not all, and a note of what was done."""
    rows, columns = parts.shape
    kept, gaps, sums = np.ones(rows, bool), np.zeros(columns, int), np.zeros(columns)
    for block, _, own in numbered(parts.blocks(max(1, BLOCK_ENTRIES // columns)), kept):
        assert own is not None
        data = block.host_data()
        down, across = _gaps(data)
        own[down] = False
        gaps += np.bincount(across, minlength=columns)
        data = _filled(data, np.zeros(columns)) if len(down) else data
        _like(block, data).require_finite()
        sums += 0 if drop else np.ravel(data.sum(0, dtype=np.float64))
    if not gaps.any():
        return parts, None, None
    if (drop and not kept.any()) or (not drop and fill is None and gaps.max() == rows):
        worst = name_column(int(gaps.argmax()), parts.names)
        raise ValueError(
            f"Every row has a missing value; {worst} lacks {gaps.max():,} of {rows:,}."
        )
    means = sums / np.maximum(rows - gaps, 1) if fill is None or len(fill) != columns else fill

    def read(length: int) -> Iterator[Matrix]:
        for block, _, own in numbered(parts.blocks(length), kept):
            assert own is not None
            if own.all():
                yield block
            elif own.any() or not drop:
                yield _like(
                    block, block.host_data()[own] if drop else _filled(block.host_data(), means)
                )

    if not drop:
        return (
            replace(parts, read=read),
            None,
            f"Filled in {gaps.sum():,} missing value(s) with means.",
        )
    note = f"Dropped {rows - kept.sum():,} of {rows:,} rows for missing values."
    return replace(parts, shape=(int(kept.sum()), columns), read=read), kept, note


def _gaps(data: Any) -> tuple[Floats, Floats]:
    if not scipy.sparse.issparse(data):
        down, across = np.isnan(data).nonzero()
        return down, across
    at = np.flatnonzero(np.isnan(data.data))
    return data.indptr.searchsorted(at, "right") - 1, data.indices[at]


def _filled(data: Any, values: Floats) -> Any:
    down, across = _gaps(data)
    data = data.copy()
    data[down, across] = values[across]
    return data


def _like(block: Matrix, data: Any) -> Matrix:
    return replace(as_matrix(data), names=block.names, label=block.label, first_row=block.first_row)
