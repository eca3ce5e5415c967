import random

import numpy as np
import pandas as pd
import pytest
import torch

import toys
from tests.support import DATA, needs_data
from toys.testing import assert_no_leak, check_dataset

X = np.arange(20.0).reshape(10, 2)


@pytest.mark.parametrize(
    "features",
    [
        X,
        torch.tensor(X),
        pd.DataFrame(X, columns=["a", "b"]),
        [str(row) for row in X],
        [[7] * n for n in range(10)],
        [{"n": n} for n in range(10)],
        np.append(np.nan, np.arange(9)),
        2**60 + np.arange(10),
    ],
    ids=type,
)
def test_equal_features_are_counted(features):
    train = toys.columns(features, np.zeros(10))
    twin = toys.columns(features, np.ones(10))
    assert_no_leak(train[:6], twin[6:])
    with pytest.raises(AssertionError, match=r"(?s)^2 of the 5 .*test row 3, train row 0.*groups="):
        assert_no_leak(train[:6], twin[[7, 8, 9, 0, 5]])
    assert_no_leak(train[:6], twin[:6], supervised=False)


def test_features_are_equal_in_any_dtype_and_order():
    frame = pd.DataFrame({"a": [1, 2], "b": [3, 4], "y": [0, 1]})
    with pytest.raises(AssertionError, match="2 with equal features"):
        assert_no_leak(frame, frame[["y", "b", "a"]].astype("float32"))


def test_a_changed_copy_is_found_by_its_origin():
    ds = toys.columns(X, np.zeros(10))
    with pytest.raises(AssertionError, match="3 with the same origin"):
        assert_no_leak(ds[:8], toys.map(ds, np.negative, column=0)[5:])


def test_windows_that_overlap_are_found():
    windows = toys.windows(toys.columns(np.arange(20)), 4)
    with pytest.raises(AssertionError, match="3 with windows that overlap"):
        assert_no_leak(windows[:10], windows[10:])
    assert_no_leak(*toys.split(windows, 0.5, shuffle=False))


@needs_data
def test_groups_mend_the_leak_in_the_surnames():
    ds = toys.lines(toys.files(DATA / "names", "{language}.txt"))
    with pytest.raises(AssertionError, match="with equal features"):
        assert_no_leak(*toys.split(ds, 0.8))
    assert_no_leak(*toys.split(ds, 0.8, groups=0))


class Reseeding:
    def __init__(self, library):
        self.library = library

    def __len__(self):
        return 20

    def __getitem__(self, i):
        {"random": random.seed, "numpy": np.random.seed, "torch": torch.manual_seed}[self.library](
            i
        )
        return i


@pytest.mark.parametrize("library", ["random", "numpy", "torch"])
def test_reseeding_a_global_generator_is_a_fault(library):
    with pytest.raises(AssertionError, match="seeds"):
        check_dataset(Reseeding(library))
