"""Chosen rows. Every operation that only chooses rows comes down to this node."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from toys.blocks import Block, Dense
from toys.core.align import ordered_as
from toys.core.chunking import Chunking
from toys.core.computed import Cycle, Permutation
from toys.core.hints import after_row_change
from toys.core.limits import check_depth
from toys.core.lineage import lineage_of
from toys.core.origins import Origin
from toys.core.schema import Schema
from toys.core.selections import (
    Selection,
    as_index,
    as_slice,
    at,
    compose,
    lookup,
)
from toys.node import Node, Reader
from toys.node.base import oversized


def taken(source: Node, selection: Selection, label: str = "subset", **known: bool) -> Node:
    """The dataset of these rows, as the operation called ``label`` chose them."""
    drawn, node = source.lineage, take(source, selection, **known)
    check_depth(node.depth)
    inputs = drawn.inputs if drawn.label == label == "subset" else [drawn]
    hints = after_row_change(source.hints, label)
    return node.replace(hints=hints, lineage=lineage_of(label, node.length, inputs))


def take(node: Node, selection: Selection, *, distinct: bool = False, sample: bool = False) -> Node:
    """The node of these rows. A subset of a subset is one subset.

    The caller may know that the rows are ``distinct``, or a ``sample`` that a split drew.
    """
    if isinstance(node, Subset) and (both := compose(node.selection, selection)) is not None:
        distinct, sample = distinct or isinstance(selection, range), sample or node.sample
        distinct &= node.distinct or isinstance(node.selection, range)
        node, selection = node.source, both
    is_all = isinstance(selection, range) and selection == range(node.length)
    return node if is_all else Subset(node, selection, distinct, sample)


def by_windows(source: Node, rows: Selection, rng: np.random.Generator) -> Selection:
    """Rows that were drawn at random, in an order in which their chunks can be read once each."""
    if not (chunking := oversized(source)) or (chunking := chunking.at(rows)).fits:
        return rows
    return lookup(rows, as_index(chunking.shuffled(rng)))


class Subset(Node):
    """Made by :func:`take`."""

    def __init__(self, source: Node, selection: Selection, distinct: bool, sample: bool) -> None:
        super().__init__(len(selection), source.schema, source)
        self.source, self.selection, self.foreign = source, selection, source.foreign
        self.distinct, self.sample = bool(distinct), bool(sample)

    def row(self, i: int) -> Any:
        selection = self.selection
        return self.source.row(selection[i] if isinstance(selection, range) else selection.item(i))

    def reader(self) -> Reader:
        selection = self.selection
        move = partial(lookup, selection) if isinstance(selection, range) else selection.take
        return self.source.reader().through(move)

    def column(self, position: Any) -> Node:
        return self._of(self.source.column(position))

    def beneath(self, operation: Callable[[Node], Node]) -> Node:
        return self._of(self.source.beneath(operation))

    def _of(self, other: Node) -> Node:
        return take(other, self.selection, distinct=self.distinct, sample=self.sample)

    def chunking(self) -> Chunking:
        return (
            self.source.chunking().at(self.selection) if self.chunked_bytes else super().chunking()
        )

    def origin(self) -> Origin:
        known = {"rows": self.selection, "distinct": self.distinct, "sample": self.sample}
        return {"type": "subset", **known, "parts": [self.source.origin()]}

    def pieces(self, rows: Selection) -> Iterator[tuple[Node, Selection]]:
        own = at(self.selection, rows)
        if isinstance(own, Cycle):  # Each row once will do.
            is_whole = own.places.step == 1 and len(own) >= own.period
            own = range(own.period) if is_whole else np.unique(as_index(own))
        elif isinstance(own, Permutation) and len(own) == own.size:
            own = range(own.size)
        return self.source.pieces(own)

    def in_memory(self) -> Block | None:
        rows, block = self.selection, self.source.in_memory()
        if not (isinstance(rows, range) and isinstance(block, Dense)):
            return None
        can_slice = rows.step > 0 or isinstance(block.data, np.ndarray)
        return Dense(block.data[as_slice(rows)], block.cells) if can_slice else None

    def first_schema(self) -> Schema:
        return ordered_as(super().first_schema(), self.source)
