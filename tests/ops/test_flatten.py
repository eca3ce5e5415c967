import numpy as np
import torch

import toys
from tests.support import Foreign, one_batch


def test_flatten_rounds_no_integer():
    ds = toys.columns(torch.zeros(1, 2, dtype=torch.half), np.array([2**24 + 1]), [0])
    assert toys.flatten(ds)[0][0][-1] == one_batch(toys.flatten(ds))[0][0][-1] == 2**24 + 1


def test_flatten_reads_only_the_row_that_tells_the_names():
    rows = Foreign([{"a": 1, "b": 2, "y": 3}] * 9)
    toys.flatten(rows)
    assert rows.asked == [0]
    toys.flatten(toys.columns(rows, range(9)))
    assert rows.asked == [0]
