"""The batches seen so far. A stream is never changed, so a failed step loses nothing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from . import backends, memory
from .accuracy import SMALL, Floats
from .backends import Backend
from .fit import choose_backend, fit, fit_totals
from .problem import Settings
from .progress import Bar
from .result import Fit, require_in_range
from .sources.inputs import as_matrix
from .sources.matrix import Matrix
from .sources.parts import joined
from .sources.weights import require_usable, total_weight
from .totals import Totals

# Copies of small batches wait until there are this many bytes, or as many as a scatter matrix has.
HOST_WAIT, CARD_WAIT = 2**25, 2**27
# This many waiting batches are made into one, so that the next does not take ever longer to add.
MOST_LOOSE = 256
# The totals, their successor, one batch's share of that, and the waiting rows.
MATRICES_HELD = 4

Batch = tuple[Matrix, Floats | None]


@dataclass(frozen=True)
class Stream:
    features: int
    single: bool = True
    """Whether every batch had at most float32's precision."""
    samples: float = 0
    totals: Totals | None = None
    waiting: tuple[Batch, ...] = ()
    """Rows that are not in the totals yet."""
    waiting_bytes: float = 0
    device: int | None = None
    """The card that held the last batch."""
    loose: int = 0
    """How many of the last waiting batches are as they came."""
    incidental: bool = False
    """Whether it comes from a plain fit, whose caller may never carry on."""

    @classmethod
    def holding(
        cls, matrix: Matrix, weights: Floats | None, samples: float, settings: Settings
    ) -> Self:
        """Of a little data that is known to be sound."""
        if matrix.is_remote and matrix.shape[0] >= matrix.shape[1]:
            return cls(matrix.shape[1]).plus(matrix, weights, replace(settings, progress=False))
        batch = _copied(matrix, weights)
        if matrix.device is not None:  # Another stream may overwrite the data, so await the copy.
            batch[0].largest()
        return cls(
            matrix.shape[1],
            single=matrix.result_dtype is np.float32,
            samples=samples,
            waiting=(batch,),
            waiting_bytes=matrix.nbytes,
            device=matrix.device,
            incidental=True,
        )

    @property
    def has_room(self) -> bool:
        return self._most_bytes <= memory.host_bytes()

    @property
    def keeps_rows(self) -> bool:
        """Whether its rows are fewer than its columns, and so smaller than their totals."""
        return (
            self.totals is None and sum(rows.shape[0] for rows, _ in self.waiting) < self.features
        )

    def require_room(self) -> None:
        memory.require(
            self._most_bytes,
            memory.host_bytes(),
            f"A stream of {self.features:,} columns, which is read once into a scatter matrix,",
            "Give fit data that it can read again: an array, a memmap, a list of batches, "
            "gpupca.read(...) or a Dask array, with a small n_components.",
        )

    def plus(self, matrix: Matrix, weights: Floats | None, settings: Settings) -> Self:
        """With one more batch. Raises if anything is wrong with that."""
        self.require_room()
        samples = total_weight(weights, matrix.shape[0])
        require_usable(self.samples + samples, whole=False)
        backend = choose_backend(matrix, settings)[0]
        if not samples:
            return self
        single = self.single and matrix.result_dtype is np.float32
        grown = replace(
            self,
            single=single,
            samples=self.samples + samples,
            device=matrix.device,
            incidental=False,
        )
        most = max(HOST_WAIT if matrix.device is None else CARD_WAIT, 8 * self.features**2)
        if matrix.nbytes < most / 2 and not matrix.is_remote:
            batch = _copied(matrix, weights)
            largest = batch[0].largest()
            if not math.isfinite(largest):
                matrix.require_finite(weights)
            # Only sizes that could not upset the totals may wait, or a later batch would be blamed.
            if not largest > math.sqrt(np.finfo(matrix.result_dtype).max) / 4:
                grown = grown._queued(batch)
                return grown.folded(backend) if grown.waiting_bytes >= most else grown
        grown = grown.folded(backend)._adding(backend, matrix, weights, settings.progress)
        assert grown.totals is not None
        if not settings.scale:
            deviation = grown.totals.norms.max() / math.sqrt(max(grown.samples, 1))
            require_in_range(max(deviation, 1), np.float32 if single else np.float64)
        return grown

    def merged(self, other: Self, settings: Settings) -> Self:
        self.require_room()
        require_usable(self.samples + other.samples, whole=False)
        both = replace(
            self,
            single=self.single and other.single,
            samples=self.samples + other.samples,
            totals=_sum(self.totals, other.totals),
            waiting=self.waiting + other.waiting,
            waiting_bytes=self.waiting_bytes + other.waiting_bytes,
            loose=0,
            incidental=False,
        )
        crowded = both.waiting_bytes > max(HOST_WAIT, 8 * self.features**2)
        return both.folded(both._backend(settings)) if crowded else both

    def folded(self, backend: Backend) -> Self:
        """With no rows waiting."""
        if not self.waiting:
            return self
        emptied = replace(self, waiting=(), waiting_bytes=0, loose=0)
        return emptied._adding(backend, *_together(self.waiting), shown=False)

    def solved(self, settings: Settings) -> tuple[Self, Fit]:
        """The same stream, perhaps folded, and its fit."""
        if self.samples <= 1 + 1e-9:
            raise ValueError(
                f"PCA needs at least two samples to measure variance, but has been given "
                f"{self.samples:g} sample so far. Pass more rows or, since weights count "
                "repetitions, weights that are further from zero."
            )
        backend, rows = self._backend(settings), sum(matrix.shape[0] for matrix, _ in self.waiting)
        if self.keeps_rows or (self.totals is None and rows * self.features <= SMALL):
            matrix, weights = _together(self.waiting)
            if backend is backends.CPU and settings.backend != "auto":  # The card may be gone.
                settings = replace(settings, backend="cpu")
            return self, fit(matrix, weights, replace(settings, progress=False))
        whole = self.folded(backend)
        assert whole.totals is not None
        return whole, fit_totals(backend, whole.totals, self.single, settings)

    def at_rest(self) -> tuple[Totals | None, tuple[Any, Floats | None]]:
        """On the host, whichever is smaller: its totals, or its rows and their weights."""
        if not (self.keeps_rows and self.waiting):
            return self.folded(backends.CPU).totals, (np.zeros((0, self.features)), None)
        matrix, weights = _together(self.waiting)
        return None, (matrix.host_data(), weights)

    def __getstate__(self) -> dict[str, Any]:
        totals, batch = self.at_rest()
        return {
            "features": self.features,
            "single": self.single,
            "samples": self.samples,
            "totals": totals and vars(totals),
            "waiting": [batch] if batch[0].shape[0] else [],
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        waiting = tuple((as_matrix(rows), weights) for rows, weights in state["waiting"])
        totals = state["totals"] and Totals(**state["totals"])
        size = sum(matrix.nbytes for matrix, _ in waiting)
        vars(self).update(state, totals=totals, waiting=waiting, waiting_bytes=size, device=None)

    @property
    def _most_bytes(self) -> int:
        return MATRICES_HELD * 8 * self.features**2

    def _queued(self, batch: Batch) -> Self:
        waiting, loose = (*self.waiting, batch), self.loose + 1
        if loose == MOST_LOOSE:
            waiting, loose = (*waiting[:-loose], _copied(*_together(waiting[-loose:]))), 0
        return replace(
            self, waiting=waiting, waiting_bytes=self.waiting_bytes + batch[0].nbytes, loose=loose
        )

    def _adding(
        self, backend: Backend, matrix: Matrix, weights: Floats | None, shown: bool
    ) -> Self:
        with Bar(shown) as bar:
            new = backend.perform(partial(Totals.of, backend, matrix, weights, bar))
        return replace(self, totals=_sum(self.totals, new))

    def _backend(self, settings: Settings) -> Backend:
        return backends.choose_for_rows(
            settings.backend, None if settings.backend != "auto" else self.device
        )


def _together(batches: Sequence[Batch]) -> Batch:
    matrix = joined([matrix for matrix, _ in batches])
    if all(weights is None for _, weights in batches):
        return matrix, None
    each = [np.ones(rows.shape[0]) if own is None else own for rows, own in batches]
    return matrix, np.concatenate(each)


def _copied(matrix: Matrix, weights: Floats | None) -> Batch:
    """The caller may fill the same buffer with the next batch."""
    return matrix.copy(), None if weights is None else weights.copy()


def _sum(first: Totals | None, second: Totals | None) -> Totals | None:
    if first is None or second is None:
        return first or second
    return backends.CPU.perform(lambda: first + second)
