"""Batch samplers that put rows of like length together, or fill quotas of classes."""

from toys.samplers.base import LengthSampler
from toys.samplers.budget import TokenBudgetSampler
from toys.samplers.classes import ClassSampler
from toys.samplers.fixed import FixedBucketSampler
from toys.samplers.pooled import SortedBucketSampler

__all__ = [
    "ClassSampler",
    "FixedBucketSampler",
    "LengthSampler",
    "SortedBucketSampler",
    "TokenBudgetSampler",
]
