"""The blocks of a concat's parts as one, without finishing staged ones row by row."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from toys.blocks import Block, Objects, Table
from toys.blocks.table import woven
from toys.core.selections import Index, inverse
from toys.node.reader import Staged, deferred_in


def in_turns(blocks: Sequence[Block], places: Sequence[Index]) -> Block | None:
    """One block with each of these at its places, or None unless that keeps some staged."""
    if not any(isinstance(each, Staged) for block in blocks for each in deferred_in(block)):
        return None
    first = blocks[0]
    if not any(block.parts for block in blocks):
        return Turns(blocks, places)
    if not all(type(block) is Table and block.schema[:2] == first.schema[:2] for block in blocks):
        return None
    columns = list(zip(*[block.parts for block in blocks], strict=True))
    if any(part.parts for column in columns for part in column):
        return None
    parts = [
        Turns(column, places) if any(map(deferred_in, column)) else woven(column, places)
        for column in columns
    ]
    return Table(first.schema, parts, sum(map(len, places)))


class Turns(Staged):
    """Each row takes its step in the block that it belongs to."""

    def __init__(self, blocks: Sequence[Block], places: Sequence[Index]) -> None:
        self.blocks, self.places = blocks, places
        owners = np.repeat(np.arange(len(blocks)), list(map(len, places)))
        self.owners: list[int] = owners[inverse(np.concatenate(places))].tolist()
        super().__init__(self._in_turn(list(map(iter, blocks))), len(owners))
        ranges = {block.ranges if isinstance(block, Staged) else None for block in blocks}
        self.ranges = ranges.pop() if len(ranges) == 1 else None

    def _in_turn(self, sources: list[Iterator[Any]]) -> Iterator[Any]:
        return map(next, map(sources.__getitem__, self.owners))

    def steps(self) -> Iterator[Any]:
        return self._in_turn([b.steps() if isinstance(b, Staged) else iter(b) for b in self.blocks])

    def finished(self, steps: Any) -> Block:
        done = []
        for block, places in zip(self.blocks, self.places, strict=True):
            own = [steps[place] for place in places.tolist()]
            done.append(block.finished(own) if isinstance(block, Staged) else Objects(own))
        return woven(done, self.places)
