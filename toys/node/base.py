"""The interface that every source and operation is read through."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from operator import attrgetter
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from toys.blocks import Block
from toys.core.chunking import Chunking
from toys.core.hints import Hints
from toys.core.limits import check_depth
from toys.core.lineage import Lineage, lineage_of
from toys.core.origins import Origin, beside, source_of
from toys.core.portable import uncached
from toys.core.randomness import generators_kept
from toys.core.request import Request
from toys.core.schema import UNKNOWN, Schema, record, schema_of
from toys.core.selections import Index, Selection
from toys.node.reader import Reader


class Node:
    """A sequence of values: a dataset's rows, or the cells of one column.

    A subclass writes :meth:`reader`, and :meth:`row` if it runs the user's code or can be quicker.
    A node trusts its row numbers, since the view in front of it has checked them.
    """

    runs_code = False
    """Whether a read calls the user's code, which may be slow, random or wrong."""
    augmented = False
    """Whether some of that code came from ``augment``."""
    takes_generators = False
    """Whether some of that code is given a generator for each row."""
    decodes = False
    """Whether image files are decoded, which a resize above may have a say in."""
    batch_size = 0
    """If some of that code is batched, how many rows it gets at a time outside a loader."""
    foreign = False
    """Whether rows come from the user's object as they are, so that gathering gains nothing."""
    is_fixed = False
    """For a source, whether its values are beyond the user's reach, so may be read early."""
    frame = False
    """Whether the children are the columns of one table of the user's, such as a DataFrame."""
    root: Origin | None = None
    """The origin, where it is neither that of the children nor that of the ``identity``."""
    code: Any = None
    """The user's function or dataset that this very node calls."""
    draw: tuple[object, ...] = ()
    """Nodes with the same code and the same ``draw`` give one value within a row."""
    chunked_bytes = 0
    """The size of the largest source beneath that is cheap only in runs of rows."""
    chunks: Any = None
    """For such a source, what loads them."""
    depth = 0

    # These two belong to a whole dataset, and mean nothing on the nodes inside one.
    hints: Hints = MappingProxyType({})
    lineage = Lineage("rows", 0)

    def __init__(self, length: int, schema: Schema = UNKNOWN, *children: Node) -> None:
        self.length, self.schema, self.children = length, schema, children
        self.identity: object = object()
        """Two nodes of one class and length that have the very same one hold the same values."""
        for child in children:
            if child.runs_code:
                self.runs_code = True
                self.augmented |= child.augmented
                self.takes_generators |= child.takes_generators
                self.decodes |= child.decodes
                self.batch_size = max(self.batch_size, child.batch_size)
            if child.chunked_bytes > self.chunked_bytes:
                self.chunked_bytes = child.chunked_bytes
            self.depth = max(self.depth, child.depth + 1)

    def reader(self) -> Reader:
        """Compile the plan. A loader does that once an epoch."""
        raise NotImplementedError

    def row(self, i: int) -> Any:
        """Read one value. It may share memory with the source."""
        return self.reader()(Request(np.array([i]))).value(0)

    def column(self, position: Any) -> Node:
        """The node of one column's cells, which reads no other. The columns must be known.

        Where rows are arrays, ``position`` may be a slice, which gives narrower rows.
        """
        return self

    def beneath(self, operation: Callable[[Node], Node]) -> Node:
        """Apply an operation on columns beneath the operations that only choose rows."""
        return operation(self)

    def pieces(self, rows: Selection) -> Iterator[tuple[Node, Selection]]:
        """The nodes beneath those operations that hold these rows, each with its share."""
        yield self, rows

    def origin(self) -> Origin:
        """Which source rows these rows came from."""
        if self.root or not self.children:
            return self.root or source_of(self.identity, self.length)
        return beside([child.origin() for child in self.children])

    def rooted(self, origin: Origin) -> Self:
        """Give a new node, and each of its columns, this origin."""
        for node in self.walk() if self.children else [self]:
            node.root = origin
        return self

    def in_memory(self) -> Block | None:
        """All the values, if they make a block without a read or a copy. Do not change it."""
        return None

    def outline(self) -> Node:
        """A node whose cells have the same shapes. It may be cheaper, and have other values."""
        return self

    def chunking(self) -> Chunking:
        """Which chunk each row lies in."""
        if not self.chunked_bytes:
            return Chunking.free(self.length)
        return max(self.children, key=attrgetter("chunked_bytes")).chunking()

    def describe(self) -> Schema:
        """The schema, or if that does not know the columns, those of row 0."""
        return self.schema if self.schema.known else self.first_schema()

    def first_schema(self) -> Schema:
        return self._schema_of_row_0

    @cached_property
    def _schema_of_row_0(self) -> Schema:
        with generators_kept():
            return schema_of(self.row(0)) if self.length else record(())

    @property
    def may_draw(self) -> bool:
        """Whether a read calls code that is the user's own, and may draw random numbers."""
        return self.runs_code and any(node.code is not None for node in self.walk())

    @property
    def code_key(self) -> tuple[Any, ...]:
        return id(self.code), *self.draw

    @cached_property
    def children_share_code(self) -> bool:
        running = [child for child in self.children if child.runs_code]
        keys = [
            key
            for child in (running if len(running) > 1 else ())
            for key in {node.code_key for node in child.walk() if node.code is not None}
        ]
        return len(set(keys)) < len(keys)

    def drawn_again(self, draw: object) -> Node:
        """The same plan, whose random code gives other values than this one's."""
        if not self.runs_code:
            return self
        twins = {id(child): child.drawn_again(draw) for child in self.children}
        twin = object.__new__(type(self))
        vars(twin).update(
            {name: twins.get(id(value), value) for name, value in uncached(self).items()},
            children=tuple([twins[id(child)] for child in self.children]),
            draw=(*self.draw, draw),
        )
        return twin

    def walk(self) -> Iterator[Node]:
        """This node and all that it reads from, each once."""
        stack, seen = [self], {id(self)}
        while stack:
            yield (node := stack.pop())
            fresh = {id(child): child for child in node.children if id(child) not in seen}
            seen.update(fresh)
            stack += fresh.values()

    def replace(self, **attributes: Any) -> Self:
        """A copy with some attributes changed."""
        twin = object.__new__(type(self))
        twin.__dict__ = {**self.__dict__, **attributes}
        return twin

    def with_assigned(self, names: Iterable[str | None]) -> Self:
        return self.replace(lineage=self.lineage._replace(assigned=frozenset(names)))

    def __getstate__(self) -> dict[str, Any]:
        # What is cached may hold addresses, which mean nothing in another process.
        root = {} if self.children else {"root": self.origin()}
        return root | {k: v for k, v in uncached(self).items() if k not in ("hints", "lineage")}


class Source(Node):
    """A node that makes its blocks itself."""

    def fetch(self, rows: Index) -> Block:
        """Read these rows into a block that the caller may change."""
        raise NotImplementedError

    def reader(self) -> Reader:
        fetch = self.fetch
        return Reader(lambda request: fetch(request.rows))


def oversized(node: Node) -> Chunking | None:
    """The chunks of a node, if a process cannot hold them all."""
    tables = {each.chunks for each in node.walk()} - {None} if node.chunked_bytes else ()
    if not tables or sum(t.sizes.sum() for t in tables) <= min(t.memory for t in tables):
        return None
    return None if (chunking := node.chunking()).fits else chunking


class cached_if_found(cached_property[Any]):
    """A shortcut that is sought until there is one, since a store's come once it is checked."""

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if (value := super().__get__(instance, owner)) is None:
            vars(instance).pop(self.attrname, None)
        return value


def derived(label: str, node: Node, hints: Hints, *inputs: Node) -> Node:
    """The dataset that an operation called ``label`` made from ``inputs``."""
    check_depth(node.depth)
    lineage = lineage_of(label, node.length, [each.lineage for each in inputs])
    return node.replace(hints=hints, lineage=lineage)
