"""Caching, saving, and shuffled batches from a warm store."""

import multiprocessing
import operator
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

import datasets
import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

import toys
from benchmarks.harness import LIMIT, Case, kept, same_values
from benchmarks.peers import order, take
from tests.support import DATA
from toys.collate import Pad

RNG = np.random.default_rng(0)
WORD = re.compile(r"\w+|[^\w\s]")
IDS = {}

WRITE = """
import sys, numpy as np, toys
from toys import save
def peak(): return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1024
before = peak()
save(((np.full(1024, i, np.float32), i) for i in range(2**19)), sys.argv[1])
print(peak() - before)
"""


def words(text):
    return WORD.findall(text.lower())


def ids(text):
    return [IDS.get(word, 0) for word in words(text)]


def id_array(text):
    return np.array(ids(text), np.int32)


def joined_words(text):
    return " ".join(words(text))


def same_tokens(cached, theirs):
    theirs = [each.split() if isinstance(each, str) else list(each) for each in theirs]
    assert [list(tokens) for (tokens,) in cached] == theirs


def tokenising(texts):
    """The expert makes each row one object, which is cheap to send and to hold."""
    compact = {ids: id_array, words: joined_words}

    def pool(tokenise):
        with multiprocessing.Pool(2) as workers:
            return workers.map(tokenise, texts)

    for tokenise, expert in compact.items():
        yield Case(
            f"cache {len(texts):,} tokenised reviews, 2 workers: as {tokenise.__name__}",
            partial(toys.cache, toys.map(texts, tokenise), num_workers=2),
            {"Pool.map": partial(pool, tokenise), "one object a row": partial(pool, expert)},
            {"Pool.map": 1},
            same_tokens,
            drain=False,
        )
    for tokenise, expert in compact.items():
        yield Case(
            f"memory of 2,000 cached reviews: as {tokenise.__name__}",
            partial(toys.cache, toys.map(texts[:2000], tokenise)),
            {
                "Python lists": lambda f=tokenise: list(map(f, texts[:2000])),
                "one object a row": lambda f=expert: list(map(f, texts[:2000])),
            },
            {"Python lists": 3},
            same_tokens,
            drain=False,
            megabytes=kept,
        )


def padded(rows):
    cells, labels = [row["x"] for row in rows], [row["y"] for row in rows]
    return {"x": pad_sequence(cells, batch_first=True), "y": torch.stack(labels)}


def reading(name, folder, x, size, target):
    ragged, y = isinstance(x, list), RNG.integers(0, 10, len(x))
    memory, path = toys.columns(x=x, y=y), folder / name
    toys.save(memory, path)
    datasets.Dataset.from_dict({"x": x, "y": y}).save_to_disk(folder / f"{name}, Arrow")
    table = datasets.load_from_disk(folder / f"{name}, Arrow").with_format("torch")
    np.save(folder / f"{name}.npy", np.concatenate(x) if ragged else x)
    values = np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r"))
    lengths = np.array(list(map(len, x)))
    stops = lengths.cumsum()

    def slices():
        for index in order(len(y), size):
            counts = lengths.take(index).tolist()
            batch = np.zeros((len(index), max(counts)), values.dtype)
            for place, count, stop in zip(batch, counts, stops.take(index).tolist(), strict=True):
                place[:count] = values[stop - count : stop]
            yield torch.from_numpy(batch), torch.from_numpy(y.take(index))

    def batches(ds):
        return lambda: toys.batches(ds, size, shuffle=True, collate_fn=collate_fn)

    collate_fn, mapped = {"x": Pad()} if ragged else None, "a mapped .npy file"
    options = {"shuffle": True, "collate_fn": padded if ragged else None}
    peers = {
        "load_from_disk": lambda: DataLoader(table, size, **options),
        mapped: slices if ragged else lambda: take(size, values, y),
        "toys, in memory": batches(memory),
        "toys.cache": batches(toys.cache(memory)),
    }
    targets = {"load_from_disk": target, mapped: LIMIT}
    targets |= dict.fromkeys(["toys, in memory", "toys.cache"], 1 / 1.5)
    return Case(f"read a store: {name}, batch {size}", batches(toys.load(path)), peers, targets)


def writing(folder):
    X = RNG.random((50_000, 256), np.float32)

    def rows():
        return ({"x": x, "y": i} for i, x in enumerate(X))

    def ours():
        toys.save(rows(), folder / "written", overwrite=True)
        return toys.load(folder / "written")

    def theirs():
        return datasets.Dataset.from_generator(rows, cache_dir=tempfile.mkdtemp(dir=folder))

    def raw():
        with open(folder / "x.bin", "wb") as xs, open(folder / "y.bin", "wb") as ys:
            for row in rows():
                xs.write(row["x"])
                ys.write(row["y"].to_bytes(8, sys.byteorder))
            for file in xs, ys:
                file.flush()
                os.fsync(file.fileno())
        return np.memmap(folder / "x.bin", X.dtype, "r", shape=X.shape)

    def check(stored, theirs):
        x = theirs if isinstance(theirs, np.memmap) else theirs.with_format("numpy")[:]["x"]
        same_values(toys.arrays(stored)[0], x)

    def two_gigabytes():
        with tempfile.TemporaryDirectory(dir=folder) as large:
            return float(subprocess.check_output([sys.executable, "-c", WRITE, f"{large}/store"]))

    peers = {"Dataset.from_generator": theirs, "raw bytes, with fsync": raw}
    yield Case("write 50,000 x 256 from a generator", ours, peers, check=check, drain=False)
    if sys.platform == "linux":
        name = "memory to write 2 GB from a generator"
        yield Case(name, two_gigabytes, {}, megabytes=operator.call, budget=300)


def cases():
    datasets.disable_progress_bars()
    reviews = [path.read_text("utf-8") for path in sorted(DATA.glob("imdb/*/*/*.txt"))]
    if reviews:
        counts = Counter(word for text in reviews for word in words(text))
        IDS.update((word, k) for k, (word, _) in enumerate(counts.most_common(), 1))
        # Copies, since a pool would send a repeated string only once in each chunk.
        yield from tokenising([f"{reviews[k % len(reviews)]} " for k in range(10_000)])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        yield reading("20,000 x 32", folder, RNG.random((20_000, 32), np.float32), 64, 50)
        yield reading("10,000 x 784", folder, RNG.random((10_000, 784), np.float32), 64, 50)
        tokens = [RNG.integers(0, 30_000, n) for n in RNG.integers(20, 500, 20_000)]
        yield reading("20,000 sequences", folder, tokens, 32, 10)
        yield from writing(folder)
