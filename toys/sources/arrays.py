"""NumPy's arrays, ranges, and the step between a frame and a matrix."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toys.blocks import Block, Dense
from toys.blocks.dense import exact_dtype
from toys.blocks.infer import NUMBERS
from toys.core.schema import SCALAR, Schema
from toys.core.selections import Index
from toys.node import Columns, InMemory, Node, Source
from toys.sources.boxed import Nullable
from toys.sources.memmap import Array


class Range(Source):
    """A ``range``, never spelled out."""

    def __init__(self, numbers: range) -> None:
        super().__init__(len(numbers), SCALAR)
        self.numbers = self.identity = numbers

    def row(self, i: int) -> Any:
        return self.numbers[i]

    def fetch(self, rows: Index) -> Block:
        return Dense(rows.astype(np.int64) * self.numbers.step + self.numbers.start, "python")


def frame(names: Iterable[Any], columns: Sequence[Node], length: int) -> Node:
    """A source whose rows are tuples of named fields."""
    return Columns(Schema(tuple, tuple(names)), columns, length, frame=True)


def series(cells: Node, name: Any) -> Node:
    """A named column. Cells that the row rule would take apart have no one column to name."""
    if cells.schema.container is not object or name is None or name == "":
        return cells
    return Columns(Schema(object, (name,)), [cells], cells.length)


def numpy_node(array: NDArray[Any]) -> Node:
    """An array's rows. Each field of a structured array is a column."""
    if (names := array.dtype.names) is None:
        return Array(np.asarray(array))
    return frame(names, [numpy_node(np.asarray(array)[name]) for name in names], len(array))


def as_one_column(node: Node) -> Node:
    """The rows of a series or a frame as cells."""
    if node.schema.container is object and node.schema.named:
        return node.column(0)
    matrix = node.beneath(_as_matrix) if node.schema.hides_names else node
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
    return InMemory(Dense(matrix))
