"""The types of column that pandas, polars and pyarrow have."""

import datetime as dt
import pickle
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from torch.utils.data import DataLoader

import toys
from tests.support import DATA, assert_identical, needs_data, plain, told

BIG = 2**53 + 1
DAY = dt.datetime(2020, 1, 2, 3)
UTC = DAY.replace(tzinfo=dt.UTC)
NAN = float("nan")

# Values, their Arrow type, and the dtype or container of a batch of them.
COLUMNS = {
    "int8": ([1, 2, 3], pa.int8(), torch.int8),
    "uint64": ([1, 2**64 - 1, 3], pa.uint64(), torch.uint64),
    "float32": ([0.5, 1.0, 2.0], pa.float32(), torch.float32),
    "bool": ([True, False, True], pa.bool_(), torch.bool),
    "missing int": ([BIG, None, 3], pa.int64(), list),
    "missing bool": ([True, None, False], pa.bool_(), list),
    "string": (["a", "", "é\0"], pa.string(), tuple),
    "missing string": ([None, "b", ""], pa.string(), tuple),
    "bytes": ([b"\xff", b"", b"c"], pa.binary(), tuple),
    "category": (["b", "a", "b"], pa.dictionary(pa.int8(), pa.string()), tuple),
    "missing category": ([None, "a", "b"], pa.dictionary(pa.int8(), pa.string()), tuple),
    "time": ([DAY, None, DAY], pa.timestamp("us"), list),
    "zoned time": ([UTC, None, UTC], pa.timestamp("us", "UTC"), list),
    "date": ([DAY.date(), DAY.date(), None], pa.date32(), list),
    "duration": ([dt.timedelta(1), None, dt.timedelta(2)], pa.duration("us"), list),
    "decimal": ([Decimal("1.5"), None, Decimal("2.0")], pa.decimal128(5, 1), list),
    "null": ([None, None, None], pa.null(), list),
    "vectors": ([[1, 2], [3, 4], [5, 6]], pa.list_(pa.int16(), 2), torch.int16),
    "matrices": ([[[1], [2]]] * 3, pa.list_(pa.list_(pa.int32())), torch.int32),
    "missing list": ([[1, 2], None, []], pa.list_(pa.int32()), list),
    "missing item": ([[BIG, None], [1, 2], [3, 4]], pa.list_(pa.int64()), list),
    "words": ([["a", "b"], ["c", "d"], []], pa.list_(pa.string()), list),
    "struct": ([{"p": 1}, {"p": 2}, {"p": 3}], pa.struct({"p": pa.int8()}), dict),
    "missing struct": ([{"p": 1}, None, {"p": 3}], pa.struct({"p": pa.int8()}), list),
}


def in_pieces(table):
    return pa.concat_tables([table[:1], table[1:]])


FRAMES = {
    "arrow": lambda table: table,
    "arrow slice": lambda table: pa.concat_tables([table[1:], table]).combine_chunks()[2:],
    "arrow chunks": in_pieces,
    "polars": lambda table: pl.from_arrow(in_pieces(table), rechunk=False),
    "pandas": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
}


def check_column(frame, values, kind):
    ds = pickle.loads(pickle.dumps(toys.select(frame, 0)))
    assert plain([cell for (cell,) in ds]) == values
    assert len(toys.arrays(ds[:0])[0]) == 0
    for rows in ([0], [1], [2], [2, 1, 0]):
        ((batch,),) = toys.batches(ds, batch_sampler=[rows])
        assert getattr(batch, "dtype", type(batch)) == kind
        assert kind is dict or plain(batch) == [values[i] for i in rows]


@pytest.mark.parametrize("library", FRAMES)
@pytest.mark.parametrize("name", COLUMNS)
def test_arrow_types(library, name):
    values, arrow_type, kind = COLUMNS[name]
    frame = FRAMES[library](pa.table({"c": pa.array(values, arrow_type)}))
    check_column(frame, values, kind)
    assert toys.names(frame[:0]) == ("c",)


@pytest.mark.parametrize(
    ("values", "dtype", "kind"),
    [
        ([BIG, None, 3], "Int64", list),
        ([1, 2, 3], "UInt8", torch.uint8),
        ([True, None, False], "boolean", list),
        ([BIG, None, 3], object, list),
        ([1, 2, 3], object, torch.int64),
        ([BIG, 0.5, 3], object, list),
        ([2**70, 1, 3], object, list),
        (["a", 1, None], object, list),
        ([None, None, None], object, list),
        (["a", None, "c"], object, tuple),
        (["a", None, "c"], "str", tuple),
        (["a", None, "c"], "string[python]", tuple),
        (["b", None, "a"], "category", tuple),
        ([BIG, 2, BIG], "category", torch.int64),
        ([BIG, None, 2], pd.CategoricalDtype([2, BIG]), list),
        ([True, None, False], "category", list),
        ([DAY, None, DAY], "datetime64[us]", list),
        ([UTC, None, UTC], "datetime64[ns, UTC]", list),
        ([UTC, None, UTC], "category", list),
        ([DAY.date(), None, DAY.date()], object, list),
        ([pd.Period("2020-01"), None, pd.Period("2020-02")], "period[M]", list),
        ([0, 0, 3], pd.SparseDtype("int32", 0), torch.int32),
        ([[1, 2], [3, 4], [5, 6]], object, torch.int64),
        ([[1, 2], None, [5]], object, list),
        ([["a"], ["b"], ["c", "d"]], object, list),
    ],
)
def test_pandas_types(values, dtype, kind):
    check_column(pd.DataFrame({"c": pd.Series(values, dtype=dtype)}), values, kind)


@pytest.mark.parametrize(
    ("values", "dtype", "kind"),
    [
        ([2**100, None, 1], pl.Int128, list),
        ([range(1), None, range(2)], pl.Object, list),
        (["b", None, "a"], pl.Enum(["a", "b"]), tuple),
        ([dt.time(1), None, dt.time(2)], pl.Time, list),
    ],
)
def test_polars_types(values, dtype, kind):
    check_column(pl.DataFrame({"c": pl.Series(values, dtype=dtype)}), values, kind)


def test_rarer_arrow_types():
    pairs = [[["k", 1]], [], None]
    check_column(
        pa.table({"c": pa.array([{"k": 1}, {}, None], pa.map_("string", "int8"))}), pairs, list
    )
    cube = np.arange(12, dtype=np.int8).reshape(3, 2, 2)
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(cube)
    check_column(pa.table({"c": tensors}), cube.tolist(), torch.int8)
    check_column(
        pa.table({"c": pa.array([BIG, None, BIG]).dictionary_encode()}), [BIG, None, BIG], list
    )
    own_labels = pa.chunked_array(
        [pa.array(part).dictionary_encode() for part in (["a", "b"], ["c"])]
    )
    check_column(pa.table({"c": own_labels}), ["a", "b", "c"], tuple)


@pytest.mark.parametrize(
    "series",
    [
        pd.Series([0.5, None], dtype="Float32"),
        pl.Series([0.5, None], dtype=pl.Float32),
        pa.array([0.5, None], pa.float32()),
    ],
)
def test_a_missing_float_is_nan(series):
    assert_identical([torch.tensor([0.5]), torch.tensor([NAN])], list(toys.batches(series)))


@pytest.mark.parametrize("library", [*FRAMES, "pandas objects"])
def test_list_columns_pad(library):
    table = pa.table({"t": pa.array([[1, 2, 3], [], [4]], pa.list_(pa.int32()))})
    frame = FRAMES.get(library, pa.Table.to_pandas)(table)
    assert toys.shape(frame) == ((None,),)
    assert toys.lengths(frame, "t").tolist() == [3, 0, 1]
    ((batch,),) = toys.batches(frame, 3, collate_fn={"t": toys.collate.Pad()})
    assert_identical(batch, torch.tensor([[1, 2, 3], [0, 0, 0], [4, 0, 0]], dtype=torch.int32))
    with pytest.raises(ValueError, match=r"column 0.*row 0 has shape \(3,\) but row 1"):
        list(toys.batches(frame, 3))


def test_a_null_in_one_part_of_a_concat_decides_for_all():
    ds = toys.concat(pl.DataFrame({"n": [1]}), pl.DataFrame({"n": [BIG, None]}))
    assert [batch for (batch,) in toys.batches(ds)] == [[1], [BIG], [None]]


def test_a_series_is_read_by_position_and_has_its_name():
    series = pd.Series([10, 20, 30], index=[2, 0, 1], name="y")
    assert toys.subset(series, [0])[0] == 10
    assert toys.names(series) == ("y",)
    assert toys.names(toys.zip(pd.DataFrame({"x": [1, 2, 3]}), series)) == ("x", "y")
    assert list(toys.concat(series, np.array([40]), series.rename("z")[:1])) == [10, 20, 30, 40, 10]
    assert next(iter(toys.batches(series, 3, collate_fn={"y": list}))) == [10, 20, 30]
    assert toys.names(pl.Series([1])) == toys.names(pd.Series([1])) == (None,)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_frames(make):
    frame = make({"id": [BIG], "hints": [0.5]})
    assert toys.subset(frame, [0])[0] == (BIG, 0.5)
    assert not toys.subset(frame, [0]).hints
    assert plain(list(toys.concat(frame, make({"hints": [1.5], "id": [2]})))) == [
        [BIG, 0.5],
        [2, 1.5],
    ]
    with pytest.raises(ValueError, match="differ in"):
        toys.concat(frame, make({"id": [2], "other": [1.5]}))


def test_odd_headers():
    frame = pd.DataFrame([[1, 2, 3]], columns=[1, 0, 1])
    assert toys.names(frame) == (1, 0, 1)
    assert toys.select(frame, -3, -1)[0] == (1, 3)
    assert list(toys.subset(frame[[]], [0])) == [()]
    pairs = pd.MultiIndex.from_tuples([("a", 1)], names=["k", "n"])
    assert toys.select(pairs, "n", "k")[0] == (1, "a")


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_frame_of_numbers_is_one_column_of_vectors(make):
    frame = make({"a": [1, 2], "b": [0.5, 1.5]})
    assert toys.shape(toys.columns(frame, [0, 1])) == ((2,), ())
    assert_identical(toys.arrays(toys.columns(frame))[0], np.array([[1, 0.5], [2, 1.5]]))
    assert_identical(toys.columns(toys.subset(frame, [1]))[0][0], np.array([2, 1.5]))
    assert toys.columns(make({"a": [BIG], "b": [0.5]}))[0] == ((BIG, 0.5),)


@pytest.mark.parametrize("make", [lambda d: pd.DataFrame(d, dtype=object), pl.DataFrame, pa.table])
def test_in_a_column_of_vectors_a_missing_integer_is_nan(make):
    ((batch,),) = toys.batches(toys.columns(make({"a": [1, 2], "b": [None, 2**24 + 1]})), 2)
    assert_identical(batch, torch.tensor([[1, NAN], [2, 2**24 + 1]], dtype=torch.float64))
    assert list(toys.columns(make({"a": [BIG, None]}))) == [((BIG,),), ((None,),)]


def test_errors_name_the_row_and_the_column():
    ds = toys.map(pl.DataFrame({"a": [1, 2], "n": [1, None]}), int, column="n")
    with pytest.raises(TypeError) as error:
        list(toys.batches(ds, 2))
    assert "row 1" in told(error.value) and "'n'" in told(error.value)


def test_no_library_is_imported_or_needed():
    code = """if True:
        import sys
        sys.modules["pyarrow"] = None
        import toys
        toys.shape([1]), toys.shape({"a": [1]})
        assert not {"pandas", "polars", "h5py", "datasets", "scipy"} & set(sys.modules)
        import polars, pandas
        table = {"s": ["a", None], "t": [[1], [2, 3]], "n": [1, 2]}
        for frame in polars.DataFrame(table), pandas.DataFrame(table):
            s, t, n = toys.subset(frame, [1])[0]
            assert (s, t.tolist(), n) == (None, [2, 3], 2)
    """
    subprocess.run([sys.executable, "-c", code], check=True)


@needs_data
def test_raw_penguins_keep_features_and_target_together():
    raw = pd.read_csv(DATA / "penguins" / "penguins_raw.csv", parse_dates=["Date Egg"])
    features, target = ["Culmen Length (mm)", "Flipper Length (mm)"], "Body Mass (g)"
    frame = raw.dropna(subset=[*features, target]).sample(frac=1, random_state=0)
    expected = frame[[*features, target]].to_numpy()
    assert len(frame) == 342
    for ds in (
        toys.columns(frame[features], frame[target]),
        toys.flatten(toys.zip(frame[features], frame[target])),
        toys.flatten(toys.select(frame, *features, target)),
    ):
        rows = torch.cat([torch.column_stack(batch) for batch in toys.batches(ds, 50)])
        assert_identical(rows.numpy(), expected)
    (batch,) = toys.batches(frame, 342)
    by_name = dict(zip(toys.names(frame), batch, strict=True))
    assert by_name["Date Egg"] == frame["Date Egg"].tolist()
    assert by_name["Sex"].count(None) == frame["Sex"].isna().sum() > 0
    clean = toys.select(frame, "Species", *features)
    assert_identical(list(DataLoader(clean, 50)), list(toys.batches(clean, 50)))


def int8_categories(words):
    return pa.DictionaryArray.from_arrays(pa.array(range(100), pa.int8()), words)


@pytest.mark.parametrize(
    "column",
    [
        pa.RunEndEncodedArray.from_arrays([2, 3], [7, 8]),
        pa.array([["a"], ["b", "c"]], pa.list_(pa.string_view())),
        pa.ExtensionArray.from_storage(
            pa.fixed_shape_tensor(pa.bool_(), [2]),
            pa.array([[True, False]], pa.list_(pa.bool_(), 2)),
        ),
        pa.chunked_array([int8_categories([f"{k}{i}" for i in range(100)]) for k in "ab"]),
    ],
    ids=lambda column: str(column.type),
)
def test_rare_arrow_types_give_their_values(column):
    assert plain([cell for (cell,) in toys.columns(column)]) == column.to_pylist()
