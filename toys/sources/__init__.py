"""An adapter for each kind of source, and the choice among them."""

from toys.sources.adapt import adapt, adapt_column, check_dataset_type, needs_view, recognise

__all__ = ["adapt", "adapt_column", "check_dataset_type", "needs_view", "recognise"]
