"""Maps of files that hold no descriptor."""

import mmap
import os
import weakref
from typing import Any

import numpy as np

MOST_MAPS = 2**15
"""Half of what Linux allows a process."""

_MAPS: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def has_room() -> bool:
    return len(_MAPS) < MOST_MAPS


def mapped(descriptor: int, size: int) -> Any:
    """A file's first bytes. The map outlives the descriptor."""
    if size <= 0:
        return b""
    options: Any = {"trackfd": False} if os.name == "posix" else {}
    content = mmap.mmap(descriptor, size, access=mmap.ACCESS_READ, **options)
    _MAPS[id(content)] = content
    return content


def mapped_array(file: Any, size: int) -> np.memmap[Any, Any]:
    """The same as a read-only ``np.memmap`` of bytes. NumPy's own would keep the file open."""
    array: Any = np.ndarray.__new__(np.memmap, size, np.uint8, mapped(file.fileno(), size))
    array.filename, array.offset, array.mode = os.path.abspath(file.name), 0, "r"
    return array  # type: ignore[no-any-return]
