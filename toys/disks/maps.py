"""Maps of files that hold no descriptor."""

import mmap
import os
import weakref
from typing import Any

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
