"""Default collation: torch's results, reached without building rows."""

import copy
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from numbers import Number
from typing import Any, NoReturn

import numpy as np
import torch
from torch.utils.data import default_collate, get_worker_info
from torch.utils.data._utils.collate import default_collate_fn_map

from toys.blocks import Block, Dense, Objects, Ragged, Table, block_of, table_of
from toys.blocks.dense import TENSOR_CODES, to_tensor
from toys.blocks.export import tensor_to_numpy
from toys.blocks.infer import PYTHON_NUMBERS, numbers, unmasked
from toys.blocks.table import transposed
from toys.collate.base import Collator, Unread, check_filled
from toys.core.errors import BatchError
from toys.core.schema import ARRAYS
from toys.core.shapes import is_image, shape_of_cell

PIPE_BYTES = 2**20
"""Up to this size, a worker sends a tensor faster through its pipe than in shared memory."""

_STOCK = {
    kind: function
    for kind, function in default_collate_fn_map.items()
    if getattr(function, "__module__", None) == default_collate.__module__
}
_PACKED = {np.ndarray, *PYTHON_NUMBERS, *(np.dtype(code).type for code in TENSOR_CODES)}


@dataclass(frozen=True)
class Default(Collator):
    """Equal to torch's ``default_collate`` wherever that works, and changes no value.

    Unless ``as_torch``, a cell that is a list of strings stays whole. torch would transpose them.
    """

    as_torch: bool = False

    def __call__(self, cells: Sequence[Any]) -> Any:
        # A foreign __getitems__ may return anything.
        if isinstance(cells, list):
            return self.collate(Objects(cells))
        return super().__call__(cells) if type(cells) is Unread else default_collate(cells)  # type: ignore[arg-type]

    def collate(self, block: Block) -> Any:
        check_filled(block)
        return (
            default_collate(list(block))
            if torch_is_overridden()
            else stack(block, list, self.as_torch)
        )


DEFAULT, AS_TORCH = Default(), Default(as_torch=True)


def torch_is_overridden() -> bool:
    """Whether the user has taught ``default_collate`` another way with a type that toys handles."""
    return default_collate_fn_map != _STOCK and any(
        getattr(kind, "__module__", "numpy") in ("builtins", "numpy", "torch")
        for kind in _registered()
    )


def _registered() -> tuple[Any, ...]:
    return tuple(kind for kind, fn in default_collate_fn_map.items() if _STOCK.get(kind) is not fn)


def stack(block: Block, strings: type = list, as_torch: bool = False) -> Any:
    """Collate a block. As in torch, the row around a column of strings decides their container."""
    if isinstance(block, Objects):
        if block.loose:
            return (strings if block.loose == "text" else list)(block)
        return _stack_cells(block.data, strings, as_torch)
    if isinstance(block, Dense):
        data = block.data
        if type(data) is not np.ndarray:
            return data.contiguous()
        if data.dtype.char in TENSOR_CODES:
            return to_tensor(np.ascontiguousarray(data))
        return list(block) if block.holds("mM") else _stack_cells(list(block), strings, as_torch)
    if isinstance(block, Table):
        return stack_table(table_of(block), None, as_torch)
    if isinstance(block, Ragged) and block.cells != "python":
        differs = (block.shapes != block.shapes[0]).any(axis=1)
        if differs.any():
            raise ragged(block.shapes.tolist(), int(differs.argmax()))
        return to_tensor(block.compact().reshape(block.length, *block.shapes[0]))
    return _stack_cells(list(block), strings, as_torch)


def stack_table(
    table: Table, own: Mapping[int, Callable[[Block], Any]] | None = None, as_torch: bool = False
) -> Any:
    """Collate each column, by its ``own`` function if it has one."""
    schema, container = table.schema, table.schema.container
    strings = list if container is dict or container is object else tuple
    batch: list[Any] = []
    try:
        for j, column in enumerate(table.parts):
            batch.append(
                own[j](column) if own and j in own else stack_column(column, strings, as_torch)
            )
    except BatchError as error:
        # Advice for this column alone would only lead to the same error for the next.
        given = set(own or ()) - {j}
        later = [k for k in range(j + 1, schema.width) if k not in given]
        needs = {j: error.collator} | {k: _padding(table.parts[k], as_torch) for k in later}
        advice = {schema.key(k): code for k, code in needs.items() if code}
        error.within(schema.label(j), advice, has_others=bool(given))
        raise
    except Exception as error:
        error.add_note(f"in {schema.label(j)}")
        raise
    return batch if container is tuple or container is np.ndarray else schema.pack(batch)


def _padding(cells: Block, as_torch: bool) -> str:
    """The code of the collator that pads these cells, if they need one."""
    try:
        stack_column(cells, list, as_torch)
    except Exception as error:
        return error.collator if isinstance(error, BatchError) and "$pad" in error.message else ""
    return ""


def stack_column(cells: Block, strings: type, as_torch: bool) -> Any:
    if not as_torch and isinstance(cells, Objects) and type(cells.data[0]) is list:
        first = (
            next(filter(None, cells.data), None) if set(map(type, cells.data)) == {list} else None
        )
        if first and set(map(type, first)) == {str}:
            return list(cells.own_values())
    return stack(cells, strings, as_torch)


def _stack_cells(cells: Any, strings: type, as_torch: bool = False) -> Any:
    first = cells[0]
    kind = type(first)
    if isinstance(first, (str, bytes)):
        return strings(cells)
    if kind is tuple or kind is dict or kind is list:
        return stack_table(transposed(cells), None, as_torch)
    if kind in ARRAYS and get_worker_info() and (batch := _stack_in_worker(cells)) is not None:
        return batch
    if kind in _PACKED and type(block := block_of(cells)) is Dense:
        if block.data.dtype.char in TENSOR_CODES:
            return to_tensor(block.data)
    if isinstance(first, _registered()):
        return default_collate(cells)
    if isinstance(first, Mapping):
        return _like_mapping(first, stack_table(transposed(cells), None, as_torch))
    if isinstance(first, tuple):
        return stack_table(transposed(cells), None, as_torch)
    return _stack_mixed(list(cells))


def _stack_in_worker(cells: Any) -> Any:
    """In a worker, torch stacks straight into shared memory, where only large batches should go."""
    first = cells[0]
    with suppress(RuntimeError, TypeError, ValueError):
        if first.nbytes * len(cells) <= PIPE_BYTES:
            return torch.stack(cells) if type(first) is torch.Tensor else None
        if all(type(cell) is np.ndarray and cell.flags.writeable for cell in cells):
            return default_collate(cells)
    return None


def _like_mapping(row: Mapping[Any, Any], batch: dict[Any, Any]) -> Any:
    """Put a batch in the row's own kind of mapping, where torch would."""
    try:
        if not isinstance(row, MutableMapping):
            return type(row)(batch)  # type: ignore[call-arg]
        clone = copy.copy(row)
        clone.update(batch)
    except TypeError:
        return batch
    return clone


def _stack_mixed(cells: list[Any]) -> Any:
    """Leave tensors, mixed types and rare sequences to torch, and explain its failures."""
    if not any(map(_fits_tensor, cells)):
        return cells
    cells = cells if type(cells[0]) is torch.Tensor else list(map(unmasked, cells))
    batch = _stack_by_torch(cells)
    dtypes: set[Any] = {getattr(cell, "dtype", type(cell)) for cell in cells}
    kinds = set(map(_kind, dtypes))
    is_mixed = {"float", "int"} <= kinds <= {"float", "int", "bool"}
    if is_mixed and (exact := _exactly(cells)) is not None:
        return batch if batch.double().allclose(exact.double(), 0, 0, equal_nan=True) else exact
    return batch


def _stack_by_torch(cells: list[Any]) -> Any:
    try:
        if is_image(cells[0]):
            return _stack_cells([np.asarray(cell) for cell in cells], list)
        if isinstance(cells[0], ARRAYS) and set(map(type, cells)) != {torch.Tensor}:
            # A copy gives torch the layout that it needs, and no read-only memory to warn of.
            return default_collate([_as_tensor(cell) for cell in cells])
        return default_collate(cells)
    except (RuntimeError, TypeError, ValueError, OverflowError) as error:
        _explain(cells, error)


@cache
def _kind(dtype: Any) -> str | None:
    """What a dtype of NumPy's or torch's, or a Python type, holds."""
    name = str(dtype) if not isinstance(dtype, type) or dtype in PYTHON_NUMBERS else ""
    return next((kind for kind in ("float", "int", "bool") if kind in name), None)


def _exactly(cells: list[Any]) -> torch.Tensor | None:
    """Integers beside floats, which torch would round to float32."""
    if any(isinstance(c, torch.Tensor) and (c.requires_grad or not c.is_cpu) for c in cells):
        return None
    if len({np.shape(cell) for cell in cells}) > 1:
        return None
    array = numbers([tensor_to_numpy(c) if isinstance(c, torch.Tensor) else c for c in cells])
    if array is None:
        raise BatchError(
            "cannot stack $column: no one dtype holds its integers and its floats exactly. Convert "
            "them with toys.map, or keep the cells as they are with toys.collate.List()."
        )
    return to_tensor(array)


def _as_tensor(cell: Any) -> torch.Tensor:
    if isinstance(cell, np.ndarray) or is_image(cell):
        return to_tensor(np.array(cell, order="C"))
    return cell if isinstance(cell, torch.Tensor) else torch.as_tensor(cell)


def _fits_tensor(cell: Any) -> bool:
    if isinstance(cell, np.ndarray | np.generic):
        return cell.dtype.char in TENSOR_CODES
    if isinstance(cell, str | bytes):
        return False
    return isinstance(cell, int | float | torch.Tensor | Sequence) or is_image(cell)


def _explain(cells: list[Any], failure: Exception) -> NoReturn:
    fits = [_fits_tensor(cell) for cell in cells]
    shapes = [shape_of_cell(cell) for cell in cells]
    if all(fits) and len(set(shapes)) > 1:
        raise ragged(shapes, next(k for k, shape in enumerate(shapes) if shape != shapes[0]))
    for k, cell in enumerate(cells):
        if type(cell) is int and not -(2**63) <= cell < 2**63:
            raise BatchError(
                "cannot stack $column: $0 holds an integer that does not fit in 64 bits. "
                "Keep the cells as they are with toys.collate.List().",
                k,
            )
        if fits[k] != fits[0] or isinstance(cell, Number) != isinstance(cells[0], Number):
            raise BatchError(
                f"cannot stack $column: $0 holds {type(cells[0]).__name__} but $1 holds "
                f"{type(cell).__name__}. Convert them to one type with toys.map, "
                "or keep the cells as they are with toys.collate.List().",
                0,
                k,
            )
    raise failure


def ragged(shapes: Sequence[Any], place: int) -> BatchError:
    first, other = (shape and tuple(shape) for shape in (shapes[0], shapes[place]))
    message = f"cannot stack $column: $0 has shape {first} but $1 has shape {other}. $pad"
    error = BatchError(message, 0, place)
    if first and other and len(first) == len(other) == 3:
        axes = (1, 2) if first[0] <= 4 else (0, 1)
        resize = "If they are images, map a resize or a crop over them. $pad"
        error = BatchError(message.replace("$pad", resize), 0, place, axes=axes)
    return error
