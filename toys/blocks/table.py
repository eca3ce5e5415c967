"""Rows whose columns are blocks of their own, and how any block of rows becomes one."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, repeat
from typing import Any, Self

import numpy as np

from toys.blocks.base import Block
from toys.blocks.dense import Dense
from toys.blocks.objects import Objects
from toys.core.align import Described, merged
from toys.core.errors import BatchError, abridged
from toys.core.schema import ATOMS, BARE, Schema, schema_of, side_by_side
from toys.core.selections import Index, inverse


class Table(Block):
    """Row ``i`` holds value ``i`` of each part."""

    schema: Schema = BARE

    def __init__(self, schema: Schema, parts: Sequence[Block], length: int) -> None:
        self.schema, self.parts, self.length = schema, parts, length

    def like(self, parts: Sequence[Block], length: int) -> Table:
        """The same columns, with other data."""
        return Table(self.schema, parts, length)

    def _rows(self, parts: Sequence[Iterable[Any]]) -> Iterator[Any]:
        rows = zip(*parts, strict=True) if parts else repeat((), self.length)
        return rows if self.schema.container is tuple else map(self.schema.pack, rows)

    def value(self, i: int) -> Any:
        return next(self._rows([[part.value(i)] for part in self.parts]))

    def __iter__(self) -> Iterator[Any]:
        return self._rows(self.parts)

    def own_values(self) -> Iterable[Any]:
        return self._rows([part.own_values() for part in self.parts])

    def take(self, index: Index) -> Table:
        return self.like([part.take(index) for part in self.parts], len(index))

    @classmethod
    def join(cls, blocks: Sequence[Self]) -> Block | None:
        if any(block.schema[:2] != blocks[0].schema[:2] for block in blocks):  # The columns.
            return None
        parts = [join(each) for each in zip(*[block.parts for block in blocks], strict=True)]
        return blocks[0].like(parts, sum(block.length for block in blocks))


class Zipped(Table):
    """A table whose parts hold rows, and give it all their columns. A wide array stays whole."""

    def __init__(
        self, schema: Schema, parts: Sequence[Block], length: int, sources: Sequence[Described]
    ) -> None:
        super().__init__(schema, parts, length)
        self.sources = sources

    def like(self, parts: Sequence[Block], length: int) -> Table:
        return Zipped(self.schema, parts, length, self.sources)

    def _rows(self, parts: Sequence[Iterable[Any]]) -> Iterator[Any]:
        return map(merged, zip(*parts, strict=True), repeat(self.sources), repeat(self.schema))

    @classmethod
    def join(cls, blocks: Sequence[Self]) -> Block | None:
        is_one_zip = all(block.sources is blocks[0].sources for block in blocks)
        return super().join(blocks) if is_one_zip else None


def join(blocks: Sequence[Block]) -> Block:
    """Blocks end to end: in their own form if they are alike, or else as objects."""
    if len(blocks) == 1:
        return blocks[0]
    if len(set(map(type, blocks))) == 1 and (whole := type(blocks[0]).join(blocks)):
        return whole
    schemas = [block.schema for block in blocks]
    values = list(chain.from_iterable(map(Schema.showing_names, schemas, blocks)))
    return Objects(values, next((schema.loose for schema in schemas if schema.loose), ""))


def woven(blocks: Sequence[Block], places: Sequence[Index]) -> Block:
    """The block that has each of these blocks' values at its places, which are in order."""
    return join(blocks).take(inverse(np.concatenate(places))) if len(blocks) > 1 else blocks[0]


def table_of(block: Block, source: Described | None = None) -> Table:
    """A block of rows as a table with one part for each column.

    Given the ``source`` that it came from, named columns come in that source's order. Raises
    :class:`BatchError` if the rows do not all have the same columns.
    """
    if type(block) is Table:
        table = block
    elif isinstance(block, Zipped):
        return _spread(block, ordered=source is not None)
    elif isinstance(block, Dense) and (schema := block.schema).known:
        dense = Dense(block.data, block.cells)  # A sparse block becomes dense once.
        columns = list(map(dense.column, range(schema.width))) if schema.shape else [dense]
        return Table(schema, columns, block.length)
    else:
        table = transposed(list(block))
        if table.schema == BARE and block.schema.loose:
            return Table(BARE, [block], block.length)
    if source is None or source.schema.known or not (schema := table.schema).named:
        return table
    first = source.describe()
    may_differ = schema.container is tuple and schema.width != first.width
    order = None if may_differ else schema.order_like(first)
    parts = [table.parts[j] for j in order or ()]
    return Table(schema.pick(order), parts, table.length) if order else table


def _spread(block: Zipped, *, ordered: bool) -> Table:
    try:
        tables = [table_of(part) for part in block.parts]
    except BatchError:  # The widths of the parts may yet add up.
        return transposed(list(block))
    if ordered or any(table.schema.container is not dict for table in tables):
        tables = list(map(table_of, tables, block.sources))
    schema = block.schema if block.schema.known else side_by_side([t.schema for t in tables])
    return Table(schema, [part for table in tables for part in table.parts], block.length)


def transposed(rows: Sequence[Any]) -> Table:
    """The columns of a list of rows, in the first row's schema."""
    types = set(map(type, rows))
    if types <= ATOMS:
        return Table(BARE, [Objects(rows)], len(rows))
    schema = schema_of(rows[0])
    columns: Any
    if types == {tuple} and len(set(map(len, rows))) == 1:
        columns = zip(*rows, strict=False)
    elif types == {dict} and len(set(map(tuple, rows))) == 1:
        columns = zip(*map(dict.values, rows), strict=True)
    else:
        columns = zip(*[_cells(row, k, schema) for k, row in enumerate(rows)], strict=True)
    return Table(schema, [Objects(cells) for cells in columns], len(rows))


def _cells(row: Any, place: int, first: Schema) -> Sequence[Any]:
    schema = schema_of(row)
    are_named = schema.named and first.named
    if are_named and (odd := set(schema.names) ^ set(first.names)):
        problem = (
            f"$0 and $1 have different keys; only one has {abridged(sorted(odd, key=repr))}. Give "
            "every row the same keys, keep the shared ones with toys.select, or pass a collate_fn."
        )
    elif schema.width != first.width:
        problem = f"$0 has {first.width} item(s) but $1 has {schema.width}. $pad"
    elif dict in (schema.container, first.container) and not are_named and schema.width:
        problem = (
            "only one of $0 and $1 is a mapping. Give the rows one structure, or pass a collate_fn."
        )
    else:
        cells, order = schema.cells(row), schema.order_like(first)
        return [cells[j] for j in order] if order else cells
    raise BatchError(f"cannot stack $column: {problem}", 0, place)
