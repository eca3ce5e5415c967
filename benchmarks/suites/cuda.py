"""Columns on a GPU, delivery to one, and fits on one. The harness waits for the GPU's work."""

import copy
from functools import partial

import numpy as np
import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, Subset, TensorDataset
from torchvision.transforms import v2

import toys
from benchmarks.harness import Case, same_batches, shuffled
from toys.supervised import GradientDescentClassifier

INDEXING, STOCK = "X[idx] on the GPU", "DataLoader, pinned"
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Pairs:
    def __init__(self, X, y):
        self.X, self.y = X.numpy(), y.tolist()

    def __len__(self):
        return len(self.X)

    def __getitem__(self, i):
        return self.X[i], self.y[i]


def order(length, size):
    """A shuffled loader's batches of row numbers, sent to the GPU in one copy."""
    return torch.cat(shuffled(length, length)).cuda().split(size)


def indexed(size, *columns):
    return ([column[rows] for column in columns] for rows in order(len(columns[0]), size))


def labelled(*shape, device="cpu"):
    return torch.randn(shape, device=device), torch.randint(10, shape[:1], device=device)


def resident():
    X, y = labelled(50_000, 32, device="cuda")
    ds, stock = toys.columns(X, y), TensorDataset(X, y)
    for size in 64, 4096:
        yield Case(
            f"50,000 x 32 float32 on the GPU: batch {size:,}",
            partial(toys.batches, ds, size, shuffle=True),
            {
                "DataLoader": partial(DataLoader, stock, size, shuffle=True),
                INDEXING: partial(indexed, size, X, y),
            },
        )
    kept = torch.randperm(len(X))[:40_000]
    there = kept.cuda()
    yield Case(
        "a subset of those rows, batch 256",
        lambda: toys.batches(ds[kept], 256, shuffle=True),
        {
            "DataLoader": lambda: DataLoader(Subset(stock, kept.tolist()), 256, shuffle=True),
            INDEXING: lambda: ([X[i], y[i]] for (i,) in indexed(256, there)),
        },
    )
    more, labels = labelled(50_000, 32, device="cuda")
    both = stock + TensorDataset(more, labels)
    yield Case(
        "two such tables end to end, batch 256",
        lambda: toys.batches(toys.concat(ds, toys.columns(more, labels)), 256, shuffle=True),
        {
            "DataLoader": lambda: DataLoader(both, 256, shuffle=True),
            f"cat, then {INDEXING}": lambda: indexed(
                256, torch.cat([X, more]), torch.cat([y, labels])
            ),
        },
    )

    def mixed(batch):
        return [batch[0].lerp(batch[0].roll(1, 0), 0.3), batch[1]]

    yield Case(
        "MixUp as transform= on the GPU, batch 256",
        lambda: toys.batches(ds, 256, shuffle=True, transform=mixed),
        {
            "DataLoader": lambda: map(mixed, DataLoader(stock, 256, shuffle=True)),
            INDEXING: lambda: map(mixed, indexed(256, X, y)),
        },
    )
    cells = [torch.randn(n, 16, device="cuda") for n in torch.randint(5, 200, (5000,)).tolist()]
    pad = partial(pad_sequence, batch_first=True)
    yield Case(
        "padding 5,000 sequences on the GPU, batch 64",
        lambda: toys.batches(cells, 64, shuffle=True, collate_fn=toys.collate.Pad()),
        {"pad_sequence": lambda: DataLoader(cells, 64, shuffle=True, collate_fn=pad)},
    )


def sent(batches):
    return ([each.cuda(non_blocking=True) for each in batch] for batch in batches)


def by_hand(size, *columns):
    """Gathers straight into pinned memory."""
    for rows in shuffled(len(columns[0]), size):
        yield [
            torch.index_select(
                c, 0, rows, out=c.new_empty(len(rows), *c.shape[1:], pin_memory=True)
            )
            for c in columns
        ]


def delivery():
    def case(name, ds, size, columns=None, step=iter, **how):
        workers = how.get("num_workers", 4 if "threads" in how else 0)
        stock = partial(DataLoader, ds, size, shuffle=True, pin_memory=True, num_workers=workers)
        peers = {STOCK + f", {workers} workers" * bool(workers): lambda: step(sent(stock()))}
        if columns:
            peers["index_select into pinned memory"] = lambda: step(sent(by_hand(size, *columns)))
        ours = partial(toys.batches, ds, size, shuffle=True, device="cuda", **how)
        return Case(name, lambda: step(ours()), peers)

    small, large = labelled(50_000, 32), labelled(8192, 32_768)
    yield case("50,000 x 32 float32 to the GPU, batch 64", TensorDataset(*small), 64, small)
    yield Case(
        "the same rows, only pinned",
        lambda: toys.batches(TensorDataset(*small), 64, shuffle=True),
        {STOCK: lambda: DataLoader(TensorDataset(*small), 64, shuffle=True, pin_memory=True)},
    )
    rows = Pairs(*small)
    yield case("50,000 foreign rows to the GPU, batch 64, 4 workers", rows, 64, num_workers=4)
    ds = TensorDataset(*large)
    yield case("32 batches of 34 MB to the GPU", ds, 256, large)
    yield case("the same on 4 threads", ds, 256, large, threads=4)
    yield case("the same on 4 workers", ds, 256, num_workers=4)

    layer = nn.Linear(32_768, 4096, device="cuda")

    def trained(batches):
        for x, y in batches:
            layer.zero_grad()
            (loss := nn.functional.cross_entropy(layer(x), y)).backward()
            yield loss.detach()

    overlap = case("4 threads beside a training step", ds, 256, large, trained, threads=4)
    floor, there = "the steps alone", [each[:256].cuda() for each in large]
    overlap.peers[floor], overlap.unchecked = lambda: list(trained([there] * 32)), (floor,)
    yield overlap


def alike(ours, theirs):
    """For peers that draw other crops. None has padding in its middle."""
    ours, theirs = (torch.cat([x for x, _ in each]) for each in (ours, theirs))
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    moments = [torch.std_mean(x[..., 4:-4, 4:-4], (0, 2, 3)) for x in (ours, theirs)]
    torch.testing.assert_close(*moments, rtol=0, atol=0.01)


def images():
    X = torch.randint(256, (5000, 3, 32, 32), dtype=torch.uint8, device="cuda")
    y = torch.randint(10, (len(X),), device="cuda")
    steps = [v2.RandomCrop(32, 4), v2.RandomHorizontalFlip(), v2.ToDtype(torch.float32, True)]
    recipe = v2.Compose([*steps, v2.Normalize(MEAN, STD)])
    ds = toys.map(toys.columns(X, y), recipe, column=0)
    mean, std = (torch.tensor(each, device="cuda").view(3, 1, 1) for each in (MEAN, STD))

    def written_out(x):
        top, left, flip = (torch.randint(n, (len(x),), device="cuda") for n in (9, 9, 2))
        windows = nn.functional.pad(x, [4] * 4).unfold(2, 32, 1).unfold(3, 32, 1)
        x = windows[torch.arange(len(x), device="cuda"), :, top, left]
        return (x.flip(3).where(flip.view(-1, 1, 1, 1) == 1, x) / 255).sub_(mean).div_(std)

    def on_batches(transform):
        return lambda: ((transform(x), labels) for x, labels in indexed(256, X, y))

    name = "5,000 images of 32 x 32 on the GPU, crop, flip and normalise, batch 256"
    ours = partial(toys.batches, ds, 256, shuffle=True)
    by_row = partial(DataLoader, ds, 256, shuffle=True)
    yield Case(name, ours, {"DataLoader": by_row}, check=same_batches)
    peers = {"v2, one draw for a whole batch": recipe, "written out in torch": written_out}
    peers = {name: on_batches(transform) for name, transform in peers.items()}
    yield Case("the same beside transforms of a batch", ours, peers, check=alike)


def fits():
    X, y = labelled(20_000, 256)
    module = nn.Sequential(nn.Linear(256, 512), nn.ReLU(), nn.Linear(512, 10))
    fit = GradientDescentClassifier(module, max_epochs=2, batch_size=256, device="cuda")

    def loop(batches):
        model = copy.deepcopy(module).cuda()
        optimizer = torch.optim.Adam(model.parameters())
        for _ in range(2):
            for x, labels in batches():
                optimizer.zero_grad()
                nn.functional.cross_entropy(model(x), labels).backward()
                optimizer.step()
        return model

    def same_loss(*models):
        losses = [nn.functional.cross_entropy(model(there[0]), there[1]).item() for model in models]
        np.testing.assert_allclose(*losses, rtol=0.01)

    there = X.cuda(), y.cuda()
    stock = DataLoader(TensorDataset(X, y), 256, shuffle=True, pin_memory=True)
    peers = {
        f"a loop over {STOCK}": lambda: loop(lambda: sent(stock)),
        "a loop over index_select into pinned memory": lambda: loop(
            lambda: sent(by_hand(256, X, y))
        ),
    }
    name = "gradient descent on 20,000 x 256, 2 epochs, batch 256"
    yield Case(name, lambda: fit(X, y), peers, check=same_loss, drain=False)
    resident = DataLoader(TensorDataset(*there), 256, shuffle=True)
    peers = {
        "a loop over DataLoader": lambda: loop(lambda: resident),
        f"a loop over {INDEXING}": lambda: loop(lambda: indexed(256, *there)),
    }
    yield Case("the same from the GPU", lambda: fit(*there), peers, check=same_loss, drain=False)


def cases():
    for group in resident, delivery, images, fits:
        yield from group()
