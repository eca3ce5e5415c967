"""A first look at a dataset."""

from toys.summary.sampling import describe

__all__ = ["describe"]
