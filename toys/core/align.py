"""Finding columns in rows that may each list their names in another order.

Among named columns, a position means the name that the dataset's first row has there.
"""

from collections.abc import Sequence
from typing import Any, Protocol

from toys.core.schema import Key, Row, Schema, schema_of, side_by_side


class Described(Protocol):
    """Where some rows came from."""

    schema: Schema

    def describe(self) -> Schema:
        """The columns of the first row, which is read if the schema does not know them."""


def is_found_by(row: Any, key: Key) -> bool:
    """Whether ``row[key]`` is that column, as it is for the usual rows."""
    if type(key) is int:
        return type(row) is tuple and -len(row) <= key < len(row)
    return type(row) is dict and key in row


def ordered_as(first: Schema, source: Described) -> Schema:
    """The order of named columns must not depend on which row a split put first."""
    return source.describe() if first.named and first.has_names_of(source.describe()) else first


def locate(key: Key, schema: Schema, source: Described) -> int:
    """Find a column in a row of ``source`` that has this schema."""
    if source.schema.known or isinstance(key, str) or not schema.named:
        return schema.position(key)
    first = source.describe()
    is_comparable = schema.container is not tuple or schema.width == first.width
    name = first.names[key] if is_comparable and -first.width <= key < first.width else None
    if name is not None and name not in schema.names:
        raise ValueError(
            f"column {key} is named {name!r} in row 0, but this row has no such column. "
            "Give every row the same keys."
        )
    is_unique = name is not None and schema.names.count(name) == 1
    return schema.names.index(name) if is_unique else schema.position(key)


def take_apart(row: Any, source: Described) -> tuple[Schema, Sequence[Any]]:
    """The schema and the cells of a row, with named ones in the first row's order."""
    if source.schema.known:
        return source.schema, source.schema.cells(row)
    schema = schema_of(row)
    cells = schema.cells(row)
    if schema.named and not isinstance(row, Row) and schema.width == source.describe().width:
        if order := schema.order_like(source.describe()):
            return schema.pick(order), [cells[j] for j in order]
    return schema, cells


def merged(rows: Sequence[Any], sources: Sequence[Described], schema: Schema) -> Any:
    """One row from a row of each source. ``schema`` is that of the result, if it is known."""
    if schema.known:
        pairs = zip(sources, rows, strict=True)
        return schema.pack([cell for source, row in pairs for cell in source.schema.cells(row)])
    if all(schema_of(row).container is dict for row in rows):  # Then no order has to be learnt.
        pieces = [(own := schema_of(row), own.cells(row)) for row in rows]
    else:
        pieces = list(map(take_apart, rows, sources))
    cells = [cell for _, piece in pieces for cell in piece]
    return side_by_side([own for own, _ in pieces]).pack_named(cells)


def lined_up_row(row: Any, reference: Schema) -> Any:
    """A row in the reference's order and container, if it has the same names."""
    schema = schema_of(row)
    is_alike = (schema.container is dict) == (reference.container is dict)
    if is_alike and schema.names == reference.names:
        return row
    if not schema.has_names_of(reference):
        _check_places(schema, reference)
        return row
    cells, order = schema.cells(row), schema.order_like(reference) or range(schema.width)
    return reference.pack_named([cells[j] for j in order])


def _check_places(schema: Schema, reference: Schema) -> None:
    """A tuple with other names is batched by position, so the shared ones must not have moved."""
    if schema.container is not dict and schema.width == reference.width:
        for name, wanted in zip(schema.names, reference.names, strict=True):
            if name not in (None, wanted) and name in reference.names:
                schema.order_like(reference)  # It raises, and names the columns that differ.
