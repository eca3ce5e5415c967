"""``stream``: the rows of shards, and which of them fall to which reader."""

import csv
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence, Set
from itertools import chain, islice
from typing import Any

from toys.blocks import Block, Objects
from toys.blocks.table import transposed
from toys.core.cursor import Cursor
from toys.core.errors import reraise
from toys.core.origins import are_distinct, is_shuffled, within
from toys.core.portable import ByValue
from toys.core.randomness import generator_for
from toys.core.schema import ARRAYS, Schema, schema_of
from toys.core.trees import copied
from toys.node import Columns, Convert, InMemory, Node, node_of
from toys.ops.flow import Chunk, Flow
from toys.ops.subset import take
from toys.sources import adapt, needs_view, recognise
from toys.sources.libraries import is_frame

CHUNK_ROWS = 256
"""How many rows make a chunk, when a reader yields them one by one."""


def stream(shards: Iterable[Any], read: Callable[[Any], Iterable[Any]]) -> Flow:
    """The rows that ``read(shard)`` yields for each shard in turn, such as the lines of files.

    Workers and ranks divide the shards among them. With too few to go round, several read one
    shard and take turns at its rows, so ``read`` must always give the same order.

    >>> squares = toys.map(toys.stream([2, 3], range), lambda x: x * x)
    >>> list(toys.batches(squares, 4))
    [tensor([0, 1, 0, 1]), tensor([4])]
    """
    if not callable(read):
        swapped = " The shards come first." * callable(shards)
        raise TypeError(f"read must be a function from a shard to its rows.{swapped}")
    if isinstance(shards, str | bytes | Set) or not isinstance(shards, Iterable):
        raise TypeError(
            f"shards must be a list, the same in every process, not a {type(shards).__name__}."
        )
    shards = list(shards)
    for shard in shards:
        if isinstance(shard, Iterator) or (read is csv.reader and isinstance(shard, str)):
            raise TypeError(
                f"read must open each shard itself, anew for every pass, and cannot do that with "
                f"{shard!r}. Give paths, and a function that opens one and yields its rows."
            )
    return Shards(shards, read)


def share_of(cursor: Cursor, shards: int) -> list[tuple[int, int, int]]:
    """(shard, first row, step) for each shard that the cursor's reader has a part in.

    Only the order depends on the epoch, so readers need not agree on that.
    """
    pieces = [(shard, 0, 1) for shard in range(shards)]
    for own, readers in cursor.shard, cursor.worker:
        if len(pieces) >= readers or not pieces:
            pieces = pieces[own::readers]
        else:
            turn, k = divmod(own, len(pieces))
            shard, first, step = pieces[k]
            sharing = len(range(k, readers, len(pieces)))
            pieces = [(shard, first + turn * step, step * sharing)]
    if cursor.seed is not None:
        generator_for("shards", cursor.seed, cursor.epoch).shuffle(pieces)
    return pieces


class Shards(Flow):
    """What ``read`` gives for each shard."""

    has_many_sources = True

    def __init__(self, shards: Sequence[Any], read: Callable[[Any], Iterable[Any]]) -> None:
        super().__init__(f"stream({len(shards):,} shards)", adapt([]))
        self.shards, self.read = shards, read

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "read": ByValue(self.read)}

    def produce(self, cursor: Cursor) -> Iterator[Chunk]:
        pieces = share_of(cursor, len(self.shards))
        chunks = self._chunks(pieces)
        if self._first_schema is None and not cursor.is_at_start:
            if not (front := next(chunks, None)):
                return
            if not front.node.describe().named:
                yield front
            else:  # Two reads must not overlap, since a reader may reuse a buffer or a connection.
                chunks.close()
                self.first_schema()
                chunks = self._chunks(pieces)
        yield from chunks

    def _chunks(self, pieces: list[tuple[int, int, int]]) -> Generator[Chunk, None, None]:
        for k, start, step in pieces:
            name = f"shard {k} ({_brief(self.shards[k])})"
            stride = f" in steps of {step}" * (step > 1)
            rows: list[Any] = []
            try:
                for node in self._nodes(self.read(self.shards[k]), start, step, rows):
                    yield Chunk(node, f"counting from row {start} of {name}{stride}")
                    start += node.length * step
            except Exception as error:
                reraise(error, f"while reading row {start + len(rows) * step} of {name}")

    def _nodes(self, content: Any, first: int, step: int, rows: list[Any]) -> Iterator[Node]:
        """Every ``step``-th row of one shard. ``rows`` holds those that have not gone out yet."""
        if isinstance(content, str | bytes):
            raise TypeError("read must give rows, not one string. Give its splitlines(), say.")
        is_table = isinstance(content, ARRAYS) or hasattr(content, "__toys_node__")
        if (is_table or needs_view(content)) and (table := recognise(content)):
            yield from _every([table], first, step)
            return
        items = iter(content)
        items = chain(front := list(islice(items, 1)), items)
        if front and is_frame(front[0]):
            yield from _every(map(adapt, items), first, step)
            return
        items = map(copied, islice(items, first, None, step))  # It may refill one buffer.
        while rows.extend(islice(items, CHUNK_ROWS)) or rows:  # type: ignore[func-returns-value]
            block = Objects(rows.copy())
            rows.clear()
            # Tuples are batched by position, so those with names must be lined up.
            is_named = isinstance(block.data[0], tuple) and schema_of(block.data[0]).named
            yield node_of(transposed(block.data)) if is_named else InMemory(block)


def _every(tables: Iterable[Node], first: int, step: int) -> Iterator[Node]:
    for table in tables:
        if own := range(first, table.length, step):
            yield take(table.beneath(_unsettled), own).replace(hints={})
        first += len(own) * step - table.length


def _unsettled(table: Node) -> Node:
    """A gap in one table cannot decide how a whole stream's column batches, so it has no say."""
    if type(table) is Columns and any(each.schema.loose for each in table.children):
        return Columns(table.schema, list(map(_unsettled, table.children)), table.length)
    if table.schema.loose != "objects":
        return table
    return Convert(table, copied, _listed, schema=table.schema._replace(loose=""))


def _listed(block: Block) -> Block:
    return Objects(list(block))


class DatasetFlow(Flow):
    """A dataset in a concatenation of streams."""

    def __init__(self, node: Node) -> None:
        super().__init__(next(node.lineage.lines()), node)
        self.node, levels = node, list(within(node.origin()))
        self.roots = {each["name"] for each in levels if "name" in each}
        if not are_distinct(levels[0]) or any(each.get("reuse") for each in levels):
            self.reuse = "reusing rows"
            self.is_scrambled = is_shuffled(levels[0])

    def find_first_schema(self) -> Schema:
        return self.node.describe() if self.node.length else Schema(tuple)

    def produce(self, cursor: Cursor) -> Iterator[Chunk]:
        for _, first, step in share_of(cursor, 1):
            for node in _every([self.node], first, step):
                yield Chunk(node, f"counting from row {first} of {self.label}")


def _brief(shard: Any) -> str:
    """A shard in a message. Printing one that is itself a table would take milliseconds."""
    values = shard.values() if isinstance(shard, dict) else [shard]
    is_data = any(getattr(value, "shape", ()) for value in values)
    return type(shard).__name__ if is_data else str(shard)[:200]
