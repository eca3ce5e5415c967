"""Columns by name, methods, and what an editor sees."""

import inspect
import json
import operator
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import toys
from tests.support import plain
from toys.core.hints import TORCH_ARGUMENTS
from toys.streams import Stream
from toys.view import View

FRAME = pd.DataFrame({"fare": [1.5, 2.5, 4.0], "city": ["a", "b", "a"], "n": [3, 2, 1]})


def test_a_column_by_name():
    ds = toys.concat(FRAME)
    assert list(ds["city"]) == ["a", "b", "a"] and ds["n"][1] == 2 and list(ds["n"][1:]) == [2, 1]
    assert toys.shape(toys.columns(y=ds["fare"])) == ((),)
    assert toys.names(ds[["n", "fare"]]) == ("n", "fare")
    assert list(ds[(ds["city"] == "a") & (ds["n"] < 3)]["fare"]) == [4.0]
    assert list(ds.assign(each=ds["fare"] / ds["n"])["each"]) == [0.5, 1.25, 4.0]
    assert plain(list(ds["n"].batches(2))) == [[3, 2], [1]]
    assert list(toys.stream([0], lambda _: FRAME)["n"]) == [3, 2, 1]
    with pytest.raises(ValueError, match="fare"):
        ds["fair"]


def test_adding_in_place_changes_an_array_and_never_a_view():
    ds, total = toys.concat(FRAME), np.zeros(3)
    alias, column = total, ds["n"]
    total += column
    column += 1
    assert alias.tolist() == list(ds["n"]) == [3, 2, 1] and column.tolist() == [4, 3, 2]


@pytest.mark.parametrize("unit", ["ns", "us", "s"])
def test_times_compare_as_in_pandas(unit):
    days = pd.Series(pd.to_datetime(["2026-01-01", None, "2026-03-01"]).as_unit(unit))
    column, day = toys.concat(days.to_frame("day"))["day"], pd.Timestamp("2026-03-01")
    for compare in operator.eq, operator.ne, operator.lt, operator.ge:
        for other in day, day.to_pydatetime(), "2026-03-01":
            assert compare(column, other).tolist() == compare(days, other).tolist()
    assert (column + pd.Timedelta(days=59) == day).tolist() == [True, False, False]


def test_ordered_categories_compare_as_in_pandas():
    sizes = pd.Series(pd.Categorical(["lo", None, "hi", "mid"], ["lo", "mid", "hi"], ordered=True))
    column = toys.concat(sizes.to_frame("size"))["size"]
    for compare in operator.eq, operator.lt, operator.ge:
        assert compare(column, "mid").tolist() == compare(sizes, "mid").tolist()
    with pytest.raises(ValueError, match="no category 'top'"):
        operator.lt(column, "top")


def test_large_integers_with_gaps_go_back_to_a_frame():
    frame = pd.DataFrame({"id": pd.array([2**53 + 1, 2**53, None], "Int64")})
    pd.testing.assert_frame_equal(toys.to_frame(frame), frame)


def test_a_series_is_not_assigned_to_rows_in_another_order():
    tens = FRAME["n"] * 10
    for ds, values in (toys.sort(FRAME, "n"), tens), (FRAME, tens[::-1]):
        with pytest.raises(ValueError, match="to_numpy"):
            toys.assign(ds, tens=values)
        assert list(toys.assign(ds, tens=values.to_numpy())["tens"]) == values.tolist()
    assert list(toys.assign(FRAME[::-1], tens=tens[::-1])["tens"]) == [10, 20, 30]


def test_windows_do_not_continue_an_assigned_column_unasked():
    ds = toys.assign(FRAME[["n"]], promo=0)
    with pytest.raises(ValueError, match=r"toys\.select"):
        ds.windows(2, ahead=1)
    assert ds.select("promo", "n").windows(2, ahead=1)[0]["future"] == [1]
    assert ds.select("n", "promo").windows(2, ahead=1)[0]["future"] == [0]


def test_integers_with_gaps_are_numbers_to_numpy():
    ds = toys.concat(pl.DataFrame({"m": [1, None, 3], "big": [2**60 + 1, None, 0]}))
    assert list(ds[ds["m"] > 1]["m"]) == [3] and np.nanmean(ds["m"]) == 2
    assert np.asarray(ds[::2]["m"]).dtype == np.int64 and np.asarray(ds["big"])[0] == 2**60 + 1


def test_what_only_seems_to_be_a_column_of_values_is_refused():
    rows = toys.stream([0], lambda _: FRAME)
    assert [dict(row) for row in rows[["n"]]] == [{"n": 3}, {"n": 2}, {"n": 1}]
    for compare in operator.eq, operator.ne:
        with pytest.raises(TypeError, match="function of each row"):
            compare(rows["city"], "a")
    for expression in pd.col("n") * 2, pl.col("n") * 2:
        with pytest.raises(TypeError, match="expression"):
            toys.assign(FRAME, twice=expression)


def test_gaps_are_null_in_polars():
    rows = [{"x": 1.0, "word": "a"}, {"x": np.nan, "word": np.nan}]
    assert toys.to_frame(rows, "polars").rows() == [(1.0, "a"), (None, None)]


def test_a_pipeline_predicts_rows_whose_strings_are_all_missing():
    frame = FRAME.assign(city=["a", None, "b"])
    words = make_column_transformer((OneHotEncoder(), ["city"]), remainder="passthrough")
    pipeline, new = make_pipeline(words, Ridge()), frame[["fare", "city"]][1:2]
    expected = clone(pipeline).fit(frame[["fare", "city"]], frame["n"]).predict(new)
    for rows in new, new.to_dict("records"), pl.from_pandas(new):
        assert toys.from_sklearn(pipeline)(frame).predict(rows) == pytest.approx(expected)


def test_each_function_of_one_dataset_is_a_method_with_its_docstring():
    functions = {name: getattr(toys, name) for name in toys.__all__}
    first = {
        name: next(iter(inspect.signature(function).parameters.values()))
        for name, function in functions.items()
        if inspect.isfunction(function)
    }
    expected = [name for name, each in first.items() if each.name in ("ds", "dataset")]
    assert len(expected) > 20
    for name in set(expected) - {"shape"}:
        for front in View, Stream:
            assert getattr(front, name).__doc__ == functions[name].__doc__


def test_methods_chain_on_views_and_streams():
    for ds in toys.concat(FRAME), toys.stream([0], lambda _: FRAME):
        chain = ds.filter(lambda row: row["n"] > 1).map(np.negative, column="n").select("n")
        assert plain(list(chain.batches(2))) == [[[-3, -2]]]


def test_rows_are_read_by_name_wherever_they_are_met(tmp_path):
    (tmp_path / "cat.jsonl").write_text('{"x": 1}\n')
    listing = toys.files(tmp_path, "{label}.jsonl")
    assert listing[0]["label"] == next(iter(listing))["label"] == "cat"
    assert toys.map(FRAME, lambda row: {**row, "n": 0})[0] == {"fare": 1.5, "city": "a", "n": 0}
    plain_listing = toys.files(tmp_path, "*.jsonl")
    assert list(toys.map(toys.lines(plain_listing), json.loads)) == [{"x": 1}]
    rows = toys.stream(plain_listing, lambda path: Path(path).read_text().splitlines())
    assert list(rows) == ['{"x": 1}']


def test_a_repr_names_the_columns():
    assert repr(toys.concat(FRAME)[1:]).startswith("subset: 2 rows of 'fare', 'city', 'n'")


def test_back_to_a_frame():
    frame = FRAME.assign(gap=[1.0, None, 2.0], day=pd.date_range("2020-01-01", periods=3))
    pd.testing.assert_frame_equal(toys.concat(frame)[:].to_frame(), frame)
    assert toys.to_frame(FRAME, "polars").to_dict(as_series=False) == FRAME.to_dict("list")
    wide = toys.columns(x=FRAME[["fare", "n"]], city=FRAME["city"]).to_frame()
    assert list(wide.columns) == ["fare", "n", "city"]


def test_batches_names_every_argument_of_torch():
    assert set(TORCH_ARGUMENTS) <= set(inspect.signature(toys.batches).parameters)


PROGRAM = """\
import toys
ds = toys.columns([1], [2])
toys.batches(ds, shufle=True)
toys.nonexistent
ds.map(abs, colum=0)
reveal_type(ds[ds["x"] > 0][:3].map(abs).shuffle())
reveal_type(toys.supervised.LeastSquares()(ds).predict(ds))
toys.batches(ds, 4, shuffle=True, seed=0)
"""


def test_a_type_checker_sees_mistakes_and_types(tmp_path):
    (program := tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", program]  # No flags, so it shares the cache of lint.
    said = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[1])
    assert re.findall(r"program.py:(\d+): error", said.stdout) == ["3", "4", "5"], said.stdout
    view, predictions = re.findall(r'Revealed type is "(.*)"', said.stdout)
    assert view == "toys.view.View" and "ndarray" in predictions
