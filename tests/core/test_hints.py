import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, SequentialSampler, Subset

import toys
from tests.support import Foreign, plain


def total(cells):
    return sum(cells)


def load(ds, *positional, **arguments):
    return plain(list(toys.batches(ds, *positional, **arguments)))


def backwards(ds):
    return range(len(ds) - 1, -1, -1)


def test_arguments_beat_hints_and_hints_beat_defaults():
    ds = Foreign(range(4), {"batch_size": 3})
    assert load(ds) == [[0, 1, 2], [3]]
    assert load(ds, 2) == [[0, 1], [2, 3]]
    assert load(range(2)) == [[0], [1]]


def test_arguments_displace_conflicting_hints():
    sized = toys.hint(range(4), batch_size=3, shuffle=True, drop_last=True)
    assert load(sized, batch_sampler=[[3, 0]]) == [[3, 0]]
    assert load(sized, sampler=[2, 1, 0]) == [[2, 1, 0]]
    assert load(sized, None, shuffle=False) == [0, 1, 2, 3]
    sampled = toys.hint(range(4), batch_sampler=[[3, 0]])
    assert load(sampled) == load(sampled, sampler=None) == [[3, 0]]
    assert load(sampled, 4) == [[0, 1, 2, 3]]
    assert load(toys.hint(range(2), sampler=[1]), 2, shuffle=False) == [[0, 1]]
    busy = toys.hint(range(2), num_workers=2, prefetch_factor=4, persistent_workers=True)
    assert load(busy, num_workers=0) == [[0], [1]]


@pytest.mark.parametrize("combine", [toys.zip, toys.concat, toys.columns])
def test_the_leftmost_wins(combine):
    a, b = Foreign([1], {"batch_size": 2}), Foreign([2], {"batch_size": 3, "shuffle": True})
    assert combine([0], a, b).hints == {"batch_size": 2, "shuffle": True}


def test_every_operation_passes_hints_on():
    ds = toys.hint(toys.columns([1, 2], [3, 4]), batch_size=7)
    for view in (ds[:1], toys.select(ds, 0), toys.flatten(ds), toys.zip(Subset(ds, [0]))):
        assert view.hints == {"batch_size": 7}
    with pytest.raises(TypeError):
        ds.hints["batch_size"] = 1


@pytest.mark.parametrize("make", [lambda rows: toys.columns(*zip(*rows, strict=True)), Foreign])
def test_collators_follow_their_columns(make):
    rows = [(1, 10), (2, 20)]
    ds = toys.hint(make(rows), batch_size=2, collate_fn={-1: total})
    assert load(ds) == [[[1, 2], 30]]
    assert load(toys.select(ds, 1, 0, 1)) == [[30, [1, 2], 30]]
    assert load(toys.select(ds, 0)) == [[[1, 2]]]
    wide = toys.zip(make(rows), ds, [5, 6])
    assert load(wide) == [[[1, 2], [10, 20], [1, 2], 30, [5, 6]]]
    assert load(toys.select(wide, -1, 3)[::-1]) == [[[6, 5], 30]]
    assert load(toys.concat(wide, wide), 4)[0][3] == 60


def test_collators_by_name():
    for source in (toys.columns(x=[1, 2], y=[3, 4]), [{"x": 1, "y": 3}, {"y": 4, "x": 2}]):
        ds = toys.hint(source, batch_size=2, collate_fn={"y": total})
        assert load(ds) == [{"x": [1, 2], "y": 7}]
        assert load(toys.zip([0, 0], ds)) == [[[0, 0], [1, 2], 7]]
        assert load(toys.select(ds, -1)) == load(toys.select(ds, "y")) == [{"y": 7}]
        assert load(toys.select(ds, "x")) == [{"x": [1, 2]}]


def test_moving_a_collator_reads_no_row():
    source = Foreign([(1, 2)])
    toys.batches(toys.select(toys.zip(source, toys.hint(source, collate_fn={0: total})), 2))
    assert source.asked == []


def test_each_part_of_a_zip_has_its_own_collator():
    def pad(rows):
        assert type(rows) is list and type(rows[0]) is list
        return torch.tensor([row + [0] * (2 - len(row)) for row in rows]), list(map(len, rows))

    ds = toys.zip(toys.hint([[1], [2, 3]], collate_fn=pad), np.array([7, 8]))
    expected = [[[[1, 0], [2, 3]], [1, 2], [7, 8]]]
    assert list(ds) == [(1, 7), (2, 3, 8)]
    assert load(ds, 2) == plain(list(DataLoader(ds, 2, **ds.hints))) == expected
    assert load(toys.concat(ds, ds)[[2, 1]], 2) == expected
    outer = toys.zip(toys.hint([1, 2], collate_fn=total), ds)
    assert load(outer, 2) == [[3, *expected[0]]]


def test_a_columns_hinted_collator_becomes_that_columns():
    assert load(toys.columns([1, 2], toys.hint([3, 4], collate_fn=total)), 2) == [[[1, 2], 7]]


def test_a_sampler_survives_while_the_rows_do():
    ds = toys.hint(toys.columns([1, 2], [3, 4]), sampler=[1, 0], batch_size=2)
    assert load(toys.select(toys.zip(toys.flatten(ds), [5, 6]), -1)) == [[[6, 5]]]
    made = toys.hint(range(4), sampler=backwards, batch_size=9)
    assert load(toys.concat(made, [9])[1:]) == [[9, 3, 2, 1]]


PAIRS = toys.columns([1, 2], [3, 4])
SAMPLED = toys.hint(PAIRS, sampler=SequentialSampler(PAIRS))
COLLATED = toys.hint(PAIRS, collate_fn=len)


@pytest.mark.parametrize(
    ("ds", "name", "cause"),
    [
        (SAMPLED[:1], "sampler", "subset"),
        (toys.concat(SAMPLED, PAIRS), "sampler", "concat"),
        (toys.hint(PAIRS, batch_sampler=[[0]])[:1], "batch_sampler", "subset"),
        (toys.select(COLLATED, 0), "collate_fn", "select"),
        (toys.zip(toys.flatten(COLLATED), PAIRS), "collate_fn", "flatten"),
        (toys.flatten(toys.hint(PAIRS, collate_fn={0: len}), False), "collate_fn", "flatten"),
        (toys.concat(COLLATED, toys.hint(PAIRS, collate_fn=list)), "collate_fn", "different"),
    ],
)
def test_a_lost_hint_is_an_error_until_replaced(ds, name, cause):
    with pytest.raises(ValueError, match=f"{name}.*{cause}"):
        toys.batches(ds)
    assert len(load(ds, **{name: None})) == len(ds)


def test_bad_hints():
    with pytest.raises(TypeError, match="unknown hint 'batchsize'"):
        toys.batches(toys.zip(Foreign([1], {"batchsize": 2})))
    with pytest.raises(ValueError, match="no column 'z'"):
        toys.hint(toys.columns(x=[1]), collate_fn={"z": total})
    with pytest.raises(TypeError, match="collator for column 0"):
        toys.hint([1], collate_fn={0: 5})


def test_data_named_hints_is_not_taken_for_hints():
    assert load(Foreign([1], ["a clue"])) == [[1]]


def test_a_collator_follows_its_column_when_concat_lines_up_names():
    later = toys.hint(Foreign([{"t": 1, "y": 2}]), collate_fn={0: total})
    assert load(toys.concat(toys.columns(y=[4], t=[3]), later), 2) == [{"y": [4, 2], "t": 4}]


def test_equal_hints_in_a_concat_are_shared():
    parts = [toys.hint(ds, collate_fn={-1: total}) for ds in (toys.columns([1], [2]), [(3, 4)])]
    assert load(toys.concat(*parts), 2) == [[[1, 3], 6]]


def test_flatten_keeps_the_collators_of_a_pair():
    assert load(toys.flatten(Foreign([(1, 2), (3, 4)], {"collate_fn": {1: total}})), 2)[0][1] == 6
    with pytest.raises(ValueError, match="flatten merged"):
        load(toys.flatten(Foreign([(1, 2, 3)], {"collate_fn": {1: total}})))


def test_one_parts_false_does_not_drop_anothers_sampler():
    ds = toys.zip(toys.hint([0, 1], shuffle=False), toys.hint([2, 3], sampler=[1]))
    assert load(ds) == [[[1], [3]]]


@pytest.mark.parametrize("key", [0, "x"])
def test_equal_collators_survive_a_concat_with_rows_of_unknown_form(key):
    parts = [toys.columns(x=[1], y=[2]), [{"x": 3, "y": 4}]]
    for order in (parts, parts[::-1]):
        ds = toys.concat(*(toys.hint(part, collate_fn={key: sum}) for part in order))
        batch = next(iter(toys.batches(ds, 2)))
        assert batch["x"] == 4 and sorted(batch["y"].tolist()) == [2, 4]
