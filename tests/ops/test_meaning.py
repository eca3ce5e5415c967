"""What a column means is settled across a concat, also where some columns are unknown."""

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.model_selection import KFold

import toys
from tests.support import Foreign, plain
from toys.model_selection import cross_validate
from toys.supervised import LeastSquares
from toys.transforms import Standardize

AB = pd.DataFrame({"a": [1.0, 2, 3, 5], "b": [10.0, 30, 20, 0]})
BA = AB[["b", "a"]]
Y = (AB.a + 2 * AB.b).to_numpy()
OWN = Foreign(Y.tolist())


def labelled(*names):
    features = datasets.Features({"y": datasets.ClassLabel(names=list(names))})
    return datasets.Dataset.from_dict({"y": [0, 1, 0, 1]}, features=features)


def test_features_line_up_beside_a_class_of_the_users():
    swapped = toys.zip(toys.columns(BA), OWN)
    assert LeastSquares()(toys.columns(AB, Y)).score(swapped) == pytest.approx(1)
    for first in toys.zip(toys.columns(AB), OWN), toys.columns(AB, Y):
        both = toys.concat(first, swapped)
        assert plain(both[4]) == plain(both[0])


def test_flat_map_remembers_the_features():
    pieces = toys.columns(BA, Y).flat_map(lambda row: [row])
    assert LeastSquares()(toys.columns(AB, Y)).score(pieces) == pytest.approx(1)


FLATTENED = {
    "own target": lambda frame: toys.zip(frame, OWN),
    "records": lambda frame: frame.assign(y=Y).to_dict("records"),
    "own class": lambda frame: Foreign(frame.assign(y=Y).to_dict("records")),
    "vectors": lambda frame: toys.columns({n: np.c_[frame[n], Y] for n in frame} | {"y": Y}),
}


@pytest.mark.parametrize("make", FLATTENED.values(), ids=FLATTENED)
def test_columns_that_were_flattened_in_two_orders_are_refused(make):
    first, second = toys.flatten(make(AB)), toys.flatten(make(BA))
    model = LeastSquares()(first)
    for call in (
        lambda: toys.concat(first, second)[0],
        lambda: list(toys.concat(first, second).batches(2)),
        lambda: model.score(second),
    ):
        with pytest.raises(ValueError, match=r"one order with toys\.select"):
            call()
    mended = toys.flatten(toys.select(make(BA), "a", "b", -1))
    assert plain(toys.concat(first, mended)[4]) == plain(first[0])
    assert model.score(mended) == pytest.approx(1)


def test_futures_of_different_columns_are_refused():
    first = toys.windows(AB, 2, ahead=1)
    with pytest.raises(ValueError, match=r"one order with toys\.select"):
        toys.concat(first, toys.windows(BA, 2, ahead=1))
    both = toys.concat(first, toys.windows(toys.select(BA, "a", "b"), 2, ahead=1))
    assert plain(both[2]) == plain(both[0])


@pytest.mark.parametrize(
    "join",
    [
        lambda a, b: toys.concat(toys.columns(y=[0]), a, b),
        lambda a, b: toys.concat(toys.zip(a, OWN), toys.zip(b, OWN)[1:]),
        lambda a, b: list(toys.stream([a, b], lambda shard: shard)),
    ],
)
def test_classes_that_are_numbered_differently_are_refused(join):
    join(labelled("cat", "dog"), labelled("cat", "dog"))
    with pytest.raises(ValueError, match="class 0 is 'cat'"):
        join(labelled("cat", "dog"), labelled("dog", "cat"))


def test_a_name_that_has_moved_is_refused_beside_an_unnamed_column():
    assert plain(toys.concat(AB.assign(y=Y), toys.zip(AB, OWN))[4]) == [1, 10, 21]
    with pytest.raises(ValueError, match="cannot line up"):
        toys.concat(AB.assign(y=Y), toys.zip(BA, OWN))[4]


@pytest.mark.parametrize("rows", [[{"y": 1, "x": [1.0, 2]}] * 2, Foreign([([1.0, 2], 1)] * 2)])
def test_lists_in_the_users_rows_become_arrays_beside_arrays(rows):
    arrays = toys.columns(x=np.ones((2, 2)), y=[0, 0])
    arrays = toys.columns(arrays["x"], [0, 0]) if isinstance(rows, Foreign) else arrays
    for ds in toys.concat(arrays, rows), toys.concat(rows, arrays):
        batches = [b["x" if type(b) is dict else 0].tolist() for b in ds.batches(2)]
        assert sorted(batches) == [[[1, 1], [1, 1]], [[1, 2], [1, 2]]]


def test_known_columns_beside_unknown_ones_get_one_dtype(tmp_path):
    ds = toys.concat(toys.zip(OWN, np.arange(4)), toys.zip(OWN, Y))
    assert {str(y.dtype) for _, y in ds.batches(2)} == {"torch.float64"}
    pd.DataFrame({"x": [[1, 2]]}).to_parquet(tmp_path / "a.parquet")
    ds = toys.concat(toys.parquet(tmp_path), toys.columns(x=np.ones((1, 2), "f4")))
    assert {str(batch["x"].dtype) for batch in ds.batches(1)} == {"torch.float64"}


@pytest.mark.parametrize("as_rows", [False, True])
def test_no_value_changes_in_one_array_of_a_column(as_rows):
    far, fine = np.array(["9999-12-31"], "M8[us]"), np.array(["2020-01-01"], "M8[ns]")
    ds = [*far, *fine] if as_rows else toys.concat(far, fine)
    assert [str(cell)[:4] for cell in toys.arrays(ds)[0]] == ["9999", "2020"]
    assert toys.arrays(toys.concat(np.array([0.5]), [2**53 + 1]))[0].tolist() == [0.5, 2**53 + 1]


def test_a_part_may_lack_some_ordered_categories():
    def part(*labels):
        return pd.DataFrame({"x": pd.Categorical(labels, labels, ordered=True)})

    ds = toys.concat(part("lo", "hi"), part("lo", "mid", "hi"))
    assert list(ds.sort("x")["x"]) == ["lo", "lo", "mid", "hi", "hi"]


def test_mixed_cells_make_a_polars_frame():
    ds = toys.concat(pl.DataFrame({"x": [3, None]}), toys.columns(x=np.array([1.5])))
    assert ds.to_frame("polars")["x"].to_list() == [3, None, 1.5]
    ds = toys.columns(x=[np.array([1]), [2, 3], None])
    assert ds.to_frame("polars")["x"].to_list() == [[1], [2, 3], None]


def test_positions_keep_their_names_in_held_out_rows_and_in_zips():
    rows = [{"a": float(i), "b": float(i * i % 7), "y": 2.0 * i} for i in range(8)]
    turned = [{name: row[name] for name in "yba"} for row in rows]
    ds = toys.concat(Foreign(rows), Foreign(turned))
    scores = cross_validate(LeastSquares(), ds, target="y", cv=KFold(3))["test_score"]
    assert scores == pytest.approx([1, 1, 1])
    rest = Foreign([{name: row[name] for name in "yb"} for row in rows])
    ds = toys.concat(Foreign(rows), toys.zip(rest, toys.columns(a=np.arange(8.0))))
    assert toys.select(ds, -1)[11] == {"y": 6}


def test_a_mix_of_streams_can_be_cached():
    streams = [toys.stream([range(3)], iter) for _ in range(2)]
    assert sorted(toys.cache(toys.mix(*streams))) == [0, 0, 1, 1, 2, 2]


def records(frame):
    return frame.assign(y=Y).to_dict("records")


def streamed(frame):
    return toys.flatten(toys.stream([records(frame)], iter))


KEPT = {
    "cache": lambda frame: toys.cache(toys.flatten(Foreign(records(frame)))),
    "flatten again": lambda frame: toys.flatten(toys.flatten(records(frame))),
    "stream": streamed,
    "mapped stream": lambda frame: streamed(frame).map(np.copy, column=0),
    "shuffled stream": lambda frame: streamed(frame).shuffle(buffer=2),
    "mixed stream": lambda frame: toys.mix(streamed(frame), streamed(frame)),
    "cached stream": lambda frame: toys.cache(streamed(frame)),
    "namedtuples": lambda frame: toys.columns(list(frame.itertuples(index=False)), Y),
}


@pytest.mark.parametrize("make", KEPT.values(), ids=KEPT)
def test_the_order_of_merged_columns_is_remembered(make):
    for model in LeastSquares()(make(AB)), LeastSquares()(toys.columns(AB, Y)):
        assert model.score(make(AB)) == pytest.approx(1)
        with pytest.raises(ValueError, match="one order"):
            model.score(make(BA))
    with pytest.raises(ValueError, match="one order"):
        list(toys.concat(make(AB), make(BA)))


@pytest.mark.parametrize("fitted", [AB.assign(y=Y), Foreign(records(AB))])
def test_standardize_refuses_columns_that_were_merged_in_another_order(fitted):
    standardize = Standardize(toys.flatten(fitted).select(0))
    rows = toys.flatten(records(AB)).map(standardize, column=0)
    assert np.std([row[0] for row in rows], axis=0) == pytest.approx([1, 1])
    with pytest.raises(ValueError, match="one order"):
        toys.flatten(records(BA)).map(standardize, column=0)


def test_a_forecast_is_not_scored_on_the_future_of_another_column():
    model = LeastSquares()(toys.windows(AB, 2, ahead=1))
    with pytest.raises(ValueError, match="one order"):
        model.score(toys.windows(BA, 2, ahead=1))
