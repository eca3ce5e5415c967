"""The laws that need no random access, over random expressions on streams."""

import pickle
from dataclasses import replace
from itertools import pairwise, product

import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from torch.utils.data import DataLoader

import toys
from tests import expressions
from tests.model import cells
from tests.support import assert_identical, leaves, plain, told
from tests.test_laws import identity, run, run_stock, thorough

ROW_BY_ROW = [
    expressions.filtered,
    expressions.flat_mapped,
    expressions.flatten,
    expressions.hint,
    expressions.map_batched,
    expressions.map_column,
    expressions.map_rows,
    expressions.select,
]


def as_table(view):
    return view


def as_rows(view):
    return iter(toys.stream([view], as_table))


def twice(draw, a):
    """The stream, and then the same rows again: from a stream or from a list of them."""
    is_plain = not any(any(toys.names([row])) or hasattr(row, "names") for row in a.rows)
    again = list(a.rows) if is_plain and draw(st.booleans()) else a.dataset
    dataset = toys.concat(a.dataset, again)
    return replace(a, dataset=dataset, rows=a.rows * 2, code=f"twice({a.code})")


twice.choices = st.just({})


@st.composite
def streams(draw):
    """A view cut into shards, read as tables or row by row, and operations on that stream."""
    a = draw(expressions.views())
    cuts = sorted(draw(st.lists(st.integers(0, len(a.rows)), max_size=3)))
    shards = [a.dataset[start:stop] for start, stop in pairwise([0, *cuts, len(a.rows)])]
    read = draw(st.sampled_from([as_table, as_table, as_rows]))
    a = replace(a, dataset=toys.stream(shards, read), code=f"{read.__name__}({a.code}, {cuts})")
    for operation in draw(st.lists(st.sampled_from([*ROW_BY_ROW, twice]), max_size=3)):
        a = operation(draw, a, **draw(operation.choices))
    return a


def rows_in(loader):
    return [row for batch in loader for row in batch]


def unordered(rows):
    return sorted(map(expressions.fingerprint, rows))


@thorough
@given(streams(), st.integers(1, 5))
def test_a_stream_iterates_like_a_list(example, size):
    assert_identical(list(example.dataset), example.rows)
    batches = list(toys.batches(example.dataset, size, collate_fn=identity))
    assert_identical(rows_in(batches), example.rows)
    assert all(len(batch) == size for batch in batches[:-1])


@given(streams())
def test_composing_reads_no_row(example):
    toys.batches(toys.shuffle(example.dataset, buffer=2), 2), repr(example.dataset)
    assert not any(source.asked for source in example.foreign)


@thorough
@given(streams(), st.integers(1, 5), st.booleans(), st.none() | st.integers(0, 2))
def test_same_batches(example, size, drop_last, stop):
    def without_length(make):
        return lambda *given, **options: Unsized(make(*given, **options))

    arguments = {"batch_size": size, "drop_last": drop_last}
    expected = run_stock(example.dataset, arguments, stop, make=without_length(DataLoader))
    actual = run(without_length(toys.batches), example.dataset, arguments, stop)
    assert_identical(actual[0], expected[0])
    assert actual[1:] == expected[1:]


class Unsized:
    generator = None

    def __init__(self, loader):
        self.loader = loader

    def __len__(self):
        return 0

    def __iter__(self):
        return iter(self.loader)


@given(streams(), st.integers(1, 4), st.booleans())
def test_a_batch_is_yours(example, size, shuffled):
    stream = toys.shuffle(example.dataset, buffer=3) if shuffled else example.dataset
    try:
        before = plain(list(toys.batches(stream, size)))
    except ValueError, TypeError, RuntimeError:  # These rows do not stack.
        assume(False)
    for batch, expected in zip(toys.batches(stream, size), before, strict=True):
        assert plain(batch) == expected
        for leaf in leaves(batch):
            if isinstance(leaf, torch.Tensor):
                assert leaf.is_contiguous()
                leaf.fill_(1)
    assert plain(list(toys.batches(stream, size))) == before


@thorough
@given(streams(), st.integers(1, 4), st.integers(1, 3), st.none() | st.integers(1, 6))
def test_every_row_once_over_all_ranks(example, size, ranks, buffer):
    stream = toys.shuffle(example.dataset, buffer=buffer) if buffer else example.dataset
    loaders = [
        toys.batches(stream, size, shard=(rank, ranks), collate_fn=identity)
        for rank in range(ranks)
    ]
    for _ in range(2):
        seen = [row for loader in loaders for row in rows_in(loader)]
        assert unordered(seen) == unordered(example.rows)


@pytest.mark.parametrize("read", [as_rows, as_table])
@pytest.mark.parametrize("cut", [1, 2, 3])
def test_uneven_rows_with_names_stream_in_any_order(cut, read):
    for tails in product([[], [7], [8, 9]], repeat=3):
        view = toys.zip(toys.columns(x=[0, 1, 2]), list(tails))
        stream = toys.stream([view[:cut], view[cut:]], read)
        expected = [(k, *tail) for k, tail in enumerate(tails)]
        assert list(map(tuple, stream)) == expected
        assert list(stream["x"]) == [0, 1, 2]
        for size in (1, 3):
            loader = toys.batches(stream, size, collate_fn=identity)
            assert list(map(tuple, rows_in(loader))) == expected
        if len(set(map(len, tails))) > 1:
            with pytest.raises(RuntimeError, match="cannot stack"):
                list(toys.batches(stream, 3))


@given(streams())
def test_streams_pickle(example):
    stream = toys.hint(example.dataset, batch_size=3, collate_fn=lambda rows: rows)
    list(stream)
    clone = pickle.loads(pickle.dumps(stream))
    assert repr(clone) == repr(stream)
    assert_identical(rows_in(toys.batches(clone)), example.rows)


@given(streams(), st.sampled_from([IndexError, KeyError, StopIteration]), st.booleans())
def test_errors_name_the_row_and_the_shard(example, kind, shuffled):
    assume(example.rows and all(map(len, map(cells, example.rows))))

    def failing(cell):
        raise kind

    stream = toys.map(example.dataset, failing, column=0)
    stream = toys.shuffle(stream, buffer=2) if shuffled else stream
    for read in (list, lambda rows: list(toys.batches(rows, 2, collate_fn=identity))):
        with pytest.raises(RuntimeError if kind is StopIteration else kind) as caught:
            read(stream)
        assert "applying failing to row 0" in told(caught.value)
        assert "counting from row 0" in told(caught.value)
