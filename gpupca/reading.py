"""Passes over some data, counted and shown."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from . import passes
from .accuracy import Floats
from .backends.base import Backend, Moments
from .progress import Bar
from .sources.view import View, gains_for


@dataclass
class Reading:
    backend: Backend
    rough: View
    weights: Floats | None
    bar: Bar
    passes: int = field(default=0, init=False)

    def read[T, *Arguments](
        self, a_pass: Callable[[Backend, View, *Arguments], T], view: View, *arguments: *Arguments
    ) -> T:
        self.passes += 1
        self.bar.start(f"pass {self.passes}", view.matrix.shape[0])
        return passes.fold(self.backend, a_pass, view, arguments, self.bar.advance)

    def read_rough[T](
        self, a_pass: Callable[[View], T], moments_of: Callable[[T], Moments], cheap: bool
    ) -> T:
        """A pass that measures the rough view. `cheap` arithmetic may leave that infinite."""
        for last in (False, True):
            result = a_pass(self.rough)
            moments = moments_of(result)
            faint = (moments.stirs > 0) & (moments.squares < (1e-25 if cheap else 1e-250))
            if np.isfinite(moments.squares.sum()) and (last or not faint.any()):
                return result
            if not last:  # The sampled rows misled, so judge the columns' sizes by every row.
                self.rough.matrix.require_finite(self.weights)
                self.passes += 1
                self.rough = replace(
                    self.rough, gain=gains_for(self.read(passes.extents, self.rough))
                )
        if cheap:
            return result
        column = np.nan_to_num(moments.squares, nan=np.inf).argmax()
        raise ValueError(f"Column {column} of X spans more than float64 can hold. Rescale it.")
