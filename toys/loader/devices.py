"""Pinning batches, and moving them to a device."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import torch
from torch.nn.utils.rnn import PackedSequence
from torch.utils.data import get_worker_info

from toys.blocks.dense import is_strided, pinned_tensor, to_device
from toys.collate.base import CollateFn
from toys.core.errors import throw
from toys.core.trees import map_having

SMALL_BYTES = 2**16
"""A copy of this size takes less time than a change of stream."""


def can_pin() -> bool:
    return torch.cuda.is_available() or torch.xpu.is_available()


def uses_cuda() -> bool:
    """Whether this process does. Even to ask if it could would bar its forks from CUDA."""
    return torch.cuda.is_initialized()  # type: ignore[no-untyped-call, no-any-return]


def is_current_gpu(device: torch.device) -> bool:
    """torch's pinning thread opens a context on the current GPU, whichever the batches are for."""
    return device.type == "cuda" and device.index in (None, torch.cuda.current_device())


def pinned(batch: Any) -> Any:
    """Pin what is on the CPU; torch's own pinning fails on the rest."""
    return map_having("pin_memory", _pin, batch)


def _pin(leaf: Any) -> Any:
    if isinstance(leaf, torch.Tensor):
        return pinned_tensor(leaf)
    return leaf if isinstance(leaf, PackedSequence) and not leaf.data.is_cpu else leaf.pin_memory()


def moved(batch: Any, device: torch.device) -> Any:
    return map_having("to", partial(_move, device), batch)


def _move(device: torch.device, leaf: Any) -> Any:
    if isinstance(leaf, PackedSequence):  # Its batch_sizes stay on the CPU.
        data, *orders = moved([leaf.data, leaf.sorted_indices, leaf.unsorted_indices], device)
        return type(leaf)(data, leaf.batch_sizes, *orders)
    return to_device(leaf, device) if isinstance(leaf, torch.Tensor) else leaf.to(device)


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
    stream = _copying_stream(torch.cuda.current_device() if device.index is None else device.index)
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


@cache
def _copying_stream(index: int) -> torch.cuda.Stream:
    """One for all epochs, since the allocator keeps each stream's free memory apart."""
    return torch.cuda.Stream(index)  # type: ignore[no-untyped-call]


def _start_copy(stream: torch.cuda.Stream, batch: Any) -> Callable[[], Any]:
    device, copies = stream.device, []

    def start(leaf: Any) -> Any:
        is_plain = isinstance(leaf, torch.Tensor) and leaf.is_cpu and is_strided(leaf)
        # record_stream has no kernel for sparse, nested or quantized tensors.
        if not (is_plain and leaf.nbytes > SMALL_BYTES):
            return _move(device, leaf)
        with torch.cuda.stream(stream):
            copies.append(to_device(leaf, device))
        return copies[-1]

    batch = map_having("to", start, batch)
    return partial(_arrived, batch, copies, stream.record_event()) if copies else lambda: batch


def _arrived(batch: Any, copies: list[torch.Tensor], copied: torch.cuda.Event) -> Any:
    user = torch.cuda.current_stream(copies[0].device)
    user.wait_event(copied)
    for each in copies:  # Or the allocator would hand its memory to the next copy too early.
        each.record_stream(user)
    return batch
