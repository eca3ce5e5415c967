"""Streams, whose columns only a row can tell."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, groupby, islice
from operator import methodcaller
from typing import Any

import numpy as np

from toys.blocks import Objects
from toys.core.cursor import WHOLE, Cursor
from toys.core.schema import Schema, schema_of
from toys.loader.ranks import in_group
from toys.node import InMemory, Node, node_of, read
from toys.node.columns import columns_at
from toys.ops.flow import Chunk, evaluated, in_runs
from toys.ops.select import cells_at, select
from toys.ops.subset import take
from toys.ops.zip import parts_of, zip_nodes
from toys.streams import Stream
from toys.view import View


class OpenStream:
    """A stream and its first row. The first pass goes on from there, so nothing is read twice."""

    _change: Callable[[Node], Node] | None = None

    def __init__(self, stream: Stream) -> None:
        self.stream, self._flow = stream, stream.__toys_flow__()
        rest = self._chunks(False)
        first = list(islice(rest, 1))
        self._begun: Iterator[Chunk] | None = chain(first, rest)
        rows = first[0].node if first else InMemory(Objects([]))
        row = node_of(read(rows, range(len(first))), rows.schema.meaning)
        self.head = self._first = row.replace(hints=self._flow.hints, lineage=self._flow.lineage)
        self._schema = self.head.describe()
        self._order = list(range(self._schema.width))

    def _chunks(self, shard: bool) -> Iterator[Chunk]:
        return evaluated(self._flow, Cursor(shard=in_group() if shard else WHOLE))

    def reorder(self, order: Sequence[int]) -> None:
        self.head, self._order = at_positions(self.head, order), [self._order[j] for j in order]

    def settle(self, change: Callable[[Node], Node]) -> None:
        """Have every piece go through a function."""
        self.head, self._change = change(self.head), change

    def pieces(self, size: int | None, shard: bool) -> Iterator[Node]:
        """The rows, or this rank's, in nodes whose columns are in the head's order."""
        return map(self._arranged, self._pieces(size, shard))

    def weighted_pieces(
        self, size: int | None, shard: bool, weight: int | None
    ) -> Iterator[tuple[Node, Any]]:
        """The :meth:`pieces`, each with the cells of this column of the stream as it was given."""
        for node in self._pieces(size, shard):
            yield self._arranged(node), None if weight is None else cells_at(node, weight)

    def for_loader(self, weight: int | None) -> Stream:
        """The stream with the head's columns, and then this one of those that it was given with."""
        order = self._order + ([] if weight is None else [weight])
        if order == list(range(self._schema.width)):
            return self.stream
        flow: Any = select(self.stream, *_unambiguous(order, self._schema))
        return Stream(flow)

    def _arranged(self, node: Node) -> Node:
        if self._order != list(range(self._schema.width)):
            node = at_positions(node, self._order)
        return self._change(node) if self._change else node

    def _pieces(self, size: int | None, shard: bool) -> Iterator[Node]:
        chunks, self._begun = self._begun, None
        for chunk, rows in in_runs(
            self._chunks(shard) if shard or not chunks else chunks, size or 1, Cursor()
        ):
            node = take(chunk.node.replace(first_schema=self._first.describe), rows)
            schema = node.schema if node.schema.known else schema_of(node.row(0))
            if schema.width != self._schema.width:
                raise ValueError(
                    f"the stream began with rows of {self._schema.width} columns, but has one of "
                    f"{schema.width}. Give every row the same columns."
                )
            yield node


def at_positions(node: Node, positions: Iterable[int]) -> Node:
    """``select``, under which a wide array stays in one piece, and so fast or sparse."""
    order = list(positions)
    chosen = select(node, *_unambiguous(order, node.schema))
    if not node.schema.known or None not in chosen.schema.names:
        return chosen
    whole = node.beneath(partial(_in_runs, order))
    return whole.replace(hints=chosen.hints, lineage=chosen.lineage)


def _unambiguous(positions: list[int], schema: Schema) -> list[int]:
    """Counted from the end, if there are integer headers that they could be taken for."""
    return [j - schema.width for j in positions] if int in map(type, schema.names) else positions


def _in_runs(order: list[int], node: Node) -> Node:
    parts = parts_of(node)
    owners = [(k, j) for k, part in enumerate(parts) for j in range(part.schema.width)]
    chosen = [(*owners[place], i) for i, place in enumerate(order)]
    runs = []
    for (k, _), run in groupby(chosen, lambda each: (each[0], each[1] - each[2])):
        part, own = parts[k], [j for _, j, _ in run]
        if part.schema.container is not np.ndarray or len(own) == 1:
            runs.append(part.beneath(partial(columns_at, positions=own)))
        elif len(own) < part.schema.width:
            runs.append(part.beneath(methodcaller("column", slice(own[0], own[-1] + 1))))
        else:
            runs.append(part)
    return zip_nodes(runs) if len(runs) > 1 else runs[0]


Data = View | OpenStream


def head(data: Data) -> Node:
    """A dataset with the same columns and hints, which is empty only if there are no rows."""
    return data.head if isinstance(data, OpenStream) else data._node


def needs_rows(user: str) -> TypeError:
    return TypeError(
        f"{user} needs random access, but a stream can only be read forwards. "
        "Store its rows with toys.save(stream, path), and give toys.load(path) in its place."
    )
