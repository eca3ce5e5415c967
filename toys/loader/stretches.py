"""Epochs over data in chunks, of which each rank reads one stretch."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from toys.core.chunking import Chunking, Spliced
from toys.core.selections import Index, Selection, lookup
from toys.loader.cuts import Cuts
from toys.node import Node

SAMPLED_ROWS = 4096


def stretch_bounds(cuts: Cuts, world: int) -> Index:
    """Where each rank's stretch of batches begins, and where the last one ends."""
    return cuts.starts(np.arange(world + 1) * (len(cuts) // world))


def undelivered(rows: Selection, cuts: Cuts, world: int, step: int) -> Selection:
    """The rest of each rank's stretch, and then any rows that were dropped."""
    steps, shares = len(cuts) // world, stretch_bounds(cuts, world)
    starts = np.append(cuts.starts(np.arange(world) * steps + min(step, steps)), shares[-1])
    return Spliced.of(rows, starts, np.append(shares[1:], len(rows)) - starts)


def window_rows(chunking: Chunking) -> int:
    """About how many rows are mixed at a time."""
    return max(chunking.bounds.item(-1) * chunking.memory // (2 * chunking.nbytes), 1)


class Ahead:
    """Has the remote chunks of a stretch's next window fetched while its present one is read."""

    def __init__(self, node: Node, chunking: Chunking, rows: Selection, end: int) -> None:
        self.chunking, self.rows, self.end, self.due = chunking, rows, end, 0
        firsts = chunking.firsts
        remote = [each for each in node.walk() if each.chunks in firsts and each.chunks.is_remote]
        self.columns: Sequence[tuple[int, Any]] = [(firsts[each.chunks], each) for each in remote]
        self.asked: set[int] = set()

    def reach(self, place: int) -> None:
        if not self.columns or place < self.due:
            return
        span = window_rows(self.chunking)
        self.due, stop = place + span // 4, min(place + span, self.end)
        places = np.arange(place, stop, (stop - place) // SAMPLED_ROWS + 1)
        wanted = dict.fromkeys(self.chunking.chunks_of(lookup(self.rows, places)).tolist())
        for k in (k for k in wanted if k not in self.asked):
            for first, column in self.columns:
                if 0 <= k - first < len(column.chunks.sizes):
                    column.fetch_ahead(k - first)
        self.asked.update(wanted)
