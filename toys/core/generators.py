"""The random generators that the user's code draws from: keeping, seeding and watching them."""

import gc
import hashlib
import pickle
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np
import torch

MOST_SEARCHED, MOST_IN_ONE = 20_000, 200

KINDS = (np.random.Generator, np.random.RandomState, random.Random, torch.Generator)


class _Handle(NamedTuple):
    get: Callable[[], Any]
    set: Callable[[Any], Any]
    seed: Callable[[int], Any]


def _handle(generator: Any) -> _Handle:
    if isinstance(generator, torch.Generator):  # As an array, its state pickles without an address.
        return _Handle(
            lambda: generator.get_state().numpy(),
            lambda state: generator.set_state(torch.from_numpy(state)),
            generator.manual_seed,
        )
    if isinstance(generator, np.random.Generator):
        bits = generator.bit_generator
        put = partial(setattr, bits, "state")
        return _Handle(lambda: bits.state, put, lambda seed: put(type(bits)(seed).state))
    if generator is random or isinstance(generator, random.Random):
        return _Handle(generator.getstate, generator.setstate, generator.seed)
    return _Handle(partial(_legacy_state, generator), generator.set_state, generator.seed)


def _legacy_state(generator: Any) -> dict[str, Any]:
    state: dict[str, Any] = generator.get_state(legacy=False)
    if "key" in state["state"]:  # NumPy restores a list many times faster than an array.
        state["state"]["key"] = state["state"]["key"].tolist()
    return state


class Generators:
    """Some generators of Python's, NumPy's or torch's, handled as one."""

    def __init__(self, *generators: Any) -> None:
        self.generators, self.handles = generators, list(map(_handle, generators))

    def snapshot(self) -> bytes:
        """A value that is only the same again if nothing has been drawn."""
        return pickle.dumps([handle.get() for handle in self.handles])

    @contextmanager
    def kept(self) -> Iterator[None]:
        """Undo whatever the body draws."""
        states = [handle.get() for handle in self.handles]
        try:
            yield
        finally:
            for handle, state in zip(self.handles, states, strict=True):
                handle.set(state)

    def seed(self, *key: Any) -> None:
        """Give each a seed of its own: from the same one, all three would draw the same bits."""
        digest = hashlib.shake_128(repr(key).encode()).digest(4 * len(self.handles))
        for handle, seed in zip(self.handles, np.frombuffer(digest, "<u4").tolist(), strict=True):
            handle.seed(seed)

    def run(self, key: tuple[Any, ...] | None, function: Callable[..., Any], *given: Any) -> Any:
        """Call a function such that its draws depend on the key alone, if there is a key."""
        if key is None:
            return function(*given)
        # A GPU's generator exists only once CUDA has started.
        has_gpu = torch.cuda.is_initialized()  # type: ignore[no-untyped-call]
        gpu = [torch.cuda.default_generators[torch.cuda.current_device()]] if has_gpu else []
        every = Generators(*self.generators, *gpu) if gpu else self
        with every.kept():
            every.seed(*key)
            return function(*given)


def held_by(owner: Any, most: int = MOST_SEARCHED) -> list[Any]:
    """The generators that a function or a dataset holds, among the ``most`` nearest objects."""
    found = (value for value in islice(reachable(owner), most) if isinstance(value, KINDS))
    return [each for each in found if not isinstance(each, random.SystemRandom)]


def is_library(module: Any) -> bool:
    package = str(module).partition(".")[0]
    return package in sys.stdlib_module_names or package in ("numpy", "torch", "toys")


def reachable(dataset: Any) -> Iterator[Any]:
    """A dataset's attributes and the globals that its code names, and theirs; not its bulk data."""
    found, seen = [dataset], {id(dataset)}
    for value in islice(found, MOST_SEARCHED):
        yield value
        if isinstance(value, type | FunctionType) and is_library(value.__module__):
            inside: list[Any] = []  # From there the search would wander through the whole process.
        elif isinstance(value, FunctionType):
            named = map(value.__globals__.get, value.__code__.co_names)
            inside = [value.__closure__, value.__defaults__, *named]
        else:
            inside = [] if isinstance(value, ModuleType) else gc.get_referents(value)
        fresh = {id(each): each for each in inside[:MOST_IN_ONE] if id(each) not in seen}
        seen.update(fresh)
        found += fresh.values()


GLOBAL_GENERATORS = random, np.random, torch.default_generator
GLOBALS = Generators(*GLOBAL_GENERATORS)
