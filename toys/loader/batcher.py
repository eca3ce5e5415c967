"""The batch sampler behind ``seed``, ``shard`` and ``bucket``."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from torch.utils.data import BatchSampler, Sampler

from toys.core.cursor import Cursor, Shard
from toys.core.randomness import draw_seed
from toys.core.selections import Selection, as_index, lookup, offsets_of, runs
from toys.loader import frameworks
from toys.loader.cuts import Cuts, count_steps
from toys.loader.order import Order
from toys.loader.passes import FINISHED, Bookmark, Pass, Run
from toys.loader.ranks import current
from toys.loader.reading import Keyed
from toys.loader.states import cursor_in, leg_in, state_of
from toys.loader.stock_order import stock_order
from toys.loader.stretches import Ahead, window_rows
from toys.sources import adapt

CHUNK_ROWS = 2**13
"""About how many rows of an order are worked out at a time."""


class SeededSampler(Sampler[int]):
    """The inner sampler of a seeded loader, on which frameworks call ``set_epoch``."""

    def __init__(self, order: Order) -> None:
        self.order = order

    def set_epoch(self, epoch: int) -> None:
        self.order.bookmark.follow(epoch)

    def __iter__(self) -> Iterator[int]:
        rows, cuts = self.order.seeded(self.order.bookmark.upcoming)
        for start in range(0, cuts.rows, CHUNK_ROWS):
            yield from as_index(rows[start : min(start + CHUNK_ROWS, cuts.rows)]).tolist()

    def __len__(self) -> int:
        return len(self.order)


class Batcher(Sampler[list[int]]):
    """Made by :func:`batcher`. Without a seed, it batches what its inner ``sampler`` yields."""

    order: Order

    def __init__(self, sampler: Any, batch_size: int | None, drop_last: bool) -> None:
        self.sampler, self.batch_size, self.drop_last = sampler, batch_size, drop_last
        self.order = replace(self.order, drop_last=drop_last)

    def __reduce__(self) -> Any:
        return batcher, (self.order, self.sampler)

    @property
    def injected(self) -> Any:
        """A framework's sampler, where only its ranks and epoch can be used, and not its order."""
        order = self.order
        is_plain = order.seed is order.sampler is order.max_tokens is None and not order.chunking
        return None if is_plain else frameworks.injected(self.sampler, order.sampler)

    @property
    def shard(self) -> Shard:
        injected = self.injected
        return (
            Shard(injected.rank, injected.num_replicas) if injected else current(self.order.shard)
        )

    def __iter__(self) -> Iterator[list[int]]:
        return map(_as_list, self.jobs())

    def jobs(self) -> Iterator[Any]:
        """An epoch's batches, as arrays of row numbers, perhaps with their keys."""
        if injected := self.injected:
            yield from self.jobs_from(Cursor(injected.seed, injected.epoch, shard=self.shard))[0]
        elif self.order.chunking:
            generator = getattr(self.sampler, "generator", None)
            yield from self.jobs_from(Cursor(draw_seed(generator), shard=self.shard))[0]
        else:
            # For torch's own samplers, one batch of everything lists no Python integers.
            whole = stock_order(
                BatchSampler(self.sampler, len(self.order.dataset) or 1, False), None
            )
            drawn = list(whole()) if whole else []
            rows, cuts = self.order.arranged(
                drawn[0] if drawn else self.order.rows_of(self.sampler)
            )
            yield from self._jobs(rows, cuts, range(len(cuts)), Cursor())

    def jobs_from(self, cursor: Cursor) -> tuple[Iterator[Any], int]:
        """This rank's batches from the cursor on, and how many they are."""
        rows, cuts = self.order.remaining(cursor)
        batches = self.order.of_rank(cuts, cursor.shard)[cursor.step :]
        return self._jobs(rows, cuts, batches, cursor), len(batches)

    def _jobs(self, rows: Selection, cuts: Cuts, batches: range, cursor: Cursor) -> Iterator[Any]:
        def chunk(first: int) -> Iterator[Any]:
            numbers = as_index(batches[first : first + count])
            starts = places = cuts.starts(numbers)
            ends, listed = cuts.starts(numbers + 1), rows
            if ahead:
                ahead.reach(starts.item(0))
            if not isinstance(rows, np.ndarray):
                listed, offsets = (
                    lookup(rows, runs(starts, ends - starts)),
                    offsets_of(ends - starts),
                )
                starts, ends = offsets[:-1], offsets[1:]
            jobs: Iterator[Any] = map(
                listed.__getitem__, map(slice, starts.tolist(), ends.tolist())
            )
            if not self.order.is_keyed:
                return jobs
            key, seeds = (cursor.seed, cursor.epoch), self.order.seeds_code
            return (Keyed(a, (*key, b), seeds) for a, b in zip(jobs, places.tolist(), strict=True))

        most, ahead = CHUNK_ROWS, None
        if (chunking := self.order.chunking) and batches:
            most = min(most, window_rows(chunking) // 4)
            ahead = Ahead(adapt(self.order.dataset), chunking, rows, int(cuts.starts(batches.stop)))
        count = max(most * len(cuts) // max(cuts.rows, 1), 1)
        return chain.from_iterable(map(chunk, range(0, len(batches), count)))

    def __len__(self) -> int:
        drawn = len(self.order if self.injected else self.sampler)
        counts = self.order.count(drawn) or self._budgeted_count()
        return count_steps(*counts, self.shard.world, drop_last=self.drop_last)

    def _budgeted_count(self) -> tuple[int, int]:
        order = self.order
        if order.sampler is order.batch_sampler is None and not (order.chunking and order.shuffle):
            return self._count_of_any_order
        if order.seed is None and not self.injected:
            raise TypeError("with max_tokens, the length of this loader depends on a seed=.")
        seed = self.injected.seed if order.seed is None else order.seed
        _, cuts = order.seeded(order.bookmark.upcoming._replace(seed=seed), self.shard.world)
        return len(cuts), cuts.rows

    @cached_property
    def _count_of_any_order(self) -> tuple[int, int]:
        _, cuts = self.order.arranged(range(len(self.order.dataset)))
        return len(cuts), cuts.rows


class SeededBatcher(Batcher):
    """A batcher whose every epoch is a function of the seed, so that it can be resumed."""

    @property
    def bookmark(self) -> Bookmark:
        return self.order.bookmark

    def __iter__(self) -> Iterator[list[int]]:
        lists = self.run(lambda jobs, _: map(_as_list, jobs))
        self.bookmark.is_lent = True
        return frameworks.Resumable(lists)

    def run(self, read: Callable[[Iterator[Any], Cursor], Iterator[Any]]) -> Pass:
        """A pass over ``read(jobs, cursor)``, whose items the bookmark counts."""

        def begin(cursor: Cursor) -> tuple[Iterator[Any], int]:
            jobs, count = self.jobs_from(cursor)
            return read(jobs, cursor), count

        order, self.bookmark.is_lent = self.order, False
        name = f"{len(order)} rows by {order.batch_size}"
        run = Run(self.bookmark, self.shard, order.varies, name, self.injected)
        return Pass(run, begin, self.__len__)

    def set_epoch(self, epoch: int) -> None:
        self.bookmark.follow(epoch)

    def state_dict(self) -> dict[str, Any]:
        leg = self.order.leg(self.shard.world)
        return state_of(self.bookmark.delivered, self.order.identity(), leg)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        order, own = self.order, self.bookmark.upcoming._replace(shard=self.shard)
        leg = order.leg(own.shard.world)
        cursor = cursor_in(state, order.identity(), leg, own)
        left = 0 if cursor.step == FINISHED else None
        if cursor.earlier:
            try:
                left = self.jobs_from(cursor)[1]
            except ValueError:
                raise ValueError(
                    f"the rows that are left of epoch {cursor.epoch} cannot give each of "
                    f"{own.shard.world} ranks equal steps with no batch empty. To skip them, call "
                    f"set_epoch({cursor.epoch + 1}) in place of load_state_dict. Or resume with "
                    "the ranks and the batch size of before."
                ) from None
        if left is not None and leg_in(state)._replace(step=0) != leg:
            frameworks.tell_lightning(len(self) - left)
        self.bookmark.restore(cursor)


def batcher(order: Order, sampler: Any) -> Batcher:
    kind = frameworks.with_attributes(Batcher if order.seed is None else SeededBatcher, order=order)
    return kind(sampler, None if order.max_tokens else order.batch_size, order.drop_last)


def _as_list(job: Any) -> list[int]:
    return job.tolist()  # type: ignore[no-any-return]
