"""The DataLoader subclass that ``batches`` returns."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, IterableDataset

from toys.core.checks import at_least
from toys.core.cursor import Cursor
from toys.core.randomness import draw_seed, generator_for
from toys.core.trees import same
from toys.loader import frameworks
from toys.loader.batcher import Batcher, SeededBatcher
from toys.loader.bulk import Bulk, suits_bulk
from toys.loader.devices import ToDevice, can_pin, delivered, is_current_gpu, pinned, uses_cuda
from toys.loader.feed import Feed, gatherable, gathering
from toys.loader.order import Order
from toys.loader.passes import Bookmark
from toys.loader.reading import Batches, Skip, may_draw
from toys.loader.skipping import Skipping
from toys.loader.stock_order import stock_order
from toys.loader.threads import Threads
from toys.loader.workers import Workers, settings
from toys.sources import recognise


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

    def __init__(
        self,
        dataset: Any,
        *positional: Any,
        threads: int = 0,
        skip_errors: int = 0,
        **arguments: Any,
    ) -> None:
        super().__init__(dataset, *positional, **arguments)
        self.threads, self.skip_errors = threads, skip_errors
        self.skipped: dict[Any, Exception] = {}
        """The rows that ``skip_errors`` has left out, each with its error."""
        if isinstance(self.batch_sampler, Batcher):
            frameworks.show_sampling(self)

    @property
    def dataset(self) -> Any:
        """The user's own object, except for a framework that is about to drop this class."""
        own = vars(self)["dataset"]
        if not frameworks.accelerate_is_asking():
            return own
        return gathering(own, self._collator, is_keyed=bool(self._order and self._order.is_keyed))

    @dataset.setter
    def dataset(self, own: Any) -> None:
        vars(self)["dataset"] = own

    @property
    def pin_memory(self) -> bool:
        """Unless it was given, whether the next pass gains by pinning."""
        if (given := vars(self)["pin_memory"]) is not None:
            return given  # type: ignore[no-any-return]
        if (device := self.device) is None:
            return uses_cuda()
        # This takes the pinning off the main thread. A stock loader would pin after the move.
        has_helpers = bool(self.num_workers or self.threads)
        return has_helpers and not frameworks.accelerate_is_asking() and is_current_gpu(device)

    @pin_memory.setter
    def pin_memory(self, given: bool | None) -> None:
        vars(self)["pin_memory"] = given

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
            epoch: Any = self.batch_sampler.run(self._seeded)
        else:
            epoch = self._batches(self.generator)
        return Skipping(epoch, self.skipped, self.skip_errors) if self.skip_errors else epoch

    if TYPE_CHECKING:  # A seeded loader has these, and a hint may hold the seed.

        def set_epoch(self, epoch: int) -> None: ...
        def state_dict(self) -> dict[str, Any]: ...
        def load_state_dict(self, state: dict[str, Any]) -> None: ...

    else:

        def __getattr__(self, name):
            if name in ("set_epoch", "state_dict", "load_state_dict"):
                raise AttributeError(f"only a seeded loader has {name}. Give toys.batches seed=.")
            return object.__getattribute__(self, name)  # For Python's own error.

    @property
    def _collator(self) -> Any:
        return self.collate_fn.collate_fn if type(self.collate_fn) is ToDevice else self.collate_fn

    @property
    def _order(self) -> Order | None:
        return self.batch_sampler.order if isinstance(self.batch_sampler, Batcher) else None

    def _seeded(self, jobs: Iterator[Any], cursor: Cursor) -> Iterator[Any]:
        order: Any = self._order
        if order.bookmark.running:  # Restarting persistent workers would end that other pass.
            self._workers = None
        # Code that is not seeded draws in workers as it would under torch, but apart on each rank.
        is_free = self.num_workers and not order.seeds_code and self._may_draw()
        rng = generator_for("workers", cursor.reading, draw_seed() if is_free else None)
        return self._batches(torch.Generator().manual_seed(int(rng.integers(2**63))), jobs)

    def _may_draw(self) -> bool:
        return may_draw(recognise(self.dataset), self._collator)

    def _batches(self, generator: Any, jobs: Iterator[Any] | None = None) -> Epoch:
        source = self.dataset.source if type(self.dataset) is Feed else self.dataset
        node = gatherable(source, recognise(self.dataset))
        is_sharded = bool(self._order and self._order.shard) or (
            dist.is_available() and dist.is_initialized()
        )
        skip = Skip(self.skip_errors, is_sharded) if self.skip_errors else None
        read, start = self._work(batches := Batches(source, node, self._collator, skip))
        if jobs is not None:
            start = partial(_given, jobs)
        threads = Threads(self.threads, self.timeout, bool(self._order and self._order.seeds_code))
        if self.num_workers:
            workers = self._kept(Workers(self, read, threads, source))
            return self._finished(workers.run(start, generator))
        if node and read is batches.compiled and not self.threads:
            if suits_bulk(node, self._collator):
                read, start = same, partial(Bulk(node, read).batches, start)
        if self.pin_memory and can_pin():
            read = partial(_pinning, read)
        if self.threads:
            epoch = self._finished(threads.ahead(read, start))
        else:
            epoch = self._finished(start(), read)
        draw_seed(generator)  # torch draws a seed for its workers even when it has none.
        return epoch

    def _work(self, batches: Batches) -> tuple[Callable[[Any], Any], Callable[..., Iterator[Any]]]:
        """A function from a job to its batch, and one that starts an epoch's jobs."""
        own = self.batch_sampler
        # What is compiled cannot be pickled, so a worker compiles its own.
        of_rows = (not (self.num_workers or batches.skip) and batches.compiled) or batches.of_rows
        if own is None:
            return batches.of_key, partial(_given, self.sampler)
        if isinstance(own, Batcher):
            of_job = partial(batches.of_job, seeding=not self.threads)
            return of_job if own.order.is_keyed else of_rows, lambda *_: own.jobs()
        if order := stock_order(own, batches.node):
            return of_rows, order
        return batches.of_keys, partial(_given, own)

    def _from_iterable(self) -> Any:
        if self.device is None and not self.pin_memory:
            return super().__iter__()
        options = settings(self)
        pin = pinned if options["pin_memory"] else None
        options |= {"collate_fn": self._collator, "drop_last": self.drop_last, "pin_memory": False}
        stock = self._kept(DataLoader(self.dataset, self.batch_size, **options))
        return self._finished(iter(stock), pin)

    def _kept[T](self, workers: T) -> T:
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
    def _bookmark(self) -> Bookmark:
        return frameworks.unwrapped(self.batch_sampler).bookmark  # type: ignore[no-any-return]

    def set_epoch(self, epoch: int) -> None:
        """Choose the next epoch. Epochs also advance by themselves, with each pass."""
        self._bookmark.set_epoch(at_least(0, epoch, "epoch"))

    def state_dict(self) -> dict[str, Any]:
        """A few plain values that say which rows have been delivered."""
        self._bookmark.check_known()
        return frameworks.unwrapped(self.batch_sampler).state_dict()  # type: ignore[no-any-return]

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Have the next pass go on from there, without reading the rows before.

        The state may be from any rank, any number of ranks and any batch size.
        """
        frameworks.unwrapped(self.batch_sampler).load_state_dict(state)


def _given(jobs: Any, *_: Any) -> Iterator[Any]:
    return iter(jobs)  # type: ignore[no-any-return]


def _pinning(read: Callable[[Any], Any], job: Any) -> Any:
    return pinned(read(job))
