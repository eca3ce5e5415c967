"""Blocks: data in memory, in five forms. Collators, transforms, stores and estimators see these."""

from toys.blocks.base import Block
from toys.blocks.dense import Dense, Sparse
from toys.blocks.infer import block_of
from toys.blocks.objects import Objects
from toys.blocks.ragged import Ragged
from toys.blocks.table import Table, Zipped, join, table_of
from toys.blocks.text import Text

__all__ = [
    "Block",
    "Dense",
    "Objects",
    "Ragged",
    "Sparse",
    "Table",
    "Text",
    "Zipped",
    "block_of",
    "join",
    "table_of",
]
