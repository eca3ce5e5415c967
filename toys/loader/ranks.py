"""Which rank this is, and whether the ranks are in the same epoch."""

import os
from contextlib import nullcontext, suppress
from typing import Any, ClassVar

import torch
import torch.distributed as dist

from toys.core.checks import at_least
from toys.core.cursor import WHOLE, Cursor, Shard
from toys.loader.frameworks import accelerate_is_sharding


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


def from_all_ranks(value: Any, device: Any = None) -> list[Any]:
    """Each rank's value, sent from its own ``device``, or the one that its group is bound to."""
    values = [None] * dist.get_world_size()
    own = torch.device("cpu" if device is None else device)
    gpu = own if own.type == "cuda" else getattr(dist.group.WORLD, "bound_device_id", None)
    # NCCL sends objects from the current GPU, which is the first on every rank unless it was set.
    with torch.cuda.device(gpu) if gpu and gpu.type == "cuda" else nullcontext():
        dist.all_gather_object(values, value)
    return values


def count_collectives() -> int | None:
    """How often the ranks have waited for each other, if the process group keeps count."""
    try:
        return int(dist.group.WORLD._get_sequence_number_for_group())  # type: ignore[union-attr]
    except AttributeError, RuntimeError:
        return None


class Agreement:
    """Refuses a pass that another rank began elsewhere. It never waits for that rank.

    One rank may run a pass alone, so passes cannot be matched by counting them. But those of two
    ranks belong together if the same collective, such as a step of DDP, comes before or within
    both. The first to get there notes its start under that collective's number.
    """

    is_due = False
    """Whether the start is yet to be compared under the collective that came before it."""

    _noted: ClassVar[dict[str, list[str]]] = {}
    """The starts under this process's last few keys, since two loaders may look alike."""

    def __init__(self, name: str, start: Cursor, count: int) -> None:
        self.name, self.start, self.count, self.is_done = name, start, count, False

    @classmethod
    def of(cls, name: str, start: Cursor) -> Agreement | None:
        count = count_collectives()
        return None if count is None or in_group() != start.shard else cls(name, start, count)

    def check(self) -> None:
        if self.is_due:
            self.is_due = False
            self._compare(f"after {self.count}")
        if not self.is_done and (count := count_collectives()) != self.count:
            self.is_done = True
            self._compare(f"around {count}")

    def _compare(self, moment: str) -> None:
        start, attempt = self.start, os.environ.get("TORCHELASTIC_RESTART_COUNT")
        own = f"seed {start.seed}, epoch {start.epoch}, step {start.step}"
        key = f"toys/{attempt}/{start.shard.world}/{self.name}/{moment}"
        starts = self._noted.setdefault(key, [])
        starts += [own] * (own not in starts)
        for old in list(self._noted)[:-16]:
            del self._noted[old]
        with suppress(dist.DistError):  # The rank that held the store is done.
            store = dist.distributed_c10d._get_default_store()
            first = store.compare_set(f"{key}/{starts.index(own)}", "", own).decode()
            if first != own:
                raise RuntimeError(
                    f"rank {start.shard.rank} began this pass at {own} but another at {first}, so "
                    "their shards overlap. Give every rank the same seed. If one has made a pass "
                    "alone, call set_epoch or load_state_dict alike on all."
                )
