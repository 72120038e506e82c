"""A result with a row for each row of the input, kept where the input is."""

from functools import reduce
from operator import and_

import numpy as np

from . import memory
from .accuracy import SMALL, Float
from .backends.base import Backend
from .sources.matrix import Array, Matrix


class Output:
    """Filled in by runs of rows, which are checked all together so that a GPU never waits."""

    def __init__(self, backend: Backend, X: Matrix, width: int, dtype: Float | None = None) -> None:
        self.backend, self.X = backend, X
        self.verdicts: list[Array] = []
        rows, on_host = X.shape[0], X.device is None
        if rows * width > SMALL:
            available = memory.host_bytes() if on_host else backend.memory_bytes()
            memory.require_result(rows, width, X.result_dtype, available)
        self.array = (np if on_host else backend.xp).empty((rows, width), X.result_dtype)
        on_backend = isinstance(self.array, backend.xp.ndarray)
        self.direct = self.array if on_backend and X.result_dtype is dtype else None
        """The result itself, if the backend can write its products, of `dtype`, into it."""

    def put(self, rows: slice, block: Array, witness: Array | None = None) -> None:
        """Set some rows. They must be finite or, if there is a `witness`, it must."""
        block = block.astype(self.array.dtype, copy=False)
        self.verdicts.append(self.backend.xp.isfinite(block if witness is None else witness).all())
        if self.X.device is None:
            self.array[rows] = self.backend.download(block)
        elif self.direct is None:
            self.array[rows] = block

    def result(self) -> Array:
        """A NaN or infinity in X reaches the result, so looking there spares a pass over X."""
        if not reduce(and_, self.verdicts):
            self.X.require_finite()
            raise ValueError(
                f"X is finite, but the result overflows {self.array.dtype}. Check that X is in the "
                "units that the model was fitted on."
            )
        return self.array
