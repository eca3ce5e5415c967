"""Collators: functions from a list of cells, or of rows, to their part of a batch."""

from toys.collate.padding import Pack, Pad
from toys.collate.plain import List, Stack, Tuple
from toys.collate.tokens import Tokens

__all__ = ["List", "Pack", "Pad", "Stack", "Tokens", "Tuple"]
