"""Reading batches ahead on threads."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import torch

Defer = Callable[[Callable[[], Any]], None]
"""Takes a side effect of the sampler, to run when the consumer gets to that point."""


def on_threads(
    read: Callable[[Any], Any], start: Callable[[Defer], Iterator[Any]], count: int
) -> Iterator[Any]:
    """``read(job)`` for each job, in order, with at most ``count`` batches beyond the current."""
    queue: deque[Any] = deque()
    return map(Future.result, _futures(read, start(queue.append), queue, count))


def _futures(
    read: Callable[[Any], Any], jobs: Iterator[Any], queue: deque[Any], count: int
) -> Iterator[Future[Any]]:
    def run(job: Any, grad: bool) -> Any:
        with torch.set_grad_enabled(grad):  # Each thread has its own mode.
            return read(job)

    def due(keep: int) -> Iterator[Future[Any]]:
        while len(queue) > keep:
            if isinstance(queue[0], Future):
                yield queue.popleft()
            else:
                queue.popleft()()

    pool = ThreadPoolExecutor(count, "toys")
    try:
        for job in jobs:
            queue.append(pool.submit(run, job, torch.is_grad_enabled()))
            yield from due(count)
        yield from due(0)
    finally:
        pool.shutdown(cancel_futures=True)
