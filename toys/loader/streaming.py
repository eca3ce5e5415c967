"""Loading what can only be read forwards."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from torch.utils.data import IterableDataset, get_worker_info

from toys.collate.base import CollateFn, Collator
from toys.core.cursor import Cursor, Shard
from toys.core.errors import reraise, throw
from toys.core.portable import portable
from toys.core.schema import Schema
from toys.core.selections import Index, as_index
from toys.loader.passes import Bookmark
from toys.loader.ranks import as_shard, current
from toys.loader.reading import batch_reader
from toys.loader.transport import send
from toys.ops.flow import Flow, flow_of, in_runs


def in_worker(cursor: Cursor) -> Cursor:
    """The cursor of this process, if it is one of the workers of a loader over a stream."""
    worker = get_worker_info()
    if worker is None or not isinstance(worker.dataset, IterableDataset):
        return cursor
    return cursor._replace(worker=Shard(worker.id, worker.num_workers))


class StreamFeed(IterableDataset[Any]):
    """One rank's rows of a stream, shuffled anew for each pass."""

    def __init__(self, source: Any, flow: Flow, shard: Shard | bool) -> None:
        self.source, self.flow, self.shard, self.bookmark = source, flow, shard, Bookmark()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "shard": current(self.shard)}  # A spawned worker is in no group.

    def set_epoch(self, epoch: int) -> None:
        self.bookmark.go_to(epoch)

    def begin(self) -> Cursor:
        """The cursor of a new pass."""
        bookmark, worker = self.bookmark, get_worker_info()
        cursor = bookmark.upcoming
        bookmark.upcoming = cursor.at(cursor.epoch + 1)
        if worker and not bookmark.is_chosen:  # A worker's count dies with it, but its seed is new.
            cursor = cursor.at(cursor.epoch + worker.seed)
        return in_worker(cursor._replace(shard=current(self.shard)))

    def __iter__(self) -> Iterator[Any]:
        return self.flow.rows(self.begin())


@dataclass
class StreamBatches(IterableDataset[Any]):
    """The batches of a stream. In a worker, they come ready to be sent."""

    feed: StreamFeed
    size: int | None
    drop_last: bool
    collate_fn: CollateFn

    def __getstate__(self) -> dict[str, Any]:
        return portable(vars(self))  # type: ignore[no-any-return]

    def __iter__(self) -> Iterator[Any]:
        jobs = self._jobs(self.feed.begin())
        return map(partial(send, operator.call) if get_worker_info() else operator.call, jobs)

    def _jobs(self, cursor: Cursor) -> Iterator[Callable[[], Any]]:
        """A function for each batch, so that one which fails does not end the pass."""
        size = self.size or 1
        collate_fn = self.collate_fn if self.size else lambda rows: self.collate_fn(rows[0])
        try:
            for (node, place), rows in in_runs(
                self.feed.flow.chunks(cursor._replace(batch_size=size)), size
            ):
                if len(rows) >= size or not self.drop_last:
                    batch = batch_reader(node, _showing_names(collate_fn, node.schema))
                    for index in as_index(rows).reshape(-1, min(size, len(rows))):
                        yield partial(_batch_at, batch, index, place)
        except Exception as error:
            yield partial(throw, error)


def _showing_names(collate_fn: CollateFn, schema: Schema) -> CollateFn:
    """A function of the user's gets a stream's rows as iteration gives them."""
    if isinstance(collate_fn, Collator) or not schema.hides_names:
        return collate_fn
    return lambda rows: collate_fn(list(schema.showing_names(rows)))


def _batch_at(batch: Callable[[Index], Any], rows: Index, place: str) -> Any:
    try:
        return batch(rows)
    except Exception as error:
        reraise(error, place)


def forwards_only(dataset: IterableDataset[Any], arguments: dict[str, Any]) -> Any:
    """The dataset to load, after refusing the arguments that need random access."""
    flow = flow_of(dataset)
    refused = ["seed", "bucket", "max_tokens", "threads"]
    refused += ["shuffle", "sampler", "batch_sampler"] if flow else ["shard"]
    for name in refused:
        value = arguments.get(name)
        if value is not None and value is not False and (name, value) != ("threads", 0):
            fix = (
                "Use toys.shuffle(stream, buffer=n), or store"
                if name in ("seed", "shuffle")
                else "Store"
            )
            raise ValueError(
                f"{name}= needs random access, but this {'stream' if flow else 'dataset'} can "
                f"only be read forwards. {fix} its rows with toys.save."
            )
    return StreamFeed(dataset, flow, as_shard(arguments.pop("shard", False))) if flow else dataset
