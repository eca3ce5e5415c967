"""Making the user's own sampler a function of a seed and an epoch."""

import copy
import random
from collections.abc import Sized
from typing import Any

import numpy as np
import torch

from toys.core.randomness import generators_seeded

_GENERATORS: dict[type, Any] = {
    torch.Generator: lambda seed: torch.Generator().manual_seed(seed),
    np.random.Generator: np.random.default_rng,
    np.random.RandomState: np.random.RandomState,
    random.Random: random.Random,
}


def run_seeded(sampler: Any, rng: np.random.Generator, epoch: int) -> list[Any]:
    """An epoch of a copy of the sampler, with its own and the global generators seeded."""
    seed = int(rng.integers(2**32))
    with generators_seeded(seed):
        return list(_reseeded(sampler, seed, epoch))


def check_seedable(sampler: Any) -> None:
    """Refuse a sampler that would give ranks different orders, or every epoch the same."""
    name = type(sampler).__name__
    if not isinstance(sampler, Sized):
        raise TypeError(f"seed and shard need a sampler with a length, which {name} lacks.")
    if type(sampler).__module__.startswith(("torch.", "toys.", "builtins", "numpy")):
        if inner := getattr(sampler, "sampler", None):
            check_seedable(inner)
        return
    used = _reseeded(sampler, 0, 0)
    first = _drawn(used)
    counters = {
        name: value for name, value in getattr(used, "__dict__", {}).items() if type(value) is int
    }
    later = copy.copy(sampler)  # As it would be after that epoch, had it counted it.
    getattr(later, "__dict__", {}).update(counters)
    if first != _drawn(_reseeded(later, 0, 0)):
        raise ValueError(
            f"{name} has an order that seed and shard cannot decide. Have it draw from a global "
            "generator or from one that it holds, or give it a set_epoch method."
        )


def _drawn(sampler: Any) -> list[Any]:
    with generators_seeded(0):
        return [np.asarray(key).tolist() for key in sampler]


def _reseeded(sampler: Any, seed: int, epoch: int) -> Any:
    if not hasattr(sampler, "__dict__"):
        return sampler
    sampler = copy.copy(sampler)
    for name, value in vars(sampler).items():
        if type(value) in _GENERATORS:
            vars(sampler)[name] = _GENERATORS[type(value)](seed)
        elif name == "sampler":
            sampler.sampler = _reseeded(value, seed, epoch)
        elif type(value) in (list, np.ndarray):  # Many shuffle these in place.
            vars(sampler)[name] = value.copy()
    if hasattr(sampler, "set_epoch"):
        sampler.set_epoch(epoch)
    return sampler
