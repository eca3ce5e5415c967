"""Gathering from many arrays in one NumPy call.

Arrays of one row layout are rows of a single imaginary array that spans the memory between them.
Indexing that array by address costs the same for two parts or ten thousand, and copies each row
once. Only addresses of real rows are ever read.
"""

import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from toys.blocks.base import Block
from toys.blocks.dense import TENSOR_CODES, Dense, is_plain, numpy_alias, taker
from toys.core.selections import Index, offsets_of


class Scattered:
    """Reads the concatenation of equally laid out arrays. Made by :func:`scattered`."""

    def __init__(self, arrays: Sequence[NDArray[Any]]) -> None:
        self.arrays = arrays  # They keep the memory alive.
        starts = offsets_of(list(map(len, arrays)))
        self.owners_of = owner_finder(starts)

        first = arrays[0]
        origin = first.__array_interface__["data"][0]
        addresses = np.array([a.__array_interface__["data"][0] - origin for a in arrays], np.intp)
        strides = np.array([a.strides[0] for a in arrays], np.intp)
        lasts = addresses + strides * (np.diff(starts) - 1)
        unit = int(np.gcd.reduce(np.concatenate([addresses, strides]))) or first.itemsize
        lowest = int(np.argmin(np.minimum(addresses, lasts)))
        low = min(addresses[lowest], lasts[lowest])
        span = int(max(addresses.max(), lasts.max()) - low) // unit + 1
        if span * max(first[:1].nbytes, 1) > sys.maxsize:
            raise OverflowError

        self.steps = strides // unit
        self.step = self.steps.item(0) if (strides == strides[0]).all() else None
        self.bases = (addresses - low) // unit - starts[:-1] * self.steps
        corner = arrays[lowest] if strides[lowest] >= 0 else arrays[lowest][-1:]
        shape, layout = (span, *first.shape[1:]), (unit, *first.strides[1:])
        # Only a function is kept: printing the array, as a debugger would, reads the gaps.
        self.fetch = taker(as_strided(corner, shape, layout, writeable=False))

    def take(self, index: Index, owners: Index | None = None) -> NDArray[Any]:
        """Copy rows. ``owners`` are the arrays that hold them, if the caller has looked."""
        owners = self.owners_of(index) if owners is None else owners
        addresses = self.bases.take(owners)
        addresses += index if self.step == 1 else index * (self.step or self.steps.take(owners))
        return self.fetch(addresses, 0)


def owner_finder(starts: Index) -> Callable[[Index], Index]:
    """A function from rows to the parts that hold them."""
    ends = starts[1:]
    shift = int(np.diff(starts).min()).bit_length() - 1
    if ends[-1] >> shift > 2**16:
        return lambda index: ends.searchsorted(index, "right")
    # A run of rows no longer than any part holds at most one end, so no search is needed.
    firsts = ends.searchsorted(np.arange(0, ends[-1], 1 << shift), "right")
    next_ends = ends.take(firsts)
    return lambda index: firsts.take(runs := index >> shift) + (index >= next_ends.take(runs))


def scattered(arrays: Sequence[NDArray[Any]]) -> Scattered | None:
    """A reader for arrays that are not empty, if they are numbers of one row layout."""
    first = arrays[0]
    layouts = {(a.dtype, a.shape[1:], a.strides[1:], a.flags.aligned) for a in arrays}
    if (
        len(layouts) > 1
        or first.dtype.kind not in "biufc"
        or not (first.size and first.flags.aligned)
    ):
        return None
    try:
        return Scattered(arrays)
    except OverflowError:  # Rows this large lose nothing by being gathered part by part.
        return None


class ScatteredBlocks:
    """:class:`Scattered` over dense blocks. It follows tensors whose memory moves."""

    def __init__(self, blocks: Sequence[Dense], reader: Scattered) -> None:
        self.reader, self.cells = reader, blocks[0].cells
        self.is_plain = is_plain(reader.arrays[0].dtype)
        self.tensors = [block.data for block in blocks if isinstance(block.data, torch.Tensor)]
        self.pointers = [tensor.data_ptr() for tensor in self.tensors]

    @classmethod
    def of(cls, blocks: Iterable[Block | None]) -> ScatteredBlocks | None:
        """None unless the blocks are all alike, and hold numbers that a tensor can."""
        dense, arrays = [], []
        for block in blocks:
            array = numpy_alias(block.data) if isinstance(block, Dense) else None
            if (
                not isinstance(block, Dense)
                or array is None
                or array.dtype.char not in TENSOR_CODES
            ):
                return None
            dense.append(block)
            arrays.append(array)
        is_alike = (
            len({(block.cells, block.data is a) for block, a in zip(dense, arrays, strict=True)})
            == 1
        )
        reader = scattered(arrays) if is_alike else None
        return cls(dense, reader) if reader else None

    def take(self, index: Index) -> NDArray[Any]:
        owners = self.reader.owners_of(index)
        if self.tensors and self._have_moved(owners):
            self.reader = Scattered([tensor.numpy() for tensor in self.tensors])
            self.pointers = [tensor.data_ptr() for tensor in self.tensors]
        return self.reader.take(index, owners)

    def _have_moved(self, owners: Index) -> bool:
        tensors, pointers = self.tensors, self.pointers
        if len(tensors) > 2 * len(owners):
            return any(tensors[k].data_ptr() != pointers[k] for k in owners.tolist())
        return list(map(torch.Tensor.data_ptr, tensors)) != pointers
