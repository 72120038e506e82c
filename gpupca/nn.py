"""A model as a torch module."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, float32, float64
from torch.nn.functional import linear

from . import memory
from .accuracy import Floats
from .model import Model, inverse


class Projection(torch.nn.Module):
    """A fitted PCA's `transform`, and its `inverse`. Made by `PCA.to_torch`.

    Each buffer is float32, and its `_rest` has the digits that float64 adds. A cast changes only
    the result's dtype, since a mean or weights in half precision would ruin the scores.
    """

    _buffers: dict[str, Any]

    def __init__(self, model: Model, feature_axis: int | None, factored: bool = False) -> None:
        super().__init__()
        self.in_features, self.out_features = len(model.mean), model.width
        self.feature_axis = -1 if feature_axis is None else int(feature_axis)
        self.result_dtype = float32
        for name, (value, rest) in _buffers_of(model, factored).items():
            self.register_buffer(name, torch.tensor(value))
            self.register_buffer(f"{name}_rest", torch.tensor(rest))

    def forward(self, x: Tensor) -> Tensor:
        return self._run(self._project, x, self.in_features)

    def inverse(self, scores: Tensor) -> Tensor:
        """What `inverse_transform` gives."""
        return self._run(self._restore, scores, self.out_features)

    def extra_repr(self) -> str:
        return f"{self.in_features} -> {self.out_features}, feature_axis={self.feature_axis}"

    def _project(self, x: Tensor, get: Callable[[str], Tensor]) -> Tensor:
        scores = linear(x - self._buffers["mean"], get("weight"), get("bias"))
        return scores @ get("axes") if "axes" in self._buffers else scores

    def _restore(self, scores: Tensor, get: Callable[[str], Tensor]) -> Tensor:
        scores = linear(scores, get("axes")) if "axes" in self._buffers else scores
        return linear(scores, get("inverse_weight"), get("mean"))

    def _run(self, work: Callable[..., Tensor], x: Tensor, features: int) -> Tensor:
        if (device := "cpu" if x.is_cpu else x.device.type) != "meta" and torch.is_autocast_enabled(
            device
        ):
            with torch.autocast(device, enabled=False):
                return self._run(work, x, features)
        axis, given, wanted = self.feature_axis, x.dtype, self.result_dtype
        if not torch.jit.is_tracing() and x.shape[axis] != features:
            raise ValueError(
                f"The input has shape {tuple(x.shape)}, but this module takes {features} features "
                f"along axis {axis}."
            )
        x = x if axis == -1 else x.movedim(axis, -1)
        if given is float64 or wanted is float64:
            result = work(x.to(float64), self._in_float64)
        else:
            result = work(x if given is float32 else x.to(float32), self._in_float32)
        result = result if axis == -1 else result.movedim(-1, axis)
        return result if wanted is float32 else result.to(wanted)

    def _in_float32(self, name: str) -> Tensor:
        return self._buffers[name]

    def _in_float64(self, name: str) -> Tensor:
        return self._buffers[name].to(float64) + self._buffers[f"{name}_rest"]

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *others: Any) -> None:
        if (mean := state.get(f"{prefix}mean")) is not None and mean.itemsize < 4:
            raise ValueError(
                f"{prefix}mean was cast to {mean.dtype}, which loses the model. Save it as it is."
            )
        super()._load_from_state_dict(state, prefix, *others)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Every `to`, `half` and `cuda` comes through here."""

        def moved(buffer: Tensor) -> Tensor:
            result = fn(buffer)
            return result if result.dtype is float32 else buffer.to(result.device)

        self.result_dtype = fn(self._buffers["mean"].to(self.result_dtype)).dtype
        return super()._apply(moved, recurse)


def _buffers_of(model: Model, factored: bool) -> dict[str, tuple[Floats, Floats]]:
    axes, deviations = model.exact_axes(), model.deviations[:, None]
    scale = 1 if model.scale is None else model.scale
    weight, back, exact = axes * inverse(deviations) / scale, (axes * deviations * scale).T, {}
    count, features = axes.shape
    if model.whiten == "zca" and (factored or 2 * count <= features):
        exact["axes"] = axes
    elif model.whiten == "zca":
        work = f"A ZCA module of {features:,} features"
        memory.require(40 * features**2, memory.host_bytes(), work, "Keep fewer components.")
        weight, back = axes.T @ weight, back @ axes
    mean = _split(model.mean)[0]
    rest = np.subtract(model.mean, mean, dtype=np.float64) + model.digits.mean
    exact |= {"weight": weight, "bias": -weight @ rest, "inverse_weight": back}
    return {"mean": (mean, _split(rest)[0])} | {name: _split(exact[name]) for name in exact}


def _split(values: Floats) -> tuple[Floats, Floats]:
    """In float32, and what that leaves."""
    if (largest := np.abs(values).max(initial=0)) > 1e30:
        raise ValueError(
            f"The module would hold a value of {largest:.3g}, which is too near the end of "
            "float32's range. Rescale the data, and fit again."
        )
    short = values.astype(np.float32, order="C")
    return short, (values - short).astype(np.float32, order="C")
