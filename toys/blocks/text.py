"""Strings or bytes, in one buffer."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise
from typing import Any, Self

import numpy as np

from toys.blocks.base import Block
from toys.blocks.objects import Objects
from toys.core.schema import SCALAR, Schema
from toys.core.selections import Index, offsets_of


class Text(Block):
    """Cell ``i`` is the bytes from ``offsets[i]`` to ``offsets[i + 1]``, counted from ``start``.

    Strings are held as UTF-8. Reading one touches no reference count, so a forked worker copies no
    page of the source.
    """

    def __init__(self, buffer: Any, offsets: Index, *, binary: bool, start: int = 0) -> None:
        self.buffer, self.offsets, self.binary, self.start = buffer, offsets, binary, start
        self.length = len(offsets) - 1

    @classmethod
    def packed(cls, cells: Sequence[Any], *, binary: bool) -> Self:
        pieces = cells if binary else [cell.encode("utf-8", "surrogatepass") for cell in cells]
        sizes = np.fromiter(map(len, pieces), np.intp, len(pieces))
        return cls(b"".join(pieces), offsets_of(sizes), binary=binary)

    @property
    def schema(self) -> Schema:
        return SCALAR

    @property
    def nbytes(self) -> int:
        return len(self.buffer)

    def value(self, i: int) -> Any:
        at = self.start
        return self._cells([(at + self.offsets.item(i), at + self.offsets.item(i + 1))])[0]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._cells(pairwise((self.offsets + self.start).tolist())))

    def take(self, index: Index) -> Objects:
        starts, ends = self.offsets[index], self.offsets[1:][index]
        if self.start:
            starts, ends = starts + self.start, ends + self.start
        return Objects(self._cells(zip(starts.tolist(), ends.tolist(), strict=True)))

    def _cells(self, spans: Iterable[tuple[int, int]]) -> list[Any]:
        buffer = self.buffer
        if self.binary:
            return [buffer[a:b] for a, b in spans]
        return [buffer[a:b].decode("utf-8", "surrogatepass") for a, b in spans]


class TokenLists(Sequence[Any]):
    """Lists or tuples of strings, each held as one string in which ``end`` follows every token."""

    def __init__(self, text: Text, end: str, container: type) -> None:
        self.buffer, self.offsets, self.end = text.buffer, text.offsets, end
        self.container = container

    @classmethod
    def packed(cls, cells: Sequence[Any]) -> Self | None:
        """None unless all are lists, or all tuples, of nothing but strings."""
        containers = set(map(type, cells))
        if containers not in ({list}, {tuple}):
            return None
        if set(map(type, chain.from_iterable(cells))) != {str}:
            return None
        for end in map(chr, range(32)):
            text = Text.packed([end.join([*cell, ""]) for cell in cells], binary=False)
            if text.buffer.count(ord(end)) == sum(map(len, cells)):  # No token holds one.
                return cls(text, end, *containers)
        return None

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, i: Any) -> Any:
        data = self.buffer[self.offsets.item(i) : self.offsets.item(i + 1)]
        tokens = data.decode("utf-8", "surrogatepass").split(self.end)
        tokens.pop()
        return tokens if self.container is list else tuple(tokens)
