"""``shuffle``."""

from collections.abc import Iterator
from typing import Any

from toys.blocks import Block, join
from toys.core.checks import at_least
from toys.core.cursor import Cursor
from toys.core.limits import MOST_SHUFFLED_ROWS
from toys.core.randomness import as_seed, generator_for
from toys.core.schema import Schema
from toys.core.selections import random_order
from toys.node import Node, node_of
from toys.node.scan import Scanner
from toys.ops.flow import Chunk, Flow, blocks_in, flow_of
from toys.ops.subset import take, taken
from toys.sources import adapt

_PLACE = "after shuffling"


def shuffle(ds: Any, *, seed: int = 0, buffer: int | None = None) -> Node:
    """The rows in one fixed random order; ``batches(shuffle=True)`` gives a new one each epoch.

    ``buffer`` bounds the rows held in memory to shuffle a :func:`stream`. A dataset needs none.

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
    order = random_order(source.length, generator_for("shuffle", as_seed(seed)), MOST_SHUFFLED_ROWS)
    return taken(source, order, "shuffle", distinct=True)


class Shuffled(Flow):
    """A stream's shards in a random order, with their rows mixed through a buffer.

    Whenever the buffer overflows, a random choice of its rows goes out. That is at least half of
    them, so that those which stay are not copied too often.
    """

    keeps_order = False

    def __init__(self, source: Flow, buffer: int, seed: int) -> None:
        head = taken(source.head(), range(0), "shuffle")
        super().__init__(f"shuffle({source.label}, buffer={buffer})", head, source)
        self.source, self.buffer, self.seed = source, buffer, seed
        self.is_scrambled = bool(self.reuse)

    def find_first_schema(self) -> Schema:
        return self.source.first_schema()

    def produce(self, cursor: Cursor) -> Iterator[Chunk]:
        rng = generator_for("buffer", self.seed, cursor.epoch, *cursor.shard, *cursor.worker)
        held: list[Block] = []
        count, scanner = 0, Scanner()
        for chunk in self.source.chunks(cursor._replace(seed=self.seed, batch_size=0)):
            for block in blocks_in(chunk, scanner):
                held.append(block)
                if (count := count + block.length) > self.buffer:
                    pool, order = join(held), rng.permutation(count)
                    leaving = max(count - self.buffer, self.buffer // 2)
                    held, count = [pool.take(order[leaving:])], count - leaving
                    yield Chunk(take(node_of(pool), order[:leaving]), _PLACE)
        if count:
            yield Chunk(take(node_of(join(held)), rng.permutation(count)), _PLACE)
