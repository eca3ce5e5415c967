"""``bucket=``: measuring rows, and putting those of like length together."""

from collections.abc import Iterator, Mapping
from numbers import Integral
from typing import Any

import numpy as np
import torch

from toys.collate import Pad, Tuple
from toys.collate.by_column import by_position
from toys.core.cursor import Cursor, Leg
from toys.core.errors import reraise
from toys.core.hints import Moved, is_per_row
from toys.core.randomness import generator_for, generators_kept
from toys.core.schema import as_key
from toys.core.selections import Index
from toys.node import Node
from toys.node.scan import all_cells
from toys.ops.codes import values_for
from toys.ops.flow import Choosing, Chunk, Flow, evaluated, in_runs
from toys.ops.inspect import lengths_along, refuse_bare_sequences
from toys.ops.select import cells_at
from toys.ops.subset import take
from toys.samplers import SortedBucketSampler, TokenBudgetSampler

POOL_BATCHES, POOL_ROWS = 100, 4096
"""How much of a stream is sorted at a time: with a batch size, and with a budget alone."""


def measured(node: Node, bucket: Any, collate_fn: Any) -> Index:
    """The length of each row, or a tuple of them for a tuple of columns."""
    if are_lengths(bucket):
        return _counts(values_for(node, bucket, "bucket"))
    keys = bucket if isinstance(bucket, tuple) else [bucket]
    keys = [key.positions()[:1] if isinstance(key, Moved) else [as_key(key)] for key in keys]
    if not all(keys):
        raise ValueError("the hinted bucket column was dropped by select. Pass bucket= yourself.")
    columns = [_of_column(node, key, collate_fn) for (key,) in keys]
    return columns[0] if len(columns) == 1 else np.stack(columns, axis=1)


def are_lengths(bucket: Any) -> bool:
    return is_per_row(bucket) and not isinstance(bucket, tuple)


def _of_column(node: Node, key: Any, collate_fn: Any) -> Index:
    refuse_bare_sequences(node)
    cells = cells_at(node, key)
    with generators_kept():
        first = cells.row(0) if cells.length and not cells.schema.shape else None
    if isinstance(first, Integral) or (isinstance(first, torch.Tensor) and not first.ndim):
        return _counts(cells)
    return lengths_along(node, key, _padded_axis(collate_fn, node, key))


def _counts(cells: Node) -> Index:
    counts = all_cells(cells, "lengths")
    if len(counts) and (counts.dtype.kind not in "iu" or counts.ndim > 2 or counts.min() < 0):
        raise ValueError(
            f"known lengths must be integers from 0 up, one for each row, not {counts.dtype.name} "
            f"of shape {counts.shape}. Convert them, or name the column of the sequences."
        )
    return counts.astype(np.intp)


def _padded_axis(collate_fn: Any, node: Node, key: Any) -> int:
    """The axis along which a column's cells are padded: the first, if there are several."""
    if isinstance(collate_fn, Tuple):
        collate_fn = dict(enumerate(collate_fn.collators))
    pads = collate_fn.values() if isinstance(collate_fn, Mapping) else [collate_fn]
    if not any(isinstance(each, Pad) and each.axis for each in pads):
        return 0
    if isinstance(collate_fn, Mapping):
        collate_fn = by_position(collate_fn, node.describe()).get(node.describe().position(key))
    return int(np.ravel(collate_fn.axis)[0]) if isinstance(collate_fn, Pad) else 0


def bucketed(
    lengths: Index, size: int | None, max_tokens: int | None, rng: np.random.Generator | None
) -> tuple[Index, Index]:
    """The places of the rows, batch after batch, and the boundaries of the batches."""
    if max_tokens is None:
        return SortedBucketSampler(lengths, size or 1).arrange(rng)
    places, offsets = TokenBudgetSampler(lengths, max_tokens).arrange(rng)
    if size is not None:
        counts = -(-np.diff(offsets) // size)
        turns = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
        offsets = np.append(np.repeat(offsets[:-1], counts) + turns * size, len(places))
    return places, offsets


class Bucketed(Choosing):
    """A stream's rows, sorted by length a pool at a time. Each chunk is one batch."""

    def __init__(self, source: Flow, bucket: Any, collate_fn: Any, leg: Leg) -> None:
        if are_lengths(bucket):
            raise ValueError("a stream's rows have no numbers. Give its lengths as a column.")
        super().__init__(source.label, source.head(), source)
        self.source, self.bucket, self.collate_fn, self.leg = source, bucket, collate_fn, leg

    def produce(self, cursor: Cursor) -> Iterator[Chunk]:
        size = POOL_BATCHES * self.leg.batch_size if self.leg.batch_size else POOL_ROWS
        for chunk, rows in in_runs(evaluated(self.source, cursor), size, cursor):
            for start in rows[::size]:
                pool = take(chunk.node, range(start, min(start + size, rows.stop)))
                pool, mark = pool.replace(first_schema=self.first_schema), chunk.position_of(start)
                rng = generator_for("buckets", cursor.reading, mark) if self.is_shuffled else None
                try:
                    lengths = measured(pool, self.bucket, self.collate_fn)
                    places, ends = bucketed(lengths, self.leg.batch_size, self.leg.max_tokens, rng)
                except Exception as error:
                    reraise(error, chunk.place_of(start))
                for a, b in zip(ends.tolist(), ends[1:].tolist(), strict=False):
                    yield Chunk(take(pool, places[a:b]), "after sorting by length", mark, a)
