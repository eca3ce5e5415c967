from torch.utils.data import Subset

import toys
from tests.support import one_batch


def test_a_subset_of_keys_is_left_alone():
    ds = Subset({("a",): 1, ("b",): 2}, [("b",), ("a",)])
    assert list(toys.concat(ds)) == one_batch(ds) == [2, 1]
