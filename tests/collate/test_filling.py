"""Padding cells that are on a GPU."""

import pytest
import torch

import toys
from tests.gpu import waits_for_the_gpu
from tests.support import assert_identical, leaves, needs_cuda
from toys.collate import Pack, Pad

pytestmark = needs_cuda


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64, torch.uint16, torch.bool], ids=str)
@pytest.mark.parametrize("rest", [(), (2,)])
@pytest.mark.parametrize(
    "pad",
    [Pad(), Pad(1, side="left", mask=True), Pad(length=3), Pad(round_to=4, lengths=True)],
    ids=["right", "left", "cut", "rounded"],
)
def test_as_on_the_cpu(pad, rest, dtype):
    cells = [torch.randint(9, (n, *rest)).to(dtype) for n in (2, 5, 0, 1)]
    loader = toys.batches(toys.columns([cell.cuda() for cell in cells]), 4, collate_fn={0: pad})
    actual = leaves(next(iter(loader)))
    assert actual[0].is_cuda
    assert_identical([each.cpu() for each in actual], leaves(pad(cells)))


def test_several_axes_and_packing():
    cells = [torch.randn(2, 3), torch.randn(4, 1)]
    pad = Pad(axis=(0, 1))
    assert_identical(pad([cell.cuda() for cell in cells]).cpu(), pad(cells))
    cells = [cell.flatten() for cell in cells]
    assert_identical(Pack()([cell.cuda() for cell in cells]).cpu(), Pack()(cells))


def test_padding_does_not_wait():
    cells = [torch.ones(n, device="cuda") for n in range(1, 99)]
    assert not waits_for_the_gpu(lambda: Pad(lengths=True)(cells))
