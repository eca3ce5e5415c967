import tracemalloc
from collections import namedtuple

import numpy as np
import pytest
import torch

import toys
from tests.support import Foreign


def test_names():
    assert toys.names(toys.columns(x=[1], y=[2])) == ("x", "y")
    assert toys.names([namedtuple("P", "a b")(1, 2)]) == ("a", "b")
    mixed = toys.zip(Foreign([{"a": 1}]), [2], toys.columns(b=[3]))
    assert toys.names(mixed) == ("a", None, "b") and mixed[0] == (1, 2, 3)
    assert toys.select(toys.select(mixed, "b", "a"), "a")[0] == (1,)
    assert toys.zip(Foreign([{"a": 1}]), {"b": [2]})[0] == {"a": 1, "b": 2}
    assert toys.select(toys.zip(Foreign([{"a": 1}]), {"b": [2]}), "b")[0] == {"b": 2}


def test_arrays_are_copies():
    X = np.zeros((3, 2))
    for ds in (toys.columns(X), toys.columns(torch.from_numpy(X)), Foreign([(x,) for x in X])):
        toys.arrays(ds)[0][:] = 1
    assert not X.any()


def test_arrays_round_no_integer():
    assert toys.arrays([(2**63 + 1,), (-1,)])[0].tolist() == [2**63 + 1, -1]


def test_lengths():
    cells = [[1, 2, 3], [], [4]]
    for ds in (toys.columns(cells), Foreign([(cell,) for cell in cells]), ["abc", "", "é"]):
        assert toys.lengths(ds).tolist() == [3, 0, 1]
    assert toys.lengths(toys.columns(y=[0] * 3, x=cells)[::-1], "x").tolist() == [1, 0, 3]
    assert toys.lengths(toys.columns(np.ones((2, 7, 3)))).tolist() == [7, 7]
    for bare in ([["ab", "c"], ["d"]], [1, 2]):
        with pytest.raises((TypeError, ValueError), match=r"toys\.columns"):
            toys.lengths(bare)


def test_lengths_take_32_bytes_a_row():
    ds = toys.shuffle(toys.columns([[7], [7, 7]] * 150_000))
    tracemalloc.start()
    try:
        toys.lengths(ds)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak <= 32 * len(ds)
