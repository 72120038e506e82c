"""The centred kernel matrix of some points, known by its products."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ..accuracy import Floats
from ..backends.base import Job
from ..sources.matrix import Array, spans
from .points import dealt, tile_side
from .similarity import Similarities

# The share of memory that kept tiles may take.
KEPT_SHARE = 1 / 3


class KernelMatrix:
    """Tiles of the upper triangle. Those that fit are kept, and the rest are made each time."""

    def __init__(self, similarities: Similarities, points: Floats) -> None:
        self.similarities, self.points, self.backend = similarities, points, similarities.backend
        self.size, self.side = len(points), tile_side(self.backend)
        room = min(KEPT_SHARE * self.backend.memory_bytes(), 1e18)
        at_hand = similarities.kernel.name == "precomputed" and self.backend.xp is np
        self.kept_from = self.size - (0 if at_hand else math.isqrt(int(room / 4)) - self.side)
        self.kept: dict[tuple[int, int], Array] = {}

    def times(self, vectors: Array) -> Array:
        """VK, before centring."""
        shares = dealt(self.backend, list(spans(0, self.size, self.side)), self.size**2)
        totals = [self.backend.xp.zeros(vectors.shape) for _ in shares]

        def job(share: Sequence[slice], total: Array) -> Job:
            for rows in share:
                for columns, tile in self._tiles(rows):
                    total[:, columns] += vectors[:, rows] @ tile
                    if columns != rows:
                        total[:, rows] += vectors[:, columns] @ tile.T
                    yield

        self.backend.run(list(map(job, shares, totals)))
        return sum(totals)

    def centred_times(self, vectors: Array) -> Array:
        images = self.times(vectors - vectors.mean(1)[:, None])
        return images - images.mean(1)[:, None]

    def _tiles(self, rows: slice) -> Iterator[tuple[slice, Array]]:
        left = None
        for columns in spans(rows.start, self.size, self.side):
            if (tile := self.kept.get((rows.start, columns.start))) is None:
                left = self.similarities.left(self.points[rows]) if left is None else left
                tile = self.similarities.tile(left, columns)
                tile = (tile + tile.T) / 2 if columns == rows else tile
                if rows.start >= self.kept_from:
                    self.kept[rows.start, columns.start] = tile
            yield columns, tile
