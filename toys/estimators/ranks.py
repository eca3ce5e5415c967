"""Sharing one pass over a dataset among the ranks of a process group."""

from collections.abc import Callable
from typing import Any

from toys.loader.ranks import from_all_ranks, in_group


def check_group(shard: Any) -> None:
    if shard not in (True, False):
        raise ValueError(f"shard must be True or False, not {shard!r}: ranks must pool their work.")
    if shard:
        in_group()


def own_rows(length: int) -> range:
    """This rank's rows: consecutive, so that results in rank order are in dataset order."""
    rank, ranks = in_group()
    return range(length * rank // ranks, length * (rank + 1) // ranks)


def pooled[T](work: Callable[[], T], shard: bool, device: Any = None) -> list[T]:
    """Every rank's result. If one fails they all raise, so that none is left waiting."""
    check_group(shard)
    if not shard:
        return [work()]
    try:
        result = work()
    except Exception as error:
        from_all_ranks((None, f"{type(error).__name__}: {error}"), device)
        raise
    outcomes = from_all_ranks((result, None), device)
    for rank, (_, failure) in enumerate(outcomes):
        if failure:
            raise RuntimeError(f"rank {rank} failed with {failure}")
    return [result for result, _ in outcomes]
