"""``describe``: which rows it reads, and how it takes them apart."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np
from torch.utils.data import IterableDataset

from toys.blocks import Block
from toys.core.checks import at_least
from toys.core.cursor import Cursor
from toys.core.limits import MOST_SHUFFLED_ROWS
from toys.core.randomness import generator_for, generators_kept
from toys.core.schema import BARE, Schema, schema_of
from toys.core.selections import Index
from toys.node import Node
from toys.node.scan import Scanner, scan
from toys.ops.flow import Flow, flow_of, scanned
from toys.ops.select import pick
from toys.ops.stream import Shards
from toys.ops.subset import take
from toys.sources import adapt
from toys.summary.columns import Figures
from toys.summary.report import SHOWN_ROWS, Summary, counted

MOST_COLUMNS = 40
STRETCHES, STRETCH_ROWS = 8, 2**16
"""Data in chunks is sampled at so many places, among so many rows at each."""


def describe(ds: Any, *, sample: int = 1000) -> Summary:
    """Summarise a dataset: as text in a terminal, and as HTML with thumbnails in a notebook.

    It gives each column's dtype, shape, missing values and range, the balance of labels, a
    histogram of lengths that vary, and a few rows. The random generators are left as they were.

    :param ds: a dataset or a stream. Its first 40 columns are described.
    :param sample: the most rows to read, on which every figure rests. They are the first of a
        stream, and otherwise a random choice that is the same each time.

    >>> toys.describe(toys.columns(x=[0.5, float("nan"), 2.5]))
    1 column. Read all 3 rows.
    <BLANKLINE>
    column  dtype    shape  missing  range
    x       float64  ()     1 (33%)  0.5 to 2.5
    <BLANKLINE>
    row  0    1    2
    x    0.5  nan  2.5
    """
    sample, tally = at_least(1, sample, "sample"), Tally()
    with generators_kept():
        if flow_of(ds) or isinstance(ds, IterableDataset):
            for node, block in _first_blocks(flow_of(ds) or Shards([ds], iter), sample):
                tally.expect(node)
                tally.add(node, block, range(tally.count, tally.count + block.length))
            extent = "the first" if tally.count == sample else "all"
            read = f"Read {extent} {counted(tally.count, 'row')} of a stream."
        else:
            rows, read = _chosen_rows(node := adapt(ds), sample)
            tally.expect(node)
            for block in scan(_narrowed(node), "describe", rows):
                tally.add(node, block, block.rows.tolist())
    width = counted(tally.width, "column")
    if tally.width > MOST_COLUMNS:
        width = f"The first {MOST_COLUMNS} of {width}"
    return Summary(f"{width}. {read}", list(tally.columns.values()), tally.count, tally.shown)


def _chosen_rows(node: Node, sample: int) -> tuple[Index, str]:
    """The rows to read, and a sentence that says which they are."""
    if node.length <= sample:
        return np.arange(node.length), f"Read all {counted(node.length, 'row')}."
    # Evenly spaced rows could fall in step with labels that take turns.
    rng, where = generator_for("describe"), ""
    if node.chunked_bytes:
        pool, part = _in_few_chunks(node, sample)
        rows = rng.choice(pool, min(sample, len(pool)), replace=False)
        where = f" from {part}"
    else:
        rows = rng.choice(node.length, sample, replace=False)
    return np.sort(rows), f"Read {len(rows):,} of {node.length:,} rows, at random{where}."


def _in_few_chunks(node: Node, sample: int) -> tuple[Index, str]:
    """Enough rows from all along a dataset that lie in few chunks, and words for where."""
    pool = take(node, rows := _stretches(node.length, max(STRETCH_ROWS, sample)))
    if any(each.length > MOST_SHUFFLED_ROWS for each in pool.walk()):
        # To list the chunks of so many rows might fill the memory.
        return _stretches(node.length, sample), f"{STRETCHES} stretches"
    ids = pool.chunking().chunks_of(np.arange(len(rows)))
    chosen = np.unique(ids)
    # It takes more chunks to hold the sample if they are small.
    if len(chosen) > (count := max(STRETCHES, -(-sample * len(chosen) // len(rows)))):
        chosen = np.unique(ids[np.linspace(0, len(ids) - 1, count).astype(np.intp)])
    return rows[np.isin(ids, chosen)], counted(len(chosen), "chunk")


def _stretches(length: int, size: int) -> Index:
    """Evenly spaced runs of ``size`` rows each."""
    size = min(size, length)
    starts = np.array([(length - size) * k // (STRETCHES - 1) for k in range(STRETCHES)])
    return np.unique(starts[:, None] + np.arange(size))


def _first_blocks(flow: Flow, count: int) -> Iterator[tuple[Node, Block]]:
    scanner = Scanner()
    for chunk in flow.chunks(Cursor()):
        front = take(_narrowed(chunk.node), range(min(count, chunk.node.length)))
        for _, block in scanned(chunk._replace(node=front), scanner, Cursor()):
            yield chunk.node, block
        if not (count := count - front.length):
            return


def _narrowed(node: Node) -> Node:
    """Without the columns that will not be shown, where they can be left unread."""
    if node.schema.width <= MOST_COLUMNS or _holds_grids(node.schema):
        return node
    # A slice keeps a sparse matrix sparse.
    return (
        node.column(slice(MOST_COLUMNS)) if node.schema.shape else pick(node, range(MOST_COLUMNS))
    )


def _holds_grids(schema: Schema) -> bool:
    """Whether each row is an array with several axes, such as an image."""
    return len(schema.shape or ()) > 1


def _are_cells(block: Block) -> bool:
    """Whether rows are images or sequences, which say more whole than as a column an item."""
    schemas = set(map(schema_of, block))
    if any(schema.container not in (list, np.ndarray) for schema in schemas):
        return False
    return len(schemas) > 1 or getattr(block.value(0), "ndim", 0) > 1


class Tally:
    """The columns of the rows that have been read. No row is kept, since photos are large."""

    def __init__(self) -> None:
        self.columns: dict[Any, Figures] = {}
        self.keys: set[Any] = set()
        self.shown: list[int] = []
        self.count = self.width = 0
        self.are_cells = False

    def expect(self, node: Node) -> None:
        """Take note of what is known without a read, which is all that an empty dataset has."""
        if _holds_grids(node.schema):
            self.are_cells = True
            self._column(BARE, 0).expect(node.schema)
            return
        for j in range(min(node.schema.width, MOST_COLUMNS)):
            self._column(node.schema, j).expect(node.column(j).schema)

    def add(self, node: Node, block: Block, numbers: Iterable[int]) -> None:
        if not self.count and not node.schema.known:
            self.are_cells = _are_cells(block)
        known = BARE if self.are_cells else node.schema
        for number, row in zip(numbers, block, strict=True):
            schema = known if known.known else schema_of(row)
            if is_shown := self.count < SHOWN_ROWS:
                self.shown.append(number)
            for j, cell in enumerate(islice(schema.cells(row), MOST_COLUMNS)):
                self._column(schema, j).add(cell, number if is_shown else None)
            if not known.known and known.meaning.classes and 0 < schema.width <= MOST_COLUMNS:
                self._column(schema, schema.width - 1).classes = known.meaning.classes
            self.count += 1

    def _column(self, schema: Schema, j: int) -> Figures:
        name = schema.names[j]
        key = (name,) if schema.container is dict else (name, j)
        column = self.columns.get(key) or Figures(j if name is None else name)
        if len(self.columns) < MOST_COLUMNS:
            self.columns[key] = column
        self.keys.add(key)
        self.width = max(self.width, schema.width, len(self.keys))
        return column
