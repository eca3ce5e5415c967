"""The loaders that ``batches`` returns for a stream."""

from collections.abc import Iterator
from typing import Any

import torch
from torch.utils.data import DataLoader

from toys.core.checks import at_least
from toys.core.cursor import Cursor
from toys.core.randomness import draw_seed, generator_for
from toys.core.trees import same
from toys.loader.devices import pinned
from toys.loader.loader import Loader, SeededLoader
from toys.loader.passes import Pass, Run
from toys.loader.ranks import current
from toys.loader.states import cursor_in, state_of
from toys.loader.streaming import StreamBatches
from toys.loader.transport import Parcel
from toys.loader.workers import Start, settings


class StreamLoader(Loader):
    """Its dataset is a ``StreamFeed``."""

    def set_epoch(self, epoch: int) -> None:
        """Choose the next epoch. Epochs also advance by themselves, with each pass."""
        self.dataset.bookmark.set_epoch(at_least(0, epoch, "epoch"))

    def _from_iterable(self) -> Pass:
        feed = self.dataset
        name = f"{feed.flow.label[:100]} by {feed.batch_size}"
        run = Run(feed.bookmark, current(feed.shard), feed.flow.is_shuffled, name, feed.source)
        epoch = Pass(run, self._begin, self.__len__)
        if feed.seed is None:  # torch draws its seed at once.
            epoch.open()
        return epoch

    def _begin(self, cursor: Cursor) -> tuple[Iterator[Any], None]:
        feed, options = self.dataset, settings(self)
        batches = StreamBatches(feed, cursor, self.drop_last, self._collator)
        if cursor.seed is not None:
            seed = int(generator_for("workers", cursor.reading).integers(2**63))
            options["generator"] = torch.Generator().manual_seed(seed)
        if not self.num_workers:
            draw_seed(options["generator"])
            return self._finished(iter(batches), pinned if options["pin_memory"] else None), None
        kept = self._workers
        if kept is not None and (feed.bookmark.running or kept.dataset.cursor != cursor):
            self._workers = None
        options |= {"collate_fn": same, "worker_init_fn": Start(feed, self.worker_init_fn)}
        workers = self._kept(DataLoader(batches, None, **options))
        parcels = iter(workers)
        workers.dataset.advance()  # type: ignore[attr-defined]  # As each worker's copy has.
        return self._finished(parcels, Parcel.open), None


class SeededStreamLoader(StreamLoader, SeededLoader):
    def _identity(self) -> dict[str, Any]:
        feed = self.dataset
        known = {"stream": feed.flow.label, "seed": feed.seed, "drop_last": self.drop_last}
        return known | {
            "has_buckets": feed.buckets is not None,
            "shard_order": feed.flow.shard_order,
        }

    def state_dict(self) -> dict[str, Any]:
        feed = self.dataset
        leg = feed.leg(current(feed.shard).world)
        return state_of(feed.bookmark.delivered, self._identity(), leg)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        feed = self.dataset
        own = feed.bookmark.upcoming._replace(shard=current(feed.shard))
        feed.bookmark.restore(cursor_in(state, self._identity(), feed.leg(own.shard.world), own))
