"""Reading each row once and in order, whatever the dataset hints."""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import Any, NamedTuple

from toys.blocks import Block, Dense, Sparse, Zipped, table_of
from toys.blocks.export import to_numpy
from toys.collate.base import Collator
from toys.collate.by_column import as_collator
from toys.core.align import Described
from toys.core.checks import at_least
from toys.core.hints import Hints, resolve
from toys.core.progress import progress
from toys.core.schema import Schema
from toys.core.selections import as_index, as_slice
from toys.estimators.data import columns_of, stacking_lists, unsplit
from toys.estimators.ranks import own_rows
from toys.estimators.streaming import Data, head
from toys.estimators.weights import Weights, check_row_order, read_weights
from toys.loader.batches import batches
from toys.loader.reading import batch_reader
from toys.node import Node
from toys.ops.subset import take
from toys.view import View

CHUNK_BYTES, FIRST_ROWS = 2**24, 256

REORDERING = frozenset(
    "shuffle sampler batch_sampler drop_last bucket max_tokens shard in_order".split()
    + "weights balance transform skip_errors".split()
)


WHOLE = {"batch_size": sys.maxsize}
"""The arguments that give one chunk."""


class ArrayChunk(NamedTuple):
    """Consecutive rows. Features that came from one array stay stacked in ``features[0]``."""

    rows: range
    features: list[Any]
    target: Any
    schema: Schema
    weights: Any = None


def chunks(
    data: Data,
    arguments: Hints,
    *,
    supervised: bool,
    raw: bool,
    sparse: bool = False,
    shard: bool = False,
    weights: Weights = None,
) -> Iterator[ArrayChunk]:
    """Read a dataset, or with ``shard`` this rank's share of it.

    ``arguments`` are a loader's. Columns come as it would collate them or, if ``raw`` and nothing
    says how to collate, as NumPy arrays that may share the source's memory. With ``sparse``, sparse
    columns come as they are. Without a ``batch_size``, chunks are sized by their bytes.
    """
    hints = {name: value for name, value in head(data).hints.items() if name not in REORDERING}
    # To a loader, batch_size=None means no batches, and so no collation.
    arguments, hinted_size = dict(arguments), hints.pop("batch_size", None)
    if (size := arguments.pop("batch_size", hinted_size)) is not None:
        size = at_least(1, size, "batch_size")
    loader = {k: v for k, v in resolve(hints, arguments, data).items() if v is not None}
    read = partial(_chunks, size=size, supervised=supervised, raw=raw, sparse=sparse)
    if weights is not None:
        check_row_order(loader)
    if isinstance(data, View):
        rows = own_rows(len(data)) if shard else range(len(data))
        yield from _weighed(read(head(data), rows, loader), weights) if rows else ()
        return
    start = 0
    for piece, cells in data.weighted_pieces(size, shard, weights):
        own = read(piece, range(piece.length), {"collate_fn": loader.get("collate_fn")})
        for chunk in _weighed(own, None if cells is None else read_weights(cells, start)):
            yield chunk._replace(rows=range(start, start + len(chunk.rows)))
            start += len(chunk.rows)


def _weighed(read: Iterator[ArrayChunk], weights: Weights) -> Iterator[ArrayChunk]:
    if weights is None:
        return read
    return (chunk._replace(weights=weights[as_slice(chunk.rows)]) for chunk in read)


def _chunks(
    source: Node,
    rows: range,
    loader: dict[str, Any],
    size: int | None,
    supervised: bool,
    raw: bool,
    sparse: bool,
) -> Iterator[ArrayChunk]:
    schema, node = source.describe(), unsplit(source, loader, supervised=supervised)
    collate_fn = loader.pop("collate_fn", None)
    if raw and not collate_fn:
        collate_fn = _Arrays(node, sparse)
        if not (node.runs_code and (loader.get("num_workers") or loader.get("threads"))):
            loader = {name: loader[name] for name in loader.keys() & {"seed"}}
    else:
        collate_fn = stacking_lists(collate_fn, node)
    if loader:
        loader |= {"batch_size": min(size or FIRST_ROWS, len(rows)), "collate_fn": collate_fn}
        pieces = _loaded(node, rows, loader)
    else:
        pieces = _gathered(node, rows, size, as_collator(collate_fn, node))
    with progress("reading", len(rows)) as advance:
        for piece, batch in pieces:
            columns = (
                batch if isinstance(collate_fn, _Arrays) else columns_of(batch, node.describe())
            )
            target = columns.pop() if supervised else None
            yield ArrayChunk(piece, columns, target, schema)
            advance(len(piece))


@dataclass
class _Arrays(Collator):
    """Gives an array for each column. With ``sparse``, a sparse matrix stays whole and sparse."""

    source: Described
    sparse: bool

    def collate(self, block: Block) -> list[Any]:
        if self.sparse and isinstance(block, Sparse):
            return [block.matrix]
        if self.sparse and isinstance(block, Zipped) and Sparse in map(type, block.parts):
            pairs = zip(block.sources, block.parts, strict=True)
            return [each for source, part in pairs for each in _Arrays(source, True).collate(part)]
        return [
            column.matrix if self.sparse and isinstance(column, Sparse) else to_numpy(column)
            for column in table_of(block, self.source).parts
        ]


def _loaded(node: Node, rows: range, loader: Mapping[str, Any]) -> Iterator[tuple[range, Any]]:
    size = loader["batch_size"]
    for k, batch in enumerate(batches(View(take(node, rows).replace(hints={})), **loader)):
        yield rows[k * size : (k + 1) * size], batch


def _gathered(
    node: Node, rows: range, size: int | None, collate_fn: Any
) -> Iterator[tuple[range, Any]]:
    is_raw, read = isinstance(collate_fn, _Arrays), batch_reader(node, collate_fn)
    # Where all columns are arrays, slices of them serve, and nothing is copied.
    blocks = (node.column(j).in_memory() for j in range(node.schema.width if is_raw else 0))
    arrays: list[Any] = list(takewhile(lambda b: isinstance(b, Dense) and b.schema.known, blocks))
    can_slice = 0 < len(arrays) == node.schema.width
    count = size or (
        _rows_in_chunk([to_numpy(a.like(a.data[:1])) for a in arrays], 1)
        if can_slice
        else FIRST_ROWS
    )
    while rows:
        piece, rows = rows[:count], rows[count:]
        if can_slice:
            batch = [to_numpy(array.like(array.data[as_slice(piece)])) for array in arrays]
        else:
            batch = read(as_index(piece))
            if is_raw and not size:
                count = _rows_in_chunk(batch, len(piece))
        yield piece, batch


def _rows_in_chunk(arrays: list[Any], rows: int) -> int:
    # Every number may become a float64, and objects are of unknown size. A sparse matrix gives as
    # its size the numbers that it holds.
    sizes = [a.size * (4096 if a.dtype == object else 8) for a in arrays]
    return max(1, int(CHUNK_BYTES / max(sum(sizes) / rows, 8)))
