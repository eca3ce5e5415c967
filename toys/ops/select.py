"""``select``: chosen columns, reading as little else as is safe."""

from collections.abc import Sequence
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np

from toys.blocks import Block, Objects
from toys.core.align import is_found_by, locate
from toys.core.errors import abridged
from toys.core.hints import Moved, after_column_change, positions_of, without_row_collator
from toys.core.request import Request
from toys.core.schema import (
    UNKNOWN,
    Key,
    Schema,
    as_key,
    at_the_ends,
    cells_of,
    record,
    schema_of,
)
from toys.node import Columns, Convert, Deferred, Node, Reader, derived
from toys.node.columns import columns_at
from toys.ops.concat import Concat
from toys.ops.flow import also_on_streams
from toys.ops.map import Lazy, Map
from toys.ops.subset import Subset
from toys.ops.zip import Zip, zip_nodes
from toys.sources import adapt
from toys.sources.arrays import series


@also_on_streams(reads_by_name=True)
def select(ds: Any, *columns: Key) -> Node:
    """Only these columns, each given by position or name. The others are not read.

    :param ds: a dataset or a stream.
    :param columns: in the order that the result has them in.

    >>> ds = toys.columns(x=[1, 2], y=[3, 4], z=[5, 6])
    >>> toys.select(ds, "z", 0)[0]
    {'z': 5, 'x': 1}
    """
    source = adapt(ds)
    if not columns:
        raise TypeError("select needs at least one column, by position or name.")
    keys = tuple(map(as_key, columns))
    source.schema.check_unambiguous(*keys)
    hints = without_row_collator(source.hints, "select")
    hints = after_column_change(hints, partial(_move, source, keys))
    return derived(f"select({abridged(keys, 6)[1:-1]})", pick(source, keys), hints, source)


@also_on_streams(reads_by_name=True)
def column(ds: Any, name: str) -> Node:
    """The dataset of one column's cells. Those that are single values keep the name."""
    source = adapt(ds)
    hints = after_column_change(without_row_collator(source.hints, "a column"), lambda _: [])
    return derived(f"column({name!r})", series(cells_at(source, name), name), hints, source)


def _move(source: Node, keys: Sequence[Key], key: Key | Moved) -> Sequence[Key | Moved]:
    """What a hinted column is called among those that are selected."""
    styles = {(type(k), isinstance(k, int) and k < 0) for k in (key, *keys)}
    if len(styles) == 1 and not isinstance(key, Moved):  # Then equal keys are equal columns.
        places = [j for j, each in enumerate(keys) if each == key]
        return [key] if isinstance(key, str) and len(places) == 1 else places
    destinations = partial(_positions, source, keys)
    return destinations(key) if source.schema.known else [Moved(key, keys, destinations)]


def _positions(source: Node, keys: Sequence[Key], key: Key | Moved) -> list[int]:
    schema = source.describe()
    old = positions_of(key, schema)
    return [j for j, selected in enumerate(keys) if schema.position(selected) in old]


def pick(node: Node, keys: Sequence[Key]) -> Node:
    """The rows of a node, with only these columns."""
    if not node.schema.known:
        return node.beneath(partial(_pick_from, node, keys))
    positions = [node.schema.position(key) for key in keys]
    return node.beneath(lambda leaf: columns_at(leaf, positions))


def chosen_cells(node: Node, column: Any) -> Node:
    """:func:`cells_at`, for a column that the user gave."""
    node.schema.check_unambiguous(key := as_key(column))
    return cells_at(node, key)


def cells_at(node: Node, key: Key) -> Node:
    """The node of one column's cells."""
    picked = pick(node, [key])
    return picked.column(0) if picked.schema.known else picked.beneath(_only_column)


def _only_column(node: Node) -> Node:
    if isinstance(node, Select):
        return node.replace(gives_cells=True, identity=object())
    return node.column(0) if node.schema.known else Convert(node, _first_cell)


def _first_cell(row: Any) -> Any:
    return cells_of(row)[0]


def without_last(node: Node) -> Node:
    """All but the last column of a node whose columns are known, keeping wide arrays whole."""
    if node.schema.shape:
        return node.column(slice(None, -1))
    if not isinstance(node, Zip):
        return columns_at(node, range(node.schema.width - 1))
    *parts, last = [part for part in node.children if part.schema.width]
    parts += [last.beneath(without_last)] if last.schema.width > 1 else []
    return zip_nodes(parts) if len(parts) > 1 else parts[0]


def features_whole(node: Node, *, supervised: bool) -> Node:
    """The same rows, with features that are all one array's kept as one column.

    A matrix is gathered far faster whole than a column at a time.
    """
    width = node.schema.width
    if width < 2 + supervised:
        return node
    array = node.beneath(without_last) if supervised else node
    if array.schema.shape is None or array.schema.container is not np.ndarray:
        return node
    parts = [array, node.column(width - 1)] if supervised else [array]
    return Columns(record((None,) * len(parts)), parts, node.length)


def _pick_from(whole: Node, keys: Sequence[Key], leaf: Node) -> Node:
    """Chosen columns of one of the nodes beneath ``whole``."""
    parts = leaf.children if isinstance(leaf, Zip) else [leaf]
    found = [each for key in keys if (each := _known_column(parts, key))]
    names = tuple(part.schema.names[j] for part, j in found)
    # A position means the name that the first row has there, which may be another leaf's.
    is_settled = not _is_spliced(whole) or all(
        isinstance(key, str) or name is None for key, name in zip(keys, names, strict=False)
    )
    if len(found) < len(keys) or not is_settled:
        return Select(_needed(leaf, keys), leaf, whole, keys)
    mapping = all(part.schema.container in (dict, None) for part in parts)
    columns = [part.column(j) for part, j in found]
    if not leaf.schema.known:  # A part that has not been read may have the same name.
        checks = [partial(_if_unique, leaf, key) if isinstance(key, str) else None for key in keys]
        columns = [
            Convert(c, f, f, schema=c.schema) if f else c
            for c, f in zip(columns, checks, strict=True)
        ]
    if leaf.schema.known or not mapping:
        return Columns(record(names, mapping=mapping), columns, leaf.length)
    return Convert(Columns(record(names), columns, leaf.length), partial(_packed, leaf, names))


def _if_unique(zipped: Node, name: str, value: Any) -> Any:
    if sum(part.describe().names.count(name) for part in zipped.children) > 1:
        raise ValueError(f"several columns are named {name!r}. Give a position instead.")
    return value


def _is_spliced(node: Node) -> bool:
    return _is_spliced(node.source) if isinstance(node, Subset) else isinstance(node, Concat)


def _packed(zipped: Node, names: tuple[Any, ...], cells: Sequence[Any]) -> Any:
    """A row of some columns of a zip: a dict, if all the zip's parts have dict rows."""
    mapping = all(part.schema.container in (dict, None) for part in zipped.children)
    mapping = mapping and all(part.describe().container is dict for part in zipped.children)
    return record(names, mapping=mapping).pack_named(cells)


def _known_column(parts: Sequence[Node], key: Key) -> tuple[Node, int] | None:
    """The part that holds a column, and where, if no read is needed to tell."""
    if isinstance(key, str):
        holders = [part for part in parts if key in part.schema.names]
        return (holders[0], holders[0].schema.position(key)) if len(holders) == 1 else None
    for part in parts if key >= 0 else reversed(parts):
        if not part.schema.known:
            break
        if -part.schema.width <= key < part.schema.width:
            return part, part.schema.position(key)
        key += -part.schema.width if key >= 0 else part.schema.width
    return None


def _needed(leaf: Node, keys: Sequence[Key]) -> Node:
    """The parts at one end of a zip that reach these columns, if each has at least one."""
    positions = [key for key in keys if isinstance(key, int)]
    if (
        not isinstance(leaf, Zip)
        or len(positions) < len(keys)
        or min(positions) < 0 <= max(positions)
    ):
        return leaf
    from_left, parts = positions[0] >= 0, leaf.children
    missing = max(positions) + 1 if from_left else -min(positions)
    for count, part in enumerate(parts[:-1] if from_left else parts[:0:-1], 1):
        missing -= part.schema.width if part.schema.known else 1
        if missing <= 0:
            kept = parts[:count] if from_left else parts[-count:]
            return Zip(kept) if count > 1 else kept[0]
    return leaf


def _postponing(node: Node) -> Node:
    """The same rows, in which a mapped cell is only computed if it is chosen."""
    if isinstance(node, Zip):
        return Zip([part.beneath(_postponing) for part in node.children])
    if isinstance(node, Map) and node.key is not None and not node.function.batched:
        return node.replace(
            source=node.source.beneath(_postponing), is_lazy=True, identity=object()
        )
    return node


class Select(Node):
    """Chosen columns of rows whose columns are only known once they are read.

    ``source`` is ``leaf``, or those parts of that zip which should hold the columns. ``whole`` is
    the dataset that the user chose from, whose row 0 gives positions their meaning.
    """

    gives_cells = False
    """Whether values are the cells of the one column, and not rows around them."""

    def __init__(self, source: Node, leaf: Node, whole: Node, keys: Sequence[Key]) -> None:
        known = leaf.schema
        meaning = at_the_ends(
            known if keys[0] == 0 else UNKNOWN, known if keys[-1] in (-1, 1) else UNKNOWN
        )
        super().__init__(source.length, Schema(meaning=meaning), _postponing(source))
        self.leaf, self.whole, self.keys, self.is_partial = leaf, whole, keys, source is not leaf
        self.is_direct = not (self.is_partial or leaf.schema.known or len(set(keys)) < len(keys))

    def row(self, i: int) -> Any:
        return self._chosen(self.children[0].row(i), i)

    def reader(self) -> Reader:
        gather, key = self.children[0].reader().gather, self.keys[0]

        def chosen(request: Request) -> Block:
            block = gather(request)
            if self.gives_cells and self.is_direct and type(block) is Objects:
                if all(map(is_found_by, block, repeat(key))):
                    return Objects([row[key] for row in block])
            return Deferred(map(self._chosen, block, request.rows.tolist()), block.length)

        return Reader(chosen)

    def _is_enough(self, schema: Schema) -> bool:
        """Whether the parts that were read hold the columns that the positions stand for."""
        keys: Any = self.keys
        if not all(-schema.width <= key < schema.width for key in keys):
            return False
        names = self.whole.describe().names if schema.named else ()
        wanted = {names[key] for key in keys if -len(names) <= key < len(names)}
        return wanted <= {None, *schema.names}

    def _chosen(self, row: Any, i: int) -> Any:
        keys = self.keys
        if self.is_direct and all(map(is_found_by, repeat(row), keys)):
            if self.gives_cells:
                return Lazy.value_of(row[keys[0]])
            cells = [Lazy.value_of(row[key]) for key in keys]
            return dict(zip(keys, cells, strict=True)) if type(row) is dict else tuple(cells)
        schema = known if (known := self.children[0].schema).known else schema_of(row)
        if self.is_partial and not self._is_enough(schema):
            schema = schema_of(row := self.leaf.row(i))
        try:
            positions = [locate(key, schema, self.whole) for key in keys]
        except (IndexError, ValueError) as error:
            error.add_note(f"while choosing the columns of row {i} of its source")
            raise
        every = schema.cells(row)
        cells = [Lazy.value_of(every[j]) for j in positions]
        if self.gives_cells:
            return cells[0]
        if self.is_partial and schema.container is dict:
            return _packed(self.leaf, tuple(schema.names[j] for j in positions), cells)
        return schema.pick(positions).pack_named(cells)
