"""A classifier's labels: checked, numbered, and written to a file."""

from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import column_or_1d

from ..accuracy import Floats
from ..archive import Archive
from ..sources.inputs import as_host


def as_labels(y: Any, rows: int | None) -> Floats:
    """One on the host for each of so many rows."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    labels = column_or_1d(as_host(y), warn=True)
    if rows not in (None, len(labels)):
        raise ValueError(f"X has {rows} rows, but y has {len(labels)}. Pass one label a row.")
    if labels.dtype.kind in "fO":
        known = np.isfinite if labels.dtype.kind == "f" else np.vectorize(_is_label, [bool])
        if not (good := known(labels)).all():
            raise ValueError(
                f"y contains {labels[good.argmin()]} at row {good.argmin()}, counting from 0, "
                "where a class is needed. Drop rows whose label is NaN or otherwise missing."
            )
    return labels


def classes_of(labels: Floats) -> Floats:
    """Sorted."""
    try:
        classes = np.unique(labels)
    except TypeError:
        raise ValueError(
            "y mixes text and numbers. Make the labels all one or the other."
        ) from None
    check_classification_targets(classes[:1] if classes.dtype.kind in "biuU" else classes.repeat(3))
    return classes


def merged(first: Floats, second: Floats) -> Floats:
    unique_labels(first, second)  # It refuses to mix text and numbers.
    return np.union1d(first, second)


def places_in(classes: Floats, labels: Floats) -> Floats:
    places = classes.searchsorted(labels).clip(max=len(classes) - 1)
    if (odd := classes[places] != labels).any():
        raise ValueError(
            f"y contains {labels[odd].tolist()[0]!r} at row {odd.argmax()}, counting from 0, which "
            "is not among `classes`. Add it, or leave `classes` out."
        )
    return places


def pack_classes(classes: Floats) -> dict[str, Any]:
    if classes.dtype.kind not in "biufUO":
        raise ValueError(f"Labels of dtype {classes.dtype} cannot be saved. Use text or numbers.")
    return {"classes": classes.tolist(), "classes_dtype": classes.dtype.str}


def unpack_classes(archive: Archive) -> Floats:
    classes = np.array(archive.field("classes", list), archive.field("classes_dtype", str))
    if classes.ndim != 1 or not np.array_equal(classes, np.unique(classes)):
        raise ValueError("its classes are not distinct and in order")
    return classes


def _is_label(value: Any) -> bool:
    return isinstance(value, str | int | np.integer | np.bool_) or (
        isinstance(value, float) and value == value
    )
