"""Run a pass over data that comes in parts, here or on a cluster, and join what it finds."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .. import backends
from ..accuracy import Floats
from ..backends.base import Backend
from ..sources.matrix import Matrix
from ..sources.parts import Parts
from ..sources.view import View
from . import factors, products, squares

Pass = Callable[..., Any]


def _add(xp: Any, first: Any, second: Any) -> Any:
    if isinstance(first, tuple):
        return tuple(map(partial(_add, xp), first, second))
    return first + second


_JOINS: dict[Pass, Callable[[Any, Any, Any], Any]] = {
    squares.column_moments: _add,
    squares.extents: lambda xp, first, second: np.maximum(first, second),
    squares.gram: _add,
    products.gram_product: _add,
    products.score_squares: _add,
    products.unexplained: _add,
    factors.sketch: factors.joined_sketches,
    factors.triangle: factors.joined_triangles,
    factors.whole: lambda xp, first, second: xp.concatenate([first, second]),
}


def fold(
    backend: Backend,
    a_pass: Pass,
    view: View,
    arguments: tuple[Any, ...],
    advance: Callable[[int], object],
) -> Any:
    """What the pass would find if the view were one matrix. `advance` is told of rows done."""
    source = view.matrix
    if not isinstance(source, Parts):
        found = a_pass(backend, view, *arguments)
        advance(source.shape[0])
        return found
    assert not view.transposed
    terms = replace(view, matrix=Matrix(source.shape, source.dtype), roots=None)
    if not source.is_remote:
        work = partial(_on_part, backend, a_pass, terms, arguments)
        return source.fold(work, partial(_JOINS[a_pass], backend.xp), view.roots, advance)
    errand = _Errand(backend is not backends.CPU, a_pass, terms, _on_host(backend, arguments))
    found = source.fold(errand, partial(_join_on_host, a_pass), view.roots, advance)
    return found if a_pass is squares.extents else _on_backend(backend, found)


def _on_part(
    backend: Backend,
    a_pass: Pass,
    terms: View,
    arguments: tuple[Any, ...],
    part: Matrix,
    first_row: int,
    roots: Floats | None,
) -> Any:
    return a_pass(
        backend, replace(terms, matrix=part, roots=roots, first_row=first_row), *arguments
    )


@dataclass(frozen=True)
class _Errand:
    """A pass as it travels to another process, which uses a card of its own."""

    on_card: bool
    a_pass: Pass
    terms: View
    arguments: tuple[Any, ...]

    def __call__(self, part: Matrix, first_row: int, roots: Floats | None) -> Any:
        backend = backends.choose("cuda" if self.on_card else "cpu", part.device, bool)[0]

        def work() -> Any:
            arguments = _on_backend(backend, self.arguments)
            found = _on_part(backend, self.a_pass, self.terms, arguments, part, first_row, roots)
            return _on_host(backend, found)

        return backend.perform(work)


def _join_on_host(a_pass: Pass, first: Any, second: Any) -> Any:
    return backends.CPU.perform(lambda: _JOINS[a_pass](np, first, second))


def _on_host(backend: Backend, value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(_on_host(backend, part) for part in value)
    return backend.download(value) if isinstance(value, backend.xp.ndarray) else value


def _on_backend(backend: Backend, value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(_on_backend(backend, part) for part in value)
    return backend.upload(value) if isinstance(value, np.ndarray) else value
