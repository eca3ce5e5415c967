"""Every way of reading a view, at sizes, shapes and dtypes that the other suites leave out."""

import time

import datasets
import grain
import numpy as np
import torch
from sklearn.model_selection import GroupShuffleSplit, train_test_split
from spdl.pipeline import PipelineBuilder
from tensordict import TensorDict
from torch.utils.data import (
    ConcatDataset,
    DataLoader,
    StackDataset,
    Subset,
    TensorDataset,
    random_split,
)

import toys
from benchmarks.harness import Case, same_values, shuffled
from benchmarks.suites.algebra import Rows

RNG = np.random.default_rng(1)


def numbers(*shape, dtype="float32"):
    return RNG.integers(0, 100, shape, np.int8).astype(dtype)


def once(name, ours, peers, check=same_values):
    return Case(name, ours, peers, dict.fromkeys(peers, 1), check=check, drain=False)


def same_sizes(ours, theirs):
    """For jobs whose result is random in another way."""
    assert list(map(len, ours)) == list(map(len, theirs))


def batches(name, columns, size, steps=200, others=False):
    """Shuffled batches, up to ``steps`` of them, so that the slowest peer finishes."""
    n = len(columns[0])
    tensors = list(map(torch.from_numpy, columns))
    names = [f"c{j}" for j in range(len(columns))]

    def first(batches):
        return (batch for _, batch in zip(range(steps), batches, strict=False))

    def order():
        return (index.numpy() for index in first(shuffled(n, size)))

    def tensordict():
        table = TensorDict(dict(zip(names, tensors, strict=True)), [n])
        loader = DataLoader(table, size, shuffle=True, collate_fn=lambda batch: batch)
        return (list(batch.values()) for batch in first(loader))

    def grain_batches():
        source = grain.MapDataset.source(StackDataset(*columns))
        rows = grain.MapDataset.source(np.concatenate(list(order()))).map(source.__getitem__)
        return rows.batch(size).to_iter_dataset(grain.ReadOptions(0, 0))

    peers = {
        "DataLoader": lambda: first(DataLoader(TensorDataset(*tensors), size, shuffle=True)),
        "tensordict": tensordict,
    }
    if others:
        arrow = datasets.Dataset.from_dict(dict(zip(names, columns, strict=True)))
        arrow = arrow.with_format("torch")
        peers["Grain"] = grain_batches
        peers["Hugging Face"] = lambda: (arrow[index] for index in order())
    return Case(
        f"{name}, batch {size:,}" + f", first {steps} batches" * (steps * size < n),
        lambda: first(toys.batches(toys.columns(*columns), size, shuffle=True)),
        peers,
        dict.fromkeys(peers, 1),
    )


def all_batches():
    tiny = [numbers(100, 7, dtype="float64"), numbers(100, dtype="int16")]
    for size in (1, 32, 4096):
        yield batches("100 x 7 float64", tiny, size, others=size == 32)
    tall = [numbers(5_000_000, dtype="int32")]
    for size, steps in ((1, 5000), (4096, 40)):
        yield batches("5,000,000 x 1 int32", tall, size, steps)
    wide = list(numbers(1000, 2000, dtype="float16"))
    for size, steps in ((1, 20), (256, 2)):
        yield batches("2,000 rows of 1,000 float16 columns", wide, size, steps)
    odd = [numbers(10_000, 3, 17, dtype="int16"), numbers(10_000, dtype="bool")]
    yield batches("10,000 x 3x17 int16", odd, 100, others=True)
    yield batches("500 x 3x224x224 float32", [numbers(500, 3, 224, 224)], 32)


def rows():
    X, y = numbers(5_000_000, 4), numbers(5_000_000, dtype="int64")
    some = RNG.integers(0, len(X), 10_000).tolist()
    chosen = RNG.permutation(len(X))
    Xt, yt = torch.from_numpy(X), torch.from_numpy(y)
    ds, stock = toys.columns(X, y), StackDataset(X, y)
    pairs = {
        "columns of arrays": (ds, stock),
        "columns of tensors": (toys.columns(Xt, yt), TensorDataset(Xt, yt)),
        "a subset": (ds[chosen], Subset(stock, chosen)),
        "a concat": (toys.concat(ds, ds), ConcatDataset([stock, stock])),
        "a zip": (toys.zip(X[:, None], y), stock),
    }
    for name, (ours, theirs) in pairs.items():
        yield once(
            f"10,000 single rows of {name}",
            lambda ds=ours: [ds[i] for i in some],
            {"torch's wrapper": lambda ds=theirs: [ds[i] for i in some]},
        )
    for n in (100, 20_000):
        small = StackDataset(X[:n], y[:n])
        yield once(
            f"iterating {n:,} rows",
            lambda n=n: list(ds[:n]),
            {"torch's wrapper": lambda small=small: list(small)},
        )
    by_hand = Rows(20_000, lambda i: (np.negative(X[i]), y[i]))
    mapped = toys.map(ds[:20_000], np.negative, column=0)
    yield once(
        "iterating 20,000 mapped rows",
        lambda: list(mapped),
        {"a Dataset class": lambda: [by_hand[i] for i in range(20_000)]},
    )
    source = grain.MapDataset.source(stock)
    yield once(
        "a slice of 5,000,000 rows", lambda: ds[10::2][7], {"Grain": lambda: source[10::2][7]}
    )


def whole(n):
    X, y = numbers(n, 4), numbers(n, dtype="int64") % 3
    groups, index = np.arange(n) // 5, RNG.permutation(n)
    ds, table = toys.columns(X, y), TensorDict({"X": X, "y": y}, [n])
    yield once(
        f"arrays of a shuffled subset, {n:,} rows",
        lambda: toys.arrays(ds[index]),
        {
            "X[index]": lambda: (X[index], y[index]),
            "tensordict": lambda: list(table[index].values()),
        },
    )
    yield once(
        f"split, {n:,} rows",
        lambda: toys.split(ds, [0.8, 0.2]),
        {"random_split": lambda: random_split(ds, [0.8, 0.2])},
        same_sizes,
    )
    yield once(
        f"stratified split, {n:,} rows",
        lambda: toys.split(ds, [0.8, 0.2], stratify=1),
        {"scikit-learn": lambda: train_test_split(np.arange(n), test_size=0.2, stratify=y)},
        same_sizes,
    )
    yield once(
        f"grouped split, {n:,} rows",
        lambda: toys.split(ds, [0.8, 0.2], groups=groups),
        {"scikit-learn": lambda: next(GroupShuffleSplit(1, test_size=0.2).split(X, groups=groups))},
        same_sizes,
    )
    arrow = datasets.Dataset.from_dict({"y": y})
    labels = toys.columns(y=y)
    yield once(
        f"shuffle, {n:,} rows",
        lambda: [toys.shuffle(labels)],
        {"Hugging Face": lambda: [arrow.shuffle(0)]},
        same_sizes,
    )
    yield once(
        f"mix, {n:,} rows",
        lambda: [toys.mix(labels, labels)],
        {"Hugging Face": lambda: [datasets.interleave_datasets([arrow, arrow])]},
        same_sizes,
    )
    by_batch = arrow.with_format("numpy")
    yield once(
        f"batched filter, {n:,} rows",
        lambda: [toys.filter(labels, lambda y: y > 0, column="y", batched=True)],
        {"Hugging Face": lambda: [by_batch.filter(lambda rows: rows["y"] > 0, batched=True)]},
        same_sizes,
    )


def leaks():
    whole = toys.columns(numbers(10_000_000, 1))
    half = whole[:5_000_000]
    doubled = toys.concat(half, toys.map(half, np.negative, column=0))
    peer = "a split without copies"
    yield Case(
        "split of 10,000,000 rows with copies",
        lambda: toys.split(doubled, 0.8),
        {peer: lambda: toys.split(whole, 0.8)},
        {peer: 1 / 3},
        drain=False,
        unchecked=(peer,),
    )
    X = RNG.random((1_000_000, 32), np.float32)
    train, test = toys.split(toys.columns(X), 0.8)
    yield once(
        "assert_no_leak, 1,000,000 x 32",
        lambda: toys.testing.assert_no_leak(train, test) is None,
        {"a set of each row's bytes": lambda: len({row.tobytes() for row in X}) == len(X)},
    )


def python_values():
    cells = [list(range(size)) for size in RNG.integers(1, 50, 100_000).tolist()]
    packed = toys.columns(cells, range(len(cells)))
    yield once(
        "lengths of 100,000 packed sequences",
        lambda: toys.lengths(packed),
        {"len of each list": lambda: np.array(list(map(len, cells)))},
    )
    yield once(
        "shape of 100,000 packed sequences",
        lambda: toys.shape(packed)[0] == (None,),
        {"len of each list": lambda: len(set(map(len, cells))) > 1},
    )
    foreign = Rows(50_000, lambda i: (cells[i], i))
    yield once(
        "filter of 50,000 foreign rows",
        lambda: len(toys.filter(foreign, lambda row: row[1] % 3)),
        {"a comprehension": lambda: len([i for i in range(50_000) if foreign[i][1] % 3])},
    )
    X = numbers(50_000, 8)
    pairs = Rows(len(X), lambda i: (X[i], i))
    yield once(
        "arrays of 50,000 foreign rows",
        lambda: toys.arrays(pairs),
        {
            "a comprehension": lambda: [
                *map(np.array, zip(*[pairs[i] for i in range(len(X))], strict=True))
            ]
        },
    )
    yield once(
        "shape of 50,000 foreign rows",
        lambda: toys.shape(pairs),
        {"a comprehension": lambda: {tuple(map(np.shape, pairs[i])) for i in range(len(X))}.pop()},
    )


def threads():
    waiting = Rows(1024, lambda i: time.sleep(0.002) or i)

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

    peers = {"SPDL": spdl, "Grain": grain_threads}
    yield Case(
        "rows that each wait 2 ms, in order, batch 16, 16 threads",
        lambda: toys.batches(waiting, 16, threads=16),
        peers,
        dict.fromkeys(peers, 1),
    )


def cases():
    datasets.disable_progress_bars()
    yield from all_batches()
    yield from rows()
    yield from whole(100)
    yield from whole(5_000_000)
    yield from leaks()
    yield from python_values()
    yield from threads()
