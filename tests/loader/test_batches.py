import inspect
import pickle
import warnings
from collections import OrderedDict, defaultdict, deque, namedtuple
from datetime import date
from enum import IntEnum
from types import MappingProxyType

import numpy as np
import pytest
import torch
from torch.utils.data import (
    BatchSampler,
    ConcatDataset,
    DataLoader,
    IterableDataset,
    RandomSampler,
    StackDataset,
    Subset,
    TensorDataset,
    WeightedRandomSampler,
    get_worker_info,
)
from torch.utils.data._utils.collate import default_collate_fn_map

import toys
from tests.support import Failing, Foreign, Noisy, assert_identical, needs_cuda, plain, told
from tests.test_laws import run

Point = namedtuple("Point", "x name")
Colour = IntEnum("Colour", "red green")
SQUARES = [torch.tensor([i, i * i]) for i in range(10)]


def assert_same_as_stock(dataset, **arguments):
    with warnings.catch_warnings(action="ignore"):
        expected = run(DataLoader, dataset, arguments)
    actual = run(toys.batches, dataset, arguments)
    assert_identical(actual[0], expected[0])
    assert [type(batch) for batch in actual[0]] == [type(batch) for batch in expected[0]]
    assert actual[1:] == expected[1:]


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("dataset", [SQUARES, torch.stack(SQUARES), Foreign(SQUARES)])
def test_the_order_after_seed_zero(dataset, workers):
    torch.manual_seed(0)
    loader = toys.batches(dataset, 4, shuffle=True, num_workers=workers)
    assert [batch[:, 0].tolist() for batch in loader] == [[6, 7, 1, 4], [2, 0, 9, 8], [3, 5]]
    assert [batch[:, 0].tolist() for batch in loader] == [[2, 4, 7, 0], [8, 9, 5, 3], [6, 1]]


@pytest.mark.parametrize(
    "cells",
    [
        [1, 2],
        [True, False],
        [1, 0.5],
        [0.5, 1],
        [True, 2],
        [Colour.red, Colour.green],
        ["a", None],
        [b"a", b"b"],
        [np.float16(1), np.float16(2)],
        [np.int8(1), np.float64(2)],
        [np.array(1), np.array(2)],
        [np.zeros(0), np.zeros(0)],
        [np.ones(2, "int64"), np.ones(2, "float32")],
        [np.ones(2), torch.ones(2)],
        [np.eye(3)[:, :2], np.ones((2, 3)).T],
        [np.ma.array([1, 2]), np.ma.array([3, 4])],
        [torch.ones(2, dtype=torch.bfloat16)] * 2,
        [(), ()],
        [(1, "a"), [2, "b"]],
        [[1, 2], [3, 4]],
        [range(2), range(2)],
        [deque([1, 2]), deque([3, 4])],
        [Point(1, "a"), Point(2, "b")],
        [{"a": {"b": (1, "x")}, "c": "y"}] * 2,
        [OrderedDict(a=1, b="x"), OrderedDict(b="y", a=2)],
        [defaultdict(int, a=1), defaultdict(int, a=2)],
        [MappingProxyType({"a": 1}), MappingProxyType({"a": 2})],
    ],
    ids=repr,
)
def test_cells_collate_as_in_torch(cells):
    for dataset in (cells, toys.concat(cells), StackDataset(cells, [0, 1]), toys.columns(x=cells)):
        assert_same_as_stock(dataset, batch_size=2)


@pytest.mark.parametrize(
    "array",
    [
        np.array(["a", "bc"]),
        np.array([b"a", b"bc"]),
        np.array(["a", "bc"], np.dtypes.StringDType()),
        np.array([1, 2], object),
        np.array([1, 2], ">i4"),
        np.ones((2, 2), "uint64"),
        np.ones((2, 2), "complex64"),
        np.broadcast_to(np.arange(3), (2, 3)),
        np.frombuffer(bytes(17), "float64", offset=1),
        np.ones((2, 3)).view(np.matrix),
        torch.ones(2, dtype=torch.uint16),
        torch.ones(2, 2, dtype=torch.bfloat16),
        torch.ones(2, dtype=torch.complex64).conj(),
        torch.arange(48.0).reshape(2, 3, 2, 4).to(memory_format=torch.channels_last),
    ],
    ids=lambda array: str(array.dtype),
)
def test_arrays_collate_as_in_torch(array):
    for dataset in (array, toys.columns(array, [0, 1]), toys.concat(array, array)):
        assert_same_as_stock(dataset, batch_size=2, shuffle=True)


def test_cells_that_torch_rejects():
    frozen = np.arange(3)
    frozen.flags.writeable = False
    for cells in ([frozen[::-1], frozen], [frozen.astype(">i8"), frozen.astype("int8")]):
        with warnings.catch_warnings(action="error"):
            assert next(iter(toys.batches(cells, 2))).tolist() == plain(cells)
    days = [date(2020, 1, 1), None]
    assert next(iter(toys.batches(toys.columns(days), 2))) == [days]


def test_autograd_is_kept():
    weights = torch.nn.Parameter(torch.ones(4, 2))
    next(iter(toys.batches(TensorDataset(weights), 3)))[0].sum().backward()
    assert weights.grad.sum(1).tolist() == [2, 2, 2, 0]


@pytest.mark.parametrize(
    "arguments",
    [
        {"sampler": [3, -1, 0], "batch_size": 2},
        {"sampler": np.array([3, 1, 0]), "batch_size": 2},
        {"sampler": torch.tensor([3, 1, 0]), "batch_size": 2},
        {"sampler": WeightedRandomSampler([1] * 10, 7), "batch_size": 3},
        {"sampler": RandomSampler(range(10), replacement=True), "batch_size": 3},
        {"sampler": RandomSampler(range(10), num_samples=13), "batch_size": 3},
        {"sampler": RandomSampler(range(5)), "batch_size": 3},
        {"batch_sampler": [[1, 2], [0]]},
        {"batch_size": None, "shuffle": True},
        {"batch_size": 4, "shuffle": True, "num_workers": 2, "generator": 1},
        {"batch_size": 4, "shuffle": True, "num_workers": 2, "persistent_workers": True},
    ],
    ids=lambda arguments: ",".join(arguments),
)
def test_loader_arguments(arguments):
    for dataset in (TensorDataset(torch.arange(10)), Noisy(range(10)), toys.zip(Noisy(range(10)))):
        assert_same_as_stock(dataset, **arguments)


def test_a_batch_sampler_as_sampler():
    ds = TensorDataset(torch.arange(10))
    assert_same_as_stock(ds, batch_size=None, sampler=BatchSampler(RandomSampler(ds), 4, False))


def test_every_argument_is_forwarded():
    loader = toys.batches(range(5), 2, True, None, None, 1, list, False, True, 9, in_order=False)
    assert isinstance(loader, DataLoader) and isinstance(loader.sampler, RandomSampler)
    assert (loader.num_workers, loader.collate_fn, loader.timeout) == (1, list, 9)
    assert loader.drop_last and not loader.in_order
    assert len(iter(toys.batches(dataset=range(5), batch_size=2))) == 3
    defaults = inspect.signature(DataLoader).parameters
    every = {name: p.default for name, p in defaults.items() if name != "dataset"}
    assert plain(list(toys.batches([1], **every))) == [[1]]


def test_a_samplers_keys_reach_a_bare_dataset():
    class ByKey:
        def __getitem__(self, key):
            return repr(key)

    keys = [("a", 1), -1, np.int64(3)]
    assert list(toys.batches(ByKey(), 3, sampler=keys)) == [list(map(repr, keys))]


class Many(Foreign):
    def __getitems__(self, keys):
        self.asked.append(keys)
        return [self.rows[i] for i in keys]


def test_getitems_is_honoured():
    for wrap in (
        lambda ds: ds,
        lambda ds: Subset(ds, [0, 1, 2]),
        lambda ds: toys.zip(ds, range(3)),
    ):
        source = Many([5, 6, 7])
        list(toys.batches(wrap(source), 2))
        assert source.asked == [[0, 1], [2]]


def test_getitems_may_give_an_array_of_rows_or_a_batch_that_only_its_collator_knows():
    class Stacked(Many):
        def __getitems__(self, keys):
            return torch.tensor(super().__getitems__(keys))

    class Collated(Many):
        def __getitems__(self, keys):
            return {"rows": super().__getitems__(keys)}

    for source, asked in (Stacked, [[0, 1], [2]]), (Collated, [[0, 1], 0, 1, 2]):
        source = source([5, 6, 7])
        assert plain(list(toys.batches(toys.concat(source), 2))) == [[5, 6], [7]]
        assert source.asked == asked


def test_a_concat_dataset_of_unlike_parts_loads_as_in_torch():
    ds = ConcatDataset([StackDataset(a=[1, 2]), StackDataset(b=[3, 4])])
    assert plain(list(toys.batches(ds, 2))) == [{"a": [1, 2]}, {"b": [3, 4]}]


def _negating(base):
    class Negating(base):
        def __getitem__(self, i):
            return -torch.as_tensor(super().__getitem__(i)).reshape(())

        if base is Subset:

            def __getitems__(self, indices):
                return [self[i] for i in indices]

    return Negating


class Forwarding:
    def __init__(self, inner):
        self.inner = inner

    def __len__(self):
        return len(self.inner)

    def __getitem__(self, i):
        return -self.inner[i]

    def __getattr__(self, name):
        return getattr(self.inner, name)


@pytest.mark.parametrize("size", [1, 2, 3])
def test_overrides_are_never_skipped(size):
    values = torch.tensor([1, 2, 3])
    view = toys.subset(values, [0, 1, 2])
    view.__class__ = _negating(type(view))
    for ds in (
        _negating(Subset)(values, [0, 1, 2]),
        _negating(TensorDataset)(values),
        _negating(ConcatDataset)([values]),
        view,
        Forwarding(toys.concat(values)),
        toys.concat(Forwarding(Many(values))),
        toys.concat(_negating(Many)(values)),
    ):
        for dataset in (ds, toys.concat(ds)):
            assert torch.cat(list(toys.batches(dataset, size))).tolist() == [-1, -2, -3]


@pytest.mark.parametrize("order", [1, -1])
def test_missing_keys_are_named(order):
    with pytest.raises(ValueError, match=r"row 0 and row 1 .*\['w'\]"):
        list(toys.batches([{"x": 1}, {"x": 1, "w": 2}][::order], 2))


@pytest.mark.parametrize("wrap", [toys.columns, lambda **c: toys.columns(text=Foreign(c["text"]))])
def test_ragged_cells_name_the_rows_and_the_fix(wrap):
    ds = wrap(text=[np.zeros(1), np.zeros(31), np.zeros(7)])
    with pytest.raises(ValueError) as caught:
        list(toys.batches(ds, batch_sampler=[[1, 2]]))
    assert str(caught.value) == (
        "cannot stack column 0 ('text'): row 1 has shape (31,) but row 2 has shape (7,). "
        "Pad it with collate_fn={'text': toys.collate.Pad()}."
    )


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ([[1], [1, 2]], "toys.columns"),
        ([(1, 1), (1, None)], "column 1: row 0 holds int but row 1 holds NoneType"),
        ([1, 2**70], "row 1 .* 64 bits"),
    ],
)
def test_other_cells_that_do_not_stack(rows, words):
    with pytest.raises(ValueError, match=words):
        list(toys.batches(rows, 2))


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("kind", [IndexError, StopIteration])
@pytest.mark.parametrize("size", [None, 2])
def test_an_error_is_not_the_end(kind, workers, size):
    with pytest.raises(RuntimeError if kind is StopIteration else kind) as caught:
        list(toys.batches(Failing(range(4), 2, kind), size, num_workers=workers))
    assert "row 2 of Failing" in told(caught.value)


def test_stop_iteration_from_a_collator_is_not_the_end():
    for ds in ([1], np.ones(1)):
        with pytest.raises(RuntimeError, match="StopIteration"):
            list(toys.batches(ds, collate_fn=lambda rows: next(iter(()))))


def test_an_epoch_goes_on_after_a_failed_batch():
    epoch = iter(toys.batches(Failing(range(3), 1, KeyError)))
    next(epoch)
    with pytest.raises(KeyError):
        next(epoch)
    assert next(epoch).tolist() == [2]


def test_attributes_are_read_afresh():
    ds = Subset(TensorDataset(torch.arange(5)), [0, 1])
    ds.classes = "kept"
    loader = toys.batches(ds, 5)
    ds.indices = [4, 3, 2]
    assert plain(list(loader)) == [[[4, 3, 2]]]
    loader.collate_fn = type
    assert list(loader) == [list]
    assert loader.dataset is ds


def test_foreign_datasets_are_passed_through():
    for ds in (Foreign([1]), [1], Subset(Foreign([1]), [0])):
        assert toys.batches(ds).dataset is ds


def test_a_stock_loader_can_be_built_from_the_parts():
    for ds in (
        toys.columns(np.eye(3), list("abc")),
        np.eye(3),
        torch.eye(3),
        np.array(list("abc")),
    ):
        loader = pickle.loads(pickle.dumps(toys.batches(ds, 2)))
        expected = list(DataLoader(ds, 2))
        assert_identical(list(DataLoader(loader.dataset, 2)), expected)
        assert_identical(
            list(DataLoader(loader.dataset, 2, collate_fn=loader.collate_fn)), expected
        )


def test_a_users_collate_map_is_obeyed(monkeypatch):
    monkeypatch.setitem(default_collate_fn_map, date, lambda batch, **_: "dates")
    assert next(iter(toys.batches([(date.min, 1)])))[0] == "dates"
    monkeypatch.setitem(default_collate_fn_map, np.ndarray, lambda batch, **_: "arrays")
    assert list(toys.batches(toys.columns(np.eye(2)), 2)) == [["arrays"]]


def _mark(worker):
    get_worker_info().dataset.rows = [7]


def test_worker_init_fn_sees_the_users_dataset():
    assert plain(list(toys.batches(Foreign([1]), num_workers=1, worker_init_fn=_mark))) == [[7]]


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_start_methods(method):
    part = toys.columns(torch.arange(4), ["a", "b", "c", "d"], Foreign(range(4)))
    ds = toys.hint(toys.concat(part, part[::-1]), batch_size=3, collate_fn={2: sum})
    expected = list(toys.batches(ds))
    assert_identical(
        list(toys.batches(ds, num_workers=1, multiprocessing_context=method)), expected
    )
    assert_identical(list(toys.batches(ds)), expected)


def test_an_iterable_dataset_passes_through():
    class Counting(IterableDataset):
        def __iter__(self):
            return iter(range(3))

    assert plain(list(toys.batches(Counting(), 2))) == [[0, 1], [2]]


@pytest.mark.filterwarnings("ignore:pin_memory is true")
def test_pinning_is_the_default_once_cuda_is_in_use(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: False)
    early = toys.batches([1])
    assert early.pin_memory is False and toys.batches([1], pin_memory=True).pin_memory
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    assert early.pin_memory is True and not toys.batches([1], pin_memory=False).pin_memory
    elsewhere = torch.ones(2, device="meta")
    for ds in (elsewhere, list(elsewhere)):
        assert next(iter(toys.batches(ds, 2, pin_memory=True))).is_meta


@needs_cuda
def test_pinning_skips_what_is_on_the_gpu():
    ds = toys.columns(torch.ones(2), torch.ones(2, device="cuda"))
    on_cpu, on_gpu = next(iter(toys.batches(ds, 2, pin_memory=True)))
    assert on_cpu.is_pinned() and on_gpu.is_cuda


def test_a_loader_without_a_seed_says_how_to_get_a_state():
    with pytest.raises(AttributeError, match="seed="):
        toys.batches(range(9), 2, shuffle=True).state_dict()
    assert toys.batches(range(9), 2, shuffle=True, seed=0).state_dict()["epoch"] == 0
