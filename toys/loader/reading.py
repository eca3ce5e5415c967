"""The one route from row numbers to a batch. Threads and workers only run it elsewhere."""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import islice, repeat
from typing import Any, NamedTuple

import numpy as np

from toys.blocks import Block
from toys.collate.base import CollateFn, Collator, on_block
from toys.collate.by_column import ByColumn, is_users
from toys.collate.default import AS_TORCH, Default, stack_column, torch_is_overridden
from toys.core.errors import reraise_in_batch
from toys.core.generators import GLOBALS
from toys.core.portable import portable
from toys.core.randomness import generator_for
from toys.core.request import Request
from toys.core.schema import Schema
from toys.core.selections import Index, as_natural_numbers, within
from toys.loader.skipping import Salvaged
from toys.node import Node, Reader
from toys.sources.foreign import all_rows, rows_at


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
    except ValueError, TypeError:
        return None
    return within(integers, length) if integers.ndim == 1 and integers.dtype.kind in "iu" else None


class Ticket(int):
    """A row number that carries its key through any sampler or worker: see :class:`Keyed`."""

    key: tuple[Any, ...]
    seeds_code: bool


class Keyed(NamedTuple):
    """The rows of a batch, and what its random numbers come from."""

    rows: Index
    key: tuple[Any, ...]
    """The seed, the epoch, and the place of the first row in that epoch."""
    seeds_code: bool

    def keys(self) -> list[tuple[Any, ...]]:
        *run, first = self.key
        return [(*run, first + k) for k in range(len(self.rows))]

    def tolist(self) -> list[Ticket]:
        tickets = list(map(Ticket, self.rows.tolist()))
        for ticket, key in zip(tickets, self.keys(), strict=True):
            ticket.key, ticket.seeds_code = key, self.seeds_code
        return tickets


def may_draw(node: Node | None, collate_fn: Any) -> bool:
    """Whether making a batch calls any code of the user's."""
    return node is None or node.may_draw or is_users(collate_fn)


class Skip(NamedTuple):
    """How a loader does without rows that cannot be read."""

    most: int
    keeps_steps: bool
    """Whether a batch with no row left gets a stand-in, so that all ranks take equal steps."""


class Batches:
    """Reads the batches of one epoch. Without a ``node``, it reads the dataset as torch would."""

    def __init__(
        self, dataset: Any, node: Node | None, collate_fn: CollateFn, skip: Skip | None = None
    ) -> None:
        self.dataset, self.node, self.collate_fn, self.skip = dataset, node, collate_fn, skip
        self.label = type(dataset).__name__
        self.compiled = batch_reader(node, collate_fn) if node else None

    def __reduce__(self) -> Any:
        return Batches, (self.dataset, self.node, portable(self.collate_fn), self.skip)

    def of_rows(self, rows: Index) -> Any:
        return self._read(rows if self.compiled else rows.tolist(), None)

    def of_job(self, job: Keyed, *, seeding: bool = True) -> Any:
        rows = job.rows if self.compiled else job.rows.tolist()
        places = job.keys() if self.node and self.node.takes_generators else None
        return GLOBALS.run(
            job.key if seeding and job.seeds_code else None, self._read, rows, places
        )

    def of_keys(self, keys: Any) -> Any:
        """The batch for whatever a batch sampler yielded."""
        if type(keys) is not list or not keys or type(first := keys[0]) is not Ticket:
            return self._read(self._as_rows(keys), None)
        places = [each.key for each in keys] if self.node and self.node.takes_generators else None
        key = first.key if first.seeds_code else None
        return GLOBALS.run(key, self._read, self._as_rows(list(map(int, keys))), places)

    def of_key(self, key: Any) -> Any:
        """What a loader with ``batch_size=None`` yields."""
        try:
            row = next(rows_at(self.dataset, [key], self.label))
        except Exception as error:
            if self.skip:
                return Salvaged([], {key: error})
            raise
        return self._collated(row, [key])

    def _as_rows(self, keys: Any) -> Any:
        rows = as_positions(keys, self.node.length) if self.node else None
        return keys if rows is None else rows

    def _read(self, keys: Any, places: Any) -> Any:
        try:
            return self._batch(keys, places)
        except Exception:
            if not self.skip:
                raise
        return self._salvaged(keys, places, self.skip)

    def _batch(self, keys: Any, places: Any) -> Any:
        """``places`` are the keys of the rows' own generators, if they take any."""
        if self.compiled and type(keys) is np.ndarray and keys.dtype == np.intp and len(keys):
            if places is None:
                return self.compiled(keys)
            return self.compiled(keys, [generator_for("augment", *place) for place in places])
        if getattr(self.dataset, "__getitems__", None):
            return self._collated(all_rows(self.dataset, keys, self.label), keys)
        keys = list(keys)
        return self._collated(list(rows_at(self.dataset, keys, self.label)), keys)

    def _salvaged(self, keys: Any, places: Any, skip: Skip) -> Salvaged:
        """The batch without the rows that fail by themselves. If none does, it is tried again."""
        alone, errors = Batches(self.dataset, self.node, list), {}

        def is_sound(key: Any, place: Any) -> bool:
            try:
                alone._batch(alone._as_rows([key]), place and [place])
            except Exception as error:
                errors[key] = error
            return key not in errors

        keys = keys.tolist() if isinstance(keys, np.ndarray) else list(keys)
        pairs = zip(keys, places or repeat(None), strict=False)
        kept = [pair for pair in pairs if is_sound(*pair)]
        if not kept and skip.keeps_steps:
            others = [(keys[0] + 1 + k) % len(self.dataset) for k in range(skip.most)]
            place = places and places[0]
            kept = list(islice(((key, place) for key in others if is_sound(key, place)), 1))
        rows, own = [key for key, _ in kept], places and [place for _, place in kept]
        return Salvaged([self._batch(self._as_rows(rows), own)] if kept else [], errors)

    def _collated(self, rows: Any, keys: Any) -> Any:
        try:
            return self.collate_fn(rows)
        except Exception as error:
            reraise_in_batch(error, keys)
