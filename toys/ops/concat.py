"""``concat``: datasets end to end."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, partial
from itertools import accumulate
from typing import Any

import numpy as np
import torch

from toys.blocks import Block, Dense, Objects, Ragged, Table
from toys.blocks.dense import to_tensor
from toys.blocks.scattered import ScatteredBlocks
from toys.blocks.table import woven
from toys.core.align import lined_up_row
from toys.core.chunking import Chunking
from toys.core.computed import Computed
from toys.core.hints import after_row_change, leftmost, naming_columns
from toys.core.limits import check_depth, check_length
from toys.core.lineage import lineage_of
from toys.core.origins import Origin
from toys.core.request import Request
from toys.core.schema import Schema, end_to_end
from toys.core.selections import Index, Selection, as_index, grouped
from toys.node import Deferred, Node, Reader
from toys.node.base import cached_if_found
from toys.node.columns import columns_at
from toys.node.reader import Staged, deferred_in
from toys.ops.align import following, lined_up, shared_collation
from toys.ops.chain import Chain
from toys.ops.flow import flow_of
from toys.ops.stream import as_flow
from toys.ops.subset import Subset, take
from toys.ops.turns import in_turns
from toys.ops.zip import Zip, child
from toys.sources.adapt import adapt_all

MOST_INDEXED_ROWS = 2**25
"""Beyond this, flattening nested subsets would cost more memory than it is worth."""


def concat(*datasets: Any) -> Node:
    """All the rows of the datasets, one dataset after another. Named columns line up by name.

    :param datasets: datasets or streams. If any is a stream, the result is one.

    >>> list(toys.concat([1, 2], range(3, 6)))
    [1, 2, 3, 4, 5]
    """
    if any(map(flow_of, datasets)):
        flows = list(map(as_flow, datasets))
        return Chain(concatenate([flow.head() for flow in flows]), flows)  # type: ignore[return-value]
    return concatenate(lined_up(adapt_all(datasets, "concat")))


def concatenate(parts: Sequence[Node], label: str = "concat") -> Node:
    """The dataset of all the rows of datasets that are lined up."""
    drawn, filled = [part.lineage for part in parts], [part for part in parts if part.length]
    inputs = [each for d in drawn for each in (d.inputs if d.label == label else [d])]
    more = sum([d.more for d in drawn if d.label == label])
    # A part that is itself a concat of many is probably being added to in a loop.
    node = Appended(filled) if more and len(filled) > 1 else concat_nodes(parts)
    check_depth(node.depth)
    hints = leftmost([part.hints for part in parts if part.hints])
    if hints and len(parts) > 1:
        hints = {**after_row_change(hints, label), **shared_collation(parts)}
        for name in () if node.schema.known else naming_columns(hints):
            owner = next(part for part in parts if part.hints.get(name) not in (None, {}))
            if owner is not parts[0]:
                hints |= following({name: hints[name]}, owner, node)
    return node.replace(hints=hints, lineage=lineage_of(label, node.length, inputs, more))


def concat_nodes(nodes: Sequence[Node]) -> Node:
    """Concatenate into at most one subset of one concat, however the nodes are nested."""
    filled = [node for node in nodes if node.length]
    if len(filled) <= 1:
        return filled[0] if filled else next((n for n in nodes if n.schema.known), nodes[0])
    parts = [part for node in filled for part in _parts_of(_joined(node))]
    concat = Concat(parts, filled if all(node.schema.known for node in filled) else parts)
    return _indexed(parts) if concat.length <= MOST_INDEXED_ROWS and _is_tangled(parts) else concat


def _joined(node: Node) -> Node:
    """The same rows, without an :class:`Appended` in front of their parts."""
    if type(node) is Subset and type(node.source) is Appended:
        whole = node.source.children[0]
        return take(whole, node.selection, distinct=node.distinct, sample=node.sample)
    return node.children[0] if type(node) is Appended else node


def _parts_of(node: Node) -> Sequence[Node]:
    source, rows = _unwrapped(node)
    if not (isinstance(source, Concat) and isinstance(rows, range) and rows.step == 1):
        return [node]
    starts = source.starts
    first, last = bisect_right(starts, rows[0]) - 1, bisect_right(starts, rows[-1]) - 1
    parts = list(source.children[first : last + 1])
    parts[-1] = take(parts[-1], range(rows.stop - starts[last]))
    parts[0] = take(parts[0], range(rows.start - starts[first], parts[0].length))
    return parts


def _unwrapped(node: Node) -> tuple[Node, Selection]:
    """A node as rows of its source. Computed rows stay whole, so that they are never listed."""
    if type(node) is Subset and not isinstance(node.selection, Computed):
        return node.source, node.selection
    return node, range(node.length)


def _is_tangled(parts: Sequence[Node]) -> bool:
    """Whether one index over the distinct sources would read faster than the parts as they are."""
    subsets = [_unwrapped(part) for part in parts if type(part) is Subset]
    if any(type(rows) is not range or type(source) is Concat for source, rows in subsets):
        return True
    return len(subsets) > 2 * len({_identity(source) for source, _ in subsets}) + 16


def _identity(node: Node) -> tuple[type, int, int]:
    return type(node), node.length, id(node.identity)


def _indexed(parts: Sequence[Node]) -> Node:
    """The same rows as one index into the sources that are still in use."""
    sources: dict[object, tuple[Node, int]] = {}
    total = 0

    def start_of(source: Node) -> int:
        nonlocal total
        key = _identity(source)
        if key not in sources:
            sources[key] = source, total
            total += source.length
        return sources[key][1]

    pieces = []
    for source, selection in map(_unwrapped, parts):
        rows = as_index(selection)
        if isinstance(source, Concat):
            owners = source.offsets.searchsorted(rows, "right") - 1
            shifts = np.zeros(len(source.children), np.intp)
            for k in np.flatnonzero(np.bincount(owners)).tolist():
                shifts[k] = start_of(source.children[k]) - source.starts[k]
            pieces.append(rows + shifts[owners])
        else:
            pieces.append(rows + start_of(source))
    sample = any(type(part) is Subset and part.sample for part in parts)
    distinct = [source for source, _ in sources.values()]
    return take(
        Concat(distinct, distinct) if len(distinct) > 1 else distinct[0],
        np.concatenate(pieces),
        sample=sample,
    )


class Concat(Node):
    """Two or more parts, none of them empty. Made by :func:`concat_nodes`."""

    def __init__(self, parts: Sequence[Node], alike: Sequence[Node]) -> None:
        """``alike`` holds the same rows, perhaps in fewer nodes, so that appending stays cheap."""
        self.starts = [0, *accumulate([part.length for part in parts])]
        check_length(self.starts[-1])
        super().__init__(self.starts[-1], end_to_end([node.schema for node in alike]), *alike)
        self.children, self.depth = tuple(parts), 1 + max([part.depth for part in parts])
        self.foreign = all(node.foreign for node in alike)
        if self.runs_code:
            self.schema = self.schema._replace(loose="")

    def row(self, i: int) -> Any:
        k = bisect_right(self.starts, i) - 1
        row = self.children[k].row(i - self.starts[k])
        return row if self.schema.known else self._lined_up(row, k)

    def _lined_up(self, row: Any, k: int) -> Any:
        """Order by name a tuple whose names were not known when the parts were put together."""
        if not isinstance(row, tuple):
            return row
        if (schema := self.children[k].schema).hides_names:
            row = schema.pack_named(row)
        return lined_up_row(row, self.describe()) if k and type(row) is not tuple else row

    def origin(self) -> Origin:
        return {"type": "concat", "parts": [part.origin() for part in self.children]}

    def chunking(self) -> Chunking:
        return Chunking.end_to_end([part.chunking() for part in self.children])

    def first_schema(self) -> Schema:
        return self.children[0].describe()

    def column(self, position: Any) -> Node:
        return concat_nodes([part.column(position) for part in self.children])

    def beneath(self, operation: Callable[[Node], Node]) -> Node:
        return concat_nodes([part.beneath(operation) for part in self.children])

    def pieces(self, rows: Selection) -> Iterator[tuple[Node, Selection]]:
        shares: Any = [(k, None, range(part.length)) for k, part in enumerate(self.children)]
        if not (isinstance(rows, range) and rows == range(self.length)):
            shares = self._route(as_index(rows))
        return (piece for k, _, own in shares for piece in self.children[k].pieces(own))

    @cached_property
    def offsets(self) -> Index:
        return np.array(self.starts, np.intp)

    @cached_property
    def _by_column(self) -> Node | None:
        """The same rows as one concatenation for each column, which can be gathered alone."""
        if self.schema.container not in (tuple, dict):
            return None
        widths, *others = {_zipped_widths(part) for part in self.children}
        if widths and not others:  # Wide arrays stay whole.
            return Zip([self.beneath(partial(child, k)) for k in range(len(widths))])
        return columns_at(self, range(self.schema.width), self.schema)

    @cached_if_found
    def _arrays(self) -> ScatteredBlocks | None:
        return ScatteredBlocks.of(part.in_memory() for part in self.children)

    def reader(self) -> Reader:
        if self._by_column:
            return self._by_column.reader()
        if arrays := self._arrays:
            take, cells = arrays.take, arrays.cells
            stack = torch.from_numpy if arrays.is_plain else to_tensor
            return Reader(
                lambda request: Dense(take(request.rows), cells), lambda rows: stack(take(rows))
            )
        gather_of = cache(lambda k: self.children[k].reader().gather)
        return Reader(partial(self._gather_by_part, gather_of))

    def _gather_by_part(self, gather_of: Callable[[int], Any], request: Request) -> Block:
        routes = list(self._route(request.rows)) or [(0, request.rows, request.rows)]
        blocks: list[Block] = [gather_of(k)(request.part(rows, at)) for k, at, rows in routes]
        may_have_names = not (self.schema.known or all(map(_has_no_tuple_names, blocks)))
        places = [at for _, at, _ in routes]
        block: Block
        if len(blocks) == 1 and not may_have_names:
            block = blocks[0]
        elif not may_have_names and (staged := in_turns(blocks, places)):
            block = staged
        elif not (may_have_names or any(map(deferred_in, blocks)) or _are_unlike(blocks)):
            block = woven(blocks, places)
        else:
            owners = (self.offsets.searchsorted(request.rows, "right") - 1).tolist()
            sources = {k: iter(each) for (k, _, _), each in zip(routes, blocks, strict=True)}
            values: Iterator[Any] = map(next, map(sources.__getitem__, owners))
            values = map(self._lined_up, values, owners) if may_have_names else values
            block = Deferred(values, len(owners))
        return Objects(list(block), self.schema.loose) if self.schema.loose else block

    def _route(self, index: Index) -> Iterator[tuple[int, Index, Index]]:
        """For each part that is asked: its number, its places in ``index``, and its own rows."""
        owners = self.offsets.searchsorted(index, "right") - 1
        rows = index - self.offsets.take(owners)
        return ((k, places, rows.take(places)) for k, places in grouped(owners))


class Appended(Concat):
    """Parts that are only joined, into its one child, when that is first needed.

    Joining takes time for each part within the parts, so to join at every turn of a loop that adds
    one would be quadratic.
    """

    def __init__(self, parts: Sequence[Node]) -> None:
        super().__init__(parts, parts)
        del self.children
        self.starts, self.depth = [0, self.length], max(map(_depth_once_joined, parts))
        self.pending: list[Any] = [p.pending if type(p) is Appended else p for p in parts]
        """Nodes, and lists like this one."""

    @cached_property
    def children(self) -> tuple[Node, ...]:  # type: ignore[override]
        parts: list[Node] = []
        stack: list[Any] = [self.pending]
        while stack:
            if isinstance(top := stack.pop(), list):
                stack += top[::-1]
            else:
                parts.append(top)
        # In place, so that copies of this node share the work, and so that no pickle is deep.
        self.pending[:] = [whole := concat_nodes(parts)]
        return (whole,)

    def row(self, i: int) -> Any:
        return self.children[0].row(i)

    def origin(self) -> Origin:
        return self.children[0].origin()

    def reader(self) -> Reader:
        return self.children[0].reader()


def _depth_once_joined(part: Node) -> int:
    """At most, a part's sources end up beneath one subset of one concat."""
    if type(part) is Appended:
        return part.depth
    source, _ = _unwrapped(_joined(part))
    return source.depth + (1 if type(source) is Concat else 2)


def _zipped_widths(node: Node) -> tuple[int, ...]:
    leaf = node.source if isinstance(node, Subset) else node
    return tuple([part.schema.width for part in leaf.children]) if type(leaf) is Zip else ()


def _has_no_tuple_names(block: Block) -> bool:
    if type(block) is Table:
        return block.schema.container is dict or not block.schema.named
    return isinstance(block, Dense | Ragged | Staged)


def _are_unlike(blocks: Sequence[Block]) -> bool:
    """Whether joining the blocks would only list their values, or add names to them."""
    return len({(type(block), block.schema.columns) for block in blocks}) > 1
