"""The one way from Python values to a block."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from toys.blocks.base import Block, Cells
from toys.blocks.dense import Dense, exact_dtype, numpy_alias
from toys.blocks.objects import Objects
from toys.blocks.ragged import Ragged
from toys.blocks.text import Text, TokenLists
from toys.core.selections import as_natural_numbers

PYTHON_NUMBERS: dict[type, Any] = {bool: np.bool_, int: np.int64, float: np.float64}
NUMBERS = "biufc"
"""The kinds of NumPy dtype that are numbers."""

_MASKED = {np.ma.MaskedArray, type(np.ma.masked)}
_DTYPE, _SHAPE = attrgetter("dtype"), attrgetter("shape")


def block_of(values: Sequence[Any], *, lists: bool = False, kinds: str = NUMBERS) -> Block:
    """The most compact block that reads back these values, each with its own type and dtype.

    With ``lists``, lists and tuples of numbers read back as arrays, and numbers of several types
    in one that holds them all. NumPy's arrays and scalars are packed if their dtype is of one of
    the ``kinds``.
    """
    types = set(map(type, values))
    block = None
    if lists and types and types <= {list, tuple}:
        block = _of_lists(values)
    elif lists and len(types) > 1 and all(issubclass(t, int | float | np.number) for t in types):
        array = numbers(values)
        return Objects(values, "objects") if array is None else Dense(array, "python")
    elif len(types) == 1:
        block = _of_one_type(values, types.pop(), kinds)
    if block is None and lists and list in types:  # Some lists may be numbers all the same.
        return block_of([list_as_array(value) for value in values])
    return block or Objects(values)


def column_of(values: Sequence[Any]) -> Block:
    """The block for a column that will be kept, for which lists of strings are worth packing."""
    block = block_of(values, lists=True)
    tokens = TokenLists.packed(values) if type(block) is Objects else None
    return block if tokens is None else Objects(tokens)


def _of_one_type(values: Sequence[Any], kind: type, kinds: str) -> Block | None:
    if kind is np.ndarray or kind is np.memmap:
        return _of_arrays(values, "numpy", kinds)
    if kind in PYTHON_NUMBERS:
        try:
            return Dense(np.fromiter(values, PYTHON_NUMBERS[kind], len(values)), "python")
        except OverflowError:
            return None
    if kind is str or kind is bytes:
        return Text.packed(values, binary=kind is bytes)
    if issubclass(kind, np.generic) and (dtype := values[0].dtype).kind in kinds:
        is_alike = dtype.kind in NUMBERS or len({value.dtype for value in values}) == 1
        return Dense(np.fromiter(values, dtype, len(values))) if is_alike else None
    if kind is torch.Tensor and numpy_alias(values[0]) is not None:
        if {(each.dtype, each.ndim) for each in values} == {(values[0].dtype, 1)}:
            with suppress(RuntimeError):  # For vectors, one cat is quicker than an alias of each.
                items = numpy_alias(torch.cat(list(values)))
                lengths = np.array([each.shape[0] for each in values], np.intp)
                return None if items is None else of_runs(items, lengths, "torch")
        aliases = [alias for alias in map(numpy_alias, values) if alias is not None]
        return _of_arrays(aliases, "torch", kinds) if len(aliases) == len(values) else None
    return None


def _of_arrays(arrays: Sequence[Any], cells: Cells, kinds: str) -> Block | None:
    count, dtype, shape = len(arrays), arrays[0].dtype, arrays[0].shape
    if dtype.kind not in kinds or list(map(_DTYPE, arrays)).count(dtype) < count:
        return None
    shapes = list(map(_SHAPE, arrays))
    # In a dense block, an array without axes would read back as a scalar.
    if shapes.count(shape) == count and (shape or cells == "torch"):
        try:
            # join() copies back to back, so that cache misses overlap: twice as fast as np.array().
            return Dense(np.ndarray((count, *shape), dtype, bytearray().join(arrays)), cells)
        except TypeError, ValueError:  # An array is not contiguous, or holds no plain numbers.
            return Dense(np.array(arrays, dtype, order="C"), cells)
    if len(set(map(len, shapes))) > 1:
        return None
    return Ragged.packed(
        np.concatenate(arrays, None, dtype=dtype), np.array(shapes, np.intp), cells
    )


def _of_lists(lists: Sequence[Any]) -> Block | None:
    """Pack lists of numbers, or of equally shaped lists of numbers."""
    if type(next(chain.from_iterable(lists), None)) is str:
        return None
    items = numbers(list(chain.from_iterable(lists)))
    return None if items is None else of_runs(items, np.fromiter(map(len, lists), np.intp))


def of_runs(items: NDArray[Any], lengths: NDArray[Any], cells: Cells = "numpy") -> Block:
    """Cells that each hold the next so many ``items``: dense, if all hold as many."""
    if len(lengths) and (lengths == lengths[0]).all():
        return Dense(items.reshape(len(lengths), lengths[0], *items.shape[1:]), cells)
    return Ragged.of_runs(items, lengths, cells)


def numbers(items: Sequence[Any]) -> NDArray[Any] | None:
    """A list of numbers, nested or not, as one array. None if that would change a value."""
    types = set(map(type, items)) or {int}
    if types == {int} and (natural := as_natural_numbers(items)) is not None:
        return natural.view(np.int64) if natural.max() < 2**63 else None
    try:
        if len(types) == 1 and (dtype := PYTHON_NUMBERS.get(*types)):
            return np.fromiter(items, dtype, len(items))
        if not all(
            issubclass(t, int | float | list | tuple | np.generic | np.ndarray) for t in types
        ):
            return None
        array = np.array(list(map(unmasked, items)) if types & _MASKED else items)
    except ValueError, OverflowError:
        return None
    if array.dtype.kind not in NUMBERS:
        return None
    if array.dtype.kind in "fc" and (np.abs(array) >= np.float64(2**53)).any():
        exact = np.array(items, object)  # Large integers may have been rounded.
        return array if ((exact == array) | np.isnan(array)).all() else None
    return array


def unmasked(value: Any) -> Any:
    """A masked array with NaN, NaT or None in its gaps. ``np.asarray`` would uncover them."""
    if not np.ma.is_masked(value):
        return value
    if value.dtype.kind in "fcmM":
        return value.filled(np.nan if value.dtype.kind in "fc" else "NaT")
    is_exact = value.dtype.kind in "biu" and exact_dtype([value.data, np.empty(0)]) is not None
    return np.where(value.mask, np.nan if is_exact else None, value.data)


def list_as_array(cell: Any) -> Any:
    """A list of numbers as an array, since torch would collate it into one tensor a position.

    An empty list stays one, since it tells no dtype.
    """
    array = numbers(cell) if type(cell) is list and cell and type(cell[0]) is not str else None
    return cell if array is None else array
