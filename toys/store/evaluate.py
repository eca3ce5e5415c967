"""Evaluating rows in order, a few megabytes at a time."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import islice
from typing import Any

from toys.core.errors import note_row
from toys.core.progress import progress
from toys.core.request import Request
from toys.core.selections import as_index
from toys.core.trees import copied, nbytes_of
from toys.node import Node
from toys.ops.flow import flow_of
from toys.store.encode import Piece, of_rows, of_values, with_meanings
from toys.store.pools import mapped
from toys.store.writer import Writer

CHUNK_BYTES = 2**22
CHUNK_SECONDS = 0.05
MOST_COMPUTED_ROWS = 2048
"""A limit on the harm if rows suddenly grow: their size is only known once they are read."""

Check = Callable[[Piece, int], None]
"""Called with a piece and the number of its first row, in the process that made it."""


def write_dataset(writer: Writer, node: Node, workers: int, task: str, check: Check | None) -> None:
    job, size = partial(_evaluate, node, check), 1
    most = MOST_COMPUTED_ROWS if node.runs_code else 2**20

    def spans() -> Iterator[range]:
        rows = range(0)
        while rows.stop < node.length:
            share = -((rows.stop - node.length) // (workers or 1))  # So that all end together.
            # What a batched function gives must depend on neither the clock nor the workers.
            count = (
                node.batch_size * max(1024 // node.batch_size, 1)
                if node.batch_size
                else min(size, share, most)
            )
            yield (rows := range(rows.stop, min(rows.stop + count, node.length)))

    if not node.length:
        writer.append(job(range(0))[0])
        return
    with progress(task, node.length) as advance, closing(mapped(job, spans(), workers)) as results:
        for piece, seconds in results:
            writer.append(piece)
            advance(piece.length)
            growth = min(4, CHUNK_BYTES / (piece.nbytes + 1), CHUNK_SECONDS / (seconds + 1e-6))
            least = min(16, CHUNK_BYTES * piece.length // (piece.nbytes + 1), 4 * piece.length)
            size = max(1, least, int(piece.length * growth))


def _evaluate(node: Node, check: Check | None, rows: range) -> tuple[Piece, float]:
    began = time.perf_counter()
    piece = of_rows(node.reader()(Request(as_index(rows), is_scan=True), keeping=True), node.schema)
    if check:
        check(piece, rows.start)
    return piece, time.perf_counter() - began


def write_iterable(writer: Writer, rows: Iterable[Any], task: str, check: Check) -> None:
    iterator, flow = iter(rows), flow_of(rows)
    with progress(task, None) as advance:
        while chunk := _next_chunk(iterator, writer.length):
            piece = of_values(chunk, rows=True)
            piece = with_meanings(piece, flow.schema) if flow else piece
            del chunk
            check(piece, writer.length)
            writer.append(piece)
            advance(piece.length)


def _next_chunk(rows: Iterator[Any], first_row: int) -> list[Any]:
    chunk: list[Any] = []
    size = 0
    try:
        for row in islice(rows, MOST_COMPUTED_ROWS):
            chunk.append(copied(row))  # A generator may fill one buffer again and again.
            if (size := size + nbytes_of(row)) > CHUNK_BYTES:
                break
    except Exception as error:
        note_row(error, first_row + len(chunk))
        raise
    return chunk
