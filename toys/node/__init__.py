"""Nodes: lazy plans for reading rows. Sources and operations are subclasses of these."""

from toys.node.base import Node, Source, derived
from toys.node.columns import Columns
from toys.node.convert import Convert
from toys.node.memory import InMemory, node_of
from toys.node.reader import Deferred, Reader
from toys.node.scan import read, scan

__all__ = [
    "Columns",
    "Convert",
    "Deferred",
    "InMemory",
    "Node",
    "Reader",
    "Source",
    "derived",
    "node_of",
    "read",
    "scan",
]
