"""Numbering the values of a column, such as classes or groups, in little memory."""

import itertools
import operator
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toys.blocks import Dense
from toys.blocks.export import concatenated, to_numpy
from toys.core.limits import check_listable
from toys.node import Node, read, scan
from toys.node.scan import all_cells
from toys.ops.select import chosen_cells
from toys.sources import adapt, adapt_column

CHUNK_ROWS = 2**14

Codes = NDArray[Any]
"""Row numbers, or a number for each row's value, in the dtype that :func:`dtype_for` gives."""


def dtype_for(length: int) -> type:
    """A dtype that can count to twice as many rows."""
    return np.int32 if length < 2**30 else np.intp


def _chunks(length: int) -> Iterator[slice]:
    return (slice(start, start + CHUNK_ROWS) for start in range(0, length, CHUNK_ROWS))


def take_lean(values: Any, index: Codes) -> NDArray[Any]:
    """``values.take(index)``, which would make a wide copy of the whole index."""
    result = np.empty(len(index), values.dtype)
    for chunk in _chunks(len(index)):
        result[chunk] = values.take(index[chunk])
    return result


def values_for(source: Node, given: Any, role: str) -> Node:
    """The cells that an argument stands for, which is a column or one value per row."""
    if isinstance(given, str | Integral):
        return chosen_cells(source, given)
    is_text = type(given) in (list, tuple) and given and type(given[0]) is str
    column = adapt(given) if is_text else adapt_column(given)  # Packing would copy the text.
    if column.length != source.length:
        raise ValueError(
            f"{role} has {column.length} values but the dataset has {source.length} rows. "
            "Give one value per row, or one column."
        )
    return column


def per_row(source: Node, given: Any, role: str, *, ordered: bool = False) -> Codes:
    """Number the distinct values of a column, or of one value per row, from 0.

    Objects are numbered as they come, unless they should be ``ordered`` and can be.
    """
    check_listable(source.length, f"numbering the {role}")
    column = values_for(source, given, role)
    if isinstance(whole := column.in_memory(), Dense) and whole.data.dtype != object:
        return _codes(to_numpy(whole))
    if ordered or not column.length:
        values = all_cells(column, role)
        is_text = values.dtype == object and set(map(type, values)) == {str}
        return numbered(values) if is_text else _codes(values)
    pieces = map(to_numpy, scan(column, role))
    if (first := next(pieces)).dtype != object:
        return _codes(concatenated([first, *pieces]))
    # A dict takes over 100 bytes a value. Hashes take less, but the column is read again for them.
    most = column.length if column.runs_code else max(column.length // 16, CHUNK_ROWS)
    codes = _as_they_come(chain([first], pieces), column.length, most)
    del first, pieces
    return _by_hash(column, role) if codes is None else codes


def _codes(values: NDArray[Any]) -> Codes:
    if values.dtype == object:
        return _as_they_come([values], len(values), len(values))  # type: ignore[return-value]
    if values.ndim > 1:  # Along an axis, unique() tells NaNs apart.
        columns = [_codes(column) for column in values.reshape(len(values), -1).T]
        return np.unique(columns, return_inverse=True, axis=1)[1].reshape(-1)
    return numbered(values)


def numbered(values: NDArray[Any]) -> Codes:
    """Number the distinct values from 0, in sorted order, in half the memory of ``np.unique``."""
    if values.dtype.kind not in "biufmMSU" or not len(values):
        return np.unique(values, return_inverse=True)[1]
    dtype = dtype_for(len(values))
    if values.dtype.kind in "bi":
        least, greatest = int(values.min()), int(values.max())
        if greatest - least <= 2 * len(values):  # Marking beats sorting.
            steps: Codes = np.subtract(values, least, dtype=np.intp)
            is_there = np.zeros(greatest - least + 1, bool)
            is_there[steps] = True
            if is_there.all():
                return steps.astype(dtype)
            steps = steps.astype(dtype)
            return take_lean(_counted_off(is_there, dtype), steps)
    order, is_new = values.argsort(), np.ones(len(values), bool)
    for chunk in _chunks(len(values) - 1):
        run = values[order[chunk.start : chunk.stop + 1]]
        is_new[1:][chunk] = (run[1:] != run[:-1]) & (run[:-1] == run[:-1])  # NaNs come last.
    codes: Codes = np.empty(len(values), dtype)
    codes[order] = _counted_off(is_new, dtype)
    return codes


def _counted_off(marks: NDArray[np.bool_], dtype: type) -> Codes:
    """For each place, the number from 0 of the last mark up to there."""
    numbers: Codes = marks.astype(dtype)
    numbers[0] -= 1
    return numbers.cumsum(out=numbers)


def _as_they_come(pieces: Iterable[Any], length: int, most: int) -> Codes | None:
    """Number objects in the order of their first rows, or give None if over ``most`` differ."""
    numbers: dict[Any, int] = defaultdict(itertools.count().__next__)
    codes: Codes = np.empty(length, dtype_for(length))
    done = 0
    for labels in map(_labels, pieces):
        codes[done : done + len(labels)] = np.fromiter(map(numbers.__getitem__, labels), np.intp)
        done += len(labels)
        if len(numbers) > most:
            return None
    return codes


def _by_hash(column: Node, role: str) -> Codes:
    """As :func:`_as_they_come`, without keeping the objects."""

    def pieces() -> Iterator[NDArray[Any]]:
        return map(to_numpy, scan(column, role))

    hashes = map(hash, chain.from_iterable(map(_labels, pieces())))
    codes = numbered(np.fromiter(hashes, np.int64, column.length))
    firsts = take_lean(first_rows(codes), codes)
    is_first = firsts == np.arange(len(firsts), dtype=firsts.dtype)
    for chunk in _chunks(len(firsts)):
        later = np.flatnonzero(~is_first[chunk]) + chunk.start
        pairs = later, firsts[later].astype(np.intp)
        if len(later) and operator.ne(*[_labels(to_numpy(read(column, rows))) for rows in pairs]):
            # Two values have one hash.
            return _as_they_come(pieces(), column.length, column.length)  # type: ignore[return-value]
    return take_lean(_counted_off(is_first, firsts.dtype.type), firsts)


def first_rows(codes: Codes) -> Codes:
    """Where each number first comes."""
    firsts: Codes = np.full(codes.max() + 1, len(codes), dtype_for(len(codes)))
    for chunk in _chunks(len(codes)):
        own = codes[chunk].astype(np.intp)
        np.minimum.at(firsts, own, np.arange(len(own), dtype=firsts.dtype) + chunk.start)
    return firsts


def _labels(values: NDArray[Any]) -> list[Any]:
    cells: list[Any] = values.tolist()
    return cells if set(map(type, cells)) <= {str, bytes, int} else list(map(_label, cells))


def _label(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return tuple(map(_label, value))
    if isinstance(value, dict):
        return _label(list(value.values()))
    return None if isinstance(value, float) and value != value else value
