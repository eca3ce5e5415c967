import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse
import torch

import toys
from tests.support import Failing, Foreign, Noisy, generator_states, told


def facts(ds, **options):
    summary = toys.describe(ds, **options)
    return [column.facts(summary.count) for column in summary.columns]


def test_the_sample_is_stated_spread_out_and_the_same_each_time():
    ds = Foreign([(k % 2,) for k in range(1000)])
    summary = toys.describe(ds, sample=100)
    assert summary.caption == "1 column. Read 100 of 1,000 rows, at random."
    assert len(ds.asked) == len(set(ds.asked)) == 100
    assert min(ds.asked) < 100 and max(ds.asked) > 900
    assert all(count > 30 for _, count in summary.columns[0].chart()[1])
    assert repr(toys.describe(ds, sample=100)) == repr(summary)


def test_sample_is_checked():
    with pytest.raises(ValueError, match="sample must be at least 1"):
        toys.describe([1], sample=0)


@pytest.mark.parametrize("ds", [Noisy(range(50)), toys.stream([0], lambda _: [torch.rand(())])])
def test_the_generators_are_left_alone(ds):
    before = generator_states()
    toys.describe(ds, sample=20)
    assert generator_states() == before


def test_shown_rows_have_their_own_numbers_among_very_many():
    summary = toys.describe(range(10**10))
    assert "1,000 of 10,000,000,000 rows" in summary.caption
    previews = summary.columns[0].previews
    assert [each.text for each in previews.values()] == list(map(str, summary.shown))


@pytest.mark.parametrize(
    "change",
    [
        lambda ds: ds,
        toys.shuffle,
        lambda ds: toys.repeat(ds, 10**5),
        lambda ds: toys.map(toys.repeat(ds, 10**5), dict),
    ],
)
def test_few_chunks_are_loaded(tmp_path, change):
    pq.write_table(pa.table({"x": np.arange(10**5)}), tmp_path / "a.parquet", row_group_size=1000)
    ds = toys.parquet(tmp_path)
    (chunks,) = {node.chunks for node in ds.__toys_node__().walk()} - {None}
    load, loaded = chunks.load, set()
    chunks.load = lambda k, column: loaded.add(k) or load(k, column)
    assert re.search("Read 1,000 of .* from", toys.describe(change(ds)).caption)
    assert 4 <= len(loaded) <= 16 and max(loaded) - min(loaded) > 50


def test_columns_that_are_not_shown_are_not_read():
    unread = Foreign([1, 2])
    summary = toys.describe(toys.columns(*[[1, 2]] * 40, unread))
    assert summary.caption.startswith("The first 40 of 41 columns.") and not unread.asked


@pytest.mark.parametrize(
    "ds",
    [
        np.zeros((3, 10**5)),
        scipy.sparse.csr_array((3, 10**5)),
        [dict.fromkeys(range(10**5), 0)] * 3,
        toys.stream([0], lambda _: np.zeros((3, 10**5))),
    ],
)
def test_wide_tables_are_cut(ds):
    summary = toys.describe(ds)
    assert summary.caption.startswith("The first 40 of 100,000 columns.")
    assert len(summary.columns) == 40


def test_streams_are_read_from_their_start():
    class Endless(torch.utils.data.IterableDataset):
        def __iter__(self):
            return iter(range(10**18))

    for ds in Endless(), toys.stream([10**18], range):
        assert "the first 300 rows of a stream" in toys.describe(ds, sample=300).caption
        assert facts(ds, sample=300) == [["0", "int", "()", "0", "0 to 299"]]
    assert "all 5 rows of a stream" in toys.describe(toys.stream([2, 3], range)).caption


def test_empty_datasets_tell_what_they_know():
    assert facts(toys.columns(x=np.zeros((0, 3), "f4"))) == [["x", "float32", "(3,)", "0", ""]]
    for ds in [], toys.stream([], range):
        assert repr(summary := toys.describe(ds)).startswith("0 columns. Read all 0 rows")
        assert "<table" not in summary._repr_html_()


def test_rows_with_other_keys_are_matched_by_name():
    assert facts([{"a": 1, "b": 5}, {"b": 7}, {"b": 6, "a": 2}]) == [
        ["a", "int", "()", "1 (33%)", "1 to 2"],
        ["b", "int", "()", "0", "5 to 7"],
    ]


def test_bare_images_and_sequences_are_one_column():
    assert facts([[1, 2], [3], []]) == [["0", "int64", "(None,)", "0", "1 to 3"]]
    for images in torch.ones(2, 3, 8, 8), [torch.ones(3, 8, 8)]:
        assert facts(images) == [["0", "float32", "(3, 8, 8)", "0", "1 to 1"]]
    assert len(facts([[1, 2], [3, 4]])) == 2


def test_an_error_names_its_row():
    with pytest.raises(KeyError) as caught:
        toys.describe(Failing(range(50), 33, KeyError))
    assert "row 33" in told(caught.value)
