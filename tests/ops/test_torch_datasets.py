import torch
from torch.utils.data import ConcatDataset, Subset, TensorDataset

import toys
from tests.support import one_batch


def test_a_subset_of_keys_is_left_alone():
    ds = Subset({("a",): 1, ("b",): 2}, [("b",), ("a",)])
    assert list(toys.concat(ds)) == one_batch(ds) == [2, 1]


def test_a_long_sum_of_torch_datasets_is_one_concat():
    first, *rest = [TensorDataset(torch.tensor([k])) for k in range(2000)]
    ds = toys.concat(sum(rest, first))
    assert toys.arrays(ds)[0].tolist() == list(range(2000))


def test_an_inner_concat_keeps_its_hints():
    inner = ConcatDataset([[1], [2]])
    inner.hints = {"batch_size": 2}
    assert toys.concat(ConcatDataset([inner, [3]])).hints == {"batch_size": 2}
