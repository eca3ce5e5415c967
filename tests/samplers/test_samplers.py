import pickle
import tracemalloc
from functools import partial
from itertools import chain, pairwise

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader

import toys
from tests.support import generator_states
from toys.samplers import FixedBucketSampler, SortedBucketSampler, TokenBudgetSampler

each_sampler = pytest.mark.parametrize(
    "make",
    [
        partial(FixedBucketSampler, batch_size=3, num_buckets=4, ratio=0.5),
        partial(SortedBucketSampler, batch_size=3, mult=4),
        partial(TokenBudgetSampler, max_tokens=150),
    ],
    ids=["fixed", "sorted", "budget"],
)
LENGTHS = np.random.default_rng(0).integers(1, 40, 200)
length = st.integers(0, 60)
any_lengths = st.lists(length, max_size=50) | st.lists(st.tuples(length, length), max_size=50)


@each_sampler
@given(lengths=any_lengths, shuffle=st.booleans())
def test_each_row_comes_once_in_len_lists(make, lengths, shuffle):
    sampler = make(lengths, shuffle=shuffle)
    for _ in range(2):
        padding, batches = sampler.padding(), list(sampler)
        assert len(batches) == len(sampler)
        assert f"sample_num={len(lengths)}, batch_num={len(batches)}" in sampler.stats()
        assert all(type(batch) is list and batch for batch in batches)
        assert all(type(i) is int for i in chain(*batches))
        assert sorted(chain(*batches)) == list(range(len(lengths)))
        cells = sum(len(b) * np.max([lengths[i] for i in b], axis=0).sum() for b in batches)
        assert padding == pytest.approx(1 - np.sum(lengths) / cells if cells else 0)


@each_sampler
def test_an_epoch_is_a_function_of_seed_and_epoch(make):
    states = generator_states()
    sampler = make(LENGTHS, shuffle=True)
    epochs = [list(sampler) for _ in range(3)]
    assert len({frozenset(map(frozenset, epoch)) for epoch in epochs}) == 3
    twin = make(LENGTHS, shuffle=True)
    twin.set_epoch(1)
    assert [list(twin), list(pickle.loads(pickle.dumps(twin)))] == epochs[1:]
    assert list(make(LENGTHS, shuffle=True, seed=1)) not in epochs
    assert generator_states() == states
    plain = make(LENGTHS)
    assert list(plain) == list(plain)


@each_sampler
def test_only_drawing_a_batch_advances_the_epoch(make):
    sampler = make(LENGTHS, shuffle=True)
    sampler.stats(), sampler.padding(), len(sampler), sampler.arrange(np.random.default_rng(0))
    batches = iter(sampler)
    assert sampler.epoch == 0
    next(batches)
    assert sampler.epoch == 1


@each_sampler
def test_nothing_handed_in_or_out_is_shared(make):
    lengths = LENGTHS.copy()
    sampler = make(lengths)
    expected = list(sampler), sampler.padding()
    for array in (lengths, *sampler.arrange(None)):
        array[:] = 0
    assert (list(sampler), sampler.padding()) == expected


def test_seeded_orders_are_pinned():
    lengths = [5, 1, 9, 3, 3, 8, 2, 9, 5]
    samplers = [
        FixedBucketSampler(lengths, 2, 2, shuffle=True, seed=7),
        SortedBucketSampler(lengths, 2, 2, shuffle=True, seed=7),
        TokenBudgetSampler(lengths, 18, shuffle=True, seed=7),
    ]
    assert [[list(sampler), list(sampler)] for sampler in samplers] == [
        [[[0, 8], [3, 4], [5, 2], [7], [1, 6]], [[1, 6], [7, 2], [4, 3], [5], [0, 8]]],
        [[[2, 0], [4, 1], [8, 3], [7, 5], [6]], [[8, 0], [2, 3], [6, 1], [7, 5], [4]]],
        [[[7, 2], [6, 1], [0, 4, 3], [5, 8]], [[6, 1], [2, 7], [0, 4, 3], [5, 8]]],
    ]


@pytest.mark.parametrize("load", [DataLoader, toys.batches])
@pytest.mark.parametrize("options", [{}, {"num_workers": 1, "persistent_workers": True}])
def test_loaders_follow_the_epochs(load, options):
    sampler, twin = (SortedBucketSampler(LENGTHS, 16, shuffle=True) for _ in range(2))
    loader = load(np.arange(200), batch_sampler=sampler, **options)
    assert len(loader) == 13
    for _ in range(2):
        assert [batch.tolist() for batch in loader] == list(twin)


@each_sampler
def test_accelerate_shards_every_row(make):
    data_loader = pytest.importorskip("accelerate.data_loader")
    shards = [
        data_loader.BatchSamplerShard(make(LENGTHS, shuffle=True), 2, rank, even_batches=False)
        for rank in range(2)
    ]
    assert sorted(i for shard in shards for batch in shard for i in batch) == list(range(200))


def test_gluonnlps_published_buckets():
    keys = [68, 116, 164, 212, 260, 308, 356, 404, 452, 500]
    counts = [981, 1958, 5686, 4614, 2813, 2000, 1411, 1129, 844, 3564]
    rng = np.random.default_rng(0)
    bounds = zip(pairwise([14, *keys]), counts, strict=True)
    lengths = rng.permutation(np.concatenate([rng.integers(a, b, n) + 1 for (a, b), n in bounds]))
    assert FixedBucketSampler(lengths, 16).stats().splitlines() == [
        "FixedBucketSampler:",
        "  sample_num=25000, batch_num=1567",
        f"  key={keys}",
        f"  cnt={counts}",
        f"  batch_size={[16] * 10}",
    ]
    scaled = FixedBucketSampler(lengths, 16, ratio=0.5).stats()
    assert "batch_num=1306" in scaled
    assert "batch_size=[58, 34, 24, 18, 16, 16, 16, 16, 16, 16]" in scaled


def test_short_batches_count_in_len():
    sampler = FixedBucketSampler(range(1, 8), 2, 2)
    assert (list(sampler), len(sampler)) == ([[4, 5], [6], [0, 1], [2, 3]], 4)


def test_own_keys_take_the_smallest_cover_and_drop_the_empty():
    sampler = FixedBucketSampler([3, 10, 4, 1], 8, bucket_keys=[50, 10, 3, 7, 3])
    assert (sampler.bucket_keys, list(sampler)) == ([3, 7, 10], [[1], [2], [0, 3]])
    pairs = FixedBucketSampler([(2, 2), (1, 9), (4, 1)], 8, bucket_keys=[(2, 20), (4, 4)])
    assert (pairs.bucket_keys, list(pairs)) == ([(2, 20), (4, 4)], [[0, 2], [1]])


def test_tuple_lengths_step_down_together():
    sampler = FixedBucketSampler([(1, 1), (4, 8), (2, 4), (2, 5)], 1, 2, ratio=1)
    assert "key=[(2, 4), (4, 8)]\n  cnt=[2, 2]\n  batch_size=[2, 1]" in sampler.stats()


def test_batch_sizes_are_exact():
    assert FixedBucketSampler([1, 100], 1, ratio=0.29, bucket_keys=[1, 100]).batch_sizes == [29, 1]


@given(any_lengths, st.integers(1, 4), st.integers(1, 4))
def test_pools_are_sorted(lengths, size, mult):
    rows = range(len(lengths))
    pools = [rows[i : i + size * mult] for i in rows[:: size * mult]]
    expected = [i for pool in pools for i in sorted(pool, key=lengths.__getitem__, reverse=True)]
    assert list(chain(*SortedBucketSampler(lengths, size, mult))) == expected


def test_the_short_batch_comes_last_and_holds_any_rows():
    sampler = SortedBucketSampler(range(10), 3, shuffle=True)
    epochs = [list(sampler) for _ in range(30)]
    assert all(list(map(len, epoch)) == [3, 3, 3, 1] for epoch in epochs)
    assert {epoch[-1][0] for epoch in epochs} == {0, 3, 6, 9}


@given(st.lists(st.integers(1, 70_000) | st.integers(900, 1000), max_size=200), st.integers(0, 9))
def test_the_budget_holds_with_the_fewest_batches(lengths, spare):
    budget = max(lengths, default=1) * (1 + spare) + spare
    batches = list(TokenBudgetSampler(lengths, budget, shuffle=True))
    assert all(len(batch) * max(lengths[i] for i in batch) <= budget for batch in batches)
    left, fewest = sorted(lengths, reverse=True), 0
    while left:
        left, fewest = left[budget // left[0] :], fewest + 1
    assert len(batches) == fewest


def test_padding_counts_against_the_budget():
    assert list(TokenBudgetSampler([2, 2, 6], 12)) == [[2, 0], [1]]
    assert list(TokenBudgetSampler([(2, 1), (2, 2), (1, 6)], 12)) == [[2, 0], [1]]
    with pytest.raises(ValueError, match=r"row 1 has length 13.*max_tokens=12"):
        TokenBudgetSampler([2, 13], 12)


def test_rows_of_distinct_lengths_change_company():
    sampler = TokenBudgetSampler(range(16_000, 18_000), 200_000, shuffle=True)
    first, second = (set(map(frozenset, sampler)) for _ in range(2))
    assert not first & second
    assert sampler.padding() < 0.02


@each_sampler
def test_lengths_come_in_any_container(make):
    expected = list(make(LENGTHS))
    for lengths in (torch.tensor(LENGTHS), iter(LENGTHS.tolist()), LENGTHS.astype(np.uint8)):
        assert list(make(lengths)) == expected


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: SortedBucketSampler([1.5], 2), "integers.*not float64"),
        (lambda: SortedBucketSampler([[1], [1, 2]], 2), "toys.lengths"),
        (lambda: SortedBucketSampler(["a b"], 2), "toys.lengths"),
        (lambda: SortedBucketSampler([3, -1], 2), "negative"),
        (lambda: SortedBucketSampler([1], 0), "batch_size"),
        (lambda: SortedBucketSampler([1], 2, True), "mult"),
        (lambda: SortedBucketSampler([1], 2, seed=None), "seed"),
        (lambda: TokenBudgetSampler([1], 2.5), "max_tokens"),
        (lambda: FixedBucketSampler([1], 2, 0), "num_buckets"),
        (lambda: FixedBucketSampler([1], 2, ratio=-1), "ratio"),
        (lambda: FixedBucketSampler([1, 9], 2, bucket_keys=[4]), "row 1 has length 9"),
        (lambda: FixedBucketSampler([(1, 9)], 2, bucket_keys=[9]), "form of the lengths"),
    ],
)
def test_bad_arguments_are_named(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()


@each_sampler
@pytest.mark.parametrize("shape", [(30,), (30, 2), (9000,)])
def test_the_plots_areas_are_the_padding(make, shape):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    sampler = make(np.random.default_rng(0).integers(1, 40, shape), shuffle=True)
    figure = sampler.plot()
    figure.canvas.draw()
    areas = [[patch.get_data().values.sum() for patch in panel.patches] for panel in figure.axes]
    pyplot.close(figure)
    padded, data = np.sum(areas, axis=0)
    assert 1 - data / padded == pytest.approx(sampler.padding(), abs=0.01)
    assert (len(areas), sampler.epoch) == (len(shape), 0)


@pytest.mark.parametrize("kind", [FixedBucketSampler, SortedBucketSampler, TokenBudgetSampler])
@pytest.mark.parametrize(("size", "most"), [(1, 32), (32, 22)])
def test_the_bytes_that_a_first_batch_takes_for_each_row(kind, size, most):
    lengths = np.random.default_rng(0).integers(300, 500, 300_000)
    size *= 500 if kind is TokenBudgetSampler else 1
    tracemalloc.start()
    try:
        next(iter(kind(lengths, size, shuffle=True)))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak <= most * len(lengths)


@each_sampler
def test_what_a_sampler_gives_out_is_wide(make):
    sampler = make(LENGTHS)
    given = sampler.lengths, *sampler.arrange(None), *sampler.arrange(np.random.default_rng(0))
    assert {array.dtype for array in given} == {np.dtype(np.intp)}


@each_sampler
def test_a_sampler_that_was_pickled_with_wide_lengths(make):
    old = make(LENGTHS, shuffle=True)
    old.lengths = vars(old).pop("_lengths").astype(np.intp)
    assert list(pickle.loads(pickle.dumps(old))) == list(make(LENGTHS, shuffle=True))
