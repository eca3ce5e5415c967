"""Running a check in real loader workers, on their own copies of the dataset."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import cloudpickle
import torch
from torch.utils.data import DataLoader, get_worker_info

from toys.core.generators import Generators, held_by, is_library, reachable
from toys.core.hints import hints_of
from toys.core.randomness import generators_kept
from toys.core.trees import same
from toys.loader.frameworks import show_in_worker
from toys.sources import adapt, needs_view
from toys.view import View


@dataclass
class _Task:
    run: Callable[[], Any]

    def __getitem__(self, worker: int) -> Any:
        return self.run()

    def __reduce__(self) -> Any:
        # Whether plain pickle copes is for one of the checks to say.
        return _unpickled_task, (cloudpickle.dumps(self.run),)


def _unpickled_task(pickled: bytes) -> _Task:
    return _Task(cloudpickle.loads(pickled))


def start_method() -> str:
    """Forking is quick and takes any dataset, but is only safe on Linux and without CUDA."""
    return "fork" if sys.platform == "linux" and not torch.cuda.is_initialized() else "spawn"  # type: ignore[no-untyped-call]


def in_workers(run: Callable[[], Any], count: int) -> list[Any]:
    """What ``run`` returns in each of ``count`` new workers, seeded the same way every time."""
    task: Any = _Task(run)
    with warnings.catch_warnings(action="ignore"):  # Of more workers than cores, say.
        loader = DataLoader(
            task,
            batch_size=None,
            sampler=range(count),
            num_workers=count,
            collate_fn=same,
            multiprocessing_context=start_method(),
            generator=torch.Generator().manual_seed(0),
        )
        return list(loader)


def _own_objects(dataset: Any) -> list[Any]:
    """The instances of the user's classes that a dataset holds."""
    found = (each for each in reachable(dataset) if not isinstance(each, type | ModuleType))
    return [each for each in found if not is_library(type(each).__module__)]


def pickles_itself(dataset: Any) -> bool:
    """Whether the user's code has a say in what a pickled copy holds."""
    kinds = {kind for each in _own_objects(dataset) for kind in type(each).__mro__}
    hooks = {"__getstate__", "__setstate__", "__reduce__", "__reduce_ex__"}
    return any(hooks & vars(kind).keys() for kind in kinds if not is_library(kind.__module__))


@contextmanager
def left_as_found(dataset: Any) -> Iterator[None]:
    """Undo the body's draws, and the attributes that it sets, such as a lazily opened file."""
    held = [vars(each) for each in _own_objects(dataset) if type(each).__dictoffset__]
    before = [dict(attributes) for attributes in held]
    # The files that were opened for these reads are closed by being dropped.
    with warnings.catch_warnings(action="ignore", category=ResourceWarning):
        try:
            with generators_kept(), Generators(*held_by(dataset)).kept():
                yield
        finally:
            for attributes, old in zip(held, before, strict=True):
                attributes.update(old)
                for name in attributes.keys() - old.keys():
                    del attributes[name]


def readable(dataset: Any) -> Any:
    """What a loader would index and pickle: a frame's view, say, but a user's object as it is."""
    return View(adapt(dataset)) if needs_view(dataset) else dataset


def started(dataset: Any) -> Any:
    """Prepare a worker's dataset as a loader would, and give what to index for its rows."""
    info: Any = get_worker_info()
    show_in_worker(dataset)
    try:
        hinted = hints_of(dataset).get("worker_init_fn")
    except Exception:  # The check of the hints reports it.
        hinted = None
    if callable(hinted):
        hinted(info.id)
    return readable(dataset)
