"""Law 12: one seed decides everything, and a run resumes exactly."""

import json
import random
from collections import Counter
from itertools import chain, islice

import numpy as np
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

import toys
from tests import expressions
from tests.support import Noisy, generator_states, plain, seed_all


def draw(*_):
    return torch.rand((), dtype=torch.float64).item() + np.random.rand() + random.random()


def noisy_rows(rows):
    return [(expressions.fingerprint(row), draw()) for row in rows]


def through_json(state):
    return json.loads(json.dumps(state))


@given(expressions.views(), st.integers(1, 4), st.integers(0, 5))
def test_batches_depend_on_the_seed_alone(example, size, stop):
    ds = toys.map(toys.columns(toys.map(example.dataset, lambda row: 0)), draw, column=0)
    ds = toys.zip(ds, example.dataset)

    def make():
        return toys.batches(ds, size, shuffle=True, seed=3, collate_fn=noisy_rows)

    seed_all(1)
    before, loader = generator_states(), make()
    unbroken = [*loader, *loader]
    assert generator_states() == before
    assert len({value for batch in unbroken for _, value in batch}) == 2 * len(ds)
    seed_all(2)
    first, resumed = make(), make()
    seen = list(islice(first, stop))
    resumed.load_state_dict(through_json(first.state_dict()))
    assert [*seen, *resumed, *resumed][: len(unbroken)] == unbroken


def paths(draw, view):
    """Some way to one column of a view, which keeps its rows."""
    steps = [
        lambda ds: ds,
        lambda ds: toys.concat(ds[:2], ds[2:]),
        lambda ds: ds[::-1][::-1],
        lambda ds: toys.map(ds, lambda row: row),
        lambda ds: toys.map(ds, lambda x: x, column=0),
        lambda ds: toys.hint(ds, batch_size=2),
    ]
    for step in draw(st.lists(st.sampled_from(steps), max_size=3)):
        view = step(view)
    return toys.select(view, draw(st.integers(0, 1)))


class Pairs(Noisy):
    def __getitem__(self, i):
        return (draw(),) * 2


PAIRS = toys.columns(range(5), range(5))
RANDOM_VIEWS = {
    "map": lambda: toys.map(PAIRS, lambda _: (draw(),) * 2),
    "augment": lambda: toys.augment(PAIRS, lambda _, rng: (rng.random(),) * 2),
    "batched": lambda: toys.map(PAIRS, lambda b: (torch.rand(len(b[0])),) * 2, batched=True),
    "class": lambda: toys.zip(Pairs(range(5))),
    "one column": lambda: toys.select(toys.augment(PAIRS, draw, column=0), 0, 0),
}


@pytest.mark.parametrize("make", RANDOM_VIEWS.values(), ids=RANDOM_VIEWS)
@settings(max_examples=25)
@given(st.data(), st.sampled_from([None, 0]))
def test_a_random_view_has_one_value_within_a_row(make, data, seed):
    view = make()
    zipped = toys.zip(paths(data.draw, view), paths(data.draw, view))
    zipped = toys.map(zipped, float, column=0) if data.draw(st.booleans()) else zipped
    batches = toys.batches(toys.repeat(zipped, 2), 10, seed=seed, collate_fn=list)
    rows = [*zipped, zipped[1], *chain(*batches), *zip(*toys.arrays(zipped), strict=True)]
    assert all(float(a) == float(b) for a, b in rows)
    assert len({float(a) for a, _ in rows}) == len(rows)


@pytest.mark.parametrize("make", RANDOM_VIEWS.values(), ids=RANDOM_VIEWS)
def test_the_very_same_view_given_twice_draws_twice(make):
    view = make()
    twice = toys.zip(view, view)
    for ds in twice, toys.map(twice, float, column=1), toys.zip(twice, twice):
        for row in [ds[0], *next(iter(toys.batches(ds, 5, seed=0, collate_fn=list)))]:
            numbers = list(map(float, row))
            assert numbers[::2] == numbers[1::2] and len(set(numbers)) == len(row) // 2
    a, b = toys.columns(a=view, b=view)[0].values()
    assert a[0] == a[1] != b[0] == b[1]


def numbers(rows):
    return [row[0] for row in rows]


class Loaders(RuleBasedStateMachine):
    """Some ranks against a model that knows only the epoch, and the rows that it still owes."""

    saved = None

    @initialize(
        n=st.integers(24, 40),
        options=st.sampled_from([{}, {"bucket": 1}, {"bucket": 1, "max_tokens": 30}]),
        shuffle=st.booleans(),
    )
    def start(self, n, options, shuffle):
        self.n, self.options = n, {"shuffle": shuffle, "seed": 5, **options}
        self.ds = toys.columns(range(n), [[1] * (1 + i * 7 % 5) for i in range(n)])
        self.build(1, 3)
        self.begin(0)

    def build(self, world, size):
        self.loaders = [
            toys.batches(self.ds, size, shard=(rank, world), collate_fn=numbers, **self.options)
            for rank in range(world)
        ]
        self.passes, self.looks = None, 0

    def begin(self, epoch):
        self.epoch, self.owed, self.taken = epoch, set(range(self.n)), 0

    def deliver(self, batches):
        rows = list(chain(*batches))
        assert all(batches) and len(set(rows)) == len(rows) and self.owed.issuperset(rows)
        self.owed -= set(rows)
        self.taken, self.looks = self.taken + 1, 0

    @rule(steps=st.integers(2, 6))
    def iterate(self, steps):
        self.passes = self.passes or list(map(iter, self.loaders))
        for _ in range(steps):
            batches = [next(each, None) for each in self.passes]
            if None in batches:
                assert set(batches) == {None} and not self.owed
                self.passes = None
                return self.begin(self.epoch + 1)
            self.deliver(batches)

    @precondition(lambda self: self.looks < 3)
    @rule(rank=st.integers(0, 2))
    def peek(self, rank):
        loader = self.loaders[rank % len(self.loaders)]
        state, batch = loader.state_dict(), next(iter(loader))
        if self.passes and self.owed:
            assert loader.state_dict() == state
        elif not self.passes:
            assert self.owed.issuperset(batch)
        self.looks += 1

    @precondition(lambda self: self.passes)
    @rule()
    def leave(self):
        self.passes = None
        self.begin(self.epoch + 1)

    @precondition(lambda self: not self.passes)
    @rule(epoch=st.integers(0, 3))
    def set_epoch(self, epoch):
        assume(not self.saved or epoch != self.saved[1] or self.saved[2])
        for loader in self.loaders:
            loader.set_epoch(epoch)
        if epoch != self.epoch:
            self.begin(epoch)

    @precondition(lambda self: self.passes and not self.looks)
    @rule()
    def save(self):
        states = [through_json(loader.state_dict()) for loader in self.loaders]
        assert states == states[:1] * len(states)
        assert states[0]["epoch"] == self.epoch + (not self.owed)
        self.saved = states[0], self.epoch, set(self.owed)

    @precondition(lambda self: self.saved)
    @rule(world=st.integers(1, 3), size=st.integers(2, 5))
    def restart(self, world, size):
        state, epoch, owed = self.saved
        assume(not owed or len(owed) >= 2 * world)
        self.build(world, size)
        for loader in self.loaders:
            loader.load_state_dict(state)
        self.begin(epoch + (not owed))
        self.owed = set(owed) or self.owed


TestLoaders = Loaders.TestCase
TestLoaders.settings = settings(stateful_step_count=25)


@given(st.lists(st.tuples(st.integers(1, 3), st.integers(2, 5), st.integers(0, 3)), max_size=3))
def test_rows_keep_their_augmentation_on_any_ranks(legs):
    ds = toys.augment(toys.columns(range(150), range(150)), lambda _, rng: rng.random(), column=1)
    expected = list(chain(*toys.batches(ds, 7, shuffle=True, seed=1, collate_fn=list)))
    seen, state = [], None
    for world, size, steps in [*legs, (1, 4, None)]:
        options = {"shuffle": True, "seed": 1, "collate_fn": list}
        loaders = [toys.batches(ds, size, shard=(r, world), **options) for r in range(world)]
        for loader in loaders if state else ():
            loader.load_state_dict(state)
        seen += chain(*chain(*islice(zip(*loaders, strict=True), steps)))
        state = loaders[-1].state_dict()
    assert seen == expected


def read(shard):
    start, size, as_table = shard
    ids = np.arange(start, start + size)
    if as_table:
        return {"id": ids, "noise": np.random.rand(size), "text": [[1] * (1 + i % 5) for i in ids]}
    return ({"id": i, "noise": draw(), "text": np.ones(1 + i % 5, int)} for i in ids.tolist())


def shaken(row):
    return {**row, "noise": row["noise"] + draw()}


def odd_or_lucky(row):
    return row["id"] % 2 or random.random() < 0.7


@st.composite
def sources(draw, start=0):
    sizes = draw(st.lists(st.sampled_from([0, 1, 7, 20, 300]), min_size=1, max_size=4))
    starts, as_table = start + np.cumsum([0, *sizes]), draw(st.booleans())
    shards = [(int(a), size, as_table) for a, size in zip(starts, sizes, strict=False)]
    return toys.stream([*shards, (int(starts[-1]), 6, as_table)], read)


@st.composite
def streams(draw):
    stream = draw(sources())
    operations = [
        lambda s: toys.map(s, shaken),
        lambda s: toys.augment(s, lambda x, rng: x + rng.random(), column="noise"),
        lambda s: toys.map(s, lambda x: x + np.random.rand(), column="noise", batched=True),
        lambda s: toys.filter(s, odd_or_lucky),
        lambda s: toys.shuffle(s, buffer=draw(st.sampled_from([1, 9, 200]))),
        lambda s: toys.concat(s, draw(sources(10_000))),
        lambda s: toys.mix(s, draw(sources(20_000))),
        lambda s: toys.mix(s, draw(sources(30_000)), weights=[3, 1], length=1100),
        lambda s: toys.repeat(s, 2),
        lambda s: s[: draw(st.integers(20, 400))],
    ]
    for operation in draw(st.lists(st.sampled_from(operations), max_size=4)):
        stream = operation(stream)
    return stream


def pairs(rows):
    return [(int(row["id"]), float(row["noise"])) for row in rows]


BUCKETS = st.sampled_from([{}, {}, {"bucket": "text"}, {"bucket": "text", "max_tokens": 40}])


@given(streams(), st.sampled_from([1, 7, 64]), BUCKETS, st.integers(1, 3), st.data())
def test_a_stream_resumes_exactly(stream, size, options, world, data):
    def make():
        return toys.batches(stream, size, seed=2, shard=(0, world), collate_fn=pairs, **options)

    before, loader = generator_states(), make()
    first, second = list(loader), list(loader)
    assert generator_states() == before and (first != second or not first)
    seen, state = [], make().state_dict()
    for stop in sorted(data.draw(st.lists(st.integers(0, len(first)), max_size=3))):
        (loader := make()).load_state_dict(state)
        seen += islice(loader, stop - len(seen))
        state = through_json(loader.state_dict())
    seed_all(len(seen))
    (loader := make()).load_state_dict(state)
    assert [*seen, *loader] == first and list(loader) == second


@given(
    sources(),
    st.sampled_from([1, 9, 200]),
    BUCKETS,
    st.lists(st.tuples(st.integers(1, 3), st.integers(1, 9), st.integers(0, 4)), max_size=3),
)
def test_a_stream_resumes_on_any_ranks(source, buffer, options, legs):
    stream, seen, state = toys.shuffle(source, buffer=buffer), Counter(), None
    for world, size, steps in [*legs, (2, 5, None)]:
        loaders = [
            toys.batches(stream, size, seed=0, shard=(rank, world), collate_fn=pairs, **options)
            for rank in range(world)
        ]
        for loader in loaders if state else ():
            loader.load_state_dict(state)
        taken = [list(islice(loader, steps)) for loader in loaders]
        assume(steps is None or len(taken[0]) == steps)
        seen.update(i for i, _ in chain(*chain(*taken)))
        state = through_json(loaders[0].state_dict())
    assert seen == Counter(int(row["id"]) for row in source)


@pytest.mark.parametrize("options", [{}, {"bucket": "text"}], ids=str)
def test_a_stream_is_the_same_for_any_workers(options):
    stream = toys.stream([(0, 30, True), (30, 300, False), (330, 9, False)], read)
    stream = toys.map(toys.shuffle(toys.filter(stream, odd_or_lucky), buffer=50), shaken)

    def make(**workers):
        return toys.batches(stream, 7, seed=1, collate_fn=pairs, **options, **workers)

    loader = make()
    expected = [list(loader), list(loader)]
    for workers in {"num_workers": 1}, {"num_workers": 3, "persistent_workers": True}:
        loader = make(**workers)
        next(iter(loader))
        assert [list(loader), list(loader)] == expected
    loader.set_epoch(1)
    start, resumed = list(islice(loader, 5)), make(num_workers=2)
    resumed.load_state_dict(loader.state_dict())
    assert plain(start + list(resumed)) == plain(expected[1])
