import io
import os
import pickle
from datetime import date

import numpy as np
import pandas as pd
import PIL.Image
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import toys
from tests.support import plain, told
from toys.collate import Pad
from toys.sources import parquet as module


def write(path, rows=2, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, row_group_size=rows)
    return path


def test_files_folders_globs_and_lists_line_up_by_name(tmp_path):
    a = write(tmp_path / "a.parquet", x=np.int32([1, 2, 3]), y=["a", "b", "c"])
    b = write(tmp_path / "in/b.PARQUET", y=["d"], x=[2**40])
    write(tmp_path / "_temporary/c.parquet", z=[0])
    (tmp_path / "_SUCCESS").touch()
    expected = [{"x": x, "y": y} for x, y in zip([1, 2, 3, 2**40], "abcd", strict=True)]
    for paths in tmp_path, [a, b], [a, f"{tmp_path}/in/*"]:
        ds = toys.parquet(paths)
        assert list(ds) == list(pickle.loads(pickle.dumps(ds))) == expected
        assert ds[0]["x"].dtype == np.int64


@pytest.mark.parametrize("workers", [0, 2])
def test_every_kind_of_column_from_every_writer(tmp_path, workers):
    table = pa.table(
        {
            "n": [1, 2, 3, None, 5],
            "f": [0.5, 1.5, 2.5, 3.5, 4.5],
            "kind": pa.array(list("ababc")).dictionary_encode(),
            "ids": [[1, 2], [3, 4], [], [5], [6, 7, 8]],
            "box": [{"w": k, "h": -k} for k in range(5)],
            "day": [date(2026, 1, k + 1) for k in range(5)],
        }
    )
    pq.write_table(table, tmp_path / "0.parquet", row_group_size=2)
    pl.from_arrow(table).write_parquet(tmp_path / "1.parquet", row_group_size=3)
    ds = toys.parquet(tmp_path)
    assert plain(list(ds)) == table.to_pylist() * 2
    batches = list(toys.batches(ds, 3, collate_fn={"ids": Pad()}, num_workers=workers))
    assert batches[0]["n"] == [1, 2, 3] and batches[1]["n"] == [None, 5, 1]
    assert batches[1]["ids"].tolist() == [[5, 0, 0], [6, 7, 8], [1, 2, 0]]
    assert batches[1]["box"]["h"].tolist() == [-3, -4, 0]


def test_partitions_are_columns_and_the_index_is_none(tmp_path):
    frame = pd.DataFrame({"year": [2025, 2026], "city": ["a b", "c"], "x": [1, 2]}, index=[7, 3])
    frame.to_parquet(tmp_path, partition_cols=["year", "city"])
    assert list(toys.parquet(tmp_path)) == frame.to_dict("records")


def test_only_what_is_asked_for_is_read(tmp_path, monkeypatch):
    write(tmp_path / "a.parquet", x=range(10), y=range(10), z=range(10))
    asked, load = [], module.RowGroups.load
    monkeypatch.setattr(module.RowGroups, "load", lambda s, *a: asked.append(a) or load(s, *a))
    ds = toys.parquet(tmp_path)
    assert (len(ds), toys.shape(ds), asked) == (10, ((), (), ()), [])
    assert plain(list(toys.batches(toys.select(ds, "y")[[9, 2, 3]], 3))) == [{"y": [9, 2, 3]}]
    assert sorted(asked) == [(1, "y"), (4, "y")]


def test_files_that_do_not_go_together_are_named(tmp_path):
    write(tmp_path / "a.parquet", x=[1], y=[1], z=[1])
    write(tmp_path / "b.parquet", x=["one"], z=[2])
    with pytest.raises(TypeError, match=r"'x' holds int64 in .*a.parquet, and string in .*b.parq"):
        toys.parquet(tmp_path)
    with pytest.raises(ValueError, match=r"b.parquet has no column 'y'"):
        toys.parquet(tmp_path, columns=["y"])
    assert list(toys.parquet(tmp_path, columns=["z"])) == [{"z": 1}, {"z": 2}]
    (tmp_path / "b.parquet").write_bytes(b"PAR1 cut short")
    with pytest.raises(ValueError) as caught:
        toys.parquet(tmp_path)
    assert "b.parquet" in told(caught.value)
    with pytest.raises(FileNotFoundError, match="no file at"):
        toys.parquet(tmp_path / "*.pq")


def test_a_file_must_not_change(tmp_path):
    path = write(tmp_path / "a.parquet", x=range(4))
    ds = toys.parquet(path)
    os.utime(write(path, x=range(4, 8)), ns=(1, 1))
    with pytest.raises(OSError, match="has changed"):
        ds[0]


def test_a_file_that_is_opened_twice_holds_copies(tmp_path):
    paths = [write(tmp_path / f"{k}.parquet", x=range(20 * k, 20 * k + 20)) for k in range(2)]
    train, test = toys.split(toys.concat(toys.parquet(paths), toys.parquet(paths[1])), 0.5)
    assert not {row["x"] for row in train} & {row["x"] for row in test}


def test_images_are_decoded_from_bytes(tmp_path):
    PIL.Image.new("L", (8, 4), 200).save(png := io.BytesIO(), "PNG")
    cells = [png.getvalue(), b"broken"]
    structs = [{"bytes": cell, "path": "a.png"} for cell in cells]
    ds = toys.parquet(write(tmp_path / "a.parquet", plain=cells, struct=structs))
    for column in "plain", "struct":
        decoded = toys.images(ds, column=column, size=2)
        assert decoded[0][column].tolist() == [[[200] * 4] * 2] * 3
        with pytest.raises(OSError) as caught:
            list(toys.batches(decoded, 2))
        assert "row 1" in told(caught.value)


def test_zarr_and_dask_arrays_are_sources(tmp_path):
    import dask.array
    import zarr

    data = np.arange(60_000.0).reshape(-1, 3)
    stored = zarr.create_array(tmp_path / "z", data=data, chunks=(3000, 2))
    for array in stored, dask.array.from_array(data, 3000):
        rows = np.random.default_rng(0).integers(len(data), size=50)
        assert toys.shape(array) == ((), (), ())
        assert np.array_equal(next(iter(toys.batches(toys.subset(array, rows), 50))), data[rows])
        assert toys.select(array, 1)[7] == (22.0,)
        assert sum(map(len, toys.batches(array, 999, shuffle=True, num_workers=1))) == len(data)


def test_the_files_of_hive_have_no_ending(tmp_path):
    write(tmp_path / "v1.0/000000_0", x=[1])
    (tmp_path / "v1.0_$folder$").touch()
    (tmp_path / "notes.txt").touch()
    assert list(toys.parquet(tmp_path)) == [{"x": 1}]


def test_the_advice_on_gaps_and_on_images_works(tmp_path):
    PIL.Image.new("RGB", (4, 3)).save(jpeg := io.BytesIO(), "JPEG")
    ds = toys.parquet(write(tmp_path / "a.parquet", jpg=[jpeg.getvalue(), None], ids=[[1], None]))
    with pytest.raises(ValueError, match=r"toys\.filter"):
        toys.images(ds, column="jpg")[1]
    with pytest.raises(TypeError, match=r"toys\.filter"):
        ds.select("ids").pack(4)
    whole = ds.filter(bool, column="jpg").map(dict)
    with pytest.raises(TypeError, match=r"toys\.cache"):
        toys.images(whole, column="jpg")
    assert toys.images(whole.cache(), column="jpg")[0]["jpg"].shape == (3, 3, 4)
    assert len(whole.select("ids").pack(4)) == 1


def test_too_long_a_repeat_is_refused(tmp_path):
    ds = toys.parquet(write(tmp_path / "a.parquet", x=range(200)), memory=200)
    with pytest.raises(OverflowError, match="Repeat it fewer times"):
        ds.repeat(10**7).batches(4, shuffle=True)


@pytest.mark.parametrize("keys", [pd.array([1, None, 3]), ["a", None, "c"]])
def test_a_missing_partition_is_none(tmp_path, keys):
    pd.DataFrame({"i": [0, 1, 2], "k": keys}).to_parquet(tmp_path, partition_cols=["k"])
    ds = toys.parquet(tmp_path).sort("i")
    assert [plain(batch["k"]) for batch in ds.batches(1)] == [[keys[0]], [None], [keys[2]]]


@pytest.mark.parametrize("cell", [[1, 2], [1.5], {"a": 1}])
def test_a_null_list_or_struct_makes_every_batch_a_list(tmp_path, cell):
    pq.write_table(pa.table({"x": [cell, cell, None, cell]}), tmp_path / "a.pq", row_group_size=2)
    batches = [batch["x"] for batch in toys.parquet(tmp_path).batches(2)]
    assert set(map(type, batches)) == {list} and plain(batches) == [[cell, cell], [None, cell]]


def test_a_gap_that_no_footer_tells_of_is_an_error_in_its_own_batch(tmp_path):
    table = pa.table({"x": [1, 2, 3, None]})
    pq.write_table(table, tmp_path / "a.pq", write_statistics=False)
    batches = iter(toys.parquet(tmp_path).batches(2))
    assert next(batches)["x"].tolist() == [1, 2]
    with pytest.raises(ValueError, match="row 3 holds NoneType"):
        next(batches)


def test_an_integer_is_not_rounded_for_the_floats_of_another_file(tmp_path):
    pd.DataFrame({"x": [2**53 + 1]}).to_parquet(tmp_path / "0.parquet")
    pd.DataFrame({"x": [1, None]}).to_parquet(tmp_path / "1.parquet")
    with pytest.raises(ValueError, match=r"column 'x' holds double .* Int64"):
        list(toys.parquet(tmp_path))
    pd.DataFrame({"x": [1, None]}, dtype="Int64").to_parquet(tmp_path / "1.parquet")
    assert [row["x"] for row in toys.parquet(tmp_path)] == [2**53 + 1, 1, None]
