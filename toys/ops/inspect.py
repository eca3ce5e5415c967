"""``names``, ``arrays`` and ``lengths``."""

from collections import UserDict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toys.blocks import Block, Ragged, table_of
from toys.blocks.export import concatenated, to_numpy
from toys.core.errors import BatchError
from toys.core.limits import check_listable
from toys.core.randomness import generators_kept
from toys.core.schema import Key, as_key, schema_of
from toys.core.selections import Index
from toys.core.shapes import is_image
from toys.node import Node, read, scan
from toys.node.scan import all_cells
from toys.ops.select import cells_at
from toys.sources import adapt

AS_ONE_COLUMN = "If each row is one sequence, make that one column with toys.columns(sequences)."


def names(ds: Any) -> tuple[Any, ...]:
    """The name of each column, or ``None`` where it has none. This may read row 0.

    :param ds: the dataset.

    >>> toys.names(toys.zip(toys.columns(x=[1, 2]), [3, 4]))
    ('x', None)
    """
    return adapt(ds).describe().names


def arrays(ds: Any) -> tuple[NDArray[Any], ...]:
    """One new NumPy array for each column.

    A column of strings, other objects, or cells of varying shape gives an array of objects.

    :param ds: the dataset.

    >>> toys.arrays(toys.zip([(1, 0.5), (2, 1.5)], ["a", "b"]))
    (array([1, 2]), array([0.5, 1.5]), array(['a', 'b'], dtype=object))
    """
    node = adapt(ds)
    check_listable(node.length, "arrays")
    if node.schema.known and not (node.runs_code and node.length):
        return tuple(all_cells(node.column(j), "arrays") for j in range(node.schema.width))
    pieces: list[list[NDArray[Any]]] = []
    for block in scan(node, "arrays"):
        try:
            table = table_of(block, node)
        except BatchError as error:
            raise _uneven(*(block.rows[place] for place in error.places)) from None
        if pieces and len(table.parts) != len(pieces[0]):
            raise _uneven(0, block.rows[0])
        pieces.append([to_numpy(column) for column in table.parts])
    return tuple(concatenated(column) for column in zip(*pieces, strict=True))


def _uneven(a: int, b: int) -> ValueError:
    return ValueError(
        f"cannot make an array of each column: row {a} and row {b} have different columns. "
        + AS_ONE_COLUMN
    )


def lengths(ds: Any, column: Key = 0) -> Index:
    """The length of each cell of a column. Packed columns answer without being read.

    :param ds: the dataset.
    :param column: by name or position.

    >>> toys.lengths(toys.columns([[4, 2, 7], [], [1]]))
    array([3, 0, 1])
    """
    node, key = adapt(ds), as_key(column)
    node.schema.check_unambiguous(key)
    return lengths_along(node, key, 0)


def lengths_along(node: Node, key: Key, axis: int) -> Index:
    check_listable(node.length, "lengths")
    refuse_bare_sequences(node)
    return lengths_of_cells(cells_at(node, key), key, axis)


def lengths_of_cells(cells: Node, key: Key, axis: int = 0) -> Index:
    if cells.schema.shape:
        return np.full(cells.length, cells.schema.shape[axis], np.intp)
    cells = cells.beneath(lambda leaf: leaf.outline())
    if isinstance(whole := cells.in_memory(), Ragged):
        return whole.shapes[:, axis].copy()
    with generators_kept():
        found = [lengths_in(block, block.rows, key, axis) for block in scan(cells, "lengths")]
    return np.concatenate([np.empty(0, np.intp), *found])


def refuse_bare_sequences(node: Node) -> None:
    """In a list of token lists, column 0 is each row's first token, whose length nobody wants."""
    if not node.foreign or node.schema.known or node.runs_code:
        return
    schemas = set(map(schema_of, read(node, range(min(node.length, 100)))))
    if len(schemas) > 1 and all(schema.container in (list, np.ndarray) for schema in schemas):
        raise ValueError(f"these rows have different numbers of columns. {AS_ONE_COLUMN}")


def lengths_in(block: Block, rows: Index, key: Key, axis: int = 0) -> Index:
    if isinstance(block, Ragged):
        return block.shapes[:, axis]
    pairs = zip(block, rows.tolist(), strict=True)
    return np.array([_length(cell, i, key, axis) for cell, i in pairs], np.intp)


def _length(cell: Any, row: int, key: Key, axis: int) -> int:
    if axis:
        return int(np.shape(cell)[axis])
    if isinstance(cell, dict | UserDict):
        raise TypeError(
            f"row {row} of column {key!r} holds a mapping, whose length is its number of keys. "
            "Make the sequence in it a column of its own, with toys.assign."
        )
    try:
        return len(cell)
    except TypeError:
        if is_image(cell):
            return int(cell.height)
        if cell is None:
            raise TypeError(
                f"row {row} of column {key!r} is missing, and so has no length. Leave such rows "
                "out with toys.filter, or fill them in with toys.map."
            ) from None
        raise TypeError(
            f"row {row} of column {key!r} holds a single {type(cell).__name__}, which has no "
            f"length. Choose another column. {AS_ONE_COLUMN}"
        ) from None
