"""What programs do with a ``DataLoader`` besides iterating over it."""

import copy

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, Subset, TensorDataset

import toys
from tests.support import Foreign, plain


def rows(loader):
    return [row for (column,) in plain(list(loader)) for row in column]


def some_of_ten():
    return Subset(TensorDataset(torch.arange(10)), [0, 1, 2])


@pytest.mark.parametrize(
    "ds", [TensorDataset(torch.ones(2)), torch.ones(2), np.ones(2), [1, 2], some_of_ten()], ids=type
)
def test_the_dataset_is_the_users_own(ds):
    assert toys.batches(ds).dataset is ds


def rebuilt_by_accelerate(loader):
    return pytest.importorskip("accelerate").Accelerator(cpu=True).prepare(loader)


@pytest.mark.parametrize("rebuilt", [rebuilt_by_accelerate, lambda own: DataLoader(own.dataset)])
def test_a_rebuilt_loader_sees_new_indices(rebuilt):
    ds = some_of_ten()
    loader = rebuilt(toys.batches(ds, 3))
    assert rows(loader) == [0, 1, 2]
    ds.indices = [7, 8, 9]
    assert rows(loader) == [7, 8, 9]
    ds.indices.reverse()
    assert rows(loader) == [9, 8, 7]


@pytest.mark.parametrize("rebuilt", [rebuilt_by_accelerate, lambda own: own])
def test_a_copy_of_the_dataset_is_another(rebuilt):
    loader = rebuilt(toys.batches(some_of_ten(), 3))
    held_out = copy.copy(loader.dataset)
    held_out.indices = [8, 9]
    assert rows(loader) == [0, 1, 2] and rows(toys.batches(held_out)) == [8, 9]


def test_a_patched_tensor_dataset_is_obeyed(monkeypatch):
    monkeypatch.setattr(TensorDataset, "__getitem__", lambda self, i: (-self.tensors[0][i],))
    assert rows(toys.batches(some_of_ten(), 3)) == [0, -1, -2]


def channels_last(images):
    return torch.stack(images).contiguous(memory_format=torch.channels_last)


def test_a_batch_from_a_worker_keeps_its_layout():
    images = torch.rand(2, 3, 4, 5)
    (batch,) = toys.batches(list(images), 2, collate_fn=channels_last, num_workers=1)
    assert batch.equal(images) and batch.is_contiguous(memory_format=torch.channels_last)


def test_the_loaders_class_takes_positional_arguments():
    ds = some_of_ten()
    assert plain(list(type(toys.batches(ds))(ds, 3))) == [[[0, 1, 2]]]


def test_hints_that_mean_something_else_are_left_alone():
    assert plain(list(toys.batches(Foreign([1, 2], hints=["odd", "even"]), 2))) == [[1, 2]]


@pytest.mark.parametrize("error", [RuntimeError, ValueError])
def test_ragged_rows_raise_torchs_error_too(error):
    with pytest.raises(error, match="Pad"):
        list(toys.batches([torch.ones(1), torch.ones(2)], 2))
