"""Streams, whose columns only a row can tell."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice

from toys.blocks import Objects
from toys.core.cursor import WHOLE, Cursor
from toys.core.schema import schema_of
from toys.loader.ranks import in_group
from toys.node import InMemory, Node, node_of, read
from toys.ops.flow import Chunk, evaluated, in_runs
from toys.ops.select import select
from toys.ops.subset import take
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
        row = node_of(read(first[0].node, range(1))) if first else InMemory(Objects([]))
        self.head = self._first = row.replace(hints=self._flow.hints)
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
            node = node if self._order == sorted(self._order) else at_positions(node, self._order)
            yield self._change(node) if self._change else node


def at_positions(node: Node, positions: Iterable[int]) -> Node:
    """``select``, counting from the end if integer headers would make positions ambiguous."""
    shift = node.schema.width if int in map(type, node.schema.names) else 0
    return select(node, *[j - shift for j in positions])


Data = View | OpenStream


def head(data: Data) -> Node:
    """A dataset with the same columns and hints, which is empty only if there are no rows."""
    return data.head if isinstance(data, OpenStream) else data._node


def needs_rows(user: str) -> TypeError:
    return TypeError(
        f"{user} needs random access, but a stream can only be read forwards. "
        "Store its rows with toys.save."
    )
