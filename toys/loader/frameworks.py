"""Everything that exists only because some framework rebuilds or inspects a loader."""

import sys
from typing import Any

from torch.utils.data import DataLoader, DistributedSampler, RandomSampler, get_worker_info


def with_attributes[T](base: type[T], **attributes: Any) -> type[T]:
    """A subclass that holds a batch sampler's options.

    Lightning rebuilds a batch sampler from its class and torch's three arguments alone.
    """
    return type(base.__name__, (base,), attributes)


def show_sampling(loader: DataLoader[Any]) -> None:
    """Set the attributes from which Lightning learns how a loader's batch sampler works."""
    own: Any = loader.batch_sampler
    vars(loader).update(batch_size=own.batch_size, drop_last=own.drop_last)
    # Or else it would add another DistributedSampler, or one that does not shuffle.
    if isinstance(own.sampler, DistributedSampler | RandomSampler):
        vars(loader).update(sampler=own.sampler)


def injected(sampler: Any, users: Any) -> Any:
    """The DistributedSampler that Lightning has put in place of the user's sampler, if any."""
    return sampler if isinstance(sampler, DistributedSampler) and sampler is not users else None


def unwrapped(batch_sampler: Any) -> Any:
    """The batch sampler inside the one with which Lightning records what it predicts."""
    return getattr(batch_sampler, "_batch_sampler", batch_sampler)


def accelerate_is_sharding() -> bool:
    """Accelerate shards whatever it wraps, and tells it in no way but by being the caller."""
    module = sys.modules.get("accelerate.data_loader")
    if module is None:
        return False
    sharders = module.BatchSamplerShard, module.IterableDatasetShard, module.DataLoaderDispatcher
    frame: Any = sys._getframe()
    while frame := frame.f_back:
        if frame.f_globals is vars(module) and isinstance(frame.f_locals.get("self"), sharders):
            return True
    return False


def accelerate_is_asking() -> bool:
    """Whether Accelerate is reading the caller's attribute, to build a stock loader from it."""
    return sys._getframe(2).f_globals.get("__name__") == "accelerate.data_loader"


def tell_lightning(step: int) -> None:
    """If Lightning is restoring the caller's state, have its count of batches go on from here.

    It ends an epoch when that count reaches the loader's length, and so would lose rows after a
    change of the ranks or the batch size. It offers a loader no way to say so.
    """
    frame: Any = sys._getframe()
    while frame := frame.f_back:
        if frame.f_code.co_name == "_load_combined_loader_states":
            counts = frame.f_locals["self"].epoch_loop.batch_progress.current
            shift = step - counts.ready
            vars(counts).update({name: count + shift for name, count in vars(counts).items()})


def show_in_worker(dataset: Any) -> None:
    """Have torch's ``get_worker_info()`` name the user's dataset, where their code looks for it."""
    object.__setattr__(get_worker_info(), "dataset", dataset)


class Resumable:
    """A pass as StatefulDataLoader needs it, which restores its last iterator too."""

    def __init__(self, lists: Any) -> None:
        self.lists, self.finished = lists, False

    def __iter__(self) -> Resumable:
        return self

    def __next__(self) -> Any:
        if self.finished:
            raise StopIteration
        return next(self.lists)

    def state_dict(self) -> dict[str, bool]:
        return {"finished": self.finished or self.lists.has_ended}

    def load_state_dict(self, state: dict[str, bool]) -> None:
        self.finished = state["finished"]
