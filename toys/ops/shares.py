"""Which shards of a stream, and which of their rows, fall to which reader."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from math import gcd
from typing import NamedTuple

import numpy as np

from toys.core.cursor import Cursor
from toys.core.randomness import generator_for
from toys.core.selections import Selection
from toys.ops.flow import Chunk
from toys.ops.subset import take


class Share(NamedTuple):
    """A reader's part of one shard."""

    shard: int
    turns: tuple[bool, ...] = (True,)
    """Whether each row is this reader's, over and over."""

    def among(self, start: int, length: int) -> Selection:
        """The reader's rows of a table that begins with this row of the shard."""
        period = len(self.turns)
        if sum(self.turns) == 1:
            return range((self.turns.index(True) - start) % period, length, period)
        return np.flatnonzero(np.take(self.turns, np.arange(start, start + length) % period))

    def of(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        """The reader's rows of a whole shard's chunks, marked by their count alone."""
        start = count = 0
        for chunk in chunks:
            if len(own := self.among(start, chunk.node.length)):
                yield Chunk(take(chunk.node, own), chunk.place, (), count)
            start, count = start + chunk.node.length, count + len(own)


def shares_of(cursor: Cursor, shards: int) -> list[Share]:
    """What the cursor's reader reads, in order. All readers must be in the same epoch."""
    return _shares(cursor._replace(step=0, position=None, piece=None), shards)


@lru_cache(64)
def _shares(cursor: Cursor, shards: int) -> list[Share]:
    numbers = list(range(shards))
    if cursor.shuffles:
        generator_for("deal", cursor.shuffles, cursor.seed, cursor.epoch).shuffle(numbers)
    shares = _of_worker(_of_rank(numbers, *cursor.shard), *cursor.worker)
    if cursor.shuffles:
        generator_for("shards", cursor.shuffles, cursor.reading).shuffle(shares)
    return shares


def _of_rank(shards: list[int], rank: int, world: int) -> list[Share]:
    """As many whole shards for each rank, and an equal part of those that are left."""
    left = len(shards) % world
    shares = list(map(Share, shards[rank : len(shards) - left : world]))
    period, each = world // gcd(world, left), left // gcd(world, left)
    for k, shard in enumerate(shards[len(shards) - left :]):
        turns = (np.arange(period) + k * period) // each == rank
        shares += [Share(shard, tuple(turns.tolist()))] if turns.any() else []
    return shares


def _of_worker(shares: list[Share], worker: int, workers: int) -> list[Share]:
    """Whole shares, unless there are too few to go round."""
    if len(shares) >= workers or not shares:
        return shares[worker::workers]
    turn, k = divmod(worker, len(shares))
    sharing = len(range(k, workers, len(shares)))
    turns = np.tile(shares[k].turns, sharing)
    turns &= (turns.cumsum() - 1) % sharing == turn
    return [Share(shares[k].shard, tuple(turns.tolist()))]
