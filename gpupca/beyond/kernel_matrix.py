"""The centred kernel matrix of some points, known by its products."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ..accuracy import Float, Floats
from ..backends.base import Job
from ..sources.matrix import Array, spans
from .points import dealt, tile_shape
from .similarity import Similarities

# The share of memory that kept tiles may take.
KEPT_SHARE = 1 / 3


class KernelMatrix:
    """K = U + Uᵀ + level, by tiles of U. Those that fit are kept, and the rest are made each time.

    Tiles are computed in float64, and then multiplied in `dtype`.
    """

    def __init__(self, similarities: Similarities, dtype: Float) -> None:
        self.similarities, self.backend, points = (
            similarities,
            similarities.backend,
            similarities.points,
        )
        self.size, (self.height, self.width) = len(points), tile_shape(self.backend)
        room, self.dtype = KEPT_SHARE * self.backend.memory_bytes(), dtype
        self.kept_from = self.size + self.height - math.sqrt(2 * room / np.dtype(dtype).itemsize)
        self.kept: dict[int, list[tuple[slice, Array]]] = {}
        sample = similarities.left(points[:: max(1, self.size // 64)])
        self.level = float(similarities.tile(sample, slice(0, self.width)).mean())

    def measure(self) -> tuple[Floats, float]:
        """The columns' means, and the Frobenius norm of what `dtype` has to round."""
        squares: list[Array] = []

        def look(tile: Array) -> None:
            squares.append(self.backend.xp.einsum("ij,ij->", tile, tile))

        means = self._times(self.backend.xp.ones((1, self.size)) / self.size, look)[0]
        return self.backend.download(means) + self.level, math.sqrt(4 * float(sum(squares)))

    def centred_times(self, vectors: Array) -> Array:
        images = self._times(vectors - vectors.mean(1)[:, None], lambda _: None)
        return images - images.mean(1)[:, None]

    def _times(self, vectors: Array, look: Callable[[Array], object]) -> Array:
        shares = dealt(self.backend, list(spans(0, self.size, self.height)), self.size**2)
        totals = [self.backend.xp.zeros(vectors.shape) for _ in shares]
        vectors = vectors.astype(self.dtype)

        def job(share: Sequence[slice], total: Array) -> Job:
            for rows in share:
                for columns, tile in self.kept.get(rows.start) or self._made(rows):
                    total[:, columns] += vectors[:, rows] @ tile
                    total[:, rows] += vectors[:, columns] @ tile.T
                    look(tile)
                    yield

        self.backend.run(list(map(job, shares, totals)))
        return sum(totals)

    def _made(self, rows: slice) -> Iterator[tuple[slice, Array]]:
        xp, height, keeps = self.backend.xp, rows.stop - rows.start, rows.start >= self.kept_from
        # One large array gets large pages, which are far quicker to fill.
        store = xp.empty(height * (self.size - rows.start if keeps else self.width), self.dtype)
        left, kept = self.similarities.left(self.similarities.points[rows]), []
        for columns in (rows, *spans(rows.stop, self.size, self.width)):
            exact = self.similarities.tile(left, columns)
            start = keeps * height * (columns.start - rows.start)
            tile = store[start : start + exact.size].reshape(exact.shape)
            xp.subtract(exact, self.level, out=tile)
            if columns == rows:
                tile *= 0.5
            kept.append((columns, tile))
            yield columns, tile
        if keeps:
            self.kept[rows.start] = kept
