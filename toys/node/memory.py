"""Values that are in memory already."""

from collections.abc import Callable
from itertools import repeat
from typing import Any

import numpy as np
from torch import from_numpy

from toys.blocks import Block, Dense, Objects, Table, Text, Zipped, table_of
from toys.blocks.dense import is_plain, numpy_alias, taker
from toys.core.schema import NO_MEANING, Meaning
from toys.core.selections import Index
from toys.node.base import Node
from toys.node.columns import Columns
from toys.node.reader import Reader


class InMemory(Node):
    """The values of a block."""

    def __init__(self, block: Block) -> None:
        block = table_of(block) if type(block) is Zipped and block.schema.known else block
        super().__init__(block.length, block.schema)
        data = vars(block).get("data", block)
        self.block, self.identity = block, data
        self.foreign = type(block) is Objects and not block.loose
        self.is_fixed = type(block) is Text
        is_indexable = type(block) is Objects or (type(block) is Dense and block.is_indexable)
        self.items: Any = data if is_indexable else None

    def like(self, block: Block) -> InMemory:
        """The node for a slice of this block."""
        return InMemory(block)

    def reader(self) -> Reader:
        block = self.block
        if type(block) is not Dense or type(block.data) is not np.ndarray:
            stack = _of_tensor(block) if type(block) is Dense else None
            return Reader(lambda request: block.take(request.rows), stack)
        take, cells = taker(block.data), block.cells
        return Reader(
            lambda request: Dense(take(request.rows, 0), cells),
            (lambda rows: from_numpy(take(rows, 0))) if is_plain(block.data.dtype) else None,
        )

    def row(self, i: int) -> Any:
        return self.block.value(i) if self.items is None else self.items[i]

    def column(self, position: Any) -> Node:
        if type(self.block) is Table:
            meaning = self.schema.column_meanings[position]
            return node_of(self.block.parts[position], meaning).rooted(self.origin())
        if isinstance(self.block, Dense) and self.schema.shape:
            return self.like(self.block.column(position)).rooted(self.origin())
        return self

    def in_memory(self) -> Block:
        return self.block


def _of_tensor(block: Dense) -> Callable[[Index], Any]:
    if (alias := numpy_alias(block.data)) is None:
        return lambda rows: block.take(rows).array
    take, pointer = taker(alias), block.data.data_ptr
    address = pointer()
    return lambda rows: (
        from_numpy(take(rows, 0)) if pointer() == address else block.take(rows).array
    )


def node_of(block: Block, meaning: Meaning = NO_MEANING) -> Node:
    """The node for a block that will be read many times, with a node for each of its columns."""
    if type(block) is Table:
        meanings = block.schema.meanings or repeat(NO_MEANING)
        return Columns(block.schema, list(map(node_of, block.parts, meanings)), block.length)
    node = InMemory(block)
    if meaning.features or meaning.classes or meaning.made_from:
        told = {name: getattr(meaning, name) for name in ("features", "classes", "made_from")}
        node.schema = node.schema.meaning_also(**told)
    return node
