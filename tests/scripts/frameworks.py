"""Run by torchrun: each rank writes the rows that Accelerate and Lightning gave it."""

import json
import os
import sys
from pathlib import Path

import lightning
import torch
from accelerate import Accelerator

import toys
from toys.collate import Pad

ROWS = toys.columns(range(24), range(24), [[1] * (1 + i % 5) for i in range(24)])
ROWS = toys.augment(ROWS, lambda _, rng: rng.random(), column=1)
OPTIONS = {
    "stock": {"batch_size": 4},
    "seed": {"batch_size": 4, "seed": 1, "threads": 2},
    "shard": {"batch_size": 4, "seed": 1, "shard": True},
    "bucket": {"batch_size": 4, "bucket": 2},
    "budget": {"max_tokens": 15, "bucket": 2},
}


def make(name):
    return toys.batches(ROWS, shuffle=True, collate_fn={2: Pad()}, **OPTIONS[name])


def noted(batch):
    return list(zip(batch[0].tolist(), batch[1].tolist(), strict=True))


class Recorder(lightning.LightningModule):
    def __init__(self, name=None):
        super().__init__()
        self.weight, self.name, self.epochs = torch.nn.Parameter(torch.ones(())), name, []

    def on_train_epoch_start(self):
        self.epochs.append([])

    def training_step(self, batch, _):
        self.epochs[-1].append(noted(batch))
        return self.weight * 2

    def predict_step(self, batch, _):
        return batch[0].tolist()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


class InHook(Recorder):
    def train_dataloader(self):
        return make(self.name)


def trainer(**options):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    options = {"enable_checkpointing": False, "max_epochs": 2, **options}
    return lightning.Trainer(accelerator="cpu", **quiet, **options)


if __name__ == "__main__":
    torch.manual_seed(int(os.environ["RANK"]))
    accelerator = Accelerator(cpu=True)
    fabric = lightning.Fabric(accelerator="cpu", devices=2, strategy="ddp")
    fabric.launch()
    seen = {}
    for name in OPTIONS:
        loader = accelerator.prepare(make(name))
        seen[f"accelerate {name}"] = [list(map(noted, loader)) for _ in range(2)]
        loader = fabric.setup_dataloaders(make(name))
        seen[f"fabric {name}"] = [list(map(noted, loader)) for _ in range(2)]
        for module, loaders in ((Recorder(), [make(name)]), (InHook(name), [])):
            trainer(devices=2, strategy="ddp").fit(module, *loaders)
            seen[f"lightning {name}" + " in a hook" * (not loaders)] = module.epochs
    Path(sys.argv[1], f"{accelerator.process_index}.json").write_text(json.dumps(seen))
