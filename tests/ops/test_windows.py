import pickle
import tracemalloc

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import toys
from tests.support import (
    Foreign,
    assert_identical,
    plain,
)


def test_repeat_and_windows_copy_nothing():
    X = np.zeros((100_000, 4))
    tracemalloc.start()
    ds = toys.repeat(toys.windows(toys.columns(X), 100), 10**9)[5::7]
    assert toys.shape(ds) == ((100, 4),)
    assert tracemalloc.get_traced_memory()[1] < 100_000
    tracemalloc.stop()
    next(iter(toys.batches(ds, 2)))
    assert len(pickle.dumps(ds)) < 1.1 * X.nbytes
    assert len(toys.repeat(X, 0)) == len(toys.repeat([], 3)) == 0


@pytest.mark.parametrize(("size", "step"), [(1, 1), (3, 1), (3, 2), (2, 5), (7, 1), (8, 1)])
@pytest.mark.parametrize(
    "make",
    [
        toys.columns,
        lambda X, y: toys.columns(torch.from_numpy(X), y.tolist()),
        lambda X, y: toys.columns(X[::-1], y[::-1])[::-1],
        lambda X, y: toys.concat(toys.columns(X[:3], y[:3]), toys.columns(X, y)[[3, 4, 5, 6]]),
        lambda X, y: toys.columns(Foreign(X), y.astype(str).tolist()),
        lambda X, y: Foreign(zip(X, y, strict=True)),
    ],
)
def test_windows(make, size, step):
    source = make(np.arange(14.0).reshape(7, 2), np.arange(7))
    rows = plain([source[i] for i in range(7)])
    starts = range(0, 7 - size + 1, step)
    expected = [[[row[j] for row in rows[i : i + size]] for j in (0, 1)] for i in starts]
    ds = toys.windows(source, size, step=step)
    assert plain(list(ds)) == expected
    if expected:
        assert toys.shape(ds) == ((size, 2), (size,))
        batch = plain(next(iter(toys.batches(ds, 9))))
        assert plain(list(zip(*batch, strict=True))) == expected
        features = toys.select(ds, 0)
        assert_identical(list(toys.batches(features, 2)), list(DataLoader(features, 2)))


@pytest.mark.parametrize("kind", [np.array, torch.tensor])
def test_windows_of_interleaved_series_follow_a_change_to_their_array(kind):
    values = kind([0.0, 10.0, 1.0, 11.0])
    ds = toys.windows(toys.columns(values), 2, groups=[0, 1, 0, 1])
    assert plain(list(ds)) == [[[0, 1]], [[10, 11]]]
    values -= 1
    assert plain(list(toys.batches(ds, 2))) == [[[[-1, 0], [9, 10]]]]
