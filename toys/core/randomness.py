"""Where randomness comes from, and how to keep the global generators out of a read."""

import hashlib
import operator
import random
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from numpy.random.bit_generator import ISeedSequence

from toys.core.generators import GLOBALS


class _Hashed(ISeedSequence):
    """Seeds a generator in a fifth of the time that a ``SeedSequence`` takes."""

    def __init__(self, key: tuple[Any, ...]) -> None:
        self.key = key

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        digest = hashlib.blake2b(repr(self.key).encode()).digest()
        return np.frombuffer(digest, np.dtype(dtype).newbyteorder("<"), n_words).astype(dtype)


def generator_for(*key: Any) -> np.random.Generator:
    """A generator that is a function of the key alone."""
    return np.random.Generator(np.random.PCG64(_Hashed(key)))  # type: ignore[arg-type]


class FromTorch(ISeedSequence):
    """Seeds a new generator for each call from torch's global one. Each thread needs its own."""

    def __init__(self) -> None:
        self.words = torch.empty(4, dtype=torch.int64, device="cpu")
        self.alias = self.words.numpy().view(np.uint64)

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        self.words.random_()
        return self.alias  # PCG64 always asks for four 64-bit words.

    def call(self, fn: Callable[[Any, np.random.Generator], Any], value: Any) -> Any:
        return fn(value, np.random.Generator(np.random.PCG64(self)))  # type: ignore[arg-type]


def draw_seed(generator: torch.Generator | None = None) -> int:
    """Draw from torch as a DataLoader does for its seeds."""
    return int(torch.empty((), dtype=torch.int64).random_(generator=generator).item())


def as_seed(seed: Any) -> int:
    if isinstance(seed, bool) or not hasattr(seed, "__index__"):
        raise TypeError(f"seed must be an integer, not {seed!r}.")
    return operator.index(seed)


@contextmanager
def generators_kept() -> Iterator[None]:
    """Undo whatever the body draws from Python's, NumPy's and torch's global generators."""
    with GLOBALS.kept(), ExitStack() as undo:
        # These are all that torch.manual_seed seeds.
        for name in "cuda", "xpu", "mps", "mtia", torch._C._get_privateuse1_backend_name():
            if (backend := getattr(torch, name, None)) is None:
                continue
            if _has_started(backend):
                for k in range(backend.device_count()):
                    undo.callback(backend.set_rng_state, backend.get_rng_state(k), k)
            elif queue := getattr(backend, "_lazy_seed_tracker", None):
                undo.callback(_queue_again, backend, dict(vars(queue)))
        yield


def _has_started(backend: Any) -> bool:
    """Whether its generators exist. To ask for their states any earlier would start it."""
    if hasattr(backend, "is_initialized"):
        return bool(backend.is_initialized())
    is_usable = hasattr(backend, "get_rng_state") and hasattr(backend, "_is_in_bad_fork")
    return is_usable and backend.is_available() and not backend._is_in_bad_fork()


def _queue_again(backend: Any, seeds: dict[str, Any]) -> None:
    """Put back the seeds that were waiting for a back end to start, or use them if it has."""
    queue = backend._lazy_seed_tracker
    vars(queue).update(seeds)
    if _has_started(backend):
        if hasattr(backend, "seed_all"):  # A device that had no seed gets a random one.
            backend.seed_all()
        for seed, _ in filter(None, queue.get_calls()):
            seed()


@contextmanager
def generators_seeded(seed: int) -> Iterator[None]:
    """Run the body alike in every process, and leave the global generators as they were."""
    with generators_kept():
        torch.default_generator.manual_seed(seed)
        np.random.seed(seed)
        random.seed(seed)
        yield
