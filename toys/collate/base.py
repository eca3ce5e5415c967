"""What toys' own collators share."""

from collections.abc import Callable, Iterator, Mapping, MutableSequence, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch

from toys.blocks import Block, Objects
from toys.blocks.export import of_class
from toys.core.portable import portable
from toys.core.schema import is_tv_tensor

CollateFn = Callable[[Any], Any]


class Collator:
    """A ``collate_fn`` that can also work on a block, without making its rows."""

    def collate(self, block: Block) -> Any:
        raise NotImplementedError

    def __call__(self, cells: Sequence[Any]) -> Any:
        """Make one batch.

        :param cells: the rows of the batch, or their cells in one column.
        """
        if type(cells) is Unread and "rows" not in vars(cells):
            return cells.load(self)
        return self.collate(Objects(cells))


@dataclass
class OfRows(Collator):
    """A function of the user's. As a collator, it runs under the seed of the rows."""

    function: CollateFn

    def __getstate__(self) -> dict[str, Any]:
        return {"function": portable(self.function)}

    def collate(self, block: Block) -> Any:
        return self.function(_rows(block))

    def __call__(self, cells: Sequence[Any]) -> Any:
        return super().__call__(cells) if type(cells) is Unread else self.function(cells)


@dataclass
class Then(Collator):
    """A ``collate_fn``, and after it the ``transform`` that was given to ``batches``."""

    collate_fn: CollateFn
    transform: Callable[[Any], Any]

    def __getstate__(self) -> dict[str, Any]:
        return portable(vars(self))  # type: ignore[no-any-return]

    def collate(self, block: Block) -> Any:
        batch = on_block(self.collate_fn)(block)
        return self.transform(_marked(batch, block.value(0)))

    def __call__(self, cells: Sequence[Any]) -> Any:
        if type(cells) is Unread:
            return super().__call__(cells)
        batch = self.collate_fn(cells)
        return self.transform(_marked(batch, cells[0]) if type(cells) is list else batch)


def _marked(batch: Any, row: Any) -> Any:
    """A batch whose masks and boxes are known as such again, or a transform would pass them by."""
    if type(batch) is torch.Tensor and is_tv_tensor(type(row)):
        return of_class(batch, row)
    if type(batch) is dict and isinstance(row, Mapping):
        return {name: _marked(cell, row.get(name)) for name, cell in batch.items()}
    if type(batch) is list and isinstance(row, tuple | list):
        return list(map(_marked, batch, row)) if len(batch) == len(row) else batch
    if type(batch) is tuple and batch and is_tv_tensor(type(row)):  # With its lengths or its mask.
        return _marked(batch[0], row), *batch[1:]
    return batch


def on_block(collate_fn: CollateFn) -> Callable[[Block], Any]:
    """A ``collate_fn`` as a function of a block. One of the user's gets a real list."""
    if isinstance(collate_fn, Collator):
        return collate_fn.collate
    return lambda block: collate_fn(_rows(block))


def _rows(block: Block) -> list[Any]:
    return list(block.schema.showing_names(block))


def check_filled(block: Block) -> None:
    if not block.length:
        raise ValueError("cannot collate an empty batch. Check the batch sampler.")


class Unread(MutableSequence[Any]):
    """Rows that a stock loader has asked for, and is about to hand to its ``collate_fn``.

    A toys collator calls ``load`` with itself, which gathers. For anyone else this turns into the
    list of rows. It is no list subclass, because C code would see one that is unfilled as empty.
    """

    def __init__(self, load: Callable[[CollateFn], Any]) -> None:
        self.load = load

    @cached_property
    def rows(self) -> list[Any]:
        return self.load(list)  # type: ignore[no-any-return]

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.rows)

    def __getitem__(self, i: Any) -> Any:
        return self.rows[i]

    def __setitem__(self, i: Any, row: Any) -> None:
        self.rows[i] = row

    def __delitem__(self, i: Any) -> None:
        del self.rows[i]

    def insert(self, index: int, value: Any) -> None:
        self.rows.insert(index, value)

    def sort(self, **options: Any) -> None:
        self.rows.sort(**options)

    def __reduce__(self) -> Any:
        return list, (self.rows,)
