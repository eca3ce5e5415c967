import sys
import tracemalloc
from collections import Counter
from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import toys
from toys.ops import split as module
from toys.sources import adapt

labels = st.lists(st.integers(0, 4), min_size=1, max_size=60)
shares = st.lists(st.integers(1, 9), min_size=1, max_size=4).map(lambda w: np.divide(w, sum(w)))


@given(labels, shares, st.booleans(), st.booleans())
def test_split_sizes_and_classes(y, fractions, shuffle, stratified):
    ds = toys.columns(range(len(y)), y)
    parts = toys.split(ds, fractions, shuffle=shuffle, stratify=-1 if stratified else None)
    assert sorted(row for part in parts for row in part) == list(ds)
    for part, fraction in zip(parts, fractions, strict=True):
        assert abs(len(part) - fraction * len(y)) < 1
        assert shuffle or list(part) == sorted(part)
        held = Counter(label for _, label in part)
        for label, count in Counter(y).items() if stratified else ():
            assert abs(held[label] - count * len(part) / len(y)) < max(len(parts) - 1, 1) + 1e-9


@given(
    st.lists(st.integers(0, 9), min_size=3, unique=True), st.booleans(), st.booleans(), st.data()
)
def test_split_keeps_groups_whole(names, shuffle, stratified, data):
    groups = names * 4 + data.draw(st.lists(st.sampled_from(names)))
    ds = toys.columns(i=range(len(groups)), film=[f"film {g}" for g in groups])
    y = np.arange(len(groups)) % 2 if stratified else None
    parts = toys.split(ds, [0.6, 0.2, 0.2], groups="film", stratify=y, shuffle=shuffle)
    assert sorted(row["i"] for part in parts for row in part) == list(range(len(groups)))
    films = [{row["film"] for row in part} for part in parts]
    assert all(films) and sum(map(len, films)) == len(names)


@pytest.mark.parametrize("seed", range(3))
def test_split_by_groups_and_classes_is_close(seed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(0, 300, 6000)
    y = (rng.random(6000) < np.where(groups < 30, 0.8, 0.02)).astype(int)
    for stratify in (None, y):
        _, test = toys.split(y, 0.8, groups=groups, stratify=stratify, seed=seed)
        assert abs(len(test) - 1200) < 40
    assert abs(np.mean(list(test)) - y.mean()) < 0.015


def test_missing_labels_are_one_group():
    groups = [float("nan"), None, "a", float("nan"), "b"]
    for part in toys.split(range(5), 0.5, groups=groups):
        assert len({0, 1, 3} & set(part)) in (0, 3)


def test_a_random_split_of_overlapping_windows_is_refused():
    ds = toys.windows(range(9), 2)
    with pytest.raises(ValueError, match=r"after windows .* both sides"):
        toys.split(ds, 0.5)
    assert len(toys.split(ds, 0.5, groups=np.arange(8) // 4)) == 2
    assert len(toys.split(ds, 0.5, shuffle=False)) == 2


def test_a_split_without_reuse_is_allowed():
    for ds in (toys.windows(range(8), 2, step=2), toys.repeat(range(4), 1), toys.mix([1], [2])):
        assert sum(map(len, toys.split(ds, 0.5))) == len(ds)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: toys.split(range(10), [0.5, 0.4]), "add up to 0.9"),
        (lambda: toys.split(range(10), [80, 20]), "the 10 rows"),
        (lambda: toys.split(range(10), [1.5, -0.5]), "at least 0"),
        (lambda: toys.split(range(3), 0.5, stratify=[1, 2]), "2 values .* 3 rows"),
        (lambda: toys.split(range(3), 0.5, groups=[1, 1, 1]), "1 group"),
        (lambda: toys.mix([1], [2], weights=[1]), "one weight for each"),
        (lambda: toys.mix([1], [], weights=[1, 1]), "dataset 1 is empty"),
        (lambda: toys.mix([1], weights=[float("nan")]), "finite"),
        (lambda: toys.windows([1], 0), "size must be at least 1"),
        (lambda: toys.repeat([1], -1), "times must be at least 0"),
    ],
)
def test_bad_input(call, words):
    with pytest.raises(ValueError, match=words):
        call()


def test_shuffling_first_does_not_hide_a_leak():
    with pytest.raises(ValueError, match="after windows"):
        toys.split(toys.shuffle(toys.windows(range(9), 2))[1:], 0.5, shuffle=False)


@pytest.mark.parametrize("key", [lambda g: [g, np.nan], lambda g: (torch.tensor(g), "a")])
def test_groups_with_composite_keys(key):
    parts = toys.split(range(8), 0.5, groups=[key(i // 4) for i in range(8)])
    assert sorted(map(sorted, parts)) == [[0, 1, 2, 3], [4, 5, 6, 7]]


@pytest.mark.parametrize(
    ("groups", "classes", "spell"),
    [
        (0, 10, None),
        (0, 100_000, None),
        (10, 0, None),
        (10**9, 0, None),
        (300_000, 0, None),
        (2000, 100, None),
        (10**9, 10, None),
        (0, 10, str),
        (100_000, 0, str),
    ],
)
def test_a_split_takes_32_bytes_a_row(monkeypatch, groups, classes, spell):
    monkeypatch.setattr(sys.modules["toys.node.scan"], "MOST_BLOCK_ROWS", 4096)  # A fixed cost.
    rows, rng, given = 300_000, np.random.default_rng(0), {}
    for role, count in ("groups", groups), ("stratify", classes):
        if count:
            values = rng.integers(count, size=rows)
            given[role] = list(map(spell, values.tolist())) if spell else values
    tracemalloc.start()
    try:
        toys.split(range(rows), 0.8, **given)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak <= 32 * rows


VALUES = [
    st.integers(-3, 9),
    st.integers(-(2**62), 2**62),
    st.sampled_from([0.5, -0.0, 0.0, np.inf, np.nan]),
    st.text("ab", max_size=2),
]


@given(st.sampled_from(VALUES).flatmap(lambda value: st.lists(value, min_size=1, max_size=40)))
def test_an_arrays_values_are_numbered_in_sorted_order(values):
    with patch.object(module, "CHUNK_ROWS", 3):
        codes = module.per_row(adapt(values), np.array(values), "groups")
    assert codes.tolist() == np.unique(values, return_inverse=True)[1].tolist()


# -1 and -2 have one hash.
@given(st.lists(st.text("abc", max_size=2) | st.sampled_from([-1, -2, None]), max_size=40))
def test_objects_are_numbered_as_they_come_however_many_differ(values):
    values, numbers = ["a", *values], {}
    with patch.object(module, "CHUNK_ROWS", 3):
        codes = module.per_row(adapt(values), values, "groups")
    assert codes.tolist() == [numbers.setdefault(value, len(numbers)) for value in values]


def test_the_code_behind_groups_runs_once_for_each_row(monkeypatch):
    monkeypatch.setattr(module, "CHUNK_ROWS", 3)
    calls = []
    ds = toys.map(toys.columns(range(50)), lambda i: calls.append(i) or str(i), column=0)
    toys.split(ds, 0.8, groups=0)
    assert calls == list(range(50))


@pytest.mark.parametrize("workers", [0, 2])
def test_windows_that_a_streams_reader_made_are_not_split_at_random(tmp_path, workers):
    def cached(read, *path):
        rows = toys.stream([20, 30], read).map(np.negative, column=0)
        return toys.cache(rows, *path, num_workers=workers)

    for path in [], [tmp_path / "cache"], [tmp_path / "cache"]:
        with pytest.raises(ValueError, match="same data on both sides"):
            cached(lambda n: toys.windows(np.arange(n), 4), *path).split(0.5)
    assert len(cached(lambda n: toys.columns(np.arange(n))).split(0.5)[0]) == 25


def test_assigned_values_hide_no_copies():
    ds = toys.columns(x=np.arange(40))
    twice = toys.repeat(ds, 2)
    weighed = [ds.assign(w=np.full(40, w)) for w in (1, 2)]
    for rows in twice.assign(w=twice["x"] * 2), toys.concat(*weighed):
        train, test = rows.split(0.5)
        assert len(test) == 40 and set(train["x"]).isdisjoint(test["x"])
    ratings = ds[[0] * 9 + [1]].assign(stars=np.arange(10))  # These were looked up.
    assert len(ratings.split(0.5)[1]) == 5


def test_live_and_cached_windows_are_cut_by_time_together():
    def windows(start):
        return toys.windows(toys.columns(day=np.arange(start, start + 30)), 4)

    train, test = toys.concat(windows(100), toys.cache(windows(0))).split(0.5, by="day")
    assert np.max(train["day"]) == 29 and np.min(test["day"]) == 100
