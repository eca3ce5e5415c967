"""From a stream to one reader's rows or batches."""

import operator
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import compress, islice
from typing import Any

from torch.utils.data import IterableDataset, get_worker_info

from toys.collate.base import CollateFn, Collator, OfRows
from toys.core.cursor import Cursor, Leg, Shard
from toys.core.errors import reraise, throw
from toys.core.generators import GLOBALS
from toys.core.portable import portable
from toys.core.schema import Schema
from toys.core.selections import Index, as_index
from toys.core.trees import tupled
from toys.loader.buckets import Bucketed
from toys.loader.passes import Bookmark
from toys.loader.ranks import current
from toys.loader.reading import batch_reader, may_draw
from toys.loader.transport import send
from toys.ops.flow import Choosing, Chunk, Flow, evaluated, in_runs, rows_of
from toys.ops.shares import shares_of
from toys.ops.subset import take


def in_worker(cursor: Cursor, *, knows_epoch: bool) -> Cursor:
    """The cursor of this process, if it is one of the workers of a loader over a stream."""
    worker = get_worker_info()
    if worker is None or not isinstance(worker.dataset, IterableDataset):
        return cursor
    # A worker's count of the epochs dies with it, but each set of workers has a new seed.
    salt = 0 if knows_epoch else worker.seed - worker.id
    return cursor._replace(worker=Shard(worker.id, worker.num_workers), salt=salt)


class RowPass:
    """One pass over a stream's rows, with the state that StatefulDataLoader looks for."""

    def __init__(self, flow: Flow, cursor: Cursor, resume: Callable[[int], None]) -> None:
        """``resume`` is told the epoch of a state that is loaded."""
        self.flow, self.resume = flow, resume
        self._begin(cursor)

    def _begin(self, cursor: Cursor) -> None:
        self.cursor = cursor
        self.latest: list[Any] = [None, None]
        self.rows = _rows(self.flow, cursor, self.latest)

    def __iter__(self) -> RowPass:
        return self

    def __next__(self) -> Any:
        return next(self.rows)

    def state_dict(self) -> dict[str, Any]:
        (chunk, left), cursor = self.latest, self.cursor
        position = chunk and chunk.position_of(chunk.node.length - operator.length_hint(left))
        return {"epoch": cursor.epoch, "salt": cursor.salt, "position": position or cursor.position}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._begin(self.cursor._replace(**state | {"position": tupled(state["position"])}))
        self.resume(state["epoch"])


def _rows(flow: Flow, cursor: Cursor, latest: list[Any]) -> Iterator[Any]:
    """``latest`` holds the chunk that is being read, and a countdown of its rows."""
    for chunk in flow.chunks(cursor) if cursor.seed is None else evaluated(flow, cursor):
        latest[:] = chunk, iter(range(chunk.node.length, 0, -1))
        yield from compress(rows_of(chunk), latest[1])


@dataclass(eq=False, repr=False)
class StreamFeed(IterableDataset[Any]):
    """One rank's rows of a stream, shuffled anew for each pass."""

    source: Any
    flow: Flow
    seed: int | None
    shard: Shard | bool
    buckets: tuple[Any, Any] | None
    """The ``bucket`` and the ``collate_fn`` that say how rows are measured."""
    batch_size: int | None
    max_tokens: int | None
    bookmark: Bookmark = field(init=False)

    def __post_init__(self) -> None:
        self.bookmark = Bookmark(self.seed)

    def __getstate__(self) -> dict[str, Any]:
        # A spawned worker is in no group.
        return {**vars(self), "shard": current(self.shard), "buckets": portable(self.buckets)}

    def set_epoch(self, epoch: int) -> None:
        self.bookmark.follow(epoch)

    def leg(self, world: int) -> Leg:
        return Leg(world, self.batch_size, self.max_tokens)

    def remaining(self, cursor: Cursor) -> Flow:
        """The rows that the earlier legs of the epoch have left, in this leg's buckets."""
        flow = self.flow
        for number, leg in enumerate([*cursor.earlier, self.leg(cursor.shard.world)]):
            flow = Bucketed(flow, *self.buckets, leg) if self.buckets else flow
            flow = Rest(flow, number) if number < len(cursor.earlier) else flow
        return flow

    def __iter__(self) -> Iterator[Any]:
        """The rows for a loader that a framework has rebuilt."""
        if self.max_tokens:
            raise TypeError(
                "max_tokens on a stream needs the loader that toys.batches made, but this one was "
                "rebuilt. Use that loader as it is, with shard= and device=, or give a batch_size."
            )
        bookmark = self.bookmark
        cursor, knows_epoch = bookmark.upcoming, bookmark.is_chosen or self.seed is not None
        if cursor.step:
            raise RuntimeError(
                "only the loader that toys.batches made can resume a stream in mid-epoch, but this "
                "one was rebuilt. Use that loader as it is, or set_epoch and skip_first_batches."
            )
        self._go_past(cursor.epoch)
        cursor = in_worker(cursor._replace(shard=current(self.shard)), knows_epoch=knows_epoch)
        return RowPass(self.remaining(cursor), cursor, self._go_past)

    def _go_past(self, epoch: int) -> None:
        self.bookmark.upcoming = self.bookmark.upcoming.at(epoch + 1)


def in_batches(flow: Flow, cursor: Cursor, size: int) -> Iterator[tuple[Chunk, range, int]]:
    """Runs of rows, each with the size of its batches."""
    chunks = flow.chunks(cursor._replace(batch_size=size))
    if isinstance(flow, Bucketed):
        return ((chunk, range(chunk.node.length), chunk.node.length) for chunk in chunks)
    return ((chunk, rows, min(size, len(rows))) for chunk, rows in in_runs(chunks, size, cursor))


class Rest(Choosing):
    """What the ranks of an earlier leg had not delivered. Each one's rest is a shard."""

    def __init__(self, source: Flow, number: int) -> None:
        super().__init__(source.label, source.head(), source)
        self.source, self.number = source, number

    def produce(self, cursor: Cursor) -> Iterator[Chunk]:
        shares = shares_of(cursor, cursor.earlier[self.number].world_size)
        for k in range(cursor.position or 0, len(shares)):
            for chunk in shares[k].of(self._left_by(shares[k].shard, cursor)):
                yield chunk._replace(mark=k)

    def _left_by(self, rank: int, cursor: Cursor) -> Iterator[Chunk]:
        *earlier, leg = cursor.earlier[: self.number + 1]
        old = Cursor(cursor.seed, cursor.epoch, 0, tuple(earlier), Shard(rank, leg.world_size))
        steps = leg.step
        for chunk, rows, size in in_batches(self.source, old, leg.batch_size or 1):
            if left := rows[steps * size :]:
                yield Chunk(take(chunk.node, left), chunk.place_of(left.start))
            steps = max(steps - len(rows) // size, 0)


@dataclass(eq=False)
class StreamBatches(IterableDataset[Any]):
    """Each batch of a stream, after the position that follows it. A worker sends them."""

    feed: StreamFeed
    cursor: Cursor
    drop_last: bool
    collate_fn: CollateFn

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "collate_fn": portable(self.collate_fn)}

    def advance(self) -> Cursor:
        """Persistent workers go on to the next epoch by themselves."""
        cursor, self.cursor = self.cursor, self.cursor.at(self.cursor.epoch + 1)
        return cursor

    def __iter__(self) -> Iterator[Any]:
        cursor, worker = self.advance(), get_worker_info()
        if cursor.seed is None:
            jobs = self._jobs(in_worker(cursor, knows_epoch=True))
        else:  # Each worker follows the whole stream, so that their number changes no batch.
            first, every = (worker.id, worker.num_workers) if worker else (0, 1)
            jobs = islice(self._jobs(cursor), first, sys.maxsize, every)
        return map(partial(send, operator.call) if worker else operator.call, jobs)

    def _jobs(self, cursor: Cursor) -> Iterator[Callable[[], Any]]:
        """A function for each batch, so that one which fails does not end the pass."""
        feed, step = self.feed, cursor.step if cursor.position else 0
        size, is_batched = feed.batch_size or 1, feed.batch_size or feed.max_tokens
        collate_fn = self.collate_fn if is_batched else lambda rows: self.collate_fn(rows[0])
        try:
            for chunk, rows, own in in_batches(feed.remaining(cursor), cursor, size):
                if self.drop_last and own < size and not feed.max_tokens:
                    continue
                batch = batch_reader(chunk.node, _showing_names(collate_fn, chunk.node.schema))
                is_seeded = cursor.seed is not None and may_draw(chunk.node, collate_fn)
                for end, index in zip(
                    rows[own - 1 :: own], as_index(rows).reshape(-1, own), strict=True
                ):
                    if (step := step + 1) > cursor.step:
                        key = cursor.key("batch", step) if is_seeded else None
                        yield partial(_batch_at, batch, index, key, chunk, end + 1)
        except Exception as error:
            yield partial(throw, error)


def _showing_names(collate_fn: CollateFn, schema: Schema) -> CollateFn:
    """A function of the user's gets a stream's rows as iteration gives them."""
    is_ours = isinstance(collate_fn, Collator) and not isinstance(collate_fn, OfRows)
    if is_ours or not schema.hides_names:
        return collate_fn
    return lambda rows: collate_fn(list(schema.showing_names(rows)))


def _batch_at(batch: Callable[[Index], Any], rows: Index, key: Any, chunk: Chunk, end: int) -> Any:
    try:
        return chunk.position_of(end), GLOBALS.run(key, batch, rows)
    except Exception as error:
        reraise(error, chunk.place)
