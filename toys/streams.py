"""The dataset that operations on data which can only be read forwards return."""

from collections.abc import Iterator
from types import MappingProxyType
from typing import Any, NoReturn

from torch.utils.data import IterableDataset

from toys.core.cursor import Cursor
from toys.core.hints import Hints
from toys.loader.streaming import in_worker
from toys.ops.flow import Flow


class Stream(IterableDataset[Any]):
    """Rows that can only be iterated. Made by :func:`toys.stream`."""

    def __init__(self, flow: Flow) -> None:
        self._flow = flow

    def __toys_flow__(self) -> Flow:
        return self._flow

    @property
    def hints(self) -> Hints:
        """The arguments that this stream recommends to :func:`toys.batches`."""
        return MappingProxyType(self._flow.hints)

    def __iter__(self) -> Iterator[Any]:
        return self._flow.rows(in_worker(Cursor()))

    def __getitem__(self, index: Any) -> NoReturn:
        raise TypeError("a stream can only be read forwards. Store its rows with toys.save.")

    def __repr__(self) -> str:
        return self._flow.label
