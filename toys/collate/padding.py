"""Collators for cells of varying length."""

from dataclasses import KW_ONLY, astuple, dataclass
from functools import lru_cache
from numbers import Real
from typing import Any, Literal

import numpy as np
import torch
from torch.nn.utils.rnn import PackedSequence

from toys.blocks import Block
from toys.blocks.dense import on_device_of, to_device
from toys.collate.base import Collator
from toys.collate.cells import as_dtype, cast, numeric_cells, one_column
from toys.collate.filling import check_value, ends_of, mask_of, padded
from toys.core.checks import at_least, one_of
from toys.core.errors import BatchError
from toys.core.pickling import exported_by
from toys.core.selections import Index


@exported_by("toys.collate")
@dataclass(frozen=True)
class Pad(Collator):
    """Pads cells with ``value`` along ``axis`` to the batch's longest, and stacks them.

    :param value: the filler.
    :param axis: among a cell's own axes, one or several.
    :param side: where the filler goes.
    :param length: a fixed size, or one for each axis, to which longer cells are cut.
    :param keep: the part of such a cell that stays.
    :param round_to: rounds the padded size up to a multiple of this.
    :param lengths: adds each cell's length to the result, which is then a tuple.
    :param mask: adds a mask that is true wherever there is data.
    :param dtype: of torch's or NumPy's, to convert to.

    >>> toys.collate.Pad(lengths=True)([[4, 5, 6], [7]])
    (tensor([[4, 5, 6], [7, 0, 0]]), tensor([3, 1]))
    """

    value: float = 0
    _: KW_ONLY
    axis: int | tuple[int, ...] = 0
    side: Literal["right", "left"] = "right"
    length: int | tuple[int, ...] | None = None
    keep: Literal["start", "end"] = "start"
    round_to: int = 1
    lengths: bool = False
    mask: bool = False
    dtype: Any = None

    def __post_init__(self) -> None:
        value: Any = self.value
        value = value.item() if getattr(value, "ndim", None) == 0 else value
        if not isinstance(value, Real):
            raise TypeError(
                f"the pad value must be a number, not a {type(value).__name__}. "
                "As a collate_fn, pass Pad(), not the class."
            )
        one_of(("right", "left"), self.side, "side")
        one_of(("start", "end"), self.keep, "keep")
        for flag in "lengths", "mask":
            if not isinstance(getattr(self, flag), bool):
                raise TypeError(f"{flag} must be True or False. length= sets a fixed size.")
        vars(self).update(
            value=value,
            axis=_integers(-64, self.axis, "axis"),
            length=None if self.length is None else _integers(0, self.length, "length"),
            round_to=at_least(1, self.round_to, "round_to"),
            dtype=as_dtype(self.dtype),
        )
        if isinstance(self.length, tuple) and len(self.length) != np.size(self.axis):
            raise ValueError(f"length={self.length} needs one size for each of axis={self.axis}.")
        if self.length is not None and np.any(np.mod(self.length, self.round_to)):
            raise ValueError(
                f"length={self.length} is no multiple of round_to={self.round_to}. Give only one."
            )
        if self.dtype is not None:
            check_value(self.value, self.dtype)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def _key(self) -> tuple[Any, ...]:
        return tuple("NaN" if value != value else value for value in astuple(self))

    def collate(self, block: Block) -> Any:
        cells = numeric_cells(one_column(block, self))
        axes = _axes(self.axis, cells.shapes.shape[1])
        kept, shape = self._measure(cells.shapes, axes)
        left, cells = self.side == "left", ends_of(cells, kept) if self.keep == "end" else cells
        if self.dtype is None:
            batch = padded(cells, kept, shape, self.value, left)
        else:  # The value may only fit the new dtype.
            batch = cast(padded(cells, kept, shape, 0, left), self.dtype)
            if self.value:
                is_data = to_device(
                    mask_of(kept, shape, list(range(len(shape))), left), batch.device
                )
                batch = batch.where(is_data, batch.new_tensor(self.value))
        if not (self.lengths or self.mask):
            return batch
        extras = []
        if self.lengths:
            lengths = kept.take(axes if isinstance(self.axis, tuple) else axes[0], axis=1)
            extras.append(torch.from_numpy(lengths))
        if self.mask:
            extras.append(to_device(mask_of(kept, shape, sorted(axes), left), batch.device))
        return batch, *extras

    def _measure(self, shapes: Index, axes: list[int]) -> tuple[Index, list[int]]:
        """How much of each cell is kept, and the shape of a padded one."""
        # argmax() starts up in a fifth of the time that max() takes.
        is_flat = shapes.shape[1] == 1
        shape = [shapes.item(shapes.argmax())] if is_flat else shapes.max(axis=0).tolist()
        if len(axes) < len(shape):
            _check_other_axes(shapes, axes)
        if self.length is None:
            for axis in axes:
                shape[axis] += -shape[axis] % self.round_to
            return shapes, shape
        for k, axis in enumerate(axes):
            shape[axis] = self.length[k] if isinstance(self.length, tuple) else self.length
        return np.minimum(shapes, shape), shape


@exported_by("toys.collate")
@dataclass(frozen=True)
class Pack(Collator):
    """Makes a ``PackedSequence`` for a recurrent network, whose outputs keep the batch's order.

    >>> packed = toys.collate.Pack()([[1], [2, 3]])
    >>> packed.data, packed.batch_sizes
    (tensor([2, 1, 3]), tensor([2, 1]))
    """

    def collate(self, block: Block) -> PackedSequence:
        batch, lengths = _WITH_LENGTHS.collate(one_column(block, self))
        lengths, order = lengths.sort(descending=True)
        if not lengths[-1]:
            raise BatchError(
                "cannot pack $column: $0 is empty, which a PackedSequence cannot express. "
                "Drop such rows with toys.filter, or use toys.collate.Pad(lengths=True).",
                int(order[-1]),
            )
        steps = np.arange(batch.shape[1])[:, None]
        places = (order.numpy() * len(steps) + steps)[steps < lengths.numpy()]
        sizes = len(order) - np.bincount(lengths.numpy())[:-1].cumsum()
        data = batch.flatten(0, 1).index_select(0, on_device_of(batch, places))
        return PackedSequence(data, torch.from_numpy(sizes), to_device(order, batch.device))


def _integers(least: int, value: Any, name: str) -> Any:
    if isinstance(value, tuple | list) and value:
        return tuple(at_least(least, each, name) for each in value)
    return at_least(least, value, name)


@lru_cache
def _axes(axis: int | tuple[int, ...], rank: int) -> list[int]:
    given = axis if isinstance(axis, tuple) else (axis,)
    axes = [each % rank for each in given if -rank <= each < rank]
    if len(set(axes)) < len(given):
        raise BatchError(
            f"cannot pad $column along axis={axis}: $0 has {rank} axes. "
            + ("Name each once, not counting the batch." if rank else "Pad only sequences."),
            0,
        )
    return axes


def _check_other_axes(shapes: Index, axes: list[int]) -> None:
    differs = shapes != shapes[0]
    differs[:, axes] = False
    if differs.any():
        place = int(differs.any(axis=1).argmax())
        first, other = (tuple(shapes[k].tolist()) for k in (0, place))
        wanted = tuple(np.flatnonzero(np.ptp(shapes, axis=0)).tolist())
        raise BatchError(
            f"cannot pad $column: $0 has shape {first} but $1 has shape {other}. Pad every axis "
            f"that varies, with toys.collate.Pad(axis={wanted if wanted[1:] else wanted[0]}).",
            0,
            place,
        )


_WITH_LENGTHS = Pad(lengths=True)
