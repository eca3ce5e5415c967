"""Batches that are gathered many at a time must be those that would be gathered one by one."""

import io
from datetime import date
from unittest import mock

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

import toys
from tests.support import assert_identical, seed_all
from toys.loader.bulk import Bulk

ROWS = 203
EVERY = np.arange(ROWS)
CELLS = {
    "float": EVERY / 2,
    "bool": EVERY % 2 == 0,
    "text": list(map(str, EVERY)),
    "gaps": [None if k == 150 else k for k in range(ROWS)],
    "text with gaps": [None if k % 8 == 0 else "a" for k in range(ROWS)],
    "date": [date(2020, 1, 1 + k % 28) for k in range(ROWS)],
    "even lists": [[k, k] for k in range(ROWS)],
    "lists that grow": [[k] * (1 + k // 100) for k in range(ROWS)],
    "words": [["a", str(k)] for k in range(ROWS)],
    "structs": [{"a": k} for k in range(ROWS)],
}


def parquet(folder, **columns):
    pq.write_table(pa.table(columns), folder / "a.parquet", row_group_size=50)
    return toys.parquet(folder)


def outcomes(ds, **arguments):
    """Each batch or error, with the state of a generator that the loop shares with the loader."""
    seed_all()
    shared = torch.Generator().manual_seed(0)
    batches, found = iter(toys.batches(ds, 4, generator=shared, **arguments)), []
    while True:
        try:
            found.append(next(batches))
        except StopIteration:
            return [*found, shared.get_state()]
        except ValueError as error:
            found.append(str(error))
        found.append(torch.rand(1, generator=shared))


def assert_as_one_by_one(ds, **arguments):
    with mock.patch("toys.loader.loader.suits_bulk", return_value=False):
        expected = outcomes(ds, **arguments)
    with mock.patch("toys.loader.loader.Bulk", wraps=Bulk) as spy:
        assert_identical(outcomes(ds, **arguments), expected)
    assert spy.called


@pytest.mark.parametrize("how", [{}, {"shuffle": True}, {"shuffle": True, "drop_last": True}])
@pytest.mark.parametrize("name", CELLS)
def test_every_kind_of_parquet_column(tmp_path, name, how):
    ds = parquet(tmp_path, id=EVERY, x=CELLS[name])
    for view in ds, ds[::-2], ds["x"], toys.concat(ds, ds[:9]), toys.zip(ds["id"], ds["x"]):
        assert_as_one_by_one(view, **how)


@pytest.mark.parametrize("style", [None, "numpy", "torch"])
@pytest.mark.parametrize("name", ["float", "bool", "even lists", "lists that grow"])
def test_hugging_face_columns(name, style):
    ds = datasets.Dataset.from_dict({"id": EVERY, "x": CELLS[name]}).with_format(style)
    assert_as_one_by_one(ds)
    assert_as_one_by_one(toys.hint(ds.shuffle(0)), shuffle=True)


def test_few_reads_give_batches_that_hold_only_their_own_rows(tmp_path):
    ds = parquet(tmp_path, id=EVERY)
    with mock.patch.object(Bulk, "_together", autospec=True, side_effect=Bulk._together) as spy:
        batches = [batch["id"] for batch in toys.batches(ds, 2)]
    assert spy.call_count < 6 and all(each.untyped_storage().nbytes() <= 16 for each in batches)
    batches[50].zero_()
    torch.save(batches[51], file := io.BytesIO())
    assert torch.load(io.BytesIO(file.getvalue())).tolist() == [102, 103]
    assert torch.cat([each["id"] for each in toys.batches(ds, 2)]).tolist() == EVERY.tolist()


def test_an_array_that_the_loop_changes_is_never_read_early(tmp_path):
    labels = np.zeros(ROWS, int)
    for step, batch in enumerate(toys.batches(parquet(tmp_path, id=EVERY).assign(y=labels), 2)):
        assert batch["y"][0] == step
        labels += 1


def test_a_state_counts_what_was_delivered_and_not_what_was_read(tmp_path):
    ds = parquet(tmp_path, id=EVERY)
    first, second = (toys.batches(ds, 2, shuffle=True, seed=0) for _ in range(2))
    batches = iter(first)
    for _ in range(7):
        next(batches)
    second.load_state_dict(first.state_dict())
    assert_identical(list(second), list(batches))


def test_parquet_beside_a_hugging_face_dataset(tmp_path):
    ds = toys.zip(parquet(tmp_path, id=EVERY), datasets.Dataset.from_dict({"y": EVERY}))
    assert all(torch.equal(b["id"], b["y"]) for b in toys.batches(ds, 8, shuffle=True))
