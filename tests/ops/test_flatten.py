import numpy as np
import torch

import toys
from tests.support import one_batch


def test_flatten_rounds_no_integer():
    ds = toys.columns(torch.zeros(1, 2, dtype=torch.half), np.array([2**24 + 1]), [0])
    assert toys.flatten(ds)[0][0][-1] == one_batch(toys.flatten(ds))[0][0][-1] == 2**24 + 1
