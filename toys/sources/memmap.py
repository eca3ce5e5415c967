"""Arrays that live in a file, and travel to other processes as a reference to it."""

import mmap
import os
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from toys.blocks import Block, Dense
from toys.blocks.base import Cells
from toys.core.origins import memory_of, place_in
from toys.node import InMemory

_REOPENED: WeakValueDictionary[Any, NDArray[Any]] = WeakValueDictionary()
"""Each map holds a file descriptor, so the slices of one map share it again when unpickled."""


class Array(InMemory):
    """A NumPy array. One over a ``np.memmap`` pickles without its content, as do its slices."""

    block: Dense

    def __init__(self, data: NDArray[Any], cells: Cells = "numpy", inode: int | None = None):
        super().__init__(Dense(data, cells))
        whole = whole_map(data)
        self.inode = None if whole is None else inode or _inode(whole.filename)

    def like(self, block: Block) -> InMemory:
        assert isinstance(block, Dense)
        return Array(block.data, block.cells, self.inode)

    def __reduce__(self) -> Any:
        data = self.block.data
        is_there = self.inode and self.inode == _inode(whole_map(data).filename)
        content = _by_reference(data) if is_there else data
        state: dict[str, Any] = {"root": self.origin()}
        if self.schema.meaning.features or self.schema.meaning.classes:
            state["schema"] = self.schema
        return _unpickled, (content, self.block.cells, data.flags.writeable), state


def _unpickled(data: NDArray[Any], cells: Cells, writeable: bool) -> Array:
    if not writeable:
        data.flags.writeable = False
    return Array(data, cells)


def _by_reference(array: NDArray[Any]) -> Any:
    """What to pickle in place of an array: it unpickles as that array, mapped anew if it can be."""
    whole = whole_map(array)
    if not array.size:
        return array
    region = _Region(os.fspath(whole.filename), whole.mode != "r", whole.offset, whole.nbytes)
    if not region.holds(whole):
        return array
    # A slice reports its parent's offset, so only addresses tell where it starts.
    start = array.__array_interface__["data"][0] - whole.__array_interface__["data"][0]
    return _Reference(region, array.shape, array.dtype, start, array.strides)


class _Region(NamedTuple):
    path: str
    writable: bool
    offset: int
    size: int

    def open(self) -> NDArray[Any]:
        key = self, os.stat(self.path).st_ino
        if (data := _REOPENED.get(key)) is None:
            mode: Any = "r+" if self.writable else "r"
            if os.path.getsize(self.path) < self.offset + self.size:  # NumPy would add zeros.
                raise OSError(f"{self.path} has shrunk since it was mapped. Open it again.")
            data = _REOPENED[key] = np.memmap(self.path, np.uint8, mode, self.offset, self.size)
        return data

    def holds(self, whole: Any) -> bool:
        """Whether the path still leads to the mapped bytes, by a spot check."""
        try:
            found = self.open()
        except OSError:
            return False
        mapped = np.frombuffer(whole.base, np.uint8)[-self.size :]
        starts = np.linspace(0, max(self.size - 256, 0), 32, dtype=np.intp)
        spots = starts[:, None] + np.arange(min(self.size, 256))
        return np.array_equal(found[spots], mapped[spots])


class _Reference:
    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __reduce__(self) -> Any:
        return _reopen, self.arguments


def _reopen(region: _Region, shape: Any, dtype: Any, start: int, strides: Any) -> NDArray[Any]:
    return np.ndarray(shape, dtype, region.open(), start, strides)


def whole_map(array: Any) -> Any:
    """The ``np.memmap`` that an array is a view of, if its content is that of a named file."""
    while (base := getattr(array, "base", None)) is not None:
        if isinstance(base, mmap.mmap):
            is_file = isinstance(array, np.memmap) and array.filename and array.mode != "c"
            return array if is_file else None
        array = base
    return None


def place_in_file(array: Any) -> Any:
    """Facts that only equal views of one mapped file share, however often it was opened."""
    whole = whole_map(array)
    try:
        return version_of(whole.filename), whole.offset, place_in(whole, np.asarray(array))
    except OSError:
        return memory_of(array)


def version_of(path: Any) -> tuple[int, ...]:
    """What tells a file from any other, and from itself once it is rewritten."""
    found = os.stat(path)
    return found.st_dev, found.st_ino, found.st_size, found.st_mtime_ns


def _inode(path: Any) -> int | None:
    try:
        return os.stat(path).st_ino
    except OSError:
        return None
