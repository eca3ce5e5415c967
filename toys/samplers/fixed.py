"""Buckets with fixed bounds."""

from fractions import Fraction
from math import inf
from numbers import Real
from typing import Any

import numpy as np

from toys.core.checks import at_least
from toys.core.pickling import exported_by
from toys.core.selections import Index, narrowed, offsets_of
from toys.samplers.base import (
    LengthSampler,
    Narrow,
    as_lengths,
    batch_sizes,
    by_column,
    shuffled_within,
)


@exported_by("toys.samplers")
class FixedBucketSampler(LengthSampler):
    """Puts each row in the bucket with the smallest key that covers it, and batches each bucket.

    :param lengths: one integer, or one tuple of them, for each row, as from :func:`toys.lengths`.
    :param batch_size: the rows in a batch, unless ``ratio`` allows more. A bucket's last may be
        short.
    :param num_buckets: how many keys to make, in even steps down from the greatest length.
    :param ratio: lets shorter rows make larger batches, of ``ratio * batch_size * greatest length /
        key`` rows if that is more than ``batch_size``.
    :param shuffle: whether each epoch draws other batches, in a random order.
    :param bucket_keys: the greatest length in each bucket, in place of ``num_buckets``.
    :param seed: with the epoch, decides what ``shuffle`` draws.

    >>> sampler = toys.samplers.FixedBucketSampler([1, 8, 2, 7, 3, 4, 5], 2, 2, ratio=1)
    >>> list(sampler)
    [[1, 3], [6], [0, 2, 4, 5]]
    >>> print(sampler.stats())
    FixedBucketSampler:
      sample_num=7, batch_num=3
      key=[4, 8]
      cnt=[4, 3]
      batch_size=[4, 2]
    """

    # No batch_size attribute: Accelerate would then drop every short batch but the last.

    def __init__(
        self,
        lengths: Any,
        batch_size: int,
        num_buckets: int = 10,
        ratio: float = 0,
        shuffle: bool = False,
        bucket_keys: Any = None,
        *,
        seed: int = 0,
    ) -> None:
        super().__init__(lengths, shuffle, seed)
        batch_size = at_least(1, batch_size, "batch_size")
        if not isinstance(ratio, Real) or not 0 <= ratio < inf:
            raise ValueError(f"ratio must be a number of at least 0, not {ratio!r}.")
        table = by_column(self._lengths)
        if bucket_keys is None:
            keys = _even_keys(table, at_least(1, num_buckets, "num_buckets"))
        else:
            keys = by_column(as_lengths("bucket_keys", bucket_keys))
        keys = np.unique(keys, axis=0)
        buckets = _smallest_cover(keys, table)
        counts = np.bincount(buckets, minlength=len(keys))
        keys, counts = keys[counts > 0], counts[counts > 0]

        # In floats, 0.29 * 100 is 28.999...
        scale = Fraction(str(ratio)) * batch_size * int(table.max(axis=0, initial=0).sum())
        self.bucket_keys: list[Any] = [
            tuple(k) if self._lengths.ndim > 1 else k[0] for k in keys.tolist()
        ]
        self.counts: list[int] = counts.tolist()
        self.batch_sizes: list[int] = [
            max(scale // max(sum(key), 1), batch_size) for key in keys.tolist()
        ]

        # The longest bucket comes first, so that a batch too large for memory fails at once.
        ranks = narrowed(buckets.max(initial=0) - buckets)
        self._rows: Narrow = narrowed(ranks.argsort(kind="stable"))
        self._bounds: Index = offsets_of(counts[::-1])
        sizes = map(batch_sizes, self.counts[::-1], self.batch_sizes[::-1])
        self._sizes: Narrow = np.concatenate([np.empty(0, np.uint8), *sizes])

    def __len__(self) -> int:
        return len(self._sizes)

    def _group(self, rng: np.random.Generator | None) -> tuple[Narrow, Narrow]:
        return shuffled_within(self._rows, self._bounds, rng), self._sizes

    def _settings(self) -> dict[str, Any]:
        return {"key": self.bucket_keys, "cnt": self.counts, "batch_size": self.batch_sizes}


def _even_keys(lengths: Narrow, count: int) -> Index:
    if not len(lengths):
        return lengths
    least, greatest = lengths.min(axis=0).astype(np.intp), lengths.max(axis=0).astype(np.intp)
    width = np.maximum((greatest - least + 1) // count, 1)
    keys: Index = np.maximum(greatest - np.arange(count)[:, None] * width, least)
    return keys


def _smallest_cover(keys: Narrow, lengths: Narrow) -> Any:
    """The number of each row's bucket."""
    if len(lengths) and keys.shape[1] != lengths.shape[1]:
        raise ValueError(
            f"each row has {lengths.shape[1]} length(s), but each of bucket_keys has "
            f"{keys.shape[1]}. Give the keys the form of the lengths."
        )
    buckets = np.full(len(lengths), len(keys), np.min_scalar_type(len(keys)))
    columns = [narrowed(column) for column in lengths.T]
    for bucket in np.argsort(keys.sum(axis=1), kind="stable")[::-1].tolist():
        fits = [column <= key for column, key in zip(columns, keys[bucket].tolist(), strict=False)]
        buckets += np.all(fits, axis=0) * (bucket - buckets)  # A masked write mispredicts.
    for row in np.flatnonzero(buckets == len(keys))[:1]:
        raise ValueError(
            f"row {row} has length {lengths[row].squeeze().tolist()}, which none of bucket_keys "
            "covers. Add a larger key, or shorten the rows with toys.transforms.Clip."
        )
    return buckets
