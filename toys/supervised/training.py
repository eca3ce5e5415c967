"""The training loop."""

import copy
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import torch
import torch.distributed as dist
from torch.utils.data import IterableDataset

from toys.core.pickling import kept_as
from toys.core.plotting import subplots
from toys.core.progress import progress
from toys.supervised.schedules import Schedule

STEPS_BETWEEN_CHECKS = 128
"""Looking at a loss waits for the GPU, and under ``shard`` for the other ranks."""

Losses = Iterator[tuple[torch.Tensor, float]]
"""The mean loss of each batch, and how many rows it counts for."""


@kept_as("history")
class History(dict[str, list[float]]):
    """The mean "loss" of each epoch and, with validation, the "validation_loss" after it."""

    best_epoch: int | None = None
    """With validation, the epoch whose weights were kept, counted from 1."""
    lr: Sequence[float] = ()
    """The learning rate with which each epoch began."""

    def plot(self, ax: Any = None) -> Any:
        """Draw the losses with matplotlib, and return the axes.

        :param ax: the axes to draw on. By default, those of a new figure.
        """
        ax = subplots()[1] if ax is None else ax
        for name, losses in self.items():
            label = "training" if name == "loss" else "validation"
            ax.plot(range(1, len(losses) + 1), losses, ".-", label=label)
        if self.best_epoch is not None:
            label = f"kept: epoch {self.best_epoch}"
            ax.axvline(self.best_epoch, color="gray", linestyle=":", label=label)
        losses = [loss for each in self.values() for loss in each]
        is_wide = 0 < 20 * min(losses) < max(losses)
        ax.set(xlabel="epoch", ylabel="mean loss", yscale="log" if is_wide else "linear")
        ax.xaxis.get_major_locator().set_params(integer=True)
        ax.legend()
        return ax


@dataclass
class Training:
    module: torch.nn.Module
    optimizer: torch.optim.Optimizer
    loader: Any
    loss_of: Callable[[Any], tuple[torch.Tensor, int]]
    validate: Callable[[], Losses] | None
    shard: bool
    scheduler: Callable[..., Any] | None

    def run(self, max_epochs: int, patience: int) -> History:
        """Train, and with validation stop early and go back to the best weights."""
        history = History(loss=[])
        best, best_weights = math.inf, None
        is_stream = isinstance(self.loader.dataset, IterableDataset)
        steps = None if is_stream else max_epochs * len(self.loader)
        schedule = Schedule(self.scheduler, self.optimizer, steps)
        with progress("training", steps, "batches") as advance:
            for epoch in range(1, max_epochs + 1):
                history.lr = [*history.lr, float(self.optimizer.param_groups[0]["lr"])]
                history["loss"].append(loss := self._epoch(epoch, schedule, advance))
                if self.validate is not None:
                    what = f"validation loss after epoch {epoch}"
                    loss = operator.truediv(*self._summed(self.validate(), what, shared=False))
                    history.setdefault("validation_loss", []).append(loss)
                    if loss < best:
                        best, history.best_epoch = loss, epoch
                        best_weights = copy.deepcopy(self.module.state_dict())
                    elif epoch - (history.best_epoch or 0) >= patience:
                        break
                schedule.after_epoch(loss)
        if best_weights is not None:
            self.module.load_state_dict(best_weights)
        self.module.zero_grad()
        return history

    def _epoch(self, epoch: int, schedule: Schedule, advance: Callable[[int], None]) -> float:
        self.module.train()
        steps = self._steps(schedule)
        total = rows = 0.0
        while losses := list(islice(steps, STEPS_BETWEEN_CHECKS)):
            more, count = self._summed(losses, f"loss in epoch {epoch}", shared=self.shard)
            total, rows = total + more, rows + count
            advance(len(losses))
        if not rows:
            raise ValueError("an epoch has no batches. Lower batch_size, or pass drop_last=False.")
        if not all(weights.isfinite().all() for weights in self.module.parameters()):
            raise FloatingPointError(f"a weight is NaN or infinite after epoch {epoch}. Lower lr.")
        if self.shard:  # Each rank's batch-norm statistics have seen its own last batch.
            for buffer in self.module.buffers():
                dist.broadcast(buffer, 0)
        return total / rows

    def _steps(self, schedule: Schedule) -> Losses:
        optimizer, loss_of = self.optimizer, self.loss_of
        for batch in self.loader:
            optimizer.zero_grad()
            loss, rows = loss_of(batch)
            (loss * _weight(rows, loss.device) if self.shard else loss).backward()  # type: ignore[no-untyped-call]
            optimizer.step()
            schedule.after_batch()
            yield loss.detach(), rows

    def _summed(
        self, losses: Iterable[tuple[torch.Tensor, float]], what: str, *, shared: bool
    ) -> tuple[float, float]:
        """The total loss and the rows, over all ranks if they have ``shared`` them out."""
        pairs = list(losses)
        means = torch.stack([loss for loss, _ in pairs]).reshape(-1).tolist() if pairs else []
        counts = [rows for _, rows in pairs]
        sums = [sum(mean * rows for mean, rows in zip(means, counts, strict=True)), sum(counts)]
        if shared:
            device = next(self.module.parameters()).device
            both = torch.tensor(sums, dtype=torch.float64, device=device)
            dist.all_reduce(both)
            sums = both.tolist()
        if not math.isfinite(sums[0]):
            raise FloatingPointError(
                f"the {what} is {'NaN' if math.isnan(sums[0]) else 'infinite'}. "
                "Lower lr, or scale the features and the target."
            )
        return sums[0], sums[1]


def _weight(rows: int, device: torch.device) -> torch.Tensor:
    """DDP averages over ranks; this makes it an average over rows, however they were dealt."""
    total = torch.full((), rows, device=device)  # A copy would wait for the GPU.
    dist.all_reduce(total)
    return total.double().reciprocal() * (rows * dist.get_world_size())
