import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from torch.utils.data import DataLoader

import toys
from tests.support import Foreign, assert_identical, load, plain, seed_all, sources, told
from toys.blocks.strings import Strings


@pytest.mark.parametrize(
    ("rows", "fn", "row", "shape"),
    [
        (["a b"], str.split, [["a", "b"]], ((2,),)),
        ([1], lambda x: [x, x], [[1, 1]], ((2,),)),
        ([(1, 2)], np.array, [[1, 2]], ((2,),)),
        ([[1, 2]], lambda row: row[::-1], [2, 1], ((), ())),
        (np.ones((1, 2)), np.negative, [-1, -1], ((), ())),
        ([1], lambda x: (x, "a"), [1, "a"], ((), ())),
        ([1], lambda x: {"k": x}, {"k": 1}, ((),)),
        ([(1, 2)], sum, 3, ((),)),
    ],
)
def test_what_a_result_means(rows, fn, row, shape):
    ds = toys.map(rows, fn)
    assert plain(ds[0]) == row and toys.shape(ds) == shape


def test_lists_of_numbers_batch_as_one_column():
    assert load(toys.map([1, 3], lambda x: [x, x + 1])) == [[[[1, 2], [3, 4]]]]


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("source", sources([(1, 10), (2, 20), (3, 30)]))
def test_one_column(source, batched):
    ds = toys.map(source, lambda x: x * 2, column=-1, batched=batched)
    assert plain(list(ds)) == [[1, 20], [2, 40], [3, 60]]
    assert load(ds[::-1]) == [[[3, 2, 1], [60, 40, 20]]]
    assert_identical(list(toys.batches(ds, 2)), list(DataLoader(ds, 2)))


@pytest.mark.parametrize("source", sources([(1, 10), (2, 20)]))
def test_an_unread_column_is_not_mapped(source):
    calls = []
    ds = toys.map(source, lambda x: calls.append(x) or x, column=0)
    ds = toys.map(ds[::-1], lambda x: -x, column=1)
    for view in (ds, toys.concat(ds, ds)[:2], toys.zip(ds, [0, 0])):
        assert load(toys.select(view, 1)) == [[[-20, -10]]]
    assert calls == []
    assert load(toys.select(ds, 0, 0)) == [[[2, 1], [2, 1]]]


def test_names_survive_a_column_map():
    for source in (toys.columns(x=[1], y=[2]), [{"x": 1, "y": 2}]):
        assert toys.map(source, str, column="y")[0] == {"x": 1, "y": "2"}
        assert toys.names(toys.map(toys.zip(source, [0]), str, column="y")) == ("x", "y", None)


@pytest.mark.parametrize(
    ("source", "got"),
    [
        (np.ones((4, 2)), np.ones((3, 2))),
        (torch.ones(4), torch.ones(3)),
        (toys.columns(np.ones(4), torch.ones(4, 2)), (np.ones(3), torch.ones(3, 2))),
        (toys.columns(x=[1] * 4), {"x": np.ones(3, int)}),
        (Foreign([(torch.ones(2), 1.0)] * 4), (torch.ones(3, 2), np.ones(3))),
        (["a"] * 4, Strings(["a"] * 3)),
    ],
)
def test_a_batched_function_runs_once_a_batch(source, got):
    seen = []
    ds = toys.map(source, lambda batch: seen.append(batch) or batch, batched=True)
    assert load(ds, 3) == load(source, 3)
    assert len(seen) == 2
    assert_identical(seen[0], got)
    assert plain(ds[0]) == plain(source[0])


def test_a_batched_result_is_checked_and_copied():
    with pytest.raises(ValueError, match="batch of 2 rows but returned 1 values"):
        load(toys.map(np.ones(2), lambda x: x[:1], batched=True))
    table = np.zeros((2, 3))
    ds = toys.map(np.ones(2), lambda x: table, batched=True)
    next(iter(toys.batches(ds, 2)))[0].fill_(1)
    assert not table.any()


@pytest.mark.parametrize("batched", [False, True])
def test_a_function_cannot_change_its_source(batched):
    def spoil(row):
        row[0][...] += 1
        return row

    X = np.zeros((3, 2))
    for source in (toys.columns(X), toys.columns(torch.from_numpy(X)), [(x,) for x in X]):
        ds = toys.map(source, spoil, batched=batched)
        assert plain(list(ds)) == [[[1, 1]]] * 3 and load(ds) == [[[[1, 1]] * 3]]
        toys.filter(source, lambda row: spoil(row)[0].sum(-1) > 0, batched=batched)
    assert not X.any()


def test_random_functions_draw_as_under_dataloader():
    def jitter(x):
        return x + torch.rand(()).item()

    ds = toys.columns(np.zeros(5), np.zeros(5))
    for column in (1, 0, 1):
        ds = toys.map(ds, jitter, column=column)
    ds = toys.map(toys.concat(ds, toys.map(ds, jitter, column=0)), lambda r: (jitter(r[0]), r[1]))
    runs = []
    for make in (DataLoader, toys.batches):
        seed_all()
        runs.append(list(make(ds, 4, shuffle=True)))
    assert_identical(*runs)


@pytest.mark.parametrize("kind", [IndexError, StopIteration])
@pytest.mark.parametrize("column", [None, "x"])
def test_errors_name_the_function_and_the_row(kind, column):
    def picky(value):
        if value in (7, {"x": 7}):
            raise kind
        return value

    ds = toys.columns(x=[5, 6, 7])
    for read in (list, load, toys.shape):
        with pytest.raises(RuntimeError if kind is StopIteration else kind) as caught:
            read(toys.map(ds, picky, column=column))
        assert "applying picky to row 2" in told(caught.value)
    with pytest.raises(RuntimeError if kind is StopIteration else kind):
        toys.filter(ds, picky, column=column)


@pytest.mark.parametrize("operation", [toys.map, toys.filter, toys.augment])
def test_swapped_arguments(operation):
    with pytest.raises(TypeError, match="swapped"):
        operation(abs, [1])
    with pytest.raises(TypeError, match="needs a function"):
        operation([1], 2)


def test_lambdas_reach_spawned_workers():
    ds = toys.hint(toys.map(range(3), lambda x: x * x), collate_fn=lambda rows: sum(rows))
    assert load(pickle.loads(pickle.dumps(ds))) == [5]
    assert load(ds, num_workers=1, multiprocessing_context="spawn") == [5]


@pytest.mark.parametrize("batched", [False, True])
def test_a_function_can_index_a_frames_rows_by_name(batched):
    xy, yx = pd.DataFrame({"x": [1, 2], "y": [3, 4]}), pd.DataFrame({"y": [6], "x": [5]})
    assert list(toys.map(xy, lambda row: row["y"] - row[0], batched=batched)) == [2, 2]
    assert list(toys.filter(xy, lambda row: row["y"] > 3, batched=batched)) == [(2, 4)]
    same = [toys.map(frame, lambda row: row, batched=batched) for frame in (xy, yx)]
    assert list(toys.concat(*same)) == [(1, 3), (2, 4), (5, 6)]
    assert load(toys.concat(*same), 2) == [[[1, 2], [3, 4]], [[5], [6]]]


def test_a_batched_function_gets_tensors_of_any_lengths_as_tensors():
    cells = [torch.ones(i % 3 + 1) for i in range(6)]
    for column in (cells, Foreign(cells)):
        ds = toys.map(toys.columns(column), lambda batch: batch * 2, column=0, batched=True)
        assert_identical(list(ds), [(2 * cell,) for cell in cells])


def test_named_tuples_of_several_widths_batch_inside_a_zip():
    uneven = toys.map(toys.zip(toys.columns(x=[1, 2]), [(3,), ()]), abs, column=0)
    assert plain(list(toys.batches(toys.zip(uneven, [5, 6])))) == [[[1], [3], [5]], [[2], [6]]]


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(("given", "size"), [(None, 256), (100, 100)])
def test_outside_a_loader_a_batch_has_one_size(given, size, workers):
    ds = toys.map(range(3000), lambda x: x * 0 + len(x), batched=True, batch_size=given)
    expected = [size] * (3000 - 3000 % size) + [3000 % size] * (3000 % size)
    assert list(toys.cache(ds, num_workers=workers)) == list(ds) == expected
    assert toys.arrays(ds)[0].tolist() == expected
    assert set(load(ds, 300)[0]) == {given or 300}
