"""How one comparison is checked and timed."""

import gc
import statistics
import time
import tracemalloc
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

import numpy as np
import torch

Run = Callable[[], Any]

LIMIT = 0.85
"""The target beside a bare take or copy, which toys can approach but hardly beat."""


def same_values(ours: Any, theirs: Any) -> None:
    """Assert that two results hold the same values, whatever their containers."""
    if isinstance(ours, Mapping):
        ours = list(ours.values())
    if isinstance(theirs, Mapping):
        theirs = list(theirs.values())
    if isinstance(ours, list | tuple) and isinstance(theirs, list | tuple):
        for a, b in zip(ours, theirs, strict=True):
            same_values(a, b)
    elif getattr(ours, "is_cuda", False):
        torch.testing.assert_close(ours, theirs, rtol=0, atol=0)
    elif not np.array_equal(ours := np.asarray(ours), theirs := np.asarray(theirs)):
        np.testing.assert_array_equal(ours, theirs)  # Slower, but it takes NaN and explains.


def same_batches(ours: Iterable[Any], theirs: Iterable[Any]) -> None:
    for a, b in zip_longest(ours, theirs):
        same_values(a, b)


@dataclass
class Case:
    """One job, done by toys and by each peer.

    Every function does the whole job, construction included. If it returns batches, as the default
    ``check`` expects, they are drained inside the timing.

    The first peer is what people usually write, and the fastest of the others is published as the
    expert's. A peer with "toys" in its name is only a reference. Cases that are named
    "job: variant" share the row of their job.
    """

    name: str
    toys: Run
    peers: dict[str, Run]
    targets: dict[str, float] = field(default_factory=dict)
    check: Callable[[Any, Any], None] = same_batches
    drain: bool = True
    unchecked: tuple[str, ...] = ()
    """Peers that set a floor by doing other work, such as one plain copy."""
    megabytes: Callable[[Run], float] | None = None
    """Makes this a comparison of memory, such as by :func:`peak`."""
    budget: float | None = None
    """Milliseconds or megabytes that toys should stay under."""
    checks: dict[str, Callable[[Any, Any], None]] = field(default_factory=dict)
    """Replaces ``check`` for these peers, such as one that draws other random numbers."""
    remark: Callable[[], str] | None = None
    """Called after the rounds, for something else that they measured."""


@dataclass
class Comparison:
    peer: str
    ratio: float
    """The peer's cost divided by that of toys."""
    target: float | None
    is_rival: bool
    """Whether the peer does the same job without toys."""

    @property
    def missed(self) -> bool:
        return self.ratio < (self.target or self.is_rival)


@dataclass
class Result:
    name: str
    cost: float
    unit: str
    comparisons: list[Comparison]
    remark: str = ""

    @property
    def rivals(self) -> list[Comparison]:
        return [each for each in self.comparisons if each.is_rival]

    @property
    def usual(self) -> Comparison | None:
        return next(iter(self.rivals), None)

    @property
    def expert(self) -> Comparison | None:
        return min(self.rivals[1:], key=lambda each: each.ratio, default=None)

    def __str__(self) -> str:
        lines = [self.name, f"  {'toys':<46}{self.cost:12.3f} {self.unit}"]
        for each in self.comparisons:
            cost = f"{each.ratio * self.cost:12.3f} {self.unit}"
            target = "" if each.target is None else f"  target {each.target:.3g}x"
            verdict = each.missed * ("  MISSED" if each.target else "  LOST")
            lines.append(f"  {each.peer:<46}{cost}{each.ratio:9.2f}x{target}{verdict}")
        return "\n  ".join(filter(None, ["\n".join(lines), self.remark]))


def measure(case: Case, rounds: int) -> Result:
    """Check each peer against toys, then measure them all in turn and take the medians."""
    for name, peer in case.peers.items():
        if name not in case.unchecked:
            case.checks.get(name, case.check)(_seeded(case.toys, case), _seeded(peer, case))
    gc.collect()
    gc.freeze()  # Or whichever run meets a full collection would pay for all the suite's objects.
    runs = {"toys": case.toys, **case.peers}
    costs: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(1 if case.megabytes else rounds):
        for name, run in runs.items():
            if _has_used_its_time(costs[name], costs["toys"], rounds):
                continue
            drain = case.drain and name not in case.unchecked
            costs[name].append(case.megabytes(run) if case.megabytes else _milliseconds(run, drain))
    gc.unfreeze()
    theirs = {name: statistics.median(each) for name, each in costs.items()}
    ours, unit = theirs.pop("toys"), "MB" if case.megabytes else "ms"
    targets = dict(case.targets)
    if case.budget is not None:
        budget = f"a budget of {case.budget:,.0f} {unit}"
        theirs[budget], targets[budget] = case.budget, 1
    rivals = {name for name in case.peers if name not in case.unchecked and "toys" not in name}
    comparisons = [
        Comparison(name, cost / ours, targets.get(name), name in rivals)
        for name, cost in theirs.items()
    ]
    return Result(case.name, ours, unit, comparisons, case.remark() if case.remark else "")


def _has_used_its_time(own: list[float], ours: list[float], rounds: int) -> bool:
    """Slow runs sit out the last rounds, and sooner if they are too slow for a close result."""
    return bool(own) and sum(own) > rounds * (100 if own[0] > 3 * ours[0] else 500)


def peak(run: Run) -> float:
    """The most megabytes that Python and NumPy held at once for a run."""
    return _traced(run)[1] / 1e6


def kept(run: Run) -> float:
    """The megabytes that a run's result holds."""
    return _traced(run)[0] / 1e6


def _traced(run: Run) -> tuple[int, int]:
    run()  # Imports and caches do not count.
    tracemalloc.start()
    result = run()
    sizes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    del result
    return sizes


def _seeded(run: Run, case: Case) -> Any:
    torch.manual_seed(0)
    return list(run()) if case.drain else run()


def _milliseconds(run: Run, drain: bool) -> float:
    """The time of one run; quick ones are repeated for a twentieth of a second and averaged."""
    gc.collect(1)
    finish = torch.cuda.synchronize if torch.cuda.is_initialized() else lambda: None
    finish()
    start, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < 0.05:
        result = run()
        if drain:
            deque(result, 0)
        del result
        finish()
        count += 1
    return 1e3 * elapsed / count


def permutation(length: int) -> torch.Tensor:
    """A shuffled DataLoader's order of rows, for peers that loop by hand."""
    torch.empty((), dtype=torch.int64).random_()
    seed = int(torch.empty((), dtype=torch.int64).random_())
    return torch.randperm(length, generator=torch.Generator().manual_seed(seed))


def shuffled(length: int, batch_size: int) -> tuple[torch.Tensor, ...]:
    return permutation(length).split(batch_size)
