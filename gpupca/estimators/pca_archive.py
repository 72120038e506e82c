"""What a PCA adds to its file: its results, and any stream that it can carry on from."""

from contextlib import suppress
from dataclasses import asdict
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from ..accuracy import Floats
from ..archive import Archive
from ..model import Digits
from ..report import Report
from ..sources.inputs import as_matrix
from ..sources.weights import as_weights, total_weight
from ..stream import Stream
from ..totals import Totals
from .incremental import IncrementalPCA
from .parameters import require_valid, settings_of
from .pca import PCA

_PER_COMPONENT = ("explained_variance", "explained_variance_ratio", "singular_values")


def pack(pca: PCA) -> Archive:
    require_valid(pca)
    with suppress(NotFittedError):  # A stream that is too short to solve can still carry on.
        pca._catch_up()
    is_solved, (stream, arrays) = "components_" in vars(pca), _pack_stream(pca._lasting_stream())
    header = {
        "n_samples": float(pca.n_samples_),
        "report": asdict(pca.report_) if is_solved else None,
        "scaled": is_solved and pca.scale_ is not None,
        **stream,
    }
    return Archive(header, arrays | (_pack_results(pca) if is_solved else {}))


def unpack(pca: PCA, archive: Archive) -> None:
    require_valid(pca)
    features = pca.n_features_in_
    samples, report = (
        archive.field("n_samples", float, int),
        archive.field("report", dict, type(None)),
    )
    if not (0 if report is None else 1) <= samples < 1e100:
        raise ValueError(f"its n_samples is {samples}")
    pca._count(samples)
    if stream := _unpack_stream(archive, features, samples):
        pca._stream = stream
    if report is not None:
        pca.__dict__.update(_unpack_results(archive, pca), report_=Report(**report))
    elif stream:
        pca._unsolved = settings_of(clone(pca))  # It draws from a random generator.
    else:
        raise ValueError("it has neither components nor a stream")


def _pack_results(pca: PCA) -> dict[str, Any]:
    names = ["components", "mean", "noise_variance", *_PER_COMPONENT]
    names += ["var"] * isinstance(pca, IncrementalPCA)
    model = pca._model()
    arrays = {name: np.asarray(getattr(pca, f"{name}_")) for name in names}
    arrays["scale"] = np.ones(pca.n_features_in_) if model.scale is None else model.scale
    arrays["mean_rest"], arrays["cancellation"] = (
        model.digits.mean,
        np.array(model.digits.cancellation),
    )
    if model.axes.dtype == np.float32:
        lost = model.lost_digits
        arrays["components_rest"] = np.zeros_like(model.axes) if lost is None else lost
    return arrays


def _unpack_results(archive: Archive, pca: PCA) -> dict[str, Any]:
    features = pca.n_features_in_
    axes, mean = archive.finite("components", None, features), archive.finite("mean", features)
    count, single = len(axes), axes.dtype == np.float32
    if axes.dtype not in (np.float32, np.float64) or count > features:
        raise ValueError(f"'components' is {axes.dtype} of shape {axes.shape}")
    scale, scaled = archive.finite("scale", features, least=5e-324), archive.field("scaled", bool)
    if not scaled and (scale != 1).any():
        raise ValueError("it is not scaled, but 'scale' is not all ones")
    digits = Digits(
        archive.finite("mean_rest", features),
        archive.finite("components_rest", count, features) if single else None,
        float(archive.finite("cancellation", least=1)),
    )
    found: dict[str, Any] = {
        f"{name}_": archive.finite(name, count, least=0) for name in _PER_COMPONENT
    }
    if isinstance(pca, IncrementalPCA):
        found["var_"] = archive.array("var", features)
    return found | {
        "components_": axes,
        "mean_": mean,
        "scale_": scale if scaled else None,
        "noise_variance_": float(archive.finite("noise_variance", least=0)),
        "n_components_": count,
        "_digits": digits,
    }


def _pack_stream(stream: Stream | None) -> tuple[dict[str, Any], dict[str, Floats]]:
    """What it adds to the header, and its arrays."""
    if stream is None:
        return {"stream": None}, {}
    totals, (rows, weights) = stream.at_rest()
    header: dict[str, Any] = {"stream": "rows", "single": stream.single}
    if totals is not None:
        header |= {"stream": "moments", "n_rows": int(totals.rows)}
        arrays = {"mean": totals.mean, "mean_rest": totals.rest, "units": totals.units}
        arrays["scatter"] = np.triu(totals.scatter)
    elif scipy.sparse.issparse(rows):
        header["stream"] = "sparse rows"
        arrays = {"data": rows.data, "indices": rows.indices, "indptr": rows.indptr}
    else:  # An .npz cannot hold bfloat16.
        arrays = {"rows": rows.astype(np.float32) if rows.dtype.name == "bfloat16" else rows}
    if totals is None:
        arrays["weights"] = np.ones(rows.shape[0]) if weights is None else weights
    return header, {f"stream_{name}": array for name, array in arrays.items()}


def _unpack_stream(archive: Archive, features: int, samples: float) -> Stream | None:
    if (kind := archive.field("stream", str, type(None))) is None:
        return None
    single = archive.field("single", bool)
    if kind == "moments":
        mean, rest, units = (
            archive.finite(f"stream_{name}", features) for name in ("mean", "mean_rest", "units")
        )
        scatter, count = (
            archive.finite("stream_scatter", features, features),
            archive.field("n_rows", int),
        )
        if (
            count < 1
            or not samples
            or (units < 0).any()
            or (scatter.diagonal()[units > 0] < 0).any()
        ):
            raise ValueError("its stream has moments, but no rows or a negative variance")
        if any(array.dtype != np.float64 for array in (mean, rest, units, scatter)):
            raise ValueError("its stream's moments are not float64")
        return Stream(features, single, samples, Totals(samples, count, mean, rest, scatter, units))
    given = archive.finite("stream_weights", None, least=0)
    if kind == "rows":
        rows = archive.array("stream_rows", len(given), features, kinds="biuf")
    elif kind == "sparse rows":
        parts = [
            archive.array(f"stream_{name}", None, kinds="iu") for name in ("indices", "indptr")
        ]
        data = archive.array("stream_data", None, kinds="biuf")
        rows = scipy.sparse.csr_array((data, *parts), (len(given), features))
    else:
        raise ValueError(f"its stream is of an unknown kind, {kind!r}")
    weights = None if (given == 1).all() else as_weights(given, given.shape)
    if not np.isclose(total_weight(weights, len(given)), samples):
        raise ValueError(f"its stream's weights do not add up to its n_samples, {samples}")
    if not samples:
        return Stream(features)
    (matrix := as_matrix(rows)).require_finite(weights)
    return Stream(features, single, samples, None, ((matrix, weights),), matrix.nbytes)
