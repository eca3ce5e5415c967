"""Shuffled batches of 256 rows from each kind of source.

Every peer gives the same values as toys, in the same order.
"""

import glob
import os
import re
import tempfile
from functools import partial
from pathlib import Path

import datasets
import h5py
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import scipy.sparse as sp
import torch
from torch import from_numpy
from torch.utils.data import DataLoader

import toys
from benchmarks.harness import LIMIT, Case, permutation
from benchmarks.peers import STOCK, TAKE, Rows, order, take

RNG = np.random.default_rng(0)
SIZE = 256
ONCE = "one to_numpy, then take"


def compare(name, make, length, row, peers, targets):
    """``row`` reads one row, for the Dataset class that people write."""
    usual = {STOCK: lambda: DataLoader(Rows(length, row), SIZE, shuffle=True)}
    return Case(name, lambda: toys.batches(make(), SIZE, shuffle=True), usual | peers, targets)


def each_batch(length, read):
    return lambda: map(read, order(length, SIZE))


def table(length, mixed):
    columns = {f"x{j}": RNG.random(length, np.float32) for j in range(7)}
    columns["y"] = RNG.integers(0, 10, length)
    if mixed:
        columns["name"] = [f"customer {k}" for k in RNG.integers(0, 10**6, length).tolist()]
    return columns


def frames(job, length, mixed):
    data = table(length, mixed)
    pandas, polars, arrow = pd.DataFrame(data), pl.DataFrame(data), pa.table(data)
    series = [column.array for _, column in pandas.items()]
    arrays = [column.chunk(0) for column in arrow.columns]

    def tensors(columns, as_list):
        numbers = [torch.tensor(column.to_numpy()) for column in columns[:8]]
        return numbers + [as_list(column) for column in columns[8:]]

    def iloc(index):
        return tensors([column for _, column in pandas.iloc[index].items()], pd.Series.tolist)

    def once(columns):
        """Strings become an array of Python objects."""
        arrays = list(map(np.asarray, columns))
        for index in order(length, SIZE):
            batch = [array.take(index) for array in arrays]
            yield [*map(from_numpy, batch[:8]), *map(np.ndarray.tolist, batch[8:])]

    ways = {
        "pandas": (pandas, lambda i: tuple(c[i] for c in series), "iloc[idx]", iloc),
        "polars": (
            polars,
            polars.row,
            "df[idx]",
            lambda i: tensors(polars[i].get_columns(), pl.Series.to_list),
        ),
        "Arrow": (
            arrow,
            lambda i: tuple(array[i].as_py() for array in arrays),
            "Table.take",
            lambda i: tensors(arrow.take(i).columns, pa.ChunkedArray.to_pylist),
        ),
    }
    for name, (source, row, own, read) in ways.items():
        peers = {own: each_batch(length, read), ONCE: lambda s=source: once(s[key] for key in data)}
        targets = {STOCK: 10, own: 2, ONCE: LIMIT} if length > 1000 else {}
        yield compare(f"{job}, {name}", lambda s=source: s, length, row, peers, targets)


def pairs(name, X, y, batch, peers, targets, row=None):
    """Features beside labels that are in memory."""
    row = row or X.__getitem__
    own = each_batch(len(y), lambda i: (from_numpy(batch(i)), from_numpy(y[i])))
    peers = {"X[idx]": own, **peers}
    return compare(
        name, lambda: toys.columns(X, y), len(y), lambda i: (row(i), y[i]), peers, targets
    )


def memmaps(folder):
    for length, width, targets in (50_000, 32, {"X[idx]": 2}), (20_000, 784, {}):
        path = folder / f"{length}.npy"
        np.save(path, RNG.random((length, width), np.float32))
        X, y = np.load(path, mmap_mode="r+"), RNG.integers(0, 10, length)
        peers = {TAKE: partial(take, SIZE, np.asarray(X), y)}
        name = f"a memmap: {length:,} x {width}"
        yield pairs(name, X, y, X.__getitem__, peers, {STOCK: 10, TAKE: LIMIT, **targets})


def sparse():
    X = sp.random_array((10_000, 1000), density=0.01, format="csr", dtype=np.float32, rng=RNG)

    def dense(rows):
        return X[rows].toarray()

    name, y = "CSR, 10,000 rows with 10 of 1,000 filled", RNG.integers(0, 10, 10_000)
    return pairs(
        name, X, y, dense, {}, {STOCK: 3, "X[idx]": 1}, lambda i: dense(slice(i, i + 1))[0]
    )


def hdf5(folder):
    data, y = RNG.random((20_000, 32), np.float32), RNG.integers(0, 10, 20_000)
    path, once = folder / "data.h5", "read once, then take"
    layouts = {"contiguous": {}, "gzip": {"chunks": (64, 32), "compression": "gzip"}}
    with h5py.File(path, "w") as file:
        for name, options in layouts.items():
            file.create_dataset(name, data=data, **options)

    def opened(read, name):
        """Each run opens the file, so that nobody finds chunks that an earlier one decoded."""
        with h5py.File(path) as file:
            yield from read(file[name])

    def by_row(X):
        return DataLoader(Rows(len(y), lambda i: (X[i], y[i])), SIZE, shuffle=True)

    def by_batch(X):
        for index in order(len(y), SIZE):
            rising = index.argsort()  # h5py refuses any other order.
            yield from_numpy(X[index[rising]][rising.argsort()]), from_numpy(y[index])

    peers = {STOCK: by_row, "X[idx]": by_batch, once: lambda X: take(SIZE, X[:], y)}
    for name in layouts:
        yield Case(
            f"HDF5, 20,000 x 32: {name}",
            partial(opened, lambda X: toys.batches(toys.columns(X, y), SIZE, shuffle=True), name),
            {label: partial(opened, read, name) for label, read in peers.items()},
            {STOCK: 3, "X[idx]": 1, once: LIMIT},
        )


def huggingface(folder):
    length = 10_000
    y = RNG.integers(0, 10, length)
    kinds = {
        "numbers": table(length, False),
        "text": {"y": y, "text": ["word " * k for k in RNG.integers(1, 100, length).tolist()]},
        "tokens": {"y": y, "ids": RNG.integers(0, 30_000, (length, 128), np.int32)},
    }

    def as_array(column):
        if pa.types.is_list(column.type):
            values = column.combine_chunks().flatten().to_numpy()
            return values.reshape(length, -1)
        return column.to_numpy()

    def once(ds):
        arrays = list(map(as_array, ds.data.columns))
        for index in order(length, SIZE):
            batch = (array.take(index, 0) for array in arrays)
            yield [each.tolist() if each.dtype == object else from_numpy(each) for each in batch]

    def own(ds):
        return ds.select(permutation(length).numpy(), keep_in_memory=True).iter(SIZE)

    for name, data in kinds.items():
        datasets.Dataset.from_dict(data).save_to_disk(folder / name)
        ds = datasets.load_from_disk(folder / name)
        ds = ds.with_format("torch") if name == "tokens" else ds
        peers = {
            STOCK: partial(DataLoader, ds, SIZE, shuffle=True),
            "iter": partial(own, ds),
            ONCE: partial(once, ds),
        }
        ours = partial(toys.batches, ds, SIZE, shuffle=True)
        yield Case(f"Hugging Face, {length:,} rows: {name}", ours, peers, {STOCK: 3, "iter": 1})


def text(folder):
    path = folder / "lines.txt"
    path.write_text("".join("word " * k + "\n" for k in RNG.integers(1, 40, 100_000).tolist()))

    def in_a_list():
        return DataLoader(path.read_text().splitlines(), SIZE, shuffle=True)

    def in_an_array():
        lines = np.array(path.read_text().splitlines(), object)
        return (lines.take(index).tolist() for index in order(len(lines), SIZE))

    yield Case(
        "lines, 100,000 rows",
        lambda: toys.batches(toys.lines(path), SIZE, shuffle=True),
        {"DataLoader over a list": in_a_list, "take from the whole file": in_an_array},
    )

    for k in range(10_000):
        (folder / "tree" / f"{k % 10}").mkdir(parents=True, exist_ok=True)
        (folder / "tree" / f"{k % 10}" / f"{k}_{k % 7}.txt").touch()
    name = re.compile(r".*/(.+)/(.+)_(.+)\.txt")

    def parsed(paths):
        return [(path, *name.match(path).groups()) for path in sorted(paths)]

    def scanned():
        folders = (os.scandir(each) for each in os.scandir(folder / "tree"))
        return (file.path for each in folders for file in each if file.name.endswith(".txt"))

    yield Case(
        "files, 10,000 rows",
        lambda: toys.files(folder / "tree", "{label}/{id}_{rating}.txt"),
        {
            "glob and re": lambda: parsed(glob.glob(f"{folder}/tree/*/*_*.txt")),
            "scandir and re": lambda: parsed(scanned()),
        },
        check=lambda ours, theirs: np.testing.assert_equal(list(ours), theirs),
        drain=False,
    )


def cases():
    datasets.disable_progress_bars()
    yield from frames("a frame: 20,000 rows of 8 numbers", 20_000, mixed=False)
    yield from frames("a frame: 200,000 rows with a string", 200_000, mixed=True)
    yield from frames("a small frame: 300 rows with a string", 300, mixed=True)
    yield sparse()
    with tempfile.TemporaryDirectory() as folder:
        for suite in memmaps, hdf5, huggingface, text:
            yield from suite(Path(folder))
