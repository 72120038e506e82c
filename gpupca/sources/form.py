"""How a caller's array differs from a plain table, so that results can go back alike."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

Shape = tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Form:
    samples: Shape
    """The lengths of every axis but the features'. Rows run through them in order."""
    axis: int
    """The features' axis, counting from 0."""
    given: Any = field(default=None, repr=False, compare=False)
    """The caller's own array, if it was a tensor or came by DLPack."""

    @classmethod
    def of(cls, shape: Shape, feature_axis: int | None, given: Any = None) -> Self:
        """Raises unless the shape and the caller's `feature_axis` make a table."""
        if feature_axis is None:
            require_table(shape)
            return cls(shape[:1], 1, given)
        if not -len(shape) <= feature_axis < len(shape):
            raise ValueError(
                f"feature_axis={feature_axis} is out of range for X, whose shape is {shape}."
            )
        axis = int(feature_axis) % len(shape)
        samples = shape[:axis] + shape[axis + 1 :]
        require_table((math.prod(samples), shape[axis]))
        return cls(samples, axis, given)

    @classmethod
    def chained(cls, forms: Sequence[Self | None]) -> Self | None:
        """Of batches one after another, if they differ only in their length."""
        known = [form for form in forms if form is not None and form.samples]
        if len(known) < len(forms) or len({(form.samples[1:], form.axis) for form in known}) > 1:
            return None
        first = known[0]
        return cls((sum(form.samples[0] for form in known), *first.samples[1:]), first.axis)

    @property
    def item_rows(self) -> int:
        """The rows in one step along the first sample axis, such as an image's pixels."""
        return math.prod(self.samples[1:])

    @property
    def is_table(self) -> bool:
        return len(self.samples) == self.axis == 1

    def shaped(self, result: Any) -> Any:
        """A result for some whole items' rows, with the caller's axes."""
        if self.is_table:
            return result
        if not self.samples:
            return result.reshape(result.shape[1:])
        items = len(result) // self.item_rows
        array = result.reshape(items, *self.samples[1:], *result.shape[1:])
        return array if result.ndim == 1 else np.moveaxis(array, -1, self.axis)

    def index(self, row: int, column: int) -> Shape:
        """Where a cell of the table is in the caller's array."""
        place = [int(at) for at in np.unravel_index(row, self.samples)]
        return (*place[: self.axis], column, *place[self.axis :])


def require_table(shape: Shape) -> None:
    if len(shape) != 2:
        advice = (
            "X.reshape(len(X), -1) makes each X[i] a sample. Or set feature_axis, such as -1 for "
            "(B, T, D) tokens or 1 for (N, C, H, W) maps, and all other axes are samples"
            if len(shape) > 2
            else "X.reshape(-1, 1) is a single feature, and X.reshape(1, -1) a single sample"
        )
        raise ValueError(
            f"Expected 2D array, got {len(shape)}D array of shape {shape}. Reshape your data to "
            f"samples by features: {advice}."
        )
    if 0 in shape:
        raise ValueError(
            f"X is empty: it has 0 {'feature' if shape[0] else 'sample'}(s) (shape={shape}) while "
            "a minimum of 1 is required. Check the step that selected its rows and columns."
        )


def require_features_last(shape: Shape, feature_axis: int | None, kind: str) -> None:
    """For data that can only be a table."""
    require_table(shape)
    if feature_axis is not None and not Form.of(shape, feature_axis).is_table:
        raise ValueError(
            f"feature_axis={feature_axis} needs a dense array, but X is {kind}, whose features are "
            "its columns. Transpose it, or leave feature_axis out."
        )
