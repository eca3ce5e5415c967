"""Transforms that need no fitting."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np
import torch

from toys.blocks import Block, Dense, Ragged
from toys.core.checks import at_least, one_of
from toys.core.pickling import exported_by
from toys.transforms.base import Transform


@exported_by("toys.transforms")
@dataclass(frozen=True)
class Clip(Transform):
    """Keeps at most ``n`` items of a sequence.

    :param n: how many.
    :param keep: ``"start"`` for the first ones, or ``"end"`` for the last.

    >>> toys.transforms.Clip(2)(["a", "fine", "film"])
    ['a', 'fine']
    """

    n: int
    _: KW_ONLY
    keep: Literal["start", "end"] = "start"

    def __post_init__(self) -> None:
        vars(self)["n"] = at_least(0, self.n, "n")
        one_of(("start", "end"), self.keep, "keep")

    @property
    def _kept(self) -> slice:
        return slice(-self.n, None) if self.n and self.keep == "end" else slice(self.n)

    def on_cell(self, cell: Any) -> Any:
        if getattr(cell, "ndim", None) == 0 or not hasattr(cell, "__getitem__"):
            raise TypeError(f"Clip needs a sequence, not {cell!r}. Choose another column.")
        return cell[self._kept]

    def on_block(self, block: Block) -> Block | None:
        block = block.as_arrays()
        if isinstance(block, Ragged):
            sizes = np.minimum(block.shapes[:, 0], self.n)
            return block.part(block.shapes[:, 0] - sizes if self.keep == "end" else 0, sizes)
        if isinstance(block, Dense) and block.data.ndim > 1:
            return block.like(block.data[:, self._kept])
        return None


@exported_by("toys.transforms")
@dataclass(frozen=True)
class OneHot(Transform):
    """Turns each id from 0 to ``n - 1`` into ``n`` float32 values, on a new last axis.

    :param n: the number of classes.

    >>> toys.transforms.OneHot(3)([2, 0])
    array([[0., 0., 1.], [1., 0., 0.]], dtype=float32)
    """

    n: int

    def __post_init__(self) -> None:
        vars(self)["n"] = at_least(1, self.n, "n")

    def on_cell(self, cell: Any) -> Any:
        if isinstance(cell, torch.Tensor):
            return torch.from_numpy(self.on_cell(cell.numpy(force=True))).to(cell.device)
        ids = as_ids(cell, self.n, "OneHot")
        encoded = np.zeros(ids.size * self.n, np.float32)
        encoded[np.arange(0, encoded.size, self.n) + ids.ravel()] = 1
        return encoded.reshape(*ids.shape, self.n)

    def on_block(self, block: Block) -> Block | None:
        block = block.as_arrays()
        try:
            if isinstance(block, Ragged):
                shapes = np.column_stack([block.shapes, np.full(block.length, self.n)])
                values = self.on_cell(block.compact()).ravel()
                return Ragged.packed(values, shapes, block.cells)
            if isinstance(block, Dense):
                return block.like(self.on_cell(block.data))
        except TypeError, ValueError:
            pass  # Cell by cell, the error names its row.
        return None


def as_ids(values: Any, count: int, user: str) -> Any:
    """An array of integers from 0 to ``count - 1``."""
    ids = np.asarray(values)
    if ids.size and ids.dtype.kind not in "iub":
        raise TypeError(
            f"{user} needs integer ids, not {ids.dtype.name}. Number the values with Vocab."
        )
    if ids.size and not 0 <= ids.min() <= ids.max() < count:
        odd = ids.min() if ids.min() < 0 else ids.max()
        raise ValueError(f"{user} needs ids from 0 to {count - 1}, but got {odd}.")
    return ids.astype(np.intp, copy=False)
