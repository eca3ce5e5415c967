"""What transforms share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from toys.blocks import Block
from toys.collate.cells import is_record
from toys.core.schema import ARRAYS, cells_of, schema_of


class Transform:
    """A function of one cell, which :func:`toys.map` can also apply to a whole batch at once.

    Given the row of a one-column dataset, it changes the cell in that row. Given an object array
    of sequences, it changes each.
    """

    def on_cell(self, cell: Any) -> Any:
        raise NotImplementedError

    def on_block(self, block: Block) -> Block | None:
        """The results for a block of cells, or None to have them done one by one."""
        return None

    def is_row(self, value: Any) -> bool:
        return is_record(value)

    def __call__(self, value: Any) -> Any:
        """The changed value.

        :param value: a cell, a row of one column, or an object array of sequences.
        """
        if type(value) is list:
            return self.on_cell(value)
        if self.is_row(value):
            return schema_of(value).pack_named([self.on_cell(only_cell(value, self))])
        if isinstance(value, np.ndarray) and value.dtype == object and value.size:
            if value.ndim == 1 and isinstance(value[0], (list, *ARRAYS)):
                return np.fromiter(map(self.on_cell, value), object, len(value))
        return self.on_cell(value)


def only_cell(row: Any, transform: Transform) -> Any:
    cells: Sequence[Any] = cells_of(row)
    if len(cells) != 1:
        raise ValueError(
            f"{type(transform).__name__} works on one column, but got a row of {len(cells)}. "
            "Choose one, with column= in toys.map, or with toys.select."
        )
    return cells[0]
