"""Looking into the user's module, also where torch has compiled or wrapped it."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

from toys.core.signatures import parameters_of


def own_copy(module: Any) -> nn.Module:
    built = module if isinstance(module, nn.Module) or not callable(module) else module()
    if not isinstance(built, nn.Module):
        raise TypeError(f"module must be a torch module or a function that builds one: {built!r}.")
    # Lazy batch norm has buffers that torch cannot copy.
    lazy: list[Any] = [each for each in built.buffers() if nn.parameter.is_lazy(each)]
    blanks = {id(each): type(each)(device=each.device, dtype=each.dtype) for each in lazy}
    return copy.deepcopy(built, blanks)  # A function may hand out the same layers every time.


def unwrapped(module: Any) -> Any:
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return unwrapped(module.module)
    return unwrapped(module._orig_mod) if hasattr(module, "_orig_mod") else module


def needs_stack(module: nn.Module, width: int, columns: list[Any]) -> bool:
    """Whether ``forward`` needs only one argument, and the other columns are not for the rest."""
    least, most = _arguments(unwrapped(module))
    ranks = {getattr(column, "ndim", None) for column in columns}
    is_table = width > 1 and ranks == {1 if len(columns) > 1 else 2}
    return least <= 1 <= most and (most < max(width, 2) or (is_table and most < torch.inf))


def _arguments(module: nn.Module) -> tuple[int, float]:
    """The fewest and the most that ``forward`` takes by position."""
    every = parameters_of(module.forward).values()
    own = [each for each in every if each.kind < each.VAR_POSITIONAL]
    is_open = any(each.kind == each.VAR_POSITIONAL for each in every)
    return sum(each.default is each.empty for each in own), torch.inf if is_open else len(own)


@contextmanager
def running_statistics(module: nn.Module) -> Iterator[None]:
    """Have batch norm use its running statistics for a while, since one row has none."""
    kinds = nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d
    layers = [each for each in module.modules() if isinstance(each, kinds) and each.training]
    for layer in layers:
        layer.eval()
    try:
        yield
    finally:
        for layer in layers:
            layer.train()
