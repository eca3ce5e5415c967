"""Running a reader on torch's own worker machinery."""

import gc
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

from torch.utils.data import DataLoader

from toys.core.hints import TORCH_ARGUMENTS
from toys.core.trees import same
from toys.loader.devices import can_pin
from toys.loader.frameworks import show_in_worker
from toys.loader.threads import Threads
from toys.loader.transport import Parcel, send

_SAMPLING = ("batch_size", "shuffle", "sampler", "batch_sampler", "drop_last", "collate_fn")
_SETTINGS = tuple(name for name in TORCH_ARGUMENTS if name not in _SAMPLING)


class Workers:
    """A plain DataLoader with another's settings, whose workers yield ``read(job)``."""

    def __init__(
        self, like: DataLoader[Any], read: Callable[[Any], Any], threads: Threads, dataset: Any
    ) -> None:
        self.threads, self.sampler = threads.count, _Sampler()
        options = {**settings(like), "worker_init_fn": Start(dataset, like.worker_init_fn)}
        jobs: Any = _Jobs(read, threads)
        self.loader = DataLoader(jobs, None, sampler=self.sampler, collate_fn=same, **options)

    def run(self, start: Callable[[], Iterator[Any]], generator: Any) -> Iterator[Any]:
        threads = self.threads
        self.sampler.start = (lambda: _groups(start(), threads)) if threads else start
        self.loader.generator = generator
        parcels = iter(self.loader)
        return map(Parcel.open, chain.from_iterable(parcels) if threads else parcels)


def settings(loader: DataLoader[Any]) -> dict[str, Any]:
    """A loader's arguments, but for those on what makes up a batch."""
    options = {name: getattr(loader, name) for name in _SETTINGS}
    return options | {"pin_memory": loader.pin_memory and can_pin()}


@dataclass
class _Jobs:
    read: Callable[[Any], Any]
    threads: Threads

    def __getitem__(self, job: Any) -> Any:
        if not self.threads.count:
            return send(self.read, job)
        results = self.threads._replace(timeout=0).ahead(self.read, lambda _: iter(job))
        return [send(next, results) for _ in job]


def _groups(jobs: Iterator[Any], size: int) -> Iterator[list[Any]]:
    return iter(lambda: list(islice(jobs, size)), [])


class _Sampler:
    start: Callable[[], Iterator[Any]]

    def __iter__(self) -> Iterator[Any]:
        return self.start()


@dataclass
class Start:
    """The ``worker_init_fn`` around the user's own."""

    dataset: Any
    worker_init_fn: Callable[[int], None] | None
    variables: dict[str, str] = field(
        default_factory=lambda: {k: v for k, v in os.environ.items() if k.startswith("TOYS_")}
    )

    def __call__(self, worker: int) -> None:
        os.environ.update(self.variables)  # A fork server has those of the time when it started.
        gc.freeze()  # A collection would write to, and so copy, every page of forked objects.
        show_in_worker(self.dataset)
        if self.worker_init_fn is not None:
            self.worker_init_fn(worker)
