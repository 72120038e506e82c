"""Results that torch can differentiate, at no cost until it does."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .model import Model, inverse
from .nn import Projection
from .sources.form import Form

_LINEAR = ("transform", "inverse_transform")


def with_gradient(result: Tensor, model: Model, method: str, form: Form, rows: slice) -> Tensor:
    """The `result` of a model's method for some rows, as a function of the caller's tensor."""
    given = form.given.to_dense()
    if form.samples:
        first, last = rows.start // form.item_rows, rows.stop // form.item_rows
        given = given.narrow(int(form.axis == 0), first, last - first)
    model = replace(model, axes=model.axes.copy())  # The caller may flip them before the gradient.
    formula = partial(_formula, model, method, form.axis)
    return _Known.apply(given, lambda: result, formula, method in _LINEAR)


class _Known(torch.autograd.Function):
    """A result that is known already, and a formula for it to differentiate."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        result: Callable[[], Tensor],
        formula: Callable[[Tensor], Tensor],
        linear: bool,
    ) -> Tensor:
        # A linear formula has one slope everywhere, so x may be freed or changed.
        ctx.save_for_backward(x.new_zeros(()).expand_as(x) if linear else x)
        ctx.formula = formula
        return result()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        again = torch.is_grad_enabled()
        with torch.enable_grad():
            (x,) = ctx.saved_tensors
            x = x if x.requires_grad else x.detach().requires_grad_()
            (slope,) = torch.autograd.grad(ctx.formula(x), x, gradient, create_graph=again)
        return slope, None, None, None


def _formula(model: Model, method: str, axis: int, x: Tensor) -> Tensor:
    """Up to a constant."""
    model = replace(model, whiten=False) if method == "log_likelihood" else model
    module, x = Projection(model, -1, factored=True).to(x.device), x.movedim(axis, -1)
    if method in _LINEAR:
        return (module(x) if method == "transform" else module.inverse(x)).movedim(-1, axis)
    x = x if x.is_mps else x.double()  # What the axes miss may be far smaller than x.
    scores = module(x)
    miss = x - module.inverse(scores)
    if method == "reconstruction_error":
        return miss.square().sum(-1)
    miss = miss if model.scale is None else miss / miss.new_tensor(model.scale)
    inside = (scores.square() * scores.new_tensor(inverse(model.model_variances()))).sum(-1)
    return -(inside + miss.square().sum(-1) * (model.noise and 1 / model.noise)) / 2
