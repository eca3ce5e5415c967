"""h5py datasets.

HDF5 spends microseconds on each row that it picks. Where it stores numbers as they are, toys asks
it only for their addresses, and gathers from a memory map.
"""

import os
import sys
import uuid
from contextlib import suppress
from math import prod
from operator import methodcaller
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

import numpy as np
from numpy.typing import NDArray

from toys.core.errors import reraise
from toys.core.origins import name_by
from toys.core.schema import SCALAR, UNKNOWN
from toys.core.selections import Index
from toys.node import Convert, Node
from toys.sources.arrays import frame
from toys.sources.fetched import Fetched
from toys.sources.memmap import Array, version_of

MOST_DECODED = 2**28
"""Bytes that a process may keep of datasets that it has decompressed, all of them together."""

PICK_BYTES = 2**13
"""About what HDF5 can copy in the time that it takes to pick one row."""

_DECODED: WeakSet[Handle] = WeakSet()
_IN_USE: WeakKeyDictionary[Any, str] = WeakKeyDictionary()
"""A name for each dataset that may yet change. h5py's objects for one dataset are equal."""


def hdf5_node(dataset: Any) -> Node:
    if not dataset:
        raise ValueError("this HDF5 dataset's file is closed. Pass it while the file is open.")
    if not dataset.shape:
        raise TypeError(f"not a dataset: {dataset.name} is a scalar. Give it an axis.")
    name_by(dataset, _place)
    path = _path(dataset)
    if path and (node := _mapped(dataset, path)):
        return node
    handle = Handle(dataset, path)
    if (names := dataset.dtype.names) is None:
        return Hdf5(handle)
    return frame(names, [Hdf5(handle, name) for name in names], len(dataset))


def strings_node(strings: Any) -> Node | None:
    """What ``dataset.asstr()`` gives."""
    if strings.ndim != 1:
        return None
    cells = hdf5_node(strings._dset)
    name_by(strings, lambda _: _place(strings._dset))
    decode = methodcaller("decode", strings.encoding, strings.errors)
    return Convert(cells, decode, schema=SCALAR, task="decoding")


def _place(dataset: Any) -> Any:
    """Facts that are the same each time that one dataset is opened."""
    if _is_settled(dataset.file) and (path := _path(dataset)):
        return version_of(path), dataset.name
    return _IN_USE.setdefault(dataset, uuid.uuid4().hex)


def _path(dataset: Any) -> str | None:
    """The path at which another process finds the same dataset, if there is one."""
    file = dataset.file
    # On Windows, h5py has another name for the same driver.
    if file.driver not in ("sec2", "windows") or dataset.name is None:
        return None
    path = os.path.abspath(file.filename)
    try:
        return path if os.path.samestat(os.fstat(file.id.get_vfd_handle()), os.stat(path)) else None
    except OSError:
        return None


def _is_settled(file: Any) -> bool:
    return bool(file.mode == "r" and not file.swmr_mode)


def _mapped(dataset: Any, path: str) -> Node | None:
    file, dtype, layout = dataset.file, dataset.dtype, dataset.id.get_create_plist()
    is_raw = not (layout.get_nfilters() or layout.get_external_count() or dataset.is_virtual)
    if not (_is_settled(file) and is_raw and dataset.size and dtype.kind in "biufc"):
        return None
    if file.userblock_size:  # HDF5's releases disagree on whether addresses count it.
        return None
    if dataset.id.get_type() != sys.modules["h5py"].h5t.py_create(dtype, logical=True):
        return None
    content = np.memmap(path, np.uint8, "r")
    vars(content)["guard"] = file.id.reopen()  # While this is open, h5py will not rewrite the file.
    if dataset.chunks is None:
        offset = dataset.id.get_offset()
        return None if offset is None else Array(np.ndarray(dataset.shape, dtype, content, offset))
    if dataset.maxshape[0] is not None and dataset.maxshape.count(None) == 1:
        return None  # HDF5 may then give the chunks' coordinates with their axes swapped.
    found: list[Any] = []
    dataset.id.chunk_iter(lambda chunk: found.append((*chunk.chunk_offset, chunk.byte_offset)))
    grid = -(-np.array(dataset.shape) // dataset.chunks)
    if len(found) != grid.prod():  # Chunks that were never written have no address.
        return None
    table = np.array(found, np.intp)
    addresses = np.empty(grid, np.intp)
    addresses[tuple((table[:, :-1] // dataset.chunks).T)] = table[:, -1]
    return MappedChunks(content, addresses, dataset)


class MappedChunks(Fetched):
    """Uncompressed chunks in a mapped file. Each holds one piece of each of its rows."""

    def __init__(self, file: NDArray[Any], addresses: Index, dataset: Any) -> None:
        super().__init__(len(dataset), dataset.shape[1:], dataset.dtype)
        self.dtype, self.height, self.piece = dataset.dtype, dataset.chunks[0], dataset.chunks[1:]
        self.grid, self.addresses = addresses.shape[1:], addresses.reshape(len(addresses), -1)
        size = prod(self.piece) * self.dtype.itemsize
        # Item k is the piece that starts at byte k.
        self.at_byte = Array(np.ndarray(len(file) - size + 1, (np.void, size), file, 0, (1,)))

    def copy(self, rows: Index) -> NDArray[Any]:
        chunk, within = np.divmod(rows, self.height)
        pieces, rank = self.at_byte.block.data, len(self.piece)
        starts = self.addresses.take(chunk, 0) + (within * pieces.itemsize)[:, None]
        data = pieces[starts].view(self.dtype).reshape(len(rows), *self.grid, *self.piece)
        data = data.transpose(0, *(k + side for k in range(rank) for side in (1, 1 + rank)))
        data = data.reshape(len(rows), *map(prod, zip(self.grid, self.piece, strict=True)))
        return np.ascontiguousarray(data[:, *map(slice, self.shape)])


class Handle:
    """An h5py dataset that each process opens for itself."""

    def __init__(self, dataset: Any, path: str | None) -> None:
        self.dataset, self.pid = dataset, os.getpid()
        self.path, self.name, self.swmr = path, dataset.name, dataset.file.swmr_mode
        self.shape, self.dtype, self.nbytes = dataset.shape, dataset.dtype, dataset.nbytes
        is_encoded = dataset.id.get_create_plist().get_nfilters()
        self.may_keep = is_encoded and _is_settled(dataset.file) and not self.dtype.hasobject
        self.whole: NDArray[Any] | None = None
        # HDF5 takes quadratic time to select scattered rows, but each call has its price too.
        self.step = 32 if dataset.ndim > 1 and dataset.file.mode == "r" else 256

    def __getstate__(self) -> dict[str, Any]:
        if self.path is None:
            whole = self.read(np.arange(self.shape[0]))
            return vars(self) | {"dataset": None, "pid": None, "whole": whole}
        if self.dataset and self.dataset.file.mode != "r":
            self.dataset.file.flush()
        return vars(self) | {"dataset": None, "whole": None, "pid": None}

    def open(self) -> Any:
        if self.path is not None and (self.pid != os.getpid() or not self.dataset):
            import h5py

            try:
                file = h5py.File(self.path, "r", swmr=self.swmr)
            except OSError:  # The process that made this view may hold the lock for writing.
                file = h5py.File(self.path, "r", swmr=self.swmr, locking=False)
            found = file[self.name]
            if (found.dtype, found.shape[1:]) != (self.dtype, self.shape[1:]) or (
                len(found) < self.shape[0]
            ):
                raise OSError("the dataset has changed since this view was made. Make it again.")
            self.dataset, self.pid = found, os.getpid()
        if not self.dataset:
            raise ValueError("its file is closed, and has no path to reopen. Keep it open.")
        return self.dataset

    def read(self, index: Index) -> NDArray[Any]:
        if self.whole is not None:
            return self.whole.take(index, 0)  # type: ignore[no-any-return]
        if not len(index):
            return np.empty((0, *self.shape[1:]), self.dtype)
        dataset = self.open()
        rows, places = np.unique(index, return_inverse=True)  # h5py only reads them in order.
        skipped = int(rows[-1] - rows[0]) + 1 - len(rows)
        # Scattered rows would decompress the same chunks in batch after batch.
        has_room = self.may_keep and sum(h.nbytes for h in (self, *_DECODED)) <= MOST_DECODED
        if skipped and has_room:
            self.may_keep = False  # After a damaged chunk, the other rows still have to be read.
            self.whole, self.may_keep = dataset[()], True
            _DECODED.add(self)
            return self.read(index)
        skipped_bytes = skipped * (self.nbytes // self.shape[0])
        if not skipped or (skipped_bytes < PICK_BYTES * len(rows) and not self.dtype.hasobject):
            with suppress(OSError):  # A damaged chunk may lie between the rows.
                return dataset[rows[0] : rows[-1] + 1].take(index - rows[0], 0)  # type: ignore[no-any-return]
        pieces = [dataset[rows[k : k + self.step]] for k in range(0, len(rows), self.step)]
        return np.concatenate(pieces).take(places, 0)


class Hdf5(Fetched):
    """A dataset, or one field of it, that h5py has to read."""

    def __init__(self, handle: Handle, field: str | None = None) -> None:
        dtype = handle.dtype[field] if field else handle.dtype
        super().__init__(handle.shape[0], handle.shape[1:] + dtype.shape, dtype.base)
        self.handle, self.field = handle, field
        if not self.shape and isinstance(sys.modules["h5py"].check_vlen_dtype(dtype), np.dtype):
            self.schema = UNKNOWN  # Each cell is a sequence with a length of its own.

    def copy(self, rows: Index) -> NDArray[Any]:
        try:
            data = self.handle.read(rows)
        except Exception as error:
            reraise(error, f"while reading {self.handle.name} in {self.handle.path or 'HDF5'}")
        return data[self.field].copy() if self.field else data
