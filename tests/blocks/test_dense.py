"""Columns that are on a GPU."""

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import toys
from tests.gpu import waits_for_the_gpu
from tests.support import assert_identical, leaves, needs_cuda, seed_all

pytestmark = needs_cuda

VIEWS = {
    "whole": lambda ds: ds,
    "slice": lambda ds: ds[::-3],
    "subset": lambda ds: ds[[5, 2, 2, -1]],
    "shuffle": lambda ds: toys.shuffle(ds, seed=0),
    "concat": lambda ds: toys.concat(ds[7:], toys.map(ds, torch.clone, column=0), ds),
    "concat of arrays": lambda ds: toys.concat(ds[7:], ds, ds[:2]),
    "cache": toys.cache,
}


@pytest.mark.parametrize("how", [{}, {"threads": 2}, {"device": "cuda"}], ids=str)
@pytest.mark.parametrize("name", VIEWS)
def test_views_give_the_stock_batches(name, how):
    X, y = torch.randn(4, 20, 3, device="cuda").transpose(0, 1), torch.arange(20, device="cuda")
    before, ds = X.clone(), VIEWS[name](toys.columns(X, y))
    seed_all()
    expected = list(DataLoader(list(ds), 3, shuffle=True))
    seed_all()
    actual = list(toys.batches(ds, 3, shuffle=True, **how))
    assert_identical(actual, expected)
    for tensor in leaves(actual):
        assert tensor.is_cuda and tensor.is_contiguous()
        tensor.zero_()
    assert torch.equal(X, before)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "uint16", "bfloat16", "float64", "complex64"])
def test_dtypes(dtype):
    X = torch.arange(12).reshape(6, 2).to(getattr(torch, dtype))
    batch = next(iter(toys.batches(X.cuda(), batch_sampler=[[4, 0]])))
    assert_identical(batch.cpu(), torch.stack([X[4], X[0]]))


def test_gradients_reach_the_column():
    X = torch.ones(3, 2, device="cuda", requires_grad=True)
    next(iter(toys.batches(X, batch_sampler=[[2, 0, 2]]))).sum().backward()
    assert X.grad[:, 0].tolist() == [1, 0, 2]


@pytest.mark.parametrize("size", [4000, 50_000])
@pytest.mark.parametrize("name", ["whole", "shuffle", "concat of arrays"])
def test_a_gather_does_not_wait(name, size):
    X = torch.ones(50_000, 2, device="cuda")
    loader = toys.batches(VIEWS[name](toys.columns(X, np.arange(len(X)))), size, shuffle=True)
    assert waits_for_the_gpu(lambda: X[torch.tensor([0], device="cuda")])
    assert not waits_for_the_gpu(lambda: list(loader))
