"""Streams of tables, beside the same data as a view and beside Hugging Face streaming."""

import tempfile
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import torch

import toys
from benchmarks.harness import Case

RNG = np.random.default_rng(0)
SIZE, BUFFER = 512, 10_000


def shard(rows, start):
    features = {f"x{j}": RNG.random(rows, np.float32) for j in range(16)}
    return {**features, "id": np.arange(start, start + rows)}


def same_rows(ours, theirs):
    """The orders differ, so the rows are compared by their last column, which numbers them."""

    def by_number(batches):
        batches = [list(b.values()) if isinstance(b, dict) else b for b in batches]
        *features, ids = (torch.cat(column) for column in zip(*batches, strict=True))
        return [column[ids.argsort()] for column in (*features, ids)]

    torch.testing.assert_close(by_number(ours), by_number(theirs), rtol=0, atol=0)


def prepared(ds):
    ds = toys.map(ds, np.sqrt, column="x0", batched=True)
    return toys.filter(ds, lambda x: x > 0.2, column="x1", batched=True)


def beside_a_view(name, make, count, rows):
    shards = [make(shard(rows, k * rows)) for k in range(count)]
    whole = make({k: np.concatenate([each[k] for each in shards]) for k in shard(0, 0)})

    def stream():
        rows = prepared(toys.stream(range(count), shards.__getitem__))
        return toys.batches(toys.shuffle(rows, buffer=BUFFER), SIZE)

    peer = "the same rows as a view"
    return Case(
        f"batched map, filter and shuffle of {count} {name} of {rows:,} x 17, batch {SIZE}",
        stream,
        {peer: lambda: toys.batches(prepared(whole), SIZE, shuffle=True)},
        {peer: 0.5},
        same_rows,
    )


def parquet(folder, count, rows):
    paths = [str(Path(folder, f"{rows}-{k}.parquet")) for k in range(count)]
    for k, path in enumerate(paths):
        pq.write_table(pa.table(shard(rows, k * rows)), path)
    streamed = datasets.Dataset.from_parquet(paths, streaming=True)

    def hugging_face():
        rows = streamed.shuffle(seed=0, buffer_size=BUFFER).with_format("arrow")
        tables = rows.iter(SIZE)
        return ([torch.tensor(column.to_numpy()) for column in table.columns] for table in tables)

    def usual():
        rows = streamed.shuffle(seed=0, buffer_size=BUFFER).with_format("torch")
        return rows.iter(SIZE)

    peers = {
        "Hugging Face streaming, as Arrow": hugging_face,
        "Hugging Face streaming, as tensors": usual,
        "pyarrow only reading the files": lambda: [len(pq.read_table(path)) for path in paths],
    }
    return Case(
        f"{count} Parquet files of {rows:,} x 17, shuffled, batch {SIZE}",
        lambda: toys.batches(toys.shuffle(toys.stream(paths, pq.read_table), buffer=BUFFER), SIZE),
        peers,
        {"Hugging Face streaming, as tensors": 10},
        same_rows,
        unchecked=("pyarrow only reading the files",),
    )


def cases():
    for name, make in {"frames": pd.DataFrame, "Arrow tables": pa.table, "dicts": dict}.items():
        yield beside_a_view(name, make, 10, 100_000)
    yield beside_a_view("frames", pd.DataFrame, 200, 5_000)
    yield beside_a_view("dicts", dict, 10, 2_000)

    datasets.config.SLEEP_TIME_ON_THREADS_SHUTDOWN = 0  # It would wait 5 s after each pass.
    with tempfile.TemporaryDirectory() as folder:
        yield parquet(folder, 10, 100_000)
        yield parquet(folder, 100, 10_000)
