"""``windows``: runs of consecutive rows."""

from collections.abc import Sequence
from functools import cached_property, partial
from itertools import islice
from numbers import Integral
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from toys.blocks import Block, Dense, Objects, table_of
from toys.blocks.export import to_batch
from toys.core.checks import at_least
from toys.core.chunking import Chunking
from toys.core.errors import BatchError
from toys.core.hints import after_row_change, without_row_collator
from toys.core.limits import check_listable
from toys.core.origins import Origin, is_shuffled, levels_of
from toys.core.request import Request
from toys.core.schema import Schema, as_key, record
from toys.core.selections import Index, as_index, narrowed, runs
from toys.node import Columns, Deferred, InMemory, Node, Reader, derived, read
from toys.node.base import cached_if_found
from toys.ops.codes import Codes, per_row
from toys.ops.rearrange import may_be_assigned
from toys.ops.subset import Subset, take
from toys.sources import adapt


def windows(ds: Any, size: int, *, step: int = 1, ahead: int = 0, groups: Any = None) -> Node:
    """Runs of consecutive rows. Each column gains an axis of ``size``.

    :param ds: the dataset, with each series in the order of time.
    :param size: how many rows a window has.
    :param step: how many rows after one window's start the next one starts.
    :param ahead: appends a column ``future``, with so many next values of the last column.
    :param groups: a column, or one value per row, that tells several series apart. No window holds
        rows of two. Their rows may be interleaved.

    >>> list(toys.windows(np.arange(6), 3, step=2, ahead=1))
    [(array([0, 1, 2]), array([3])), (array([2, 3, 4]), array([5]))]
    """
    source, size, step = adapt(ds), at_least(1, size, "size"), at_least(1, step, "step")
    span = size + at_least(0, ahead, "ahead")
    origin = source.origin()
    if span > 1 and (any(each.get("sample") for each in levels_of(origin)) or is_shuffled(origin)):
        raise ValueError(
            "a shuffle, a mix, a random split or a fold reordered these rows or left gaps in them, "
            "so their windows would not be consecutive. Make the windows first, and shuffle or mix "
            "those. Split in order, with shuffle=False or TimeSeriesSplit, and make the windows of "
            "each part. To choose the rows yourself, use toys.subset."
        )
    if ahead and may_be_assigned(source, -1) and not source.lineage.label.startswith("select"):
        raise ValueError(
            "ahead= continues the last column, which may be a feature that assign added. Right "
            "before windows, put the one to continue last with toys.select."
        )
    if groups is None:
        node = _windows(source, None, size, span, step)
    else:
        if ahead and isinstance(groups, str | Integral) and _is_last(source.describe(), groups):
            raise ValueError(
                "ahead= continues the last column, which only tells the series apart. Put the "
                "values last with toys.select."
            )
        check_listable(source.length, "windows with groups")
        order, starts = _series(per_row(source, groups, "groups"), span, step)
        node = take(_windows(source, order, size, span, 1), starts)
    hints = without_row_collator(after_row_change(source.hints, "windows"), "windows")
    return derived(f"windows({size}, step={step})", node, hints, source)


def _is_last(schema: Schema, column: Any) -> bool:
    return schema.position(as_key(column)) == schema.width - 1


def _series(codes: Codes, span: int, step: int) -> tuple[Index | None, Index]:
    """The order that makes each series one run, if they are not yet, and where windows start."""
    ends = np.append(np.flatnonzero(codes[1:] != codes[:-1]) + 1, len(codes))
    order = None
    if len(ends) > codes.max(initial=0) + 1:
        order, ends = narrowed(codes).argsort(kind="stable"), np.bincount(codes).cumsum()
    firsts = np.append(0, ends[:-1])
    counts = ((ends - firsts - span) // step + 1).clip(0)
    starts = runs(firsts, counts, step)
    if order is not None:  # Windows keep the order of their first rows, which is that of time.
        by_row = np.full(len(order), -1)
        by_row[order.take(starts)] = starts
        starts = by_row[by_row >= 0]
    return order, starts


def _windows(source: Node, order: Index | None, size: int, span: int, step: int) -> Node:
    if not source.schema.known:
        rows = source if order is None else take(source, order)
        return Windows(rows, span, step, range(span), past=size)
    cells = [_in_order(source.column(j), order) for j in range(source.schema.width)]
    columns = [Windows(each, span, step, range(size)) for each in cells]
    if span > size:
        columns.append(future := Windows(cells[-1], span, step, range(size, span)))
        *others, last = source.schema.names
        if source.schema.named:  # In this order, they only tell which column is continued.
            future.schema = future.schema.meaning_also(made_from=(last, *sorted(others, key=str)))
    length = len(range(0, source.length - span + 1, step))
    return Columns(_with_future(source.schema, span > size), columns, length)


def _in_order(cells: Node, order: Index | None) -> Node:
    """A frame's numbers are copied into that order, where a window is read many times faster."""
    if order is None:
        return cells
    is_numbers = cells.schema.shape is not None and not cells.runs_code
    is_held = is_numbers and all(_is_held(each) for each in cells.walk() if not each.children)
    return Copied(cells, order, False, False) if is_held else take(cells, order)


def _is_held(source: Node) -> bool:
    """The user's own arrays and tensors are not: a copy would miss a change to them."""
    block = source.block if type(source) is InMemory else None
    return type(block) is Dense and type(block.data) is np.ndarray


class Copied(Subset):
    """Rows that are put into one array once they are asked for as one."""

    @cached_property
    def _block(self) -> Block:
        return read(self)

    def in_memory(self) -> Block:
        return self._block


def edges_of(cells: Node) -> list[Node]:
    """Of a column of windows, the first cell of each and the last, futures included."""

    def edge(is_last: bool, leaf: Node) -> Node:
        if not isinstance(leaf, Windows) or leaf.past:
            return leaf
        return Windows(leaf.source, leaf.span, leaf.step, range(leaf.span)[-is_last:][:1])

    has_windows = any(isinstance(node, Windows) for node in cells.walk())
    return [cells.beneath(partial(edge, end)) for end in (False, True)] if has_windows else [cells]


def _with_future(schema: Schema, has_future: bool) -> Schema:
    future = ("future" if schema.named else None,) * has_future
    return record(schema.names + future, mapping=schema.container is dict)


class Windows(Node):
    """Value ``i`` stacks this ``part`` of the ``span`` cells from cell ``i * step`` on.

    With ``past``, the source has rows. Each column stacks so many, and the last then the others.
    """

    def __init__(self, source: Node, span: int, step: int, part: range, past: int = 0) -> None:
        shape = None if past or source.schema.shape is None else (len(part), *source.schema.shape)
        schema = Schema(shape=shape, meaning=source.schema.meaning.without_dtype)
        super().__init__(len(range(0, source.length - span + 1, step)), schema, source)
        self.source, self.span, self.step, self.part, self.past = source, span, step, part, past

    def origin(self) -> Origin:
        known = {"size": self.span, "step": self.step}
        return {"type": "windows", **known, "parts": [self.source.origin()]}

    def chunking(self) -> Chunking:
        return self.source.chunking().at(range(0, self.length * self.step, self.step))

    @cached_if_found
    def _strided(self) -> Dense | None:
        """All the windows as one array that shares the source's memory, if the source is one."""
        block = self.source.in_memory()
        if not (isinstance(block, Dense) and self.schema.shape and self.length):
            return None
        data, size = block.data[self.part.start :], len(self.part)
        if not isinstance(data, np.ndarray):
            return block.like(data.unfold(0, size, self.step).movedim(-1, 1))
        return block.like(np.moveaxis(sliding_window_view(data, size, axis=0)[:: self.step], -1, 1))

    def row(self, i: int) -> Any:
        if self._strided:
            return self._strided.take(np.array([i])).value(0)  # A copy, since windows overlap.
        start = i * self.step
        return self._stacked([self.source.row(start + k) for k in self.part], start)

    def reader(self) -> Reader:
        if self._strided:
            return InMemory(self._strided).reader()
        gather, size, shape = self.source.reader().gather, len(self.part), self.schema.shape

        def stacked(request: Request) -> Block:
            starts = request.rows * self.step
            rows = (starts[:, None] + as_index(self.part)).reshape(-1)
            block = gather(request.part(rows, np.arange(len(rows)) // size))
            if shape and isinstance(block, Dense) and block.schema.known:
                return block.like(block.data.reshape(len(starts), *shape))
            values = iter(block)
            each = (self._stacked(list(islice(values, size)), at) for at in starts.tolist())
            return Deferred(each, len(starts))

        return Reader(stacked)

    def _stacked(self, values: Sequence[Any], start: int) -> Any:
        if not self.past:
            return to_batch(Objects(values, self.source.schema.loose))
        try:
            table = table_of(Objects(values), self.source)
        except BatchError as error:
            raise error.among(range(start, start + self.span)) from None
        cells = [to_batch(part.take(np.arange(self.past))) for part in table.parts]
        if self.span > self.past:
            cells.append(to_batch(table.parts[-1].take(np.arange(self.past, self.span))))
        return _with_future(table.schema, self.span > self.past).pack_named(cells)
