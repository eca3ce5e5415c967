"""``assign``, ``rename`` and ``drop``."""

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from toys.blocks.infer import list_as_array
from toys.core.align import take_apart
from toys.core.errors import abridged
from toys.core.hints import Hints, Moved, after_column_change, positions_of, without_row_collator
from toys.core.origins import are_distinct, levels_of
from toys.core.schema import ATOMS, Key, Schema, as_key, record, schema_of
from toys.node import Columns, Convert, Node, derived
from toys.ops.flow import also_on_streams, flow_of
from toys.ops.function import Function
from toys.ops.leaks import is_tiled
from toys.ops.map import Map
from toys.sources import adapt, adapt_column

Change = Callable[..., tuple[Schema, list[Any]]]
"""From a schema and an entry for each column, to those of the result. An entry may be anything: a
cell, a node or a position."""


def assign(ds: Any, /, **columns: Any) -> Node:
    """The rows with these columns, each of which replaces the one of its name, or else comes last.

    :param ds: a dataset or a stream.
    :param columns: each is ``fn(row)``, a constant, or for a dataset one value for each row. A
        function also sees the columns that come before it here.

    >>> toys.assign(toys.columns(x=[1, 2]), twice=lambda row: 2 * row["x"], y=["a", "b"])[1]
    {'x': 2, 'twice': 4, 'y': 'b'}
    """
    if flow_of(ds) and not all(callable(v) or _is_constant(v) for v in columns.values()):
        raise TypeError("a stream's rows have no numbers. Give each column as a function of a row.")
    for name in (n for n, v in columns.items() if type(v).__name__ in ("Expr", "Expression")):
        raise TypeError(f"{name}= is a frame's expression. Compute with ds['column'] in its place.")
    for name in (n for n, v in columns.items() if _may_be_misaligned(v, ds)):
        raise ValueError(
            f"{name}= is a Series, whose index may not match these rows: toys goes by position. "
            "If its values are in the order of the rows, pass its to_numpy()."
        )
    return _assign(ds, columns)


def _may_be_misaligned(values: Any, ds: Any) -> bool:
    pandas = sys.modules.get("pandas")
    if not (pandas and isinstance(values, pandas.Series)):
        return False
    if isinstance(ds, pandas.DataFrame):
        return not values.index.equals(ds.index)
    were_chosen = any(each["type"] == "subset" for each in levels_of(adapt(ds).origin()))
    return were_chosen or not values.index.is_monotonic_increasing


@also_on_streams()
def _assign(ds: Any, columns: Mapping[str, Any]) -> Node:
    node = source = adapt(ds)
    for name, given in columns.items():
        hints = _hints(node, partial(_with, name, cell=None), "assign")
        node = _assigned(node, name, given).replace(hints=hints)
    node = derived(f"assign({abridged(list(columns), 6)[1:-1]})", node, node.hints, source)
    # Where the columns are unknown, any of these may be new.
    return node.with_assigned(source.lineage.assigned | (columns.keys() - source.schema.names))


def _is_constant(value: Any) -> bool:
    return type(value) in ATOMS or isinstance(value, np.generic)


def _assigned(source: Node, name: str, given: Any) -> Node:
    if callable(given) or _is_constant(given):
        # Each function adds to the rows of the one before, so that none is run for each later one.
        function = Function(partial(_with_result, name, given))
        function.name = getattr(given, "__name__", name)
        rows = Map(getattr(source, "whole_rows", source), function)
        cells: Node = Convert(rows, itemgetter(name))
    else:
        cells, rows = adapt_column(given), None
        if cells.length != source.length:
            raise ValueError(
                f"{name}= has {cells.length} values but the dataset has {source.length} rows. Give "
                "one value per row, or a function of a row."
            )
        origin = source.origin()
        if not hasattr(given, "__toys_node__") and (is_tiled(origin) or are_distinct(origin)):
            cells = cells.replace(root=origin)  # Or it would hide which rows are copies.
    if rows and not source.schema.known:
        return rows
    node = _rearranged(source, partial(_with, name), cells)
    return node.replace(whole_rows=rows) if rows else node


def _with_result(name: str, given: Any, row: Any) -> Any:
    schema = schema_of(row)
    cell = list_as_array(given(row)) if callable(given) else given
    schema, cells = _with(name, schema, list(schema.cells(row)), cell)
    return schema.pack_named(cells)


def _with(name: str, schema: Schema, cells: list[Any], cell: Any) -> tuple[Schema, list[Any]]:
    if name not in schema.names:
        return record((*schema.names, name), mapping=schema.container is dict), [*cells, cell]
    j = schema.position(name)
    return schema.pick(range(schema.width)), [*cells[:j], cell, *cells[j + 1 :]]


@also_on_streams()
def rename(ds: Any, names: Mapping[Key, str]) -> Node:
    """The same rows, with other names for some columns.

    :param ds: a dataset or a stream.
    :param names: from each column, by name or position, to its new name.

    >>> toys.rename(toys.columns(x=[1], y=[2]), {"y": "label"})[0]
    {'x': 1, 'label': 2}
    """
    if not isinstance(names, Mapping) or not all(isinstance(new, str) for new in names.values()):
        raise TypeError("rename needs a mapping from columns to strings, such as {'old': 'new'}.")
    source, names = adapt(ds), {as_key(old): new for old, new in names.items()}
    source.schema.check_unambiguous(*names)
    change = partial(_renamed, names)
    node = _rearranged(source, change)
    if not node.schema.known:
        node = node.replace(schema=Schema(meaning=source.schema.meaning.without_dtype))
    node = derived("rename", node, _hints(source, change, "rename"), source)
    marked = source.lineage.assigned
    renamed = {new for old, new in names.items() if may_be_assigned(source, old)}
    return node.with_assigned(renamed | (marked - {*names, *names.values()}))


def may_be_assigned(source: Node, key: Key) -> bool:
    names, schema = source.lineage.assigned, source.schema
    if not names or isinstance(key, str):
        return key in names
    return not schema.known or schema.names[schema.position(key)] in names


def _renamed(names: Mapping[Key, str], schema: Schema, cells: list[Any]) -> Any:
    changed = {schema.position(old): new for old, new in names.items()}
    result = tuple(changed.get(j, name) for j, name in enumerate(schema.names))
    for name in (name for name in changed.values() if result.count(name) > 1):
        raise ValueError(f"two columns would be named {name!r}. Rename or drop the other too.")
    return record(result, mapping=schema.container is dict), cells


@also_on_streams()
def drop(ds: Any, *columns: Key | list[Key]) -> Node:
    """The rows without these columns, which are then not read.

    :param ds: a dataset or a stream.
    :param columns: each by name or position, or a list of them.

    >>> toys.drop(toys.columns(x=[1], y=[2], z=[3]), "y")[0]
    {'x': 1, 'z': 3}
    """
    listed = [key for each in columns for key in (each if isinstance(each, list) else [each])]
    source, keys = adapt(ds), tuple(map(as_key, listed))
    source.schema.check_unambiguous(*keys)
    change = partial(_without, keys)
    node = _rearranged(source, change)
    return derived(f"drop({abridged(keys, 6)[1:-1]})", node, _hints(source, change, "drop"), source)


def _without(keys: Sequence[Key], schema: Schema, cells: list[Any]) -> Any:
    dropped = set(map(schema.position, keys))
    if not (kept := [j for j in range(schema.width) if j not in dropped]):
        raise ValueError("drop would leave no column. Keep at least one.")
    return schema.pick(kept), [cells[j] for j in kept]


def _rearranged(source: Node, change: Change, *more: Node) -> Node:
    """A change of the columns where they are known, and otherwise of each row as it is read."""
    if source.schema.known:
        every = list(map(source.column, range(source.schema.width)))
        schema, cells = change(source.schema, every, *more)
        return Columns(schema, cells, source.length, frame=source.frame and not more)
    together = Columns(record((None,) * (1 + len(more))), [source, *more], source.length)
    return Convert(together, partial(_of_row, source, change), task="changing the columns of")


def _of_row(source: Node, change: Change, parts: Any) -> Any:
    schema, cells = take_apart(parts[0], source)
    schema, cells = change(schema, list(cells), *parts[1:])
    return schema.pack_named(cells)


def _hints(source: Node, change: Change, operation: str) -> Hints:
    def destinations(key: Key | Moved) -> list[int]:
        schema = source.describe()
        olds = change(schema, list(range(schema.width)))[1]
        old = positions_of(key, schema)
        # A column that was replaced keeps its place, and has no old position.
        return [j for j, each in enumerate(olds) if (j if each is None else each) in old]

    def move(key: Key | Moved) -> Sequence[Key | Moved]:
        return destinations(key) if source.schema.known else [Moved(key, operation, destinations)]

    return after_column_change(without_row_collator(source.hints, operation), move)
