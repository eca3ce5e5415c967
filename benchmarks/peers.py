"""The pieces that people write by hand, which the suites build their peers from."""

from collections import deque
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import from_numpy
from torch.utils.data import DataLoader, IterableDataset

from benchmarks.harness import permutation

STOCK, TAKE = "DataLoader", "ndarray.take"


class Pairs:
    """The Dataset class that people write."""

    def __init__(self, X, y):
        self.X, self.y = X, y.tolist()

    def __len__(self):
        return len(self.X)

    def __getitem__(self, i):
        return self.X[i], self.y[i]


class Rows:
    """A Dataset with any function for a row."""

    def __init__(self, length, row):
        self.length, self.row = length, row

    def __len__(self):
        return self.length

    def __getitem__(self, i):
        return self.row(i)


class Batches(Rows):
    """A Dataset whose function reads a whole batch, given an array of row numbers."""

    def __getitems__(self, index):
        return self.row(np.array(index))


class Forwards(IterableDataset):
    def __init__(self, rows):
        self.rows = rows

    def __iter__(self):
        return iter(self.rows())


def same(batch):
    return batch


def order(length, size):
    """A shuffled DataLoader's batches of row numbers, as arrays."""
    rows = permutation(length).numpy()
    return (rows[start : start + size] for start in range(0, length, size))


def take(size, *arrays):
    """A shuffled epoch in which each batch is one ``take`` from each array."""
    for index in order(len(arrays[0]), size):
        yield [from_numpy(array.take(index, 0)) for array in arrays]


def stack_pairs(rows):
    """A collator that knows each row to be an array and an integer, and checks nothing."""
    features, labels = zip(*rows, strict=True)
    return [from_numpy(np.array(features)), from_numpy(np.array(labels))]


def pair_loop(dataset, size):
    return (stack_pairs([dataset[i] for i in rows.tolist()]) for rows in order(len(dataset), size))


def as_tensors(arrays):
    return [from_numpy(array) for array in arrays]


def array_workers(length, read, size, **options):
    """Workers that send ``read(index)`` as arrays, which is quicker than small shared tensors."""
    loader = DataLoader(Batches(length, read), size, shuffle=True, collate_fn=same, **options)
    return map(as_tensors, loader)


def on_threads(read, batches, threads):
    """``map(read, batches)``, with each thread one batch ahead."""
    with ThreadPoolExecutor(threads) as pool:
        running = deque()
        for index in batches:
            running.append(pool.submit(read, index))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def crop_and_flip(images, padding=4):
    """A random crop and flip for each image of a batch of bytes, channels first."""
    count, _, *size = images.shape
    padded = np.pad(images, [(0, 0), (0, 0), (padding, padding), (padding, padding)])
    # One call yields the three numbers that torchvision would draw for each image in turn.
    places = 2 * padding + 1
    top, left, coin = torch.randint(places * 2**24, (count, 3)).numpy().T
    crops = sliding_window_view(padded, size, (2, 3))[
        np.arange(count), :, top % places, left % places
    ]
    flipped = coin % 2**24 < 2**23
    crops[flipped] = crops[flipped, ..., ::-1]
    return crops


def image_batches(images, labels, size, mean, std, augment=same):
    """A shuffled epoch of bytes, channels first, augmented and normalised once a batch."""
    mean, std = (255 * torch.tensor(each).view(-1, 1, 1) for each in (mean, std))
    for index in order(len(labels), size):
        x = from_numpy(augment(images.take(index, 0))).float()
        yield [x.sub_(mean).div_(std), from_numpy(labels.take(index))]
