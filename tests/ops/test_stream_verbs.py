"""Slicing, repeating, mixing, dealing and bucketing streams."""

from collections import Counter
from itertools import chain, islice

import datasets
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import toys
from tests.ops.test_stream import numbered, values
from toys.collate import Pad


def on_ranks(stream, world, **options):
    return [values(toys.batches(stream, 8, shard=(r, world), **options)) for r in range(world)]


@given(st.lists(st.integers(0, 300), max_size=4), st.integers(0, 400), st.integers(1, 3), st.data())
def test_a_slice_has_the_same_rows_for_any_readers(sizes, stop, world, data):
    start = data.draw(st.integers(0, stop))
    rows, expected = numbered(*sizes), list(range(sum(sizes)))
    assert list(toys.subset(rows, slice(start, None))) == expected[start:]
    sliced = toys.shuffle(rows[start:stop], buffer=9)
    assert sorted(chain(*on_ranks(sliced, world))) == expected[start:stop]


def test_a_slice_reads_no_further():
    opened = []
    rows = toys.stream(range(5), lambda k: opened.append(k) or range(3))
    assert list(rows[:6]) == [0, 1, 2] * 2 and opened == [0, 1]
    with pytest.raises(ValueError, match="at least 0"):
        rows[:-1]


def test_repeat():
    assert list(toys.repeat(numbered(2, 1), 2)) == [0, 1, 2] * 2
    laps = list(toys.repeat(toys.shuffle(numbered(9, 9), buffer=20), 10**12)[:36])
    assert sorted(laps[:18]) == sorted(laps[18:]) and laps[:18] != laps[18:]
    assert list(toys.repeat(numbered(0), 10**12)) == list(toys.repeat(numbered(3), 0)) == []


def test_mix_without_weights_has_every_row_once_and_in_order():
    rows = list(toys.mix(numbered(1500, 1500), range(-700, 0)))
    assert [x for x in rows if x >= 0] == [*range(3000)] and min(rows[:20]) < 0 <= max(rows[:20])
    assert [x for x in rows if x < 0] == [*range(-700, 0)]


@pytest.mark.parametrize("workers", [0, 2])
def test_mix_by_weight(workers):
    a, b = numbered(2000, 2000), toys.stream([range(-50, 0)], iter)
    seen = Counter(values(toys.batches(toys.mix(a, b, weights=[3, 1]), 64, num_workers=workers)))
    assert set(seen) == set(range(-50, 4000)) and {seen[i] for i in range(4000)} == {1}
    assert 0.22 < sum(seen[i] for i in range(-50, 0)) / seen.total() < 0.28
    mixed = toys.mix(a, b, weights=[1, 0], length=9001)
    rows = list(chain(*on_ranks(mixed, 2, num_workers=workers)))
    assert len(rows) == 9001 and min(rows) == 0


def test_mix_lines_frames_up_by_name_and_refuses_what_it_cannot_draw():
    frames = pd.DataFrame({"a": [1], "b": [2]}), pd.DataFrame({"b": [2], "a": [1]})
    parts = [toys.stream([frame], lambda f: f) for frame in frames]
    assert set(toys.mix(*parts, length=2100)) == {(1, 2)}
    with pytest.raises(ValueError, match="stream 1 of this mix has no rows"):
        list(toys.mix(numbered(5), numbered(0), weights=[1, 1]))
    with pytest.raises(ValueError, match="one weight for each"):
        toys.mix(*parts, weights=[1])
    assert sorted(toys.mix(numbered(2), numbered(0))) == [0, 1]


def test_a_shuffled_concat_mixes_the_shards_of_both():
    a, b = (toys.stream([[k] * 10] * 20, iter) for k in (0, 1))
    rows = list(toys.shuffle(toys.map(toys.concat(toys.map(a, abs), b), abs), buffer=20))
    assert 0.2 < np.mean(rows[:200]) < 0.8 and sum(rows) == 200


def test_shuffled_shards_move_between_ranks():
    loader = toys.batches(toys.shuffle(numbered(*[5] * 8), buffer=4), 5, shard=(0, 2))
    assert len({x // 5 for _ in range(8) for x in values(loader)}) == 8


@pytest.mark.parametrize(("shards", "world"), [(5, 4), (2, 3), (7, 4), (6, 4)])
def test_equal_shards_give_even_shares(shards, world):
    for stream in numbered(*[120] * shards), toys.stream([120] * shards, np.arange):
        assert set(map(len, on_ranks(stream, world))) == {120 * shards // world}


def test_a_reader_that_divides_rows_among_workers_itself():
    iterable = datasets.Dataset.from_dict({"x": range(100)}).to_iterable_dataset(num_shards=4)
    loader = toys.batches(toys.stream([iterable], iter), 10, num_workers=2)
    assert sorted(values(batch["x"] for batch in loader)) == list(range(100))


def test_resuming_rereads_only_the_shards_that_were_in_the_buffer():
    opened = []
    rows = toys.stream(range(100), lambda k: opened.append(k) or range(10 * k, 10 * k + 10))
    rows = toys.shuffle(toys.filter(rows, lambda x: x % 10), buffer=20)
    first, second = (toys.batches(rows, 9, seed=0) for _ in range(2))
    seen, order = values(islice(first, 80)), opened.copy()
    second.load_state_dict(first.state_dict())
    opened.clear()
    assert sorted(seen + values(second)) == [x for x in range(1000) if x % 10]
    assert set(opened) & set(order) <= set(order[-6:])


def test_buckets():
    rows = toys.stream([3000, 3000], lambda n: ({"x": np.ones(1 + i * 7 % 50)} for i in range(n)))
    options = {"bucket": "x", "collate_fn": {"x": Pad()}}
    for budget in {"batch_size": 16}, {"max_tokens": 300}:
        batches = [b["x"] for b in toys.batches(toys.shuffle(rows, buffer=99), **budget, **options)]
        assert sum(map(len, batches)) == 6000
        assert sum(b.sum() for b in batches) > 0.95 * sum(b.numel() for b in batches)
    assert max(b.numel() for b in batches) <= 300
    assert {len(b["x"]) for b in toys.batches(rows, 17, drop_last=True, **options)} == {17}


@pytest.mark.parametrize("seed", [None, 3])
def test_slices_of_a_shuffled_stream_stay_apart_but_are_augmented_anew(seed):
    rows = toys.map(numbered(*[10] * 10), lambda x: x + np.random.rand())
    rows = toys.shuffle(rows, buffer=4)
    held_out, loader = set(map(int, rows[:20])), toys.batches(rows[20:], 4, seed=seed)
    seen = [x for _ in range(3) for x in values(loader)]
    assert set(map(int, seen)) == set(range(100)) - held_out and len(set(seen)) == 240


def test_the_weights_hold_on_a_rank_whose_shards_were_filtered_away():
    rare = toys.filter(toys.map(numbered(*[50] * 4), lambda x: -1 - x), lambda x: x > -60)
    mixed = toys.mix(numbered(*[100] * 8), rare, weights=[1, 1], length=8000)
    assert all(0.45 < np.mean(np.less(own, 0)) < 0.55 for own in on_ranks(mixed, 4, seed=0))


def test_a_state_is_refused_for_shards_in_another_order():
    def make(*paths):
        return toys.batches(toys.stream(paths, iter), seed=0)

    state = make("here/a", "here/b").state_dict()
    make("there/a", "there/b").load_state_dict(state)
    with pytest.raises(ValueError, match="shard_order"):
        make("here/b", "here/a").load_state_dict(state)
