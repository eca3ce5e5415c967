"""Columns as a matrix of numbers, and errors that say which cell is none."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from math import prod
from typing import Any

import numpy as np
import scipy.sparse
import torch
from numpy.typing import NDArray

from toys.blocks import Objects
from toys.blocks.export import tensor_to_numpy, to_numpy
from toys.core.errors import abridged
from toys.estimators.reading import ArrayChunk

Layout = tuple[tuple[int, ...], ...]


def as_array(column: Any) -> NDArray[Any]:
    if isinstance(column, np.ndarray):
        return column
    if scipy.sparse.issparse(column):
        return np.asarray(column.toarray())
    return (
        tensor_to_numpy(column) if isinstance(column, torch.Tensor) else to_numpy(Objects(column))
    )


def layout_of(columns: Sequence[Any]) -> Layout:
    """The shapes of the cells, in a way that stacking the columns does not change."""
    shapes = [tuple([n for n in column.shape[1:] if n != 1]) for column in columns]
    if len(shapes) > 1 and shapes.count(shapes[0]) == len(shapes):
        return ((len(shapes), *shapes[0]),)
    return tuple(shapes)


def check_layout(found: Layout, expected: Layout, where: str = "these features") -> None:
    # Flattening images by hand does no harm, but transposing them or swapping columns does.
    one_is_flat = any(len(each) == 1 and len(each[0]) <= 1 for each in (found, expected))
    if found != expected and not (one_is_flat and size_of(found) == size_of(expected)):
        raise ValueError(
            f"{where} have the shapes {abridged(found)}, but {abridged(expected)} are expected. "
            "Give every row the features that the fit began with, and no target to predict."
        )


def size_of(layout: Layout) -> int:
    return sum(map(prod, layout))


def as_numbers(column: Any) -> NDArray[Any] | None:
    """A column as real numbers, if it holds nothing else."""
    array = as_array(column)
    if array.dtype.kind in "biuf":
        return array
    if array.dtype == object:
        with suppress(TypeError, ValueError):
            array = np.stack(list(array)) if isinstance(array[0], np.ndarray) else array
            # astype() would parse strings.
            if not set(map(type, array.flat)) & {str, bytes, np.str_}:
                return array.astype(np.float64)
    return None


def numeric(chunk: ArrayChunk, column: Any) -> NDArray[Any]:
    """One of a chunk's columns as real numbers."""
    if (array := as_numbers(column)) is None:
        refuse_bad_cell(chunk)
        raise TypeError(f"the rows from row {chunk.rows[0]} hold no numbers. Encode them.")
    return array


def as_matrix(arrays: Sequence[NDArray[Any]], dtype: Any = np.float64) -> NDArray[Any]:
    """One row of all their cells for each row. A lone array is not copied."""
    flat = [array.reshape(len(array), prod(array.shape[1:])) for array in arrays]
    if len(flat) == 1:
        return flat[0]
    shape = len(flat[0]), sum(array.shape[1] for array in flat)
    matrix = np.empty(shape, dtype, order="F" if shape[1] == len(flat) else "C")
    return np.concatenate(flat, axis=1, out=matrix)


def refuse_bad_cell(chunk: ArrayChunk, *, finite_only: bool = False) -> None:
    """Raise for the first cell that is not finite numbers, if there is one.

    With ``finite_only``, cells that are not floats are taken to be the model's business.
    """
    for label, column in _labelled(chunk):
        if finite_only and not isinstance(column, np.ndarray | torch.Tensor):
            continue
        array = as_array(column)
        if array.dtype.kind == "f":
            bad = ~np.isfinite(array).reshape(len(array), -1).all(axis=1)
            places: Any = np.flatnonzero(bad)[:1]
        else:
            places = () if finite_only or array.dtype.kind in "biu" else range(len(array))
        for i in places:
            _check_cell(array[i], array[0], f"row {chunk.rows[i]}, {label}", chunk.rows[0])


def _labelled(chunk: ArrayChunk) -> Iterator[tuple[str, Any]]:
    schema, features = chunk.schema, chunk.features
    width = schema.width - (chunk.target is not None)
    if len(features) == 1 < width and getattr(features[0], "shape", ())[1:2] == (width,):
        features = [features[0][:, j] for j in range(width)]
    for j, column in enumerate(features):
        yield schema.label(j) if len(features) == width else f"column {j} of the batch", column
    if chunk.target is not None:
        yield f"{schema.label(width)}, the target", chunk.target


def _check_cell(cell: Any, first: Any, where: str, first_row: int) -> None:
    if np.shape(cell) != np.shape(first):
        raise ValueError(
            f"{where}, has shape {np.shape(cell)} but row {first_row} has shape {np.shape(first)}. "
            "Give every row one shape with toys.map."
        )
    fix = (
        "Encode it with toys.map, or drop the column with toys.drop; if it holds the groups, "
        "pass them as values, groups=ds[name]."
    )
    for at, value in np.ndenumerate(np.asarray(cell)):
        place = f"{where}, holds" + (f" at {list(at)}" if at else "")
        if isinstance(value, str | bytes | np.datetime64 | np.timedelta64):
            kind = "string" if isinstance(value, str | bytes) else "time"
            raise ValueError(f"{place} the {kind} {str(value)!r}, not a number. {fix}")
        if np.iscomplexobj(value):
            raise ValueError(f"Complex data not supported: {place} {value}. {fix}")
        try:
            number = np.nan if value is None else float(value)
        except TypeError as error:
            raise TypeError(f"{place} a {type(value).__name__}: {error}. {fix}") from None
        if not np.isfinite(number):
            raise ValueError(
                f"{place} {'NaN' if np.isnan(number) else 'infinity'}. "
                "Drop such rows with toys.filter, or fill them in with toys.map."
            )
