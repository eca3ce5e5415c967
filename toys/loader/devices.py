"""Pinning batches, and moving them to a device."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch.nn.utils.rnn import PackedSequence
from torch.utils.data import get_worker_info

from toys.collate.base import CollateFn
from toys.core.errors import throw
from toys.core.trees import map_leaves


def can_pin() -> bool:
    return torch.cuda.is_available() or torch.xpu.is_available()


def pinned(batch: Any) -> Any:
    """Pin what is on the CPU; torch's own pinning fails on the rest."""
    return map_leaves(_pin, batch)


def _pin(leaf: Any) -> Any:
    data = leaf.data if isinstance(leaf, PackedSequence) else leaf
    if isinstance(data, torch.Tensor) and not data.is_cpu:
        return leaf
    return leaf.pin_memory() if hasattr(leaf, "pin_memory") else leaf


def moved(batch: Any, device: torch.device) -> Any:
    return map_leaves(lambda leaf: leaf.to(device) if hasattr(leaf, "to") else leaf, batch)


@dataclass(frozen=True)
class ToDevice:
    """The ``collate_fn`` of a loader with ``device=``, so that a rebuilt one delivers too."""

    collate_fn: CollateFn
    device: torch.device

    def __call__(self, rows: Any) -> Any:
        batch = self.collate_fn(rows)
        return (
            moved(batch, self.device)
            if get_worker_info() is None
            else _OnArrival(batch, self.device)
        )


@dataclass
class _OnArrival:
    """Moves a batch as the main process unpickles it: a forked worker cannot use CUDA."""

    batch: Any
    device: torch.device

    def __reduce__(self) -> Any:
        return moved, (self.batch, self.device)


def delivered(batches: Iterator[Any], device: torch.device) -> Iterator[Any]:
    """The batches on a device. On CUDA, each is copied while the one before it is used."""
    if device.type != "cuda":
        return map(partial(moved, device=device), batches)
    stream = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
    return map(operator.call, one_ahead(batches, partial(_start_copy, stream)))


def one_ahead(
    batches: Iterator[Any], start: Callable[[Any], Callable[[], Any]]
) -> Iterator[Callable[[], Any]]:
    """Yield ``start(batch)`` only after starting the next. An error keeps its place."""
    waiting = None
    while True:
        try:
            upcoming = start(next(batches))
        except StopIteration:
            break
        except Exception as error:
            upcoming = partial(throw, error)
        if waiting is not None:
            yield waiting
        waiting = upcoming
    if waiting is not None:
        yield waiting


def _start_copy(stream: torch.cuda.Stream, batch: Any) -> Callable[[], Any]:
    with torch.cuda.stream(stream):
        copy = map_leaves(partial(_copy_from_cpu, stream.device), batch)
    copied = stream.record_event()

    def finish() -> Any:
        user = torch.cuda.current_stream(stream.device)
        user.wait_event(copied)
        map_leaves(partial(_mark_used, user), copy)
        return moved(copy, stream.device)  # What was on another GPU goes in its stream's order.

    return finish


def _copy_from_cpu(device: torch.device, leaf: Any) -> Any:
    on_cpu = isinstance(leaf, torch.Tensor) and leaf.is_cpu
    return leaf.pin_memory().to(device, non_blocking=True) if on_cpu else leaf


def _mark_used(stream: torch.cuda.Stream, leaf: Any) -> None:
    """Keep the allocator from handing the memory to the next copy while ``stream`` reads it."""
    if isinstance(leaf, torch.Tensor) and leaf.device == stream.device:
        leaf.record_stream(stream)
