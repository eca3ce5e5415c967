"""Row numbers: checking the user's, and composing them."""

import math
from array import array as packed_array
from collections.abc import Iterable, Iterator, Mapping, Set
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from toys.core.computed import Computed, Cycle, Permutation

Index = NDArray[np.intp]
"""Row numbers that are within bounds and not negative."""

Selection = range | Index | Computed
"""Chosen rows, in order."""


def random_order(length: int, rng: np.random.Generator, most_listed: int) -> Selection:
    """A random permutation, which is only listed if it is short enough."""
    return rng.permutation(length) if length <= most_listed else Permutation.drawn(length, rng)


def out_of_range(index: int, length: int) -> IndexError:
    valid = f"Use {-length} to {length - 1}." if length else "It is empty."
    return IndexError(f"index {index} is out of range for a dataset of {length} rows. {valid}")


def as_selection(indices: Any, length: int) -> Selection:
    """Check integers, a slice or a mask; the result shares no memory with them."""
    if isinstance(indices, slice):
        return range(length)[indices]
    if isinstance(indices, range) and indices:
        ends = indices[0], indices[-1]
        if min(ends) >= 0:
            if max(ends) >= length:
                raise out_of_range(max(ends), length)
            return indices
    array = _as_vector(indices)
    if array.dtype == object and set(map(type, array)) == {bool}:  # As pandas fills a mask's gaps.
        array = array.astype(bool)
    if array.dtype == bool:
        if len(array) != length:
            raise IndexError(
                f"a mask of {len(array)} values does not fit a dataset of {length} rows. "
                "Give one value per row."
            )
        return np.flatnonzero(array)
    if array.size and array.dtype.kind not in "iu":
        if array.dtype == object and all(type(i) is int for i in array):
            return within(array, length)
        if array.dtype == object and any(map(_is_missing, array)):
            raise TypeError("indices must have no missing values. Fill them first, with False say.")
        raise TypeError(
            f"indices must be integers or booleans, not {array.dtype.name}. "
            "Convert them, or choose columns with toys.select."
        )
    return within(array, length)


def _is_missing(value: Any) -> bool:
    """Whether a value is one of those that polars and pandas leave in a mask."""
    return (
        value is None
        or type(value).__name__ == "NAType"
        or (isinstance(value, float) and math.isnan(value))
    )


def within(integers: NDArray[Any], length: int) -> Index:
    """Copy integers into an index, counting the negative ones from the end."""
    if not integers.size:
        return np.empty(0, np.intp)
    least, greatest = int(integers.min()), int(integers.max())
    if least < -length or greatest >= length:
        raise out_of_range(greatest if greatest >= length else least, length)
    index = integers.astype(np.intp)
    if least < 0:
        index[index < 0] += length
    return index


def as_natural_numbers(keys: Any) -> NDArray[np.uint64] | None:
    """A list of integers from 0 up as an array, four times as fast as NumPy makes it."""
    if type(keys) is list and keys and isinstance(keys[0], int) and type(keys[0]) is not bool:
        with suppress(TypeError, OverflowError):
            return np.frombuffer(packed_array("Q", keys), np.uint64)
    return None


def _as_vector(indices: Any) -> NDArray[Any]:
    if isinstance(indices, torch.Tensor):
        indices = indices.numpy(force=True)
    elif isinstance(indices, Iterable) and not hasattr(indices, "__len__"):
        indices = list(indices)
    if (natural := as_natural_numbers(indices)) is not None:
        return natural
    array = np.asarray(indices)
    if array.ndim == 1:
        return array
    came = f"an array of shape {array.shape}" if array.ndim else f"a {type(indices).__name__}"
    fix = "Sort it into a list." if isinstance(indices, Set | Mapping) else "Pass a flat list."
    raise TypeError(f"indices must be a sequence of integers, a slice or a mask, not {came}. {fix}")


def as_index(selection: Selection) -> Index:
    """List a selection."""
    if isinstance(selection, np.ndarray):
        return selection
    return lookup(selection, np.arange(len(selection), dtype=np.intp))


def as_slice(rows: range) -> slice:
    if not rows:
        return slice(0, 0)
    return slice(rows.start, rows.stop if rows.stop >= 0 else None, rows.step)


def lookup(selection: Selection, index: Index) -> Index:
    """``selection[index]``, without spelling out a range."""
    if not isinstance(selection, range):
        return selection.take(index)
    if selection.step != 1:
        index = index * selection.step
    return index + selection.start if selection.start else index


def compose(selection: Selection, then: Selection) -> Selection | None:
    """The one selection that equals making two in turn, or None if it would have to be listed."""
    if isinstance(then, range):
        return selection[as_slice(then)]
    if not isinstance(then, Computed):
        return lookup(selection, then)
    if type(selection) is Cycle and type(then) is Cycle and selection.places == range(then.period):
        return None if then.period % selection.period else Cycle(then.places, selection.period)
    return None


def at(selection: Selection, then: Selection) -> Selection:
    """:func:`compose`, listing the rows where it has to."""
    both = compose(selection, then)
    return lookup(selection, as_index(then)) if both is None else both


def offsets_of(sizes: Any) -> Index:
    """Where each piece starts when pieces stand end to end, and where the last one ends."""
    offsets = np.zeros(len(sizes) + 1, np.intp)
    np.add.accumulate(sizes, dtype=np.intp, out=offsets[1:])
    return offsets


def runs(starts: Index, sizes: Index, step: int = 1) -> Index:
    """List the ranges of these sizes from these starts, one after another."""
    offsets = offsets_of(sizes)
    places: Index = (starts - step * offsets[:-1]).repeat(sizes)
    places += np.arange(0, step * len(places), step)
    return places


def grouped(keys: Index) -> Iterator[tuple[int, Index]]:
    """Each distinct key from the least up, with its places in order."""
    places = narrowed(keys).argsort(kind="stable")
    cuts = np.flatnonzero(np.diff(keys := keys.take(places), prepend=-1, append=-1)).tolist()
    return ((keys.item(a), places[a:b]) for a, b in pairwise(cuts))


def inverse(order: Index) -> Index:
    """The permutation that undoes another."""
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return places


def narrowed(keys: Index) -> Any:
    """NumPy's stable sort is a radix sort, several times faster, for keys of up to 16 bits."""
    return keys.astype(np.min_scalar_type(keys.max(initial=0)))
