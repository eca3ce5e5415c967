"""Arrays that only exist a batch at a time."""

from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toys.blocks import Block, Dense
from toys.core.schema import array_schema
from toys.core.selections import Index
from toys.node import Deferred, Node, Source


class Fetched(Source):
    """The rows, each of this ``shape``, of an array that is stored in some other form."""

    def __init__(self, length: int, shape: tuple[int, ...], dtype: Any) -> None:
        super().__init__(length, array_schema(shape, dtype))
        self.shape = shape

    def copy(self, rows: Index) -> NDArray[Any]:
        """Copy rows into a new C-contiguous array."""
        raise NotImplementedError

    def copy_column(self, rows: Index, position: int | slice) -> NDArray[Any]:
        # Whole rows may be far larger than what is kept of them.
        step = max(2**22 // max(prod(self.shape), 1), 1)
        pieces = [rows[k : k + step] for k in range(0, len(rows) or 1, step)]
        return np.concatenate([self.copy(each)[:, position].copy() for each in pieces])

    def row(self, i: int) -> Any:
        return self.copy(np.array([i]))[0]

    def fetch(self, rows: Index) -> Block:
        try:
            return Dense(self.copy(rows))
        except OSError:  # Reading row by row finds the one at fault.
            return Deferred(map(self.row, rows.tolist()), len(rows))

    def column(self, position: Any) -> Node:
        return FetchedColumn(self, position).rooted(self.origin()) if self.shape else self


class FetchedColumn(Fetched):
    """``source[:, position]``."""

    def __init__(self, source: Fetched, position: int | slice) -> None:
        shape = np.broadcast_to(0, source.shape)[position].shape
        super().__init__(source.length, shape, source.schema.meaning.dtype)
        self.source, self.position = source, position

    def copy(self, rows: Index) -> NDArray[Any]:
        return self.source.copy_column(rows, self.position)
