"""Each job beside ten runs of it on a tenth of the rows: a ratio of 1 is linear growth."""

import operator
import tempfile
from collections import deque
from functools import cache, partial, reduce
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse

import toys
from benchmarks.harness import Case, peak
from toys.collate import Pad
from toys.supervised import LeastSquares

RNG = np.random.default_rng(2)
ROWS, HUGE = 2_000_000, 10**10
TEN = "10 runs on a tenth"


@cache
def table(n):
    return toys.columns(RNG.random((n, 8), np.float32), RNG.integers(0, 5, n))


@cache
def frame(n):
    return pd.DataFrame({"x": RNG.random(n), "name": RNG.integers(0, 10**6, n).astype(str)})


@cache
def sparse(n):
    return scipy.sparse.random_array((n, 50), density=0.05, format="csr", rng=RNG)


@cache
def tokens(n):
    return toys.columns([[7] * size for size in RNG.integers(1, 12, n).tolist()])


def epoch(ds, **options):
    deque(toys.batches(ds, 256, shuffle=True, **options), 0)


def stored(n):
    with tempfile.TemporaryDirectory() as folder:
        toys.save(table(n), f"{folder}/store")
        epoch(toys.load(f"{folder}/store"))


def parts(n):
    return (table(n)[start : start + 500] for start in range(0, n, 500))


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


JOBS = {
    "an epoch of arrays": lambda n: epoch(table(n)),
    "a seeded, sharded epoch": lambda n: epoch(table(n), seed=0, shard=(0, 4)),
    "an epoch of a frame": lambda n: epoch(frame(n)),
    "an epoch of a sparse matrix": lambda n: epoch(toys.columns(sparse(n))),
    "an epoch of windows": lambda n: epoch(toys.windows(table(n), 8)),
    "an epoch of a concat of 500-row slices": lambda n: epoch(toys.concat(*parts(n))),
    "an epoch of a concat that grew a part at a time": lambda n: epoch(
        reduce(toys.concat, small_tables(n))
    ),
    "an epoch of 500-row slices joined by +": lambda n: epoch(reduce(operator.add, parts(n))),
    "a bucketed, padded epoch": lambda n: epoch(tokens(n), bucket=0, collate_fn={0: Pad()}),
    "a stratified split": lambda n: toys.split(table(n), 0.8, stratify=1),
    "a weighted mix": lambda n: toys.mix(table(n), table(n)[::7], weights=[1, 1]),
    "save, load and an epoch": stored,
    "least squares": lambda n: LeastSquares()(table(n)),
}


def cases():
    for name, job in JOBS.items():
        job(ROWS // 10), job(ROWS)  # Makes the data.
        yield Case(
            f"{name}, {ROWS:,} rows",
            lambda job=job: job(ROWS),
            {TEN: lambda job=job: [job(ROWS // 10) and None for _ in range(10)]},
            drain=False,
            unchecked=(TEN,),
        )
        yield Case(
            f"memory of {name}",
            lambda job=job: peak(lambda: job(ROWS)),
            {TEN: lambda job=job: 10 * peak(lambda: job(ROWS // 10))},
            unchecked=(TEN,),
            megabytes=lambda run: run(),
        )
    for step, where in (0, "the first batch"), (HUGE * 9 // 10 // 1024 // 64, "resuming at 90%"):
        small, name = "the first batch of 1,000,000", f"{where} of {HUGE:,} rows on 1,024 ranks"
        run = partial(first_batch, HUGE, step)
        peers = {small: partial(first_batch, 10**6, 0)}
        yield Case(name, run, peers, {small: 1 / 3}, drain=False, unchecked=(small,))
        yield Case(f"memory of {name}", run, {}, megabytes=peak, budget=100)
    for count in 300, 3000:
        with tempfile.TemporaryDirectory() as folder:
            few, many = lines_in(folder, 30), lines_in(folder, count)
            yield Case(
                f"a shuffled epoch of the lines of {count:,} files",
                lambda many=many: epoch(many),
                {"30 files": lambda few=few: epoch(few)},
                drain=False,
                unchecked=("30 files",),
            )
