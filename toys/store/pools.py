"""Doing one job for many spans of rows, here or in other processes."""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from multiprocessing.connection import Connection, wait
from types import FunctionType, ModuleType
from typing import Any
from uuid import uuid4

import numpy as np
import torch

from toys.core.generators import reachable
from toys.core.portable import portable_error

Job = Callable[[range], Any]
Results = Generator[Any]

_worker = threading.local()


def run_spans(job: Job, spans: Iterator[range], workers: int) -> Results:
    """``map(job, spans)``, which takes only a few spans ahead."""
    if workers and _may_fork(job):
        return _forked(job, spans, workers)
    return _through_joblib(job, spans, workers) if workers > 1 else (job(rows) for rows in spans)


def _may_fork(job: Job) -> bool:
    """Whether to fork, although that is no longer Python's default.

    Any other worker spends seconds importing torch, and joblib's forked pool hangs if one dies.
    """
    from joblib.parallel import LokyBackend, get_active_backend

    # A preference only counts where the user has chosen no backend.
    usual, preferred = type(get_active_backend()[0]), type(get_active_backend("threads")[0])
    return (
        sys.platform == "linux"
        and multiprocessing.get_start_method(allow_none=True) != "spawn"
        and usual is LokyBackend is not preferred
        and not torch.cuda.is_initialized()  # type: ignore[no-untyped-call]
        and not ("polars" in sys.modules and any(map(_is_of_polars, reachable(job))))
    )


def _is_of_polars(value: Any) -> bool:
    """Its threads are not in a fork, where a call into it waits for them for ever."""
    home = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    imported = value.__code__.co_names if isinstance(value, FunctionType) else ()
    return any(str(name).partition(".")[0] == "polars" for name in (home, *imported))


def _forked(job: Job, spans: Iterator[range], workers: int) -> Results:
    context = multiprocessing.get_context("fork")
    stop, stopper = context.Pipe(duplex=False)
    pool = ProcessPoolExecutor(workers, context, _adopt, (job, stop))
    try:
        running = deque(pool.submit(_run_forked, rows) for rows in islice(spans, 3 * workers))
        while running:
            yield _opened(running.popleft().result())
            running.extend(pool.submit(_run_forked, rows) for rows in islice(spans, 1))
    finally:
        stopper.send_bytes(b"")  # Killing a worker that is writing would hang the pool.
        pool.shutdown(cancel_futures=True)


def _adopt(job: Job, stop: Connection) -> None:
    _worker.job, _worker.stop, _worker.is_busy = job, stop, False
    torch.set_num_threads(1)
    signal.signal(signal.SIGINT, _interrupt)
    threading.Thread(target=_watch, args=(stop,), daemon=True).start()


def _interrupt(*_: Any) -> None:
    if _worker.is_busy:
        _worker.is_busy = False
        raise KeyboardInterrupt


def _watch(stop: Connection) -> None:
    """Interrupt the job once it is not wanted, and exit if the parent does."""
    parent: Any = multiprocessing.parent_process()
    while stop in wait([stop, parent.sentinel]) and parent.is_alive():
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
        parent.join(0.1)
    os._exit(1)


def _run_forked(rows: range) -> bytes:
    _worker.is_busy = True
    try:
        return b"" if _worker.stop.poll() else _run(rows)
    finally:
        _worker.is_busy = False


def _through_joblib(job: Job, spans: Iterator[range], workers: int) -> Results:
    """Work in rounds, since joblib would run ahead of a slow disk without limit."""
    import cloudpickle
    from joblib import Parallel, delayed

    # As an array, joblib maps it into local workers, and Dask sends it once a round.
    name, pickled = uuid4(), np.frombuffer(cloudpickle.dumps(job), np.uint8)
    with Parallel(workers, batch_size=1) as parallel:
        while turn := list(islice(spans, 4 * workers)):
            results = parallel(delayed(_run_known)(name, None, rows) for rows in turn)
            missed = [rows for rows, result in zip(turn, results, strict=True) if not result]
            tasks = [delayed(_run_known)(name, pickled, rows) for rows in missed]
            again = iter(parallel(tasks) if tasks else ())
            yield from (_opened(result or next(again)) for result in results)


def _run_known(name: Any, pickled: Any, rows: range) -> bytes | None:
    """A job may hold a whole dataset, so it is only sent to workers that turn out to lack it."""
    import cloudpickle

    if getattr(_worker, "name", None) != name:
        if pickled is None:
            return None
        _worker.job, _worker.name = pickle.loads(pickled), name
    return _run(rows, cloudpickle.dumps)


def _run(rows: range, dumps: Callable[..., bytes] = pickle.dumps) -> bytes:
    # A pool's own pickler would hold a file descriptor for each tensor.
    try:
        return dumps((_worker.job(rows), None), pickle.HIGHEST_PROTOCOL)
    except Exception as error:
        return pickle.dumps((None, portable_error(error)))


def _opened(outcome: bytes) -> Any:
    result, error = pickle.loads(outcome)
    if error is not None:
        raise error
    return result
