"""Run by torchrun: each rank writes what it saw in each scenario to a JSON file."""

import json
import sys
from itertools import islice
from pathlib import Path

import torch
import torch.distributed as dist
from torch.distributed.algorithms.join import Join

import toys
from toys.collate import Pad
from toys.loader import ranks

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

loader = make()
if rank == 0:
    loader.set_epoch(1)
seen["rank 0 chooses"] = epochs(loader, 1)

ranks.PATIENCE = 0.5
for peeker in (0, 1):
    loader = make()
    if rank == peeker:
        next(iter(loader))
        toys.profile(loader)
    dist.barrier()
    seen[f"rank {peeker} peeks"] = epochs(loader)

    loader = make(batch_size=2)
    if rank == peeker:
        list(islice(loader, 2))
    dist.barrier()
    seen[f"rank {peeker} takes two"] = epochs(loader)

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
