"""Hypothesis strategies for datasets, their shapes, and indices into them.

Every argument takes a value, or a strategy from which to draw one for each example.
"""

from toys.core.extras import library

library("hypothesis", "testing")

# ruff: noqa: E402
from toys.strategies.backings import datasets
from toys.strategies.indexing import indices
from toys.strategies.tables import shapes

__all__ = ["datasets", "indices", "shapes"]
