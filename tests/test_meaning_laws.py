"""Law 10: what a column means is the same after every way that rows can take."""

import json
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sklearn.base import clone
from sklearn.linear_model import Ridge
from torch.utils.data import DataLoader

import toys
from tests.leaves import new_file
from tests.support import plain
from toys.collate import Pad, Tuple
from toys.supervised import GradientDescentRegressor, LeastSquares
from toys.transforms import Vocab


def stored(ds):
    toys.save(ds, path := new_file())
    return toys.load(path)


WAYS = {
    "subset": lambda ds: toys.subset(ds, list(range(len(ds)))),
    "concat": lambda ds: toys.concat(toys.subset(ds, [0]), toys.subset(ds, slice(1, None))),
    "repeat": lambda ds: toys.repeat(ds, 2)[len(ds) :],
    "filter": lambda ds: toys.filter(ds, lambda _: True),
    "zip": toys.zip,
    "pickle": lambda ds: pickle.loads(pickle.dumps(toys.concat(ds))),
    "cache": toys.cache,
    "save": stored,
}


def ways(*without):
    """Functions that give a dataset's rows back, by up to three detours."""

    def through(names):
        def way(ds):
            for name in names:
                ds = WAYS[name](ds)
            return ds

        return way

    return st.lists(st.sampled_from([w for w in WAYS if w not in without]), max_size=3).map(through)


ORDERS = st.permutations(["a", "b", "c"])
TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 3)), columns=["a", "b", "c"])
TARGET = TABLE.to_numpy() @ [1, 10, 100]
TABLES = [
    lambda frame: frame,
    pa.Table.from_pandas,
    lambda frame: toys.columns(dict(frame.items())),
]


@given(ORDERS, st.sampled_from(TABLES), ways(), st.integers(1, 7), st.booleans())
def test_columns_go_by_name(order, make, way, size, streamed):
    parts = [way(make(TABLE[:5])), way(make(TABLE[5:][order].reset_index(drop=True)))]
    both = toys.stream(parts, lambda part: part) if streamed else toys.concat(*parts)
    for name in "abc":
        batches = toys.batches(toys.select(both, name), size, collate_fn={name: list})
        found = [plain(batch) for batch in batches]
        cells = [batch[name] if isinstance(batch, dict) else batch[0] for batch in found]
        assert np.concatenate(cells).tolist() == TABLE[name].tolist()


@given(ORDERS, ways(), ways())
def test_features_go_by_name(order, first, second):
    ours, theirs = first(toys.columns(TABLE, TARGET)), second(toys.columns(TABLE[order], TARGET))
    for model in LeastSquares()(ours), LeastSquares()(toys.concat(ours, theirs)):
        np.testing.assert_allclose(model.coef_, [1, 10, 100])
        np.testing.assert_allclose(model.predict(TABLE[order]), TARGET)
        assert model.score(theirs) == pytest.approx(1)


def same(row):
    return row


@given(ORDERS, ways("zip"), st.sampled_from([toys.concat, toys.stream]))
def test_features_keep_their_names_through_a_function_of_the_row(order, way, kind):
    ours, theirs = toys.columns(TABLE, TARGET), toys.columns(TABLE[order], TARGET)
    mapped = toys.map(ours, same)
    if kind is toys.stream:
        mapped = stored(toys.shuffle(toys.stream([ours], same), buffer=5))
    for ds in way(mapped), toys.concat(theirs, ours, way(mapped)):
        np.testing.assert_allclose(LeastSquares()(ds).predict(TABLE[order]), TARGET)


@pytest.mark.parametrize(
    "estimator", [GradientDescentRegressor(max_epochs=1), toys.from_sklearn(Ridge())], ids=type
)
def test_every_estimator_matches_features_by_name(estimator):
    model = estimator(toys.columns(TABLE, TARGET))
    for shuffled in TABLE[["c", "a", "b"]], toys.columns(TABLE[["c", "a", "b"]]):
        np.testing.assert_allclose(model.predict(shuffled), model.predict(TABLE), rtol=1e-5)
    with pytest.raises(ValueError, match="'d'"):
        model.predict(TABLE.rename(columns={"a": "d"}))
    records = TABLE[["c", "a", "b"]].to_dict("records")
    np.testing.assert_allclose(model.predict(records), model.predict(TABLE), rtol=1e-5)
    for fitted in (
        clone(estimator).fit(TABLE, TARGET),
        clone(estimator).fit(toys.columns(TABLE, TARGET)),
    ):
        np.testing.assert_allclose(fitted.predict(records), fitted.predict(TABLE), rtol=1e-5)
        assert fitted.score(records, TARGET) == pytest.approx(fitted.score(TABLE, TARGET))
    model, records = estimator(toys.columns(x=TABLE[["a"]], y=TARGET)), [{"a": 1.0}]
    np.testing.assert_allclose(model.predict(records), model.predict([1.0]))


@given(
    st.lists(st.booleans(), min_size=4, max_size=4), st.sampled_from("fdil"), ways(), st.booleans()
)
def test_what_is_masked_stays_missing(mask, dtype, way, wide):
    array = np.ma.array(np.where(mask, -9999, [1, 2, 3, 4]), dtype, mask=mask)
    ds = way(toys.columns(array.reshape(2, 2) if wide else array))
    expected = np.where(mask, np.nan, [1, 2, 3, 4])
    for found in list(ds), [plain(batch) for batch in toys.batches(ds, 2)], toys.arrays(ds):
        np.testing.assert_array_equal(np.array(found, float).ravel(), expected)


class Mask(torch.Tensor):
    """As with torchvision's classes, a slice of one is a plain tensor."""

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        with torch._C.DisableTorchFunctionSubclass():
            result = function(*args, **kwargs or {})
        return result.as_subclass(cls) if function.__name__ in ("clone", "detach") else result


@given(ways("save"), st.booleans())
def test_a_tensor_subclass_reaches_the_users_function(way, batched):
    ds = way(toys.columns(torch.zeros(3, 2).as_subclass(Mask), [0, 1, 2]))
    seen = set()
    list(toys.batches(toys.map(ds, lambda x: seen.add(type(x)) or x, column=0, batched=batched), 2))
    assert seen == {type(ds[0][0])} == {Mask}


@given(ways(), ways())
def test_one_number_never_stands_for_two_classes(first, second):
    def numbered(labels):
        return toys.map(toys.columns(x=[0.0, 1.0], y=labels), Vocab.labels(labels), column="y")

    pets = first(numbered(["cat", "dog"]))
    assert len(toys.concat(pets, second(numbered(["dog", "cat"])))) == 4
    with pytest.raises(ValueError, match="class 0 is 'cat' in one dataset but 'dog'"):
        toys.concat(pets, second(numbered(["dog", "fox"])))


@given(ways(), st.integers(1, 3))
def test_a_column_has_one_exact_dtype(way, size):
    numbers = [1700000001, 1700000002.5, 3]
    parts = toys.columns(np.array([1700000001])), toys.columns(np.array(numbers[1:]))
    for ds in toys.columns(numbers), toys.concat(*parts):
        batches = [column for (column,) in toys.batches(way(ds), size)]
        assert {batch.dtype for batch in batches} == {torch.float64}
        assert torch.cat(batches).tolist() == numbers


def test_json_numbers_are_not_rounded():
    rows = toys.map(['{"t": 1700000001}', '{"t": 1700000002.5}'], json.loads)
    for ds in rows, list(rows):
        assert next(iter(toys.batches(ds, 2)))["t"].tolist() == [1700000001, 1700000002.5]


def test_a_pandas_index_is_no_column(tmp_path):
    TABLE.sample(frac=1, random_state=0).to_parquet(tmp_path / "t.parquet")
    assert toys.names(pq.read_table(tmp_path / "t.parquet")) == ("a", "b", "c")


def test_a_masked_value_is_not_fitted():
    x = np.ma.masked_equal([1.0, -9999, 3], -9999)
    with pytest.raises(ValueError, match="row 1"):
        LeastSquares()(toys.columns(x, [1, 2, 3]))


def test_a_null_in_an_arrow_tensor_is_missing():
    cells = pa.array([[1.0, None], [3.0, 4.0]], pa.list_(pa.float64(), 2))
    tensors = pa.ExtensionArray.from_storage(pa.fixed_shape_tensor(pa.float64(), [2]), cells)
    np.testing.assert_array_equal(toys.arrays(toys.columns(tensors))[0], [[1, np.nan], [3, 4]])


def test_each_rows_tokens_stay_together():
    (batch,) = toys.batches(toys.map(["a b", "c d"], str.split), 2)
    assert batch == [[["a", "b"], ["c", "d"]]]


def test_an_ambiguous_column_is_refused():
    with pytest.raises((KeyError, ValueError), match="'a'"):
        toys.select(toys.zip(TABLE, TABLE[["a"]]), "a")
    with pytest.raises(ValueError, match="ambiguous"):
        toys.select(TABLE.set_axis([1, 2, 3], axis=1), 1)
    assert toys.select(pd.DataFrame([[5, 6]]), 1)[0] == (6,)


@pytest.mark.parametrize("load", [toys.batches, DataLoader])
@pytest.mark.parametrize(("size", "workers"), [(1, 0), (2, 0), (1, 2)])
def test_a_tuple_collator_lines_dict_rows_up(load, size, workers):
    rows = [{"x": 1, "y": 10}, {"y": 20, "x": 2}]
    batches = load(rows, size, collate_fn=Tuple(None, None), num_workers=workers)
    assert torch.cat([x for x, _ in batches]).tolist() == [1, 2]


def test_a_vocab_refuses_what_it_would_misread():
    for apply in Vocab(["the", "cat"]), lambda words: list(toys.map([(words,)], Vocab(words))):
        with pytest.raises(ValueError, match="lists of words"):
            apply(["the", "cat"])
    with pytest.raises(ValueError, match="seems to hold ids"):
        Vocab({"the": 0, "cat": 1})


def test_editing_a_cached_image_leaves_the_cache_whole():
    ds = toys.cache(toys.columns([Image.new("L", (8, 8))]))
    list(toys.batches(toys.map(ds, lambda image: image.thumbnail((2, 2)) or 0, column=0)))
    assert ds[0][0].size == (8, 8)


def test_a_row_of_an_edited_frame_is_all_old_or_all_new():
    frame = pd.DataFrame({"n": [1, 2], "x": [1.0, 2.0], "word": ["old", "old"]})
    ds = toys.concat(frame)
    frame.loc[0] = [9, 9.0, "new"]
    assert ds[0] in [(1, 1.0, "old"), (9, 9.0, "new")]


def test_buckets_measure_the_axis_that_is_padded():
    waves = toys.columns(wave=[np.ones((1, n)) for n in (100, 90, 10, 10, 10)])
    loader = toys.batches(waves, bucket="wave", max_tokens=100, collate_fn={"wave": Pad(axis=-1)})
    assert sorted(batch["wave"].numel() for batch in loader) == [30, 90, 100]
    with pytest.raises((TypeError, ValueError), match=r"dict|mapping"):
        toys.batches(toys.columns(x=[{"ids": [1, 2, 3]}]), bucket="x", max_tokens=9)
