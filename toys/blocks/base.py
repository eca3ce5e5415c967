"""What the forms of block share."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, Self

from toys.core.schema import UNKNOWN, Schema
from toys.core.selections import Index

Cells = Literal["numpy", "torch", "python"]
"""Whose type packed numbers have when they are read."""


class Block:
    """Values in memory: some rows, or some cells of one column."""

    length: int
    parts: Sequence[Block] = ()
    """The blocks that this one is made of."""
    rows: Index
    """On a block that a read gave back, the number of each row."""

    @property
    def schema(self) -> Schema:
        return UNKNOWN

    @property
    def nbytes(self) -> int:
        """Roughly the memory that the values take."""
        return sum(part.nbytes for part in self.parts)

    def value(self, i: int) -> Any:
        """One value. It may share memory with the block."""
        raise NotImplementedError

    def __iter__(self) -> Iterator[Any]:
        return map(self.value, range(self.length))

    def take(self, index: Index) -> Block:
        """Chosen values, in a block that can be changed without harm to this one."""
        raise NotImplementedError

    def own_values(self) -> Iterable[Any]:
        """The values of a block that was taken, such that changing them changes no source."""
        return self

    def as_arrays(self) -> Block:
        """The same values, for code that treats packed lists of numbers as arrays."""
        return self

    @classmethod
    def join(cls, blocks: Sequence[Self]) -> Block | None:
        """Put blocks of this form end to end, or give None if they are too unlike."""
        return None
