"""Which rows make up each batch of an epoch, under seeds and buckets."""

import zlib
from collections.abc import Sized
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from toys.core.cursor import Shard
from toys.core.randomness import generator_for
from toys.core.selections import Index, offsets_of
from toys.loader.passes import Bookmark
from toys.loader.reading import as_positions
from toys.loader.reseeding import run_seeded
from toys.samplers import LengthSampler, SortedBucketSampler, TokenBudgetSampler

Arrangement = tuple[Index, Index]
"""An epoch's row numbers in order, and the boundaries of the batches among them."""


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
    augmented: bool
    """Whether rows must carry the keys of their random generators."""
    bookmark: Bookmark

    @property
    def seed(self) -> int | None:
        return self.bookmark.upcoming.seed

    def __len__(self) -> int:
        """How many rows an epoch draws."""
        return len(self.dataset if self.sampler is None else self.sampler)

    def seeded(self, seed: int, epoch: int) -> Arrangement:
        """The epoch that a seed gives, whatever state the global generators are in."""
        rng = generator_for("epoch", seed, epoch)
        own = self.batch_sampler
        if isinstance(own, LengthSampler):
            return own.arrange(rng if own.shuffle else None)
        if own is not None:
            batches = run_seeded(own, rng, epoch)
            return self.rows_of(chain(*batches)), offsets_of(list(map(len, batches)))
        if self.sampler is not None:
            return self.arranged(self.rows_of(run_seeded(self.sampler, rng, epoch)))
        length = len(self.dataset)
        return self.arranged(rng.permutation(length) if self.shuffle else np.arange(length))

    def rows_of(self, keys: Any) -> Index:
        keys = list(keys)
        rows = as_positions(keys, len(self.dataset)) if keys else np.empty(0, np.intp)
        if rows is None:
            raise TypeError(
                f"seed, shard and bucket need row numbers, but the sampler gave {keys[0]!r}."
            )
        return rows

    def arranged(self, rows: Index) -> Arrangement:
        """Cut rows into batches. Buckets are shuffled if the rows are, as a function of them."""
        size = self.batch_size or max(len(rows), 1)
        if self.lengths is None or self.max_tokens is None:
            rows = rows[: len(rows) - len(rows) % size] if self.drop_last else rows
        if self.lengths is None:
            return rows, np.append(np.arange(0, len(rows), size), len(rows))

        check_lengths(self.lengths, self.dataset)
        in_order = (rows[1:] >= rows[:-1]).all()
        rng = None if in_order else generator_for("buckets", zlib.crc32(rows.astype("<i8").data))
        if self.max_tokens is None:
            places, offsets = SortedBucketSampler(self.lengths[rows], size).arrange(rng)
            return rows[places], offsets
        places, offsets = TokenBudgetSampler(self.lengths[rows], self.max_tokens).arrange(rng)
        starts = np.repeat(offsets[:-1], np.diff(offsets))
        capped = np.flatnonzero((np.arange(len(rows)) - starts) % size == 0)
        return rows[places], np.append(capped, len(rows))

    def count(self, rows: int) -> tuple[int, int] | None:
        """How many batches and rows an epoch drawn as ``rows`` rows has, if that alone decides."""
        if self.batch_size is None or self.max_tokens is not None:
            return None
        rows -= rows % self.batch_size if self.drop_last else 0
        return -(-rows // self.batch_size), rows

    def identity(self, world: int) -> dict[str, Any]:
        """What must be the same in two loaders for an epoch and a step to mean the same."""
        own = self.sampler if self.batch_sampler is None else self.batch_sampler
        lengths = getattr(own, "lengths", None) if self.lengths is None else self.lengths
        same = "seed", "batch_size", "max_tokens", "shuffle", "drop_last"
        return {
            "length": len(self.dataset),
            **{name: getattr(self, name) for name in same},
            "world_size": world,
            "sampler": None if own is None else f"{type(own).__name__} of {len(own)}",
            "lengths": zlib.crc32(lengths.tobytes()) if isinstance(lengths, np.ndarray) else None,
        }


def check_lengths(lengths: Sized, dataset: Sized) -> None:
    if len(lengths) != len(dataset):
        raise ValueError(
            f"the sampler has the lengths of {len(lengths)} rows, which are not this dataset's: it "
            f"has {len(dataset)}. Build it after splitting, or let batches(bucket=column) build it."
        )
