"""Sources that are read a chunk at a time, and the chunks that a process holds."""

import os
import threading
import weakref
from collections.abc import Callable
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np
import torch
from torch.utils.data import get_worker_info

from toys.blocks import Block, Dense, Objects
from toys.blocks.scattered import ScatteredBlocks
from toys.blocks.table import woven
from toys.core.checks import at_least
from toys.core.chunking import Chunking
from toys.core.origins import Origin
from toys.core.portable import uncached
from toys.core.schema import Schema
from toys.core.selections import Index, grouped, offsets_of
from toys.disks.pools import ahead, in_parallel
from toys.node import Node, Reader, Source, read
from toys.node.convert import array_column

MEMORY = 2**30
CHUNK_BYTES = 2**23
"""The size of a chunk, where the data has none of its own."""
CHUNKS_AHEAD = 4


class Chunks:
    """The chunks of one table. A subclass writes :meth:`load`, and :meth:`fetch` if remote."""

    is_remote = False

    def __init__(self, counts: Any, sizes: Any, memory: int) -> None:
        self.bounds, self.sizes = offsets_of(counts), np.asarray(sizes, np.intp)
        self.memory = at_least(1, memory, "memory")

    def load(self, k: int, column: Any) -> Node:
        """A column's cells in one chunk."""
        raise NotImplementedError

    def fetch(self, k: int, column: Any) -> None:
        """Bring the bytes for :meth:`load` into the disk cache."""

    def find_origin(self) -> Origin:
        raise NotImplementedError

    @cached_property
    def origin(self) -> Origin:
        return self.find_origin()

    def __getstate__(self) -> dict[str, Any]:
        return uncached(self)

    def outline(self, column: Any) -> Any:
        """A column that is cheaper to load, and has cells of the same shapes."""
        return column


def chunk_bytes(memory: int) -> int:
    """A size at which many chunks fit in a window."""
    return min(CHUNK_BYTES, at_least(1, memory, "memory") // 64 + 1)


class ChunkedColumn(Source):
    """The cells of one column of a table in chunks."""

    is_fixed = True

    def __init__(self, chunks: Chunks, key: Any, schema: Schema) -> None:
        super().__init__(chunks.bounds.item(-1), schema)
        self.chunks, self.key, self.chunked_bytes = chunks, key, int(chunks.sizes.sum())

    def __getstate__(self) -> dict[str, Any]:
        return {name: v for name, v in vars(self).items() if name not in ("hints", "lineage")}

    def origin(self) -> Origin:
        return self.root or self.chunks.origin

    def column(self, position: Any) -> Node:
        return array_column(self, position)

    def outline(self) -> Node:
        return self.replace(key=self.chunks.outline(self.key), identity=object())

    def chunking(self) -> Chunking:
        return Chunking.of(self.chunks, self.chunks.bounds, self.chunks.sizes, self.chunks.memory)

    def fetch_ahead(self, k: int) -> None:
        ahead(self.chunks.fetch, k, self.key)

    def fetch(self, rows: Index) -> Block:
        if not len(rows):
            return Objects([])
        block = _holding(self.chunks).gather(self.key, rows)
        # A gap in one chunk has no say in how the whole column batches.
        is_loose = self.schema.loose or (type(block) is Objects and block.loose)
        return Objects(list(block), self.schema.loose) if is_loose else block

    def reader(self) -> Reader:
        reader, dtype = super().reader(), self.schema.meaning.dtype
        if self.schema.shape is None or dtype is None or dtype == np.uint64:
            return reader
        holding, key = _holding(self.chunks), self.key

        def stack(rows: Index) -> torch.Tensor:
            hand, found = holding.search(key, rows)
            if found and hand.arrays:
                return torch.from_numpy(hand.arrays.reader.take(*found))
            del hand
            return torch.from_numpy(holding.gather(key, rows).data)

        return reader._replace(stack=stack)


class Hand:
    """Some chunks of one column, ready to be gathered from."""

    def __init__(self, bounds: Index, nodes: dict[int, Node]) -> None:
        self.chunks = tuple(sorted(nodes))
        self.nodes, numbers = [nodes[k] for k in self.chunks], np.array(self.chunks)
        self.firsts, self.ends = bounds[numbers], bounds[numbers + 1]
        self.shifts = offsets_of(self.ends - self.firsts)[:-1] - self.firsts
        self.arrays = ScatteredBlocks.of(node.in_memory() for node in self.nodes)

    def located(self, rows: Index) -> tuple[Index, Index] | None:
        """Each row's place among the rows of these chunks, and its chunk, unless one is missing."""
        owners = self.firsts.searchsorted(rows, "right") - 1
        if owners.min() < 0 or (rows >= self.ends.take(owners)).any():
            return None
        return rows + self.shifts.take(owners), owners

    def gather(self, rows: Index, places: Index, owners: Index) -> Block:
        if self.arrays:
            return Dense(self.arrays.reader.take(places, owners), self.arrays.cells)
        return _by_group(owners, lambda k, own: read(self.nodes[k], rows[own] - self.firsts[k]))


def _by_group(groups: Index, gather: Callable[[int, Index], Block]) -> Block:
    """The block that holds, at the places of each group, what ``gather`` gives for them."""
    numbers, shares = zip(*grouped(groups), strict=True)
    return woven(list(map(gather, numbers, shares)), shares)


class Holding:
    """The chunks of one table that this process has loaded."""

    def __init__(self, chunks: Chunks) -> None:
        self.chunks: Chunks = weakref.proxy(chunks)
        self.loaded: dict[int, dict[Any, Node]] = {}
        self.arrivals: dict[int, int] = {}
        self.hands: dict[Any, Hand] = {}
        self.misses: dict[Any, int] = {}
        self.last: tuple[Any, ...] = (None, (), None)
        self.nbytes = 0

    def search(self, column: Any, rows: Index) -> tuple[Any, Any]:
        """A column's hand, and where the rows are in it if they all are."""
        hand, (asked, among, found) = self.hands.get(column), self.last
        if not (hand and asked is rows and among == hand.chunks):  # The columns share one search.
            found = hand and hand.located(rows)
            self.last = (rows, hand.chunks, found) if hand else self.last
        return hand, found

    def gather(self, column: Any, rows: Index) -> Any:
        hand, found = self.search(column, rows)
        if found:
            return hand.gather(rows, *found)
        del hand  # Its chunks may have to make room.
        owners = self.chunks.bounds[1:].searchsorted(rows, "right")
        needed = np.flatnonzero(np.bincount(owners))
        if len(needed) > 1 and self.chunks.sizes[needed].sum() > self.chunks.memory:
            halves = (owners >= needed[len(needed) // 2]).astype(np.intp)
            return _by_group(halves, lambda _, own: self.gather(column, rows[own]))
        with _lock:
            hand = self.hands[column] = self._hand(column, needed.tolist())
        return hand.gather(rows, *hand.located(rows))  # type: ignore[misc]

    def _hand(self, column: Any, needed: list[int]) -> Hand:
        chunks, added = self.chunks, [k for k in needed if k not in self.loaded]
        self.loaded |= {k: {} for k in added}
        self.arrivals |= {k: next(_ARRIVALS) for k in added}
        self.nbytes += chunks.sizes[added].sum()
        if sum(each.nbytes for each in _HOLDINGS.values()) > chunks.memory:
            self._make_room(needed)
        self._load(column, [k for k in needed if column not in self.loaded[k]])
        # A hand of all chunks takes time for each, so it waits until as many have been missed.
        self.misses[column] = self.misses.get(column, 0) + len(needed)
        if 2 * self.misses[column] >= len(self.loaded):
            self.misses[column], needed = 0, [k for k, own in self.loaded.items() if column in own]
        return Hand(chunks.bounds, {k: self.loaded[k][column] for k in needed})

    def _load(self, column: Any, missing: list[int]) -> None:
        chunks, worker = self.chunks, get_worker_info()
        if chunks.is_remote and len(missing) == 1 and column in self.loaded.get(missing[0] - 1, ()):
            for k in range(len(chunks.sizes))[missing[0] + 1 :][:CHUNKS_AHEAD]:
                ahead(chunks.fetch, k, column)
        if worker:  # Each begins with other chunks, and finds the rest in the disk cache.
            first = len(missing) * worker.id // worker.num_workers
            missing = missing[first:] + missing[:first]
        nodes = in_parallel(lambda k: chunks.load(k, column), missing, waits=chunks.is_remote)
        for k, node in zip(missing, nodes, strict=True):
            self.loaded[k][column] = node

    def _make_room(self, needed: list[int]) -> None:
        """Keep the newest chunks of all tables: a slower thread may still be in the last window."""
        self.arrivals |= {k: next(_ARRIVALS) for k in needed}
        holdings, room = list(_HOLDINGS.values()), self.chunks.memory
        held = [(when, each, k) for each in holdings for k, when in each.arrivals.items()]
        for place, (_, each, k) in enumerate(sorted(held, reverse=True)):
            room -= each.chunks.sizes[k]
            if room < 0 and place >= len(needed):
                del each.loaded[k], each.arrivals[k]
                each.hands, each.nbytes = {}, each.nbytes - each.chunks.sizes[k]


_ARRIVALS = count()
_HOLDINGS: weakref.WeakKeyDictionary[Chunks, Holding] = weakref.WeakKeyDictionary()
_lock = threading.RLock()


def _holding(chunks: Chunks) -> Holding:
    with _lock:
        return _HOLDINGS.get(chunks) or _HOLDINGS.setdefault(chunks, Holding(chunks))


def _after_fork() -> None:
    """The thread that held the lock, if one did, is not in the new process."""
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
