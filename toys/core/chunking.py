"""Which chunk each row lies in, for data that is cheap only in runs, and orders that suit it."""

import warnings
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from toys.core.computed import Computed, Cycle
from toys.core.limits import MOST_SHUFFLED_ROWS
from toys.core.randomness import generator_for
from toys.core.selections import (
    Index,
    Selection,
    as_index,
    inverse,
    lookup,
    narrowed,
    offsets_of,
    runs,
)

ROW_BYTES = 32
"""The least that a row counts as, since a window's row numbers are listed."""
FREE_RUNS = 4096
"""Rows that lie in no chunk are cut into so many runs, to be spread over the windows."""
FEWEST_CHUNKS = 4
MOST_RUNS = 2**26


class Chunking(NamedTuple):
    """The rows from ``bounds[k]`` up to ``bounds[k + 1]`` lie in chunk ``ids[k]``."""

    bounds: Index
    ids: Index
    sources: dict[Any, Index]
    """The bytes that each chunk of each source takes. The ids count through them all."""
    memory: int
    """How many bytes of chunks a process may hold."""

    @classmethod
    def of(cls, source: Any, bounds: Index, sizes: Index, memory: int) -> Chunking:
        return cls(bounds, np.arange(len(sizes)), {source: sizes}, memory)

    @classmethod
    def free(cls, length: int) -> Chunking:
        bounds = np.append(np.arange(0, length, -(-length // FREE_RUNS) or 1), length)
        return cls.of(object(), bounds, np.zeros(len(bounds) - 1, np.intp), 2**62)

    @classmethod
    def end_to_end(cls, parts: Sequence[Chunking]) -> Chunking:
        sources = {source: sizes for part in parts for source, sizes in part.sources.items()}
        whole = cls(parts[0].bounds, parts[0].ids, sources, min(part.memory for part in parts))
        firsts = whole.firsts
        ids = [
            np.concatenate([firsts[s] + np.arange(len(own)) for s, own in p.sources.items()])[p.ids]
            for p in parts
        ]
        bounds = offsets_of(np.concatenate([np.diff(part.bounds) for part in parts]))
        return whole._replace(bounds=bounds, ids=np.concatenate(ids))

    @property
    def firsts(self) -> dict[Any, int]:
        """The id of each source's first chunk."""
        ends = offsets_of(list(map(len, self.sources.values()))).tolist()
        return dict(zip(self.sources, ends, strict=False))

    @property
    def sizes(self) -> Index:
        return np.concatenate(list(self.sources.values()))

    @property
    def nbytes(self) -> int:
        """Of the chunks that hold any of the rows."""
        return int(self.sizes[self._counts() > 0].sum())

    @property
    def fits(self) -> bool:
        return self.nbytes <= self.memory

    def checksum(self) -> int:
        """Of all that an order depends on."""
        facts = np.concatenate([self.bounds, self.ids, self.sizes, [self.memory]], dtype="<i8")
        return zlib.crc32(facts.data)

    def _counts(self) -> Index:
        return np.bincount(self.ids, np.diff(self.bounds), len(self.sizes)).astype(np.intp)

    def chunks_of(self, rows: Index) -> Index:
        return self.ids.take(self.bounds[1:].searchsorted(rows, "right"))

    def at(self, rows: Selection) -> Chunking:
        """That of some of the rows."""
        bounds, ids = self.bounds, self.ids
        if isinstance(rows, range) and rows.step > 0:
            return self._replace(bounds=(-((rows.start - bounds) // rows.step)).clip(0, len(rows)))
        if isinstance(rows, Cycle) and rows.places.step > 0 and len(rows) > len(ids):
            laps = rows.places[-1] // rows.period + 1
            if laps * len(ids) > MOST_RUNS:
                raise OverflowError(
                    f"a repeat of data in chunks passes through at most {MOST_RUNS:,} chunks, not "
                    f"{laps * len(ids):,}. Repeat it fewer times, and loop over the loader."
                )
            bounds = offsets_of(np.tile(np.diff(bounds), laps))
            return self._replace(bounds=bounds, ids=np.tile(ids, laps)).at(rows.places)
        if len(rows) > MOST_SHUFFLED_ROWS:
            raise OverflowError(
                f"at most {MOST_SHUFFLED_ROWS:,} rows in chunks can be picked at random, not "
                f"{len(rows):,}. Split with shuffle=False, join with concat and repeat, and leave "
                "the shuffling to toys.batches."
            )
        ids = self.chunks_of(as_index(rows))
        starts = np.flatnonzero(np.diff(ids, prepend=-1))
        return self._replace(bounds=np.append(starts, len(ids)), ids=ids[starts])

    def by_chunk(self, ranks: Index | None = None) -> Spliced:
        """The rows a chunk at a time, with the chunks in the order of their ``ranks`` or ids."""
        order = narrowed(self.ids if ranks is None else ranks[self.ids]).argsort(kind="stable")
        return Spliced.of(range(self.bounds[-1]), self.bounds[order], np.diff(self.bounds)[order])

    def shuffled(self, rng: np.random.Generator, shares: Any = (), step: int = 1) -> Windowed:
        """The chunks in a random order, with the rows of each window of them mixed.

        A window takes half the memory. It ends at a multiple of ``step``, and at each of the
        ``shares``, where another reader's rows begin.
        """
        # Each source's chunks are spread evenly, so that every window has its share of each.
        turns = [(rng.permutation(n) + rng.random(n)) / n for n in map(len, self.sources.values())]
        order, counts = np.concatenate(turns).argsort(), self._counts()
        counts, sizes = counts[order], np.maximum(self.sizes, ROW_BYTES * counts)[order]
        rows, held = offsets_of(counts[counts > 0]), offsets_of(sizes[counts > 0])
        shares = np.unique([0, *shares, rows[-1]])
        borders = np.interp(shares, rows, held)
        many = np.ceil(np.diff(borders) / (self.memory / 2)).astype(np.intp)
        wanted = borders[:-1].repeat(many - 1)
        wanted += runs(np.ones_like(many), many - 1) * (np.diff(borders) / many).repeat(many - 1)
        ends = rows[(held[:-1] + np.diff(held) / 2).searchsorted(wanted)] // step * step
        if len(ends) and np.median(np.diff(held)) * FEWEST_CHUNKS > self.memory / 2:
            warnings.warn(
                f"memory={self.memory:,} holds too few chunks of {np.median(np.diff(held)):,.0f} "
                "bytes to mix their rows well. Raise it, or write smaller chunks or row groups.",
                stacklevel=2,
            )
        line, key = self.by_chunk(inverse(order)), int(rng.integers(2**63))
        return Windowed.of(line, np.union1d(ends, shares), key)


@dataclass(frozen=True, eq=False)
class Spliced(Computed):
    """Some runs of another selection, end to end."""

    source: Selection
    bounds: Index
    shifts: Index

    @classmethod
    def of(cls, source: Selection, starts: Index, sizes: Index) -> Spliced:
        bounds = offsets_of(sizes)
        return cls(range(bounds[-1]), source, bounds, starts - bounds[:-1])

    def rule(self, places: Index) -> Index:
        shifts = self.shifts.take(self.bounds[1:].searchsorted(places, "right"))
        return lookup(self.source, places + shifts)


@dataclass(frozen=True, eq=False)
class Windowed(Computed):
    """Another selection, shuffled between each two ``bounds``. Only a few windows are listed."""

    bounds: Index
    window: Callable[[int], Any]

    @classmethod
    def of(cls, source: Selection, bounds: Index, key: int) -> Windowed:
        @lru_cache(3)
        def window(k: int) -> Index:
            rows = as_index(source[bounds[k] : bounds[k + 1]])
            generator_for("window", key, k).shuffle(rows)
            return rows

        return cls(range(len(source)), bounds, window)

    def rule(self, places: Index) -> Index:
        owners, rows = self.bounds[1:].searchsorted(places, "right"), np.empty_like(places)
        for k in np.flatnonzero(np.bincount(owners)).tolist():
            rows[owners == k] = self.window(k).take(places[owners == k] - self.bounds[k])
        return rows
