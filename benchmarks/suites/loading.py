"""Workers, threads, and loaders that a framework rebuilds."""

import io
import multiprocessing
import time
from functools import partial
from itertools import batched

import grain
import numpy as np
import torch
from PIL import Image
from spdl.pipeline import PipelineBuilder
from torch.utils.data import DataLoader, TensorDataset, default_collate

import toys
from benchmarks.harness import Case
from benchmarks.peers import (
    STOCK,
    Batches,
    Forwards,
    Pairs,
    Rows,
    as_tensors,
    on_threads,
    same,
    stack_pairs,
)
from benchmarks.suites.core import labelled
from tests.support import DATA


def stack_arrays(rows):
    return [np.array(column) for column in zip(*rows, strict=True)]


def take_pair(X, y, index):
    return as_tensors([X.take(index, 0), y.take(index)])


def with_workers(name, dataset, size, target, method="fork"):
    options = {"shuffle": True, "num_workers": 2, "multiprocessing_context": method}
    stock = partial(DataLoader, dataset, size, **options)
    peers = {
        STOCK: stock,
        "workers that send arrays": lambda: map(as_tensors, stock(collate_fn=stack_arrays)),
    }
    return Case(name, partial(toys.batches, dataset, size, **options), peers, {STOCK: target})


def photos():
    jpegs = [path.read_bytes() for path in sorted((DATA / "coco" / "images").iterdir())]

    def decode(i):
        image = Image.open(io.BytesIO(jpegs[i % len(jpegs)])).convert("RGB")
        return np.array(image.resize((224, 224))), i

    return Rows(192, decode)


def workers(X, y):
    job = "foreign (array, int) rows, batch 64, 2 workers"
    yield with_workers(f"{job}: {len(X):,} rows, forked", Pairs(X, y), 64, 4)
    # The server imports what a script would have imported at its top.
    multiprocessing.set_forkserver_preload(["toys", __name__])
    name = f"{job}: 30,000 rows, from a fork server"
    yield with_workers(name, Pairs(X[:30_000], y[:30_000]), 64, None, "forkserver")

    job = "large rows, 2 workers"
    yield with_workers(f"{job}: 8 MB a batch", Pairs(*labelled(2048, 32_768)), 64, 1)
    if DATA.is_dir():
        yield with_workers(f"{job}: decoding COCO photos", photos(), 32, 1)


def streams(X):
    shards = np.split(X, 10)

    def read(shard):
        return zip(shard, range(len(shard)), strict=True)

    def rows():
        return (row for shard in shards for row in read(shard))

    def kept_roots():
        return ((np.sqrt(x), y) for x, y in rows() if y % 3)

    stream = toys.stream(shards, read)
    chained = toys.map(toys.filter(stream, lambda y: y % 3, column=1), np.sqrt, column=0)
    for name, ours, theirs in ("as read", stream, rows), ("filter and map", chained, kept_roots):
        yield Case(
            f"a stream of {len(X):,} (array, int) rows, batch 64: {name}",
            partial(toys.batches, ours, 64),
            {
                STOCK: partial(DataLoader, Forwards(theirs), 64),
                "itertools.batched": lambda theirs=theirs: map(
                    stack_pairs, batched(theirs(), 64, strict=False)
                ),
            },
        )


def threads():
    waiting = Rows(1024, lambda i: time.sleep(0.002) or i)

    def pool():
        def read(index):
            return default_collate([waiting[i] for i in index])

        return on_threads(read, batched(range(len(waiting)), 16, strict=False), 16)

    def spdl():
        builder = PipelineBuilder().add_source(range(len(waiting)))
        builder = builder.pipe(waiting.__getitem__, concurrency=16, output_order="input")
        pipeline = builder.aggregate(16).pipe(torch.tensor).add_sink(4).build(num_threads=16)
        with pipeline.auto_stop():
            yield from pipeline

    def grain_threads():
        return (
            grain.MapDataset.source(waiting).to_iter_dataset(grain.ReadOptions(16, 256)).batch(16)
        )

    peers = {
        "DataLoader, 16 workers": lambda: DataLoader(waiting, 16, num_workers=16),
        "ThreadPoolExecutor": pool,
        "SPDL": spdl,
        "Grain": grain_threads,
    }
    return Case(
        "rows that each wait 2 ms, batch 16, 16 threads",
        lambda: toys.batches(waiting, 16, threads=16),
        peers,
        {"SPDL": 1, "Grain": 1},
    )


def accelerated(X, y):
    from accelerate import Accelerator

    prepare = Accelerator(cpu=True).prepare_data_loader
    tensors = TensorDataset(torch.from_numpy(X), torch.from_numpy(y))
    whole = Batches(len(X), partial(take_pair, X, y))
    return Case(
        f"{len(X):,} x 32 float32 under Accelerate, batch 64",
        lambda: prepare(toys.batches(tensors, 64, shuffle=True)),
        {
            STOCK: lambda: prepare(DataLoader(tensors, 64, shuffle=True)),
            "take in __getitems__": lambda: prepare(
                DataLoader(whole, 64, shuffle=True, collate_fn=same)
            ),
        },
        {STOCK: 8},
    )


def cases():
    X, y = labelled(100_000, 32)
    yield from workers(X, y)
    yield from streams(X)
    yield threads()
    yield accelerated(X, y)
