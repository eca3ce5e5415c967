"""Streams of tables, in memory and from Parquet files."""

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


def mixed(columns, rows):
    """These rows of one table, shuffled. Unlike toys, it mixes no table with the next."""
    rows = RNG.permutation(rows)
    return zip(*(torch.from_numpy(c.take(rows)).split(SIZE) for c in columns), strict=True)


def beside_a_view(name, make, count, rows):
    shards = [make(shard(rows, k * rows)) for k in range(count)]
    whole = make({k: np.concatenate([each[k] for each in shards]) for k in shard(0, 0)})

    def stream():
        rows = prepared(toys.stream(range(count), shards.__getitem__))
        return toys.batches(toys.shuffle(rows, buffer=BUFFER), SIZE)

    def usual():
        for each in shards:
            frame = pd.DataFrame(each) if isinstance(each, dict) else each
            frame = frame[frame["x1"] > 0.2].assign(x0=lambda f: np.sqrt(f["x0"])).sample(frac=1)
            for start in range(0, len(frame), SIZE):
                batch = frame.iloc[start : start + SIZE]
                yield [torch.tensor(column.to_numpy()) for _, column in batch.items()]

    def by_hand():
        for each in shards:
            columns = {key: np.asarray(column) for key, column in each.items()}
            columns["x0"] = np.sqrt(columns["x0"])
            yield from mixed(columns.values(), np.flatnonzero(columns["x1"] > 0.2))

    view = "toys, as a view"
    return Case(
        f"batched map, filter and shuffle of 17 columns, batch {SIZE}: {count} {name} of {rows:,}",
        stream,
        {
            "pandas, a table at a time": usual,
            "NumPy, a table at a time": by_hand,
            view: lambda: toys.batches(prepared(whole), SIZE, shuffle=True),
        },
        {view: 0.5},
        same_rows,
    )


def parquet(folder, count, rows):
    paths = [str(Path(folder, f"{rows}-{k}.parquet")) for k in range(count)]
    for k, path in enumerate(paths):
        pq.write_table(pa.table(shard(rows, k * rows)), path)
    streamed = datasets.Dataset.from_parquet(paths, streaming=True)

    def by_hand():
        for path in paths:
            table = pq.ParquetFile(path).read()
            yield from mixed([column.to_numpy() for column in table.columns], len(table))

    def usual():
        rows = streamed.shuffle(seed=0, buffer_size=BUFFER).with_format("torch")
        return rows.iter(SIZE)

    hugging_face = "Hugging Face streaming"
    return Case(
        f"a shuffled stream of Parquet files, batch {SIZE}: {count} of {rows:,} x 17",
        lambda: toys.batches(toys.shuffle(toys.stream(paths, pq.read_table), buffer=BUFFER), SIZE),
        {hugging_face: usual, "pyarrow, a file at a time": by_hand},
        {hugging_face: 10},
        same_rows,
    )


def cases():
    yield beside_a_view("frames", pd.DataFrame, 4, 100_000)
    yield beside_a_view("frames", pd.DataFrame, 80, 5_000)
    yield beside_a_view("dicts", dict, 10, 2_000)

    datasets.config.SLEEP_TIME_ON_THREADS_SHUTDOWN = 0  # It would wait 5 s after each pass.
    with tempfile.TemporaryDirectory() as folder:
        yield parquet(folder, 3, 100_000)
        yield parquet(folder, 30, 10_000)
