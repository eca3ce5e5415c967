"""``pack``: several sequences in each row."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
import torch

from toys.blocks import Block, Objects, Ragged, join, table_of
from toys.blocks.base import Cells
from toys.blocks.infer import of_runs
from toys.collate.cells import numeric_cells
from toys.core.checks import at_least
from toys.core.chunking import Chunking
from toys.core.cursor import Cursor
from toys.core.errors import BatchError, reraise
from toys.core.hints import after_row_change, without_row_collator
from toys.core.limits import check_listable
from toys.core.origins import Origin
from toys.core.randomness import generators_kept
from toys.core.request import Request
from toys.core.schema import Schema, record
from toys.core.selections import Index, offsets_of, runs
from toys.node import Columns, Deferred, InMemory, Node, Reader, derived, read, scan
from toys.node.base import cached_if_found, oversized
from toys.node.reader import deferred_in
from toys.ops.bins import Bins, best_fit, best_fit_within, cut_evenly
from toys.ops.flow import Chunk, Flow, evaluated, flow_of
from toys.ops.inspect import AS_ONE_COLUMN, lengths_in, lengths_of_cells
from toys.ops.select import cells_at
from toys.ops.subset import take
from toys.sources import adapt

POOL_ROWS = 256
"""A stream is packed once there are items for so many rows."""


def pack(ds: Any, size: int, *, cut: bool = False) -> Node:
    """Rows of at most ``size`` items, each joined from the sequences of several rows.

    A column ``position_ids`` is added, which starts from 0 at each sequence. No item is copied
    until it is read. The lengths are measured at once, so ``cache`` a tokeniser's results first.

    :param ds: a dataset or a stream whose columns are all sequences, equally long within a row.
    :param size: the most items in a row. A longer sequence is divided, and loses nothing.
    :param cut: whether to lay the sequences end to end, and cut rows of exactly ``size``. Otherwise
        each goes whole, longest first, into the fullest row that has room.

    >>> toys.pack(toys.columns(ids=[[1, 2], [3, 4, 5], [6]]), 4)[1]
    {'ids': array([3, 4, 5, 6]), 'position_ids': array([0, 1, 2, 0])}
    """
    size = at_least(1, size, "size")
    if flow := flow_of(ds):
        return Packing(flow, size, cut)  # type: ignore[return-value]
    source = adapt(ds)
    check_listable(source.length, "pack")
    with generators_kept():
        schema, lengths = source.describe(), _lengths(source)
    check_listable(int(lengths.sum()) // size, "pack")
    if cut or not (chunking := oversized(source)):
        bins = (cut_evenly if cut else best_fit)(lengths, size)
    else:  # A row's sequences must not lie in many chunks.
        bins = best_fit_within(chunking.chunks_of(np.arange(source.length)), lengths, size)
    columns = [cells_at(source, j) for j in range(schema.width)]
    node = _packed(schema, columns, lengths, bins, _origin(source, bins, lengths))
    return derived(f"pack({size})", node, _hints(source), source)


def _hints(source: Node) -> Any:
    return without_row_collator(after_row_change(source.hints, "pack"), "pack")


def _origin(source: Node, bins: Bins, lengths: Index) -> Origin:
    is_whole = len(bins.owners) == np.count_nonzero(lengths)
    pieces = take(source, bins.owners, distinct=is_whole).origin()
    return {"type": "pack", "rows": bins.offsets, "distinct": True, "parts": [pieces]}


def _lengths(source: Node) -> Index:
    """The length of each row's sequences."""
    schema, every = source.describe(), range(source.describe().width)
    if not source.length:
        return np.empty(0, np.intp)
    for j, cells in enumerate(table_of(read(source, range(1)), source).parts):
        _check_sequence(cells, schema, j)
    if source.runs_code or not source.schema.known:  # One pass serves all the columns.
        tables = ((table_of(block, source), block.rows) for block in scan(source, "pack"))
        found = np.hstack([[lengths_in(t.parts[j], rows, j) for j in every] for t, rows in tables])
    else:
        found = np.array([lengths_of_cells(source.column(j), j) for j in every])
    for j, row in np.argwhere(found != found[0])[:1].tolist():
        raise ValueError(
            f"pack needs sequences that are equally long within a row, but row {row} has "
            f"{found[0, row]} items in {schema.label(0)} and {found[j, row]} in {schema.label(j)}. "
            "Join them into one with toys.map, or drop one with toys.drop."
        )
    return found[0]  # type: ignore[no-any-return]


def _check_sequence(cells: Block, schema: Schema, j: int) -> None:
    if schema.names[j] == "position_ids":
        raise ValueError("pack adds position_ids, which these rows have. Drop it with toys.drop.")
    try:
        is_sequence = numeric_cells(cells).shapes.shape[1] > 0
    except BatchError:
        is_sequence = False
    if not is_sequence:
        fix = "Encode it with toys.map, or keep only the sequences with toys.select."
        if schema.container in (list, np.ndarray):
            fix = AS_ONE_COLUMN
        raise TypeError(
            f"pack needs a sequence of numbers in every column, but {schema.label(j)} holds "
            f"{type(cells.value(0)).__name__}. {fix}"
        )


def _packed(
    schema: Schema, columns: Sequence[Node], lengths: Index, bins: Bins, origin: Origin | None
) -> Node:
    # Each piece's positions are the start of one sequence that counts.
    longest, zeros = int(bins.sizes.max(initial=0)), np.zeros_like(bins.owners)
    counting = InMemory(Ragged.packed(np.arange(longest), np.array([[longest]])))
    parts = [Joined(column, lengths, bins, origin) for column in columns]
    positions = bins._replace(owners=zeros, skips=zeros)
    parts.append(Joined(counting, np.array([longest]), positions, origin))
    names = *schema.names, "position_ids"
    return Columns(record(names, mapping=schema.container is dict), parts, parts[0].length)


class Joined(Node):
    """Each value joins pieces of the source's sequences, which have these ``lengths``."""

    def __init__(self, source: Node, lengths: Index, bins: Bins, origin: Origin | None) -> None:
        schema = Schema(meaning=source.schema.meaning.as_arrays)
        super().__init__(len(bins.offsets) - 1, schema, source)
        self.lengths, self.bins, self.root = lengths, bins, origin

    def chunking(self) -> Chunking:
        return self.children[0].chunking().at(self.bins.owners[self.bins.offsets[:-1]])

    @cached_if_found
    def _pieces(self) -> Ragged | None:
        """Where each piece lies, if the sequences are all flat and in one buffer."""
        whole, (_, owners, skips, sizes) = self.children[0].in_memory(), self.bins
        is_flat = isinstance(whole, Ragged) and whole.shapes.shape[1] == 1
        return whole.take(owners).part(skips, sizes) if is_flat else None  # type: ignore[union-attr]

    def reader(self) -> Reader:
        gather, offsets, known = self.children[0].reader().gather, self.bins.offsets, self._pieces

        def joined(request: Request) -> Block:
            if not len(request.rows):
                return Objects([])
            firsts = offsets.take(request.rows)
            counts = offsets[1:].take(request.rows) - firsts
            pieces = runs(firsts, counts)
            if known:
                own = known.take(pieces)
                totals = np.add.reduceat(own.shapes, offsets_of(counts)[:-1])
                return Ragged.packed(own.compact(), totals, _cells_of(known))
            places = np.arange(len(counts)).repeat(counts)
            block = gather(request.part(self.bins.owners.take(pieces), places))
            if not deferred_in(block):
                return self._joined(block, pieces, counts)
            cells = iter(block)
            each = (
                self._joined(Objects(list(islice(cells, len(own)))), own, [len(own)]).value(0)
                for own in np.split(pieces, counts.cumsum()[:-1])
            )
            return Deferred(each, len(counts))

        return Reader(joined)

    def _joined(self, block: Block, pieces: Index, counts: Any) -> Block:
        _, owners, skips, sizes = self.bins
        owners, skips, sizes = owners.take(pieces), skips.take(pieces), sizes.take(pieces)
        try:
            cells = block if isinstance(block, Ragged) else numeric_cells(block)
            self._check(cells.shapes, owners)
        except BatchError as error:
            raise error.among([f"{row} of pack's source" for row in owners]) from None
        items: Any
        if isinstance(cells, Ragged):
            items = cells.part(skips, sizes).compact().reshape(sizes.sum(), *cells.shapes[0, 1:])
        else:
            spans = zip(cells.cells, skips.tolist(), sizes.tolist(), strict=True)
            parts = [cell[start : start + size] for cell, start, size in spans]
            items = np.concatenate(parts) if isinstance(parts[0], np.ndarray) else torch.cat(parts)
        totals = np.add.reduceat(sizes, offsets_of(counts)[:-1])
        if isinstance(items, torch.Tensor):
            return Objects(torch.split(items, totals.tolist()))
        return of_runs(items, totals, _cells_of(block))

    def _check(self, shapes: Index, owners: Index) -> None:
        if (changed := shapes[:, 0] != self.lengths.take(owners)).any():
            raise BatchError(
                "$0 has another length than when it was packed. Change lengths at random only "
                "after packing, or freeze them first with toys.cache(ds, seed=0).",
                int(changed.argmax()),
            )
        if shapes.shape[1] > 1 and (odd := (shapes[:, 1:] != shapes[0, 1:]).any(axis=1)).any():
            problem = "the items of $0 and $1 differ in shape. Give them one with toys.map."
            raise BatchError(problem, 0, int(odd.argmax()))


def _cells_of(block: Block) -> Cells:
    if isinstance(block, Objects):
        return "torch" if isinstance(block.value(0), torch.Tensor) else "numpy"
    return "torch" if getattr(block, "cells", None) == "torch" else "numpy"


class Packing(Flow):
    """A stream's rows, packed a pool at a time. With ``cut``, a short row waits for the next."""

    keeps_order = False

    def __init__(self, source: Flow, size: int, cut: bool) -> None:
        head = source.head()
        super().__init__(f"pack({source.label})", head.replace(hints=_hints(head)), source)
        self.source, self.size, self.cut, self.reuse = source, size, cut, self.reuse or "pack"

    def produce(self, cursor: Cursor) -> Iterator[Chunk]:
        position, skip = cursor.position or (None, 0)
        chunks = evaluated(self.source, cursor._replace(position=position, piece=None))
        pool: list[tuple[Chunk, Index]] = []
        items = -skip
        for chunk in chain(chunks, [None]):
            if chunk:
                try:
                    pool.append((chunk, _lengths(chunk.node)))
                except Exception as error:
                    reraise(error, chunk.place)
                items += int(pool[-1][1].sum())
            if items <= 0 or (chunk and items < POOL_ROWS * self.size):
                continue
            node, mark = self._pool(pool, skip), (pool[0][0].position_of(0), skip)
            items = items % self.size if chunk and self.cut else 0
            yield Chunk(take(node, range(node.length - bool(items))), "after packing", mark)
            pool, skip = _last(pool, items)

    def _pool(self, pool: list[tuple[Chunk, Index]], skip: int) -> Node:
        tables = [table_of(read(chunk.node), chunk.node) for chunk, _ in pool]
        columns = [InMemory(join(each)) for each in zip(*[t.parts for t in tables], strict=True)]
        lengths = np.concatenate([own for _, own in pool])
        bins = cut_evenly(lengths, self.size, skip) if self.cut else best_fit(lengths, self.size)
        return _packed(pool[0][0].node.describe(), columns, lengths, bins, None)


def _last(pool: list[tuple[Chunk, Index]], items: int) -> tuple[list[tuple[Chunk, Index]], int]:
    """The rows that hold so many last items, and how many others the first of them begins with."""
    kept: list[tuple[Chunk, Index]] = []
    while items > 0:
        chunk, lengths = pool.pop()
        first = max(int(offsets_of(lengths).searchsorted(lengths.sum() - items, "right")) - 1, 0)
        kept.insert(0, (chunk.after(first), lengths[first:]))
        items -= int(lengths[first:].sum())
    return kept, -items
