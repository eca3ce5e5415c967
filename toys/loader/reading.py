"""The one route from row numbers to a batch. Threads and workers only run it elsewhere."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from toys.blocks import Block
from toys.collate.base import CollateFn, Collator, on_block
from toys.collate.by_column import ByColumn
from toys.collate.default import AS_TORCH, Default, stack_column, torch_is_overridden
from toys.core.errors import reraise_in_batch
from toys.core.portable import portable
from toys.core.randomness import generator_for
from toys.core.request import Request
from toys.core.schema import Schema
from toys.core.selections import Index, as_natural_numbers, within
from toys.node import Node, Reader
from toys.sources.foreign import all_rows, each_row


def batch_reader(node: Node, collate_fn: CollateFn) -> Callable[..., Any]:
    """Compile a function from row numbers, and perhaps their generators, to the batch."""
    reader, collate = node.reader(), on_block(collate_fn)

    def batch(rows: Index, generators: Any = None) -> Any:
        block = reader(Request(rows, generators))
        try:
            return collate(block)
        except Exception as error:
            reraise_in_batch(error, block.rows)

    own = _own_collators(collate_fn)
    if own is None or node.runs_code or torch_is_overridden():
        return batch
    if reader.columns and node.schema.container in (tuple, dict):
        return _column_by_column(reader, node.schema, own, collate_fn == AS_TORCH, batch)
    return batch if own else reader.stack or batch


def _own_collators(collate_fn: CollateFn) -> Mapping[int, Any] | None:
    """Each column's own collator, unless some code of the user's collates."""
    if type(collate_fn) is not ByColumn:
        return {} if type(collate_fn) is Default else None
    is_ours = all(isinstance(each, Collator) for each in collate_fn.collators.values())
    return collate_fn.known if is_ours else None


def _column_by_column(
    reader: Reader,
    schema: Schema,
    own: Mapping[int, Any],
    as_torch: bool,
    batch: Callable[[Index], Any],
) -> Callable[[Index], Any]:
    """``batch``, with the choice of how to collate each column taken beforehand."""
    default = partial(
        stack_column, strings=list if schema.container is dict else tuple, as_torch=as_torch
    )
    steps = [
        (j not in own and column.stack) or partial(_collated, own.get(j, default), column)
        for j, column in enumerate(reader.columns)
    ]
    named, move = list(zip(schema.names, steps, strict=True)), reader.move
    is_dict, is_pair = schema.container is dict, len(steps) == 2

    def quicker(asked: Index) -> Any:
        rows = move(asked) if move else asked
        try:
            if is_dict:
                return {name: step(rows) for name, step in named}
            # For features and a target, skipping the comprehension saves 5% at batch 64.
            return [steps[0](rows), steps[1](rows)] if is_pair else [step(rows) for step in steps]
        except Exception:  # No code of the user's ran, so reading again is harmless.
            pass
        return batch(asked)  # Its error names the row and the column.

    return quicker


def _collated(collate: Callable[[Block], Any], column: Reader, rows: Index) -> Any:
    return collate(column(Request(rows)))


def as_positions(keys: Any, length: int) -> Index | None:
    """A sampler's keys as an index, or None unless they are all integers."""
    if (index := as_natural_numbers(keys)) is not None and index.item(index.argmax()) < length:
        return index.view(np.intp)
    try:
        integers = np.asarray(keys)
    except (ValueError, TypeError):
        return None
    return within(integers, length) if integers.ndim == 1 and integers.dtype.kind in "iu" else None


class Ticket(int):
    """A row number that carries the key of its augmentation through any sampler or worker."""

    key: tuple[int, ...]

    @classmethod
    def of(cls, row: int, *key: int) -> "Ticket":
        ticket = cls(row)
        ticket.key = key
        return ticket


class Batches:
    """Reads the batches of one epoch. Without a ``node``, it reads the dataset as torch would."""

    def __init__(self, dataset: Any, node: Node | None, collate_fn: CollateFn) -> None:
        self.dataset, self.node, self.collate_fn = dataset, node, collate_fn
        self.label = type(dataset).__name__
        self.compiled = batch_reader(node, collate_fn) if node else None

    def __reduce__(self) -> Any:
        return Batches, (self.dataset, self.node, portable(self.collate_fn))

    def of_rows(self, rows: Index) -> Any:
        return self.compiled(rows) if self.compiled else self.of_keys(rows.tolist())

    def of_keys(self, keys: Any) -> Any:
        """The batch for whatever a batch sampler yielded."""
        rows = as_positions(keys, self.node.length) if self.node else None
        if self.node and self.compiled and rows is not None and len(rows):
            if self.node.augmented and type(keys) is list and type(keys[0]) is Ticket:
                return self.compiled(rows, [generator_for("augment", *each.key) for each in keys])
            return self.compiled(rows)
        if getattr(self.dataset, "__getitems__", None):
            return self._collated(all_rows(self.dataset, keys, self.label), keys)
        keys = list(keys)
        return self._collated(list(each_row(self.dataset, keys, self.label)), keys)

    def of_key(self, key: Any) -> Any:
        """What a loader with ``batch_size=None`` yields."""
        return self._collated(next(each_row(self.dataset, [key], self.label)), [key])

    def _collated(self, rows: Any, keys: Any) -> Any:
        try:
            return self.collate_fn(rows)
        except Exception as error:
            reraise_in_batch(error, keys)
