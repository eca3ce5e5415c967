"""``zip``: datasets side by side."""

import builtins
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

from toys.blocks import Block, Zipped
from toys.collate.by_column import ByPart, as_collator
from toys.core.align import merged, take_apart
from toys.core.hints import (
    Lost,
    Moved,
    after_column_change,
    leftmost,
    positions_of,
    without_row_collator,
)
from toys.core.request import Request
from toys.core.schema import Key, Row, Schema, at_the_ends, schema_of, side_by_side
from toys.node import Columns, Deferred, Node, Reader, derived
from toys.sources.adapt import adapt_all, common_length, drawing_apart


def zip(*datasets: Any) -> Node:
    """All the columns of the datasets, side by side. Their lengths must agree.

    An array's rows are split along their first axis, so ``zip`` reads a ``(100, 5)`` array as five
    columns. To keep it as one, use :func:`columns`.

    :param datasets: in the order of their columns.

    >>> features = np.random.random(size=(100, 1, 5))
    >>> target = np.prod(features, axis=-1)
    >>> toys.shape(toys.zip(features, target))
    ((5,), ())
    """
    parts = drawing_apart(datasets, adapt_all(datasets, "zip"))
    common_length(parts, "zip")
    moved = [
        after_column_change(part.hints, partial(_move, parts, k))
        for k, part in enumerate(parts)
        if part.hints
    ]
    hints = dict(without_row_collator(leftmost(moved), "zip"))
    own = [part.hints.get("collate_fn") for part in parts]
    if lost := [hint for hint in own if isinstance(hint, Lost)]:
        hints["collate_fn"] = lost[0]
    elif any(map(callable, own)):
        pairs = builtins.zip(own, parts, strict=True)
        hints["collate_fn"] = ByPart([as_collator(f, part) if f else None for f, part in pairs])
        return derived("zip", Zip(parts, keeps_parts=True), hints, *parts)
    elif any(own):
        hints["collate_fn"] = {k: f for h in moved for k, f in (h.get("collate_fn") or {}).items()}
    return derived("zip", zip_nodes(parts), hints, *parts)


def _move(parts: Sequence[Node], k: int, key: Key | Moved) -> Sequence[Key | Moved]:
    """What a column of part ``k`` is called in the zip."""
    if isinstance(key, str):
        if not any(key in part.schema.names for j, part in enumerate(parts) if j != k):
            return [key]
    elif isinstance(key, int) and not parts[k].schema.known:
        if k == (0 if key >= 0 else len(parts) - 1):  # Nothing stands between it and its end.
            return [key]
    destinations = partial(_positions, parts[: k + 1])
    is_known = all(part.schema.known for part in parts[: k + 1])
    return destinations(key) if is_known else [Moved(key, k, destinations)]


def _positions(parts: Sequence[Node], key: Key | Moved) -> list[int]:
    before = sum(part.describe().width for part in parts[:-1])
    return [before + j for j in positions_of(key, parts[-1].describe())]


def zip_nodes(nodes: Sequence[Node]) -> Node:
    """The node of all the columns of these."""
    parts = [part for node in nodes for part in parts_of(node)]
    zipped = Zip(parts)
    # A wide array stays whole, since one gather of its rows beats one for each column.
    is_narrow = all((type(p) is Columns and not p.frame) or p.schema.width == 1 for p in parts)
    if not (zipped.schema.known and is_narrow):
        return zipped
    columns = [part.column(j) for part in parts for j in range(part.schema.width)]
    return Columns(zipped.schema, columns, zipped.length)


def parts_of(node: Node) -> Sequence[Node]:
    """The datasets that stand side by side in a node."""
    return node.children if isinstance(node, Zip) and not node.keeps_parts else [node]


def child(k: int, zipped: Node) -> Node:
    return zipped.children[k]


def last_parts(node: Node, *, is_last: bool = False) -> Iterator[Node]:
    """The datasets that end a zip, among those that give this node its rows."""
    for leaf, _ in node.pieces(range(node.length)):
        if isinstance(leaf, Zip):
            yield from last_parts(leaf.children[-1], is_last=True)
        elif is_last:
            yield leaf


class TupleOfParts(Row):
    parts: Sequence[Any]


class DictOfParts(dict[Any, Any]):
    parts: Sequence[Any]


class Zip(Node):
    """Row ``i`` holds all the columns of row ``i`` of each child.

    With ``keeps_parts``, it also remembers those rows, for each part's own collator.
    """

    def __init__(self, parts: Sequence[Node], *, keeps_parts: bool = False) -> None:
        schemas = [part.schema for part in parts]
        is_known = all(schema.known for schema in schemas) and not keeps_parts
        if is_known:
            meanings = tuple(chain.from_iterable(each.column_meanings for each in schemas))
            schema = side_by_side(schemas)._replace(meanings=meanings)
        else:
            schema = Schema(meaning=at_the_ends(schemas[0], schemas[-1]))
        super().__init__(parts[0].length, schema, *parts)
        self.keeps_parts = keeps_parts

    def row(self, i: int) -> Any:
        if self.runs_code and self.children_share_code:
            return super().row(i)
        return self._merged([part.row(i) for part in self.children])

    def _merged(self, rows: Sequence[Any]) -> Any:
        whole = merged(rows, self.children, self.schema)
        if not self.keeps_parts:
            return whole
        row: Any = DictOfParts(whole) if isinstance(whole, dict) else TupleOfParts(whole)
        row.names, row.parts = schema_of(whole).names, list(map(_in_order, rows, self.children))
        return row

    def reader(self) -> Reader:
        gathers = [part.reader().gather for part in self.children]

        def gather(request: Request) -> Block:
            blocks, count = [each(request) for each in gathers], len(request.rows)
            if self.keeps_parts:
                return Deferred(map(self._merged, builtins.zip(*blocks, strict=True)), count)
            return Zipped(self.schema, blocks, count, self.children)

        return Reader(gather).remembering() if self.children_share_code else Reader(gather)

    def column(self, position: Any) -> Node:
        for part in self.children:
            if position < part.schema.width:
                break
            position -= part.schema.width
        return part.column(position)


def _in_order(row: Any, part: Node) -> Any:
    """A part's row, with named columns in the order that the zip has them in."""
    schema, cells = take_apart(row, part)
    return row if part.schema.known or schema.names == schema_of(row).names else schema.pack(cells)
