"""Gathering many batches in one read, from data that cannot change in the meantime."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby, islice, pairwise, repeat, starmap
from typing import Any

import numpy as np
import torch

from toys.collate.default import Default, torch_is_overridden
from toys.core.schema import Schema
from toys.core.selections import Index, offsets_of
from toys.core.trees import nbytes_of
from toys.loader.threads import Defer
from toys.node import Node

BULK_BYTES = 2**22
"""About how much one read gathers. A batch that is kept holds on to that much."""

_NEVER_STACKED = {str, bytes, np.datetime64, np.timedelta64}


def suits_bulk(node: Node, collate_fn: Any) -> bool:
    """Whether nobody could tell that a batch was gathered before its turn."""
    is_plain = type(collate_fn) is Default and not (node.runs_code or torch_is_overridden())
    leaves = (each for each in node.walk() if not each.children)
    return is_plain and all(leaf.is_fixed for leaf in leaves)


class Bulk:
    """Reads ever more batches at a time, until they fill :data:`BULK_BYTES`."""

    def __init__(self, node: Node, read: Callable[[Index], Any]) -> None:
        self.schema, self.read, self.count = node.schema, read, 1
        self.has_columns = node.schema.container in (tuple, dict)
        columns = map(node.column, range(node.schema.width)) if self.has_columns else [node]
        self.cells = [column.schema for column in columns]
        self.can_cut = bool(self.cells)
        # One read must not need more chunks than a process may hold.
        shares = [each.chunks.memory // 32 for each in node.walk() if each.chunks]
        self.most = min([BULK_BYTES, *shares])

    def batches(self, start: Callable[[Defer], Iterator[Index]]) -> Iterator[Any]:
        """The batch of each job. As ever, one that fails does not end the pass."""
        return map(self._finished, chain.from_iterable(self._groups(start)))

    def _finished(self, item: Any) -> Any:
        return self.read(item) if type(item) is np.ndarray else item

    def _groups(self, start: Callable[[Defer], Iterator[Index]]) -> Iterator[Iterable[Any]]:
        queue: list[Any] = []
        jobs = start(queue.append)
        while queue.extend(islice(jobs, self.count)) or queue:  # type: ignore[func-returns-value]
            for are_effects, run in groupby(queue, callable):
                if not are_effects:
                    yield self._together(list(run))
                for effect in run if are_effects else ():
                    effect()
            queue.clear()

    def _together(self, jobs: list[Index]) -> Iterable[Any]:
        """Their batches, or the jobs themselves if each must find its own form or error."""
        if not self.can_cut:
            return jobs
        try:
            whole = self.read(np.concatenate(jobs))
        except Exception:
            self.can_cut = False
            return jobs
        columns = self.schema.cells(whole) if self.has_columns else [whole]
        self.can_cut = all(map(_can_cut, columns, self.cells))
        if not self.can_cut:
            return jobs
        nbytes = 16 * nbytes_of([column[::16] for column in columns])
        self.count = max(min(4 * len(jobs), len(jobs) * self.most // (nbytes + 1)), 1)
        spans = list(starmap(slice, pairwise(offsets_of(list(map(len, jobs))).tolist())))
        parts = [_cut(column, spans) for column in columns]
        if not self.has_columns:
            return parts[0]
        rows = zip(*parts, strict=True)
        is_dict = self.schema.container is dict
        return map(dict, map(zip, repeat(self.schema.names), rows)) if is_dict else map(list, rows)


def _can_cut(column: Any, cells: Schema) -> bool:
    """Whether any few of these cells would have been collated in the same way."""
    if type(column) is torch.Tensor:
        return cells.meaning.dtype is not None
    is_listed = type(column) in (list, tuple)
    return is_listed and bool(cells.loose or set(map(type, column)) <= _NEVER_STACKED)


def _cut(column: Any, spans: list[slice]) -> Iterator[Any]:
    if type(column) is torch.Tensor:  # A slice of a tensor would save and send all its memory.
        return map(torch.from_numpy, map(column.numpy().__getitem__, spans))
    return map(column.__getitem__, spans)
