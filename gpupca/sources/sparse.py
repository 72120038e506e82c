"""Sparse data, held as CSR."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse

from .matrix import SAMPLE_ROWS, Array, Matrix, device_of, numbered, spread_rows, subtract

# A mean this many deviations from zero is taken off the entries. Only a nearly full column has one.
FAR = 10


@dataclass
class Sparse(Matrix):
    csr: Any = None
    """SciPy's or CuPy's, with each row's entries distinct and in order."""
    starts: Array = None
    """Where each row's entries start, on the host."""

    @classmethod
    def of(cls, X: Any) -> Self:
        """From any format, which is copied only if it is not such a CSR already."""
        on_host = scipy.sparse.issparse(X)
        with device_of(np.empty(0) if on_host else X.data):
            if on_host and X.format in ("csr", "csc"):
                _require_sound(X)
            csr = X.tocsr()
            if not csr.has_canonical_format:
                csr = csr.copy() if csr is X else csr
                csr.sum_duplicates()
        return cls(csr.shape, csr.dtype, copies=True).holding(csr)

    def holding(self, csr: Any) -> Self:
        """With other entries, which stand for the same dtype."""

        def piece(rows: Any, columns: slice) -> Array:
            with device_of(csr.data):
                return csr[rows, columns].toarray()

        device = None if scipy.sparse.issparse(csr) else csr.data.device.id
        fill = csr.nnz / (csr.shape[0] * csr.shape[1])
        starts = csr.indptr if device is None else csr.indptr.get()
        return replace(
            self, shape=csr.shape, piece=piece, device=device, fill=fill, csr=csr, starts=starts
        )

    @cached_property
    def T(self) -> Self:
        """A copy, which work on the samples' side reads a feature at a time."""
        with device_of(self.csr.data):
            return self.holding(self.csr.T.tocsr())

    def runs(self, rows: slice, entries: int, longest: int) -> Iterator[slice]:
        """These rows, in runs of one row or else of at most so many entries and rows."""
        start, starts = rows.start, self.starts
        while start < rows.stop:
            reach = starts.dtype.type(min(int(starts[start]) + entries, int(starts[-1])))
            stop = int(starts.searchsorted(reach, side="right")) - 1
            stop = min(max(stop, start + 1), start + longest, rows.stop)
            yield slice(start, stop)
            start = stop

    def sample(self, weights: Array | None) -> "Sparse":
        with device_of(self.csr.data):
            rows = self.csr[spread_rows(self.shape[0], SAMPLE_ROWS, weights)]
        return self.holding(rows if self.device is None else rows.get())

    def rows(self, some: slice) -> Self:
        with device_of(self.csr.data):
            part = self.holding(self.csr[some])
        return replace(part, first_row=self.first_row + some.start, members=())

    def copy(self) -> Self:
        with device_of(self.csr.data):
            return type(self)(self.shape, self.dtype, copies=True).holding(self.csr.copy())

    def host_data(self) -> Any:
        return self.csr if self.device is None else self.csr.get()

    def origin(self) -> Array | None:
        counts = np.bincount(self.csr.indices[: self.csr.nnz], minlength=self.shape[1])
        full = np.flatnonzero(counts > 0.9 * self.shape[0])
        values = self.csr[:, full].toarray().astype(np.float64)
        typical = np.sort(values, axis=0)[len(values) // 2]
        with np.errstate(all="ignore"):
            far = ((values / typical - 1) ** 2).mean(0) < FAR**-2
        origin = np.zeros(self.shape[1])
        origin[full[far]] = typical[far]
        return origin if far.any() else None

    def less(self, origin: Array) -> Self:
        """Minus a row of floats, which fills in the columns where that is not zero."""
        csr = self.host_data()
        values, columns = csr.data[: csr.nnz].astype(np.float64), csr.indices[: csr.nnz]
        far, at = np.flatnonzero(origin), np.flatnonzero((origin != 0)[columns])
        values[at] = subtract(csr.data[at], origin[columns[at]])
        moved = scipy.sparse.csr_array((values, columns, csr.indptr), self.shape)
        if len(at) < len(far) * self.shape[0]:
            absent = np.ones((self.shape[0], len(far)), bool)
            absent[csr.indptr.searchsorted(at, "right") - 1, far.searchsorted(columns[at])] = False
            rows, which = absent.nonzero()
            moved -= scipy.sparse.csr_array((origin[far[which]], (rows, far[which])), self.shape)
        return replace(self.holding(moved), dtype=np.dtype(self.result_dtype))

    def extents(self, factors: Array | None) -> Array:
        """Each column's largest size, once each row is multiplied by its factor."""
        csr, extents = self.host_data(), np.zeros(self.shape[1])
        sizes = np.abs(csr.data[: csr.nnz].astype(np.float64))
        if factors is not None:
            sizes *= factors.repeat(np.diff(csr.indptr))
        np.fmax.at(extents, csr.indices[: csr.nnz], sizes)
        return extents

    def cleared(self, weights: Array) -> Self:
        """Without any NaN or infinity in the rows that have no weight."""
        if weights.all() or np.isfinite(self.largest()):
            return self
        csr = self.host_data().copy()
        csr.data[np.repeat(weights == 0, np.diff(csr.indptr))] = 0
        return self.holding(csr)

    def largest(self) -> float:
        with device_of(self.csr.data):
            return float(np.abs(self.csr.data).max()) if self.csr.nnz else 0

    def require_finite(self, weights: Array | None = None) -> None:
        for member, _, own in numbered(self.members, weights):
            member.require_finite(own)
        csr = (self if weights is None else self.cleared(weights)).host_data()
        bad = ~np.isfinite(csr.data[: csr.nnz])
        if bad.any():
            at = int(bad.argmax())
            row = int(csr.indptr.searchsorted(at, side="right")) - 1
            self.reject(csr.data[at], row, int(csr.indices[at]))


def _require_sound(X: Any) -> None:
    """SciPy takes index arrays on trust, and so do the kernels."""
    starts, side = X.indptr, X.shape[X.format == "csr"]
    if (
        starts[0]
        or (starts[1:] < starts[:-1]).any()
        or starts[-1] > min(X.data.size, X.indices.size)
    ):
        raise ValueError("X is a damaged sparse matrix: its indptr must rise from 0 to its length.")
    indices = X.indices[: starts[-1]]
    if indices.view(f"u{indices.itemsize}").max(initial=0) >= side:
        raise ValueError(
            f"X is a damaged sparse matrix: its indices run from {indices.min()} to "
            f"{indices.max()}, but must be from 0 to {side - 1}."
        )
