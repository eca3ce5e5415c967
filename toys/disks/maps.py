"""Maps of files that hold no descriptor."""

import ctypes
import mmap
import os
import weakref
from functools import cache
from typing import Any

MOST_MAPS = 2**15
"""Half of what Linux allows a process."""

_MAPS: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def has_room() -> bool:
    return len(_MAPS) < MOST_MAPS


def mapped(descriptor: int, size: int) -> Any:
    """A file's bytes. Before Python 3.13, an ``mmap`` would use up a descriptor while it lives."""
    if size <= 0:
        return b""
    if os.name != "posix":
        return mmap.mmap(descriptor, size, access=mmap.ACCESS_READ)
    address = _libc().mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, descriptor, 0)
    if address == ctypes.c_void_p(-1).value:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    content = (ctypes.c_char * size).from_address(address)
    # At exit, a thread may still be reading.
    weakref.finalize(content, _libc().munmap, address, size).atexit = False
    _MAPS[id(content)] = content
    return content


@cache
def _libc() -> ctypes.CDLL:
    libc = ctypes.CDLL(None, use_errno=True)
    libc.munmap.argtypes = span = ctypes.c_void_p, ctypes.c_size_t
    libc.mmap.argtypes = *span, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long
    libc.mmap.restype = ctypes.c_void_p
    return libc
