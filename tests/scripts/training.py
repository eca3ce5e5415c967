"""Run by torchrun: DDP training that saves each step, and may be killed after one of them."""

import json
import multiprocessing
import os
import signal
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from torchvision.transforms import v2

import toys

multiprocessing.set_start_method("fork")  # Other workers would run this script again.
folder, last_step = Path(sys.argv[1]), int(os.environ.get("KILL_AFTER", 0))
# After a restart, gloo itself may find a dead rank's address in the store, unless it is kept apart.
store, rank, world = next(dist.rendezvous("env://"))
store = dist.PrefixStore(os.environ["TORCHELASTIC_RESTART_COUNT"], store)
dist.init_process_group("gloo", store=store, rank=rank, world_size=world)
torch.manual_seed(0)
images, model = torch.rand(61, 1, 8, 8), torch.nn.Linear(36, 3)
transform = v2.Compose([v2.RandomCrop(6), v2.RandomHorizontalFlip(), v2.ColorJitter(0.5)])
ds = toys.map(toys.columns(images, range(61)), transform, column=0)
loader = toys.batches(ds, 4, shuffle=True, seed=0, shard=True, num_workers=1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
parts = {"model": model, "optimizer": optimizer, "loader": loader}

state = {"epoch": 0, "step": 0}
if (folder / "checkpoint.pt").exists():
    state = torch.load(folder / "checkpoint.pt")
    for name, part in parts.items():
        part.load_state_dict(state[name])
    last_step = 0
    torch.manual_seed(1 + rank)

parallel, step = torch.nn.parallel.DistributedDataParallel(model), state["step"]
for epoch in range(state["epoch"], 2):
    for x, i in loader:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(parallel(x.flatten(1)), i % 3).backward()
        optimizer.step()
        step += 1
        with open(folder / f"rows-{epoch}-{rank}.txt", "a") as log:
            print(*i.tolist(), file=log)
        if rank == 0:
            state = {name: part.state_dict() for name, part in parts.items()}
            torch.save(state | {"epoch": epoch, "step": step}, folder / "checkpoint.pt")
        dist.barrier()
        if step == last_step:
            os.killpg(0, signal.SIGKILL)

(folder / f"{rank}.json").write_text(json.dumps({"weights": model.weight.tolist()}))
dist.destroy_process_group()
