"""``stream``: the rows of shards."""

import csv
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence, Set
from contextlib import contextmanager
from itertools import chain, compress, count, cycle, islice
from os import PathLike
from typing import Any
from zlib import crc32

import numpy as np
from torch.utils.data import get_worker_info

from toys.blocks import Block, Objects
from toys.blocks.table import transposed
from toys.core.cursor import Cursor
from toys.core.errors import reraise
from toys.core.generators import GLOBALS
from toys.core.origins import are_distinct, levels_of
from toys.core.portable import ByValue
from toys.core.schema import ARRAYS, Row, Schema, schema_of
from toys.core.trees import copied
from toys.node import Columns, Convert, InMemory, Node, node_of
from toys.ops.flow import Chunk, Flow, flow_of
from toys.ops.shares import Share, shares_of
from toys.ops.subset import take
from toys.sources import adapt, needs_view, recognise
from toys.sources.libraries import is_frame, loaded

CHUNK_ROWS = 256
"""How many rows make a chunk, when a reader yields them one by one."""


def stream(shards: Iterable[Any], read: Callable[[Any], Iterable[Any]]) -> Flow:
    """The rows that ``read(shard)`` yields for each shard in turn, such as the lines of files.

    Workers and ranks divide the shards among them. Where they do not go round evenly, several read
    one shard and take turns at its rows, so ``read`` must always give the same order.

    :param shards: any values, such as paths, in the same order in every process.
    :param read: opens a shard anew for each pass, and yields its rows or returns a table.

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
    shards = [each[0] if type(each) is Row and each.names == ("path",) else each for each in shards]
    for shard in shards:
        if isinstance(shard, Iterator) or (read is csv.reader and isinstance(shard, str)):
            raise TypeError(
                f"read must open each shard itself, anew for every pass, and cannot do that with "
                f"{shard!r}. Give paths, and a function that opens one and yields its rows."
            )
    return Shards(shards, read)


class Shards(Flow):
    """What ``read`` gives for each shard."""

    has_many_sources = True

    def __init__(self, shards: Sequence[Any], read: Callable[[Any], Iterable[Any]]) -> None:
        super().__init__(f"stream({len(shards):,} shards)", adapt([]))
        self.shards, self.read = shards, read
        # Only how the names compare counts, so that their folder may move.
        names = [
            str(each) if isinstance(each, str | int | range | PathLike) else "" for each in shards
        ]
        self.shard_order = crc32(np.argsort(names, kind="stable").astype("<i8").data)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "read": ByValue(self.read)}

    def count_pieces(self, cursor: Cursor) -> int:
        return len(shares_of(cursor, len(self.shards)))

    def produce(self, cursor: Cursor) -> Iterator[Chunk]:
        chunks = self._chunks(cursor)
        if self._first_schema is None and (cursor.position or not cursor.is_at_start):
            if not (front := next(chunks, None)):
                return
            if not front.node.describe().named:
                yield front
            else:  # Two reads must not overlap, since a reader may reuse a buffer or a connection.
                chunks.close()
                self.first_schema()
                chunks = self._chunks(cursor)
        yield from chunks

    def _chunks(self, cursor: Cursor) -> Generator[Chunk]:
        shares, piece = shares_of(cursor, len(self.shards)), cursor.piece
        first, skipped = cursor.position or (piece or 0, 0)
        for number in range(first, len(shares) if piece is None else piece + 1):
            k, turns = shares[number]
            name = f"shard {k} ({_brief(self.shards[k])})"
            name += ", among this reader's rows" * (len(turns) > 1)
            rows: list[Any] = []
            nodes, start = self._nodes(shares[number], rows), 0
            # Readers that share a shard must draw alike, or they would see different orders.
            key = cursor.shared
            for turn in count():
                try:
                    with _as_only_worker():
                        node = GLOBALS.run(key and (key, k, turn), next, nodes, None)
                except Exception as error:
                    reraise(error, f"while reading row {start + len(rows)} of {name}")
                if node is None:
                    break
                if turn >= skipped:
                    yield Chunk(node, f"counting from row {start} of {name}", (number, turn))
                start += node.length
            skipped = 0

    def _nodes(self, share: Share, rows: list[Any]) -> Iterator[Node]:
        """A reader's rows of one shard. ``rows`` holds those that have not gone out yet."""
        content = self.read(self.shards[share.shard])
        if isinstance(content, str | bytes):
            raise TypeError("read must give rows, not one string. Give its splitlines(), say.")
        is_table = isinstance(content, ARRAYS) or hasattr(content, "__toys_node__")
        is_table |= isinstance(content, loaded("datasets.Dataset"))
        if (is_table or needs_view(content)) and (table := recognise(content)):
            if hasattr(content, "__toys_node__"):
                self.found_reuse = self.found_reuse or _reuse_in(table)
            yield from _own_rows([table], share)
            return
        items = iter(content)
        items = chain(front := list(islice(items, 1)), items)
        if front and is_frame(front[0]):
            yield from _own_rows(map(adapt, items), share)
            return
        items = items if all(share.turns) else compress(items, cycle(share.turns))
        items = map(copied, items)  # It may refill one buffer.
        while rows.extend(islice(items, CHUNK_ROWS)) or rows:  # type: ignore[func-returns-value]
            block = Objects(rows.copy())
            rows.clear()
            yield node_of(transposed(block.data)) if _go_by_name(block.data) else InMemory(block)


def _go_by_name(rows: Sequence[Any]) -> bool:
    """Tuples are batched by position, so those with names must be lined up."""
    if not (isinstance(rows[0], tuple) and schema_of(rows[0]).named):
        return False
    return len(set(map(len, rows))) == 1 or all(all(schema_of(row).names) for row in rows)


@contextmanager
def _as_only_worker() -> Iterator[None]:
    """The rows are divided here, so a reader must not divide them among the workers too."""
    worker = get_worker_info()
    known = {"id": worker.id, "num_workers": worker.num_workers} if worker else {}
    try:
        for name, value in zip(known, (0, 1), strict=False):
            object.__setattr__(worker, name, value)
        yield
    finally:
        for name, value in known.items():
            object.__setattr__(worker, name, value)


def _reuse_in(node: Node) -> str | None:
    levels = list(levels_of(node.origin()))
    is_reused = not are_distinct(levels[0]) or any(each.get("reuse") for each in levels)
    return "reusing rows" if is_reused else None


def _own_rows(tables: Iterable[Node], share: Share) -> Iterator[Node]:
    start = 0
    for table in tables:
        if len(own := share.among(start, table.length)):
            yield take(table.beneath(_unsettled), own).replace(hints={})
        start += table.length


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
        self.node, self.reuse = node, _reuse_in(node)
        self.roots = {each["name"] for each in levels_of(node.origin()) if "name" in each}

    def find_first_schema(self) -> Schema:
        return self.node.describe() if self.node.length else Schema(tuple)

    def produce(self, cursor: Cursor) -> Iterator[Chunk]:
        for node in _own_rows([self.node], shares_of(cursor, 1)[0]):
            yield Chunk(node, f"counting from row 0 of {self.label}")


def as_flow(dataset: Any) -> Flow:
    return flow_of(dataset) or DatasetFlow(adapt(dataset))


def _brief(shard: Any) -> str:
    """A shard in a message. Printing one that is itself data may take longer than reading it."""
    is_collection = isinstance(shard, dict | list | tuple)
    values = shard.values() if isinstance(shard, dict) else shard if is_collection else [shard]
    is_data = len(values) > 20 or any(
        getattr(value, "shape", ()) or isinstance(value, dict | list | tuple) for value in values
    )
    return type(shard).__name__ if is_data else str(shard)[:200]
