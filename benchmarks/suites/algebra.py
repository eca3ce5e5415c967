"""Shuffled batches of composed datasets, beside the Dataset class that each replaces."""

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch.utils.data import ConcatDataset, DataLoader, TensorDataset

import toys
from benchmarks.harness import LIMIT, Case
from benchmarks.peers import STOCK, Pairs, Rows, order, pair_loop, take
from benchmarks.suites.core import labelled

SIZE = 256
VIEW, OFFSETS = "sliding_window_view[idx]", "X[idx[:, None] + arange]"


def beside(name, ours, theirs, expert, targets=None):
    return Case(
        name,
        lambda: toys.batches(ours(), SIZE, shuffle=True),
        {STOCK: lambda: DataLoader(theirs(), SIZE, shuffle=True), **expert},
        targets or {},
    )


def windows(shape, size):
    series = labelled(*shape)[0]
    count = len(series) - size + 1

    def by_hand():
        view = np.moveaxis(sliding_window_view(series, size, axis=0), -1, 1)
        return ([torch.from_numpy(view[index])] for index in order(count, SIZE))

    def by_offsets():
        steps = np.arange(size)
        return ([torch.from_numpy(series[index[:, None] + steps])] for index in order(count, SIZE))

    return beside(
        f"windows, batch {SIZE}: {size} steps of {' x '.join(f'{n:,}' for n in shape)} float32",
        lambda: toys.windows(toys.columns(series), size),
        lambda: Rows(count, lambda i: (series[i : i + size],)),
        {OFFSETS: by_offsets, VIEW: by_hand},
        {STOCK: 10, OFFSETS: 2, VIEW: LIMIT},
    )


def many_parts(count, rows):
    parts = [labelled(rows, 32) for _ in range(count)]

    def joined():
        return take(SIZE, *map(np.concatenate, zip(*parts, strict=True)))

    return beside(
        f"concat of {count:,} parts of {rows} rows, batch {SIZE}",
        lambda: toys.concat(*(toys.columns(*part) for part in parts)),
        lambda: ConcatDataset([TensorDataset(*map(torch.from_numpy, part)) for part in parts]),
        {"concatenate, then take": joined},
        {STOCK: 3},
    )


def maps():
    X, y = labelled(50_000, 32)
    ds, pairs = toys.columns(X, y), Pairs(X, y)
    roots = Rows(len(X), lambda i: (np.sqrt(X[i]), y[i]))

    def on_batches():
        for index in order(len(X), SIZE):
            yield torch.from_numpy(np.sqrt(X.take(index, 0))), torch.from_numpy(y.take(index))

    yield beside(
        f"batched map of 50,000 x 32, batch {SIZE}",
        lambda: toys.map(ds, np.sqrt, column=0, batched=True),
        lambda: roots,
        {"take, then the function": on_batches},
    )

    def by_row(variant, ours, theirs):
        name = f"a function of each of 50,000 rows, batch {SIZE}: {variant}"
        return beside(name, ours, lambda: theirs, {"a bare loop": lambda: pair_loop(theirs, SIZE)})

    yield by_row("map", lambda: toys.map(ds, np.sqrt, column=0), roots)
    yield by_row(
        "augment",
        lambda: toys.augment(ds, lambda x, rng: x * (rng.random() < 1), column=0),
        Rows(len(X), lambda i: (X[i] * (np.random.random() < 1), y[i])),
    )
    yield by_row(
        "map of foreign rows",
        lambda: toys.map(pairs, np.sqrt, column=0),
        Rows(len(X), lambda i: (np.sqrt((row := pairs[i])[0]), row[1])),
    )


def cases():
    yield windows((50_000,), 64)
    yield windows((200_000, 8), 32)
    yield many_parts(1000, 50)
    yield from maps()
