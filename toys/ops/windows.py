"""``windows``: runs of consecutive rows."""

from collections.abc import Sequence
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from toys.blocks import Block, Dense, Objects, table_of
from toys.blocks.export import to_batch
from toys.core.checks import at_least
from toys.core.errors import BatchError
from toys.core.hints import after_row_change, without_row_collator
from toys.core.origins import Origin, is_shuffled, within
from toys.core.request import Request
from toys.core.schema import Schema
from toys.node import Columns, Deferred, InMemory, Node, Reader, derived
from toys.sources import adapt


def windows(ds: Any, size: int, *, step: int = 1) -> Node:
    """Every ``step``-th run of ``size`` consecutive rows. Each column gains an axis of ``size``.

    >>> series = toys.columns(np.arange(5))
    >>> list(toys.windows(series, 3, step=2))
    [(array([0, 1, 2]),), (array([2, 3, 4]),)]
    """
    source, size, step = adapt(ds), at_least(1, size, "size"), at_least(1, step, "step")
    origin = source.origin()
    if size > 1 and (any(each.get("sample") for each in within(origin)) or is_shuffled(origin)):
        raise ValueError(
            "a shuffle, a mix, a random split or a fold reordered these rows or left gaps in them, "
            "so their windows would not be consecutive. Make the windows first, and shuffle or mix "
            "those. Split in order, with shuffle=False or TimeSeriesSplit, and make the windows of "
            "each part. To choose the rows yourself, use toys.subset."
        )
    node: Node = Windows(source, size, step, of_rows=True)
    if source.schema.known:
        every = range(source.schema.width)
        columns = [Windows(source.column(j), size, step) for j in every]
        node = Columns(source.schema.pick(every), columns, node.length)
    hints = without_row_collator(after_row_change(source.hints, "windows"), "windows")
    return derived(f"windows({size}, step={step})", node, hints, source)


class Windows(Node):
    """Value ``i`` stacks ``size`` cells from cell ``i * step`` on, or each column of such rows."""

    def __init__(self, source: Node, size: int, step: int, *, of_rows: bool = False) -> None:
        shape = None if of_rows or source.schema.shape is None else (size, *source.schema.shape)
        schema = Schema(shape=shape, meaning=source.schema.meaning._replace(dtype=None))
        super().__init__(len(range(0, source.length - size + 1, step)), schema, source)
        self.source, self.size, self.step, self.of_rows = source, size, step, of_rows

    def origin(self) -> Origin:
        known = {"size": self.size, "step": self.step}
        return {"type": "windows", **known, "parts": [self.source.origin()]}

    @cached_property
    def _strided(self) -> Dense | None:
        """All the windows as one array that shares the source's memory, if the source is one."""
        block = self.source.in_memory()
        if not (isinstance(block, Dense) and self.schema.shape and self.length):
            return None
        if not isinstance(block.data, np.ndarray):
            return block.like(block.data.unfold(0, self.size, self.step).movedim(-1, 1))
        runs = sliding_window_view(block.data, self.size, axis=0)[:: self.step]
        return block.like(np.moveaxis(runs, -1, 1))

    def row(self, i: int) -> Any:
        if self._strided:
            return self._strided.take(np.array([i])).value(0)  # A copy, since windows overlap.
        start = i * self.step
        return self._stacked([self.source.row(start + k) for k in range(self.size)], start)

    def reader(self) -> Reader:
        if self._strided:
            return InMemory(self._strided).reader()
        gather, size, shape = self.source.reader().gather, self.size, self.schema.shape

        def stacked(request: Request) -> Block:
            starts = request.rows * self.step
            rows = (starts[:, None] + np.arange(size)).reshape(-1)
            block = gather(request.part(rows, np.arange(len(rows)) // size))
            if shape and isinstance(block, Dense) and block.schema.known:
                return block.like(block.data.reshape(len(starts), *shape))
            values = iter(block)
            each = (self._stacked(list(islice(values, size)), at) for at in starts.tolist())
            return Deferred(each, len(starts))

        return Reader(stacked)

    def _stacked(self, values: Sequence[Any], start: int) -> Any:
        if not self.of_rows:
            return to_batch(Objects(values, self.source.schema.loose))
        try:
            table = table_of(Objects(values), self.source)
        except BatchError as error:
            raise error.among(range(start, start + self.size)) from None
        return table.schema.pick(range(table.schema.width)).pack_named(map(to_batch, table.parts))
