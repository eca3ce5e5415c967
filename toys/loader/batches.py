"""From the arguments of ``batches`` to a loader."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch.utils.data import IterableDataset, default_convert

from toys.blocks import Dense
from toys.collate.base import Collator
from toys.collate.by_column import as_collator
from toys.collate.default import AS_TORCH
from toys.collate.plain import Tuple
from toys.core.checks import at_least
from toys.core.hints import TORCH_ARGUMENTS, hints_of, resolve
from toys.loader.batcher import SeededBatcher
from toys.loader.devices import ToDevice
from toys.loader.feed import Feed
from toys.loader.loader import Loader, SeededLoader
from toys.loader.options import OPTIONS, with_batcher
from toys.loader.order import check_lengths
from toys.loader.streaming import StreamFeed, forwards_only
from toys.node import Node
from toys.ops.flow import flow_of
from toys.samplers import LengthSampler
from toys.sources import adapt, check_dataset_type, recognise


def make_loader(ds: Any, positional: tuple[Any, ...], arguments: dict[str, Any]) -> Loader:
    node, flow = recognise(ds), flow_of(ds)
    arguments = resolve(
        node.hints if node else hints_of(ds), _by_keyword(positional, arguments), ds
    )
    for name in OPTIONS:
        if arguments.get(name) is None or arguments[name] is False:
            arguments.pop(name, None)
    if isinstance(ds, IterableDataset):
        ds = forwards_only(ds, arguments)
    _check_source(ds, node, arguments)

    is_seeded = "seed" in arguments or "shard" in arguments
    augmented = is_seeded and node is not None and node.augmented
    if not arguments.keys().isdisjoint(OPTIONS):
        arguments = with_batcher(ds, arguments, augmented=augmented)
    collate_fn = arguments["collate_fn"] = _collate_fn(ds, flow.head() if flow else node, arguments)
    if (device := arguments.pop("device", None)) is not None:
        arguments["collate_fn"] = ToDevice(collate_fn, torch.device(device))
    elif "pin_memory" not in arguments and torch.cuda.is_available():
        blocks = [each.in_memory() for each in node.walk()] if node else []
        arrays = [block.data for block in blocks if isinstance(block, Dense)]
        arguments["pin_memory"] = all(getattr(array, "is_cpu", True) for array in arrays)
    if node and (augmented or (hasattr(ds, "__toys_node__") and isinstance(collate_fn, Collator))):
        ds = Feed(ds, node, collate_fn)
    kind = SeededLoader if isinstance(arguments.get("batch_sampler"), SeededBatcher) else Loader
    return kind(ds, **arguments)


def _by_keyword(positional: tuple[Any, ...], arguments: dict[str, Any]) -> dict[str, Any]:
    if len(positional) > len(TORCH_ARGUMENTS):
        raise TypeError("batches got too many positional arguments. Pass them by keyword.")
    for name, value in zip(TORCH_ARGUMENTS, positional, strict=False):
        if name in arguments:
            raise TypeError(f"batches got {name} both by position and by keyword.")
        arguments[name] = value
    if isinstance(arguments.get("batch_size"), np.integer):
        arguments["batch_size"] = int(arguments["batch_size"])
    return arguments


def _check_source(ds: Any, node: Node | None, arguments: dict[str, Any]) -> None:
    at_least(0, arguments.get("threads", 0), "threads")
    if node is None and not isinstance(ds, IterableDataset):
        has_keys = any(arguments.get(name) is not None for name in ("sampler", "batch_sampler"))
        if not (has_keys and hasattr(type(ds), "__getitem__")):  # Those need no length.
            check_dataset_type(ds)
    if isinstance(own := arguments.get("batch_sampler"), LengthSampler):
        check_lengths(own.lengths, ds)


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
