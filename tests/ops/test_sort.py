import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import toys

_CELLS = [
    st.integers(-2, 2),
    st.sampled_from([0.5, -np.inf, 2.0, np.nan]),
    st.sampled_from(["a", "B", "", "é", None]),
    st.sampled_from([pd.Timestamp("2020-01-01"), pd.Timestamp("1999-05-05"), pd.NaT]),
]


@given(st.data(), st.integers(1, 12), st.booleans(), st.booleans())
def test_the_order_is_that_of_pandas(data, length, descending, by_both):
    cells = st.sampled_from(_CELLS).flatmap(lambda c: st.lists(c, min_size=length, max_size=length))
    frame = pd.DataFrame({"a": data.draw(cells), "b": data.draw(cells), "n": range(length)})
    keys = ["a", "b"] if by_both else "a"
    expected = frame.sort_values(keys, ascending=not descending, kind="stable")
    assert list(toys.sort(frame, keys, descending=descending)["n"]) == expected["n"].tolist()


def test_each_column_has_its_own_direction():
    ds = toys.columns(a=[1, 1, 2], b=[1, 2, 1], n=[0, 1, 2])
    assert list(ds.sort(["a", "b"], descending=[False, True])["n"]) == [1, 0, 2]
    with pytest.raises(ValueError, match="Give one, or 2"):
        ds.sort(["a", "b"], descending=[True])


def test_ordered_categories_keep_their_order(tmp_path):
    order, cells = ["lo", "mid", "hi"], ["hi", None, "lo", "mid"]
    pandas = pd.DataFrame({"x": pd.Categorical(cells, order, ordered=True)})
    polars = pl.DataFrame({"x": cells}, {"x": pl.Enum(order)})
    toys.save(pandas, tmp_path / "store")
    pandas.to_parquet(tmp_path / "a.parquet", row_group_size=1)
    polars.write_parquet(tmp_path / "b.parquet")
    files = [toys.parquet(tmp_path / f"{name}.parquet") for name in "ab"]
    halves = toys.concat(pandas[:2], pandas[2:])
    for ds in pandas, polars, halves, toys.load(tmp_path / "store"), *files:
        assert list(toys.sort(ds, "x")["x"]) == [*order, None]
        pd.testing.assert_frame_equal(toys.to_frame(ds), pandas)
        assert toys.to_frame(ds, "polars").equals(polars)


@pytest.mark.parametrize("order", [[3, 1, 2], [0.5, 2.0, 1.0]])
@pytest.mark.parametrize("gaps", [0, 1])
def test_ordered_numbers_keep_their_order(order, gaps, tmp_path):
    frame = pd.DataFrame({"x": pd.Categorical(sorted(order) + [None] * gaps, order, ordered=True)})
    toys.save(frame, tmp_path / "store")
    for ds in toys.concat(frame), toys.load(tmp_path / "store"):
        assert list(ds.sort("x")["x"])[:3] == order
        assert list(ds["x"] > order[0]) == list(frame["x"] > order[0])
        assert list(toys.to_frame(ds[:3])["x"].sort_values()) == order
        assert list(toys.to_frame(ds, "polars")["x"])[:3] == sorted(order)
    assert list(toys.sort(pa.table(frame), "x")["x"])[:3] == order


DAYS = pd.date_range("2020-01-01", periods=3)


@pytest.mark.parametrize(
    "labels", [DAYS, DAYS.tz_localize("UTC"), DAYS - DAYS[0], pd.interval_range(0, 3)]
)
def test_ordered_dates_and_intervals_keep_their_order(labels):
    cells = pd.Categorical.from_codes([1, -1, 2, 0], labels[[2, 0, 1]], ordered=True)
    frame = pd.DataFrame({"x": cells, "n": range(4)})
    for ds in frame, toys.concat(frame[:2], frame[2:]):
        assert list(toys.sort(ds, "x")["n"]) == [3, 0, 2, 1]
    assert toys.to_frame(frame)["x"].isna().tolist() == [False, True, False, False]


def test_ordered_dates_keep_their_order_in_arrow_and_in_a_store(tmp_path):
    cells = pd.Categorical(DAYS, DAYS[[2, 0, 1]], ordered=True)
    frame = pd.DataFrame({"x": cells, "n": range(3)})
    toys.save(frame, tmp_path / "store")
    for ds in pa.table(frame), toys.load(tmp_path / "store"):
        assert list(toys.sort(ds, "x")["n"]) == [2, 0, 1]


def ordered(*labels):
    return pd.DataFrame({"x": pd.Categorical(labels, labels, ordered=True)})


def joins_of(parts, folder):
    for k, part in enumerate(parts):
        part.to_parquet(folder / f"{k}.parquet")
    toys.save(toys.concat(*parts), folder / "store")
    return toys.concat(*parts), toys.load(folder / "store"), toys.parquet(folder / "*.parquet")


@pytest.mark.parametrize(
    "other, words", [(["c"], "no category 'c'"), (["a", "b"], "contradict")], ids=["new", "reverse"]
)
def test_categories_of_several_orders_lose_no_value_and_are_not_compared(other, words, tmp_path):
    for ds in joins_of([ordered("b", "a"), ordered(*other)], tmp_path):
        for library in ("pandas", "polars"):
            assert list(toys.to_frame(ds, library)["x"]) == ["b", "a", *other]
        for compare in (lambda ds: ds.sort("x"), lambda ds: ds["x"] > "a"):
            with pytest.raises(ValueError, match=words):
                compare(ds)
        advised = ds.assign(rank=lambda row: "cba".index(row["x"])).sort("rank")
        assert list(advised["x"]) == sorted(["b", "a", *other], reverse=True)


def test_ordered_categories_keep_their_order_beside_strings_and_fewer_categories(tmp_path):
    whole = ordered("lo", "mid", "hi")
    strings = pd.DataFrame({"x": ["hi", "lo"]})
    others = toys.concat(strings, whole), toys.concat(whole, strings)
    for ds in *others, *joins_of([ordered("lo", "hi"), whole], tmp_path):
        assert list(ds.sort("x")["x"]) == ["lo", "lo", "mid", "hi", "hi"]
        assert (ds["x"] > "lo").sum() == 3


def test_no_rows_and_cells_without_an_order():
    assert len(toys.columns(x=[1])[:0].sort("x")) == 0
    for cells in np.zeros((2, 3)), [1, "a"], [[1], [2, 3]]:
        with pytest.raises(TypeError, match="cannot sort by column 'x'"):
            toys.columns(x=cells).sort("x")
