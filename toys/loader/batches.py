"""``batches``: from its arguments to a loader."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sized
from multiprocessing.context import BaseContext
from typing import Any, Never

import numpy as np
import torch
from torch.utils.data import IterableDataset, default_convert

from toys.blocks import Dense
from toys.collate.base import Collator, OfRows, Then
from toys.collate.by_column import as_collator
from toys.collate.default import AS_TORCH
from toys.collate.plain import Tuple
from toys.core.checks import at_least
from toys.core.hints import DRAWS, SAMPLERS, hints_of, resolve
from toys.core.randomness import as_seed
from toys.core.schema import Key
from toys.loader.batcher import SeededBatcher
from toys.loader.devices import ToDevice, uses_cuda
from toys.loader.feed import Feed
from toys.loader.loader import Loader, SeededLoader
from toys.loader.options import OPTIONS, check_conflicts, check_one_order, with_batcher
from toys.loader.order import check_lengths
from toys.loader.ranks import as_shard
from toys.loader.stream_loader import SeededStreamLoader, StreamLoader
from toys.loader.streaming import StreamFeed
from toys.node import Node
from toys.node.base import oversized
from toys.ops.flow import flow_of
from toys.ops.function import check_function
from toys.samplers import ClassSampler, LengthSampler
from toys.samplers.epochs import EpochSampler
from toys.sources import adapt, check_dataset_type, needs_view, recognise
from toys.sources.fronts import in_front


class _Hinted:
    def __repr__(self) -> str:
        return "..."


HINTED: Any = _Hinted()


def batches(
    ds: Any = None,
    batch_size: int | None = HINTED,
    shuffle: bool | None = HINTED,
    sampler: Iterable[Any] | Callable[[Any], Any] | None = HINTED,
    batch_sampler: Iterable[Any] | Callable[[Any], Any] | None = HINTED,
    num_workers: int = HINTED,
    collate_fn: Callable[..., Any] | Mapping[Any, Any] | None = HINTED,
    pin_memory: bool = HINTED,
    drop_last: bool = HINTED,
    timeout: float = HINTED,
    worker_init_fn: Callable[[int], Any] | None = HINTED,
    multiprocessing_context: BaseContext | str | None = HINTED,
    generator: torch.Generator | None = HINTED,
    *,
    prefetch_factor: int | None = HINTED,
    persistent_workers: bool = HINTED,
    pin_memory_device: str = HINTED,
    in_order: bool = HINTED,
    seed: int | None = HINTED,
    shard: bool | tuple[int, int] | None = HINTED,
    bucket: Key | Collection[Any] | None = HINTED,
    max_tokens: int | None = HINTED,
    weights: Key | Sized | None = HINTED,
    balance: Key | Sized | None = HINTED,
    transform: Callable[[Any], Any] | None = HINTED,
    skip_errors: int = HINTED,
    threads: int = HINTED,
    device: torch.device | str | int | None = HINTED,
    dataset: Any = None,
    **others: Never,
) -> Loader:
    """Load a dataset in batches: the same as ``DataLoader``'s, but gathered a column at a time.

    What is not given comes from the dataset's :func:`hints <hint>`, and then from torch's defaults.

    :param ds: a dataset or a stream.
    :param batch_size: how many rows a batch has, or None for single rows.
    :param shuffle: whether each epoch has a new random order.
    :param sampler: gives the row numbers, or is a function from the dataset to what does.
    :param batch_sampler: likewise, but gives a list of them for each batch.
    :param num_workers: how many processes make the batches.
    :param collate_fn: a function of a list of rows, or a mapping ``{column: collator}``.
    :param pin_memory: whether batches are pinned. By default they are, once CUDA is in use.
    :param drop_last: whether a short last batch is left out.
    :param timeout: how many seconds to wait for a worker or a thread.
    :param worker_init_fn: is called in each worker, with its number.
    :param multiprocessing_context: how workers are started.
    :param generator: what a loader without a seed draws its order from.
    :param prefetch_factor: how many batches each worker makes ahead.
    :param persistent_workers: whether workers stay from one epoch to the next.
    :param pin_memory_device: as for ``DataLoader``, which no longer uses it.
    :param in_order: whether the workers' batches keep their order.
    :param seed: makes the order and all random code functions of the seed and the epoch, and gives
        the loader ``set_epoch``, ``state_dict`` and ``load_state_dict``.
    :param shard: ``True`` or ``(rank, world_size)``, to take only this rank's batches.
    :param bucket: a column, or a tuple of them, by whose lengths like rows are batched together.
        Lengths that are known may be given as a column of integers, or as an array.
    :param max_tokens: with ``bucket``, the most that a batch's rows times its longest may be.
    :param weights: a column, or one number for each row. Each epoch draws as many rows as there
        are, in those proportions.
    :param balance: a column, or one label for each row, whose classes are drawn equally often.
    :param transform: a function of each collated batch, such as MixUp.
    :param skip_errors: how many rows that cannot be read are left out, each with a warning.
    :param threads: how many threads read batches ahead.
    :param device: where batches are delivered.
    :param dataset: ``DataLoader``'s name for ``ds``.
    :param others: any arguments that a later ``DataLoader`` has.

    >>> ds = toys.columns([0.5, 1.5, 2.5], ["a", "b", "c"])
    >>> next(iter(toys.batches(ds, 2)))
    [tensor([0.5000, 1.5000], dtype=torch.float64), ('a', 'b')]
    """
    given = {name: value for name, value in locals().items() if value is not HINTED}
    del given["ds"], given["dataset"], given["others"]
    ds = dataset if ds is None else ds
    if isinstance(batch_size, np.integer):
        given["batch_size"] = int(batch_size)
    if needs_view(ds) and (node := recognise(ds)):
        ds = in_front(node)
    return _loader(ds, given | others)


def _loader(ds: Any, arguments: dict[str, Any]) -> Loader:
    node, flow = recognise(ds), flow_of(ds)
    arguments = resolve(node.hints if node else hints_of(ds), arguments, ds)
    for name in (*OPTIONS, *DRAWS, "transform", "skip_errors"):
        if arguments.get(name) is None or arguments[name] is False:
            arguments.pop(name, None)
    if isinstance(ds, IterableDataset):
        ds = _forwards_only(ds, arguments)
    _check_source(ds, node, arguments)

    is_seeded = "seed" in arguments
    is_shuffled = arguments.get("shuffle") and arguments.get("batch_size", 1) is not None
    if not arguments.keys().isdisjoint((*OPTIONS, *DRAWS)) or (
        node and is_shuffled and oversized(node)
    ):
        arguments = with_batcher(ds, node, arguments)
    collate_fn = _collate_fn(ds, flow.head() if flow else node, arguments)
    if "transform" in arguments:
        check_function("transform", None, arguments["transform"])
        collate_fn = Then(collate_fn, arguments.pop("transform"))
    elif is_seeded and not isinstance(collate_fn, Collator):
        collate_fn = OfRows(collate_fn)
    arguments["collate_fn"] = collate_fn
    if (device := arguments.pop("device", None)) is not None:
        arguments["collate_fn"] = ToDevice(collate_fn, torch.device(device))
    arguments.setdefault("pin_memory", False if _is_partly_on_a_gpu(node) else None)
    has_epochs = isinstance(arguments.get("batch_sampler"), SeededBatcher)
    is_gathered = hasattr(ds, "__toys_node__") and isinstance(collate_fn, Collator)
    if node and (is_gathered or (has_epochs and node.takes_generators)):
        ds = Feed(ds, node, collate_fn)
    if flow:
        return (StreamLoader if ds.seed is None else SeededStreamLoader)(ds, **arguments)
    return (SeededLoader if has_epochs else Loader)(ds, **arguments)


def _is_partly_on_a_gpu(node: Node | None) -> bool:
    """A stock loader that is rebuilt from ours would fail to pin such data."""
    blocks = [each.in_memory() for each in node.walk()] if node and uses_cuda() else []
    arrays = [block.data for block in blocks if type(block) is Dense]
    return not all(getattr(array, "is_cpu", True) for array in arrays)


def _forwards_only(dataset: IterableDataset[Any], arguments: dict[str, Any]) -> Any:
    """The dataset to load, which takes its options out of the arguments, or refuses them."""
    flow = flow_of(dataset)
    refused = ["threads", "skip_errors", *DRAWS, *(["shuffle", *SAMPLERS] if flow else OPTIONS)]
    for name in refused:
        value = arguments.get(name)
        if not (value is None or value is False or (name in refused[:2] and value == 0)):
            first = "Use toys.shuffle(stream, buffer=n), or store" if name == "shuffle" else "Store"
            first = "Make it a toys.stream, or store" if name in OPTIONS else first
            raise ValueError(
                f"{name}= needs random access, but this {'stream' if flow else 'dataset'} can "
                f"only be read forwards. {first} its rows with toys.save."
            )
    if not flow:
        return dataset
    if arguments.keys() & {"bucket", "max_tokens"}:
        check_conflicts(arguments)
    seed, shard, bucket, most = (arguments.pop(name, None) for name in OPTIONS)
    if seed is not None:
        seed = as_seed(seed)
        check_one_order(arguments)
    size, most = (
        arguments.get("batch_size", None if most else 1),
        most and at_least(1, most, "max_tokens"),
    )
    arguments["batch_size"] = size or (1 if most else size)
    buckets = None if bucket is None else (bucket, arguments.get("collate_fn"))
    return StreamFeed(dataset, flow, seed, as_shard(shard), buckets, size, most)


def _check_source(ds: Any, node: Node | None, arguments: dict[str, Any]) -> None:
    for name in "threads", "skip_errors":
        at_least(0, arguments.get(name, 0), name)
    if node is None and not isinstance(ds, IterableDataset):
        has_keys = any(arguments.get(name) is not None for name in ("sampler", "batch_sampler"))
        if not (has_keys and hasattr(type(ds), "__getitem__")):  # Those need no length.
            check_dataset_type(ds)
    if isinstance(own := arguments.get("batch_sampler"), LengthSampler):
        check_lengths(own.lengths, ds)
    if isinstance(arguments.get("sampler"), EpochSampler) and arguments.get("batch_size", 1):
        raise TypeError("this sampler gives whole batches. Pass it as batch_sampler=.")
    if isinstance(own, ClassSampler) and len(own.codes) != len(ds):
        raise ValueError(
            f"the sampler has the labels of {len(own.codes)} rows, but this dataset has {len(ds)}. "
            "Build it after splitting."
        )


def _collate_fn(ds: Any, node: Node | None, arguments: dict[str, Any]) -> Any:
    given = arguments.get("collate_fn")
    if arguments.get("batch_size", 1) is None:
        if isinstance(given, Mapping):
            raise ValueError(
                "a mapping collate_fn collates batches, but batch_size is None. "
                "Give a batch_size, or pass collate_fn=None."
            )
        return default_convert if given is None else given
    if node is None and isinstance(given, Mapping | Tuple):
        has_rows = hasattr(ds, "__len__") and not isinstance(ds, IterableDataset | Mapping)
        node = adapt(ds) if has_rows else None
    is_ours = hasattr(ds, "__toys_node__") or isinstance(ds, StreamFeed)
    return AS_TORCH if given is None and not is_ours else as_collator(given, node)
