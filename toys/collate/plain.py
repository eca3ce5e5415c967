"""Collators that pad nothing."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils.data import IterableDataset, get_worker_info

from toys.blocks import Block, Dense, Objects, Ragged, Table, table_of
from toys.blocks.infer import NUMBERS, numbers
from toys.collate.base import CollateFn, Collator, check_filled, on_block
from toys.collate.cells import as_dtype, cast, cell_as_array, one_column
from toys.collate.default import stack, stack_table
from toys.core.hints import normalised
from toys.core.pickling import exported_by
from toys.core.randomness import generators_kept
from toys.core.schema import Schema


@exported_by("toys.collate")
@dataclass(frozen=True)
class Stack(Collator):
    """Stacks cells of one shape into a tensor, batch first, also if they are lists.

    :param dtype: of the tensor, as torch's or NumPy's. By default it is that of the cells.

    >>> toys.collate.Stack(torch.float32)([[1, 2], [3, 4]])
    tensor([[1., 2.], [3., 4.]])
    """

    dtype: Any = None

    def __post_init__(self) -> None:
        vars(self)["dtype"] = as_dtype(self.dtype)

    def collate(self, block: Block) -> torch.Tensor:
        block = one_column(block, self)
        is_packed = isinstance(block, Ragged) or (isinstance(block, Dense) and block.holds(NUMBERS))
        return cast(stack(block if is_packed else _as_arrays(list(block))), self.dtype)


def _as_arrays(cells: list[Any]) -> Block:
    # torch would transpose lists, and round a mix of ints and floats to float32.
    array = numbers(cells) if isinstance(cells[0], int | float | list | tuple) else None
    if array is not None:
        return Dense(array)
    return Objects([cell_as_array(cell, k) for k, cell in enumerate(cells)])


@exported_by("toys.collate")
@dataclass(frozen=True)
class List(Collator):
    """Keeps the cells apart, in a list. Arrays among them are copied.

    >>> toys.collate.List()(([1, 2], "text", None))
    [[1, 2], 'text', None]
    """

    def collate(self, block: Block) -> list[Any]:
        return list(block.own_values())


@exported_by("toys.collate")
@dataclass(frozen=True, init=False)
class Tuple(Collator):
    """Collates rows into a tuple, with one collator for each column.

    The columns of dict rows are in the order of the first row's keys.

    :param collators: for each column a function of its cells, or ``None`` for the default.

    >>> from toys.collate import Pad, Stack, Tuple
    >>> Tuple(Pad(), Stack())([([1, 2], 0), ([3], 1)])
    (tensor([[1, 2], [3, 0]]), tensor([0, 1]))
    """

    collators: tuple[CollateFn | None, ...]

    def __init__(self, *collators: CollateFn | None) -> None:
        vars(self)["collators"] = collators
        normalised({"collate_fn": self._given()})

    def _given(self) -> dict[int, CollateFn]:
        return {j: each for j, each in enumerate(self.collators) if each is not None}

    def collate(self, block: Block) -> tuple[Any, ...]:
        check_filled(block)
        table = table_of(block)
        if isinstance(block, Objects) and table.schema.container is dict:
            table = self._in_first_order(table)
        if table.schema.width != len(self.collators):
            raise ValueError(
                f"Tuple has {len(self.collators)} collator(s), but the rows have "
                f"{table.schema.width} column(s). Give one for each, or a mapping "
                "{column: collator} for only some."
            )
        own = {j: on_block(each) for j, each in self._given().items()}
        schema = Schema(tuple, table.schema.names)
        return tuple(stack_table(Table(schema, table.parts, table.length), own))

    def _in_first_order(self, table: Table) -> Table:
        """A stock loader gives only rows, so the order of their keys must be remembered."""
        orders, keys = vars(self).setdefault("_orders", {}), frozenset(table.schema.names)
        if keys not in orders:
            worker, first = get_worker_info(), None
            if worker and not isinstance(worker.dataset, IterableDataset):
                with (
                    generators_kept(),
                    suppress(LookupError, TypeError),
                ):  # Its keys may be no integers.
                    first = worker.dataset[0]  # Each worker begins elsewhere, but all must agree.
            is_alike = isinstance(first, Mapping) and keys == set(first)
            orders[keys] = tuple(first if is_alike else table.schema.names)  # type: ignore[arg-type]
        order = list(map(table.schema.names.index, orders[keys]))
        return Table(table.schema.pick(order), [table.parts[j] for j in order], table.length)

    def __getstate__(self) -> dict[str, Any]:
        return {"collators": self.collators}
