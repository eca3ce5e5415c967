"""Seeds, resuming, shards and buckets, in one process."""

import json
import pickle
import tracemalloc
from itertools import chain, islice

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader, DistributedSampler, WeightedRandomSampler

import toys
from tests.support import DATA, Foreign, generator_states, needs_data, plain, seed_all, told
from toys.collate import Pad
from toys.samplers import FixedBucketSampler


def noise(_, rng):
    return rng.random()


def epochs(loader, count=2):
    return [plain(list(loader)) for _ in range(count)]


def texts(n):
    return toys.columns(i=range(n), text=[[1] * (1 + i * 7 % 11) for i in range(n)])


NOISY = toys.augment(toys.columns(range(8), range(8)), noise, column=1)
ORDERS = [
    {"batch_size": 3},
    {"batch_size": 3, "shuffle": True},
    {"batch_size": 3, "shuffle": True, "drop_last": True},
    {"batch_size": 3, "shuffle": True, "bucket": "text"},
    {"max_tokens": 24, "shuffle": True, "bucket": "text"},
    {"batch_size": 4, "sampler": WeightedRandomSampler([1] * 20, 20)},
    {"batch_size": 4, "sampler": WeightedRandomSampler([1] * 20, 18), "bucket": 1},
    {"batch_sampler": FixedBucketSampler(toys.lengths(texts(20), 1), 3, 2, shuffle=True)},
]


def test_the_seeded_order_is_pinned():
    assert epochs(toys.batches(range(6), 6, shuffle=True, seed=0)) == [
        [[3, 2, 5, 1, 4, 0]],
        [[0, 2, 3, 1, 4, 5]],
    ]
    assert plain(next(iter(toys.batches(NOISY, seed=0)))) == [[0], [0.17807698002923777]]


@pytest.mark.parametrize(
    "arguments",
    [
        {"num_workers": 1},
        {"num_workers": 2},
        {"num_workers": 2, "persistent_workers": True},
        {"threads": 3},
        {"threads": 2, "num_workers": 2},
    ],
    ids=str,
)
def test_a_seed_gives_the_same_for_any_workers(arguments):
    expected = epochs(toys.batches(NOISY, 3, shuffle=True, seed=1))
    assert len({x for epoch in expected for _, values in epoch for x in values}) == 16
    torch.manual_seed(99)
    before = generator_states()
    assert epochs(toys.batches(NOISY, 3, shuffle=True, seed=1, **arguments)) == expected
    assert generator_states() == before
    assert epochs(toys.batches(NOISY, 3, shuffle=True, seed=2)) != expected


@pytest.mark.parametrize("workers", [0, 2])
def test_without_a_seed_augment_never_repeats(workers):
    loader = toys.batches(NOISY, 2, num_workers=workers, persistent_workers=workers > 0)
    assert len({x for epoch in epochs(loader) for _, values in epoch for x in values}) == 16
    assert NOISY[0] != NOISY[0]
    runs = []
    for make in (DataLoader, toys.batches):
        seed_all()
        runs.append(epochs(make(NOISY, 3, shuffle=True, num_workers=workers)))
    assert runs[0] == runs[1]


def test_augmentation_depends_on_the_place_alone():
    one = toys.augment(Foreign(range(4)), noise)
    for ds in (toys.zip(one, one), toys.windows(toys.concat(one, [0.5], one[::-1]), 2)):
        ds = toys.repeat(ds, 2)
        by_size = [
            [row for batch in toys.batches(ds, size, seed=0, collate_fn=plain) for row in batch]
            for size in (1, 3, 99)
        ]
        assert by_size[0] == by_size[1] == by_size[2]
        numbers = [x for x in np.ravel(by_size[0]) if x != 0.5]
        assert len(set(numbers)) == len(numbers)


@pytest.mark.parametrize("collate_fn", [None, plain])
def test_seeds_survive_a_rebuild(collate_fn):
    def make():
        return toys.batches(NOISY, 3, shuffle=True, seed=0, collate_fn=collate_fn)

    parts = pickle.loads(pickle.dumps(make()))
    stock = DataLoader(
        parts.dataset, batch_sampler=parts.batch_sampler, collate_fn=parts.collate_fn, num_workers=1
    )
    assert epochs(stock) == epochs(make())


def test_epochs_advance_by_themselves_and_can_be_chosen():
    expected = epochs(toys.batches(range(20), 5, shuffle=True, seed=0), 3)
    loader = toys.batches(range(20), 5, shuffle=True, seed=0)
    iter(loader)
    assert [plain(list(islice(loader, 2))) for _ in range(3)] == [each[:2] for each in expected]
    loader.set_epoch(1)
    assert epochs(loader) == expected[1:]


@pytest.mark.parametrize("extra", [{}, {"threads": 2}, {"shard": (1, 2)}], ids=str)
@pytest.mark.parametrize("arguments", ORDERS, ids=",".join)
def test_resuming_is_exact(arguments, extra):
    ds = toys.augment(texts(20), lambda i, rng: i + rng.random(), column="i")

    def make():
        return toys.batches(ds, seed=3, collate_fn={"text": Pad()}, **arguments, **extra)

    unbroken = list(chain(*epochs(make(), 3)))
    state, resumed = make().state_dict(), []
    for _ in unbroken:
        loader = make()
        loader.load_state_dict(json.loads(json.dumps(state)))
        resumed.append(plain(next(iter(loader))))
        state = loader.state_dict()
    assert resumed == unbroken


def test_a_state_counts_delivered_batches_and_skipped_rows_are_not_read():
    loader = toys.batches(Foreign(range(20)), 2, seed=0, num_workers=2)
    list(islice(loader, 3))
    source = Foreign(range(20))
    resumed = toys.batches(source, 2, seed=0)
    resumed.load_state_dict(loader.state_dict())
    resumed.set_epoch(0)
    assert len(list(resumed)) == 7 and source.asked == list(range(6, 20))
    assert len(list(resumed)) == 10


@pytest.mark.parametrize(
    ("n", "changes", "words"),
    [
        (9, {}, "length=8.*length=9"),
        (8, {"seed": 1}, "seed=0.*seed=1"),
        (8, {"drop_last": True}, "drop_last"),
        (8, {"shuffle": True}, "shuffle"),
    ],
)
def test_another_loaders_state_is_refused(n, changes, words):
    state = toys.batches(range(8), 2, seed=0).state_dict()
    with pytest.raises(ValueError, match=words):
        toys.batches(range(n), **{"batch_size": 2, "seed": 0, **changes}).load_state_dict(state)


def test_only_a_seeded_loader_has_a_state():
    assert not hasattr(toys.batches(texts(4), 2, bucket="text"), "state_dict")


@given(st.integers(0, 40), st.integers(1, 6), st.integers(1, 5), st.sampled_from([0, 1, 2]))
def test_shards_hold_every_row_once(n, size, world, how):
    order = [{}, {"bucket": 1}, {"bucket": 1, "max_tokens": 22}][how]
    arguments = {"shuffle": True, "collate_fn": {1: Pad()}, **order}
    steps = -(-len(toys.batches(texts(n), size, seed=0, **arguments)) // world)
    if n < steps * world:
        with pytest.raises(ValueError, match="drop_last=True"):
            toys.batches(texts(n), size, shard=(0, world), **arguments)
        return
    loaders = [toys.batches(texts(n), size, shard=(r, world), **arguments) for r in range(world)]
    for _ in range(2):
        ranks = [[batch["i"].tolist() for batch in loader] for loader in loaders]
        assert {len(rank) for rank in ranks} == set(map(len, loaders)) == {steps}
        assert all(0 < len(batch) <= size for batch in chain(*ranks))
        assert sorted(chain(*chain(*ranks))) == list(range(n))


def test_five_rows_on_two_ranks():
    seen = [
        torch.cat(list(toys.batches([10.0, 0.0, 0.0, 0.0, 0.0], 2, shard=(r, 2)))) for r in (0, 1)
    ]
    assert len(torch.cat(seen)) == 5 and torch.cat(seen).mean() == 2


def test_drop_last_gives_ranks_full_batches():
    ranks = [plain(list(toys.batches(range(11), 2, shard=(r, 2), drop_last=True))) for r in (0, 1)]
    assert ranks == [[[0, 1], [4, 5]], [[2, 3], [6, 7]]]


def test_ranks_augment_as_one_process_does():
    def values(**arguments):
        loader = toys.batches(NOISY, 3, shuffle=True, seed=5, **arguments)
        return [{i: x for b in epoch for i, x in zip(*b, strict=True)} for epoch in epochs(loader)]

    ranks = [values(shard=(rank, 2)) for rank in (0, 1)]
    assert [a | b for a, b in zip(*ranks, strict=True)] == values()
    assert ranks[0][0].keys() != ranks[0][1].keys()


def test_a_peek_on_one_rank_changes_nothing():
    loader, unpeeked = (toys.batches(range(20), 2, shuffle=True, shard=(0, 2)) for _ in range(2))
    next(iter(loader))
    assert epochs(loader) == epochs(unpeeked)


def test_a_distributed_sampler_is_not_sharded_again():
    samplers = [DistributedSampler(range(9), 2, rank) for rank in (0, 1)]
    loaders = [toys.batches(range(9), 2, sampler=s, shard=(s.rank, 2)) for s in samplers]
    assert sorted(torch.cat([*loaders[0], *loaders[1]]).tolist()) == list(range(9))


def test_buckets_pad_less_and_reshuffle():
    loader = toys.batches(texts(220), 10, shuffle=True, bucket="text", collate_fn={"text": Pad()})
    first, second = epochs(loader)
    assert first != second and len(first) == len(loader) == 22 and loader.batch_size == 10
    assert sorted(i for batch in first for i in batch["i"]) == list(range(220))
    assert all(0 not in row for batch in first for row in batch["text"])


def test_a_token_budget():
    ds = toys.hint(texts(50), bucket="text", max_tokens=24, collate_fn={"text": Pad()})
    loader = toys.batches(ds, shuffle=True)
    sizes = [batch["text"].numel() for batch in loader]
    assert len(sizes) == len(loader) and max(sizes) <= 24
    assert max(len(batch["i"]) for batch in toys.batches(ds, 3, max_tokens=24)) == 3
    assert len(toys.batches(ds, 25)) == 2
    with pytest.raises(ValueError, match="row 3 has length 11"):
        toys.batches(ds, max_tokens=10)


@pytest.mark.parametrize("make", [lambda ds: ds, lambda ds: Foreign(toys.zip(ds, range(len(ds))))])
def test_a_hinted_bucket_follows_its_column(make):
    ds = toys.hint(make(texts(40)), bucket=1, batch_size=4, collate_fn={1: Pad()})
    view = toys.select(toys.zip(range(22), toys.concat(ds, ds)[:22]), 2)
    assert sum(int((batch[0] == 0).sum()) for batch in toys.batches(view)) < 12
    with pytest.raises(ValueError, match="bucket"):
        toys.batches(toys.select(ds, 0))


def test_buckets_draw_from_a_replaceable_sampler():
    own = toys.batches(texts(20), 3, bucket="text").batch_sampler
    for rank in (0, 1):
        sampler = DistributedSampler(range(20), 2, rank)
        rebuilt = type(own)(sampler, batch_size=own.batch_size, drop_last=own.drop_last)
        assert sorted(chain(*rebuilt)) == sorted(sampler) and len(rebuilt) == 4


@needs_data
def test_buckets_pad_under_two_percent_of_real_reviews():
    paths = sorted((DATA / "imdb" / "train").glob("*/*.txt"))
    ds = toys.columns([[1] * len(path.read_text().split()[:500]) for path in paths])
    loader = toys.batches(ds, 16, shuffle=True, bucket=0, collate_fn={0: Pad()})
    cells = torch.cat([batch.flatten() for (batch,) in loader])
    assert (cells == 0).float().mean() < 0.02


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"batch_sampler": FixedBucketSampler([1] * 9, 2)}, "9 rows, which are not this dataset's"),
        ({"max_tokens": 9}, "needs bucket"),
        ({"bucket": "nope"}, "no column 'nope'"),
        ({"bucket": 1, "batch_sampler": [[0]]}, "batch_sampler and bucket"),
        ({"seed": 0, "generator": torch.Generator()}, "Drop generator"),
        ({"seed": 0, "batch_size": None}, "batch_size"),
        ({"seed": 0.5}, "integer"),
        ({"shard": (2, 2)}, "less than world_size"),
        ({"shard": True}, "init_process_group"),
        ({"threads": -1}, "at least 0"),
    ],
)
def test_bad_options(arguments, words):
    with pytest.raises((TypeError, ValueError, RuntimeError), match=words):
        list(toys.batches(texts(4), **arguments))


def test_random_lengths_are_bucketed_alike_on_every_rank():
    ds = toys.augment(texts(40), lambda x, rng: x[: rng.integers(1, 12)], column="text")
    seen = []
    for rank in (0, 1):
        torch.manual_seed(rank)
        loader = toys.batches(ds, 4, bucket=1, shuffle=True, shard=(rank, 2), collate_fn={1: Pad()})
        seen += [i for batch in loader for i in batch["i"].tolist()]
    assert sorted(seen) == list(range(40))
    with pytest.raises(ValueError, match="augment changes the lengths at random"):
        toys.batches(ds, bucket=1, max_tokens=30)


class OwnOrder:
    def __init__(self, rng):
        self.rng, self.epochs = rng, 0

    def __len__(self):
        return 20

    def __iter__(self):
        self.epochs += 1
        return iter(self.rng(self).permutation(20).tolist())


def test_a_users_sampler_is_seeded_or_refused():
    def order():
        sampler = OwnOrder(lambda self: self.held)
        sampler.held = np.random.default_rng()
        return epochs(toys.batches(range(20), 20, sampler=sampler, seed=0))

    assert order() == order() and order()[0] != order()[1]
    for rng in (lambda self: np.random.default_rng(self.epochs), lambda _: np.random.default_rng()):
        with pytest.raises(ValueError, match="set_epoch"):
            toys.batches(range(20), sampler=OwnOrder(rng), shard=(0, 2))


def test_sharding_keeps_a_samplers_own_seed():
    samplers = [FixedBucketSampler([1] * 20, 2, shuffle=True, seed=seed) for seed in (1, 2)]
    first, second = (
        epochs(toys.batches(range(20), batch_sampler=s, shard=(0, 2))) for s in samplers
    )
    assert first != second


def test_looks_at_an_unshuffled_loader_are_not_silent():
    loader = toys.batches(range(8), 2, seed=0)
    with pytest.warns(UserWarning, match="same batch"):
        for _ in range(10):
            next(iter(loader))


def test_a_rest_that_is_too_small_for_the_ranks():
    list(islice(first := toys.batches(range(8), 2, seed=0), 3))
    loader = toys.batches(range(8), 2, shard=(0, 3))
    with pytest.raises(ValueError, match="cannot give each of 3 ranks") as caught:
        loader.load_state_dict(first.state_dict())
    assert "set_epoch(1)" in told(caught.value)
    loader.set_epoch(1)
    assert len(list(loader)) == 2


@pytest.mark.parametrize("options", [{}, {"bucket": 1}], ids=str)
def test_another_batch_size_takes_up_rows_that_were_to_be_dropped(options):
    def make(size):
        given = {"shuffle": True, "seed": 0, "drop_last": True, "collate_fn": {1: Pad()}}
        return toys.batches(texts(23), size, **given, **options)

    start = list(islice(first := make(10), 1))
    (second := make(13)).load_state_dict(first.state_dict())
    assert sorted(i for batch in [*start, *second] for i in batch["i"].tolist()) == [*range(23)]


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 1, "seed": 0},
        {"batch_size": 1, "shard": (0, 2)},
        {"batch_size": 16, "seed": 0, "bucket": 0},
        {"batch_size": 16, "bucket": 0},
        {"batch_size": 16, "max_tokens": 64, "seed": 0, "bucket": 0},
        {"max_tokens": 64, "bucket": 0},
    ],
    ids=str,
)
def test_the_first_batch_takes_at_most_32_bytes_a_row(options):
    ds = toys.repeat(toys.columns([np.ones(1 + i % 9, int) for i in range(1000)]), 1000)
    tracemalloc.start()
    next(iter(toys.batches(ds, shuffle=True, collate_fn={0: Pad()}, **options)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= 32 * len(ds)
