"""Threads that wait for the network, or decode without the GIL."""

import atexit
import os
from collections.abc import Callable, Sequence
from functools import cache
from multiprocessing.pool import ThreadPool
from typing import Any

THREADS = 16


@cache
def _pool(purpose: str, pid: int) -> ThreadPool:
    """Unlike an executor's, its threads do not keep a program from ending. A fork makes its own."""
    pool = ThreadPool(THREADS if purpose != "decoding" else min(os.cpu_count() or 1, 4))
    atexit.register(pool.terminate)
    return pool


def in_parallel(function: Callable[[Any], Any], items: Sequence[Any], *, waits: bool) -> list[Any]:
    if len(items) < 2:
        return list(map(function, items))
    return _pool("waiting" if waits else "decoding", os.getpid()).map(function, items, 1)


def ahead(function: Callable[..., Any], *given: Any) -> None:
    """Start work whose result is not needed yet. An error is met again by whoever needs it."""
    _pool("ahead", os.getpid()).apply_async(function, given)
