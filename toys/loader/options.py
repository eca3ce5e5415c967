"""Turning ``seed``, ``shard``, ``bucket`` and ``max_tokens`` into a batch sampler."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from torch.utils.data import DistributedSampler, RandomSampler, SequentialSampler

from toys.collate import Pad, Tuple
from toys.collate.by_column import by_position
from toys.core.checks import at_least
from toys.core.cursor import Shard
from toys.core.hints import Moved
from toys.core.limits import check_listable
from toys.core.randomness import as_seed, generators_seeded
from toys.core.schema import as_key
from toys.core.selections import Index
from toys.loader.batcher import SeededSampler, batcher
from toys.loader.order import Order
from toys.loader.passes import Bookmark
from toys.loader.ranks import as_shard
from toys.loader.reseeding import check_seedable
from toys.node import Node
from toys.ops.inspect import lengths_along
from toys.samplers import LengthSampler, TokenBudgetSampler
from toys.sources import adapt

OPTIONS = ("seed", "shard", "bucket", "max_tokens")


def with_batcher(dataset: Any, arguments: dict[str, Any], *, augmented: bool) -> dict[str, Any]:
    """The DataLoader arguments that do what these arguments of ``batches`` ask."""
    rest = dict(arguments)
    seed, shard, bucket, max_tokens = (rest.pop(name, None) for name in OPTIONS)
    sampler, batch_sampler = rest.pop("sampler", None), rest.pop("batch_sampler", None)
    shuffle, drop_last = bool(rest.pop("shuffle", False)), bool(rest.pop("drop_last", False))
    shard = as_shard(shard)
    _check_conflicts(arguments)

    size = rest.pop("batch_size", None if max_tokens is not None else 1)
    size = None if size is None or batch_sampler is not None else at_least(1, size, "batch_size")
    if type(sampler) is DistributedSampler and (shard or seed is not None or max_tokens):
        # Its ranks are used, but not its padding, nor its need for set_epoch.
        seed = sampler.seed if seed is None else seed
        shard, shuffle, sampler = Shard(sampler.rank, sampler.num_replicas), sampler.shuffle, None
    inner = getattr(batch_sampler, "sampler", sampler)
    if shard and isinstance(inner, DistributedSampler):
        raise ValueError(f"{type(inner).__name__} already shards the rows. Drop it, or shard=.")
    if seed is None and shard:
        seed = batch_sampler.seed if isinstance(batch_sampler, LengthSampler) else 0
    if seed is not None:
        seed = as_seed(seed)
        for own in (sampler, batch_sampler):
            if own is not None:
                check_seedable(own)
    if seed is not None and rest.get("generator") is not None:
        raise ValueError("seed and shard decide the order without a generator. Drop generator=.")
    if seed is not None and not rest.get("in_order", True):
        raise ValueError("seed and shard promise one order. Drop in_order=False.")

    check_listable(len(dataset), "a loader with seed, shard or bucket")
    lengths = (
        None
        if bucket is None
        else _lengths(dataset, bucket, rest.get("collate_fn"), exact=max_tokens is not None)
    )
    if lengths is not None and max_tokens is not None:
        TokenBudgetSampler(lengths, max_tokens)  # Raises now, naming the row, if one is too long.
    given = size, drop_last, shuffle, sampler, batch_sampler, lengths, max_tokens, shard
    order = Order(dataset, *given, augmented and seed is not None, Bookmark(seed))
    if seed is not None and not isinstance(sampler, DistributedSampler):
        sampler = SeededSampler(order)
    elif sampler is None:
        random = shuffle and len(dataset)
        generator = rest.get("generator")
        sampler = (
            RandomSampler(dataset, generator=generator) if random else SequentialSampler(dataset)
        )
    own = batcher(order, sampler)
    if isinstance(shard, Shard):
        len(own)  # Raises now if there are too few rows.
    return {**rest, "batch_sampler": own}


def _check_conflicts(arguments: dict[str, Any]) -> None:
    given = {name for name, value in arguments.items() if value is not None and value is not False}
    given -= {"batch_size"} if arguments.get("batch_size") == 1 else set()
    if "max_tokens" in given and "bucket" not in given:
        raise ValueError("max_tokens needs bucket=column, to say whose lengths count.")
    if {"sampler", "shuffle"} <= given:
        raise ValueError("sampler and shuffle both decide the order. Pass only one.")
    if "batch_sampler" in given:
        for name in sorted(given & {"batch_size", "shuffle", "sampler", "drop_last", "bucket"}):
            raise ValueError(f"batch_sampler and {name} both decide the batches. Pass only one.")
    if arguments.get("batch_size", 1) is None and "max_tokens" not in given:
        raise ValueError("seed, shard and bucket work on batches. Give a batch_size.")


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


def _lengths(dataset: Any, bucket: Any, collate_fn: Any, *, exact: bool) -> Index:
    node = adapt(dataset)
    keys = bucket if isinstance(bucket, tuple | list) else [bucket]
    keys = [key.positions()[:1] if isinstance(key, Moved) else [as_key(key)] for key in keys]
    if not all(keys):
        raise ValueError("the hinted bucket column was dropped by select. Pass bucket= yourself.")

    def measured(seed: int) -> Index:
        with generators_seeded(seed):  # Ranks must agree even on lengths that are random.
            columns = [
                lengths_along(node, key, _padded_axis(collate_fn, node, key)) for (key,) in keys
            ]
        return columns[0] if len(columns) == 1 else np.stack(columns, axis=1)

    lengths = measured(0)
    if exact and node.augmented and (lengths != measured(1)).any():
        raise ValueError(
            "max_tokens cannot be kept, since augment changes the lengths at random. "
            "Use a batch_size instead."
        )
    return lengths
