"""The dataset that operations on data which can only be read forwards return."""

from collections.abc import Iterator
from numbers import Number
from types import MappingProxyType
from typing import Any

from torch.utils.data import IterableDataset, get_worker_info

from toys.core.checks import at_least
from toys.core.cursor import Cursor
from toys.core.hints import Hints
from toys.loader.streaming import RowPass, in_worker
from toys.ops.flow import Flow
from toys.ops.select import column, select
from toys.ops.slicing import sliced
from toys.sources.fronts import in_front
from toys.verbs import Verbs


class Stream(Verbs, IterableDataset[Any], plan=Flow):
    """Rows that can only be iterated. Made by :func:`toys.stream`."""

    epoch = 0
    _knows_epoch = False

    def __init__(self, flow: Flow) -> None:
        self._flow = flow

    def __toys_flow__(self) -> Flow:
        return self._flow

    @property
    def hints(self) -> Hints:
        """The arguments that this stream recommends to :func:`toys.batches`."""
        return MappingProxyType(self._flow.hints)

    def set_epoch(self, epoch: int) -> None:
        """Choose the order of a shuffled stream, as the Hugging Face Trainer does each epoch.

        :param epoch: its number, from 0.
        """
        self.epoch, self._knows_epoch = at_least(0, epoch, "epoch"), True

    def __iter__(self) -> Iterator[Any]:
        cursor = in_worker(Cursor(epoch=self.epoch), knows_epoch=self._knows_epoch)
        self._go_past(self.epoch)
        return RowPass(self._flow, cursor, self._go_past)

    def _go_past(self, epoch: int) -> None:
        # Nobody can call set_epoch on a persistent worker's copy.
        worker = get_worker_info()
        self.epoch = epoch + bool(worker and isinstance(worker.dataset, IterableDataset))

    def __getitem__(self, index: slice | str | list[str]) -> Stream:
        plan: Any
        if isinstance(index, str):
            plan = column(self, index)
            return StreamColumn(plan)
        if isinstance(index, list) and index and isinstance(index[0], str):
            plan = select(self, *index)
        else:
            plan = sliced(self._flow, index)
        return in_front(plan)  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        return self._flow.label


class StreamColumn(Stream):
    """The cells of one column. Unlike a view's it is no array, and ``==`` must not seem to work."""

    __hash__ = Stream.__hash__

    def __eq__(self, other: object) -> bool:
        if isinstance(other, str | Number):
            raise TypeError("a stream's column is no array. Compare in a function of each row.")
        return self is other
