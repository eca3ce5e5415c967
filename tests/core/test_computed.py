"""Orders that are too long to list."""

import tracemalloc
from collections import Counter
from itertools import islice, permutations

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import toys
from toys.core.computed import Mixture, Permutation
from toys.core.selections import as_index

HUGE = 10**10
keys = st.integers(0, 2**63 - 1)


def order(size, key):
    return Permutation(range(size), size, key)


@given(st.integers(1, 3000), keys)
def test_it_is_a_permutation(size, key):
    rows = as_index(order(size, key))
    assert sorted(rows) == list(range(size))
    assert order(size, key)[::-3].item(0) == rows[-1]


def test_a_whole_seeded_epoch_beyond_the_listed_size_has_every_row_once():
    size = 2**24 + 5
    seen = torch.zeros(size, dtype=torch.int8)
    for rank in 0, 1:
        for batch in toys.batches(range(size), 10_000, shuffle=True, shard=(rank, 2)):
            seen[batch] += 1
    assert seen.min() == seen.max() == 1


def test_the_order_is_pinned():
    assert as_index(order(HUGE, 1)[:3]).tolist() == [1453912837, 1020606212, 7103947359]


@pytest.mark.parametrize("start", [0, HUGE // 2 + 17])
@pytest.mark.parametrize("stride", [1, 1024, 100_000])
def test_rows_look_independent(start, stride):
    """100,000 is a side of the network's rectangle, where a weak one would show a pattern."""
    rows = order(HUGE, 7).take(start + stride * np.arange(40_000))
    for digits in rows * 16 // HUGE, rows % 16, rows // 100_000 % 16:
        for lag in 1, 2, 64:
            pairs = np.bincount((digits[:-lag] * 16 + digits[lag:])[::2], minlength=256)
            assert stats.chisquare(pairs).pvalue > 1e-4
    assert stats.kstest(rows / HUGE, "uniform").pvalue > 1e-4
    patterns = Counter(map(tuple, rows.reshape(-1, 4).argsort(axis=1).tolist()))
    assert stats.chisquare([patterns[each] for each in permutations(range(4))]).pvalue > 1e-4


def test_seeds_and_epochs_are_unrelated():
    def first(seed, epoch):
        loader = toys.batches(range(HUGE), 2000, shuffle=True, seed=seed)
        loader.set_epoch(epoch)
        return next(iter(loader)).numpy() / HUGE

    correlations = np.corrcoef([first(seed, epoch) for seed in range(4) for epoch in range(4)])
    assert np.abs(correlations - np.eye(16)).max() < 0.1


@given(st.lists(st.tuples(st.integers(1, 9), st.integers(0, 30)), min_size=1, max_size=4), keys)
def test_a_mixture_keeps_the_promises_of_mix(parts, key):
    sizes, counts = map(list, zip(*parts, strict=True))
    rows = as_index(Mixture(range(sum(counts)), sizes, counts, True, key))
    plain = as_index(Mixture(range(sum(sizes)), sizes, sizes, False, key))
    for start, size, count in zip(np.cumsum(sizes) - sizes, sizes, counts, strict=True):
        own = rows[(start <= rows) & (rows < start + size)].tolist()
        assert len(own) == count
        assert all(len(set(lap := own[a : a + size])) == len(lap) for a in range(0, count, size))
        in_order = plain[(start <= plain) & (plain < start + size)]
        assert in_order.tolist() == list(range(start, start + size))


def test_huge_datasets_need_no_memory():
    tracemalloc.start()
    train, test = toys.split(range(HUGE), 0.9)
    mixed = toys.mix(toys.shuffle(train), range(-HUGE, 0), weights=[3, 1])
    windows = toys.windows(toys.columns(range(HUGE)), 4)
    firsts = [
        next(iter(toys.batches(ds, 1000, shuffle=True, **options)))
        for ds in (mixed, test, windows)
        for options in ({}, {"shard": (0, 1024)})
    ]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6 and (len(train), len(test)) == (9 * 10**9, 10**9)
    assert 0.7 < (firsts[0] >= 0).float().mean() < 0.8 and len(firsts[3].unique()) == 1000
    assert not set(test[: 10**5]) & set(train[: 10**5]) and toys.shape(mixed) == ((),)


def test_resuming_a_huge_epoch_on_other_ranks():
    def make(rank, world, size):
        return toys.batches(range(HUGE), size, shuffle=True, shard=(rank, world))

    step = HUGE * 9 // 10 // (1024 * 8)
    state = make(0, 1024, 8).state_dict() | {"step": step}
    loaders = [make(0, 1024, 8), make(1, 1024, 8), make(0, 3, 16)]
    for loader in loaders:
        loader.load_state_dict(state)
    a, b, both = (next(iter(loader)).tolist() for loader in loaders)
    assert a + b == both != next(iter(make(0, 3, 16))).tolist()


def test_a_state_of_the_first_release_keeps_its_listed_order():
    size = 2**24 + 1
    loader = toys.batches(range(size), 4, shuffle=True, seed=7)
    state = {"length": size, "seed": 7, "batch_size": 4, "max_tokens": None, "shuffle": True}
    state |= {"drop_last": False, "world_size": 1, "sampler": None, "lengths": None}
    loader.load_state_dict(state | {"epoch": 1, "step": 2})
    assert next(iter(loader)).tolist() == [4845649, 133548, 1280291, 6958620]
    again = toys.batches(range(size), 4, shuffle=True, seed=7)
    again.load_state_dict(loader.state_dict())
    assert next(islice(again, 1)).tolist() == [10260901, 12422904, 12140185, 7370999]


@pytest.mark.parametrize("make", [toys.shuffle, lambda ds: toys.mix(ds, range(HUGE))])
def test_a_store_keeps_a_computed_origin(make, tmp_path):
    toys.save(rows := make(range(HUGE))[:20], tmp_path / "store")
    both = toys.concat(rows, toys.load(tmp_path / "store"))
    if make is toys.shuffle:
        train, test = toys.split(both, 0.5)
        assert not set(train) & set(test)
    assert list(both[20:]) == list(rows)
