"""Rows whose columns are nodes of their own."""

from collections.abc import Sequence
from typing import Any

from toys.blocks import Table
from toys.core.schema import Schema
from toys.node.base import Node
from toys.node.reader import Reader


class Columns(Node):
    """Row ``i`` holds value ``i`` of each child. For one bare column, it only adds a name."""

    def __init__(
        self, schema: Schema, columns: Sequence[Node], length: int, *, frame: bool = False
    ) -> None:
        if schema.container is object:
            schema = columns[0].schema._replace(container=object, names=schema.names)
        else:
            meanings = tuple([column.schema.meaning for column in columns])
            schema = Schema(schema.container, schema.names, meanings=meanings)
        super().__init__(length, schema, *columns)
        self.frame = frame

    def row(self, i: int) -> Any:
        if self.runs_code and self.children_share_code:
            return super().row(i)
        cells = []
        try:
            for column in self.children:
                cells.append(column.row(i))
        except Exception as error:
            error.add_note(f"in {self.schema.label(len(cells))}")
            raise
        return tuple(cells) if self.schema.container is tuple else self.schema.pack(cells)

    def reader(self) -> Reader:
        schema, readers = self.schema, [column.reader() for column in self.children]
        if schema.container is object:
            return readers[0]
        gathers = [reader.gather for reader in readers]
        reader = Reader(
            lambda request: Table(schema, [each(request) for each in gathers], len(request.rows)),
            columns=readers,
        )
        return reader.remembering() if self.runs_code and self.children_share_code else reader

    def column(self, position: Any) -> Node:
        return self.children[position]  # type: ignore[no-any-return]


def columns_at(node: Node, positions: Sequence[int], schema: Schema | None = None) -> Columns:
    """Chosen columns of a node whose columns are known."""
    schema = schema or node.schema.pick(positions)
    return Columns(schema, [node.column(j) for j in positions], node.length)
