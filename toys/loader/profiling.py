"""``profile``."""

import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset

from toys.core.checks import at_least
from toys.core.plotting import subplots
from toys.core.randomness import generators_kept
from toys.loader.batcher import Batcher

if TYPE_CHECKING:
    from matplotlib.figure import Figure

HANDOVER = 2e-4
"""About the seconds that the loop spends on taking a batch from a worker."""

NEGLIGIBLE = 0.05
"""A share of the time that is not worth more workers."""

Span = tuple[float, float]


@dataclass(frozen=True)
class Profile:
    """What :func:`toys.profile` measured. Print it for the advice."""

    prepare: float
    """Seconds for one process to prepare a batch."""
    step: float | None
    """Seconds of a training step, if one was given."""
    waiting: float
    """The share of its time that the loop waits for batches, once it has started."""
    startup: float
    """Seconds until the first batch."""
    workers: int | None
    """How many workers remove the wait: 0 if none would help, and None without a step."""
    present: int
    """How many workers or threads the loader has."""
    waits: list[Span]
    steps: list[Span]

    def __repr__(self) -> str:
        lines = [
            f"Preparing a batch takes {_ms(self.prepare)}; the first came in {_ms(self.startup)}."
        ]
        if self.step is not None:
            lines.append(
                f"A step takes {_ms(self.step)}; the loop waits {self.waiting:.0%} of the time."
            )
        return "\n".join([*lines, self.advice])

    @property
    def advice(self) -> str:
        if self.workers is None:
            return "Pass step=, the training function or its seconds, for advice on workers."
        if not self.workers:
            return "No workers would help: preparing a batch costs too little."
        if self.waiting < NEGLIGIBLE:
            return f"The wait is already gone; {self.workers} worker(s) are enough for that."
        advice = f"num_workers={self.workers} should remove the wait."
        if self.workers > (cores := os.cpu_count() or 1):
            advice += (
                f" This machine has {cores} core(s), so that holds only if reading mostly waits, "
                "and then threads= does as well. Otherwise prepare the rows once with toys.cache."
            )
        return advice

    def plot(self) -> "Figure":  # noqa: UP037
        """Draw the timeline of preparing, waiting and training. Needs matplotlib."""
        figure, axes = subplots(figsize=(9, 3))
        preparing = self._preparing()
        lanes = {
            f"preparing {k + 1}" if len(preparing) > 1 else "preparing": (spans, "tab:blue")
            for k, spans in enumerate(preparing)
        }
        lanes |= {"waiting": (self.waits, "tab:red"), "training": (self.steps, "tab:green")}
        for y, (spans, colour) in enumerate(lanes.values()):
            bars = [(1e3 * start, 1e3 * (end - start)) for start, end in spans]
            axes.broken_barh(
                bars, (y - 0.4, 0.8), facecolor=colour, edgecolor="white", linewidth=0.5
            )
        axes.set_yticks(range(len(lanes)), list(lanes))
        axes.invert_yaxis()
        note = " (preparing is placed from its measured time)" if self.present else ""
        axes.set(
            xlabel=f"milliseconds{note}", title=f"The loop waits {self.waiting:.0%} of the time"
        )
        return figure

    def _preparing(self) -> list[list[Span]]:
        """Workers take turns, and each batch is ready by the time that the loop has it."""
        if not self.present:
            return [self.waits]
        lanes: list[list[Span]] = [[] for _ in range(min(self.present, len(self.waits)))]
        for k, (_, ready) in reversed(list(enumerate(self.waits))):
            lane = lanes[k % len(lanes)]
            end = min(ready, lane[-1][0]) if lane else ready
            lane.append((max(end - self.prepare, 0), max(end, 0)))
        return lanes


def profile(
    loader: DataLoader[Any], step: Callable[[Any], Any] | float | None = None, *, batches: int = 20
) -> Profile:
    """Run a few batches, and tell whether the loop waits for them and what would stop that.

    The loader's epoch and all generators are left as they were.

    :param loader: one from :func:`batches`, or any other.
    :param step: the training function, which is called with each batch, or its seconds.
    :param batches: how many to run.

    >>> loader = toys.batches(np.zeros((1000, 8)), 50)
    >>> print(toys.profile(loader, step=0.005).advice)
    No workers would help: preparing a batch costs too little.
    """
    if not isinstance(loader, DataLoader):
        raise TypeError(f"profile needs a loader, not a {type(loader).__name__}. Use toys.batches.")
    if not (step is None or callable(step) or (isinstance(step, Real) and step > 0)):
        raise ValueError(f"step must be a function of a batch, or seconds above 0, not {step!r}.")
    present = max(loader.num_workers, 1) * getattr(loader, "threads", 0) or loader.num_workers
    count = max(at_least(2, batches, "batches"), 4 * present)

    alone, _ = _timeline(
        loader, {"num_workers": 0, "threads": 0, "timeout": 0}, None, batches // 2 + 1
    )
    prepare = _typical(alone)
    waits, steps = _timeline(loader, {}, step, count)
    seconds = None if step is None else _typical(steps)
    # The batches that workers finish together while starting are no sign of the pace.
    warm = min(max(present, 1), len(waits) - 1)
    waited = sum(end - start for start, end in waits[warm:])
    waiting = waited / max(steps[-1][1] - waits[warm][0], 1e-9)
    workers = None
    if seconds is not None:
        is_cheap = prepare < 2 * HANDOVER or prepare < NEGLIGIBLE * seconds
        workers = 0 if is_cheap else math.ceil(prepare / max(seconds, HANDOVER) - 0.1) or 1
    return Profile(prepare, seconds, waiting, waits[0][1], workers, present, waits, steps)


def _timeline(
    loader: DataLoader[Any], changes: dict[str, Any], step: Any, count: int
) -> tuple[list[Span], list[Span]]:
    waits: list[Span] = []
    steps: list[Span] = []
    with _untouched(loader) as twin:
        vars(twin).update(changes, persistent_workers=False, _workers=None, _iterator=None)
        origin, asked = time.perf_counter(), 0.0
        for batch in islice(twin, count):
            came = time.perf_counter() - origin
            if step is not None:
                step(batch) if callable(step) else time.sleep(step)
                if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
                    torch.cuda.synchronize()
            waits.append((asked, came))
            steps.append((came, asked := time.perf_counter() - origin))
    if not waits:
        raise ValueError("the loader gave no batch to profile.")
    return waits, steps


@contextmanager
def _untouched(loader: DataLoader[Any]) -> Iterator[DataLoader[Any]]:
    """A twin of the loader, after whose use every epoch count and generator is as it was."""
    twin = object.__new__(type(loader))
    vars(twin).update(vars(loader))
    own: Any = loader.batch_sampler
    holders = [loader.sampler, own, getattr(own, "sampler", None)]
    if isinstance(loader.dataset, IterableDataset):
        holders += [loader.dataset, getattr(loader.dataset, "bookmark", None)]
    if isinstance(own, Batcher):
        holders.append(own.order.bookmark)
    states = [
        (vars(holder), dict(vars(holder))) for holder in holders if hasattr(holder, "__dict__")
    ]
    generators = [getattr(holder, "generator", None) for holder in (loader, *holders)]
    draws = [(g, g.get_state()) for g in generators if isinstance(g, torch.Generator)]
    try:
        with generators_kept():
            yield twin
    finally:
        for namespace, state in states:
            namespace.clear()
            namespace.update(state)
        for generator, drawn in draws:
            generator.set_state(drawn)


def _typical(spans: list[Span]) -> float:
    """The mean length, leaving out the first span, which pays for starting."""
    return float(np.mean([end - start for start, end in spans[1:] or spans]))


def _ms(seconds: float) -> str:
    return f"{seconds * 1e3:,.{0 if seconds > 0.1 else 2}f} ms"
