"""Python objects, in a list."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from toys.blocks.base import Block
from toys.core.schema import UNKNOWN, Loose, Schema
from toys.core.selections import Index
from toys.core.trees import copied, nbytes_of


class Objects(Block):
    """Any values. ``loose`` ones batch as a list, even in a batch that holds only numbers."""

    def __init__(self, data: Sequence[Any], loose: Loose = "") -> None:
        self.data, self.loose, self.length = data, loose, len(data)

    @property
    def schema(self) -> Schema:
        return Schema(loose=self.loose) if self.loose else UNKNOWN

    @property
    def nbytes(self) -> int:
        return self.length and self.length * nbytes_of(self.data[0])

    def value(self, i: int) -> Any:
        return self.data[i]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.data)

    def take(self, index: Index) -> Objects:
        data = self.data
        return Objects([data[i] for i in index.tolist()], self.loose)

    def own_values(self) -> Iterable[Any]:
        return map(copied, self)
