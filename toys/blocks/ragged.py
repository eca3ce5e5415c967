"""Arrays of many shapes, in one flat buffer."""

from collections.abc import Iterator, Sequence
from math import prod
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray

from toys.blocks.base import Block, Cells
from toys.core.schema import Meaning, Schema, number_dtype
from toys.core.selections import Index, offsets_of


class Ragged(Block):
    """Arrays of one dtype and rank. As ``"python"`` cells, they read as lists.

    Cell ``i`` has shape ``shapes[i]`` and lies in C order at ``values[starts[i]:]``. It reads in
    ``dtype``, which may be wider than that of ``values``. A block that was taken still points into
    the source's ``values``, so that a collator copies each number once. Whatever leaves a block
    must therefore be a copy.
    """

    def __init__(
        self,
        values: NDArray[Any],
        starts: Index,
        shapes: Index,
        cells: Cells = "numpy",
        dtype: np.dtype[Any] | None = None,
    ) -> None:
        self.values, self.starts, self.shapes, self.cells = values, starts, shapes, cells
        self.dtype = values.dtype if dtype is None else dtype
        self.length = len(starts)

    @classmethod
    def packed(cls, values: NDArray[Any], shapes: Index, cells: Cells = "numpy") -> Self:
        """Cells that stand end to end in ``values``."""
        return cls(values, offsets_of(shapes.prod(axis=1))[:-1], shapes, cells)

    @classmethod
    def of_runs(cls, items: NDArray[Any], lengths: Any, cells: Cells = "numpy") -> Self:
        """Cells that each hold the next so many ``items``."""
        shapes = np.full((len(lengths), items.ndim), items.shape, np.intp)
        shapes[:, 0] = lengths
        return cls.packed(items.reshape(-1), shapes, cells)

    @property
    def schema(self) -> Schema:
        return Schema(meaning=Meaning(number_dtype(self.dtype)))

    @property
    def nbytes(self) -> int:
        return int(self.shapes.prod(axis=1).sum()) * self.dtype.itemsize

    def value(self, i: int) -> Any:
        return self._cell(self.starts.item(i), self.shapes[i].tolist())

    def __iter__(self) -> Iterator[Any]:
        return map(self._cell, self.starts.tolist(), self.shapes.tolist())

    def _cell(self, start: int, shape: list[int]) -> Any:
        cell = self.values[start : start + prod(shape)]
        if len(shape) != 1:
            cell = cell.reshape(shape)
        if self.cells == "python":
            return cell.tolist()
        cell = cell.astype(self.dtype)
        return torch.from_numpy(cell) if self.cells == "torch" else cell

    def take(self, index: Index) -> Ragged:
        starts, shapes = self.starts.take(index), self.shapes.take(index, 0)
        return Ragged(self.values, starts, shapes, self.cells, self.dtype)

    def part(self, skips: Any, sizes: Any) -> Ragged:
        """So many items of each cell, after so many that are skipped."""
        shapes = self.shapes.copy()
        shapes[:, 0] = sizes
        starts = self.starts + skips * shapes[:, 1:].prod(axis=1)
        return Ragged(self.values, starts, shapes, self.cells, self.dtype)

    def compact(self) -> NDArray[Any]:
        """A copy of the numbers of these cells, end to end."""
        values, size = np.ascontiguousarray(self.values), self.values.itemsize
        starts, data = self.starts * size, values.view(np.uint8).data
        ends = starts + self.shapes.prod(axis=1) * size
        # Joining bytes takes a third of the time for each cell that concatenate() does.
        pieces = [data[a:b] for a, b in zip(starts.tolist(), ends.tolist(), strict=True)]
        return np.frombuffer(bytearray().join(pieces), values.dtype).astype(self.dtype, copy=False)

    def as_arrays(self) -> Ragged:
        cells = "numpy" if self.cells == "python" else self.cells
        if self.dtype != self.values.dtype:
            return Ragged.packed(self.compact(), self.shapes, cells)
        return self if cells == self.cells else Ragged(self.values, self.starts, self.shapes)

    @classmethod
    def join(cls, blocks: Sequence[Self]) -> Block | None:
        if len({(block.dtype, block.shapes.shape[1], block.cells) for block in blocks}) > 1:
            return None
        values = np.concatenate([block.compact() for block in blocks], dtype=blocks[0].dtype)
        return Ragged.packed(values, np.concatenate([b.shapes for b in blocks]), blocks[0].cells)
