"""From a block of cells to the array that NumPy code, or a batched function, is given."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from toys.blocks.base import Block
from toys.blocks.dense import Dense
from toys.blocks.infer import NUMBERS, block_of, numbers
from toys.core.shapes import is_image
from toys.core.trees import copied


def tensor_to_numpy(tensor: torch.Tensor) -> NDArray[Any]:
    if tensor.is_floating_point() and tensor.dtype not in (torch.half, torch.float, torch.double):
        tensor = tensor.float()  # NumPy has no bfloat16 or 8-bit floats.
    return tensor.to_dense().numpy(force=True)


def to_numpy(block: Block) -> NDArray[Any]:
    """A block's cells in one array: of objects, unless they are numbers of one shape."""
    if isinstance(block, Dense) and block.schema.known:
        return block.data if isinstance(block.data, np.ndarray) else tensor_to_numpy(block.data)
    cells = list(block)
    types = set(map(type, cells))
    if block.schema.loose or types & {str, bytes, dict}:
        return objects(cells)
    if int in types and types <= {int, float, bool}:
        exact = numbers(cells)
        return objects(cells) if exact is None else exact
    if not types <= {int, float, bool, np.ndarray}:
        cells = [_plain(cell) for cell in cells]
    if isinstance(packed := block_of(cells), Dense):
        return to_numpy(packed)
    try:  # Cells of several types or dtypes, which NumPy promotes.
        array = np.array(cells)
    except ValueError:
        return objects(cells)
    return objects(cells) if array.dtype.kind in "OSU" else array


def to_batch(block: Block) -> Any:
    """:func:`to_numpy`, except that tensors stay tensors."""
    if isinstance(block, Dense) and block.schema.known:
        return block.array
    cells = list(block)
    if set(map(type, cells)) != {torch.Tensor}:
        return to_numpy(block)
    is_even = len({cell.shape for cell in cells}) == 1
    return torch.stack(cells) if is_even else objects(copied(cells))


def _plain(cell: Any) -> Any:
    if isinstance(cell, torch.Tensor):
        return tensor_to_numpy(cell)
    return np.array(cell) if is_image(cell) else cell


def objects(cells: Sequence[Any]) -> NDArray[Any]:
    """One axis of objects, whatever the cells are."""
    copies = (cell.copy() if isinstance(cell, np.ndarray) else cell for cell in cells)
    return np.fromiter(copies, object, len(cells))


def concatenated(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Join what :func:`to_numpy` gave for several blocks of one column."""
    if len(arrays) == 1:
        return arrays[0]
    if len({(array.shape[1:], array.dtype.kind in NUMBERS) for array in arrays}) == 1:
        return np.concatenate(arrays)
    return objects([cell for array in arrays for cell in array])
