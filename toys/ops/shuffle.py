"""``shuffle``."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from toys.blocks import Block, Objects, join
from toys.core.checks import at_least
from toys.core.cursor import Cursor
from toys.core.limits import MOST_SHUFFLED_ROWS
from toys.core.randomness import as_seed, generator_for
from toys.core.schema import NO_MEANING, Meaning
from toys.core.selections import random_order
from toys.node import Node, node_of
from toys.node.scan import Scanner
from toys.ops.flow import Choosing, Chunk, Flow, flow_of, scanned
from toys.ops.subset import by_windows, take, taken
from toys.sources import adapt

_PLACE = "after shuffling"


def shuffle(ds: Any, *, seed: int = 0, buffer: int | None = None) -> Node:
    """The rows in one fixed random order; ``batches(shuffle=True)`` gives a new one each epoch.

    :param ds: a dataset or a stream.
    :param seed: decides the order.
    :param buffer: bounds the rows held in memory to shuffle a stream. A dataset needs none.

    >>> list(toys.shuffle("abcd"))
    ['d', 'b', 'c', 'a']
    """
    if buffer is not None:
        buffer = at_least(1, buffer, "buffer")
    if flow := flow_of(ds):
        if buffer is None:
            raise TypeError("a stream needs buffer=n to shuffle. Or store its rows with toys.save.")
        return Shuffled(flow, buffer, as_seed(seed))  # type: ignore[return-value]
    source = adapt(ds)
    rng = generator_for("shuffle", as_seed(seed))
    order = by_windows(source, random_order(source.length, rng, MOST_SHUFFLED_ROWS), rng)
    return taken(source, order, "shuffle", distinct=True, sample=True)


class Shuffled(Choosing):
    """A stream's shards in a random order, with their rows mixed through a buffer.

    Each time that more rows than ``buffer`` have come in, they go out in a random order, with those
    that stayed last time. Up to half as many stay, once, so resuming goes back only one turn.
    """

    def __init__(self, source: Flow, buffer: int, seed: int) -> None:
        head = taken(source.head(), range(0), "shuffle")
        super().__init__(f"shuffle({source.label}, buffer={buffer})", head, source)
        self.source, self.buffer, self.seed = source, buffer, seed
        self.is_shuffled = True

    def produce(self, cursor: Cursor) -> Iterator[Chunk]:
        wanted, before = cursor.position or (0, None)
        held: list[Block] = []
        intakes = self._intakes(cursor, before)
        for turn, (start, fresh, meaning) in enumerate(intakes, max(wanted - 1, 0)):
            rng = generator_for("buffer", self.seed, cursor.reading, turn)
            count, pool = sum(block.length for block in fresh), join(held + fresh or [Objects([])])
            staying = rng.choice(count, self.buffer // 2 * (count > self.buffer), replace=False)
            staying += pool.length - count
            held = [pool.take(staying)] if len(staying) else []
            if turn >= wanted and pool.length:
                leaving = rng.permutation(np.delete(np.arange(pool.length), staying))
                yield Chunk(take(node_of(pool, meaning), leaving), _PLACE, (turn, before))
            before = start

    def _intakes(self, cursor: Cursor, start: Any) -> Iterator[tuple[Any, list[Block], Meaning]]:
        """Runs of blocks that overfill the buffer, and a last that does not, each with its mark."""
        scanner, shuffles = Scanner(), (*cursor.shuffles, self.seed)
        position, scanner.size = start or (None, scanner.size)
        asked = cursor._replace(position=position, shuffles=shuffles, batch_size=0, piece=None)
        blocks: list[Block] = []
        count, meaning = 0, NO_MEANING
        for chunk in self.source.chunks(asked):
            meaning = chunk.node.schema.meaning
            for mark, block in scanned(chunk, scanner, cursor):
                start = start if blocks else mark
                blocks.append(block)
                if (count := count + block.length) > self.buffer:
                    yield start, blocks, meaning
                    blocks, count = [], 0
        yield start, blocks, meaning
