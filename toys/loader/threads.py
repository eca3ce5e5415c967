"""Reading batches ahead on threads."""

import atexit
import math
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from queue import SimpleQueue
from typing import Any, NamedTuple
from weakref import WeakSet

import torch

from toys.core.generators import GLOBALS

Defer = Callable[[Callable[[], Any]], None]
"""Takes a side effect of the sampler, to run when the consumer gets to that point."""

GRACE_SECONDS = 0.5
"""How long a pass that is given up waits for the reads that have begun."""

_UNFINISHED: WeakSet[_Task] = WeakSet()


class Threads(NamedTuple):
    """How a loader reads on threads."""

    count: int  # type: ignore[assignment]
    timeout: float
    is_seeded: bool

    def ahead(
        self, read: Callable[[Any], Any], start: Callable[[Defer], Iterator[Any]]
    ) -> Iterator[Any]:
        """``read(job)`` for each job, in order, with at most ``count`` beyond the current."""
        queue: deque[Any] = deque()
        return map(Future.result, self._finished(read, start(queue.append), queue))

    def _finished(
        self, read: Callable[[Any], Any], jobs: Iterator[Any], queue: deque[Any]
    ) -> Iterator[Future[Any]]:
        pool, end = _Pool(read, self.count, self.timeout), object()
        try:
            while True:
                # Whatever is drawn while the consumer is in here was drawn by another thread.
                is_late = not (queue and isinstance(queue[0], _Task) and queue[0].done())
                before = GLOBALS.snapshot() if self.is_seeded and is_late else None
                while len(queue) <= self.count and (job := next(jobs, end)) is not end:
                    queue.append(pool.submit(job))
                if not queue:
                    return
                if not isinstance(task := queue.popleft(), _Task):
                    task()
                    continue
                pool.wait([task])
                if before and before != GLOBALS.snapshot():
                    pool.refuse_draws([task, *queue])
                yield task
        finally:
            pool.close([each for each in queue if isinstance(each, _Task)])


class _Task(Future[Any]):
    job: Any
    has_grad: bool


class _Pool:
    """Unlike the threads of an executor, these keep nobody waiting after Ctrl-C or a timeout."""

    def __init__(self, read: Callable[[Any], Any], count: int, timeout: float) -> None:
        self.timeout, self.is_stuck = timeout, False
        self.tasks: SimpleQueue[_Task | None] = SimpleQueue()
        self.threads = [
            threading.Thread(target=_serve, args=(read, self.tasks), name="toys", daemon=True)
            for _ in range(count)
        ]
        for thread in self.threads:
            thread.start()

    def submit(self, job: Any) -> _Task:
        task = _Task()
        task.job, task.has_grad = job, torch.is_grad_enabled()
        _UNFINISHED.add(task)
        self.tasks.put(task)
        return task

    def wait(self, tasks: list[_Task]) -> None:
        self.is_stuck = True
        deadline = time.monotonic() + (self.timeout or math.inf)
        while not all(map(Future.done, tasks)):
            if (left := deadline - time.monotonic()) <= 0:
                raise RuntimeError(f"the loader timed out after {self.timeout} seconds.")
            wait(tasks, min(left, 0.2))  # A Ctrl-C that reaches another thread wakes nobody.
        self.is_stuck = False

    def refuse_draws(self, suspects: list[_Task]) -> None:
        """Read again, since a thread that is none of ours may have drawn."""
        before = GLOBALS.snapshot()
        self.wait([self.submit(each.job) for each in suspects])
        if before != GLOBALS.snapshot():
            raise RuntimeError(
                "reading a batch draws from a global random generator, which threads share, so "
                "seed= cannot decide the draws. Use num_workers= in place of threads=, or draw "
                "from the generator that toys.augment passes as a second argument."
            )

    def close(self, waiting: list[_Task]) -> None:
        for task in waiting:
            task.cancel()
        for _ in self.threads:
            self.tasks.put(None)
        if self.is_stuck:
            _UNFINISHED.clear()
            return
        deadline = time.monotonic() + GRACE_SECONDS
        for thread in set(self.threads) - {threading.current_thread()}:
            thread.join(max(deadline - time.monotonic(), 0))


def _serve(read: Callable[[Any], Any], tasks: SimpleQueue[_Task | None]) -> None:
    for task in iter(tasks.get, None):
        if task and task.set_running_or_notify_cancel():
            try:
                with torch.set_grad_enabled(task.has_grad):  # Each thread has its own mode.
                    task.set_result(read(task.job))
            except BaseException as error:
                task.set_exception(error)
        del task


# A forked child has none of the threads that would finish these.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_UNFINISHED.clear)


@atexit.register
def _finish_reads() -> None:
    """Python aborts if it ends while one of its threads is inside torch."""
    if getattr(sys, "last_type", None) is not KeyboardInterrupt:
        wait([task for task in list(_UNFINISHED) if not task.cancel()])
