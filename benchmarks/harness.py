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
    else:
        np.testing.assert_array_equal(np.asarray(ours), np.asarray(theirs))


def same_batches(ours: Iterable[Any], theirs: Iterable[Any]) -> None:
    for a, b in zip_longest(ours, theirs):
        same_values(a, b)


@dataclass
class Case:
    """One job, done by toys and by each peer.

    Every function does the whole job, construction included. If it returns batches, as the default
    ``check`` expects, they are drained inside the timing.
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


@dataclass
class Result:
    case: str
    peer: str
    ours: float
    theirs: float
    unit: str
    target: float | None
    is_rival: bool
    """Whether the peer does the same job."""

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours

    @property
    def missed(self) -> bool:
        return self.ratio < (self.target or self.is_rival)

    def __str__(self) -> str:
        target = "" if self.target is None else f"  target {self.target:.3g}x"
        costs = f"{self.theirs:10.3f} against {self.ours:.3f} {self.unit}"
        return f"  {self.peer:<34}{self.ratio:9.2f}x {costs}{target}{' MISSED' * self.missed}"


def measure(case: Case, rounds: int) -> list[Result]:
    """Check each peer against toys, then measure them all in turn and take the medians."""
    for name, peer in case.peers.items():
        if name not in case.unchecked:
            case.check(_seeded(case.toys, case), _seeded(peer, case))
    gc.collect()
    gc.freeze()  # Or whichever run meets a full collection would pay for all the suite's objects.
    runs = {"toys": case.toys, **case.peers}
    costs: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(1 if case.megabytes else rounds):
        for name, run in runs.items():
            drain = case.drain and name not in case.unchecked
            costs[name].append(case.megabytes(run) if case.megabytes else _milliseconds(run, drain))
    gc.unfreeze()
    theirs = {name: statistics.median(each) for name, each in costs.items()}
    ours, unit = theirs.pop("toys"), "MB" if case.megabytes else "ms"
    targets = dict(case.targets)
    if case.budget is not None:
        budget = f"a budget of {case.budget:,.0f} {unit}"
        theirs[budget], targets[budget] = case.budget, 1
    rivals = case.peers.keys() - case.unchecked
    return [
        Result(case.name, name, ours, cost, unit, targets.get(name), name in rivals)
        for name, cost in theirs.items()
    ]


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
    """The time of one run; quick ones are repeated for a tenth of a second and averaged."""
    gc.collect(1)
    finish = torch.cuda.synchronize if torch.cuda.is_initialized() else lambda: None
    finish()
    start, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < 0.1:
        result = run()
        if drain:
            deque(result, 0)
        del result
        finish()
        count += 1
    return 1e3 * elapsed / count


def shuffled(length: int, batch_size: int) -> tuple[torch.Tensor, ...]:
    """A shuffled DataLoader's batches of row numbers, for peers that loop by hand."""
    torch.empty((), dtype=torch.int64).random_()
    seed = int(torch.empty((), dtype=torch.int64).random_())
    return torch.randperm(length, generator=torch.Generator().manual_seed(seed)).split(batch_size)
