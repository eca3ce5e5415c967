import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch

import toys
from tests.support import plain
from toys.collate import Pad
from toys.supervised import LeastSquares

TABLE = {"x": [1.0, 2.0, 4.0], "y": [3, 5, 9], "word": ["b", "a", "c"]}


class Own:
    def __len__(self):
        return 3

    def __getitem__(self, i):
        return {name: cells[i] for name, cells in TABLE.items()}


SOURCES = {
    "columns": lambda: toys.columns(TABLE),
    "pandas": lambda: pd.DataFrame(TABLE),
    "polars": lambda: pl.DataFrame(TABLE),
    "own": Own,
    "stream of rows": lambda: toys.stream([Own()], lambda own: (own[i] for i in range(3))),
    "stream of frames": lambda: toys.stream([0], lambda _: pd.DataFrame(TABLE)),
}
every_source = pytest.mark.parametrize("make", SOURCES.values(), ids=SOURCES)


def table(ds):
    """The columns by name and in order, which must be the same in rows, batches and pickles."""
    rows = [plain({**row}) for row in ds]
    assert [plain({**row}) for row in pickle.loads(pickle.dumps(ds))] == rows
    columns = [[row[name] for row in rows] for name in rows[0]]
    (batch,) = toys.batches(ds, 9)
    assert plain(list(batch.values() if isinstance(batch, dict) else batch)) == columns
    return list(zip(rows[0], columns, strict=True))


@every_source
def test_assign_replaces_by_name_and_otherwise_appends(make):
    ds = toys.assign(make(), x=lambda r: -r["x"], both=lambda r: r["x"] + r["y"], one=1)
    expected = TABLE | {"x": [-1, -2, -4], "both": [2, 3, 5], "one": [1, 1, 1]}
    assert table(ds) == list(expected.items())


@every_source
def test_rename_and_drop(make):
    ds = toys.rename(make(), {"x": "y", 1: "x"})
    assert table(ds) == [("y", TABLE["x"]), ("x", TABLE["y"]), ("word", TABLE["word"])]
    assert table(ds.drop("y", -1)) == [("x", TABLE["y"])]


@every_source
def test_a_function_of_several_columns(make):
    ds = toys.map(make(), lambda y, x: (y - x, x * 2), column=("y", "x"))
    assert table(ds) == list((TABLE | {"x": [2, 4, 8], "y": [2, 3, 5]}).items())


def test_several_columns_share_one_draw():
    ds = toys.columns(a=np.zeros(5), b=np.zeros(5))
    for fn in (
        lambda a, b: (noise := torch.rand(()).item(), noise),
        lambda a, b, rng: (noise := rng.random(), noise),
    ):
        (batch,) = ds.augment(fn, column=("a", "b")).batches(5, seed=0)
        assert torch.equal(batch["a"], batch["b"]) and len(batch["a"].unique()) == 5


@pytest.mark.parametrize("name", ["columns", "pandas", "own"])
@pytest.mark.parametrize("kind", [list, np.array, pd.Series, torch.tensor, toys.concat])
def test_assign_takes_one_value_a_row(name, kind):
    ds = toys.assign(SOURCES[name](), z=kind([7, 8, 9]))
    assert table(ds.assign(w=lambda row: row["z"] + 1))[-2:] == [
        ("z", [7, 8, 9]),
        ("w", [8, 9, 10]),
    ]


@pytest.mark.parametrize("name", ["columns", "own"])
def test_each_assigned_function_runs_once_a_row(name):
    ds, calls = SOURCES[name](), []
    for k in range(12):
        ds = toys.assign(ds, **{f"c{k}": lambda row, k=k: calls.append(k) or k})
    ds[0]
    assert calls == list(range(12))
    list(ds.batches(3))
    assert len(calls) == 4 * 12


def test_later_functions_see_what_the_columns_hold_now():
    ds = toys.columns(TABLE).assign(z=lambda row: row["y"] + 1)
    for changed, expected in [
        (ds.map(np.negative, column="z"), [-4, -6, -10]),
        (ds[::-1], [10, 6, 4]),
        (ds.assign(z=[0, 1, 2]), [0, 1, 2]),
        (ds.drop("z").rename({"y": "z"}), [3, 5, 9]),
    ]:
        assert list(changed.assign(w=lambda row: row["z"])["w"]) == expected


def test_dropped_columns_are_not_read():
    ds = toys.columns(TABLE).map(lambda _: 1 / 0, column="x").assign(z=lambda _: 1 / 0)
    assert table(ds.drop("x", "z")) == [("y", TABLE["y"]), ("word", TABLE["word"])]


@pytest.mark.parametrize("wrap", [toys.concat, list])
def test_hints_follow_their_column(wrap):
    ds = toys.hint(wrap(toys.columns(n=[0, 1], ids=[[1], [2, 3]])), collate_fn={"ids": Pad()})
    (batch,) = ds.rename({"ids": "tokens"}).drop("n").assign(z=5).batches(2)
    assert plain(batch) == {"tokens": [[1, 0], [2, 3]], "z": [5, 5]}


def test_copies_stay_together_whatever_is_assigned():
    ds = toys.columns(x=range(50)).repeat(2).assign(y=lambda row: -row["x"]).rename({"x": "n"})
    train, test = ds.split(0.5)
    assert not set(train["n"]) & set(test["n"])


@pytest.mark.parametrize("wrap", [toys.concat, list])
def test_an_assigned_column_is_not_taken_for_the_target(wrap, tmp_path):
    ds = toys.assign(wrap(toys.columns(TABLE).drop("word")), square=lambda row: row["x"] ** 2)
    ds.save(tmp_path / "store")
    for each in ds, ds[::-1], ds + ds, ds.cache(), toys.load(tmp_path / "store"):
        with pytest.raises(ValueError, match="target="):
            LeastSquares()(each)
        assert LeastSquares()(each, target="y").coef_ == pytest.approx([2, 0], abs=1e-9)
    assert LeastSquares()(ds.select("x", "y")).coef_ == pytest.approx([2])


AFTERWARDS = [
    lambda ds: ds.shuffle(buffer=2).filter(bool).repeat(2)[:5],
    lambda ds: toys.mix(ds, ds).hint(batch_size=2),
    lambda ds: ds.map(dict).map(abs, column="z").map(lambda x, z: (x, z), column=("x", "z")),
    lambda ds: ds.rename({"z": "new"}).drop("x"),
    lambda ds: ds.rename({-1: "new"}).select("x", "new"),
    lambda ds: ds.flat_map(lambda x: [x, x], column="x"),
    lambda ds: ds.flatten(),
    lambda ds: pickle.loads(pickle.dumps(ds.cache())),
]


@every_source
def test_no_operation_forgets_that_a_column_was_assigned(make):
    ds = toys.drop(make(), "word").assign(z=lambda row: row["x"] ** 2)
    for operation in AFTERWARDS:
        with pytest.raises(ValueError, match="came from assign"):
            LeastSquares()(operation(ds))
    for settled in ds.drop("z"), ds.select("x", "y"), ds.drop("z").rename({"y": "z"}):
        assert LeastSquares()(settled).coef_ == pytest.approx([2])


def test_a_target_that_assign_replaces_stays_the_target():
    ds = toys.columns(TABLE).drop("word").assign(y=lambda row: row["x"])
    assert LeastSquares()(ds).coef_ == pytest.approx([1])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda ds: ds.assign(z=[1]), "1 values but the dataset has 3 rows"),
        (lambda ds: ds.rename({"x": "y"}), "two columns would be named 'y'"),
        (lambda ds: ds.rename({"z": "w"}), "'z'"),
        (lambda ds: ds.rename(["x"]), "mapping"),
        (lambda ds: ds.drop("z"), "'z'"),
        (lambda ds: ds.drop(0, 1, 2), "no column"),
        (lambda ds: ds.map(max, column=("x", "y"))[0], "toys.assign"),
        (lambda ds: toys.stream([ds], iter).assign(z=[1, 2, 3]), "function of a row"),
    ],
)
def test_mistakes(call, words):
    with pytest.raises((ValueError, TypeError, LookupError), match=words):
        call(toys.columns(TABLE))
