"""Assertions about datasets. They need no test library."""

from toys.testing.conformance import check_dataset
from toys.testing.equality import assert_datasets_equal
from toys.testing.leaks import assert_no_leak

__all__ = ["assert_datasets_equal", "assert_no_leak", "check_dataset"]
