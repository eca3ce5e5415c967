"""NumPy's arrays, ranges, and the step between a frame and a matrix."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from toys.blocks import Block, Dense
from toys.blocks.dense import exact_dtype
from toys.blocks.infer import NUMBERS, unmasked
from toys.core.origins import name_by
from toys.core.schema import Schema, array_schema
from toys.core.selections import Index
from toys.node import Columns, InMemory, Node, Source
from toys.sources.boxed import Nullable
from toys.sources.memmap import Array, place_in_file, whole_map


class Range(Source):
    """A ``range``, never spelled out."""

    def __init__(self, numbers: range) -> None:
        super().__init__(len(numbers), array_schema((), np.dtype(np.int64)))
        self.numbers = self.identity = numbers

    def row(self, i: int) -> Any:
        return self.numbers[i]

    def fetch(self, rows: Index) -> Block:
        return Dense(rows.astype(np.int64) * self.numbers.step + self.numbers.start, "python")


def is_pandas_index(name: Any) -> bool:
    """Whether this is the name under which pandas writes an index that has none."""
    return isinstance(name, str) and name.startswith("__index_level_")


def frame(names: Iterable[Any], columns: Sequence[Node], length: int) -> Node:
    """A source whose rows are tuples of named fields."""
    kept = [pair for pair in zip(names, columns, strict=True) if not is_pandas_index(pair[0])]
    schema = Schema(tuple, tuple([name for name, _ in kept]))
    return Columns(schema, [column for _, column in kept], length, frame=True)


def series(cells: Node, name: Any) -> Node:
    """A named column. Cells that the row rule would take apart have no one column to name."""
    if cells.schema.container is not object or name is None or name == "":
        return cells
    return Columns(Schema(object, (name,)), [cells], cells.length)


def numpy_node(array: Any) -> Node:
    """An array's rows. Each field of a structured array is a column."""
    if whole_map(array) is not None:
        name_by(array, place_in_file)
    if (names := array.dtype.names) is not None:
        fields = array if np.ma.isMaskedArray(array) else np.asarray(array)
        return frame(names, [numpy_node(fields[name]) for name in names], len(array))
    if not (isinstance(array, np.ma.MaskedArray) and np.ma.is_masked(array)):
        return Array(np.asarray(array))
    if array.ndim == 1 and array.dtype.kind in "biu":
        return InMemory(
            Nullable(Dense(array.data, "python"), np.array(array.mask))
        )  # As in a frame.
    return Array(np.asarray(unmasked(array)))


def as_one_column(node: Node) -> Node:
    """The rows of a series or a frame as cells."""
    if node.schema.container is object and node.schema.named:
        return node.column(0)
    matrix = node.beneath(_as_matrix) if node.schema.hides_names else node
    if matrix.schema.shape is None and node.schema.hides_names:
        return node.replace(schema=node.schema.meaning_also(features=node.schema.names))
    return node if matrix.schema.shape is None else matrix


def _as_matrix(node: Node) -> Node:
    """A frame of numbers as one array with NaN for gaps, unless one dtype would change a value."""
    arrays, gaps = [], {}
    for j, column in enumerate(node.children if node.frame else ()):
        block = column.in_memory()
        if isinstance(block, Nullable):
            gaps[j], block = block.missing, block.filled()
        if not (isinstance(block, Dense) and block.data.ndim == 1 and block.holds(NUMBERS)):
            return node
        arrays.append(block.data)
    dtype = exact_dtype([*arrays, np.array([np.nan])] if gaps else arrays) if arrays else None
    if dtype is None:
        return node
    matrix = np.empty((node.length, len(arrays)), dtype)
    for start in range(0, node.length, 2048):  # Transposing is quickest within the cache.
        rows = slice(start, start + 2048)
        matrix[rows] = np.array([array[rows] for array in arrays], dtype).T
    for j, missing in gaps.items():
        matrix[missing, j] = np.nan
    whole = InMemory(Dense(matrix)).rooted(node.origin())
    return whole.replace(schema=whole.schema.meaning_also(features=node.schema.names))
