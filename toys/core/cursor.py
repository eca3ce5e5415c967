"""Where a pass over the data stands."""

from typing import NamedTuple


class Shard(NamedTuple):
    """One of several readers that divide the rows among them."""

    rank: int
    world: int


WHOLE = Shard(0, 1)


class Cursor(NamedTuple):
    """All that decides which rows come next, for a dataset and for a stream."""

    seed: int | None = None
    epoch: int = 0
    step: int = 0
    """How many batches of the epoch have been delivered."""
    shard: Shard = WHOLE
    """This process among the ranks."""
    worker: Shard = WHOLE
    """This process among the workers of one rank. Only a stream is divided among those."""
    batch_size: int = 0
    """How many rows of a stream are taken at a time, or 0 if it is scanned."""

    @property
    def is_at_start(self) -> bool:
        """Whether a stream's first row comes first."""
        return self.seed is None and not (self.shard.rank or self.worker.rank)

    def at(self, epoch: int, step: int = 0) -> "Cursor":
        return Cursor(self.seed, epoch, step, self.shard, self.worker, self.batch_size)
