"""What a node is to a view, a flow is to a stream: the plan behind it.

A flow hands out its rows in chunks, each of them an ordinary node over a table in memory. An
operation on a stream is that same operation on each chunk, and batches are read from a chunk as
they are from a view.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial, wraps
from typing import Any, NamedTuple
from uuid import uuid4
from zlib import crc32

from toys.blocks import Block, Objects, Table, join, table_of
from toys.core.align import lined_up_row
from toys.core.cursor import Cursor
from toys.core.errors import reraise
from toys.core.generators import GLOBALS
from toys.core.origins import Origin
from toys.core.origins import source as source_origin
from toys.core.portable import portable
from toys.core.randomness import generators_kept
from toys.core.schema import NO_MEANING, Schema
from toys.node import Convert, InMemory, Node, node_of, read
from toys.node.scan import Scanner, each_row
from toys.ops.align import reordered
from toys.ops.conflicts import check_made_from
from toys.ops.meaning import like_first
from toys.ops.subset import take


class Chunk(NamedTuple):
    """At least one row of a stream."""

    node: Node
    place: str
    """Where the rows came from, as a note for an error."""
    mark: Any = None
    """What the flow needs in order to start again: its rows then come from ``offset`` rows back."""
    offset: int = 0
    end: Any = None
    """For rows that were gathered from several chunks, the position after them in the last."""

    def position_of(self, row: int) -> tuple[Any, int]:
        """The position of a cursor from which this row comes first."""
        return (row == self.node.length and self.end) or (self.mark, self.offset + row)

    def after(self, count: int) -> Chunk:
        """Without so many of its first rows."""
        node = take(self.node, range(count, self.node.length))
        if not node.schema.known:
            node = node.replace(first_schema=self.node.describe)
        return Chunk(node, self.place_of(count), *self.position_of(count))

    def place_of(self, row: int) -> str:
        """The place of a chunk that begins with this row of this one."""
        return f"{self.place}, plus {row}" if row else self.place


class Flow:
    """Rows that can only be read forwards. A subclass writes :meth:`produce`."""

    keeps_order = True
    has_many_sources = False
    """Whether chunks may differ in their columns. Operations keep those that are alike, alike."""
    found_reuse: str | None = None
    """As ``reuse``, where it only came to light while the rows were read."""
    _first_schema: Schema | None = None

    def __init__(self, label: str, head: Node, *sources: Flow) -> None:
        """``head`` is an empty dataset that went through the same operations, for their hints."""
        self.label, self.hints, self.lineage = label, dict(head.hints), head.lineage
        self.augmented: bool = head.augmented or any(source.augmented for source in sources)
        self.roots: set[Any] = set().union(*[source.roots for source in sources]) or {object()}
        """Stands for the streams and datasets that this one is made of."""
        self.reuse: str | None = next((source.reuse for source in sources if source.reuse), None)
        """The operation, if any, that put the same data in several rows."""
        self.shard_order: int = crc32(repr([source.shard_order for source in sources]).encode())
        """A checksum of the order in which the shards are listed."""
        self.rows_name = uuid4().hex
        """The same for flows whose rows match one to one."""
        self.sources = sources
        self.is_shuffled: bool = any(source.is_shuffled for source in sources)

    def __getstate__(self) -> dict[str, Any]:
        return portable(vars(self))  # type: ignore[no-any-return]

    def produce(self, cursor: Cursor) -> Iterator[Chunk]:
        """The rows that fall to one reader in one epoch. The cursor's position is a mark."""
        raise NotImplementedError

    def count_pieces(self, cursor: Cursor) -> int:
        """How many parts of those rows, such as shards, can be read each by itself."""
        return 1

    def chunks(self, cursor: Cursor, *, by_name: bool = False) -> Iterator[Chunk]:
        """What :meth:`produce` gives, with named columns in the order of the stream's first row.

        Tuples with other names than that row's are refused, unless they will be read ``by_name``.
        """
        is_first = self.keeps_order and cursor.is_at_start
        first: Callable[[], Schema] = self.first_schema
        inputs = NO_MEANING
        for node, place, *position in _from_position(self.produce, cursor):
            schema = node.schema
            if is_first and schema.known:  # Then no shard has to be opened once more.
                self._first_schema = schema
            elif is_first:
                first = node.describe
            is_first = False
            try:
                if not schema.known:
                    node = node.replace(first_schema=first)
                elif self.has_many_sources and schema.named and schema.names != first().names:
                    by_position = schema.hides_names and not by_name
                    must_match = by_position and not schema.is_uneven_with(first())
                    if must_match or schema.has_names_of(first()):
                        node = reordered(node, first().columns)
                if self.has_many_sources and any(m.features or m.classes for m in schema.meanings):
                    node = like_first(node, first())
                if self.has_many_sources:
                    check_made_from(inputs, own := node.schema.own_meanings[0].of_inputs)
                    inputs = own if any(own) else inputs
            except ValueError as error:
                error.add_note("On a stream, select by name before any other operation.")
                reraise(error, place)
            yield Chunk(node, place, *position)

    def in_order(self, node: Node) -> Node:
        """A chunk in which any tuples with names have the first row's order of them."""
        return node if node.schema.known else Convert(node, self._in_order, schema=node.schema)

    def _in_order(self, row: Any) -> Any:
        has_names = isinstance(row, tuple) and type(row) is not tuple
        return lined_up_row(row, self.first_schema()) if has_names else row

    def first_schema(self) -> Schema:
        """The columns of the first row, which give positions their meaning in every chunk."""
        if self._first_schema is None:
            with generators_kept():
                self._first_schema = self.find_first_schema()
        return self._first_schema

    def find_first_schema(self) -> Schema:
        chunk = next(self.produce(Cursor()), None)
        return chunk.node.describe() if chunk else Schema(tuple)

    def reuse_so_far(self) -> str | None:
        found = (source.reuse_so_far() for source in self.sources)
        return self.reuse or self.found_reuse or next(filter(None, found), None)

    def origin(self, length: int) -> Origin:
        """The origin of all the rows, once they are counted. It cannot say which are copies."""
        reuse = self.reuse_so_far()
        copies = {"reuse": reuse, "scrambled": True} if reuse else {}
        return source_origin(length, self.rows_name, **copies)

    def head(self) -> Node:
        """A dataset with the stream's columns and hints, but no rows."""
        like = {"hints": self.hints, "lineage": self.lineage, "first_schema": self.first_schema}
        return InMemory(Objects([])).replace(**like)


class Choosing(Flow):
    """A flow that chooses or reorders the rows of its ``source``, and so has the same columns."""

    source: Flow
    keeps_order = False

    def find_first_schema(self) -> Schema:
        return self.source.first_schema()


def _from_position(produce: Callable[[Cursor], Iterator[Chunk]], cursor: Cursor) -> Iterator[Chunk]:
    if cursor.position is None:
        yield from produce(cursor)
        return
    mark, skipped = cursor.position
    for chunk in produce(cursor._replace(position=mark)):
        if skipped < chunk.node.length:
            yield chunk.after(skipped) if skipped > 0 else chunk
        skipped -= chunk.node.length


def rows_of(chunk: Chunk) -> Iterator[Any]:
    try:
        yield from chunk.node.schema.showing_names(each_row(chunk.node))
    except Exception as error:
        reraise(error, chunk.place)


def flow_of(dataset: Any) -> Flow | None:
    """The flow behind a stream, or None for anything else."""
    hook = getattr(type(dataset), "__toys_flow__", None)
    return hook(dataset) if hook else None


def scanned(chunk: Chunk, scanner: Scanner, cursor: Cursor) -> Iterator[tuple[Any, Block]]:
    """A chunk's blocks, each after the mark from which the scan would give the same again."""
    blocks, row, may_draw = scanner.blocks(chunk.node), 0, _may_draw(chunk, cursor)
    while row < chunk.node.length:
        mark = chunk.position_of(row), scanner.size
        try:
            block = GLOBALS.run(cursor.key("scan", mark) if may_draw else None, next, blocks)
        except Exception as error:
            reraise(error, chunk.place)
        yield mark, block
        row += block.length


def _may_draw(chunk: Chunk, cursor: Cursor) -> bool:
    return cursor.is_seeded and chunk.node.may_draw


def evaluated(flow: Flow, cursor: Cursor, *, by_name: bool = False) -> Iterator[Chunk]:
    """A flow's rows with their code run, so that reading one twice does not compute it twice."""
    return _from_position(partial(_evaluated, flow, by_name), cursor)


def _evaluated(flow: Flow, by_name: bool, cursor: Cursor) -> Iterator[Chunk]:
    scanner = Scanner()
    position, scanner.size = cursor.position or (None, scanner.size)
    for chunk in flow.chunks(cursor._replace(position=position, batch_size=0), by_name=by_name):
        if not chunk.node.runs_code:
            yield Chunk(chunk.node, chunk.place, (chunk.position_of(0), scanner.size))
            continue
        for mark, block in scanned(chunk, scanner, cursor):
            in_order = table_of(block, chunk.node) if type(block) is Table else block
            node = node_of(in_order, chunk.node.schema.meaning)
            node = node.replace(first_schema=chunk.node.describe)
            yield Chunk(node, chunk.place_of(block.rows.item(0)), mark)


def in_runs(chunks: Iterable[Chunk], size: int, cursor: Cursor) -> Iterator[tuple[Chunk, range]]:
    """Chunks and rows of them, in runs that are multiples of ``size``, but for the last.

    Only the rows of a batch that straddles chunks are read here, and make a chunk of their own.
    """
    held: list[Block] = []
    missing, place, position = size, "", (None, 0)
    for chunk in chunks:
        rows = range(chunk.node.length)
        if held:
            held.append(read_rows(chunk, rows[:missing], cursor))
            rows, missing = rows[held[-1].length :], missing - held[-1].length
            if not missing:
                place, end = f"{place}, and on into what follows", chunk.position_of(rows.start)
                yield Chunk(InMemory(join(held)), place, *position, end), range(size)
                held, missing = [], size
        whole = len(rows) - len(rows) % size
        if whole:
            yield chunk, rows[:whole]
        if rest := rows[whole:]:
            held, missing = [read_rows(chunk, rest, cursor)], size - len(rest)
            place, position = chunk.place_of(rest.start), chunk.position_of(rest.start)
    if held:
        yield Chunk(InMemory(join(held)), place, *position), range(size - missing)


def read_rows(chunk: Chunk, rows: range, cursor: Cursor) -> Block:
    key = cursor.key("rows", chunk.position_of(rows.start)) if _may_draw(chunk, cursor) else None
    try:
        return GLOBALS.run(key, read, chunk.node, rows)  # type: ignore[no-any-return]
    except Exception as error:
        reraise(error, chunk.place)


class EachChunk(Flow):
    """An operation on each chunk of another flow."""

    def __init__(
        self, source: Flow, name: str, step: Callable[[Node], Node], by_name: bool, at_once: bool
    ) -> None:
        head = step(source.head())
        super().__init__(f"{name}({source.label})", head, source)
        self.source, self.step, self.by_name, self.at_once = source, step, by_name, at_once
        self.batch_size = head.batch_size
        self.rows_name = self.rows_name if at_once else source.rows_name

    def count_pieces(self, cursor: Cursor) -> int:
        return self.source.count_pieces(cursor)

    def _source_chunks(self, cursor: Cursor) -> Iterator[Chunk]:
        if self.at_once:
            return evaluated(self.source, cursor, by_name=self.by_name)
        chunks = self.source.chunks(cursor, by_name=self.by_name)
        if not self.batch_size:
            return chunks
        # The function must get whole batches, wherever the tables end.
        first = self.source.first_schema
        return (
            Chunk(
                take(each.node.replace(first_schema=first), rows),
                each.place_of(rows.start),
                *each.position_of(rows.start),
            )
            for each, rows in in_runs(chunks, cursor.batch_size or self.batch_size, cursor)
        )

    def produce(self, cursor: Cursor) -> Iterator[Chunk]:
        for chunk in self._source_chunks(cursor):
            node, place, mark = chunk.node, chunk.place, chunk.position_of(0)
            try:
                result = GLOBALS.run(
                    cursor.key("step", mark) if self.at_once else None, self.step, node
                )
            except Exception as error:
                reraise(error, place)
            if result.length:
                place += ", among the rows kept" * (result.length < node.length)
                yield Chunk(result, place, mark)


def also_on_streams[Operation: Callable[..., Any]](
    *, reads_by_name: bool = False, reads_at_once: bool = False
) -> Callable[[Operation], Operation]:
    """Let an operation that treats each row by itself take a stream too.

    The flags say that it is safe on unlike columns if all its arguments are names, and that it
    reads its rows when it is called.
    """

    def decorate(operation: Operation) -> Operation:
        @wraps(operation)
        def either(ds: Any, *arguments: Any, **options: Any) -> Any:
            if not (flow := flow_of(ds)):
                return operation(ds, *arguments, **options)

            def step(node: Node) -> Any:
                return either(node, *arguments, **options)

            by_name = reads_by_name and all(isinstance(each, str) for each in arguments)
            return EachChunk(flow, operation.__name__, step, by_name, reads_at_once)

        return either  # type: ignore[return-value]

    return decorate
