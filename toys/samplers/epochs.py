"""What toys' batch samplers share."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from torch.utils.data import Sampler

from toys.core.checks import at_least
from toys.core.randomness import as_seed, generator_for
from toys.core.selections import Index


class EpochSampler(Sampler[list[int]]):
    """A ``batch_sampler`` whose epochs are functions of its seed, and advance by themselves."""

    def __init__(self, shuffle: bool, seed: int) -> None:
        self.shuffle, self.seed, self.epoch = shuffle, as_seed(seed), 0

    def arrange(self, rng: np.random.Generator | None) -> tuple[Index, Index]:
        """One epoch: its row numbers in batch order, and the ``len(self) + 1`` batch boundaries."""
        raise NotImplementedError

    def _upcoming(self) -> tuple[Index, Index]:
        rng = generator_for("buckets", self.seed, self.epoch) if self.shuffle else None
        return self.arrange(rng)

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch that comes next, as when resuming.

        :param epoch: its number, from 0.
        """
        self.epoch = at_least(0, epoch, "epoch")

    def __iter__(self) -> Iterator[list[int]]:
        # A generator, because torch makes and drops an iterator when it starts its workers.
        rows, offsets = self._upcoming()
        self.epoch += 1
        numbers = rows.data  # A memoryview slices and lists faster than an array.
        for start, end in pairwise(offsets.data):
            yield numbers[start:end].tolist()

    def __len__(self) -> int:
        raise NotImplementedError
