"""The random generators that the user's code draws from: keeping, seeding and watching them."""

import hashlib
import pickle
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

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
    return _Handle(generator.get_state, generator.set_state, generator.seed)


class Generators:
    """Some generators of Python's, NumPy's or torch's, handled as one."""

    def __init__(self, *generators: Any) -> None:
        self.handles = list(map(_handle, generators))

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
        with self.kept():
            self.seed(*key)
            return function(*given)


GLOBAL_GENERATORS = random, np.random, torch.default_generator
GLOBALS = Generators(*GLOBAL_GENERATORS)
