"""Sorting within pools of rows."""

from typing import Any

import numpy as np

from toys.core.checks import at_least
from toys.core.pickling import exported_by
from toys.core.selections import narrowed
from toys.samplers.base import LengthSampler, Narrow, batch_sizes, by_column


@exported_by("toys.samplers")
class SortedBucketSampler(LengthSampler):
    """Sorts each pool of ``mult * batch_size`` rows, longest first, and cuts it into batches.

    :param lengths: one integer, or one tuple of them, for each row, as from :func:`toys.lengths`.
    :param batch_size: the rows in a batch. Only the last batch of an epoch can be short.
    :param mult: the batches in a pool. More gives less padding, and less random batches.
    :param shuffle: whether each epoch draws other batches, in a random order.
    :param seed: with the epoch, decides what ``shuffle`` draws.

    >>> list(toys.samplers.SortedBucketSampler([1, 8, 2, 7, 3, 4, 5], 2, mult=2))
    [[1, 3], [2, 0], [6, 5], [4]]
    """

    def __init__(
        self,
        lengths: Any,
        batch_size: int,
        mult: int = 100,
        shuffle: bool = False,
        *,
        seed: int = 0,
    ) -> None:
        super().__init__(lengths, shuffle, seed)
        self.batch_size, self.mult = (
            at_least(1, batch_size, "batch_size"),
            at_least(1, mult, "mult"),
        )

    def __len__(self) -> int:
        return -(-len(self._lengths) // self.batch_size)

    def _group(self, rng: np.random.Generator | None) -> tuple[Narrow, Narrow]:
        count, pool = len(self._lengths), self.mult * self.batch_size
        rows = np.arange(count) if rng is None else rng.permutation(count)
        keys = by_column(self._lengths.take(rows, axis=0)).T[::-1]
        np.invert(keys, out=keys)  # The longest come first.
        for start in range(0, count, pool):
            part = rows[start : start + pool]
            part[:] = part.take(np.lexsort(keys[:, start : start + pool]))
        sizes = batch_sizes(count, self.batch_size)
        if rng is not None and count:
            # If the short batch always held the shortest rows, dropping it would starve them.
            rng.shuffle(sizes[(count - 1) // pool * self.mult :])
        del keys
        return narrowed(rows), sizes

    def _deal(self, rng: np.random.Generator, sizes: Narrow) -> Narrow:
        # Accelerate takes a short batch for the end of the epoch.
        is_short = sizes != self.batch_size
        order: Narrow = is_short.argsort(kind="stable")
        rng.shuffle(order[: len(order) - np.count_nonzero(is_short)])
        return order.astype(np.min_scalar_type(len(order)))

    def _settings(self) -> dict[str, Any]:
        return {"batch_size": self.batch_size, "mult": self.mult}
