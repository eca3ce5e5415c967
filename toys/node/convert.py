"""Values that toys itself computes from those of another node."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from toys.blocks import Block, Dense
from toys.core.errors import reraise
from toys.core.request import Request
from toys.core.schema import UNKNOWN, Schema, array_schema
from toys.node.base import Node
from toys.node.reader import Deferred, Reader


class Convert(Node):
    """``of_value`` of each value of the source.

    ``of_block`` may do a whole block at once, or give None. ``task`` is what an error's note says
    was being done. Both functions must pickle.
    """

    def __init__(
        self,
        source: Node,
        of_value: Callable[[Any], Any],
        of_block: Callable[[Block], Block | None] | None = None,
        *,
        schema: Schema = UNKNOWN,
        task: str = "reading",
    ) -> None:
        super().__init__(source.length, schema, source)
        self.source, self.of_value, self.of_block, self.task = source, of_value, of_block, task

    def row(self, i: int) -> Any:
        return next(self._each([self.source.row(i)], [i]))

    def column(self, position: Any) -> Node:
        return array_column(self, position)

    def reader(self) -> Reader:
        gather, of_block = self.source.reader().gather, self.of_block

        def converted(request: Request) -> Block:
            block = gather(request)
            result = of_block(block) if of_block else None
            return result or Deferred(self._each(block, request.rows.tolist()), block.length)

        return Reader(converted)

    def _each(self, values: Iterable[Any], rows: list[int]) -> Iterator[Any]:
        of_value = self.of_value
        for value, i in zip(values, rows, strict=True):
            try:
                result = of_value(value)
            except Exception as error:
                reraise(error, f"while {self.task} row {i} of its source")
            yield result


def array_column(node: Node, position: Any) -> Node:
    """A column of a node whose values are arrays, or else the node, as its own only column."""
    if node.schema.container is not np.ndarray or node.schema.shape is None:
        return node
    shape = np.broadcast_to(0, node.schema.shape)[position].shape
    schema = array_schema(shape, node.schema.meaning.dtype)
    return Convert(node, itemgetter(position), partial(_column, position), schema=schema)


def _column(position: Any, block: Block) -> Block | None:
    return block.column(position) if isinstance(block, Dense) else None
