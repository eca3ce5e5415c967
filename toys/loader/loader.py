"""The DataLoader subclass that ``batches`` returns."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

import torch
from torch.utils.data import DataLoader, IterableDataset

from toys.core.checks import at_least
from toys.core.cursor import Cursor
from toys.core.randomness import draw_seed, generator_for
from toys.loader import frameworks
from toys.loader.batcher import Batcher, SeededBatcher
from toys.loader.devices import ToDevice, can_pin, delivered, pinned
from toys.loader.feed import Feed, gathering
from toys.loader.reading import Batches
from toys.loader.stock_order import stock_order
from toys.loader.streaming import StreamBatches, StreamFeed
from toys.loader.threads import on_threads
from toys.loader.transport import Parcel
from toys.loader.workers import Start, Workers, same, settings
from toys.node import Node
from toys.sources import recognise

T = TypeVar("T")


class Epoch(map):  # type: ignore[type-arg]
    """One pass over a loader. As with torch's iterator, a failed batch does not end it."""

    loader: DataLoader[Any]

    def __len__(self) -> int:
        return len(self.loader)


class Loader(DataLoader[Any]):
    """A DataLoader that gathers. Made by :func:`toys.batches`."""

    # Frameworks rebuild loaders from their attributes, so the constructor only stores, and every
    # decision is taken anew in __iter__.

    _workers: Any = None
    """What holds persistent workers from one epoch to the next."""

    def __init__(self, dataset: Any, *positional: Any, threads: int = 0, **arguments: Any) -> None:
        super().__init__(dataset, *positional, **arguments)
        self.threads = threads
        if isinstance(self.batch_sampler, Batcher):
            frameworks.show_sampling(self)

    @property
    def dataset(self) -> Any:
        """The user's own object, except for a framework that is about to drop this class."""
        own = vars(self)["dataset"]
        return gathering(own, self._collator) if frameworks.accelerate_is_asking() else own

    @dataset.setter
    def dataset(self, own: Any) -> None:
        vars(self)["dataset"] = own

    @property
    def device(self) -> torch.device | None:
        """Where batches are delivered."""
        return self.collate_fn.device if type(self.collate_fn) is ToDevice else None

    def __iter__(self) -> Any:
        if self.pin_memory and not can_pin():
            warnings.warn("pin_memory is true, but there is no device to pin for.", stacklevel=2)
        if isinstance(self.dataset, IterableDataset):
            return self._from_iterable()
        if isinstance(self.batch_sampler, SeededBatcher):
            return self.batch_sampler.run(self._seeded)
        return self._batches(self.generator)

    @property
    def _collator(self) -> Any:
        return self.collate_fn.collate_fn if type(self.collate_fn) is ToDevice else self.collate_fn

    def _seeded(self, cursor: Cursor) -> Iterator[Any]:
        own: Any = self.batch_sampler
        rng = generator_for("workers", own.order.seed, cursor.epoch, cursor.shard.rank)
        generator = torch.Generator().manual_seed(int(rng.integers(2**63)))
        return self._batches(generator, own.jobs_from(cursor))

    def _batches(self, generator: Any, jobs: Iterator[Any] | None = None) -> Epoch:
        read, start = self._work(Batches(self.dataset, _gatherable(self.dataset), self._collator))
        if jobs is not None:
            start = partial(_given, jobs)
        if self.num_workers:
            source = self.dataset.source if type(self.dataset) is Feed else self.dataset
            workers = self._kept(Workers(self, read, self.threads, source))
            return self._finished(workers.run(start, generator))
        if self.pin_memory and can_pin():
            read = partial(_pinning, read)
        if self.threads:
            epoch = self._finished(on_threads(read, start, self.threads))
        else:
            epoch = self._finished(start(), read)
        draw_seed(generator)  # torch draws a seed for its workers even when it has none.
        return epoch

    def _work(self, batches: Batches) -> tuple[Callable[[Any], Any], Callable[..., Iterator[Any]]]:
        """A function from a job to its batch, and one that starts an epoch's jobs."""
        own = self.batch_sampler
        # What is compiled cannot be pickled, so a worker compiles its own.
        of_rows = batches.of_rows if self.num_workers else batches.compiled or batches.of_rows
        if own is None:
            return batches.of_key, partial(_given, self.sampler)
        if isinstance(own, Batcher):
            return batches.of_keys if own.order.augmented else of_rows, lambda *_: own.jobs()
        if order := stock_order(own, batches.node):
            return of_rows, order
        return batches.of_keys, partial(_given, own)

    def _from_iterable(self) -> Any:
        rows, size, options = self.dataset, self.batch_size, settings(self)
        pin = pinned if options["pin_memory"] else None
        if type(rows) is not StreamFeed:
            if self.device is None and not self.pin_memory:
                return super().__iter__()
            options |= {
                "collate_fn": self._collator,
                "drop_last": self.drop_last,
                "pin_memory": False,
            }
            return self._finished(iter(self._kept(DataLoader(rows, size, **options))), pin)
        rows.set_epoch(rows.bookmark.upcoming.epoch)  # Workers then go by this count.
        batches = StreamBatches(rows, size, self.drop_last, self._collator)
        if not self.num_workers:
            draw_seed(self.generator)
            return self._finished(iter(batches), pin)
        options |= {"collate_fn": same, "worker_init_fn": Start(rows, self.worker_init_fn)}
        parcels = iter(self._kept(DataLoader(batches, None, **options)))
        rows.begin()  # Each worker has begun the pass on a copy.
        return self._finished(parcels, Parcel.open)

    def _kept(self, workers: T) -> T:
        """These workers, or with ``persistent_workers`` those of the first epoch."""
        workers = workers if self._workers is None else self._workers
        self._workers = workers if self.persistent_workers else None
        return workers

    def _finished(self, items: Iterator[Any], read: Callable[[Any], Any] | None = None) -> Epoch:
        if (device := self.device) is not None:
            items, read = delivered(map(read, items) if read else items, device), None
        epoch = Epoch(read or same, items)
        epoch.loader = self
        return epoch


class SeededLoader(Loader):
    """The loader that ``seed=`` or ``shard=`` gives: its epochs can be chosen and resumed."""

    @property
    def _batcher(self) -> SeededBatcher:
        return frameworks.unwrapped(self.batch_sampler)  # type: ignore[no-any-return]

    def set_epoch(self, epoch: int) -> None:
        """Choose the next epoch. Epochs advance by themselves, so this is never needed."""
        self._batcher.order.bookmark.set_epoch(at_least(0, epoch, "epoch"))

    def state_dict(self) -> dict[str, Any]:
        """A few plain values that say how many batches have been delivered."""
        bookmark = self._batcher.order.bookmark
        if bookmark.is_lent and bookmark.delivered.step:
            raise RuntimeError(
                "a loader that was rebuilt from this one is in mid-epoch, and only it knows how "
                "many batches it has delivered. Under Accelerate, resume with set_epoch and "
                "skip_first_batches."
            )
        return self._batcher.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Have the next pass go on from there, without reading the rows before."""
        self._batcher.load_state_dict(state)


def _gatherable(dataset: Any) -> Node | None:
    """The node to gather from, or None for a dataset that is best read as torch reads it."""
    node = recognise(dataset)
    return None if node and node.foreign and not hasattr(dataset, "__toys_node__") else node


def _given(jobs: Any, *_: Any) -> Iterator[Any]:
    return iter(jobs)  # type: ignore[no-any-return]


def _pinning(read: Callable[[Any], Any], job: Any) -> Any:
    return pinned(read(job))
