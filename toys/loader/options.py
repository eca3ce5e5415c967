"""Turning ``seed``, ``shard``, ``bucket`` and ``max_tokens`` into a batch sampler."""

from typing import Any

from torch.utils.data import DistributedSampler, RandomSampler, SequentialSampler

from toys.core.checks import at_least
from toys.core.cursor import Shard
from toys.core.hints import DRAWS
from toys.core.limits import check_listable
from toys.core.randomness import as_seed, generators_seeded
from toys.core.selections import Index, narrowed
from toys.loader.batcher import SeededSampler, batcher
from toys.loader.buckets import are_lengths, measured
from toys.loader.order import Order
from toys.loader.passes import Bookmark
from toys.loader.ranks import as_shard
from toys.loader.reading import may_draw
from toys.loader.reseeding import check_seedable
from toys.loader.weights import Weighted
from toys.node import Node
from toys.node.base import oversized
from toys.ops.subset import take
from toys.samplers import ClassSampler, TokenBudgetSampler
from toys.samplers.epochs import EpochSampler
from toys.sources import adapt

OPTIONS = ("seed", "shard", "bucket", "max_tokens")

SAMPLE_ROWS = 32
"""How many rows of a ``map`` are measured again, to see if their lengths are random."""


def with_batcher(dataset: Any, node: Node | None, arguments: dict[str, Any]) -> dict[str, Any]:
    """The DataLoader arguments that do what these arguments of ``batches`` ask."""
    rest = dict(arguments)
    seed, shard, bucket, max_tokens = (rest.pop(name, None) for name in OPTIONS)
    sampler, batch_sampler = rest.pop("sampler", None), rest.pop("batch_sampler", None)
    draws = {name: rest.pop(name) for name in DRAWS if name in rest}
    shuffle, drop_last = bool(rest.pop("shuffle", False)), bool(rest.pop("drop_last", False))
    shard = as_shard(shard)
    check_conflicts(arguments)
    for name, value in draws.items():
        sampler, shuffle = Weighted.of(adapt(dataset), name, value, rest.get("generator")), True
    if isinstance(batch_sampler, ClassSampler):
        drop_last = True  # Halving batches for the ranks would break the quotas.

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
        seed = batch_sampler.seed if isinstance(batch_sampler, EpochSampler) else 0
    if seed is not None:
        seed = as_seed(seed)
        for own in (sampler, batch_sampler):
            if own is not None:
                check_seedable(own)
        check_one_order(rest)

    lengths = (
        None
        if bucket is None
        else _lengths(dataset, bucket, rest.get("collate_fn"), exact=max_tokens is not None)
    )
    if lengths is not None and max_tokens is not None:
        TokenBudgetSampler(lengths, max_tokens)  # Raises now, naming the row, if one is too long.
    given = size, drop_last, shuffle, sampler, batch_sampler, lengths, max_tokens, shard
    seeds_code = "seed" in arguments and may_draw(
        node, rest.get("transform") or rest.get("collate_fn")
    )
    is_keyed = seeds_code or (seed is not None and node is not None and node.takes_generators)
    is_free = batch_sampler is None and (sampler is None or bool(draws))
    chunking = oversized(node) if node and is_free else None
    order = Order(dataset, *given, Bookmark(seed), is_keyed, seeds_code, chunking)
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


def check_one_order(arguments: dict[str, Any]) -> None:
    if arguments.get("generator") is not None:
        raise ValueError("seed and shard decide the order without a generator. Drop generator=.")
    if not arguments.get("in_order", True):
        raise ValueError("seed and shard promise one order. Drop in_order=False.")


def check_conflicts(arguments: dict[str, Any]) -> None:
    given = {name for name, value in arguments.items() if value is not None and value is not False}
    given -= {"batch_size"} if arguments.get("batch_size") == 1 else set()
    if "max_tokens" in given and "bucket" not in given:
        raise ValueError("max_tokens needs bucket=column, to say whose lengths count.")
    if {"sampler", "shuffle"} <= given:
        raise ValueError("sampler and shuffle both decide the order. Pass only one.")
    if len(drawing := sorted(given & {*DRAWS, "sampler", "batch_sampler"})) > 1 and given & {
        *DRAWS
    }:
        raise ValueError(f"{drawing[0]} and {drawing[1]} both decide the rows. Pass only one.")
    if "batch_sampler" in given:
        for name in sorted(given & {"batch_size", "shuffle", "sampler", "drop_last", "bucket"}):
            raise ValueError(f"batch_sampler and {name} both decide the batches. Pass only one.")
    if arguments.get("batch_size", 1) is None and "max_tokens" not in given:
        raise ValueError("seed, shard, bucket and weights work on batches. Give a batch_size.")


def _lengths(dataset: Any, bucket: Any, collate_fn: Any, *, exact: bool) -> Index:
    node = adapt(dataset)
    check_listable(node.length, "a loader with bucket")

    def under(seed: int, rows: Node) -> Index:
        with generators_seeded(seed):  # Ranks must agree even on lengths that are random.
            return measured(rows, bucket, collate_fn)

    lengths = under(0, node)
    if exact and node.may_draw and not are_lengths(bucket):
        sample = node if node.augmented else take(node, range(min(node.length, SAMPLE_ROWS)))
        if ((lengths if sample is node else under(0, sample)) != under(1, sample)).any():
            raise ValueError(
                "max_tokens cannot be kept, since a map or augment changes the lengths at random. "
                "Use a batch_size instead."
            )
    return narrowed(lengths)  # type: ignore[no-any-return]
