"""``mix`` of streams."""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toys.blocks import join
from toys.core.cursor import WHOLE, Cursor
from toys.core.randomness import generator_for
from toys.core.schema import NO_MEANING
from toys.node import Node, node_of
from toys.ops.align import lined_up
from toys.ops.chain import Several
from toys.ops.concat import concat_nodes
from toys.ops.flow import Chunk, Flow, evaluated, read_rows
from toys.ops.subset import take

ROUND_ROWS = 1024
"""How many rows are mixed at a time."""


class Interleaved(Several):
    """Each row comes from a stream that is drawn at random.

    With ``weights``, one that runs out starts again, until all have run out or ``length`` rows have
    come. Without, it drops out.
    """

    keeps_order = False

    def __init__(
        self,
        head: Node,
        flows: Sequence[Flow],
        weights: NDArray[Any] | None,
        length: int | None,
        seed: int,
    ) -> None:
        super().__init__("mix", head, flows)
        self.weights, self.length, self.seed = weights, length, seed
        self.reuse = self.reuse or (None if weights is None else "mix")

    def produce(self, cursor: Cursor) -> Iterator[Chunk]:
        first, done, marks = cursor.position or (0, 0, [(0, None)] * len(self.flows))
        taps = [_Tap(flow, cursor, k, *marks[k]) for k, flow in enumerate(self.flows)]
        weights = np.ones(len(taps)) if self.weights is None else self.weights
        length = self.length
        for own, readers in () if length is None else (cursor.shard, cursor.worker):
            length = len(range(own, length or 0, readers))
        for turn in count(first):
            mark = turn, done, tuple([(tap.lap, tap.position) for tap in taps])
            odds = weights * list(map(self._is_open, taps))
            is_new = any(tap.lap == 0 for tap, each in zip(taps, odds, strict=True) if each)
            if not (is_new if length is None else done < length):
                return
            rng = generator_for("mix", self.seed, cursor.reading, turn)
            size = ROUND_ROWS if length is None else min(ROUND_ROWS, length - done)
            if node := self._round(taps, rng.choice(len(taps), size, p=odds / odds.sum())):
                yield Chunk(node, "after mixing", mark)
                done += node.length

    def _is_open(self, tap: _Tap) -> bool:
        return self.weights is not None or tap.lap == 0

    def _round(self, taps: list[_Tap], owners: NDArray[Any]) -> Node | None:
        """The next rows of the streams that own these slots."""
        nodes, rows, filled, end = [], np.full(len(owners), -1), 0, 0
        for k in np.unique(owners).tolist():
            tap, slots = taps[k], np.flatnonzero(owners == k)
            while len(slots) and self._is_open(tap):
                was_new, node = tap.lap == 0, tap.take(len(slots))
                got = node.length if node else 0
                rows[slots[:got]], slots, filled = (
                    np.arange(got) + filled,
                    slots[got:],
                    filled + got,
                )
                nodes += [node] if node else []
                end = max(end, int(slots[0])) if was_new and len(slots) else end
        if self.weights is not None and self.length is None:
            if all(tap.lap for tap, weight in zip(taps, self.weights, strict=True) if weight):
                rows = rows[:end]
        rows = rows[rows >= 0]
        return take(concat_nodes(lined_up(nodes)), rows) if len(rows) else None


class _Tap:
    """Draws rows from one stream, lap after lap.

    If this reader's shards have none, as after a filter, it goes on with those of all readers, so
    that the weights hold. Those laps count down from -1.
    """

    def __init__(self, flow: Flow, cursor: Cursor, number: int, lap: int, position: Any) -> None:
        self.flow, self.cursor, self.number = flow, cursor, number
        self._begin(lap, position)

    def _begin(self, lap: int, position: Any) -> None:
        path = *self.cursor.path, lap, self.number
        own = self.cursor._replace(position=position, path=path, piece=None, batch_size=0)
        if lap < 0:
            own = own._replace(shard=WHOLE, worker=WHOLE, path=(*path, *own.shard, *own.worker))
        self.lap, self.position, self.chunks = lap, position, evaluated(self.flow, own)
        self.chunk: Chunk | None = None

    def take(self, wanted: int) -> Node | None:
        """So many rows, or fewer if the lap ends."""
        blocks, meaning = [], NO_MEANING
        while wanted and (chunk := self.chunk or next(self.chunks, None)):
            got, meaning = min(wanted, chunk.node.length), chunk.node.schema.meaning
            blocks.append(read_rows(chunk, range(got), self.cursor))
            wanted, self.position = wanted - got, chunk.position_of(got)
            self.chunk = chunk.after(got) if got < chunk.node.length else None
        if wanted and self.lap < 0 and not self.position:
            raise ValueError(f"stream {self.number} of this mix has no rows. Give it weight 0.")
        if wanted:
            goes_on = self.lap >= 0 and self.position
            self._begin(self.lap + 1 if goes_on else min(self.lap, 0) - 1, None)
        if not blocks:
            return None
        node = node_of(join(blocks), meaning)
        return node if node.schema.known else node.replace(first_schema=self.flow.first_schema)
