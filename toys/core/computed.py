"""Row numbers that are computed when they are asked for, so that there may be any number."""

import dataclasses
from dataclasses import dataclass
from math import isqrt
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from toys.core.randomness import generator_for

Index = NDArray[np.intp]

_ROUNDS = 6


@dataclass(frozen=True)
class Computed:
    """A rule, applied to each of ``places``. A store keeps the fields of each subclass."""

    places: range

    def rule(self, places: Index) -> Index:
        raise NotImplementedError

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, part: slice) -> Self:
        return dataclasses.replace(self, places=self.places[part])

    def item(self, i: int) -> int:
        return self.rule(np.array([self.places[i]])).item()

    def take(self, index: Index) -> Index:
        return self.rule(index * self.places.step + self.places.start)


@dataclass(frozen=True)
class Cycle(Computed):
    """Each place modulo ``period``."""

    period: int

    def rule(self, places: Index) -> Index:
        return places % self.period

    def item(self, i: int) -> int:
        return self.places[i] % self.period


@dataclass(frozen=True)
class Permutation(Computed):
    """The numbers below ``size``, in the random order that ``key`` stands for."""

    size: int
    key: int

    @classmethod
    def drawn(cls, size: int, rng: np.random.Generator) -> Permutation:
        return cls(range(size), size, int(rng.integers(2**63)))

    def rule(self, places: Index) -> Index:
        return permuted(places, self.size, np.full(1, self.key, np.uint64))


def permuted(places: Index, size: int, keys: NDArray[np.uint64]) -> Index:
    """Where a Feistel network sends each place, with one key for all or one for each.

    It permutes a rectangle that is barely larger than ``size``. The few places that land outside
    go round again.
    """
    height = isqrt(size - 1) + 1
    sides = np.uint64(height), np.uint64(-(-size // height))
    halves = list(np.divmod(places.astype(np.uint64), sides[1]))
    for turn, key in enumerate(mixed(keys + np.arange(_ROUNDS, dtype=np.uint64)[:, None])):
        own = turn % 2
        halves[own] += mixed(halves[1 - own] + key) >> np.uint64(1)
        halves[own] %= sides[own]
    result = halves[0] * sides[1] + halves[1]
    if len(outside := np.flatnonzero(result >= size)):
        result[outside] = permuted(result[outside], size, keys[outside % len(keys)])
    return result.view(np.intp)  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Mixture(Computed):
    """``counts`` rows from each of some datasets of these ``sizes``, which stand end to end.

    Each dataset has one random place in each of as many even stretches as it gives rows. Its rows
    come in order, or if ``is_drawn`` in passes that each have their own.
    """

    sizes: list[int]
    counts: list[int]
    is_drawn: bool
    key: int

    def rule(self, places: Index) -> Index:
        rows, waiting, total = np.empty_like(places), np.arange(len(places)), sum(self.counts)
        for k in np.argsort(self.counts, kind="stable").tolist():
            if not (count := self.counts[k]):
                continue
            key = generator_for("mixture", self.key, k).integers(2**63, dtype=np.uint64)
            exact: Any = places.astype(object)  # The products may need more than 64 bits.
            stretch = ((exact + 1) * count - 1) // total
            start, end = ((s * total // count).astype(np.intp) for s in (stretch, stretch + 1))
            turn = stretch.astype(np.intp)
            chosen = start + mixed(turn.astype(np.uint64) + key).view(np.intp) % (end - start)
            is_own = places == chosen
            rounds, own = np.divmod(turn[is_own], self.sizes[k])
            if self.is_drawn:
                own = permuted(own, self.sizes[k], mixed(rounds.astype(np.uint64) - key))
            rows[waiting[is_own]] = own + sum(self.sizes[:k])
            # The other datasets share the places that are left.
            places, waiting = (places - turn - (places > chosen))[~is_own], waiting[~is_own]
            total -= count
        return rows


RULES = {kind.__name__.lower(): kind for kind in (Cycle, Permutation, Mixture)}


def mixed(words: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64's mixing of each word, in place."""
    words += np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        words ^= words >> np.uint64(shift)
        words *= np.uint64(factor)
    words ^= words >> np.uint64(31)
    return words
