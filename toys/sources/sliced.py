"""Arrays that have a ``shape`` and can be sliced, such as zarr's and dask's."""

from math import prod
from typing import Any

import numpy as np
import torch

from toys.blocks import Dense
from toys.core.origins import Origin, source_of
from toys.core.schema import UNKNOWN, array_schema
from toys.node import InMemory, Node
from toys.sources.chunked import MEMORY, ChunkedColumn, Chunks, chunk_bytes

LEAST_BYTES = 2**16
"""Smaller chunks are read several at a time."""


def is_sliced(dataset: Any) -> bool:
    """Anything else that has a length is read row by row, as torch would read it."""
    kind = type(dataset)
    if not hasattr(kind, "__getitem__") or issubclass(kind, torch.utils.data.Dataset):
        return False
    if hasattr(kind, "__len__") and not kind.__module__.startswith(("zarr.", "dask.array.")):
        return False
    shape = getattr(dataset, "shape", None)
    return isinstance(shape, tuple) and len(shape) > 0 and isinstance(shape[0], int | np.integer)


def sliced_node(array: Any) -> Node:
    dtype = getattr(array, "dtype", None)
    is_numbers = isinstance(dtype, np.dtype) and dtype.kind in "biufc" and dtype.isnative
    schema = array_schema(tuple(array.shape[1:]), dtype) if is_numbers else UNKNOWN
    return ChunkedColumn(Slices(array, getattr(dtype, "itemsize", 8)), None, schema)


class Slices(Chunks):
    def __init__(self, array: Any, itemsize: int) -> None:
        self.array, length = array, array.shape[0]
        row_bytes = max(prod(array.shape[1:]) * itemsize, 1)
        own = (getattr(array, "chunks", None) or [chunk_bytes(MEMORY) // row_bytes])[0]
        rows = max(int(np.max(own)), 1)  # dask lists the size of each.
        rows *= -(-LEAST_BYTES // (rows * row_bytes))
        counts = np.diff(np.arange(0, length, rows), append=length)
        super().__init__(counts, counts * row_bytes, MEMORY)

    def find_origin(self) -> Origin:
        return source_of(self.array, self.array.shape[0])

    def load(self, k: int, column: Any) -> Node:
        start, stop = self.bounds[k : k + 2].tolist()
        rows = np.ascontiguousarray(self.array[start:stop])
        if len(rows) != stop - start:
            raise OSError("the array has changed since this view was made. Make it again.")
        return InMemory(Dense(rows))
