"""Pinning, and delivery to a device."""

import gc
import warnings
import weakref
from collections import UserList, UserString, deque
from collections.abc import Mapping
from functools import partial
from types import MappingProxyType
from unittest import mock

import numpy as np
import pytest
import scipy.sparse
import torch
from torch.utils.data import DataLoader

import toys
from tests.gpu import in_a_new_process, keep_busy, waits_for_the_gpu
from tests.support import assert_identical, needs_cuda, seed_all
from toys.blocks import Sparse
from toys.collate import Pack

HOW = [{}, {"threads": 2}, {"num_workers": 2}, {"num_workers": 1, "threads": 2}, {"seed": 0}]
X = torch.randn(1024, 1024, generator=torch.Generator())


def delivery(batch, **how):
    return next(iter(toys.batches([0], collate_fn=lambda _: batch, **how)))


class Listed(list):
    pass


class Frozen(Mapping):
    """Cannot be built from a dict."""

    def __init__(self, *, x):
        self.x = x

    def __getitem__(self, name):
        return vars(self)[name]

    def __iter__(self):
        return iter(vars(self))

    def __len__(self):
        return 1


@pytest.mark.parametrize("device", ["meta", pytest.param("cuda", marks=needs_cuda)])
def test_tensors_are_moved_in_any_container(device):
    x = torch.ones(2)
    batch = [Listed([x]), deque([x], 3), UserList([x]), MappingProxyType({0: deque([{0: x}])})]
    *flat, nested = found = delivery(batch, device=device)
    assert list(map(type, found)) == list(map(type, batch)) and flat[1].maxlen == 3
    assert {each[0].device.type for each in (*flat, nested[0][0])} == {device}
    assert all(each[0] is x for each in (*batch[:3], batch[3][0][0]))
    assert delivery(Frozen(x=x), device=device)["x"].device.type == device


def test_what_holds_no_tensor_is_delivered_as_it_is():
    batch = [range(10**12), UserString("a"), bytearray(2), Frozen(x=1)]
    assert list(map(id, delivery(batch, device="meta"))) == list(map(id, batch))


def test_a_device_without_float64_gets_float32(monkeypatch):
    monkeypatch.setattr("toys.blocks.dense.WITHOUT_FLOAT64", ("meta",))
    ds = toys.columns([0.5], np.ones(1, complex), [1], [np.ones(2)])
    *plain, packed = next(iter(toys.batches(ds, device="meta", collate_fn={3: Pack()})))
    assert [each.dtype for each in plain] == [torch.float32, torch.complex64, torch.int64]
    assert packed.data.dtype is torch.float32


def test_a_loader_asks_nothing_of_cuda_until_it_is_in_use(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: False)
    with mock.patch("torch.cuda.is_available") as asked:
        list(toys.batches([1, 2]))
    assert not asked.called


def test_the_default_for_pinning_leaves_a_matrix_sparse(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    with mock.patch.object(Sparse, "data", new_callable=mock.PropertyMock) as made_dense:
        assert toys.batches(scipy.sparse.eye_array(3, format="csr")).pin_memory
    assert not made_dense.called


@needs_cuda
def test_a_fork_can_use_cuda_after_a_pass_and_load_after_cuda():
    in_a_new_process("""
        def in_a_fork(work):
            if not (child := os.fork()):
                work()
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0

        loader = toys.batches(np.arange(4), 2)
        list(loader)
        in_a_fork(lambda: torch.ones(1, device="cuda"))
        torch.ones(1, device="cuda")
        assert next(iter(loader)).is_pinned()
        in_a_fork(lambda: list(loader))
    """)


@needs_cuda
@pytest.mark.parametrize("how", HOW, ids=str)
def test_pinning_is_the_default(how):
    torch.cuda.init()
    stream = toys.stream([0, 1], lambda _: X[:4])
    for ds in [X] if "threads" in how else [X, stream]:
        assert all(x.is_pinned() for x in toys.batches(ds, 256, **how))
        assert not any(x.is_pinned() for x in toys.batches(ds, 256, pin_memory=False, **how))


def unusual(name):
    dense = X[:200].relu()
    return {
        "expanded": lambda: dense[:1].expand(200, -1),
        "windows": lambda: dense.unfold(1, 4, 2),
        "coo": dense.to_sparse,
        "csr": dense.to_sparse_csr,
        "nested": lambda: torch.nested.nested_tensor([dense, dense[:3]]),
        "jagged": lambda: torch.nested.nested_tensor([dense, dense[:3]], layout=torch.jagged),
        "quantized": lambda: torch.quantize_per_tensor(dense, 0.1, 0, torch.quint8),
    }[name]()


def values(tensor):
    if tensor.is_nested:
        return torch.cat(tensor.unbind()).cpu()
    return (tensor.int_repr() if tensor.is_quantized else tensor.to_dense()).cpu()


@needs_cuda
@pytest.mark.parametrize("name", "expanded windows coo csr nested jagged quantized".split())
def test_unusual_tensors(name):
    with warnings.catch_warnings(action="ignore"):
        tensor = unusual(name)
    for how in {}, {"threads": 1}:
        found = delivery(tensor, device="cuda", **how)
        assert found.is_cuda and torch.equal(values(found), values(tensor))
    found = delivery(tensor)
    assert torch.equal(values(found), values(tensor))
    assert name == "quantized" or found.is_pinned()


@needs_cuda
@pytest.mark.parametrize("size", [8, 128])
@pytest.mark.parametrize("how", HOW, ids=str)
def test_batches_stay_whole_while_a_slow_gpu_reads_them(how, size):
    found = []
    with torch.cuda.stream(torch.cuda.Stream()):
        for x in toys.batches(X, size, device="cuda", **how):
            keep_busy(size / 10_000)
            found.append(x.clone())
        assert torch.equal(torch.cat(found).cpu(), X)


@needs_cuda
def test_a_step_waits_for_its_copy():
    large = torch.randn(2**26).pin_memory()
    for _ in range(3):
        large += 1
        assert delivery(large, device="cuda")[-1].item() == large[-1]


@needs_cuda
@pytest.mark.parametrize("size", [16, 256])
def test_delivery_does_not_wait_for_the_gpu(size):
    ds = toys.columns(X, np.arange(len(X)), [[1, 2]] * len(X))
    loader = toys.batches(ds, size, device="cuda", collate_fn={2: Pack()})
    assert not waits_for_the_gpu(lambda: list(loader))


@needs_cuda
def test_the_next_batch_arrives_during_a_step():
    aside = torch.cuda.Stream()
    for source in X, -X:  # The first time, allocating memory may wait.
        torch.cuda.synchronize()
        keep_busy(0.5)
        step = torch.cuda.current_stream().record_event()
        epoch = iter(toys.batches(source, 256, device="cuda"))
        next(epoch)
        with torch.cuda.stream(aside):
            assert torch.equal(next(epoch).cpu(), source[256:512])
    assert not step.query()


@needs_cuda
def test_no_batch_is_left_for_a_forked_worker_to_collect():
    gc.disable()
    try:
        batches = list(map(weakref.ref, toys.batches(X, 256, device="cuda")))
        assert [batch() for batch in batches] == [None] * 4
    finally:
        gc.enable()


@needs_cuda
def test_epochs_reuse_their_memory():
    loader, reserved = toys.batches(X.repeat(16, 1), 4096, device="cuda"), []
    for _ in range(6):
        list(loader)
        torch.cuda.synchronize()
        reserved.append(torch.cuda.memory_reserved())
    assert reserved[-1] == reserved[1]


@needs_cuda
@pytest.mark.parametrize("workers", [0, 2])
def test_rebuilt_loaders_and_streams_deliver(workers):
    from accelerate.data_loader import prepare_data_loader

    loader = toys.batches(X, 256, device="cuda", num_workers=workers)
    rebuilt = DataLoader(loader.dataset, 256, collate_fn=loader.collate_fn, num_workers=workers)
    for each in rebuilt, prepare_data_loader(loader, num_processes=1, process_index=0):
        assert_identical(torch.cat(list(each)), X.cuda())
    stream = partial(toys.batches, toys.stream([0], lambda _: X), 256, num_workers=workers)
    assert_identical(list(stream(device="cuda")), [x.cuda() for x in stream()])


@needs_cuda
def test_a_transform_runs_where_the_columns_are():
    def mixed(x):
        seen.append(x.device.type)
        return x + x.roll(1, 0)

    found, seen = [], []
    for source in X, X.cuda():
        seed_all()
        found.append(list(toys.batches(source, 512, True, transform=mixed, device="cuda")))
    assert seen == ["cpu", "cpu", "cuda", "cuda"]
    assert_identical(*found)


@pytest.mark.cuda
def test_a_seed_covers_what_is_drawn_on_the_gpu():
    ds, before = toys.columns(torch.zeros(8, device="cuda")), torch.cuda.get_rng_state()
    first, second = (
        torch.cat(list(toys.batches(ds, 4, seed=0, transform=lambda b: torch.rand_like(b[0]))))
        for _ in range(2)
    )
    assert torch.equal(first, second) and len(first.unique()) == 8
    assert torch.equal(before, torch.cuda.get_rng_state())
