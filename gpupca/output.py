"""A result with a row for each row of the input, kept where the input is."""

import numpy as np

from . import memory
from .accuracy import SMALL, Float
from .backends.base import Backend
from .sources.matrix import Array, Matrix


class Output:
    """Filled in by runs of rows, each checked on its way in."""

    def __init__(self, backend: Backend, X: Matrix, width: int) -> None:
        self.backend, self.X = backend, X
        rows, on_host = X.shape[0], X.device is None
        if rows * width > SMALL:
            memory.require(
                rows * width * np.dtype(X.result_dtype).itemsize,
                memory.host_bytes() if on_host else backend.memory_bytes(),
                f"A result of {rows:,} × {width:,}",
                "Pass fewer rows at a time.",
            )
        self.array = (np if on_host else backend.xp).empty((rows, width), X.result_dtype)

    def direct(self, dtype: Float) -> Array | None:
        """The result itself, if the backend can write products of this dtype into it."""
        on_backend = isinstance(self.array, self.backend.xp.ndarray)
        return self.array if on_backend and self.array.dtype == dtype else None

    def put(self, rows: slice, block: Array, check: bool = True) -> None:
        block = block.astype(self.array.dtype, copy=False)
        if check:
            self.require_finite(block)
        self.array[rows] = self.backend.download(block) if self.X.device is None else block

    def require_finite(self, block: Array) -> None:
        """A NaN or infinity in X reaches the result, which is the smaller thing to check."""
        if not self.backend.xp.isfinite(block).all():
            self.X.require_finite()
            raise ValueError(
                f"X is finite, but the result overflows {self.array.dtype}. Check that X is in the "
                "units that the model was fitted on."
            )
