"""Parquet, tar shards, a store in a bucket, and checksums."""

import io
import mmap
import os
import shutil
import tarfile
import tempfile
from collections import deque
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from torch.utils.data import DataLoader

import toys
from benchmarks.bucket import served
from benchmarks.harness import Case, shuffled

STREAMING, ONLY_READING = "Hugging Face streaming", "pyarrow, only reading"


def same_total(key):
    """For peers that shuffle in their own way."""

    def check(*epochs):
        totals = [sum(float(torch.as_tensor(b[key]).double().sum()) for b in e) for e in epochs]
        np.testing.assert_allclose(*totals)

    return check


def write_parquet(folder, files):
    rng = np.random.default_rng(0)
    folder.mkdir()
    for k in range(files):
        columns = {f"x{j}": rng.random(100_000) for j in range(16)}
        table = pa.table(columns | {"y": rng.integers(10, size=100_000)})
        pq.write_table(table, folder / f"{k}.parquet", row_group_size=25_000)
    return folder


def peak_of_an_epoch(run):
    """In megabytes of Arrow's memory, where the row groups are."""
    return max(pa.total_allocated_bytes() for _ in run()) / 1e6


def parquet(root):
    import datasets

    datasets.config.SLEEP_TIME_ON_THREADS_SHUTDOWN = 0
    small, large = write_parquet(root / "small", 3), write_parquet(root / "large", 30)

    def epoch(folder, **options):
        return toys.batches(toys.parquet(folder, **options), 512, shuffle=True)

    def only_reading(folder):
        deque(map(pq.read_table, sorted(folder.iterdir())), 0)

    def streaming():
        rows = datasets.IterableDataset.from_parquet(list(map(str, sorted(small.iterdir()))))
        return rows.shuffle(seed=0, buffer_size=10_000).with_format("torch").iter(512)

    def by_hand():
        table = pq.read_table(small)
        arrays = {name: table[name].to_numpy() for name in table.column_names}
        for rows in shuffled(len(table), 512):
            rows = rows.numpy()
            yield {name: torch.from_numpy(each.take(rows)) for name, each in arrays.items()}

    yield Case(
        "Parquet, 300,000 rows of 17 numbers, batch 512",
        lambda: epoch(small),
        {
            STREAMING: streaming,
            "read whole, then take": by_hand,
            ONLY_READING: lambda: only_reading(small),
        },
        {STREAMING: 15, ONLY_READING: 0.5},
        same_total("x3"),
        unchecked=(ONLY_READING,),
    )
    yield Case(
        "Parquet, 3,000,000 such rows in a quarter of their memory",
        lambda: epoch(large, memory=10**8),
        {ONLY_READING: lambda: only_reading(large)},
        {ONLY_READING: 0.5},
        unchecked=(ONLY_READING,),
    )
    tenth = "toys on a tenth of the rows"
    yield Case(
        "the peak memory of that epoch, with memory=32 MB",
        lambda: epoch(large, memory=32 * 10**6),
        {tenth: lambda: epoch(small, memory=32 * 10**6)},
        {tenth: 0.9},
        unchecked=(tenth,),
        megabytes=peak_of_an_epoch,
    )


def shards(root):
    import webdataset

    rng, paths = np.random.default_rng(0), [f"{root}/{k}.tar" for k in range(10)]
    for k, path in enumerate(paths):
        with tarfile.open(path, "w") as archive:
            for n in range(1000 * k, 1000 * k + 1000):
                for extension, content in ("bin", rng.bytes(4096)), ("cls", b"%d" % (n % 10)):
                    member = tarfile.TarInfo(f"{n}.{extension}")
                    member.size = len(content)
                    archive.addfile(member, io.BytesIO(content))

    def same_samples(*epochs):
        ours, theirs = (sorted(each for batch in e for each in batch["bin"]) for e in epochs)
        assert ours == theirs

    def peer():
        return webdataset.WebDataset(paths, shardshuffle=10).shuffle(1000).batched(64)

    spans = []
    for k, path in enumerate(paths):
        with tarfile.open(path) as archive:
            spans += [(k, each.offset_data, each.offset_data + each.size) for each in archive]
    spans = np.array(spans).reshape(-1, 2, 3)

    def by_hand():
        maps = []
        for path in paths:
            with open(path) as file:
                maps.append(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        for rows in shuffled(len(spans), 64):
            columns = spans[rows.numpy()].swapaxes(0, 1).tolist()
            cells = [[maps[k][a:b] for k, a, b in column] for column in columns]
            yield dict(zip(("bin", "cls"), cells, strict=True))

    yield Case(
        "tar shards of 10,000 samples of 4 KB, after indexing, batch 64",
        lambda: toys.batches(toys.tar(paths), 64, shuffle=True),
        {"WebDataset": peer, "mmap with an index in memory": by_hand},
        {"WebDataset": 5},
        same_samples,
    )


def stores(root):
    os.environ["LITDATA_DISABLE_VERSION_CHECK"] = "1"
    from litdata import StreamingDataset
    from litdata.streaming import Cache, downloader

    downloader._OBSTORE_CLIENT_OPTIONS["allow_http"] = True  # The server has no certificate.
    rows = np.random.default_rng(0).random((50_000, 1024), np.float32)
    toys.save(toys.columns(x=rows, y=np.arange(len(rows))), store := root / "data/toys")
    (root / "data/lit").mkdir()
    written = Cache(f"{root}/data/lit", chunk_bytes="64MB")
    for i, row in enumerate(rows):
        written[i] = {"x": row, "y": i}
    written.done(), written.merge()

    def epoch(ds):
        return toys.batches(ds, 64, shuffle=True)

    unchecked, kept = toys.load(store, check=False), toys.load(store)
    without = "a store without checksums"
    yield Case(
        "the first epoch of a store of 200 MB, with checksums",
        lambda: epoch(toys.load(store)),
        {without: lambda: epoch(toys.load(store, check=False))},
        {without: 1 / 1.5},
    )
    yield Case(
        "a later one", lambda: epoch(kept), {without: lambda: epoch(unchecked)}, {without: 0.9}
    )

    with served(root) as endpoint:
        options = {"storage_options": {"endpoint_url": endpoint}}

        def first():
            shutil.rmtree(os.environ["TOYS_CACHE"], ignore_errors=True)
            return epoch(toys.load("s3://data/toys", **options))

        def peer():
            shutil.rmtree(cache := f"{root}/lit cache", ignore_errors=True)
            return DataLoader(StreamingDataset("s3://data/lit", cache, shuffle=True, **options), 64)

        name = "the first epoch of that store in a bucket, with 20 ms for each request"
        yield Case(name, first, {"LitData": peer}, {"LitData": 2}, same_total("y"))
        remote, local = toys.load("s3://data/toys", **options), "the local store"
        yield Case(
            "a later one, from the bucket",
            lambda: epoch(remote),
            {local: lambda: epoch(kept)},
            {local: 0.9},
        )


def cases():
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TOYS_CACHE"] = f"{folder}/cache"
        for part in parquet, shards, stores:
            yield from part(Path(folder))
