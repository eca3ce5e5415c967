import pickle
import tracemalloc
from collections import namedtuple
from functools import reduce

import numpy as np
import pandas as pd
import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset

import toys
from tests.support import (
    Foreign,
    one_batch,
    plain,
)
from toys.ops import concat as module


def test_concat_indices():
    ds = toys.concat((1, 2), (3, 4, 5))
    assert (ds[-1], ds[-5], ds[torch.tensor(2)]) == (5, 1, 3)
    for index in (-6, 5):
        with pytest.raises(IndexError, match=f"index {index} .* 5 rows"):
            ds[index]


@pytest.mark.parametrize("empty_at", range(3))
@pytest.mark.parametrize("make", [list, np.array])
def test_concat_with_an_empty_part(empty_at, make):
    parts = [make([5]), make([6, 7, 8])]
    parts.insert(empty_at, make([]))
    assert list(toys.concat(*parts)) == one_batch(toys.concat(*parts)) == [5, 6, 7, 8]


def test_named_columns_line_up():
    xy, yx = [{"x": 1, "y": [2, 2]}], [{"y": [4, 4], "x": 3}]
    packed = toys.columns(x=[1], y=[[2, 2]]), toys.columns(y=[[4, 4]], x=[3])
    for ds in (toys.concat(*packed), toys.concat(xy, yx), toys.concat(xy, packed[1]), xy + yx):
        assert toys.shape(ds) == ((), (2,))
        assert plain(toys.arrays(ds)) == [[1, 3], [[2, 2], [4, 4]]]
        assert toys.arrays(toys.subset(ds, [1]))[0].tolist() == [3]
        assert one_batch(toys.select(ds, 0)) == {"x": [1, 3]}
        assert [row[0] for row in toys.zip(ds, [0, 0])] == [1, 3]
        assert one_batch(toys.zip(ds, [0, 0])[::-1])[0] == [3, 1]


def test_names_that_only_a_read_can_tell_line_up():
    ab = toys.zip([{"a": 1, "b": 2}], [0])
    ba = toys.zip([{"b": 4, "a": 3}], [0])
    ds = toys.concat(ab, ba)
    assert list(ds) == [(1, 2, 0), (3, 4, 0)]
    assert plain(list(toys.batches(ds))) == [[[1], [2], [0]], [[3], [4], [0]]]
    assert list(toys.select(ds, 0)) == [(1,), (3,)]


@pytest.mark.parametrize("make", [np.array, list, Foreign, lambda v: toys.columns(v, v)])
@pytest.mark.parametrize("how", ["rotate", "shuffle", "append"])
def test_thousands_of_rounds(make, how):
    rows = list(range(50))
    ds = toys.concat(make(rows))
    rng = np.random.default_rng(0)
    for k in range(2000):
        if how == "rotate":
            ds, rows = toys.concat(ds[7:], ds[:7]), rows[7:] + rows[:7]
        else:
            ds, rows = toys.concat(ds, make([k])), [*rows, k]
        if how == "shuffle":
            keep = rng.permutation(51)[:50]
            ds, rows = ds[keep], [rows[i] for i in keep]
    assert len(repr(ds)) < 20_000
    assert toys.arrays(pickle.loads(pickle.dumps(ds)))[0].tolist() == rows


def test_slices_store_no_index():
    tracemalloc.start()
    ds = toys.concat(range(10**12), range(10**12))[5:][::3][::-1]
    assert ds[-1] == 5 and toys.concat(ds[:0], toys.concat(range(10**12), [1])[1:], [2])[-1] == 2
    assert tracemalloc.get_traced_memory()[1] < 100_000
    tracemalloc.stop()


def test_a_concat_of_unlike_arrays_is_read_by_rows():
    ds = toys.concat(np.array([1, 2], "int32"), np.array([0.5], "float32"))
    for ours, theirs in zip(toys.batches(ds, 2), DataLoader(ds, 2), strict=True):
        torch.testing.assert_close(ours, theirs)


def test_tensors_that_move_to_shared_memory_are_followed():
    a, b = torch.arange(100_000), torch.arange(100_000)
    for ds in (TensorDataset(a), toys.concat(toys.columns(b), toys.columns(b + 100_000))):
        epoch = iter(toys.batches(ds, 50_000))
        next(epoch)
        (a if isinstance(ds, TensorDataset) else b).share_memory_().neg_()
        assert next(epoch)[0][0] == -50_000


def test_a_list_of_datasets_is_not_taken_for_one():
    with pytest.raises(TypeError, match=r"concat\(\*datasets\)"):
        toys.concat([toys.zip([1]), toys.zip([2])])


def test_a_frames_dtypes_do_not_depend_on_the_batch():
    whole, gappy = pd.DataFrame({"a": [1, 2]}), pd.DataFrame({"a": [1.5, None]})
    assert {a.dtype for (a,) in toys.batches(toys.concat(whole, gappy), 2)} == {torch.float64}
    nullable = pd.Series([1, None], dtype="Int64")
    assert [a for a, _ in toys.batches(toys.zip(nullable, Foreign([0, 0])))] == [[1], [None]]


def test_a_concats_order_of_names_holds_whatever_follows():
    later = toys.concat(toys.columns(x=[1], y=[10]), [{"y": 20, "x": 2}])[1:]
    for ds in (later, toys.concat(later, later), toys.map(later, dict)):
        assert plain(toys.flatten(ds)[0]) == [[2], 20]
    xy, yx = namedtuple("XY", "x y")(1, 10), namedtuple("YX", "y x")(20, 2)
    for ds in (toys.concat([xy], [yx]), toys.map([xy, yx], abs, column="x")):
        assert plain(list(toys.batches(ds))) == [[[1], [10]], [[2], [20]]]


@pytest.mark.parametrize("sizes", [(8, 8, 8), (5, 4, 7, 100, 4), (1, 100_000, 1)])
def test_every_row_of_a_concat_comes_from_its_own_part(sizes):
    whole = np.arange(sum(sizes))
    parts = [part.copy() for part in np.split(whole, np.cumsum(sizes)[:-1])]
    assert next(iter(toys.batches(toys.concat(*parts), len(whole)))).tolist() == whole.tolist()


def test_concat_hands_on_a_namedtuple_that_is_already_in_order():
    point = namedtuple("Point", "u v")(1, 2)
    assert toys.concat(toys.map([point], abs, column=0), [point])[1] is point


WHOLE = toys.columns(x=np.arange(3000), y=np.arange(3000.0))
PARTS = {
    "sources": lambda k: toys.columns(x=np.arange(k, k + 3), y=np.zeros(3)),
    "slices": lambda k: WHOLE[k : k + 3],
    "shuffles": lambda k: toys.shuffle(toys.columns(y=np.zeros(3, "f4"), x=np.arange(k, k + 3))),
    "shuffled concats": lambda k: toys.shuffle(toys.concat([k], [k + 1, k + 2])),
    "unknown": lambda k: Foreign([(k, "a")] * (k % 3)),
}


@pytest.mark.parametrize("make", PARTS.values(), ids=PARTS)
@pytest.mark.parametrize("backwards", [False, True])
def test_adding_parts_in_a_loop_is_linear(monkeypatch, make, backwards):
    parts, seen, join = [make(k) for k in range(1500)], [], module.concat_nodes
    monkeypatch.setattr(
        module,
        "concat_nodes",
        lambda nodes: seen.append(sum(n.length > 0 for n in nodes)) or join(nodes),
    )
    if backwards:
        ds = reduce(lambda whole, part: toys.concat(part, whole), parts[::-1])
    else:
        ds = reduce(toys.concat, parts)
    twin, once = pickle.loads(pickle.dumps(ds)), toys.concat(*parts)
    assert sum(size > 1 for size in seen) < 20 and sum(seen) < 3 * len(parts)
    assert repr(ds) == repr(once) and toys.names(ds) == toys.names(once)
    assert list(ds) == list(twin) == list(once) and ds[-2] == once[-2]
    assert plain(one_batch(ds)) == plain(one_batch(once))


def test_adding_parts_in_a_loop_settles_them_at_once():
    ds = reduce(toys.concat, map(PARTS["sources"], range(20)))
    with pytest.raises(ValueError, match="cannot line up"):
        toys.concat(ds, toys.columns(x=[1], z=[2]))
    assert toys.concat(ds, toys.columns(y=[1.0], x=[0.5]))[0]["x"].dtype == np.float64


def test_loops_of_concats_and_shuffles_do_not_nest():
    ds = toys.concat(*[[k] for k in range(10)])
    for k in range(10, 3010, 10):
        many = toys.concat(*[[i] for i in range(k, k + 10)])
        ds = toys.shuffle(toys.concat(many, ds))
    assert sorted(ds) == list(range(3010)) and ds._node.depth < 5


def test_copies_are_found_among_parts_that_were_added_in_a_loop():
    ds = reduce(toys.concat, [WHOLE[:20]] * 12)
    train, test = (set(toys.arrays(part)[0]) for part in toys.split(ds, 0.5))
    assert train and test and not train & test


@pytest.mark.parametrize(
    "hide",
    [
        toys.hint,
        lambda ds: toys.select(ds, 0, 1),
        lambda ds: toys.map(ds, abs, column=0),
        lambda ds: toys.concat(ds[:1], toys.columns([2], [2])),
    ],
)
def test_the_dtype_of_a_last_column_is_not_that_of_whole_rows(hide):
    ids = [(1,), (2,)]
    ds = toys.concat(hide(toys.zip(ids, np.array([1, 2]))), toys.zip(ids, np.array([0.5, 1.5])))
    assert list(ds) == [(1, 1), (2, 2), (1, 0.5), (2, 1.5)]
    assert {type(row[0]) for row in ds} == {int}


def test_bare_arrays_of_other_lengths_get_one_dtype():
    ds = toys.concat(np.ones((1, 2), int), np.full((1, 3), 0.5))
    assert [row.dtype for row in ds] == [float, float]
