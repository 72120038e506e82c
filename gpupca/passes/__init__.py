"""Everything that reads the data: each function is one pass over a view, block by block."""

from .factors import triangle, whole
from .products import decompose, gram_product, project
from .squares import column_moments, gram

__all__ = ["column_moments", "decompose", "gram", "gram_product", "project", "triangle", "whole"]
