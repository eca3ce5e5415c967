"""What a node is to a view, a flow is to a stream: the plan behind it.

A flow hands out its rows in chunks, each of them an ordinary node over a table in memory. An
operation on a stream is that same operation on each chunk, and batches are read from a chunk as
they are from a view.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, wraps
from typing import Any, NamedTuple, TypeVar

from toys.blocks import Block, Objects, Table, join, table_of
from toys.core.align import lined_up_row
from toys.core.cursor import Cursor
from toys.core.errors import reraise
from toys.core.portable import portable
from toys.core.randomness import generators_kept
from toys.core.request import Request
from toys.core.schema import Schema
from toys.core.selections import as_index
from toys.node import Convert, InMemory, Node, Reader, node_of
from toys.node.scan import Scanner, each_row
from toys.ops.align import reordered
from toys.ops.meaning import like_first
from toys.ops.subset import take

Operation = TypeVar("Operation", bound=Callable[..., Any])


class Chunk(NamedTuple):
    """At least one row of a stream."""

    node: Node
    place: str
    """Where the rows came from, as a note for an error."""

    def place_of(self, row: int) -> str:
        """The place of a chunk that begins with this row of this one."""
        return f"{self.place}, plus {row}" if row else self.place


class Flow:
    """Rows that can only be read forwards. A subclass writes :meth:`produce`."""

    keeps_order = True
    has_many_sources = False
    """Whether chunks may differ in their columns. Operations keep those that are alike, alike."""
    schema = Schema()
    """Of the chunk that was handed out last."""
    _first_schema: Schema | None = None

    def __init__(self, label: str, head: Node, *sources: "Flow") -> None:
        """``head`` is an empty dataset that went through the same operations, for their hints."""
        self.label, self.hints, self.lineage = label, dict(head.hints), head.lineage
        self.augmented: bool = head.augmented or any(source.augmented for source in sources)
        self.roots: set[Any] = set().union(*[source.roots for source in sources]) or {object()}
        """Stands for the streams and datasets that this one is made of."""
        self.reuse: str | None = next((source.reuse for source in sources if source.reuse), None)
        """The operation, if any, that put the same data in several rows."""
        self.is_scrambled: bool = any(source.is_scrambled for source in sources)

    def __getstate__(self) -> dict[str, Any]:
        return portable(vars(self))  # type: ignore[no-any-return]

    def produce(self, cursor: Cursor) -> Iterator[Chunk]:
        """The rows that fall to one reader in one epoch."""
        raise NotImplementedError

    def chunks(self, cursor: Cursor, *, by_name: bool = False) -> Iterator[Chunk]:
        """What :meth:`produce` gives, with named columns in the order of the stream's first row.

        Tuples with other names than that row's are refused, unless they will be read ``by_name``.
        """
        is_first = self.keeps_order and cursor.is_at_start
        first: Callable[[], Schema] = self.first_schema
        for node, place in self.produce(cursor):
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
                    if schema.has_names_of(first()) or (schema.hides_names and not by_name):
                        node = reordered(node, first().columns)
                if self.has_many_sources and any(m.features or m.classes for m in schema.meanings):
                    node = like_first(node, first())
            except ValueError as error:
                error.add_note("On a stream, select by name before any other operation.")
                reraise(error, place)
            self.schema = node.schema
            yield Chunk(node, place)

    def in_order(self, node: Node) -> Node:
        """A chunk in which any tuples with names have the first row's order of them."""
        return node if node.schema.known else Convert(node, self._in_order)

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

    def head(self) -> Node:
        """A dataset with the stream's columns and hints, but no rows."""
        like = {"hints": self.hints, "lineage": self.lineage, "first_schema": self.first_schema}
        return InMemory(Objects([])).replace(**like)

    def rows(self, cursor: Cursor) -> Iterator[Any]:
        for node, place in self.chunks(cursor):
            try:
                yield from node.schema.showing_names(each_row(node))
            except Exception as error:
                reraise(error, place)


def flow_of(dataset: Any) -> Flow | None:
    """The flow behind a stream, or None for anything else."""
    hook = getattr(type(dataset), "__toys_flow__", None)
    return hook(dataset) if hook else None


def blocks_in(chunk: Chunk, scanner: Scanner) -> Iterator[Block]:
    try:
        yield from scanner.blocks(chunk.node)
    except Exception as error:
        reraise(error, chunk.place)


def evaluated(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """The same rows with their code run, so that reading one twice does not compute it twice."""
    scanner = Scanner()
    for chunk in chunks:
        if not chunk.node.runs_code:
            yield chunk
            continue
        for block in blocks_in(chunk, scanner):
            in_order = table_of(block, chunk.node) if type(block) is Table else block
            node = node_of(in_order).replace(first_schema=chunk.node.describe)
            yield Chunk(node, chunk.place_of(block.rows.item(0)))


def in_runs(chunks: Iterable[Chunk], size: int) -> Iterator[tuple[Chunk, range]]:
    """Chunks and rows of them, in runs that are multiples of ``size``, but for the last.

    Only the rows of a batch that straddles chunks are read here, and make a chunk of their own.
    """
    held: list[Block] = []
    missing, place = size, ""
    for chunk in chunks:
        rows, reader = range(chunk.node.length), cache(chunk.node.reader)
        if held:
            held.append(_read(reader(), rows[:missing], chunk.place))
            rows, missing = rows[missing:], missing - held[-1].length
            if not missing:
                yield Chunk(InMemory(join(held)), f"{place}, and on into what follows"), range(size)
                held, missing = [], size
        whole = len(rows) - len(rows) % size
        if whole:
            yield chunk, rows[:whole]
        if rest := rows[whole:]:
            held, missing = [_read(reader(), rest, chunk.place)], size - len(rest)
            place = chunk.place_of(rest.start)
    if held:
        yield Chunk(InMemory(join(held)), place), range(size - missing)


def _read(reader: Reader, rows: range, place: str) -> Block:
    try:
        return reader(Request(as_index(rows)))
    except Exception as error:
        reraise(error, place)


class EachChunk(Flow):
    """An operation on each chunk of another flow."""

    def __init__(
        self, source: Flow, name: str, step: Callable[[Node], Node], by_name: bool, at_once: bool
    ) -> None:
        head = step(source.head())
        super().__init__(f"{name}({source.label})", head, source)
        self.source, self.step, self.by_name, self.at_once = source, step, by_name, at_once
        self.batch_size = head.batch_size

    def produce(self, cursor: Cursor) -> Iterator[Chunk]:
        asked = cursor._replace(batch_size=0) if self.at_once else cursor
        chunks = self.source.chunks(asked, by_name=self.by_name)
        if self.at_once:
            chunks = evaluated(chunks)
        elif self.batch_size:  # The function must get whole batches, wherever the tables end.
            runs = in_runs(chunks, cursor.batch_size or self.batch_size)
            first = self.source.first_schema
            chunks = (
                Chunk(take(each.node.replace(first_schema=first), rows), each.place_of(rows.start))
                for each, rows in runs
            )
        for node, place in chunks:
            try:
                result = self.step(node)
            except Exception as error:
                reraise(error, place)
            if result.length:
                yield Chunk(result, place + ", among the rows kept" * (result.length < node.length))


def also_on_streams(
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
