"""Whole training runs, in which only the loader differs."""

import statistics
import tempfile
import time
from collections import defaultdict
from functools import partial

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from torchvision import transforms

import toys
from benchmarks.harness import Case
from benchmarks.peers import STOCK, TAKE, crop_and_flip, image_batches, take
from tests.photos import made

EPOCHS = 2
BY_HAND = "NumPy on whole batches"


def train(make_model, epoch, shares):
    """Return the final weights, and add to ``shares`` how much of the loop went on waiting."""
    model = make_model()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    start, busy = time.perf_counter(), 0.0
    for _ in range(EPOCHS):
        for x, y in epoch():
            came = time.perf_counter()
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x), y).backward()
            optimizer.step()
            busy += time.perf_counter() - came
    shares.append(1 - busy / (time.perf_counter() - start))
    return nn.utils.parameters_to_vector(model.parameters()).detach()


def equal_weights(ours, theirs):
    assert ours.isfinite().all() and torch.equal(ours, theirs)


def close_weights(ours, theirs):
    """For a peer whose batches are rounded in another way."""
    assert (ours - theirs).norm() < 0.01 * ours.norm()


def one_word(name, make_model, ds, size, expert, expert_epoch, expert_check=close_weights):
    shares = defaultdict(list)

    def through(kind, side):
        def run():
            loader = kind(ds, size, shuffle=True)
            return train(make_model, lambda: loader, shares[side])

        return run

    def waiting():
        before, after = (statistics.median(shares[side]) for side in (STOCK, "toys"))
        return f"the loop waits {before:.0%} of its time before, and {after:.0%} after"

    return Case(
        f"{name}, {len(ds):,} rows, {EPOCHS} epochs, batch {size}",
        through(toys.batches, "toys"),
        {
            STOCK: through(DataLoader, STOCK),
            expert: lambda: train(make_model, partial(expert_epoch, size), []),
        },
        check=equal_weights,
        drain=False,
        checks={expert: expert_check},
        remark=waiting,
    )


def mnist(folder):
    ds, mean, std = made("MNIST", folder, 10_000), [0.1307], [0.3081]
    ds.transform = transforms.Compose([transforms.ToTensor(), transforms.Normalize(mean, std)])

    def model():
        return nn.Sequential(nn.Flatten(), nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10))

    def epoch(size):
        return image_batches(ds.data[:, None].numpy(), ds.targets.numpy(), size, mean, std)

    return one_word("an MLP on MNIST's format", model, ds, 64, BY_HAND, epoch)


def cifar(folder):
    ds, mean, std = made("CIFAR10", folder, 2500), [0.491, 0.482, 0.447], [0.247, 0.243, 0.262]
    steps = [transforms.RandomCrop(32, padding=4), transforms.RandomHorizontalFlip()]
    steps += [transforms.ToTensor(), transforms.Normalize(mean, std)]
    ds.transform = transforms.Compose(steps)
    pixels, labels = ds.data.transpose(0, 3, 1, 2).copy(), np.array(ds.targets)

    def model():
        return nn.Sequential(
            *(nn.Conv2d(3, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Flatten(), nn.Linear(32 * 8 * 8, 10)),
        )

    def epoch(size):
        return image_batches(pixels, labels, size, mean, std, crop_and_flip)

    name = "two convolutions on CIFAR's format, with crops and flips"
    return one_word(name, model, ds, 128, BY_HAND, epoch)


def tabular():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((50_000, 32), np.float32)
    y = (X @ rng.standard_normal((32, 4))).argmax(1)
    ds = TensorDataset(torch.from_numpy(X), torch.from_numpy(y))

    def model():
        layers = nn.Linear(32, 128), nn.ReLU(), nn.Linear(128, 64), nn.ReLU(), nn.Linear(64, 4)
        return nn.Sequential(*layers)

    name = "an MLP on a table of 32 features"
    return one_word(name, model, ds, 256, TAKE, lambda size: take(size, X, y), equal_weights)


def cases():
    with tempfile.TemporaryDirectory() as folder:
        yield mnist(folder)
        yield cifar(folder)
    yield tabular()
