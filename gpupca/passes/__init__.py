"""Everything that reads the data: each function is one pass over a view, block by block."""

from .factors import sketch, triangle, whole
from .fold import fold
from .plain import plain_square
from .products import decompose, gram_product, score_squares, unexplained
from .projection import project, scores
from .sparse import adopted
from .squares import column_moments, extents, gram

__all__ = [
    "adopted",
    "column_moments",
    "decompose",
    "extents",
    "fold",
    "gram",
    "gram_product",
    "plain_square",
    "project",
    "score_squares",
    "scores",
    "sketch",
    "triangle",
    "unexplained",
    "whole",
]
