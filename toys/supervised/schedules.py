"""When a learning-rate scheduler takes its steps."""

from collections.abc import Callable
from typing import Any

import torch
from torch.optim import lr_scheduler

from toys.core.signatures import parameters_of


class Schedule:
    """``steps`` is the number of batches in all the epochs, if that is known."""

    def __init__(
        self, build: Callable[..., Any] | None, optimizer: torch.optim.Optimizer, steps: int | None
    ) -> None:
        self.scheduler, self.by_batch = None, False
        if build is None:
            return
        total = parameters_of(build).get("total_steps")
        is_open = total is not None and total.default in (total.empty, None)
        try:
            self.scheduler = build(optimizer, **{"total_steps": steps} if is_open and steps else {})
        except (TypeError, ValueError) as error:
            error.add_note(
                "Give the scheduler its other arguments, as in partial(StepLR, step_size=10)."
                + " A stream has no length, so give total_steps too." * (is_open and not steps)
            )
            raise
        if not hasattr(self.scheduler, "step"):
            raise TypeError(f"scheduler must return a scheduler, not {self.scheduler!r}.")
        kinds = lr_scheduler.OneCycleLR, lr_scheduler.CyclicLR
        self.by_batch = total is not None or isinstance(self.scheduler, kinds)

    def after_batch(self) -> None:
        if self.scheduler and self.by_batch:
            self.scheduler.step()

    def after_epoch(self, loss: float) -> None:
        if isinstance(self.scheduler, lr_scheduler.ReduceLROnPlateau):
            self.scheduler.step(loss)
        elif self.scheduler and not self.by_batch:
            self.scheduler.step()
