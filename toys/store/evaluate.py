"""Evaluating rows in order, a few megabytes at a time."""

import pickle
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import count, islice
from math import prod
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from toys.blocks import Block, join
from toys.core.cursor import Cursor
from toys.core.errors import note_row, reraise
from toys.core.progress import progress
from toys.core.request import Request
from toys.core.selections import as_index
from toys.core.trees import copied, nbytes_of
from toys.node import Node
from toys.ops.flow import Flow
from toys.store.chance import Chance
from toys.store.encode import Piece, of_rows, of_values
from toys.store.pools import run_spans
from toys.store.writer import Writer

CHUNK_BYTES = 2**22
CHUNK_SECONDS = 0.05
MOST_COMPUTED_ROWS = 2048

MOST_BYTES, STEP_ROWS = 8 * CHUNK_BYTES, 32
"""Rows may suddenly grow, so they are read a step at a time, and so large a chunk is cut."""

Check = Callable[[Piece, int], None]
"""Called with a piece and the number of its first row."""


@dataclass
class Evaluation:
    """How ``cache`` or ``save`` evaluates rows."""

    chance: Chance
    workers: int
    check: Check | None = None
    folder: Path | None = None
    """Where workers leave the rows of a stream's shards, or None for the temporary folder."""

    def write(self, writer: Writer, rows: Node | Flow) -> None:
        if isinstance(rows, Flow):
            self._write_stream(writer, rows)
        else:
            self._write_dataset(writer, rows)

    def _write_dataset(self, writer: Writer, node: Node) -> None:
        job, size = partial(self.of_span, node), 1
        most = MOST_COMPUTED_ROWS if node.runs_code else 2**20

        def spans() -> Iterator[range]:
            rows = range(writer.length)
            while rows.stop < node.length:
                share = -((rows.stop - node.length) // (self.workers or 1))  # All end together.
                # What a batched function gives must depend on neither the clock nor the workers.
                count = min(size, share, most)
                count += -count % (node.batch_size or 1)
                yield (rows := range(rows.stop, min(rows.stop + count, node.length)))

        if not node.length:
            writer.append(job(range(0))[0])
        with progress(self.chance.operation, node.length) as advance:
            while writer.length < node.length:
                with closing(run_spans(job, spans(), self.workers)) as results:
                    for piece, seconds, is_whole in results:
                        writer.append(piece)
                        advance(piece.length)
                        size = _next_size(piece, seconds)
                        if not is_whole:  # The spans that follow it begin too late.
                            break

    def of_span(self, node: Node, rows: range) -> tuple[Piece, float, bool]:
        began = time.perf_counter()
        if self.chance.seed is None:
            piece = self.chance.run(None, _first_piece, node, rows, None)
        else:
            piece = _first_piece(node, rows, self.chance)
        if self.check:
            self.check(piece, rows.start)
        return piece, time.perf_counter() - began, piece.length == len(rows)

    def _write_stream(self, writer: Writer, flow: Flow) -> None:
        with (
            progress(self.chance.operation, None) as advance,
            closing(self._pieces(flow)) as pieces,
        ):
            for piece in pieces:
                if self.check:
                    self.check(piece, writer.length)
                writer.append(piece)
                advance(piece.length)

    def _pieces(self, flow: Flow) -> Generator[Piece]:
        """A stream's rows in order. Each worker evaluates a shard into a file of its own."""
        shards = range(flow.count_pieces(Cursor()))
        if not self.workers:
            for number in shards:
                yield from self.of_shard(flow, number)
            return
        with TemporaryDirectory(prefix="toys-", dir=self.folder) as folder:
            job, spans = partial(self._spill, flow, folder), (shards[k : k + 1] for k in shards)
            with closing(run_spans(job, spans, self.workers)) as paths:
                for path, reuse in paths:
                    flow.found_reuse = flow.found_reuse or reuse
                    with open(path, "rb") as file:
                        while file.peek(1):
                            yield pickle.load(file)
                    path.unlink()

    def _spill(self, flow: Flow, folder: str, shards: range) -> tuple[Path, str | None]:
        path = Path(folder, f"{shards.start}")
        with open(path, "wb") as file:
            for piece in self.of_shard(flow, shards.start):
                pickle.dump(piece, file, pickle.HIGHEST_PROTOCOL)
        return path, flow.reuse_so_far()

    def of_shard(self, flow: Flow, number: int) -> Iterator[Piece]:
        pieces = _pieces_of(flow, Cursor(piece=number))
        for turn in count():
            if (piece := self.chance.run((number, turn), next, pieces, None)) is None:
                return
            yield piece


def _next_size(piece: Piece, seconds: float) -> int:
    growth = min(4, CHUNK_BYTES / (piece.nbytes + 1), CHUNK_SECONDS / (seconds + 1e-6))
    least = min(16, CHUNK_BYTES * piece.length // (piece.nbytes + 1), 4 * piece.length)
    return max(1, least, int(piece.length * growth))


def _pieces_of(flow: Flow, cursor: Cursor) -> Iterator[Piece]:
    for chunk in flow.chunks(cursor):
        rows = range(chunk.node.length)
        while rows:
            try:
                piece = _first_piece(chunk.node, rows, None)
            except Exception as error:
                reraise(error, chunk.place)
            rows = rows[piece.length :]
            yield piece


def _first_piece(node: Node, rows: range, seeding: Chance | None) -> Piece:
    """These rows, or the first of them if they are too large. Each may get a seed of its own."""
    read = partial(node.reader().__call__, keeping=True)
    step, size = node.batch_size or (1 if seeding and node.may_draw else _step_for(node)), 0
    blocks: list[Block] = []
    for start in range(0, len(rows) or 1, step):
        request = Request(as_index(rows[start : start + step]), is_scan=True)
        block = seeding.run(rows.start + start, read, request) if seeding else read(request)
        blocks.append(block)
        if start + step < len(rows):
            size += max(block.nbytes, nbytes_of(block.value(block.length - 1)) * block.length)
            if size > MOST_BYTES:
                break
    return of_rows(join(blocks), node.schema)


def _step_for(node: Node) -> int:
    leaves = [each.schema for each in node.walk() if not each.children]
    if node.runs_code:
        return STEP_ROWS
    if any(leaf.shape is None or leaf.meaning.dtype is None for leaf in leaves):
        return 4 * STEP_ROWS
    row_bytes = sum(prod(leaf.shape or ()) * leaf.meaning.dtype.itemsize for leaf in leaves)
    return max(MOST_BYTES // (row_bytes + 1), 1)


def write_iterable(writer: Writer, rows: Iterable[Any], task: str, check: Check) -> None:
    iterator = iter(rows)
    with progress(task, None) as advance:
        while chunk := _next_chunk(iterator, writer.length):
            piece = of_values(chunk, rows=True)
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
