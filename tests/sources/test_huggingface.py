"""Hugging Face datasets give their own rows, and a stock loader's batches."""

import datetime as dt
import io
import pickle

import datasets
import numpy as np
import PIL.Image
import pyarrow as pa
import pytest
import torch
from datasets import Array2D, ClassLabel, Features, List, Value
from torch.utils.data import ConcatDataset, DataLoader, Subset

import toys
from tests.support import assert_identical, leaves, plain, told

N = 10
COLUMNS = {
    "int": (list(range(N)), Value("int32")),
    "big": ([2**53 + i for i in range(N)], Value("uint64")),
    "float": ([i / 3 for i in range(N)], Value("float32")),
    "double": ([i / 3 for i in range(N)], Value("float64")),
    "flag": ([i % 3 == 0 for i in range(N)], Value("bool")),
    "label": ([i % 2 for i in range(N)], ClassLabel(names=["no", "yes"])),
    "text": (["é" * i for i in range(N)], Value("string")),
    "large": (["x" * i for i in range(N)], Value("large_string")),
    "bytes": ([bytes([i + 1]) for i in range(N)], Value("binary")),
    "list": ([[i, -i] for i in range(N)], List(Value("int16"))),
    "fixed": ([[i / 3, 1] for i in range(N)], List(Value("float32"), 2)),
    "words": ([["a", f"{i}"] for i in range(N)], List(Value("string"))),
    "struct": ([{"p": i} for i in range(N)], {"p": Value("int8")}),
    "matrix": ([[[i], [1]] for i in range(N)], Array2D((2, 1), "int32")),
}


def build(*without):
    kept = {name: column for name, column in COLUMNS.items() if name not in without}
    features = Features({name: feature for name, (_, feature) in kept.items()})
    whole = datasets.Dataset.from_dict({name: rows for name, (rows, _) in kept.items()}, features)
    return datasets.concatenate_datasets([whole.select(range(4, N)), whole.select(range(4))])


def shuffled_batches(load, ds):
    return list(load(ds, 4, shuffle=True, generator=torch.Generator().manual_seed(0)))


@pytest.mark.parametrize("style", [None, "numpy", "torch"])
@pytest.mark.parametrize(
    "arrange",
    [
        lambda ds: ds,
        lambda ds: ds.shuffle(seed=0).select([5, 0, 5, 2, 9]),
        lambda ds: ds.with_format(ds.format["type"], ["text", "int"]),
        lambda ds: ds.with_format(ds.format["type"], ["list", "float"], output_all_columns=True),
    ],
)
def test_same_as_stock(style, arrange):
    ds = arrange(build(*["words"] * (style == "numpy")).with_format(style))
    assert_identical(shuffled_batches(DataLoader, ds), shuffled_batches(toys.batches, ds))
    expected = ds.__getitems__(list(range(len(ds))))
    assert_identical(expected, list(toys.subset(ds, slice(None))))
    assert toys.names(ds) == tuple(ds[0])


def test_other_formats_are_left_to_the_dataset():
    negated = build().with_transform(lambda batch: {"int": [-i for i in batch["int"]]})
    halves = build().with_format("torch", ["float"], dtype=torch.float16)
    for ds in (negated, halves):
        assert_identical(shuffled_batches(DataLoader, ds), shuffled_batches(toys.batches, ds))
    assert toys.columns(negated["int"])[0] == (-4,)


def test_a_view_outlives_set_format():
    ds = build()
    view = toys.select(ds, "struct", "int")
    ds.set_format("torch", ["float"])
    assert view[0] == {"struct": {"p": 4}, "int": 4}


@pytest.mark.parametrize("style", [None, "numpy", "torch"])
def test_missing_values(style):
    ds = datasets.Dataset.from_dict({"n": [2**53 + 1, None], "s": ["a", None]}).with_format(style)
    assert list(toys.batches(ds)) == [{"n": [2**53 + 1], "s": ["a"]}, {"n": [None], "s": [None]}]


@pytest.mark.parametrize("style", [None, "numpy", "torch"])
def test_token_lists_pad(style):
    ds = datasets.Dataset.from_dict({"ids": [[1, 2, 3], [], [4]]}).with_format(style)
    assert toys.shape(ds) == ((None,),)
    (batch,) = toys.batches(ds, 3, collate_fn={"ids": toys.collate.Pad()})
    assert_identical(batch["ids"], torch.tensor([[1, 2, 3], [0, 0, 0], [4, 0, 0]]))
    assert plain(toys.columns(ds["ids"])[0]) == [[1, 2, 3]]


def test_dates_batch_as_a_list():
    days = [dt.date(2020, 1, 1), dt.date(2021, 2, 3)]
    assert list(toys.batches(datasets.Dataset.from_dict({"day": days}), 2)) == [{"day": days}]


def test_a_dataset_on_disk_pickles_without_its_content(tmp_path):
    rows = {"n": np.arange(50_000), "s": ["word"] * 50_000, "w": [["a"]] * 50_000}
    datasets.Dataset.from_dict(rows).save_to_disk(tmp_path)
    view = toys.subset(datasets.load_from_disk(tmp_path), [49_999])
    assert view[0] == {"n": 49_999, "s": "word", "w": ["a"]}
    assert len(pickle.dumps(view)) < 10_000
    assert pickle.loads(pickle.dumps(view))[0] == view[0]


def test_only_the_images_that_are_read_are_decoded():
    png = io.BytesIO()
    PIL.Image.new("RGB", (3, 2)).save(png, "png")
    photos = [{"bytes": png.getvalue()}, {"bytes": b"broken"}]
    ds = datasets.Dataset.from_dict({"photo": photos, "caption": ["a", "b"]})
    ds = ds.cast_column("photo", datasets.Image())
    assert list(toys.batches(toys.select(ds, "caption"), 2)) == [{"caption": ["a", "b"]}]
    assert next(iter(toys.batches(ds)))["photo"].shape == (1, 2, 3, 3)
    with pytest.raises(PIL.UnidentifiedImageError) as error:
        list(toys.batches(ds, 2))
    assert "row 1" in told(error.value) and "column 0 ('photo')" in told(error.value)


def test_empty_datasets_and_dicts_of_splits():
    empty = build().select([])
    assert list(toys.batches(empty)) == [] and toys.names(empty) == tuple(COLUMNS)
    with pytest.raises(TypeError, match=r"one of its splits, \['train'\]"):
        toys.batches(datasets.DatasetDict(train=build()))


@pytest.mark.parametrize("style", [None, "numpy", "torch"])
def test_a_concat_dataset_has_the_dtypes_of_single_rows(style):
    columns = {"small": np.array([200, 1], "u1"), "time": [1700000001.0, 0.1], "ids": [[1], [2]]}
    ds = datasets.Dataset.from_dict(columns).with_format(style)
    both = ConcatDataset([ds, Subset(ds, [1, 0])])
    assert_identical(list(toys.batches(both, 3)), list(DataLoader(both, 3)))


@pytest.mark.parametrize("keep", [toys.hint, toys.cache, toys.shuffle])
@pytest.mark.parametrize("other", [toys.columns, lambda **c: pa.table(c)])
def test_lists_beside_arrays_are_never_transposed(keep, other):
    lists = keep(datasets.Dataset.from_dict({"x": [[1, 2], [1, 2]], "y": [0, 1]}))
    arrays = other(x=[[5.5, 6], [5.5, 6]], y=[2, 3])
    for ds in toys.concat(lists, arrays)["x"], toys.concat(lists["x"], toys.hint(arrays)["x"]):
        batches = [each for batch in ds[[0, 1, 0, 2, 2, 0]].batches(2) for each in leaves(batch)]
        assert plain(batches) == [[[1, 2], [1, 2]], [[1, 2], [5.5, 6]], [[5.5, 6], [1, 2]]]
        assert {batch.dtype for batch in batches} == {torch.float64}
    assert toys.concat(lists, lists.select("y", "x"))[3]["x"] == [1, 2]
