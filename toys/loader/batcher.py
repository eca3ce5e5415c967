"""The batch sampler behind ``seed``, ``shard`` and ``bucket``."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from torch.utils.data import Sampler

from toys.core.checks import at_least
from toys.core.cursor import WHOLE, Cursor, Shard
from toys.core.selections import Index
from toys.loader import frameworks
from toys.loader.order import Order
from toys.loader.passes import Pass
from toys.loader.ranks import Agreement, count_steps, current, deal
from toys.loader.reading import Ticket


class SeededSampler(Sampler[int]):
    """The inner sampler of a seeded loader, on which frameworks call ``set_epoch``."""

    def __init__(self, order: Order) -> None:
        self.order = order

    def set_epoch(self, epoch: int) -> None:
        bookmark = self.order.bookmark
        (bookmark.catch_up if bookmark.is_restored else bookmark.set_epoch)(epoch)

    def __iter__(self) -> Iterator[int]:
        cursor = self.order.bookmark.upcoming
        yield from self.order.seeded(cursor.seed or 0, cursor.epoch)[0].tolist()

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
        is_plain = order.seed is order.sampler is order.max_tokens is None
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
        """An epoch's batches, as index arrays or as lists of tickets."""
        if injected := self.injected:
            yield from self.jobs_from(Cursor(injected.seed, injected.epoch, shard=self.shard))
        else:
            rows, offsets = self.order.arranged(self.order.rows_of(self.sampler))
            yield from _slices(rows, offsets[:-1], offsets[1:])

    def jobs_from(self, cursor: Cursor) -> Iterator[Any]:
        seed, epoch = cursor.seed or 0, cursor.epoch
        rows, offsets = self.order.seeded(seed, epoch)
        starts, ends = (
            a[cursor.step :] for a in deal(offsets, cursor.shard, drop_last=self.drop_last)
        )
        if not self.order.augmented:
            return _slices(rows, starts, ends)
        return (
            [Ticket.of(rows.item(place), seed, epoch, place) for place in range(a, b)]
            for a, b in zip(starts.tolist(), ends.tolist(), strict=True)
        )

    def __len__(self) -> int:
        drawn = len(self.order if self.injected else self.sampler)
        counts = self.order.count(drawn) or self._budgeted_count()
        return count_steps(*counts, self.shard.world, drop_last=self.drop_last)

    def _budgeted_count(self) -> tuple[int, int]:
        order = self.order
        if order.sampler is None and order.batch_sampler is None:
            return self._count_of_any_order
        if order.seed is None and not self.injected:
            raise TypeError("with max_tokens and a sampler, only a loader with seed= has a length.")
        seed = self.injected.seed if order.seed is None else order.seed
        rows, offsets = order.seeded(seed, order.bookmark.upcoming.epoch)
        return len(offsets) - 1, len(rows)

    @cached_property
    def _count_of_any_order(self) -> tuple[int, int]:
        rows, offsets = self.order.arranged(np.arange(len(self.order.dataset)))
        return len(offsets) - 1, len(rows)


class SeededBatcher(Batcher):
    """A batcher whose every epoch is a function of the seed, so that it can be resumed."""

    def __iter__(self) -> Iterator[list[int]]:
        lists = self.run(lambda cursor: map(_as_list, self.jobs_from(cursor)))
        self.order.bookmark.is_lent = True
        return frameworks.Resumable(lists)

    def run(self, begin: Callable[[Cursor], Iterator[Any]]) -> Pass:
        """A pass over ``begin(cursor)``, whose items the bookmark counts."""
        bookmark, shard = self.order.bookmark, self.shard
        in_group = shard != WHOLE and self.order.shard is True and not bookmark.is_alone
        agreement = Agreement(str(self.order.identity(shard.world))) if in_group else None
        bookmark.is_lent = False
        return Pass(bookmark, begin, len(self), shard, agreement, self.injected)

    def state_dict(self) -> dict[str, Any]:
        cursor = self.order.bookmark.delivered
        return {**self.order.identity(self.shard.world), "epoch": cursor.epoch, "step": cursor.step}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        own = self.order.identity(self.shard.world)
        if not isinstance(state, dict) or not {*own, "epoch", "step"} <= state.keys():
            raise ValueError("this is not the state_dict() of a seeded toys loader.")
        if different := [name for name in own if state[name] != own[name]]:
            theirs, ours = (", ".join(f"{n}={d[n]}" for n in different) for d in (state, own))
            raise ValueError(
                f"this state is from a loader with {theirs}, but this one has {ours}. "
                "Build the loader as it was, or start an epoch with set_epoch."
            )
        self.order.bookmark.go_to(*(at_least(0, state[name], name) for name in ("epoch", "step")))
        self.order.bookmark.is_restored = True


def batcher(order: Order, sampler: Any) -> Batcher:
    kind = frameworks.with_attributes(Batcher if order.seed is None else SeededBatcher, order=order)
    return kind(sampler, None if order.max_tokens else order.batch_size, order.drop_last)


def _slices(rows: Index, starts: Index, ends: Index) -> Iterator[Index]:
    return map(rows.__getitem__, map(slice, starts.tolist(), ends.tolist()))


def _as_list(job: Any) -> list[int]:
    rows: list[int] = job if isinstance(job, list) else job.tolist()
    return rows
