"""Run by torchrun: each rank writes what it saw in each scenario to a JSON file."""

import json
import multiprocessing
import sys
from itertools import islice
from pathlib import Path

import torch
import torch.distributed as dist
from torch.distributed.algorithms.join import Join

import toys
from toys.collate import Pad

multiprocessing.set_start_method("fork")  # Other workers would run this script again.
dist.init_process_group("gloo")
rank = dist.get_rank()
torch.manual_seed(rank)
seen = {}
TEXTS = toys.columns(range(23), [[1] * (1 + i % 5) for i in range(23)])


def epochs(loader, count=2):
    def rows(batch):
        dist.barrier()  # Hangs unless all ranks take the same number of steps.
        return batch[0].tolist()

    return [list(map(rows, loader)) for _ in range(count)]


def make(**arguments):
    arguments = {"batch_size": 4, "collate_fn": {1: Pad()}, **arguments}
    return toys.batches(TEXTS, shuffle=True, shard=True, **arguments)


seen["plain"] = epochs(make())
seen["workers"] = epochs(make(num_workers=1, persistent_workers=True))
seen["budget"] = epochs(make(bucket=1, max_tokens=9))


def refusal(loader, *, in_step=True):
    """Whether some rank refuses the next pass."""
    refused, batches = [None] * dist.get_world_size(), iter(loader)
    try:
        next(batches)
        dist.barrier() if in_step else None
        next(batches)
        own = False
    except RuntimeError as error:
        own = "shards overlap" in str(error)
    dist.all_gather_object(refused, own)
    return any(refused)


def alone(loader, steps):
    list(islice(loader, steps))


seen["refused"] = []
for lone in (0, 1):
    loader = make()
    if rank == lone:
        next(iter(loader))
        toys.profile(loader)
    dist.barrier()
    seen[f"rank {lone} peeks"] = epochs(loader)

    for steps, in_step in (2, True), (None, True), (None, False):
        loader = make()
        if rank == lone:
            alone(loader, steps)
        if not in_step:
            dist.barrier()
        seen["refused"].append(refusal(loader, in_step=in_step))
        loader.set_epoch(0)
        seen[f"rank {lone} is put right after {steps}, {in_step}"] = epochs(loader)

    for other in (loader := make()), make():
        if rank == lone:
            alone(other, None)
        loader.set_epoch(0)
        seen[f"rank {lone} runs a loader alone, {other is loader}"] = epochs(loader)

seen["refused"].append(refusal(make(seed=rank)))
loader = make()
loader.set_epoch(rank)
seen["refused"].append(refusal(loader))

loader = make()
seen["out of step"] = [[batch[0].tolist() for batch in loader] for _ in range(2)]
pairs = zip(make(), make(seed=1), strict=True)
seen["side by side"] = epochs((batch for batch, _ in pairs), 1)

loader = make(batch_size=2)
for _ in range(2):
    epochs(islice(loader, 2), 1)
seen["all break early"] = epochs(loader, 1)

stream = toys.shuffle(toys.stream([range(19), range(19, 23)], iter), buffer=4)
loader = toys.batches(toys.map(stream, lambda x: (x, float(x))), 2, shard=True)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1).double())
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
seen["stream"] = []
for _ in range(2):
    seen["stream"].append([])
    with Join([model]):
        for i, x in loader:
            optimizer.zero_grad()
            model(x[:, None]).square().mean().backward()
            optimizer.step()
            seen["stream"][-1].append(i.tolist())
seen["weight"] = model.module.weight.item()

Path(sys.argv[1], f"{rank}.json").write_text(json.dumps(seen))
dist.destroy_process_group()
