"""From a block of cells to the array that NumPy code, or a batched function, is given."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from toys.blocks.base import Block
from toys.blocks.dense import Dense, exact_dtype
from toys.blocks.infer import NUMBERS, block_of, numbers, unmasked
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
    except ValueError, OverflowError:
        return objects(cells)
    if array.dtype.kind in "fc" and (np.abs(array) >= np.float64(2**53)).any():
        return objects(cells) if numbers(cells) is None else array
    if array.dtype.kind in "mM" and exact_dtype(list(map(np.asarray, cells))) is None:
        return objects(cells)
    return objects(cells) if array.dtype.kind in "OSU" else array


def to_batch(block: Block) -> Any:
    """:func:`to_numpy`, except that tensors stay tensors."""
    if isinstance(block, Dense) and block.schema.known:
        return block.array
    cells = list(block)
    kinds = set(map(type, cells))
    if len(kinds) != 1 or not isinstance(cells[0], torch.Tensor):
        return to_numpy(block)
    if len({cell.shape for cell in cells}) > 1 or any(vars(c) != vars(cells[0]) for c in cells):
        return objects(copied(cells))
    return of_class(torch.stack(cells), cells[0])


def of_class(tensor: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    """A tensor of another's subclass, which indexing and stacking drop for torchvision's."""
    if type(tensor) is type(like) or type(like) is torch.nn.Parameter:
        return tensor
    result = tensor.as_subclass(type(like))
    vars(result).update(vars(like))
    return result


def _plain(cell: Any) -> Any:
    if isinstance(cell, torch.Tensor):
        return tensor_to_numpy(cell)
    return np.array(cell) if is_image(cell) else unmasked(cell)


def objects(cells: Sequence[Any]) -> NDArray[Any]:
    """One axis of objects, whatever the cells are."""
    copies = (cell.copy() if isinstance(cell, np.ndarray) else cell for cell in cells)
    return np.fromiter(copies, object, len(cells))


def gaps_in(values: NDArray[Any]) -> NDArray[np.bool_]:
    """Which of some single values are missing."""
    if values.dtype != object:
        return values != values  # type: ignore[no-any-return]
    return np.array([value is None or bool(value != value) for value in values], bool)


def gaps_as_nan(values: NDArray[Any]) -> NDArray[Any]:
    """Python's integers as NumPy's, or with gaps as floats, where that changes none of them."""
    if values.dtype != object or not set(map(type, values)) <= {int, float, type(None)}:
        return values
    exact = numbers([np.nan if value is None else value for value in values])
    return values if exact is None else exact


def concatenated(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Join what :func:`to_numpy` gave for several blocks of one column."""
    if len(arrays) == 1:
        return arrays[0]
    is_alike = len({(array.shape[1:], array.dtype.kind in NUMBERS) for array in arrays}) == 1
    if is_alike and (arrays[0].dtype.kind not in f"{NUMBERS}mM" or exact_dtype(arrays) is not None):
        return np.concatenate(arrays)
    return objects([cell for array in arrays for cell in array])
