"""Which rank this is, which batches it gets, and how the ranks agree on the epoch."""

import time
import uuid
from collections import Counter
from contextlib import suppress
from typing import Any, ClassVar

import numpy as np
import torch.distributed as dist

from toys.core.checks import at_least
from toys.core.cursor import WHOLE, Cursor, Shard
from toys.core.selections import Index
from toys.loader.frameworks import accelerate_is_sharding

PATIENCE = 5.0
"""Seconds that a rank waits for rank 0 to start an epoch, before it trusts its own count."""


def as_shard(shard: Any) -> Shard | bool:
    """Check the argument of ``batches``."""
    if shard is None or isinstance(shard, bool):
        return bool(shard)
    if not isinstance(shard, tuple | list) or len(shard) != 2:
        raise TypeError(f"shard must be True or (rank, world_size), not {shard!r}.")
    rank, world = at_least(0, shard[0], "rank"), at_least(1, shard[1], "world_size")
    if rank >= world:
        raise ValueError(f"rank must be less than world_size, but shard is {(rank, world)}.")
    return Shard(rank, world)


def current(shard: Shard | bool) -> Shard:
    """This process's shard. It is asked late, since a framework may make the group after us."""
    if shard is False or accelerate_is_sharding():
        return WHOLE
    return in_group() if shard is True else shard


def in_group() -> Shard:
    if not (dist.is_available() and dist.is_initialized()):
        raise RuntimeError(
            "shard=True needs a process group. Call torch.distributed.init_process_group first. "
            "A loader also takes shard=(rank, world_size), which needs none."
        )
    return Shard(dist.get_rank(), dist.get_world_size())


def count_steps(batches: int, rows: int, world: int, *, drop_last: bool) -> int:
    """How many steps each rank takes."""
    steps = batches // world if drop_last else -(-batches // world)
    if rows < steps * world:
        raise ValueError(
            f"{rows} rows cannot give each of {world} ranks {steps} batch(es) with none empty and "
            "no row repeated. Use a larger batch size or fewer ranks, or pass drop_last=True."
        )
    return steps


def deal(offsets: Index, shard: Shard, *, drop_last: bool) -> tuple[Index, Index]:
    """The starts and ends of one rank's batches. The largest are halved until all get as many."""
    count = len(offsets) - 1
    wanted = count_steps(count, offsets.item(-1), shard.world, drop_last=drop_last) * shard.world
    while len(offsets) - 1 < wanted:
        sizes = np.diff(offsets)
        largest = sizes.argsort(kind="stable")[::-1][: wanted - len(sizes)]
        largest = largest[sizes[largest] > 1]
        offsets = np.sort(np.append(offsets, offsets[largest] + (sizes[largest] + 1) // 2))
    own = slice(shard.rank, wanted, shard.world)
    return offsets[:-1][own], offsets[1:][own]


class Agreement:
    """Has the ranks of the process group start a pass where rank 0 starts it.

    Rank 0 posts each pass in the group's store, and withdraws one that it abandons. A collective
    would hang when only one rank looks at a few batches.
    """

    _completed: ClassVar[Counter[str]] = Counter()

    def __init__(self, loader: str) -> None:
        self.loader, self.key = loader, f"toys/{loader}/{self._completed[loader]}"
        self.posted = self.seen = ""
        self.store = dist.distributed_c10d._get_default_store()  # torch 2.6 has no public way.

    def start(self, own: Cursor, is_chosen: bool, followed: str) -> Cursor:
        """Where to begin. ``followed`` is the last post that this rank went along with."""
        if own.shard.rank == 0:
            self.posted = f"{own.epoch} {own.step} {uuid.uuid4().hex}"
            self.store.set(self.key, self.posted)
            return own
        deadline = time.monotonic() + PATIENCE
        with suppress(dist.DistError):  # Rank 0 held the store, and is done.
            while not is_chosen and time.monotonic() < deadline:
                post = self.store.get(self.key).decode() if self.store.check([self.key]) else "-"
                if post not in ("-", followed):
                    self.seen = post
                    return own.at(*map(int, post.split()[:2]))
                time.sleep(0.002)
        return own

    def complete(self, start: Cursor) -> None:
        self._completed[self.loader] += 1
        self.posted, began = "", f"epoch {start.epoch}, step {start.step}"
        with suppress(dist.DistError):
            first = self.store.compare_set(f"{self.key}/done", "", began).decode()
            if first != began:
                raise RuntimeError(
                    f"rank {start.shard.rank} began at {began} but another at {first}, so their "
                    "shards overlap. Call set_epoch or load_state_dict alike on every rank."
                )

    def __del__(self) -> None:
        if self.posted:
            with suppress(Exception):
                self.store.compare_set(self.key, self.posted, "-")
