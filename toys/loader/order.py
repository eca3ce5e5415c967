"""Which rows make up each batch of an epoch, under seeds and buckets."""

import zlib
from collections.abc import Sized
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import Any

import numpy as np

from toys.core.chunking import Chunking
from toys.core.cursor import Cursor, Leg, Shard
from toys.core.limits import MOST_LISTED_ROWS, MOST_SEEDED_ROWS
from toys.core.randomness import generator_for
from toys.core.selections import Index, Selection, as_index, offsets_of, random_order
from toys.loader.buckets import bucketed
from toys.loader.cuts import Cuts
from toys.loader.passes import Bookmark
from toys.loader.reading import as_positions
from toys.loader.reseeding import run_seeded
from toys.loader.stretches import stretch_bounds, undelivered, window_rows
from toys.loader.weights import Weighted
from toys.samplers import ClassSampler
from toys.samplers.epochs import EpochSampler

Arrangement = tuple[Selection, Cuts]
"""An epoch's row numbers in order, and its batches among them. Dropped rows come last."""


@dataclass(frozen=True)
class Order:
    """The arguments of ``batches`` that decide an epoch's batches."""

    dataset: Sized
    batch_size: int | None
    drop_last: bool
    shuffle: bool
    sampler: Any
    batch_sampler: Any
    lengths: Index | None
    max_tokens: int | None
    shard: Shard | bool
    bookmark: Bookmark
    is_keyed: bool
    """Whether rows must carry their places, from which their random numbers come."""
    seeds_code: bool
    """Whether the global generators are seeded for each batch."""
    chunking: Chunking | None = None
    """Of data that is too large to hold, in which each rank then has a stretch of its own."""

    @property
    def seed(self) -> int | None:
        return self.bookmark.upcoming.seed

    @property
    def varies(self) -> bool:
        """Whether epochs may differ in their order."""
        return self.shuffle or self.sampler is not None or self.batch_sampler is not None

    def __len__(self) -> int:
        """How many rows an epoch draws."""
        return len(self.dataset if self.sampler is None else self.sampler)

    def leg(self, world: int) -> Leg:
        return Leg(world, self.batch_size, self.max_tokens)

    def remaining(self, cursor: Cursor) -> Arrangement:
        """The batches of the cursor's own leg.

        Where the ranks take turns at them, what has been delivered comes before all that has not.
        """
        legs = [*cursor.earlier, self.leg(cursor.shard.world)]
        orders = [
            replace(self, batch_size=leg.batch_size, max_tokens=leg.max_tokens) for leg in legs
        ]
        rows, cuts = orders[0].seeded(cursor, legs[0].world_size)
        for (done, leg), order in zip(pairwise(legs), orders[1:], strict=True):
            dealt = cuts.for_ranks(done.world_size, drop_last=self.drop_last)
            if self.chunking:
                rows, cuts = order.arranged(undelivered(rows, dealt, done.world_size, done.step))
                continue
            place = int(dealt.starts(min(done.step * done.world_size, len(dealt))))
            is_alike = (done.batch_size, done.max_tokens) == (leg.batch_size, leg.max_tokens)
            if self.batch_sampler is not None or (is_alike and self.lengths is not None):
                cuts = cuts.after(place)
            else:
                rows, cuts = order.arranged(rows, place)
        return rows, cuts.for_ranks(cursor.shard.world, drop_last=self.drop_last)

    def of_rank(self, cuts: Cuts, shard: Shard) -> range:
        """The numbers of a rank's batches."""
        steps = len(cuts) // shard.world
        if self.chunking:
            return range(shard.rank * steps, (shard.rank + 1) * steps)
        return range(shard.rank, len(cuts), shard.world)

    def seeded(self, cursor: Cursor, world: int = 1) -> Arrangement:
        """The epoch that a seed gives, whatever state the global generators are in."""
        rng, own = generator_for("epoch", cursor.seed or 0, cursor.epoch), self.batch_sampler
        if isinstance(own, EpochSampler):
            rows, offsets = own.arrange(rng if own.shuffle else None)
            return rows, Cuts(offsets)
        if own is not None:
            batches = run_seeded(own, rng, cursor.epoch)
            return self.rows_of(chain(*batches)), Cuts(offsets_of(list(map(len, batches))))
        if self.chunking and self.shuffle:
            return self.arranged(self._by_windows(self.chunking, rng, world))
        if isinstance(self.sampler, Weighted):
            return self.arranged(self.sampler.draw(rng))
        if self.sampler is not None:
            return self.arranged(self.rows_of(run_seeded(self.sampler, rng, cursor.epoch)))
        length, is_listed = len(self.dataset), cursor.is_listed or self.lengths is not None
        most = MOST_LISTED_ROWS if is_listed else MOST_SEEDED_ROWS
        return self.arranged(random_order(length, rng, most) if self.shuffle else range(length))

    def _by_windows(self, chunking: Chunking, rng: np.random.Generator, world: int) -> Selection:
        size = self.batch_size or 1
        even = Cuts.every(size, 0, len(self), drop_last=self.drop_last)
        shares = stretch_bounds(
            even.for_ranks(world, drop_last=self.drop_last or size == 1), world
        )[:-1]
        if self.sampler is None:
            return chunking.shuffled(rng, shares, size)
        drawn = np.sort(self.sampler.draw(rng))
        return drawn.take(as_index(chunking.at(drawn).shuffled(rng, shares, size)))  # type: ignore[no-any-return]

    def rows_of(self, keys: Any) -> Index:
        keys = list(keys)
        rows = as_positions(keys, len(self.dataset)) if keys else np.empty(0, np.intp)
        if rows is None:
            raise TypeError(
                f"seed, shard and bucket need row numbers, but the sampler gave {keys[0]!r}."
            )
        return rows

    def arranged(self, rows: Selection, start: int = 0) -> Arrangement:
        """Cut the rows from ``start`` on into batches. An array of them may be sorted in place.

        Buckets are shuffled if the rows are, as a function of them.
        """
        size = self.batch_size or max(len(rows), 1)
        cuts = Cuts.every(size, start, len(rows), drop_last=self.drop_last and not self.max_tokens)
        if self.lengths is None:
            return rows, cuts
        check_lengths(self.lengths, self.dataset)
        rows = as_index(rows)
        # The rows of a batch must be from one window of chunks, or two.
        pool = window_rows(self.chunking) if self.chunking else max(cuts.rows, 1)
        pool += -pool % (self.batch_size or 1)
        ends = [
            self._bucketed(rows[first : min(first + pool, start + cuts.rows)])[1:] + first
            for first in range(start, start + cuts.rows, pool)
        ]
        return rows, Cuts(np.concatenate([[start], *ends]))

    def _bucketed(self, own: Index) -> Index:
        """Sort some rows into batches, in place, and give the bounds of those."""
        assert self.lengths is not None
        in_order = (own[1:] >= own[:-1]).all()
        checksum = zlib.crc32(own.astype("<i8", copy=False).data)
        rng = None if in_order else generator_for("buckets", checksum)
        places, offsets = bucketed(self.lengths[own], self.batch_size, self.max_tokens, rng)
        own[:] = own.take(places, out=places, mode="clip")  # In this mode, it makes no copy.
        return offsets

    def count(self, rows: int) -> tuple[int, int] | None:
        """How many batches and rows an epoch drawn as ``rows`` rows has, if that alone decides."""
        if self.batch_size is None or self.max_tokens is not None:
            return None
        rows -= rows % self.batch_size if self.drop_last else 0
        return -(-rows // self.batch_size), rows

    def identity(self) -> dict[str, Any]:
        """What must be the same in two loaders for one to go on where the other stopped."""
        own = self.sampler if self.batch_sampler is None else self.batch_sampler
        lengths = getattr(own, "lengths", None) if self.lengths is None else self.lengths
        is_measured = isinstance(lengths, np.ndarray)
        return {
            "length": len(self.dataset),
            **{name: getattr(self, name) for name in ("seed", "shuffle", "drop_last")},
            "sampler": None if own is None else _summary(own),
            "lengths": zlib.crc32(np.asarray(lengths, "<i8", "C").data) if is_measured else None,
        } | ({"chunks": self.chunking.checksum()} if self.chunking else {})


def _summary(sampler: Any) -> str:
    name = f"{type(sampler).__name__} of {len(sampler)}"
    if isinstance(sampler, Weighted):
        return f"{name}, with the checksum {zlib.crc32(sampler.weights.data)}"
    if isinstance(sampler, ClassSampler):
        facts = np.concatenate([sampler.codes, sampler.quotas, [sampler.classes]], dtype="<i8")
        return f"{name}, with the checksum {zlib.crc32(facts.data)}"
    return name


def check_lengths(lengths: Sized, dataset: Sized) -> None:
    if len(lengths) != len(dataset):
        raise ValueError(
            f"the sampler has the lengths of {len(lengths)} rows, which are not this dataset's: it "
            f"has {len(dataset)}. Build it after splitting, or let batches(bucket=column) build it."
        )
