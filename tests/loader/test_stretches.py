"""Orders over data in chunks that is larger than the memory allows."""

import tracemalloc
from collections import Counter
from itertools import islice

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import toys
from toys.blocks import Dense
from toys.collate import Pad
from toys.core.origins import source
from toys.core.schema import array_schema
from toys.node import InMemory
from toys.sources.chunked import ChunkedColumn, Chunks
from toys.view import View


class Counting(Chunks):
    """Each row is its own number, and counts as 64 bytes."""

    def __init__(self, chunks, rows, held):
        super().__init__(np.full(chunks, rows), np.full(chunks, 64 * rows), 64 * rows * held)
        self.loads, self.own = Counter(), source(chunks * rows)

    def load(self, k, column):
        self.loads[k] += 1
        return InMemory(Dense(np.arange(*self.bounds[k : k + 2])))

    def find_origin(self):
        return self.own


def counting(chunks=64, rows=50, held=16):
    table = Counting(chunks, rows, held)
    return View(ChunkedColumn(table, None, array_schema((), np.dtype(int)))), table.loads


def rows_in(*loaders):
    return [row for loader in loaders for batch in loader for row in batch.tolist()]


COMPOSED = {
    "whole": lambda ds: ds,
    "slice": lambda ds: ds[130:-75:3],
    "reversed": lambda ds: ds[::-1],
    "split": lambda ds: toys.split(ds, 0.7)[0],
    "shuffle": toys.shuffle,
    "repeat": lambda ds: toys.repeat(ds, 2),
    "concat": lambda ds: toys.concat(ds[2000:], -np.arange(1, 500), ds[:2000]),
    "mix": lambda ds: toys.mix(ds, -np.arange(1, 50), weights=[4, 1]),
    "map": lambda ds: toys.map(ds, abs),
}


@pytest.mark.parametrize("composed", COMPOSED)
@pytest.mark.parametrize("options", [{}, {"seed": 0}, {"seed": 0, "threads": 2}])
def test_each_chunk_is_loaded_about_once(composed, options):
    ds, loads = counting()
    expected = sorted(ds := COMPOSED[composed](ds))
    loads.clear()
    loader = toys.batches(ds, 32, shuffle=True, **options)
    first = rows_in(loader)
    assert (
        sorted(first) == expected and loads.total() <= (1.6 if "threads" in options else 1.2) * 64
    )
    assert first != rows_in(loader) and len(loader) == -(-len(ds) // 32)


@pytest.mark.parametrize("composed", ["split", "shuffle", "mix"])
def test_a_random_choice_can_be_read_in_its_own_order(composed):
    ds, loads = counting()
    rows_in(toys.batches(COMPOSED[composed](ds), 32))
    assert loads.total() <= 1.5 * 64


def test_rows_that_are_sorted_by_label_come_well_mixed():
    ds, _ = counting(chunks=500, rows=100, held=100)
    labels = [batch // 5000 for batch in toys.batches(ds, 100, shuffle=True, seed=0)]
    assert np.mean([len(batch.unique()) for batch in labels]) > 9.5
    assert np.mean([batch.bincount().max().item() for batch in labels]) < 22


def test_a_small_part_of_a_mix_is_spread_evenly():
    ds, _ = counting()
    loader = toys.batches(toys.concat(ds, -np.arange(1, 801)), 400, shuffle=True, seed=0)
    assert all(40 < (batch < 0).sum() < 130 for batch in loader)


def test_data_that_fits_is_shuffled_fully():
    ds, _ = counting(held=64)
    ours, plain = (toys.batches(each, 32, shuffle=True, seed=0) for each in (ds, range(len(ds))))
    assert rows_in(ours) == rows_in(plain)


def test_too_few_chunks_to_mix_give_a_warning():
    with pytest.warns(UserWarning, match="too few chunks"):
        next(iter(toys.batches(counting(held=3)[0], 32, shuffle=True)))


def test_any_order_is_read_within_the_memory():
    ds, _ = counting(chunks=64, rows=20_000, held=4)
    rows = np.random.default_rng(0).integers(len(ds), size=500)
    tracemalloc.start()
    found = rows_in(toys.batches(ds[rows], 250))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == rows.tolist() and peak < 12 * 20_000 * 8


OPTIONS = st.sampled_from(
    [
        {"shuffle": True},
        {"shuffle": False},
        {"shuffle": True, "bucket": np.arange(640) % 7 + 1},
        {"shuffle": True, "bucket": np.arange(640) % 7 + 1, "max_tokens": 40},
    ]
)


@settings(max_examples=60)
@given(st.lists(st.tuples(st.integers(1, 4), st.integers(4, 9), st.integers(0, 5))), OPTIONS)
def test_a_run_resumes_on_any_ranks(legs, options):
    ds, seen, state = counting(rows=10)[0], [], None
    for world, size, steps in [*legs[:3], (3, 8, None)]:
        ranks = [toys.batches(ds, size, seed=1, shard=(r, world), **options) for r in range(world)]
        for rank in ranks if state else ():
            rank.load_state_dict(state)
        batches = [list(islice(rank, steps)) for rank in ranks]
        assert len(set(map(len, batches))) == 1 and (
            state or steps is not None or len(batches[0]) == len(ranks[0])
        )
        seen, state = seen + rows_in(*batches), ranks[-1].state_dict()
    assert sorted(seen) == list(range(640))


def test_a_state_needs_the_same_memory():
    state = toys.batches(counting()[0], 8, shuffle=True, seed=0).state_dict()
    for held in 32, 64:
        with pytest.raises(ValueError, match="chunks="):
            toys.batches(counting(held=held)[0], 8, shuffle=True, seed=0).load_state_dict(state)


@pytest.mark.parametrize("world", [1, 2, 8])
@pytest.mark.parametrize("options", [{"shuffle": True}, {}, {"weights": np.arange(3200) % 3}])
def test_ranks_read_their_own_chunks(world, options):
    total = 0
    for rank in range(world):
        ds, loads = counting()
        rows_in(toys.batches(ds, 32, shard=(rank, world), **options))
        total += len(loads)
    assert total <= 1.3 * 64


def test_workers_change_no_batch():
    ds, _ = counting()
    loaders = [toys.batches(ds, 32, shuffle=True, seed=0, num_workers=n) for n in (0, 2)]
    assert rows_in(loaders[0]) == rows_in(loaders[1])


def test_ten_billion_rows_on_a_thousand_ranks():
    rows, chunks = 10**5, 10**5
    order = toys.batches(counting(chunks, rows, 32)[0], 512, shuffle=True, shard=(0, 1024))
    line, cuts = order.batch_sampler.order.remaining(
        order.batch_sampler.bookmark.upcoming._replace(shard=order.batch_sampler.shard)
    )
    shares = cuts.starts(np.arange(1025) * (len(cuts) // 1024))
    # No window reaches into two ranks' rows, so a rank reads the runs that its stretch meets.
    assert np.isin(shares, line.bounds).all() and shares[-1] == rows * chunks
    read = -(-shares[1:] // rows) - shares[:-1] // rows
    assert read.sum() < 1.02 * chunks
    own = np.concatenate(
        [np.unique(line.window(k) // rows) for k in np.flatnonzero(line.bounds < shares[1])]
    )
    assert len(np.unique(own)) == read[0]


def test_packed_rows_keep_to_their_chunks():
    ds, loads = counting()
    packed = toys.pack(toys.map(ds, lambda n: np.full(n % 9, n)), 20)
    loads.clear()
    batches = toys.batches(toys.select(packed, 0), 8, shuffle=True, collate_fn=Pad(-1))
    tokens = torch.cat([batch[batch >= 0] for batch in batches])
    assert tokens.bincount(minlength=3200).tolist() == [n % 9 for n in range(3200)]
    assert loads.total() <= 1.2 * 64
