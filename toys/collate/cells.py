"""Reading a block as one column of numbers, and choosing the dtype of the result."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from toys.blocks import Block, Dense, Objects, Ragged, Table, block_of, table_of
from toys.blocks.dense import TENSOR_CODES, numpy_alias, to_tensor
from toys.blocks.export import tensor_to_numpy
from toys.blocks.infer import numbers, unmasked
from toys.collate.base import check_filled
from toys.core.errors import BatchError, written
from toys.core.schema import ARRAYS
from toys.core.selections import Index
from toys.core.shapes import is_image, shape_of_cell

MOST_JOINED = 2048
"""Cells of up to this many numbers are faster to join in one call than to handle one by one."""

_ATOMS: tuple[Any, ...] = (int | float | np.number | np.bool_, str | bytes)


def is_record(value: Any) -> bool:
    """Whether a value is a row of columns. A tuple of only numbers or strings is one sequence."""
    if not isinstance(value, tuple):
        return isinstance(value, Mapping)
    if hasattr(value, "_fields"):
        return True
    kinds = set(map(type, value))
    return not any(all(issubclass(kind, atom) for kind in kinds) for atom in _ATOMS)


def one_column(block: Block, collator: object) -> Block:
    """The cells of a block, which may also hold the whole rows of a one-column dataset."""
    check_filled(block)
    block = block.as_arrays()
    if type(block) is Ragged:
        return block
    if not isinstance(block, Table) and not is_record(block.value(0)):
        return block
    table = table_of(block)
    if table.schema.width != 1:
        raise _several_columns(table, type(collator).__name__)
    return table.parts[0].as_arrays()


def _several_columns(table: Table, name: str) -> BatchError:
    schema = table.schema
    sequences = [j for j, part in enumerate(table.parts) if shape_of_cell(part.value(0)) != ()]
    error = BatchError(
        f"{name} collates one column, but $column have {schema.width}. Name each column that "
        "needs it, as in collate_fn=$collator, or use toys.collate.Tuple."
    )
    keys = [schema.key(j) for j in sequences or range(schema.width)]
    error.collator = written(dict.fromkeys(keys, f"{name}()"))
    return error


class Apart(NamedTuple):
    """Cells of one dtype that are not in one buffer: all arrays, or all tensors."""

    cells: Sequence[Any]
    shapes: Index


def numeric_cells(block: Block) -> Ragged | Apart:
    """A block's cells as arrays of one dtype and rank. They may share memory with the source."""
    first = block.value(0) if isinstance(block, Objects) else None
    is_small = isinstance(first, ARRAYS) and first.ndim == 1 and len(first) <= MOST_JOINED
    if is_small or isinstance(first, list | tuple):
        block = block_of(list(block), lists=True)
    if isinstance(block, Ragged):
        return block
    if isinstance(block, Dense) and (data := numpy_alias(block.data)) is not None:
        if data.dtype.char in TENSOR_CODES:
            return Ragged.packed(data.ravel(), np.full((len(data), data.ndim - 1), data.shape[1:]))
    cells = list(block)
    if not (set(map(type, cells)) in ({np.ndarray}, {torch.Tensor}) and _are_alike(cells)):
        cells = _made_alike([cell_as_array(cell, k) for k, cell in enumerate(cells)])
    aliases = list(map(numpy_alias, cells))
    shapes = np.array([tuple(cell.shape) for cell in cells], np.intp)
    return Apart(cells if any(alias is None for alias in aliases) else aliases, shapes)


def _are_alike(cells: list[Any]) -> bool:
    return len({(cell.dtype, cell.ndim) for cell in cells}) == 1 and _holds_numbers(cells[0])


def _holds_numbers(cell: Any) -> bool:
    return isinstance(cell, torch.Tensor) or cell.dtype.char in TENSOR_CODES


def cell_as_array(cell: Any, place: int) -> Any:
    array: Any = unmasked(cell)
    if isinstance(cell, list | tuple | range):
        items: list[Any] = list(cell)
        is_tensors = set(map(type, items)) == {torch.Tensor}
        array = torch.stack(items) if is_tensors else numbers(items)
    elif not isinstance(cell, ARRAYS) and (
        is_image(cell) or hasattr(cell, "__array__") or isinstance(cell, int | float)
    ):
        array = np.asarray(cell)
    if not (isinstance(array, ARRAYS) and _holds_numbers(array)):
        raise BatchError(
            f"cannot make a tensor of $column: $0 holds a {type(cell).__name__} that is no array "
            "of numbers. Encode it with toys.map (toys.transforms.Vocab numbers tokens), "
            "or keep the cells as they are with toys.collate.List().",
            place,
        )
    return array


def _made_alike(cells: list[Any]) -> list[Any]:
    """Give cells one dtype and rank. An empty list has neither, so empty cells have no say."""
    filled = [k for k, cell in enumerate(cells) if cell.shape != (0,)] or [0]
    first = cells[filled[0]]
    for k in filled if first.ndim else range(len(cells)):
        if cells[k].ndim != first.ndim:
            raise BatchError(
                f"cannot pad $column: $0 has shape {tuple(first.shape)} but $1 has shape "
                f"{tuple(cells[k].shape)}. Give every cell the same number of axes.",
                filled[0],
                k,
            )
    empty = (0, *first.shape[1:])
    cells = [cell.reshape(empty) if cell.shape == (0,) else cell for cell in cells]
    device = next((cell.device for cell in cells if isinstance(cell, torch.Tensor)), None)
    if device is None:
        dtype = np.result_type(*{cells[k].dtype for k in filled})
        return [cell.astype(dtype, copy=False) for cell in cells]
    cells = [c if isinstance(c, torch.Tensor) else to_tensor(c.copy()) for c in cells]
    common = cells[filled[0]].dtype
    for k in filled:
        common = torch.promote_types(common, cells[k].dtype)
    if common.is_floating_point and any(is_integer(cells[k].dtype) for k in filled):
        common = torch.float64  # torch would round the integers.
    return [cell.to(device, common) for cell in cells]


def as_dtype(dtype: Any) -> torch.dtype | None:
    """A dtype of torch's or of NumPy's, as torch's."""
    if dtype is None or isinstance(dtype, torch.dtype):
        return dtype
    if np.dtype(dtype).char not in TENSOR_CODES:
        raise TypeError(f"dtype must be one that a tensor can have, not {dtype!r}.")
    return to_tensor(np.empty(0, dtype)).dtype


def is_integer(dtype: torch.dtype) -> bool:
    return not (dtype.is_floating_point or dtype.is_complex or dtype is torch.bool)


def cast(batch: torch.Tensor, dtype: torch.dtype | None) -> torch.Tensor:
    """Convert a batch, but let no integer wrap around."""
    if dtype is None or dtype == batch.dtype:
        return batch
    if is_integer(dtype) and batch.numel() and not _holds(dtype, batch.dtype):
        values = tensor_to_numpy(batch)
        limits = torch.iinfo(dtype)
        for value, place in (values.min(), values.argmin()), (values.max(), values.argmax()):
            if not limits.min - 1 < value.item() < limits.max + 1:
                raise BatchError(
                    f"cannot convert $column to {dtype}: $0 holds {value}. Choose a wider dtype.",
                    int(place) // batch[0].numel(),
                )
    return batch.to(dtype)


def _holds(wide: torch.dtype, narrow: torch.dtype) -> bool:
    return is_integer(narrow) and wide.is_signed and wide.itemsize > narrow.itemsize
