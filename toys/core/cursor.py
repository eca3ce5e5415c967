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

    def at(self, epoch: int, step: int = 0) -> "Cursor":
        return Cursor(self.seed, epoch, step, self.shard, self.worker)
