"""``concat`` and ``repeat`` of streams."""

from collections.abc import Iterator, Sequence

from toys.core.cursor import Cursor
from toys.core.randomness import generator_for
from toys.core.schema import Schema
from toys.node import Node
from toys.ops.flow import Chunk, Flow


class Several(Flow):
    """A flow that takes its rows from others."""

    has_many_sources = True

    def __init__(self, operation: str, head: Node, flows: Sequence[Flow]) -> None:
        shown = ", ".join([flow.label for flow in flows[:8]] + ["..."] * (len(flows) > 8))
        super().__init__(f"{operation}({shown})", head, *flows)
        self.flows = flows
        if len(self.roots) < sum(len(flow.roots) for flow in flows):
            self.reuse = self.reuse or operation

    def find_first_schema(self) -> Schema:
        schemas = (flow.first_schema() for flow in self.flows)
        return next((schema for schema in schemas if schema.width), Schema(tuple))


class Chain(Several):
    """Streams one after another, ``times`` times over. Under a shuffle, their shards are mixed."""

    times: int

    def __init__(self, head: Node, flows: Sequence[Flow], times: int = 1) -> None:
        parts = [f.flows if type(f) is Chain and f.times == 1 else [f] for f in flows]
        name = "concat" if times == 1 else "repeat"
        super().__init__(name, head, [flow for part in parts for flow in part])
        self.times, self.reuse = times, self.reuse or (name if times > 1 else None)

    def count_pieces(self, cursor: Cursor) -> int:
        return sum(flow.count_pieces(cursor) for flow in self.flows) if self.times == 1 else 1

    def _parts(self, cursor: Cursor, turn: int) -> Sequence[tuple[int, int | None]]:
        """The number of each flow that is read in turn, and which of its pieces."""
        is_one = cursor.piece is not None and self.times == 1
        if not (cursor.shuffles or is_one):
            return [(k, None) for k in range(len(self.flows))]
        counts = [flow.count_pieces(cursor) for flow in self.flows]
        parts = [(k, piece) for k, count in enumerate(counts) for piece in range(count)]
        if is_one:
            return parts[cursor.piece :][:1]
        generator_for("parts", cursor.shuffles, cursor.reading, turn).shuffle(parts)
        return parts

    def produce(self, cursor: Cursor) -> Iterator[Chunk]:
        first_turn, first, position = cursor.position or (0, 0, None)
        for turn in range(first_turn, self.times):
            has_rows = False
            for number, (k, piece) in list(enumerate(self._parts(cursor, turn)))[first:]:
                own = cursor._replace(position=position, piece=piece, path=(*cursor.path, turn, k))
                for chunk in self.flows[k].chunks(own):
                    has_rows, node = True, self.in_order(chunk.node) if k else chunk.node
                    yield Chunk(node, chunk.place, (turn, number, chunk.position_of(0)))
                position = None
            if not (has_rows or (cursor.position and turn == first_turn)):
                return
            first = 0
