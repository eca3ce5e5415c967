"""The nine laws, over random expressions."""

import pickle
import warnings

import numpy as np
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from torch.utils.data import DataLoader

import toys
from tests.expressions import (
    augment,
    examples,
    map_batched,
    marked_examples,
    random_examples,
    random_map,
    views,
)
from tests.model import cells, model_shape, names, stacks
from tests.support import (
    Failing,
    Foreign,
    Noisy,
    assert_identical,
    generator_states,
    leaves,
    plain,
    seed_all,
    told,
)

thorough = settings(max_examples=4 * settings().max_examples)
loader_arguments = st.fixed_dictionaries(
    {"batch_size": st.integers(1, 5)},
    optional={"shuffle": st.booleans(), "drop_last": st.booleans(), "generator": st.just(7)},
)


def run(make, dataset, arguments, stop=None):
    """Two epochs' batches with other draws in between, and the generators' states afterwards."""
    seed_all()
    arguments = dict(arguments)
    if "generator" in arguments:
        arguments["generator"] = torch.Generator().manual_seed(arguments["generator"])
    loader = make(dataset, **arguments)
    seen = [len(loader)]
    for _ in range(2):
        epoch = iter(loader)
        seen.append(torch.rand(()))
        for k, batch in enumerate(epoch):
            seen += [batch, torch.rand((), generator=loader.generator)]
            if k == stop:
                break
    return seen, generator_states(), loader.generator and loader.generator.get_state().tolist()


def run_stock(*arguments, make=DataLoader):
    try:
        with warnings.catch_warnings(action="ignore"):
            return run(make, *arguments)
    except RuntimeError, TypeError, ValueError, IndexError:
        assume(False)


def identity(rows):
    assert type(rows) is list
    return rows


@thorough
@given(views(), st.data())
def test_a_view_is_a_list(example, data):
    view, rows = example.dataset, example.rows
    assert len(view) == len(rows) and bool(view) == bool(rows)
    assert_identical(list(view), rows)
    assert_identical(list(reversed(view)), rows[::-1])
    assert_identical([view[np.int64(i)] for i in range(-len(rows), 0)], rows)
    for i in (len(rows), -len(rows) - 1):
        with pytest.raises(IndexError):
            view[i]
    part = data.draw(st.slices(len(rows) + 2))
    assert_identical(list(view[part]), rows[part])
    for source in example.foreign:
        assert all(type(i) is int and 0 <= i < len(source) for i in source.asked)


@given(examples())
def test_composing_reads_no_row(example):
    view = toys.concat(example.dataset)
    repr(view)
    toys.batches(view, 2)
    assert not any(source.asked for source in example.foreign)


def test_composing_copies_no_array():
    X, y = np.zeros((4, 3)), torch.zeros(4)
    view = toys.select(toys.concat(toys.columns(X, y), toys.columns(X, y))[[5, 2]], 1, 0)
    X += 1
    y += 2
    assert plain(next(iter(toys.batches(view, 2)))) == [[2, 2], [[1, 1, 1]] * 2]


@thorough
@given(examples(), loader_arguments, st.none() | st.integers(0, 2))
def test_same_batches(example, arguments, stop):
    expected = run_stock(example.dataset, arguments, stop)
    actual = run(toys.batches, example.dataset, arguments, stop)
    assert_identical(actual[0], expected[0])
    assert actual[1:] == expected[1:]


@given(examples(), loader_arguments, st.sampled_from([toys.zip, torch.utils.data.StackDataset]))
def test_same_batches_from_random_rows(example, arguments, combine):
    n = len(example.rows)
    halves = toys.concat(Noisy(range(n // 2)), Noisy(range(n - n // 2)))
    dataset = combine(Noisy(range(n)), example.dataset, halves)
    expected = run_stock(dataset, arguments)
    assert_identical(run(toys.batches, dataset, arguments)[0], expected[0])


@thorough
@given(random_examples(random_map, augment, without=[map_batched]), loader_arguments)
def test_random_functions_draw_as_under_a_stock_loader(example, arguments):
    """A batched function needs all its rows at once, so it cannot take turns with the others."""
    arguments["collate_fn"] = identity
    expected = run(DataLoader, example.dataset, arguments) if example.rows else assume(False)
    actual = run(toys.batches, example.dataset, arguments)
    assert_identical(actual[0], expected[0])
    assert actual[1:] == expected[1:]


@given(random_examples(random_map, augment))
def test_looking_touches_no_generator(example):
    before = generator_states()
    toys.shape(example.dataset), toys.names(example.dataset)
    assert generator_states() == before


@thorough
@given(examples())
def test_a_collate_fn_gets_the_rows(example):
    batches = toys.batches(example.dataset, 3, collate_fn=identity)
    assert_identical([row for batch in batches for row in batch], example.rows)


@given(examples(), st.integers(1, 4))
def test_a_batch_is_yours(example, size):
    run_stock(example.dataset, {"batch_size": size})
    loader = toys.batches(example.dataset, size)
    before, rows = plain(list(loader)), plain(example.rows)
    for batch, expected in zip(loader, before, strict=True):
        assert plain(batch) == expected
        for leaf in leaves(batch):
            if isinstance(leaf, torch.Tensor):
                assert leaf.is_contiguous()
                leaf.fill_(1)
    assert plain(list(loader)) == before
    assert plain([example.dataset[i] for i in range(len(rows))]) == rows


@thorough
@given(examples())
def test_shape_is_exact(example):
    assume(example.rows)
    before = generator_states()
    assert toys.shape(example.dataset) == model_shape(example.rows)
    assert generator_states() == before


@given(examples())
def test_arrays_are_the_columns(example):
    assume(model_shape(example.rows) is not None)
    expected = zip(*map(cells, example.rows), strict=True)
    assert [plain(list(array)) for array in toys.arrays(example.dataset)] == plain(list(expected))


@given(examples())
def test_names_are_the_first_rows(example):
    assume(example.rows)
    assert toys.names(example.dataset) == names(example.rows[0])


@given(examples(), st.sampled_from([0, -1]))
def test_lengths_are_those_of_the_cells(example, column):
    assume(example.rows and model_shape(example.rows))
    found = [cells(row)[column] for row in example.rows]
    assume(all(isinstance(cell, str) or np.ndim(cell) for cell in found))
    assert toys.lengths(example.dataset, column).tolist() == list(map(len, found))


@settings(max_examples=settings().max_examples // 5)
@given(views(), st.integers(1, 4), st.integers(0, 2))
def test_every_row_once(example, size, workers):
    assume(example.rows)
    numbered = toys.columns(range(len(example.rows)), example.dataset)
    loader = toys.batches(numbered, size, shuffle=True, num_workers=workers, collate_fn={1: plain})
    seen = {i: row for numbers, rows in loader for i, row in zip(numbers, rows, strict=True)}
    assert sorted((int(i), row) for i, row in seen.items()) == list(enumerate(plain(example.rows)))


@given(
    views(),
    st.integers(1, 4),
    st.integers(1, 3),
    st.fixed_dictionaries({}, optional={"threads": st.just(2), "bucket": st.just(2)}),
)
def test_every_row_once_over_all_ranks(example, size, ranks, options):
    n = len(example.rows)
    assume(n and n >= ranks * -(-n // (size * ranks)))  # Else some rank would get an empty batch.
    numbered = toys.columns(range(n), example.dataset, [[0] * (i * i % 5) for i in range(n)])
    options = {"shuffle": True, "seed": 1, "collate_fn": identity, **options}
    loaders = [toys.batches(numbered, size, shard=(k, ranks), **options) for k in range(ranks)]
    seen = [(i, plain(row)) for loader in loaders for batch in loader for i, row, _ in batch]
    assert sorted(seen, key=lambda pair: pair[0]) == list(enumerate(plain(example.rows)))


@given(random_examples(augment), st.integers(2, 5), st.sampled_from([0, 2]))
def test_a_seed_decides_order_and_augmentation(example, size, threads):
    assume(example.rows)

    def two_epochs(dataset, size, **options):
        loader = toys.batches(dataset, size, shuffle=True, seed=3, collate_fn=identity, **options)
        return [row for _ in range(2) for batch in loader for row in batch]

    before = generator_states()
    expected = two_epochs(example.dataset, 1)
    assert generator_states() == before
    torch.rand(())
    clone = pickle.loads(pickle.dumps(toys.concat(example.dataset)))
    assert_identical(two_epochs(clone, size, threads=threads), expected)


@thorough
@given(marked_examples())
def test_collation_follows_its_columns(example):
    assume(example.rows and len({names(row) for row in example.all_rows}) == 1)
    for row, batch in zip(example.rows, toys.batches(example.dataset, 1), strict=True):
        stars = [isinstance(cell, str) and cell == "*" for cell in cells(row)]
        if isinstance(row, dict):
            batch = [batch[name] for name in row]
        found = [isinstance(entry, list) and plain(entry) == ["marked", "*"] for entry in batch]
        assert found == stars if any(stars) else not any(found)


@given(examples(), st.sampled_from([0, -1]), st.integers(1, 4))
def test_padding_only_adds_zeros(example, position, size):
    assume(example.rows and model_shape(example.rows))
    column = [cells(row)[position] for row in example.rows]
    assume(all(getattr(cell, "ndim", 0) for cell in column) and stacks([c[:0] for c in column]))
    pad = {0: toys.collate.Pad(lengths=True)}
    loader = toys.batches(toys.select(example.dataset, position), size, collate_fn=pad)
    for start, batch in zip(range(0, len(column), size), loader, strict=True):
        [(padded, lengths)] = cells(batch)
        wanted = column[start : start + size]
        assert lengths.tolist() == list(map(len, wanted)) and padded.shape[1] == max(lengths)
        for row, cell in zip(padded, wanted, strict=True):
            assert plain(row[: len(cell)]) == plain(cell) and not row[len(cell) :].any()


@given(views())
def test_views_pickle(example):
    view = toys.hint(example.dataset, batch_size=3, collate_fn=identity)
    list(toys.batches(view))
    clone = pickle.loads(pickle.dumps(view))
    assert clone.hints == view.hints and repr(clone) == repr(view)
    assert_identical([row for batch in toys.batches(clone) for row in batch], example.rows)


def depth(node):
    return 1 + max(map(depth, node.children), default=0)


@given(views(), st.lists(st.tuples(st.slices(6), st.booleans()), min_size=20, max_size=20))
def test_depth_is_free(example, rounds):
    view, rows = example.dataset, example.rows
    start = depth(view._node)
    for part, by_list in rounds:
        view, rows = toys.concat(view, example.dataset), rows + example.rows
        view = view[list(range(len(rows))[part]) if by_list else part]
        rows = rows[part]
    assert_identical(list(view), rows)
    assert depth(view._node) <= start + 3


@given(views(), st.sampled_from([IndexError, KeyError, StopIteration]), st.data())
def test_errors_name_the_row(example, kind, data):
    n = len(example.rows)
    assume(n)
    bad = data.draw(st.integers(0, n - 1))
    view = toys.zip(example.dataset, Failing(range(n), bad, kind))[::-1]
    for read in (list, toys.shape, lambda ds: list(toys.batches(ds, 2, collate_fn=identity))):
        with pytest.raises(RuntimeError if kind is StopIteration else kind) as caught:
            read(view)
        assert f"row {bad} of Failing" in told(caught.value)


@given(views(), st.data())
def test_errors_name_the_column(example, data):
    n = len(example.rows)
    assume(n)
    bad = data.draw(st.integers(0, n - 1))
    view = toys.columns(rows=example.dataset, odd=Failing(range(n), bad, KeyError))[::-1]
    for read in (list, lambda ds: ds[n - 1 - bad], lambda ds: list(toys.batches(ds, 2))):
        with pytest.raises(KeyError) as caught:
            read(toys.hint(view, collate_fn=identity))
        assert f"row {n - 1 - bad} of" in told(caught.value)
        assert f"row {bad} of Failing" in told(caught.value)
        assert "column 1 ('odd')" in told(caught.value)


@given(views(), st.sampled_from([list, Foreign]), st.data())
def test_errors_name_a_fix_that_works(example, holder, data):
    n = len(example.rows)
    assume(n > 1)
    bad = data.draw(st.integers(1, n - 1))
    ids = holder([np.ones(2 + (i == bad), int) for i in range(n)])
    view = toys.hint(toys.columns(rows=example.dataset, ids=ids), collate_fn={"rows": list})
    with pytest.raises(ValueError) as caught:
        list(toys.batches(view, n))
    assert f"column 1 ('ids'): row 0 has shape (2,) but row {bad} has" in str(caught.value)
    advice = eval(str(caught.value).partition("collate_fn=")[2].rstrip("."))
    (batch,) = toys.batches(view, n, collate_fn={"rows": list, **advice})
    assert batch["ids"].sum(1).tolist() == [2 + (i == bad) for i in range(n)]


def test_the_expressions_often_hold_what_is_hardest():
    drawn = []

    @settings(max_examples=900, derandomize=True)
    @given(examples())
    def draw(example):
        drawn.append(example)

    draw()
    assert np.mean([bool(example.foreign) for example in drawn]) > 0.3
    assert np.mean(["map_rows(" in example.code for example in drawn]) > 0.15
    assert np.mean(["repeat(" in example.code for example in drawn]) > 0.15
