"""Each error that offers a fix, beside the calls that follow it and what they give.

Those of the estimators are in ``estimators/test_advice.py``.
"""

import csv
import datetime
import gzip
import io
import tarfile
from pathlib import Path

import dateutil.tz
import h5py
import numpy as np
import pandas as pd
import polars as pl
import pyarrow.dataset
import pytest
import scipy.sparse
import torch
from PIL import Image
from torch.utils.data import BatchSampler, DataLoader, DistributedSampler, IterableDataset
from torchvision import transforms as v1
from torchvision.transforms import v2

import toys
from tests.support import Foreign, plain, told
from toys import batches, columns
from toys.collate import List, Pack, Pad, Stack, Tokens, Tuple
from toys.samplers import ClassSampler, FixedBucketSampler, SortedBucketSampler, TokenBudgetSampler
from toys.transforms import Clip, OneHot, Standardize, Vocab

XY = columns(x=[1, 2], y=[3, 4])
FOUR = toys.zip(range(4))[:]
LISTS = [[1, 2], [3]]
SEQUENCES = columns(ids=LISTS)
LABELLED = columns(ids=LISTS, y=[0, 1])
PIECES = columns(ids=[[1] * 5, [2] * 5])
WORDS = columns(text=[["a", "b"], ["a"]])
TEXT = columns(x=[1, 2], text=["a", "b"])
UNEVEN = columns(input_ids=LISTS, attention_mask=[[1], [1]])
GRIDS = columns(x=[np.ones((1, 2), int), np.ones((2, 1), int)])
KEYED = [{"x": 1, "y": 3}, {"x": 2}]
NESTED = columns(x=[{"ids": [1, 2]}, {"ids": [3]}])
STREAM = toys.stream([XY], lambda table: table)
SERIES = columns(t=[3, 1, 2, 0], v=[30, 10, 20, 0])
DAYS = columns(day=["2 Jan 2020", "10 Jan 2020"], v=[1, 2])
GAPPED = columns(t=[2, np.nan, 1], v=[20, 0, 10])
NOISY = toys.augment(XY, abs, column="x")
ODD = columns(x=[1], thing=[object()])
FRAME = pd.DataFrame({"a": [0.0, 2.0], "b": [0.0, 4.0]})
TABLES = toys.stream([FRAME, pd.DataFrame({"c": [0.0], "a": [1.0]})], lambda frame: frame)
TWINS = pd.DataFrame([[1, 2]], columns=["a", "a"])
NUMBERED = pd.DataFrame([[1, 2]], columns=[1, 0])
PHOTOS = columns(image=[torch.ones(3, 2, 3), torch.ones(3, 4, 4)])
# As torchvision's detection datasets give them.
OBJECTS = [(k, {"id": k, "boxes": np.ones((k, 4)), "labels": np.ones(k, int)}) for k in (1, 2)]
NOON = datetime.datetime(2020, 1, 1, 12, tzinfo=dateutil.tz.tzoffset("east", 3600))
ROWS = [{"x": 1, "y": 3}, {"x": 2, "y": 4}]
BATCH = [{"x": [1, 2], "y": [3, 4]}]
PADDED = [[1, 2], [3, 0]]


class Forwards(IterableDataset):
    def __iter__(self):
        return iter([1, 2])


class Hinting(Foreign):
    def hints(self):
        return {"batch_size": 2}


class Hinted(Foreign):
    hints = property(Hinting.hints)


def stored(rows, **options):
    toys.save(rows, "rows", **options)
    return toys.load("rows")


def whole(ds, collate_fn=None):
    """The one batch of all the rows."""
    return next(iter(batches(ds, len(ds), collate_fn=collate_fn)))


def sizes(parts):
    return sorted(map(len, parts))


def lines_of(path):
    with open(path) as file:
        yield from csv.reader(file)


def text(content, name="a.txt"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(content)
    return name


def table(name="a.parquet", **values):
    pd.DataFrame(values).to_parquet(name)
    return name


def archive(*names):
    with tarfile.open("a.tar", "w") as file:
        for name in names:
            file.addfile(tarfile.TarInfo(name), io.BytesIO())
    return "a.tar"


def hdf5(data, closed=False):
    file = h5py.File(f"{np.ndim(data)}{closed}.h5", "w")
    dataset = file.create_dataset("x", data=data)
    if closed:
        file.close()
    return dataset


def picture():
    Image.new("RGB", (2, 1), "white").save(file := io.BytesIO(), "png")
    return file.getvalue()


def pictures():
    return toys.images(columns(image=[picture()], y=[0]), column="image")


def numbered(labels, classes):
    return columns(y=list(labels)).map(Vocab.labels(list(classes)), column="y")


def growing():
    """Sequences whose lengths are drawn anew at each read."""
    return columns(ids=range(8)).map(lambda _: np.ones(np.random.randint(1, 10), int), column="ids")


def resumed(loader, **options):
    """The rest of a pass that stopped after one batch, in a loader with these options."""
    next(running := iter(loader))
    later = batches(loader.dataset, 2, **options)
    later.load_state_dict(loader.state_dict())
    del running
    return later


def deep(depth, ds=range(2)):
    for _ in range(depth):
        ds = toys.map(ds, abs)
    return ds


def read(result):
    """Plain values, with all that is lazy read."""
    if isinstance(result, torch.utils.data.Dataset | DataLoader | torch.utils.data.Sampler):
        result = list(result)
    return [read(each) for each in result] if isinstance(result, list | tuple) else plain(result)


CASES = []


def case(advice, attempt, *fixes):
    """``fixes`` are, in turn, a call that follows the advice and what that must give."""
    CASES.append(pytest.param(advice, attempt, fixes[::2], fixes[1::2], id=advice))


# fmt: off
# Collating.
case("keep the shared ones with toys.select, or pass a collate_fn", lambda: whole(KEYED),
     lambda: whole(toys.select(KEYED, "x")), {"x": [1, 2]}, lambda: whole(KEYED, list), KEYED)
case("one structure, or pass a collate_fn", lambda: whole([{"x": 1}, (2,)]),
     lambda: whole([{"x": 1}, (2,)], list), [{"x": 1}, [2]])
case("Keep the other columns' collators, and pad it with collate_fn={'b': toys.collate.Pad()}",
     lambda: whole(columns(a=LISTS, b=LISTS), {"a": Pad()}),
     lambda: whole(columns(a=LISTS, b=LISTS), {"a": Pad(), "b": Pad()}), {"a": PADDED, "b": PADDED})
case("Choose another value", lambda: Pad(-1)([np.ones(2, np.uint8), np.ones(1, np.uint8)]),
     lambda: Pad(9)([np.ones(2, np.uint8), np.ones(1, np.uint8)]), [[1, 1], [1, 9]])
case("pass its eos_token_id", lambda: Tokens(None),
     lambda: whole(SEQUENCES, Tokens(9))["input_ids"], [[1, 2], [3, 9]])
case("Keep one entry", lambda: whole(XY, {"x": sum, 0: max}),
     lambda: whole(XY, {"x": sum})["x"], 3)
case("or use toys.collate.Tuple", lambda: whole(LABELLED, Pad()),
     lambda: whole(LABELLED, Tuple(Pad(), None)), [PADDED, [0, 1]])
case("Vocab numbers tokens", lambda: whole(WORDS, {"text": Pad()}),
     lambda: whole(WORDS.map(Vocab(WORDS["text"])), {"text": Pad()})["text"].shape, [2, 2],
     lambda: whole(WORDS, {"text": List()}), {"text": [["a", "b"], ["a"]]})
case("the same number of axes", lambda: Pad()([np.ones(1), np.ones((1, 1))]),
     lambda: Pad()([np.ones((1, 1)), np.ones((1, 1))]), [[[1]], [[1]]])
case("Choose a wider dtype", lambda: Stack(torch.uint8)([300]),
     lambda: Stack(torch.int16)([300]), [300])
case("floats exactly. Convert them with toys.map", lambda: whole(Foreign([2**60 + 1, 0.5])),
     lambda: whole(toys.map([2**60 + 1, 0.5], float)), [2**60, 0.5],
     lambda: whole([2**60 + 1, 0.5], List()), [2**60 + 1, 0.5])
case("64 bits. Keep the cells as they are", lambda: whole([2**70, 1]),
     lambda: whole([2**70, 1], List()), [2**70, 1])
case("one type with toys.map", lambda: whole([1, "2"]),
     lambda: whole(toys.map([1, "2"], int)), [1, 2], lambda: whole([1, "2"], List()), [1, "2"])
case("map a resize or a crop", lambda: whole(PHOTOS),
     lambda: whole(PHOTOS.map(v2.Resize((2, 2))))["image"].shape, [2, 3, 2, 2],
     lambda: whole(PHOTOS.map(v2.CenterCrop(2)))["image"].shape, [2, 3, 2, 2])
case("toys.columns(sequences), and pad it", lambda: whole(LISTS),
     lambda: whole(columns(LISTS), {0: Pad()}), [PADDED])
case("Pad(dtype=...)", lambda: Pad(0.5)(LISTS),
     lambda: Pad(0.5, dtype=torch.float32)(LISTS), [[1, 2], [3, 0.5]])
case("pass Pad(), not the class", lambda: whole(LISTS, Pad), lambda: whole(LISTS, Pad()), PADDED)
case("If it is a class, pass an instance", lambda: whole(SEQUENCES, {"ids": Pad}),
     lambda: whole(SEQUENCES, {"ids": Pad()}), {"ids": PADDED})
case("length= sets a fixed size", lambda: Pad(lengths=3),
     lambda: Pad(length=3)(LISTS), [[1, 2, 0], [3, 0, 0]])
case("one size for each of axis", lambda: Pad(length=(2, 2, 2), axis=(0, 1)),
     lambda: whole(GRIDS, Pad(length=(2, 3), axis=(0, 1))).shape, [2, 2, 3])
case("round_to=2. Give only one", lambda: Pad(length=3, round_to=2),
     lambda: Pad(round_to=2)([[1]]), [[1, 0]])
case("toys.filter, or use toys.collate.Pad(lengths=True)", lambda: whole([[1], []], Pack()),
     lambda: whole(toys.filter([[1], []], len), Pack()).data, [1],
     lambda: whole([[1], []], Pad(lengths=True)), [[[1], [0]], [1, 0]])
case("not counting the batch", lambda: Pad(axis=1)(LISTS), lambda: Pad(axis=0)(LISTS), PADDED)
case("toys.collate.Pad(axis=(0, 1))", lambda: whole(GRIDS, {"x": Pad()}),
     lambda: whole(GRIDS, {"x": Pad(axis=(0, 1))})["x"], [[[1, 1], [0, 0]], [[1, 0], [1, 0]]])
case("a mapping {column: collator} for only some", lambda: whole(LABELLED, Tuple(Pad())),
     lambda: whole(LABELLED, {"ids": Pad()}), {"ids": PADDED, "y": [0, 1]})
case("toys.columns(input_ids=...)", lambda: whole(columns(LISTS, LISTS), Tokens(0)),
     lambda: whole(columns(input_ids=LISTS), Tokens(0))["input_ids"], PADDED)
case("Map it over whole rows",
     lambda: whole(WORDS.map(lambda t: {"input_ids": [len(t)]}, column="text"), Tokens(0)),
     lambda: whole(WORDS.map(lambda r: {"input_ids": [len(r["text"])]}), Tokens(0))["input_ids"],
     [[2], [1]])
case("keep only input_ids with toys.select", lambda: whole(UNEVEN, Tokens(0)),
     lambda: whole(UNEVEN.select("input_ids"), Tokens(0))["attention_mask"], [[1, 1], [1, 0]])
case("Drop side='left'", lambda: whole(SEQUENCES.pack(3), Tokens(0, side="left")),
     lambda: whole(SEQUENCES.pack(3), Tokens(0))["input_ids"], [[1, 2, 3]])

# Columns.
case("Name them all with toys.rename", lambda: {**toys.zip(XY, [5, 6])[0]},
     lambda: {**toys.zip(XY, [5, 6]).rename({2: "z"})[0]}, {"x": 1, "y": 3, "z": 5})
case("Give a position instead", lambda: toys.select(TWINS, "a"),
     lambda: toys.select(TWINS, 1), [[2]])
case("Choose from ['x', 'y']", lambda: XY["z"], lambda: XY["y"], [3, 4])
case("toys.rename(ds, {0: 'x'})", lambda: columns([1], [2])["x"],
     lambda: toys.rename(columns([1], [2]), {0: "x"})["x"], [1],
     lambda: toys.rename(np.array([[1, 2]]), {0: "x"})["x"], [1],
     lambda: toys.rename([(1, 2)], {0: "x"})["x"], [1])
case("Count from 0, or from -1", lambda: XY.select(2), lambda: XY.select(-1), [{"y": 3}, {"y": 4}])
case("Make them strings, or count from -1", lambda: toys.select(NUMBERED, 0),
     lambda: toys.select(NUMBERED.rename(columns=str), "0"), [[2]],
     lambda: toys.select(NUMBERED, -1), [[2]])
case("Keep the shared ones with toys.select", lambda: XY + TEXT,
     lambda: (XY.select("x") + TEXT.select("x"))["x"], [1, 2, 1, 2])
case("Rename one with toys.rename, or drop it with toys.drop", lambda: toys.zip(XY, TEXT),
     lambda: toys.zip(XY, TEXT.rename({"x": "z"}))[0], {"x": 1, "y": 3, "z": 1, "text": "a"},
     lambda: toys.zip(XY, TEXT.drop("x"))[0], {"x": 1, "y": 3, "text": "a"})
case("as separate arguments", lambda: XY.select(["x", "y"]), lambda: XY.select("x", "y"), ROWS)
case("Name them all", lambda: columns([1, 2], y=[3, 4]), lambda: columns(x=[1, 2], y=[3, 4]), ROWS)
case("choose a dataset's columns with toys.select", lambda: columns(XY, "x"),
     lambda: toys.select(XY, "x"), [{"x": 1}, {"x": 2}])
case("only the entries that are columns", lambda: toys.zip({"x": [1], "title": "a"}),
     lambda: columns(x=[1]), [{"x": 1}])
case("Cut the longer ones with toys.subset", lambda: toys.zip([1, 2], [3]),
     lambda: toys.zip(toys.subset([1, 2], slice(1)), [3]), [[1, 3]])
case("ravel it", lambda: columns([1, 2], np.ones((1, 2))),
     lambda: columns([1, 2], np.ones((1, 2)).ravel()), [[1, 1], [2, 1]])
case("as a function of a row", lambda: STREAM.assign(z=[5, 6]),
     lambda: STREAM.assign(z=lambda row: row["x"] + 4).select("z"), [{"z": 5}, {"z": 6}])
case("one value per row, or a function", lambda: XY.assign(z=[5]),
     lambda: XY.assign(z=[5, 6])["z"], [5, 6])
case("such as {'old': 'new'}", lambda: XY.rename(["a", "b"]),
     lambda: XY.rename({"x": "a"})["a"], [1, 2])
case("Rename or drop the other too", lambda: XY.rename({"x": "y"}),
     lambda: XY.rename({"x": "y", "y": "x"})["y"], [1, 2],
     lambda: XY.drop("y").rename({"x": "y"})["y"], [1, 2])
case("use toys.assign", lambda: XY.map(lambda x, y: x + y, column=["x", "y"]),
     lambda: XY.assign(z=lambda row: row["x"] + row["y"])["z"], [4, 6])
case("with toys.assign, and sort by that", lambda: columns(x=[2, "1"]).sort("x"),
     lambda: columns(x=[2, "1"]).assign(n=lambda row: int(row["x"])).sort("n")["x"], ["1", 2])
case("Pass supervised=False", lambda: columns([1, 2]).flatten(),
     lambda: columns([1, 2]).flatten(supervised=False), [[[1]], [[2]]])
case("Encode it with toys.map, or drop it with toys.drop", lambda: TEXT.flatten(False),
     lambda: TEXT.map(ord, column="text").flatten(False)[0], [[1, 97]],
     lambda: TEXT.drop("text").flatten(False)[0], [[1]])
case("a column of its own, with toys.assign", lambda: NESTED.lengths("x"),
     lambda: NESTED.assign(ids=lambda row: row["x"]["ids"]).lengths("ids"), [2, 1])
case("one column with toys.columns(sequences)", lambda: toys.lengths(LISTS),
     lambda: toys.lengths(columns(LISTS)), [2, 1])

# Choosing rows.
case("Use -2 to 1", lambda: XY[2], lambda: [XY[-2], XY[1]], ROWS)
case("a mask of 1 values", lambda: XY[[True]], lambda: XY[[True, False]], ROWS[:1])
case("Fill them first", lambda: XY[pd.array([True, None])],
     lambda: XY[pd.array([True, None]).fillna(False)], ROWS[:1])
case("with False say", lambda: XY[pd.Series([True, np.nan])],
     lambda: XY[pd.Series([True, np.nan]).fillna(False)], ROWS[:1])
case("Sort it into a list", lambda: XY[{1, 0}], lambda: XY[sorted({1, 0})], ROWS)
case("Convert them, or choose columns", lambda: XY[np.zeros(1)],
     lambda: XY[np.zeros(1).astype(int)], ROWS[:1])
case("Pass a flat list", lambda: XY[[[0, 1]]], lambda: XY[[0, 1]], ROWS)
case("Pass several rows as a list", lambda: XY[0, 1], lambda: XY[[0, 1]], ROWS)
case("return one boolean for each row", lambda: XY.filter(np.any, column="x", batched=True),
     lambda: XY.filter(lambda x: x > 1, column="x", batched=True), ROWS[1:])
case("Give it weight 0", lambda: toys.mix([1], [], weights=[1, 1]),
     lambda: toys.mix([1], [], weights=[1, 0]), [1])
case("mix has no rows. Give it weight 0", lambda: toys.mix(STREAM, STREAM[:0], length=2),
     lambda: toys.mix(STREAM, STREAM[:0], weights=[1, 0], length=2), ROWS)
case("Work on slices", lambda: toys.lengths(SEQUENCES.repeat(2**32)),
     lambda: toys.lengths(SEQUENCES.repeat(2**32)[:3]), [2, 1, 2])

# Splitting, and windows.
case("fractions that add up to 1, or whole numbers", lambda: FOUR.split([80, 20]),
     lambda: sizes(FOUR.split([0.75, 0.25])), [1, 3], lambda: sizes(FOUR.split([3, 1])), [1, 3])
case("group(s) into 3 parts. Ask for fewer", lambda: FOUR.split([2, 1, 1], groups=[0, 0, 1, 1]),
     lambda: sizes(FOUR.split(0.5, groups=[0, 0, 1, 1])), [2, 2])
case("by= into 3 parts. Ask for fewer", lambda: FOUR.split([2, 1, 1], by=[1, 1, 0, 0]),
     lambda: FOUR.split(0.5, by=[1, 1, 0, 0]), [[[2], [3]], [[0], [1]]])
case("Drop stratify=", lambda: SERIES.split(0.5, by="t", stratify=[0, 0, 1, 1]),
     lambda: sorted(SERIES.split(0.5, by="t")[0]["t"]), [0, 1])
case("as with pandas.to_datetime", lambda: DAYS.split(0.5, by="day"),
     lambda: DAYS.split(0.5, by=pd.to_datetime(DAYS["day"]))[0]["v"], [1])
case("missing in row 1. Drop such rows with toys.filter", lambda: GAPPED.split(0.5, by="t"),
     lambda: GAPPED.filter(np.isfinite, column="t").split(0.5, by="t")[0]["v"], [10])
case("with toys.sort, and then make the windows",
     lambda: SERIES.windows(2, step=2).split(0.5, by="t"),
     lambda: SERIES.sort("t").windows(2, step=2).split(0.5, by="t")[0]["v"], [[0, 10]])
case("Split first and apply pack to each part", lambda: PIECES.pack(3, cut=True).split(0.5),
     lambda: [len(part.pack(3, cut=True)) for part in PIECES.split(0.5)], [2, 2])
case("Split first, with by= or shuffle=False,", lambda: SERIES.windows(2).split(0.5),
     lambda: [part.windows(2)["t"] for part in SERIES.split(0.5, shuffle=False)],
     [[[3, 1]], [[2, 0]]],
     lambda: [part.windows(2)["t"] for part in SERIES.sort("t").split(0.5, by="t")],
     [[[0, 1]], [[2, 3]]])
case("To choose the rows yourself, use toys.subset", lambda: SERIES.shuffle().windows(2),
     lambda: sorted(read(SERIES.windows(2, step=2).shuffle()["t"])), [[2, 0], [3, 1]],
     lambda: SERIES.subset([3, 1]).windows(2)["t"], [[0, 1]])
case("Put the values last with toys.select",
     lambda: columns(v=[1, 2], g=[0, 0]).windows(1, ahead=1, groups="g"),
     lambda: columns(v=[1, 2], g=[0, 0]).select("g", "v").windows(1, ahead=1, groups="g")["future"],
     [[2]])
case("Make that part larger, or the windows shorter",
     lambda: toys.windows(range(6), 3).split([3, 1], shuffle=False),
     lambda: toys.windows(range(6), 2).split([3, 2], shuffle=False)[1][-1], [[4, 5]])

# Functions.
case("In its place, use v2.ToDtype(torch.float32, scale=True)",
     lambda: pictures().map(v1.ToTensor(), column="image"),
     lambda: pictures().map(v2.ToDtype(torch.float32, scale=True))["image"][0].max(), 1.0)
case("For the image alone, pass column=", lambda: pictures().map(v1.Resize((2, 2))),
     lambda: pictures().map(v1.Resize((2, 2)), column="image")["image"][0].shape, [3, 2, 2])
case("Number them with one Vocab.labels", lambda: numbered("ab", "ab") + numbered("bc", "bc"),
     lambda: (numbered("ab", "abc") + numbered("bc", "abc"))["y"], [0, 1, 1, 2])
case("give one the other's numbers with toys.map",
     lambda: numbered("ab", "ab") + numbered("bc", "bc"),
     lambda: (numbered("ab", "ab") + numbered("bc", "bc").map(lambda y: y + 1, column="y"))["y"],
     [0, 1, 1, 2])
case("Pass batched=True too", lambda: XY.map(abs, column="x", batch_size=2),
     lambda: XY.map(abs, column="x", batched=True, batch_size=2), ROWS)
case("To change the number of rows, use toys.flat_map",
     lambda: whole(toys.map([1, 2], lambda xs: [*xs, *xs], batched=True)),
     lambda: toys.flat_map([1, 2], lambda x: [x, x]), [1, 1, 2, 2])
case("Yield them, or return a list", lambda: toys.flat_map(["a b"], str.upper),
     lambda: toys.flat_map(["a b"], lambda line: [line.upper()]), ["A B"])
case("Pass seed= to toys.batches", lambda: STREAM.flat_map(lambda row: [row], seed=0),
     lambda: batches(STREAM.flat_map(lambda row: [row]), 2, seed=0), BATCH)
case("Pass column=", lambda: LABELLED.map(Clip(1)),
     lambda: LABELLED.map(Clip(1), column="ids")["ids"], [[1], [3]])
case("with column= in toys.map, or with toys.select", lambda: toys.map(ROWS, OneHot(3)),
     lambda: toys.map(ROWS, OneHot(3), column="x")[0]["x"], [0, 1, 0],
     lambda: toys.select(ROWS, "x").map(OneHot(3))[0]["x"], [0, 1, 0])
case("Choose another column", lambda: LABELLED.map(Clip(1), column="y"),
     lambda: LABELLED.map(Clip(1), column="ids")["ids"], [[1], [3]])
case("one order of columns", lambda: columns(FRAME[["b", "a"]]).map(Standardize(columns(FRAME))),
     lambda: columns(FRAME).map(Standardize(columns(FRAME))), [[[-1, -1]], [[1, 1]]])
case("make those values NaN with toys.map", lambda: Standardize([0, 2, np.inf]),
     lambda: Standardize(toys.map([0, 2, np.inf], lambda x: x if x < np.inf else np.nan))(2), 1)
case("Give the parts one dtype with toys.map",
     lambda: whole(columns(x=[0.5]) + columns(x=[2**60 + 1])),
     lambda: whole(columns(x=[0.5]) + columns(x=[2**60 + 1]).map(float, column="x"))["x"],
     [0.5, 2**60])
case("evaluate the dataset so far with toys.cache", lambda: deep(200),
     lambda: deep(100, deep(100).cache()), [0, 1])
case("toys.augment on the result. To freeze one draw, pass seed=", lambda: NOISY.cache(),
     lambda: XY.cache().augment(abs, column="x"), ROWS, lambda: NOISY.cache(seed=0), ROWS)

# Packing.
case("Join them into one with toys.map, or drop one with toys.drop", lambda: UNEVEN.pack(9),
     lambda: UNEVEN.map(lambda row: {"ids": np.r_[*row.values()]}).pack(9)[0]["ids"],
     [1, 2, 1, 3, 1],
     lambda: UNEVEN.drop("attention_mask").pack(9)[0]["input_ids"], [1, 2, 3])
case("Drop it with toys.drop", lambda: SEQUENCES.pack(2).pack(3),
     lambda: SEQUENCES.pack(2).drop("position_ids").pack(3)["ids"], [[1, 2, 3]])
case("keep only the sequences with toys.select", lambda: LABELLED.pack(3),
     lambda: LABELLED.select("ids").pack(3)["ids"], [[1, 2, 3]])
case("holds int. If each row is one sequence", lambda: toys.pack(LISTS, 3),
     lambda: toys.pack(columns(LISTS), 3)[0][0], [1, 2, 3])
case("freeze them first with toys.cache(ds, seed=0)", lambda: whole(growing().pack(99), Pad()),
     lambda: len(whole(growing().cache(seed=0).pack(99), {"ids": Pad()})["ids"]), 1)

# Loaders.
case("Use a batch_size instead", lambda: batches(growing(), bucket="ids", max_tokens=99),
     lambda: sizes(batches(growing(), 8, bucket="ids", collate_fn=Pad())), [8])
case("depends on a seed=", lambda: len(batches(XY, sampler=[0], bucket=[1, 1], max_tokens=2)),
     lambda: len(batches(XY, sampler=[0], bucket=[1, 1], max_tokens=2, seed=0)), 1)
case("Pass collate_fn= yourself", lambda: batches(XY.hint(collate_fn=len).select("x"), 2),
     lambda: batches(XY.hint(collate_fn=len).select("x"), 2, collate_fn=None), [{"x": [1, 2]}])
case("the generator that toys.augment passes as a second argument",
     lambda: batches(XY.map(lambda row: np.random.rand()), threads=2, seed=0),
     lambda: sizes(batches(XY.augment(lambda row, rng: rng.random()), threads=2, seed=0)), [1, 1])
case("Build the loader as it was",
     lambda: resumed(batches(range(4), 2, seed=0), seed=0, shuffle=True),
     lambda: resumed(batches(range(4), 2, seed=0), seed=0), [[2, 3]])
case("Did you mean 'shuffle'", lambda: batches(XY, shufle=False),
     lambda: batches(XY, 2, shuffle=False), BATCH)
case("Make it a property", lambda: batches(Hinting([1, 2])),
     lambda: batches(Hinted([1, 2])), [[1, 2]])
case("Pass bucket= yourself", lambda: batches(LABELLED.hint(bucket="ids").drop("ids")),
     lambda: batches(LABELLED.hint(bucket="ids").drop("ids"), 2, bucket=None), [{"y": [0, 1]}])
case("Pass weights= yourself", lambda: batches(XY.hint(weights="y").drop("y")),
     lambda: batches(XY.hint(weights="y").drop("y"), 2, weights=[0, 1]), [{"x": [2, 2]}])
case("Pass it as batch_sampler=", lambda: batches(XY, sampler=SortedBucketSampler([2, 1], 2)),
     lambda: batches(XY, batch_sampler=SortedBucketSampler([2, 1], 2)), BATCH)
case("labels of 3 rows, but this dataset has 2. Build it after splitting",
     lambda: batches(XY, batch_sampler=ClassSampler([0, 1, 1], 1)),
     lambda: sorted(read(batches(XY, batch_sampler=ClassSampler(XY["y"], 1)))[0]["x"]), [1, 2])
case("or let batches(bucket=column) build it",
     lambda: batches(SEQUENCES, batch_sampler=SortedBucketSampler([1, 2, 3], 2)),
     lambda: batches(SEQUENCES, 2, bucket="ids", collate_fn=Pad()), [PADDED])
case("Give a batch_size, or pass collate_fn=None", lambda: batches(XY, None, collate_fn={"x": sum}),
     lambda: batches(XY, 2, collate_fn={"x": sum}), [{"x": 3, "y": [3, 4]}],
     lambda: batches(XY, None, collate_fn=None), ROWS)
case("Convert them, or name the column", lambda: batches(XY, 2, bucket=[2.0, 1.0]),
     lambda: batches(XY, 2, bucket=np.array([2.0, 1.0]).astype(int)), BATCH)
case("larger batch size or fewer ranks, or pass drop_last=True",
     lambda: batches(range(3), 1, shard=(0, 2)),
     lambda: len(read(batches(range(3), 2, shard=(0, 2)))), 1,
     lambda: batches(range(3), 1, shard=(0, 2), drop_last=True), [[0]])
case("Drop it, or shard=",
     lambda: batches(XY, batch_sampler=BatchSampler(DistributedSampler(XY, 2, 0), 1, False),
                     shard=(0, 2)),
     lambda: batches(XY, shard=(0, 2)), [{"x": [1], "y": [3]}])
case("Drop generator=", lambda: batches(XY, 2, seed=0, generator=torch.Generator()),
     lambda: batches(XY, 2, seed=0), BATCH)
case("Drop in_order=False", lambda: batches(XY, 2, seed=0, in_order=False),
     lambda: batches(XY, 2, seed=0), BATCH)
case("max_tokens needs bucket=column", lambda: batches(SEQUENCES, max_tokens=4),
     lambda: batches(SEQUENCES, max_tokens=4, bucket="ids", collate_fn=Pad()), [PADDED])
case("decide the order. Pass only one", lambda: batches(XY, shuffle=True, sampler=[0], seed=0),
     lambda: batches(XY, 2, sampler=[0, 1]), BATCH)
case("decide the rows. Pass only one", lambda: batches(XY, 2, weights=[1, 0], balance="y"),
     lambda: batches(XY, 2, weights=[1, 0]), [{"x": [1, 1], "y": [3, 3]}])
case("decide the batches. Pass only one",
     lambda: batches(XY, batch_sampler=[[0, 1]], bucket=[1, 1]),
     lambda: batches(XY, batch_sampler=[[0, 1]]), BATCH)
case("work on batches. Give a batch_size", lambda: batches(XY, None, seed=0),
     lambda: batches(XY, 2, seed=0), BATCH)
case("pass balance=column", lambda: batches(XY, 2, weights=[0.1, 0.2, 0.7]),
     lambda: sorted(read(batches(XY, 2, balance="y", seed=0))[0]["y"]), [3, 4])
case("Give some row a greater one", lambda: batches(range(2), 2, weights=[0, 0]),
     lambda: batches(range(2), 2, weights=[0, 1]), [[1, 1]])
case("shard=(rank, world_size), which needs none", lambda: batches(range(2), shard=True),
     lambda: batches(range(2), shard=(1, 2)), [[1]])
case("Use toys.batches", lambda: toys.profile(XY),
     lambda: "batch" in str(toys.profile(batches(XY))), True)

# Samplers.
case("toys.lengths(ds, column) measures", lambda: SortedBucketSampler(LISTS, 2),
     lambda: SortedBucketSampler(toys.lengths(SEQUENCES, "ids"), 2), [[0, 1]])
case("Raise max_tokens, or shorten the rows",
     lambda: batches(SEQUENCES, bucket="ids", max_tokens=1),
     lambda: TokenBudgetSampler(SEQUENCES.lengths(), 2), [[0], [1]],
     lambda: batches(SEQUENCES.map(Clip(1)), bucket="ids", max_tokens=1),
     [{"ids": [[1]]}, {"ids": [[3]]}])
case("Add a larger key", lambda: FixedBucketSampler([2, 1], 2, bucket_keys=[1]),
     lambda: FixedBucketSampler([2, 1], 2, bucket_keys=[1, 2]), [[0], [1]])
case("the form of the lengths", lambda: FixedBucketSampler([(2, 1)], 2, bucket_keys=[2]),
     lambda: FixedBucketSampler([(2, 1)], 2, bucket_keys=[(2, 2)]), [[0]])
case("labels must be one column. Choose it with toys.select", lambda: ClassSampler(XY, 1),
     lambda: sizes(ClassSampler(XY.select("y"), 1)), [2])
case("only 2. Ask for fewer", lambda: ClassSampler([0, 1], 1, classes=3),
     lambda: sizes(ClassSampler([0, 1], 1, classes=2)), [2])
case("Choose from ['a', 'b']", lambda: ClassSampler(["a", "b"], {0: 1}),
     lambda: sizes(ClassSampler(["a", "b"], {"a": 1, "b": 1})), [2])

# Streams.
case("toys.shuffle(stream, buffer=n), or store", lambda: batches(STREAM, shuffle=True),
     lambda: sorted(row["x"] for row in toys.shuffle(STREAM, buffer=2)), [1, 2],
     lambda: sizes(batches(stored(STREAM)["x"], 2, shuffle=True)), [2])
case("Make it a toys.stream", lambda: batches(Forwards(), 2, seed=0),
     lambda: batches(toys.stream([Forwards()], iter), 2, seed=0), [[1, 2]],
     lambda: batches(stored(Forwards()), 2, seed=0), [[1, 2]])
case("needs buffer=n", lambda: STREAM.shuffle(),
     lambda: sorted(row["x"] for row in STREAM.shuffle(buffer=1)), [1, 2])
case("a slice such as [:n]. Store its rows", lambda: STREAM.subset([1]),
     lambda: STREAM[:1], ROWS[:1], lambda: stored(STREAM).subset([1]), ROWS[1:])
case("Give its lengths as a column", lambda: batches(STREAM, 2, bucket=[1, 2]),
     lambda: batches(STREAM.assign(n=lambda row: row["x"]), 1, bucket="n"),
     [{"x": [2], "y": [4], "n": [2]}, {"x": [1], "y": [3], "n": [1]}])
case("The shards come first", lambda: toys.stream(range, [2]),
     lambda: toys.stream([2], range), [0, 1])
case("a function that opens one", lambda: toys.stream([text(b"a,b")], csv.reader),
     lambda: toys.stream(["a.txt"], lines_of), [["a", "b"]])
case("Give its splitlines()", lambda: toys.stream([Path(text(b"a\nb"))], Path.read_text),
     lambda: toys.stream([Path("a.txt")], lambda path: path.read_text().splitlines()), ["a", "b"])
case("select by name before any other operation", lambda: batches(TABLES.select(0)),
     lambda: TABLES.select("a"), [[0], [2], [1]])

# Sources.
case("Make it fit whole paths such as ['a/1.txt']",
     lambda: toys.files(Path(text(b"", "a/1.txt")).parent.parent, "{n}.txt"),
     lambda: toys.files(".", "a/{n}.txt")["n"], ["1"])
case("Save it with Unix or Windows line endings", lambda: toys.lines(text(b"a\rb\r")),
     lambda: toys.lines(text(b"a\r\nb")), ["a", "b"])
case("the paths must come in a fixed order", lambda: toys.parquet({table(x=[1])}),
     lambda: toys.parquet(sorted({"a.parquet"}))["x"], [1])
case("Pass an instance of it", lambda: toys.zip(Foreign), lambda: toys.zip(Foreign([1])), [[1]])
case("Pass its dataset", lambda: toys.zip(batches(XY)), lambda: toys.zip(batches(XY).dataset), ROWS)
case("Call its collect()", lambda: toys.zip(pl.LazyFrame({"x": [1]})),
     lambda: toys.zip(pl.LazyFrame({"x": [1]}).collect()), [[1]])
case("read forwards. Store its rows with toys.save", lambda: toys.split(Forwards(), 0.5),
     lambda: toys.split(stored(Forwards()), 0.5, shuffle=False), [[1], [2]])
case("no rows. Give it an axis", lambda: columns(np.array(1)),
     lambda: columns(np.array(1)[None]), [[1]])
case("if it is large, write it with toys.save", lambda: batches(row for row in ROWS),
     lambda: batches(stored(row for row in ROWS), 2), BATCH)
case("leave large data in its files", lambda: batches(pyarrow.dataset.dataset(table(x=[1, 2]))),
     lambda: batches(toys.parquet("a.parquet")["x"], 2), [[1, 2]],
     lambda: batches(toys.stream(["a.parquet"], pd.read_parquet), 2), [[[1, 2]]])
case("Open it with toys.load", lambda: batches(Path(text(b"a"))),
     lambda: batches(toys.lines(Path("a.txt"))), [["a"]])
case("Give it two axes with .reshape(2, -1)",
     lambda: columns(scipy.sparse.coo_array(np.ones((2, 1, 2)))),
     lambda: len(columns(scipy.sparse.coo_array(np.ones((2, 1, 2))).reshape(2, -1))), 2)
case("while the file is open", lambda: columns(hdf5([1], closed=True)),
     lambda: columns(hdf5([1])), [[1]])
case("Pass sorted(paths)", lambda: toys.lines({text(b"a")}),
     lambda: toys.lines(sorted({"a.txt"})), ["a"])
case("toys.files(folder, '*.txt'), or a glob",
     lambda: toys.lines(Path(text(b"a", "d/a.txt")).parent),
     lambda: toys.lines(toys.files("d", "*.txt")), ["a"], lambda: toys.lines("d/*.txt"), ["a"])
case("encoding='cp1252'", lambda: toys.lines(text("é".encode("cp1252"))),
     lambda: toys.lines("a.txt", encoding="cp1252"), ["é"])
case("encoding='utf-16'", lambda: toys.lines(text("é\nb".encode("utf-16"))),
     lambda: toys.lines("a.txt", encoding="utf-16"), ["é", "b"])
case("Pass the folder first", lambda: toys.files("*.txt", Path(text(b"", "d/a.txt")).parent.name),
     lambda: len(toys.files("d", "*.txt")), 1)
case("{name:d} for an integer",
     lambda: toys.files(Path(text(b"", "d/1.txt")).parent, "{n:int}.txt"),
     lambda: toys.files("d", "{n:d}.txt")["n"], [1])
case("Write {{ or }}", lambda: toys.files(Path(text(b"", "d/{.txt")).parent, "{.txt"),
     lambda: len(toys.files("d", "{{.txt")), 1)
case("all the files have with columns=",
     lambda: toys.parquet([table(x=[1], y=[2]), table("b.parquet", x=[3])]),
     lambda: toys.parquet("*.parquet", columns=["x"])["x"], [1, 3])
case("Leave it out with columns=, or open the files apart",
     lambda: toys.parquet([table(x=[1], y=[2]), table("b.parquet", x=[3], y=["4"])]),
     lambda: toys.parquet("*.parquet", columns=["x"])["x"], [1, 3],
     lambda: (toys.parquet("a.parquet") + toys.parquet("b.parquet").map(int, column="y"))["y"],
     [2, 4])
case("in the order of their names", lambda: toys.tar(archive("a.x", "b.x", "a.y", "b.y")),
     lambda: len(toys.tar(archive("a.x", "a.y", "b.x", "b.y"))), 2)
case("gunzip it", lambda: toys.tar(text(gzip.compress(Path(archive("a.x")).read_bytes()), "a.tgz")),
     lambda: len(toys.tar("a.tar")), 1)
case("a dataset and the column= to decode", lambda: toys.images(columns(image=[picture()])),
     lambda: toys.images(columns(image=[picture()]), column="image")["image"][0].shape, [3, 1, 2])
case("on toys.cache(ds)", lambda: toys.images(Foreign([(picture(), 0)]), column=0),
     lambda: toys.images(toys.cache(Foreign([(picture(), 0)])), column=0)[0][0].shape, [3, 1, 2])

# Stores.
case("toys.save(rows, path)", lambda: toys.save("rows", XY), lambda: stored(XY), ROWS)
case("Write one with toys.save", lambda: toys.load("rows"), lambda: stored(XY), ROWS)
case("Pass overwrite=True", lambda: [stored(TEXT), stored(XY)],
     lambda: stored(XY, overwrite=True), ROWS)
case("To empty the store, save an empty list",
     lambda: [stored(XY), stored(iter([]), overwrite=True)],
     lambda: stored([], overwrite=True), [])
case("Leave them out, or save the raw rows first", lambda: stored(iter(ROWS), seed=0),
     lambda: stored(iter(ROWS)), ROWS)
case("with toys.map, or drop the column with toys.drop", lambda: stored(ODD),
     lambda: stored(ODD.drop("thing")), [{"x": 1}],
     lambda: stored(ODD.map(bool, column="thing"), overwrite=True), [{"x": 1, "thing": True}])
case("Convert it with np.asarray", lambda: stored(columns([Image.new("L", (2, 1))])),
     lambda: stored(columns([Image.new("L", (2, 1))]).map(np.asarray, column=0)), [[[[0, 0]]]])
case("a plain dense tensor", lambda: stored([torch.ones(1).to_sparse()]),
     lambda: stored(toys.map([torch.ones(1).to_sparse()], torch.Tensor.to_dense)), [[1]])
case("Rename it by position, with toys.rename", lambda: stored([{(1, 2): 3}]),
     lambda: stored(toys.rename([{(1, 2): 3}], {0: "x"})), [{"x": 3}])
case("leaves it alone. Choose a new path", lambda: [stored(TEXT), XY.cache("rows")],
     lambda: XY.cache("other"), ROWS)
case("Convert it to datetime.UTC", lambda: stored([NOON]),
     lambda: stored(toys.map([NOON], lambda time: time.astimezone(datetime.UTC))), [NOON])
case("Call toys.cache first", lambda: NOISY.cache("rows"), lambda: XY.cache("rows"), ROWS)
# fmt: on


@pytest.mark.parametrize(("advice", "attempt", "fixes", "results"), CASES)
def test_the_advice_works(advice, attempt, fixes, results, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(Exception) as caught:
        read(attempt())
    assert advice in told(caught.value)
    assert [read(fix()) for fix in fixes] == list(results)


@pytest.mark.parametrize("make", [list, Foreign, toys.cache])
@pytest.mark.parametrize("first_guess", [None, {1: Pad()}])
def test_one_message_has_the_whole_collator_for_detection_rows(make, first_guess):
    with pytest.raises(ValueError) as caught:
        whole(make(OBJECTS), first_guess)
    _, targets = whole(make(OBJECTS), advised(caught.value))
    assert targets["boxes"].shape == (2, 2, 4)
    assert plain([targets["id"], targets["labels"]]) == [[1, 2], [[1, 0], [1, 1]]]


@pytest.mark.parametrize("first_guess", [None, Pad()])
def test_one_message_names_every_column_to_pad(first_guess):
    ds = columns(y=[0, 1], source=LISTS, text=["a", "b"], target=LISTS)
    with pytest.raises(ValueError) as caught:
        whole(ds, first_guess)
    expected = {"y": [0, 1], "source": PADDED, "text": ["a", "b"], "target": PADDED}
    assert plain(whole(ds, advised(caught.value))) == expected


def advised(error):
    """The collator that a message spells out."""
    code = str(error).partition("collate_fn=")[2]
    return eval(code[: code.rindex("}") + 1])
