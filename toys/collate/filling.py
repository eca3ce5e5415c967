"""Copying cells into a padded batch, and masking the rest."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from toys.blocks import Ragged
from toys.blocks.dense import on_device_of, to_tensor
from toys.collate.cells import Apart, as_dtype, is_integer
from toys.core.errors import BatchError
from toys.core.selections import Index

MOST_INDEXED = 48
"""Up to this length, an index for every value costs less than a slice for every cell."""

_PLAIN_FORMATS = frozenset("?bBhHiIlLqQfd")


@lru_cache
def check_value(value: float, dtype: Any) -> None:
    dtype = as_dtype(dtype)
    if dtype is torch.bool:
        fits = value in (0, 1)
    elif is_integer(dtype):
        fits = torch.iinfo(dtype).min <= value <= torch.iinfo(dtype).max and value == int(value)
    else:
        fits = abs(value) <= torch.finfo(dtype).max or not math.isfinite(value)
    if not fits:
        raise BatchError(
            f"cannot pad $column with {value}, which {dtype} cannot hold. "
            "Choose another value, or convert the cells with Pad(dtype=...)."
        )


def padded(
    cells: Ragged | Apart, kept: Index, shape: list[int], value: float, left: bool
) -> torch.Tensor:
    """A batch of cells of this ``shape``, each with the ``kept`` corner of its own values."""
    like: Any = cells.values if isinstance(cells, Ragged) else cells.cells[0]
    if value:
        check_value(value, like.dtype)
    if isinstance(cells, Ragged) and len(shape) == 1 and shape[0] <= MOST_INDEXED and like.size:
        return to_tensor(_indexed(cells, kept, shape[0], value, left))
    full = (len(kept), *shape)
    batch: Any
    if isinstance(like, np.ndarray):
        batch = np.full(full, value, like.dtype) if value else np.zeros(full, like.dtype)
    else:
        batch = like.new_full(full, value)
    if isinstance(cells, Ragged) and (len(shape) == 1 or (cells.shapes[:, 1:] == shape[1:]).all()):
        _copy_runs(cells, kept[:, 0].tolist(), batch, left)
    elif isinstance(cells, Apart) and _are_whole_on_a_device(cells, kept, shape):
        # Two kernels in all, where the loop below would launch one for each cell.
        places = on_device_of(batch, np.flatnonzero(mask_of(kept, shape, [0], left).numpy()))
        batch.flatten(0, 1)[places] = torch.cat(list(cells.cells))
    else:
        arrays = _views(cells) if isinstance(cells, Ragged) else cells.cells
        for k, (cell, sizes) in enumerate(zip(arrays, kept.tolist(), strict=True)):
            part = tuple(map(slice, sizes))
            place = [slice(n - m, n) for m, n in zip(sizes, shape, strict=True)] if left else part
            batch[k, *place] = cell[part]
    return to_tensor(batch) if isinstance(batch, np.ndarray) else batch


def ends_of(cells: Ragged | Apart, kept: Index) -> Ragged | Apart:
    """The ``kept`` last items of each cell, along each axis."""
    skips = cells.shapes - kept
    if isinstance(cells, Ragged) and not skips[:, 1:].any():
        return cells.part(skips[:, 0], kept[:, 0])
    pairs = zip(_views(cells) if isinstance(cells, Ragged) else cells.cells, skips, strict=True)
    return Apart([cell[*[slice(skip, None) for skip in own]] for cell, own in pairs], kept)


def _are_whole_on_a_device(cells: Apart, kept: Index, shape: list[int]) -> bool:
    """Whether the cells are all on one accelerator, uncut, and padded along their first axis."""
    first = cells.cells[0]
    if isinstance(first, np.ndarray) or first.is_cpu or not first.dtype.is_signed:
        return False  # torch cannot index most unsigned integers.
    is_whole = (cells.shapes == kept).all() and (kept[:, 1:] == shape[1:]).all()
    return bool(is_whole) and len({cell.device for cell in cells.cells}) == 1


def _indexed(cells: Ragged, kept: Index, size: int, value: float, left: bool) -> NDArray[Any]:
    steps = np.arange(-size, 0) if left else np.arange(size)
    anchors = cells.starts[:, None] + kept if left else cells.starts[:, None]
    batch = cells.values.take(anchors + steps, mode="clip")
    np.putmask(batch, steps < -kept if left else steps >= kept, batch.dtype.type(value))
    return batch  # type: ignore[no-any-return]


def _copy_runs(cells: Ragged, lengths: list[int], batch: NDArray[Any], left: bool) -> None:
    """Copy cells that are each one run of values in the batch too."""
    if not batch.size:
        return
    source, target = cells.values, batch.ravel()
    stride = batch.size // len(lengths)
    if (width := stride // batch.shape[1]) > 1:
        lengths = [length * width for length in lengths]
    # A memoryview slices faster than an array, but knows only the plain types.
    is_plain = source.data.format in _PLAIN_FORMATS
    out_of: Any = source.data if is_plain else source
    into: Any = target.data if is_plain else target
    at = 0
    for start, size in zip(cells.starts.tolist(), lengths, strict=False):
        to = at + stride - size if left else at
        into[to : to + size] = out_of[start : start + size]
        at += stride


def _views(cells: Ragged) -> list[NDArray[Any]]:
    layouts = zip(cells.starts.tolist(), cells.shapes.tolist(), strict=True)
    return [cells.values[at : at + math.prod(shape)].reshape(shape) for at, shape in layouts]


def mask_of(kept: Index, shape: list[int], axes: list[int], left: bool) -> torch.Tensor:
    mask: Any = None
    for k, axis in enumerate(axes):
        size = shape[axis]
        # Window i of the steps is size - i cells of one kind, then i of the other.
        steps = np.arange(2 * size) >= size if left else np.arange(2 * size) < size
        windows = np.ndarray((size + 1, size), bool, steps, strides=(1, 1))
        along = windows[kept[:, axis] if left else size - kept[:, axis]]
        mask = mask[..., None] & along[:, *[None] * k] if k else along
    return torch.from_numpy(mask)
