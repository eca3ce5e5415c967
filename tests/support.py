"""Datasets and comparisons that many tests share."""

import os
import random
import traceback
from collections import deque
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pytest
import torch

import toys

DATA = Path(os.environ.get("TOYS_DATA", Path(__file__).parents[2] / "shared" / "data"))
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="TOYS_DATA names no folder of real data")
needs_cuda = pytest.mark.cuda


class Foreign:
    """Answers any index, never with IndexError, and logs what it was asked."""

    def __init__(self, rows, hints=None):
        self.rows, self.asked = list(rows), []
        if hints is not None:
            self.hints = hints

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, i):
        self.asked.append(i)
        return self.rows[i % len(self.rows)]


class Failing(Foreign):
    def __init__(self, rows, bad, error):
        super().__init__(rows)
        self.bad, self.error = bad, error

    def __getitem__(self, i):
        if i == self.bad:
            raise self.error("from the user's code")
        return super().__getitem__(i)


class Noisy(Foreign):
    """Draws from every global generator, as an augmenting dataset does."""

    def __getitem__(self, i):
        return self.rows[i], torch.rand(()).item() + np.random.rand() + random.random()


def seed_all(seed=0):
    torch.manual_seed(seed)
    np.random.seed(seed)
    random.seed(seed)


def generator_states():
    _, key, position, *_ = np.random.get_state()
    return torch.get_rng_state().tolist(), key.tolist(), position, random.getstate()


def assert_identical(a, b):
    """Equal in structure, type, dtype and value. Tuples and dicts may be of a subclass."""
    if isinstance(a, torch.Tensor):
        torch.testing.assert_close(a, b, rtol=0, atol=0, equal_nan=True)
    elif isinstance(a, np.ndarray):
        assert type(b) is np.ndarray
        np.testing.assert_array_equal(a, b, strict=True)
    elif isinstance(a, Mapping):
        assert isinstance(b, Mapping) and set(a) == set(b)
        for key in a:
            assert_identical(a[key], b[key])
    elif isinstance(a, list | tuple | deque):
        assert isinstance(b, tuple if isinstance(a, tuple) else type(a)), (a, b)
        assert getattr(a, "_fields", None) == getattr(b, "_fields", None)
        for x, y in zip(a, b, strict=True):
            assert_identical(x, y)
    else:
        assert type(a) is type(b), (a, b)
        assert a == b or (a != a and b != b)


def leaves(value):
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [leaf for item in value for leaf in leaves(item)]
    return [value]


def plain(value):
    """Nested Python lists and dicts of the same values."""
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def told(error):
    """An exception's message and notes."""
    # A traceback would keep a loader's workers until a collection, which then waits for them.
    traceback.clear_frames(error.__traceback__)
    return "\n".join([str(error), *getattr(error, "__notes__", [])])


def one_batch(ds, **arguments):
    return plain(next(iter(toys.batches(ds, len(ds), **arguments))))


def load(ds, size=9, **arguments):
    return plain(list(toys.batches(ds, size, **arguments)))


def sources(rows):
    """The same rows with a known form, and with one that only a read can tell."""
    return [toys.columns(*zip(*rows, strict=True)), Foreign(rows), toys.zip(Foreign(rows))]
