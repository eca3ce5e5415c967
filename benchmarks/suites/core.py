"""Shuffled batches of arrays and of foreign rows, in one process."""

from functools import partial

import numpy as np
import torch
from tensordict import TensorDict
from torch.utils.data import (
    BatchSampler,
    ConcatDataset,
    DataLoader,
    RandomSampler,
    Subset,
    TensorDataset,
)

import toys
from benchmarks.harness import LIMIT, Case, permutation, shuffled
from benchmarks.peers import STOCK, TAKE, Pairs, pair_loop, same, take

RNG = np.random.default_rng(0)
SAMPLER, BLOCKS = "BatchSampler as sampler", "take 1 MB, then split"
INDEXING, COPY = "tensor[idx]", "one copy of the array"


def labelled(*shape, dtype=np.float32):
    return (RNG.random(shape, np.float32) * 255).astype(dtype), RNG.integers(0, 10, shape[0])


def arrays(name, X, y, size, targets, tensors=False):
    Xt, yt = torch.from_numpy(X), torch.from_numpy(y)
    stock = TensorDataset(Xt, yt)
    table = TensorDict({"X": Xt, "y": yt}, [len(X)])

    def batch_sampler():
        sampler = BatchSampler(RandomSampler(stock), size, drop_last=False)
        return DataLoader(stock, batch_size=None, sampler=sampler)

    def tensordict():
        loader = DataLoader(table, size, shuffle=True, collate_fn=same)
        return ((batch["X"], batch["y"]) for batch in loader)

    def in_blocks():
        count = max(10**6 // (size * X[0].nbytes), 1)
        for block in take(count * size, np.ascontiguousarray(X), y):
            yield from zip(*(column.split(size) for column in block), strict=True)

    peers = {
        STOCK: lambda: DataLoader(stock, size, shuffle=True),
        SAMPLER: batch_sampler,
        "tensordict": tensordict,
        INDEXING: lambda: ((Xt[i], yt[i]) for i in shuffled(len(X), size)),
        TAKE: lambda: take(size, np.ascontiguousarray(X), y),
        BLOCKS: in_blocks,
    }
    return Case(
        name,
        lambda: toys.batches(stock if tensors else toys.columns(X, y), size, shuffle=True),
        peers,
        targets,
    )


def subset_of_concat():
    parts = [labelled(25_000, 32) for _ in range(8)]
    rows = RNG.permutation(200_000)[:160_000]
    listed = rows.tolist()

    def stock():
        datasets = [TensorDataset(*map(torch.from_numpy, part)) for part in parts]
        return Subset(ConcatDataset(datasets), listed)

    def ours():
        return toys.subset(toys.concat(*(toys.columns(*part) for part in parts)), rows)

    def joined():
        whole = [np.concatenate(column) for column in zip(*parts, strict=True)]
        for index in np.split(rows.take(permutation(len(rows))), len(rows) // 256):
            yield [torch.from_numpy(column.take(index, 0)) for column in whole]

    peers = {
        STOCK: lambda: DataLoader(stock(), 256, shuffle=True),
        "concatenate, then take": joined,
    }
    for name, make in {"toys' functions": ours, "torch's classes": stock}.items():
        yield Case(
            f"subset of a concat of 8, batch 256: made with {name}",
            lambda make=make: toys.batches(make(), 256, shuffle=True),
            peers,
            {STOCK: 25},
        )


def foreign(name, dataset, size, target):
    peers = {
        STOCK: partial(DataLoader, dataset, size, shuffle=True),
        "a bare loop": partial(pair_loop, dataset, size),
    }
    return Case(name, partial(toys.batches, dataset, size, shuffle=True), peers, {STOCK: target})


def cases():
    X, y = labelled(200_000, 32)
    limits = {TAKE: LIMIT, BLOCKS: LIMIT}
    job, targets = "200,000 x 32 float32", {STOCK: 40, SAMPLER: 10, INDEXING: 3, **limits}
    yield arrays(f"{job}: batch 64", X, y, 64, targets)
    yield arrays(f"{job}: in a TensorDataset, batch 64", X, y, 64, targets, tensors=True)
    yield arrays(f"{job}: batch 1,024", X, y, 1024, targets | {STOCK: 100, INDEXING: 2})
    yield arrays(f"{job} in Fortran order, batch 64", np.asfortranarray(X), y, 64, {})

    images, labels = labelled(50_000, 32, 32, 3, dtype=np.uint8)
    targets = {STOCK: 10, SAMPLER: 5, "tensordict": 5, INDEXING: 3, COPY: 1 / 1.5, **limits}
    case = arrays("50,000 x 32x32x3 uint8, batch 128", images, labels, 128, targets)
    case.peers[COPY], case.unchecked = images.copy, (COPY,)
    yield case
    yield from subset_of_concat()
    yield foreign("200,000 foreign (array, int) rows, batch 64", Pairs(X, y), 64, 3)

    for job, rows, size in ("10,000 rows, batch 1", 10_000, 1), ("10 rows, batch 4", 10, 4):
        yield arrays(f"{job}: arrays", X[:rows], y[:rows], size, {STOCK: 1})
        yield foreign(f"{job}: foreign", Pairs(X[:rows], y[:rows]), size, 1)
