"""An epoch's row numbers, drawn exactly as torch draws them, but as arrays."""

import operator
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch.utils.data import BatchSampler, RandomSampler, SequentialSampler

from toys.core.computed import Permutation
from toys.core.limits import MOST_SHUFFLED_ROWS
from toys.core.randomness import draw_seed
from toys.core.selections import Index
from toys.loader.threads import Defer
from toys.node import Node


def stock_order(batch_sampler: Any, node: Node | None) -> Callable[..., Iterator[Index]] | None:
    """A function that starts an epoch, if this is one of torch's own samplers over all the rows."""
    if type(batch_sampler) is not BatchSampler:
        return None
    sampler: Any = batch_sampler.sampler
    size, drop_last = batch_sampler.batch_size, batch_sampler.drop_last
    if type(sampler) not in (SequentialSampler, RandomSampler):
        return None
    length = len(sampler.data_source)
    if len(sampler) != length or (node is not None and node.length != length):
        return None
    if type(sampler) is SequentialSampler:
        return lambda *_: chain.from_iterable(_in_order(length, size, drop_last))
    if sampler.replacement or not length:
        return None
    if length > MOST_SHUFFLED_ROWS:
        return lambda *_: chain.from_iterable(_computed(length, size, drop_last, sampler))
    return lambda defer=operator.call: chain.from_iterable(
        _shuffled(length, size, drop_last, sampler, defer)
    )


def _in_order(length: int, size: int, drop_last: bool) -> Iterator[Iterable[Index]]:
    whole = length - length % size
    stride = max(2**16 // size, 1) * size
    for start in range(0, whole, stride):
        yield np.arange(start, min(start + stride, whole)).reshape(-1, size)
    if whole < length and not drop_last:
        yield [np.arange(whole, length)]


def _computed(
    length: int, size: int, drop_last: bool, sampler: RandomSampler
) -> Iterator[Iterable[Index]]:
    """An order of toys' own, since torch's would take over 10 GB as a list of Python integers."""
    order = Permutation(range(length), length, draw_seed(sampler.generator))
    for batches in map(np.asarray, _in_order(length, size, drop_last)):
        yield order.take(batches.reshape(-1)).reshape(batches.shape)


def _shuffled(
    length: int, size: int, drop_last: bool, sampler: RandomSampler, defer: Defer
) -> Iterator[Iterable[Index]]:
    shared = sampler.generator
    generator = torch.Generator().manual_seed(draw_seed()) if shared is None else shared
    order = torch.randperm(length, generator=generator).numpy(force=True)
    whole = length - length % size
    if whole:
        yield order[:whole].reshape(-1, size)
    if shared is not None:
        # RandomSampler draws and discards a second permutation at this very point.
        defer(lambda: torch.randperm(length, generator=shared))
    if whole < length and not drop_last:
        yield [order[whole:]]
