"""Sizes, shapes and interfaces that the other suites leave out."""

import tempfile
from collections.abc import Mapping
from functools import partial

import numpy as np
import torch
from accelerate import Accelerator
from sklearn.model_selection import GroupShuffleSplit, train_test_split
from tensordict import TensorDict
from torch.utils.data import (
    ConcatDataset,
    DataLoader,
    StackDataset,
    Subset,
    TensorDataset,
    default_collate,
    random_split,
)

import toys
from benchmarks.features import FEATURES
from benchmarks.harness import Case, same_values
from benchmarks.peers import STOCK, TAKE, Forwards, Rows, on_threads, order, same, take

RNG = np.random.default_rng(1)


def numbers(*shape, dtype="float32"):
    return RNG.integers(0, 100, shape, np.int8).astype(dtype)


def once(name, ours, peers, check=same_values):
    """The usual peer, which comes first, is the one to beat."""
    return Case(name, ours, peers, {next(iter(peers)): 1}, check=check, drain=False)


def same_sizes(ours, theirs):
    """For jobs whose result is random in another way."""
    assert list(map(len, ours)) == list(map(len, theirs))


def batches(name, columns, size):
    tensors = list(map(torch.from_numpy, columns))

    def tensordict():
        table = TensorDict({f"c{j}": each for j, each in enumerate(tensors)}, [len(columns[0])])
        loader = DataLoader(table, size, shuffle=True, collate_fn=same)
        return (list(batch.values()) for batch in loader)

    peers = {
        STOCK: lambda: DataLoader(TensorDataset(*tensors), size, shuffle=True),
        "tensordict": tensordict,
        TAKE: partial(take, size, *columns),
    }
    return Case(
        f"other shapes: {name}, batch {size:,}",
        lambda: toys.batches(toys.columns(*columns), size, shuffle=True),
        peers,
        {STOCK: 1, "tensordict": 1},
    )


def single_rows():
    X, y = numbers(5_000_000, 4), numbers(5_000_000, dtype="int64")
    some, chosen = RNG.integers(0, len(X), 10_000).tolist(), RNG.permutation(len(X))
    ds, stock = toys.columns(X, y), StackDataset(X, y)
    ways = {
        "a subset": (ds[chosen], Subset(stock, chosen), lambda: chosen.take(some).tolist()),
        "a concat": (toys.concat(ds, ds), ConcatDataset([stock, stock]), lambda: some),
    }
    for name, (ours, theirs, rows) in ways.items():
        yield once(
            f"10,000 single rows: of {name}",
            lambda ds=ours: [ds[i] for i in some],
            {
                "torch's wrapper": lambda ds=theirs: [ds[i] for i in some],
                "the arrays themselves": lambda rows=rows: [(X[i], y[i]) for i in rows()],
            },
        )


def group_shuffle_split(groups):
    return next(GroupShuffleSplit(1, test_size=0.2).split(groups, groups=groups))


def split_groups(groups):
    count = groups.max() + 1
    is_test = (RNG.permutation(count) < count // 5).take(groups)
    return np.flatnonzero(~is_test), np.flatnonzero(is_test)


def whole(n):
    X, y = numbers(n, 4), numbers(n, dtype="int64") % 3
    groups, index = np.arange(n) // 5, RNG.permutation(n)
    ds, job = toys.columns(X, y), f"choosing among {n:,} rows"

    def stratified():
        rows = RNG.permutation(n)
        by_class = rows.take(y.take(rows).astype(np.uint8).argsort(kind="stable"))
        is_test = np.zeros(n, bool)
        is_test[by_class[::5]] = True
        is_test = is_test.take(rows)
        return rows[~is_test], rows[is_test]

    yield once(
        f"{job}: arrays of a subset",
        lambda: toys.arrays(ds[index]),
        {
            "the library call": lambda: (X[index], y[index]),
            "NumPy by hand": lambda: (X.take(index, 0), y.take(index)),
        },
    )
    splits = {
        "split": (
            {},
            lambda: random_split(ds, [0.8, 0.2]),
            lambda: np.split(RNG.permutation(n), [n * 4 // 5]),
        ),
        "stratified split": (
            {"stratify": 1},
            lambda: train_test_split(np.arange(n), test_size=0.2, stratify=y),
            stratified,
        ),
        "grouped split": (
            {"groups": groups},
            partial(group_shuffle_split, groups),
            partial(split_groups, groups),
        ),
    }
    for name, (options, usual, expert) in splits.items():
        yield once(
            f"{job}: {name}",
            partial(toys.split, ds, [0.8, 0.2], **options),
            {"the library call": usual, "NumPy by hand": expert},
            same_sizes,
        )


def leaks():
    X = RNG.random((500_000, 32), np.float32)
    train, test = toys.split(toys.columns(X), 0.8)
    weights = RNG.integers(2**62, size=16) | 1
    return once(
        "assert_no_leak, 500,000 x 32",
        lambda: toys.testing.assert_no_leak(train, test) is None,
        {
            "a set of each row's bytes": lambda: len({row.tobytes() for row in X}) == len(X),
            "sorted hashes": lambda: np.diff(np.sort(X.view(np.int64) @ weights)).all(),
        },
    )


def split_with_copies():
    plain = toys.columns(numbers(4_000_000, 1))
    half = plain[:2_000_000]
    doubled = toys.concat(half, toys.map(half, np.negative, column=0))
    sources, floor = np.tile(np.arange(2_000_000), 2), "toys, without copies"
    return Case(
        "split of 4,000,000 rows that keeps copies together",
        lambda: toys.split(doubled, 0.8),
        {
            "GroupShuffleSplit": partial(group_shuffle_split, sources),
            "NumPy by hand": partial(split_groups, sources),
            floor: lambda: toys.split(plain, 0.8),
        },
        {floor: 1 / 3},
        same_sizes,
        drain=False,
    )


def foreign_scans():
    X, job = numbers(50_000, 8), "one pass over 50,000 foreign rows"
    pairs = Rows(len(X), lambda i: (X[i], i))

    def rows():
        return (pairs[i] for i in range(len(pairs)))

    scans = {
        "filter": (
            lambda: len(toys.filter(pairs, lambda row: row[1] % 3)),
            lambda: len([i for i in range(len(pairs)) if pairs[i][1] % 3]),
        ),
        "arrays": (
            lambda: toys.arrays(pairs),
            lambda: [np.array(column) for column in zip(*rows(), strict=True)],
        ),
        "shape": (
            lambda: toys.shape(pairs),
            lambda: {tuple(map(np.shape, row)) for row in rows()}.pop(),
        ),
    }
    for name, (ours, theirs) in scans.items():
        yield once(f"{job}: {name}", ours, {"a comprehension": theirs})


def through_workers(feature):
    options = {"batch_size": feature.size, "shuffle": True, "num_workers": 2}

    def expert():
        loader = DataLoader(feature.batches(), collate_fn=partial(converted, as_array), **options)
        return (converted(as_tensor, batch) for batch in loader)

    return (
        lambda: toys.batches(feature.view(), collate_fn=feature.collate_fn, **options),
        lambda: DataLoader(feature.rows(), **options),
        expert,
    )


def as_array(value):
    """Shared memory only pays for a large tensor, so an expert sends the others by value."""
    return value.numpy() if torch.is_tensor(value) and value.nbytes < 2**20 else value


def as_tensor(value):
    return torch.from_numpy(value) if isinstance(value, np.ndarray) else value


def converted(convert, batch):
    if isinstance(batch, dict):
        return {key: convert(value) for key, value in batch.items()}
    return list(map(convert, batch))


def through_threads(feature):
    options = {"shuffle": True, "threads": 2, "collate_fn": feature.collate_fn}

    def usual():
        ds = feature.rows()

        def read(index):
            return default_collate([ds[i] for i in index.tolist()])

        return on_threads(read, order(len(ds), feature.size), 2)

    def expert():
        ds = feature.batches()
        return on_threads(ds.row, order(len(ds), feature.size), 2)

    return lambda: toys.batches(feature.view(), feature.size, **options), usual, expert


def through_accelerate(feature):
    prepare = Accelerator(cpu=True).prepare_data_loader
    options = {"batch_size": feature.size, "shuffle": True}
    return (
        lambda: prepare(toys.batches(feature.view(), collate_fn=feature.collate_fn, **options)),
        lambda: prepare(DataLoader(feature.rows(), **options)),
        lambda: prepare(DataLoader(feature.batches(), collate_fn=same, **options)),
    )


def through_a_stream(feature):
    size = feature.size

    def usual():
        ds = feature.rows()
        return DataLoader(Forwards(lambda: (ds[i] for i in range(len(ds)))), size)

    def expert():
        ds = feature.batches()
        rows = np.arange(len(ds))
        return (ds.row(rows[start : start + size]) for start in range(0, len(ds), size))

    return (
        lambda: toys.batches(feature.stream(), size, collate_fn=feature.collate_fn),
        usual,
        expert,
    )


STREAM, WORKERS, THREADS, REBUILT = "a stream", "2 workers", "2 threads", "Accelerate"
INTERFACES = {
    STREAM: through_a_stream,
    WORKERS: through_workers,
    THREADS: through_threads,
    REBUILT: through_accelerate,
}

# Any feature runs through any interface. There is only time for the one where it did worst at each
# size, and one more.
PLAN = {
    "images": {20: [STREAM], 1000: [REBUILT, WORKERS]},
    "pack and Tokens": {100: [STREAM], 20_000: [STREAM, THREADS]},
    "flat_map": {100: [STREAM], 30_000: [THREADS, REBUILT]},
    "windows with groups": {500: [STREAM], 150_000: [STREAM, REBUILT]},
    "parquet": {500: [STREAM], 100_000: [STREAM, THREADS]},
    "tar": {100: [STREAM], 20_000: [STREAM, WORKERS]},
    "a checked store": {200: [STREAM], 60_000: [STREAM, THREADS]},
}


def same_columns(ours, theirs):
    """A collator of rows cannot add the flag ``use_cache``, so that is left out."""

    def columns(batch):
        if isinstance(batch, Mapping):
            return [column for key, column in batch.items() if key != "use_cache"]
        return batch

    for a, b in zip(ours, theirs, strict=True):
        same_values(columns(a), columns(b))


def other_interfaces():
    for name, sizes in PLAN.items():
        for count, interfaces in sizes.items():
            with tempfile.TemporaryDirectory() as folder:
                feature = FEATURES[name](folder, count)
                for interface in interfaces:
                    ours, usual, expert = INTERFACES[interface](feature)
                    peers = {"a row at a time": usual, "a batch at a time": expert}
                    variant = f"{count:,} rows, {interface}"
                    yield Case(f"{name}: {variant}", ours, peers, check=same_columns)


def cases():
    yield batches(
        "512 rows of 1,000 float16 columns", list(numbers(1000, 512, dtype="float16")), 256
    )
    yield batches("300 x 3x224x224 float32", [numbers(300, 3, 224, 224)], 32)
    yield from single_rows()
    yield from whole(100)
    yield from whole(2_000_000)
    yield split_with_copies()
    yield leaks()
    yield from foreign_scans()
    yield from other_interfaces()
