import numpy as np
import pytest
import torch

import toys


@pytest.mark.parametrize("make", [list, np.array, torch.tensor])
def test_masks_and_positions(make):
    assert list(toys.subset("abc", make([True, False, True]))) == ["a", "c"]
    assert list(toys.subset("abc", make([1, 0, 1]))) == ["b", "a", "b"]
    with pytest.raises(TypeError, match="integers or booleans"):
        toys.subset("abc", make([1.0]))
    with pytest.raises(IndexError, match="mask of 2"):
        toys.subset("abc", make([True, False]))
    with pytest.raises(IndexError, match="index 4"):
        toys.subset("abcd", make([0, 4]))


def test_a_subset_does_not_follow_its_index_array():
    indices = np.array([0, 1])
    ds = toys.subset("abc", indices)
    indices[0] = 2
    assert list(ds) == ["a", "b"]
