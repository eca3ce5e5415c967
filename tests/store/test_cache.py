"""``toys.cache``, and the round trip that it shares with ``toys.save`` and ``toys.load``."""

import multiprocessing
import os
import pickle
import random
import re
import sys
import threading
import tracemalloc
from collections import Counter, OrderedDict, namedtuple
from concurrent.futures.process import BrokenProcessPool
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from PIL import Image
from torch.utils.data import DataLoader, TensorDataset

import toys
from tests.support import (
    DATA,
    Failing,
    Foreign,
    assert_identical,
    generator_states,
    needs_data,
    told,
)
from toys.collate import Pad, Stack
from toys.core.trees import map_leaves

Point = namedtuple("Point", "x y")
N = 40  # Enough rows for several chunks.
RNG = np.random.default_rng(0)
X = RNG.random((N, 3), np.float32)
TOKENS = [RNG.integers(-5, 70_000, n % 7).tolist() for n in range(N)]
FRAME = pd.DataFrame(
    {
        "count": pd.array([None if i == 30 else i for i in range(N)], "Int64"),
        "name": [None if i == 3 else f"n{i}" for i in range(N)],
        "kind": pd.Categorical(["a", "b"] * (N // 2)),
        "day": pd.date_range("2020-01-01", periods=N),
        "size": np.arange(N) / 2,
    }
)


def cells(make):
    return Foreign((make(i), i) for i in range(N))


DATASETS = {
    "arrays": toys.columns(X, np.arange(N, dtype=np.int8)),
    "named": toys.columns(x=X, words=[f"wörd {i} \ud800" * (i % 3) for i in range(N)]),
    "array rows": X,
    "tensor rows": torch.from_numpy(X),
    "tensors": TensorDataset(torch.from_numpy(X), torch.arange(N)),
    "bare numbers": range(N),
    "bare strings": ["a\0" * i for i in range(N)],
    "wide zip": toys.zip(X, toys.columns(y=np.arange(N))),
    "zip of foreign": toys.zip(Foreign({"a": i} for i in range(N)), X),
    "concat": toys.concat(toys.columns(X, X), Foreign((x, x) for x in X)),
    "names in some rows": toys.concat(FRAME[["size", "kind"]], Foreign([(0.5, "c")] * N)),
    "frame": FRAME,
    "series": FRAME["size"],
    "batched map": toys.map(X, lambda x: {"a": x * 2, "b": x.sum(axis=1)}, batched=True),
    "dict rows": Foreign({"x": X[i], 5: i / 2, "ok": i > 3} for i in range(N)),
    "keys in any order": [{"a": i, "b": "x"} if i % 3 else {"b": "y", "a": i} for i in range(N)],
    "optional key": [{"a": i, **({"b": 1.5} if i > 20 else {})} for i in range(N)],
    "list rows": [[X[i], i, "a"] for i in range(N)],
    "csv rows": [[f"{i}", "", "é"] for i in range(N)],
    "widths vary": [(1,) * (i % 4) for i in range(N)],
    "ragged": toys.columns(TOKENS),
    "ragged in the last axis": cells(lambda i: np.full((2, i % 5), i, np.uint8)),
    "ragged late": cells(lambda i: np.full((2, 3 + (i == N - 1)), i)),
    "ragged tensors": cells(lambda i: torch.full((i % 3, 2), 300 * i)),
    "rank varies": cells(lambda i: np.ones((2,) * (i % 3))),
    "dtype varies": cells(lambda i: np.ones(2, np.int32 if i < 25 else np.float32)),
    "ints then floats": cells(lambda i: 2**53 + i if i < 25 else i / 2),
    "bools and ints": cells(lambda i: i % 2 == 0 if i % 3 else i),
    "huge ints": cells(lambda i: -(7 ** (300 * i)) if i > 30 else i),
    "lists of ids": cells(TOKENS.__getitem__),
    "lists of one length": cells(lambda i: [i, i + 1]),
    "empty lists first": cells(lambda i: [] if i < 25 else [0.5] * i),
    "empty lists from map": toys.map(range(N), lambda i: [i] * (i % 4)),
    "ints and floats in a list": cells(lambda i: [2**53 + 1, 0.5]),
    "tokens": toys.map([" ".join(["é", "b"] * (i % 3)) for i in range(N)], str.split),
    "odd tokens": cells(lambda i: [[""], ["", ""], [], ["a\0b"], ["a", None]][i // 8]),
    "nested": cells(lambda i: [{"box": (i, 2.5), "tags": [b"a"] * k} for k in range(i % 3)]),
    "missing": cells(lambda i: None if i % 5 == 0 else f"{i}"),
    "all missing": cells(lambda i: None),
    "bytes": cells(lambda i: bytes(range(i))),
    "numpy scalars": Foreign((np.float16(i), np.str_("a" * i), np.bytes_(b"b")) for i in range(N)),
    "numpy strings": toys.columns(np.array(["a", "bcd"] * N)),
    "0-d": Foreign((np.array(i), torch.tensor(i / 2)) for i in range(N)),
    "zero size": toys.columns(np.empty((N, 0, 3)), [np.empty((i % 2, 0)) for i in range(N)]),
    "big-endian": toys.columns(X.astype(">f4"), [np.arange(i, dtype=">i4") for i in range(N)]),
    "bfloat16": cells(lambda i: torch.full((2 + (i > 30),), i / 7, dtype=torch.bfloat16)),
    "dates": Foreign(
        (date(2020, 1, 1 + i % 9), datetime(2020, 1, 1, 2, i, tzinfo=UTC), time(3, i))
        for i in range(N)
    ),
    "numpy dates": cells(lambda i: np.datetime64(i, "D" if i < 30 else "ns")),
    "others": Foreign((Path("a") / f"{i}", Decimal(i) / 8, complex(i, -0.0)) for i in range(N)),
}


@pytest.fixture(params=["cache", "save"])
def prepare(request, tmp_path):
    def through_store(ds, **options):
        path = tmp_path / f"store{len(list(tmp_path.iterdir()))}"
        toys.save(ds, path, **options)
        return toys.load(path)

    return toys.cache if request.param == "cache" else through_store


def unboxed(cell):
    return cell.tolist() if isinstance(cell, np.ndarray) and cell.dtype == object else cell


def outcome(function):
    try:
        return function()
    except (ValueError, TypeError) as error:
        return type(error).__name__


@pytest.mark.parametrize("name", DATASETS)
def test_reads_back_like_the_original(name, prepare):
    original = toys.subset(DATASETS[name], slice(None))
    copy = prepare(original)
    assert_identical(list(original), list(copy))
    assert_identical(list(original), list(pickle.loads(pickle.dumps(copy, protocol=5))))
    assert toys.names(copy) == toys.names(original)
    assert toys.shape(copy) == toys.shape(original)
    for use in (
        lambda ds: list(toys.batches(ds, 1)),
        lambda ds: list(toys.batches(ds, 7, shuffle=True, seed=0)),
        lambda ds: list(toys.batches(ds, 32, collate_fn={0: Pad(lengths=True)})),
        lambda ds: list(toys.batches(toys.concat(ds[5:], ds), 16, collate_fn=list)),
        lambda ds: list(toys.select(ds[1::4], -1)),
        lambda ds: list(toys.flatten(ds[1::4])),
        lambda ds: map_leaves(unboxed, list(toys.windows(ds[1:4], 2))),
        lambda ds: map_leaves(unboxed, toys.arrays(ds[1::4])),
        lambda ds: toys.lengths(ds[1::4]),
    ):
        expected = outcome(lambda: use(original))  # noqa: B023
        if not isinstance(expected, str):
            assert_identical(expected, use(copy))


ARRAYS = hnp.arrays(
    st.sampled_from(["i8", "f4", "?"]),
    hnp.array_shapes(min_dims=0, max_dims=2, min_side=0, max_side=2),
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary() | ARRAYS,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.lists(inner, max_size=3).map(tuple)
        | st.dictionaries(st.sampled_from("ab"), inner)
    ),
    max_leaves=6,
)


@given(st.lists(VALUES, max_size=12))
def test_any_plain_rows_come_back_exactly(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "any"
    toys.save(iter(rows), path, overwrite=True)
    for copy in toys.cache(rows), toys.load(path):
        assert_identical(rows, list(copy))
        assert_identical(rows[::-1], next(iter(toys.batches(copy[::-1], 99, collate_fn=list)), []))


def test_no_rows(prepare):
    empty = prepare(toys.columns(x=X, y=np.arange(N))[:0])
    assert (len(empty), toys.names(empty), toys.shape(empty)) == (0, ("x", "y"), ((3,), ()))
    assert toys.arrays(empty)[0].dtype == np.float32
    for ds in [], Foreign([]), toys.map(toys.columns(a=[1])[:0], abs, column="a"), FRAME[:0]:
        assert list(prepare(ds)) == [] and toys.names(prepare(ds)) == toys.names(ds)


def test_namedtuples_and_other_mappings_keep_their_names(prepare):
    points = prepare([Point(i, 0.5) for i in range(N)])
    assert toys.names(points) == ("x", "y") and points[3] == (3, 0.5)
    assert prepare([OrderedDict(b=1, a=2)])[0] == {"b": 1, "a": 2}
    assert toys.cache([Point(1, 2)])[0].y == 2


def test_rows_and_batches_can_be_changed_without_harm(prepare):
    ds = prepare(toys.columns(X, torch.from_numpy(X), [np.ones(i) for i in range(N)]))
    for cell in *ds[3], *next(iter(toys.batches(ds, N, collate_fn={2: Pad()}))):
        cell *= 0
    assert_identical(ds[3], (X[3], torch.from_numpy(X[3]), np.ones(3)))


def test_a_stock_loader_reads_it(prepare):
    ds = DATASETS["dict rows"]
    assert_identical(list(DataLoader(ds, 8)), list(DataLoader(prepare(ds), 8)))


def test_stores_concatenate(prepare):
    parts = [toys.columns(torch.from_numpy(X + k), list(range(N))) for k in range(3)]
    ours, theirs = toys.concat(*map(prepare, parts)), toys.concat(*parts)
    assert_identical(*(list(toys.batches(ds, 9, seed=0, shuffle=True)) for ds in (theirs, ours)))


def test_each_row_is_evaluated_once(prepare):
    source = Foreign(range(500))
    ds = prepare(toys.map(source, lambda i: i + 1))
    assert list(ds) == list(ds) == list(range(1, 501))
    assert source.asked == list(range(500))


def test_augment_is_refused(prepare):
    noisy = toys.augment(range(5), lambda x, rng: x + rng.random())
    for ds in noisy, toys.zip(toys.map(noisy[1:], abs), range(4)):
        with pytest.raises(ValueError, match="freeze the randomness"):
            prepare(ds)


def test_a_leaking_split_stays_refused(prepare):
    with pytest.raises(ValueError, match="windows"):
        toys.split(prepare(toys.windows(range(20), 3)), [0.5, 0.5])


def test_hints_stay():
    ds = toys.hint(toys.columns(ids=TOKENS), batch_size=8, collate_fn={"ids": Pad(-1)})
    assert toys.cache(ds).hints == ds.hints
    assert_identical(list(toys.batches(ds)), list(toys.batches(toys.cache(ds))))


def test_the_parts_of_a_zip_keep_their_own_collators():
    summed = toys.hint(Foreign(range(N)), collate_fn=sum)
    ds = toys.zip(toys.zip(summed, toys.columns(X, X)), range(N))
    for each in ds, toys.concat(ds, ds[::2]):
        assert_identical(list(toys.batches(each, 8)), list(toys.batches(toys.cache(each), 8)))


def test_cells_that_cannot_be_packed_stay_objects():
    moment = datetime(2020, 1, 1, tzinfo=ZoneInfo("Europe/Oslo")).timetz()
    odd = [object(), {1}, Counter("aab"), moment, np.ma.array([1], mask=True), np.array([[None]])]
    ds = toys.cache([(cell, 1) for cell in odd])
    assert all(row[0] is cell for row, cell in zip(ds, odd, strict=True))
    bags = [({f"word{i}": i},) for i in range(3000)]
    assert list(toys.cache(bags)) == bags


@pytest.mark.skipif(sys.platform != "linux", reason="counts the entries of /proc")
def test_images_are_decoded_and_their_files_closed(tmp_path):
    Image.new("RGB", (4, 3), "red").save(tmp_path / "a.png")
    before = len(os.listdir("/proc/self/fd"))
    ds = toys.cache(toys.map([tmp_path / "a.png"] * 300, Image.open))
    assert len(os.listdir("/proc/self/fd")) < before + 10
    assert ds[299].getpixel((0, 0)) == (255, 0, 0)


def test_lists_stay_lists_and_stack_like_arrays(prepare):
    ds = prepare([{"ids": [i, 300]} for i in range(N)])
    assert ds[1]["ids"] + [0] == [1, 300, 0]
    batch = next(iter(toys.batches(ds, 2, collate_fn={"ids": Stack()})))
    assert_identical(batch, {"ids": torch.tensor([[0, 300], [1, 300]])})


@pytest.mark.parametrize("extreme", [255, 256, -129, 2**16, 2**31, -(2**31) - 1, 2**63 - 1])
def test_narrow_storage_holds_the_extremes(extreme):
    rows = [(np.array([0, extreme][:n], np.int64), [extreme][:n]) for n in (2, 0, 1)]
    assert_identical(rows, list(toys.cache(rows)))


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("error", [KeyError, IndexError])
def test_an_error_keeps_its_type_and_names_the_row(prepare, workers, error):
    before = set(multiprocessing.active_children())
    with pytest.raises(error) as caught:
        prepare(Failing(range(100), 77, error), num_workers=workers)
    assert "row 77" in told(caught.value)
    assert set(multiprocessing.active_children()) <= before


def test_bad_arguments():
    with pytest.raises(ValueError, match="num_workers must be at least 0"):
        toys.cache([1], num_workers=-1)
    with pytest.raises(TypeError, match="seed must be an integer"):
        toys.cache([1], seed=0.5)


def check_parallel(prepare):
    offset = 5
    ds = toys.map(range(600), lambda i: ([i + offset] * (i % 3), os.getpid(), np.random.rand()))
    ids, processes, draws = zip(*prepare(ds, num_workers=2, seed=0), strict=True)
    assert list(ids) == [[i + 5] * (i % 3) for i in range(600)]
    assert os.getpid() not in processes and len(set(draws)) == 600
    return set(processes)


def test_workers_run_lambdas_in_order(prepare):
    check_parallel(prepare)


def test_workers_where_processes_are_spawned(prepare):
    before = multiprocessing.get_start_method(allow_none=True)
    multiprocessing.set_start_method("spawn", force=True)
    try:
        assert check_parallel(prepare) <= {child.pid for child in multiprocessing.active_children()}
    finally:
        multiprocessing.set_start_method(before, force=True)


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_a_chosen_joblib_backend_is_used(backend):
    def place(_):
        return multiprocessing.current_process().name, threading.current_thread().name

    with joblib.parallel_config(backend=backend):
        process, thread = toys.cache(toys.map(range(9), place), num_workers=2)[8]
    assert "Loky" in process if backend == "loky" else thread != threading.current_thread().name


def test_a_worker_that_dies_is_an_error():
    with pytest.raises(BrokenProcessPool):
        toys.cache(toys.map(range(50), lambda i: os._exit(1) if i == 30 else i), num_workers=2)


def test_a_dask_cluster_does_the_work():
    from distributed import Client, LocalCluster

    local = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=1, threads_per_worker=2, scheduler_kwargs=scheduler, **local) as c,
        Client(c) as client,
        joblib.parallel_config(backend="dask"),
    ):
        assert check_parallel(toys.cache) == set(client.run(os.getpid).values())


def kept_bytes(make):
    tracemalloc.start()
    try:
        result = make()
        return tracemalloc.get_traced_memory()[0], result
    finally:
        tracemalloc.stop()


@needs_data
@pytest.mark.parametrize("as_ids", [False, True])
def test_tokens_take_under_a_third_of_the_memory_of_lists(as_ids):
    texts = [path.read_text("utf-8") for path in sorted((DATA / "imdb/test").glob("*/*.txt"))]
    words = re.compile(r"\w+").findall
    ids = {word: k for k, word in enumerate({w for text in texts for w in words(text)})}
    tokenise = (lambda text: [ids[word] for word in words(text)]) if as_ids else words
    toys.cache([0])  # Its imports are no part of the result.
    in_lists, lists = kept_bytes(lambda: list(map(tokenise, texts)))
    in_cache, cached = kept_bytes(lambda: toys.cache(toys.map(texts, tokenise)))
    assert [list(tokens) for (tokens,) in cached] == lists
    assert in_cache < in_lists / 3


class Held:
    def __init__(self):
        self.rng = np.random.default_rng()

    def __call__(self, _):
        return self.rng.random()


RANDOM = {
    "torch": lambda _: torch.rand(()).item(),
    "numpy": lambda _: np.random.rand(),
    "python": lambda _: random.random(),
    "seldom": lambda i: random.random() if i > 90 else i,
    "held": Held(),
}


@pytest.mark.parametrize("fn", RANDOM.values(), ids=RANDOM)
def test_random_rows_are_only_frozen_by_a_seed(fn, prepare):
    ds = toys.map(range(100), fn)
    for workers in 0, 2:
        with pytest.raises(ValueError, match="pass seed="):
            prepare(ds, num_workers=workers)
    before, frozen = generator_states(), list(prepare(ds, seed=0))
    assert generator_states() == before and len(set(frozen)) == 100
    assert list(prepare(ds, seed=0, num_workers=2)) == frozen != list(prepare(ds, seed=1))


def test_a_seed_freezes_an_augment_view(prepare):
    ds = toys.augment(range(5), lambda _, rng: rng.random())
    assert list(prepare(ds, seed=0)) == list(prepare(ds, seed=0))


@pytest.mark.parametrize("workers", [0, 2])
def test_a_stream(prepare, workers):
    rows = toys.stream(
        [300, 0, 5], lambda n: ({"n": n, "i": i, "in": os.getpid()} for i in range(n))
    )
    rows = toys.concat(toys.filter(rows, bool, column="i"), [{"i": 0, "n": 0, "in": 0}])
    kept = prepare(toys.hint(rows, batch_size=7), num_workers=workers)
    assert list(toys.select(kept, "n", "i")) == list(toys.select(rows, "n", "i"))
    assert (kept[0]["in"] == os.getpid()) == (not workers) and kept.hints == {"batch_size": 7}
    noisy = toys.map(rows, RANDOM["numpy"])
    with pytest.raises(ValueError, match="pass seed="):
        prepare(noisy, num_workers=workers)
    assert list(prepare(noisy, num_workers=workers, seed=0)) == list(prepare(noisy, seed=0))


def test_a_repeated_stream_cannot_be_split(prepare):
    with pytest.raises(ValueError, match="after repeat"):
        toys.split(prepare(toys.repeat(toys.stream([5], range), 2)), 0.5, shuffle=False)


def test_a_stream_that_is_cached_twice_is_one_source():
    rows = toys.stream([range(1, 50)], iter)
    train, test = toys.split(toys.cache(rows) + toys.cache(toys.map(rows, lambda x: -x)), 0.5)
    assert not set(map(abs, train)) & set(map(abs, test))


@pytest.mark.parametrize("as_stream", [False, True])
def test_rows_that_suddenly_grow(as_stream, tmp_path):
    ds = toys.stream([6400], range) if as_stream else range(6400)
    ds = toys.map(ds, lambda i: bytes([i % 256]) * (1 if i < 6000 else 2**20))
    tracemalloc.start()
    toys.save(ds, tmp_path / "store")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150e6 and [row[0] for row in toys.load(tmp_path / "store")] == [*range(256)] * 25


def test_workers_can_call_polars_after_this_process_has(tmp_path):
    pl.DataFrame({"x": range(9)}).write_parquet(tmp_path / "a.parquet")
    rows = toys.stream([tmp_path / "a.parquet"] * 2, lambda path: pl.read_parquet(path))
    assert len(toys.cache(rows)) == len(toys.cache(rows, num_workers=2)) == 18


def test_workers_can_import_polars_inside_a_function():
    def total(n):
        import polars

        return polars.DataFrame({"x": range(n)}).lazy().sort("x").sum().collect().item()

    expected = list(map(total, range(9)))
    assert list(toys.cache(toys.map(range(9), total), num_workers=2)) == expected
