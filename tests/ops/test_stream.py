import csv
import pickle
from itertools import chain

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader

import toys
from tests.support import plain, told
from toys.core.cursor import Cursor, Shard
from toys.ops.flow import rows_of


def numbered(*sizes):
    ends = np.cumsum(sizes).tolist()
    return toys.stream([range(b - n, b) for n, b in zip(sizes, ends, strict=True)], iter)


def values(loader):
    return torch.cat([torch.empty(0, dtype=int), *loader]).tolist()


def test_csv_files(tmp_path):
    for k in range(2):
        (tmp_path / f"{k}.csv").write_text("".join(f"{k},{i}\n" for i in range(300)))

    def read(path):
        with open(path, newline="") as file:
            yield from csv.reader(file)

    rows = toys.stream(sorted(tmp_path.iterdir()), read)
    rows = toys.map(rows, lambda row: {"file": row[0], "x": int(row[1])})
    rows = toys.filter(rows, lambda x: x % 100 == 0, column="x")
    rows = toys.hint(toys.map(rows, lambda x: x + 1, column="x", batched=True), batch_size=4)
    expected = [
        {"file": list("0001"), "x": [1, 101, 201, 1]},
        {"file": list("11"), "x": [101, 201]},
    ]
    assert plain(list(toys.batches(rows))) == expected
    assert list(toys.select(pickle.loads(pickle.dumps(rows)), "x"))[:2] == [{"x": 1}, {"x": 101}]


def test_composing_reads_nothing_and_iterating_reads_little():
    opened = []
    rows = toys.stream("ab".split("b"), lambda shard: opened.append(shard) or range(10**12))
    loader = toys.batches(toys.shuffle(toys.concat(toys.map(rows, abs), rows), buffer=10), 2)
    assert not opened and "stream(2 shards)" in repr(loader.dataset.source)
    next(iter(loader))
    assert len(opened) == 1


@given(
    st.lists(st.integers(0, 9), max_size=5),
    st.lists(st.integers(1, 4), min_size=1, max_size=4),
    st.integers(0, 9),
)
def test_every_row_once_for_any_ranks_and_workers(sizes, workers_of_ranks, epoch):
    total = sum(sizes)
    rows = toys.shuffle(toys.concat(numbered(*sizes), range(total, total + 5)), buffer=3)
    shares = [
        Cursor(epoch=epoch, shard=Shard(rank, len(workers_of_ranks)), worker=Shard(worker, workers))
        for rank, workers in enumerate(workers_of_ranks)
        for worker in range(workers)
    ]
    chunks = chain(*map(rows._flow.chunks, shares))
    assert sorted(chain(*map(rows_of, chunks))) == list(range(total + 5))


@pytest.mark.parametrize("sizes", [(40,), (25, 0, 10, 5)])
@pytest.mark.parametrize(
    "arguments",
    [{}, {"num_workers": 3}, {"num_workers": 2, "persistent_workers": True}],
    ids=str,
)
def test_real_workers_and_new_orders(sizes, arguments):
    rows = toys.shuffle(numbered(*sizes), buffer=8)
    loaders = [toys.batches(rows, 4, shard=(rank, 2), **arguments) for rank in (0, 1)]
    first, second = ([x for loader in loaders for x in values(loader)] for _ in range(2))
    assert sorted(first) == sorted(second) == list(range(40)) and first != second
    assert list(rows) == list(rows) != sorted(rows)


def test_other_loaders():
    rows = toys.map(numbered(7), lambda x: x)
    assert sorted(values(DataLoader(rows, 2, num_workers=2))) == list(range(7))
    spawned = toys.batches(rows, 2, num_workers=1, multiprocessing_context="spawn", shard=(1, 2))
    assert values(spawned) == [1, 3, 5]


@pytest.mark.parametrize("kind", [IndexError, StopIteration])
def test_errors_name_the_shard_and_the_row(kind):
    def fail_at_300(x):
        if x == 300:
            raise kind
        return x

    caught_kind = RuntimeError if kind is StopIteration else kind
    with pytest.raises(caught_kind) as caught:
        list(toys.batches(toys.map(toys.stream([5, 400], range), fail_at_300)))
    assert "row 44 " in told(caught.value) and "from row 256 of shard 1" in told(caught.value)
    with pytest.raises(caught_kind) as caught:
        list(toys.stream(["a.csv"], lambda _: (fail_at_300(x) for x in range(400))))
    assert "row 300 of shard 0 (a.csv)" in told(caught.value)


@pytest.mark.parametrize(
    "call",
    [
        lambda rows: rows[0],
        toys.shape,
        toys.zip,
        toys.shuffle,
        lambda rows: toys.subset(rows, [0]),
        lambda rows: toys.split(rows, 0.5),
        lambda rows: toys.batches(rows, shuffle=True),
        lambda rows: toys.batches(rows, threads=2),
        lambda rows: rows[::2],
    ],
)
def test_random_access_is_refused(call):
    with pytest.raises((TypeError, ValueError), match=r"toys\.save"):
        call(numbered(3))


def test_bad_arguments():
    for shards, read in [("a.csv", open), ({"a", "b"}, open), (open, ["a"])]:
        with pytest.raises(TypeError, match="shard"):
            toys.stream(shards, read)


def test_a_reader_may_reuse_its_buffer():
    def read(count):
        buffer = np.zeros(1)
        for buffer[0] in range(count):
            yield buffer, 0

    assert plain(next(iter(toys.batches(toys.stream([3], read), 3)))[0]) == [[0], [1], [2]]


def test_collators_follow_their_columns():
    rows = toys.hint(toys.stream([[(1, 2), (3, 4)]], iter), collate_fn={0: sum})
    assert plain(list(toys.batches(toys.select(rows, 1, 0), 2))) == [[[2, 4], 4]]


def test_named_columns_line_up():
    xy, yx = [{"x": 1, "y": 2}], [{"y": 20, "x": 10}]
    apart = toys.concat(toys.stream([xy], iter), toys.stream([yx], iter))
    for rows in (apart, toys.stream([xy, yx], iter)):
        batches = toys.batches(toys.flatten(rows), num_workers=2)
        assert sorted(plain(list(batches))) == [[[[1]], [2]], [[[10]], [20]]]
    frame = pd.DataFrame(xy)
    rows = toys.concat(toys.stream([frame], lambda f: f.itertuples(False)), pd.DataFrame(yx))
    assert plain(list(toys.batches(rows, 2))) == [[[1, 10], [2, 20]]]


def test_a_shard_that_cannot_be_read_anew_is_refused(tmp_path):
    (path := tmp_path / "a.csv").write_text("1,2\n")
    with open(path) as file:
        for shard in (file, str(path)):
            with pytest.raises(TypeError, match="must open each shard itself"):
                toys.stream([shard], csv.reader)
    with pytest.raises(TypeError, match="not one string"):
        list(toys.stream([path], type(path).read_text))


def test_read_may_give_a_frame_or_a_dict_of_columns(tmp_path):
    (path := tmp_path / "a.csv").write_text("x,y\n1,2\n3,4\n")
    assert list(toys.select(toys.stream([path, path], pd.read_csv), "y")) == [(2,), (4,)] * 2
    assert list(toys.stream([2], lambda n: {"x": range(n)})) == [{"x": 0}, {"x": 1}]


def test_named_rows_after_an_empty_stream():
    frame = pd.DataFrame({"x": [1], "y": [2]})
    assert list(toys.concat(toys.stream([], list), frame, frame[["y", "x"]])) == [(1, 2), (1, 2)]


@pytest.mark.parametrize("make", [pd.DataFrame, pa.table, pl.DataFrame])
@pytest.mark.parametrize("options", [{}, {"num_workers": 2}], ids=str)
def test_frames_line_up_by_name(make, options):
    shards = [make({"a": [1, 2], "b": [10, 20]}), make({"b": [30, 40], "a": [3, 4]})]
    rows = toys.stream([0, 1], shards.__getitem__)
    assert list(rows) == [(1, 10), (2, 20), (3, 30), (4, 40)]
    for each in rows, toys.shuffle(rows, buffer=3):
        assert sorted(values(a for a, _ in toys.batches(each, 3, **options))) == [1, 2, 3, 4]


def test_other_headers_are_refused_until_the_shared_ones_are_selected():
    shards = [pd.DataFrame({"a": [1], "b": [2]}), pd.DataFrame({"c": [3], "a": [4]})]
    rows = toys.stream([0, 1], shards.__getitem__)
    for each in rows, toys.select(rows, 0), toys.flatten(rows):
        with pytest.raises(ValueError, match=r"toys\.select") as caught:
            list(toys.batches(each))
        assert "shard 1" in told(caught.value)
    assert list(toys.select(rows, "a")) == [(1,), (4,)]


def test_a_reader_may_yield_frames(tmp_path):
    (path := tmp_path / "a.csv").write_text("x\n" + "".join(f"{i}\n" for i in range(10)))
    rows = toys.stream([path], lambda path: pd.read_csv(path, chunksize=4))
    assert list(rows) == [(i,) for i in range(10)]
    ranks = [values(x for (x,) in toys.batches(rows, 2, shard=(k, 3))) for k in range(3)]
    assert ranks == [[0, 3, 6, 9], [1, 4, 7], [2, 5, 8]]


def test_a_row_is_computed_once_however_it_is_read():
    calls = []
    rows = toys.stream([300], lambda n: {"x": np.arange(n)})
    rows = toys.augment(rows, lambda x, rng: calls.append(x) or rng.random(), column="x")
    rows = toys.shuffle(toys.filter(rows, lambda x: x > 0.5, column="x"), buffer=20)
    kept = torch.cat([batch["x"] for batch in toys.batches(rows, 7)])
    assert calls == list(range(300)) and len(kept) > 100 and kept.min() > 0.5


def test_a_buffer_mixes_rows_across_shards():
    rows = toys.stream(range(40), lambda k: {"shard": np.full(100, k)})
    batches = toys.batches(toys.shuffle(rows, buffer=1000), 100)
    assert np.mean([len(batch["shard"].unique()) for batch in batches]) > 10


@pytest.mark.parametrize("options", [{"shard": (1, 3)}, {"num_workers": 2}], ids=str)
def test_two_reads_never_overlap(options):
    buffer = np.zeros(3, int)

    def read(k):
        buffer[:] = np.arange(3) + 3 * k
        return {"x": buffer}

    rows = toys.stream(range(3), read)
    for each in rows, toys.shuffle(rows, buffer=2):
        found = sorted(values(batch["x"] for batch in toys.batches(each, 2, **options)))
        assert found == ([3, 4, 5] if "shard" in options else list(range(9)))


def test_a_gap_that_was_filtered_out_leaves_no_trace():
    shards = [pa.table({"x": [1, 2, 3]}), pa.table({"x": [4, None, 5, 6]})]
    rows = toys.filter(toys.stream([0, 1], shards.__getitem__), lambda x: x is not None, column=0)
    assert values(x for (x,) in toys.batches(rows, 2)) == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("read", [range, np.arange])
def test_a_batched_function_gets_whole_batches(read):
    sizes = []
    rows = toys.shuffle(toys.stream([700, 333, 1], read), buffer=100)
    rows = toys.map(rows, lambda x: sizes.append(len(x)) or x, batched=True)
    assert len(values(toys.batches(rows, 300))) == 1034 and sizes == [300, 300, 300, 134]
    sizes.clear()
    assert len(values(toys.batches(toys.filter(rows, bool), 300))) == 1031
    assert sizes == [256] * 4 + [10]


def test_a_collate_fn_can_index_a_frames_rows_by_name():
    rows = toys.stream([2, 1], lambda n: pd.DataFrame({"x": range(n)}))
    assert list(toys.batches(rows, 2, collate_fn=lambda r: [row["x"] for row in r])) == [
        [0, 1],
        [0],
    ]


def test_a_shard_that_holds_its_rows_is_not_printed():
    class Cell:
        def __repr__(self):
            raise AssertionError

    for shard in [Cell()] * 21, [(Cell(), 0)], {"x": [Cell()]}:
        assert list(toys.stream([shard], lambda _: [1])) == [1]
