"""Each job beside ten runs of it on a tenth of the rows: a ratio of 1 is linear growth."""

import operator
import tempfile
from collections import deque
from functools import cache, partial, reduce
from pathlib import Path

import numpy as np

import toys
from benchmarks.features import FEATURES
from benchmarks.harness import Case, peak
from toys.collate import Pad

RNG = np.random.default_rng(2)
ROWS, HUGE = 1_000_000, 10**10
TEN = "10 runs on a tenth"


@cache
def table(n):
    return toys.columns(RNG.random((n, 8), np.float32), RNG.integers(0, 5, n))


@cache
def tokens(n):
    return toys.columns([[7] * size for size in RNG.integers(1, 12, n).tolist()])


def epoch(ds, **options):
    deque(toys.batches(ds, 256, shuffle=True, **options), 0)


@cache
def small_tables(n):
    return [toys.columns(RNG.random((4, 8)), np.arange(4)) for _ in range(n // 200)]


def lines_in(folder, count):
    """420 MB in so many files, which are all too large to be held."""
    paths = [Path(folder, f"{k}-of-{count}.txt") for k in range(count)]
    for path in paths:
        path.write_bytes((b"x" * 999 + b"\n") * (420_000 // count))
    return toys.lines(paths)


def first_batch(n, step):
    loader = toys.batches(range(n), 64, shuffle=True, shard=(0, 1024))
    loader.load_state_dict(loader.state_dict() | {"step": step})
    return next(iter(loader))


def opened(folder, n):
    toys.save(toys.columns(np.zeros((n, 16), np.float32), ["text"] * n), f"{folder}/{n}")
    return partial(toys.load, f"{folder}/{n}")


def feature_epoch(name, folder, count, as_stream=False, **options):
    feature = FEATURES[name](tempfile.mkdtemp(dir=folder), count)

    def run():
        ds = toys.shuffle(feature.stream(), buffer=1000) if as_stream else feature.view()
        settings = {"shuffle": not as_stream, "collate_fn": feature.collate_fn, **options}
        deque(toys.batches(ds, feature.size, **settings), 0)

    return run


JOBS = {
    "an epoch of arrays": lambda n: epoch(table(n)),
    "a seeded, sharded epoch": lambda n: epoch(table(n), seed=0, shard=(0, 4)),
    "an epoch of a concat that grew a part at a time": lambda n: epoch(
        reduce(toys.concat, small_tables(n))
    ),
    "a bucketed, padded epoch": lambda n: epoch(tokens(n), bucket=0, collate_fn={0: Pad()}),
    "a stratified split": lambda n: toys.split(table(n), 0.8, stratify=1),
}
FEATURE_JOBS = [
    ("images", 1000, "on threads", {"threads": 2}),
    ("pack and Tokens", 30_000, "of a stream", {"as_stream": True}),
    ("flat_map", 30_000, "of a stream", {"as_stream": True}),
    ("windows with groups", 1_000_000, "on threads", {"threads": 2}),
    ("parquet", 1_000_000, "on threads", {"threads": 2}),
    ("tar", 20_000, "as a stream", {"as_stream": True}),
    ("a checked store", 100_000, "on threads", {"threads": 2}),
]


def tenfold(folder):
    runs = {
        f"{name}, {ROWS:,} rows": [partial(job, n) for n in (ROWS, ROWS // 10)]
        for name, job in JOBS.items()
    }
    for name, count, how, options in FEATURE_JOBS:
        sizes = count, count // 10
        runs[f"{name} {how}, {count:,} rows"] = [
            feature_epoch(name, folder, n, **options) for n in sizes
        ]
    for name, (large, small) in runs.items():
        large(), small()  # Makes the data.
        yield Case(
            f"time: {name}",
            large,
            {TEN: lambda small=small: [small() and None for _ in range(10)]},
            drain=False,
            unchecked=(TEN,),
        )
    for name, (large, small) in runs.items():
        yield Case(
            f"memory: {name}",
            partial(peak, large),
            {TEN: lambda small=small: 10 * peak(small)},
            unchecked=(TEN,),
            megabytes=operator.call,
        )


def beside_less(name, run, less, small, target=None):
    return Case(name, run, {less: small}, {less: target}, drain=False, unchecked=(less,))


def cases():
    with tempfile.TemporaryDirectory() as folder:
        yield from tenfold(folder)
        large, small = opened(folder, 2_000_000), opened(folder, 10)
        yield beside_less("open a store of 2,000,000 rows", large, "10 rows", small, 1 / 1.5)
        many, few = (partial(epoch, lines_in(folder, count)) for count in (3000, 30))
        yield beside_less("a shuffled epoch of the lines of 3,000 files", many, "30 files", few)

    job, small = f"a batch of {HUGE:,} rows on 1,024 ranks", partial(first_batch, 10**6, 0)
    steps = {"the first": 0, "resuming at 90%": HUGE * 9 // 10 // 1024 // 64}
    runs = {where: partial(first_batch, HUGE, step) for where, step in steps.items()}
    for where, run in runs.items():
        yield beside_less(f"{job}: {where}", run, "the first of 1,000,000", small, 1 / 3)
    for where, run in runs.items():
        yield Case(f"memory of that batch: {where}", run, {}, megabytes=peak, budget=100)
