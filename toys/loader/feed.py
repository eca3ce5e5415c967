"""The dataset that a loader shows to torch and to frameworks."""

import copy
import operator
from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch.utils.data
from torch.utils.data import Subset, TensorDataset

from toys.collate.base import CollateFn, Collator, Unread
from toys.collate.by_column import is_users
from toys.core.portable import uncached
from toys.loader.reading import Batches
from toys.node import Node
from toys.node.scan import each_row
from toys.sources import adapt, recognise


def gathering(dataset: Any, collate_fn: CollateFn, *, is_keyed: bool) -> Any:
    """What a stock loader needs in place of a dataset in order to gather from it, or to seed it."""
    if type(dataset) is Feed or not isinstance(collate_fn, Collator):
        return dataset
    node = adapt(dataset) if is_keyed else recognise(dataset)
    is_wanted = node and (is_keyed or not node.foreign)
    return Feed(dataset, node, collate_fn, is_lazy=True) if node and is_wanted else dataset


def gatherable(dataset: Any, node: Node | None) -> Node | None:
    """The node to gather from, or None for a dataset that is best read as torch reads it."""
    is_own = hasattr(dataset.source if type(dataset) is Feed else dataset, "__toys_node__")
    return None if node and node.foreign and not (is_own or node.takes_generators) else node


def _parts(dataset: Any) -> list[Any]:
    """What torch's combinators hold, and their user may replace between epochs."""
    if isinstance(dataset, Subset):
        return [dataset.indices, *_parts(dataset.dataset)]
    inner: Any = getattr(dataset, "__dict__", {}).get("datasets", ())
    inner = inner.values() if isinstance(inner, Mapping) else inner
    own = dataset.tensors if isinstance(dataset, TensorDataset) else [dataset]
    return [*own, *[each for part in inner for each in _parts(part)]]


class Feed(torch.utils.data.Dataset[Any]):
    """Stands in for ``source``, so that a stock loader rebuilt from a toys loader's parts gathers.

    Other attributes are read from and written to ``source``.
    """

    source: Any
    _plan: Node
    _held: list[Any]
    _indices: list[int]
    _collate_fn: CollateFn

    def __init__(
        self, source: Any, node: Node, collate_fn: CollateFn, is_lazy: bool = False
    ) -> None:
        # torch's collate needs a real list of bare tensors or strings.
        is_numbers = type(source) is np.ndarray and source.dtype.kind in "biufc"
        is_lazy |= is_numbers or node.schema.container in (tuple, dict) or is_users(collate_fn)
        collate_fn = collate_fn if is_lazy and isinstance(collate_fn, Collator) else list
        vars(self).update(source=source, _collate_fn=collate_fn)
        self._hold(node)

    def __toys_node__(self) -> Node:
        """Look at the source again: a ``Subset`` may have new indices, say."""
        self._hold(adapt(self.source))
        return self._plan

    def _hold(self, node: Node) -> None:
        source = self.source
        held = [] if hasattr(source, "__toys_node__") else _parts(source)
        indices = np.asarray(source.indices).tolist() if isinstance(source, Subset) else []
        vars(self).update(_plan=node, _held=held, _indices=indices)
        vars(self).pop("_batches", None)

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, key: Any) -> Any:
        return self.source[key]

    def __iter__(self) -> Iterator[Any]:
        return each_row(self._plan)

    def __getitems__(self, keys: Any) -> Any:
        if self._held and not self._is_current(keys):
            self.__toys_node__()
        if self._collate_fn is list:
            return self._batches.of_keys(keys)
        return Unread(partial(self._load, keys))

    def _is_current(self, keys: Any) -> bool:
        """Whether the source still holds what it held, as far as these rows can tell."""
        parts = _parts(self.source)
        if len(parts) != len(self._held) or not all(map(operator.is_, parts, self._held)):
            return False
        if not self._indices or not len(keys):
            return True
        live, listed = self.source.indices, self._indices  # They may be shuffled in place.
        return len(live) == len(listed) and all(live[key] == listed[key] for key in keys)

    def _load(self, keys: Any, collate_fn: CollateFn) -> Any:
        is_own = collate_fn is self._collate_fn
        return (self._batches if is_own else self._batches_for(collate_fn)).of_keys(keys)

    def _batches_for(self, collate_fn: CollateFn) -> Batches:
        return Batches(self.source, gatherable(self.source, self._plan), collate_fn)

    @cached_property
    def _batches(self) -> Batches:
        return self._batches_for(self._collate_fn)

    def __getstate__(self) -> dict[str, Any]:
        return uncached(self)

    def __copy__(self) -> Any:
        return copy.copy(self.source)  # A copy of the stand-in would write to the same source.

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or "source" not in vars(self):  # Unpickling comes here early.
            raise AttributeError(name)
        return getattr(self.source, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.source, name, value)

    def __repr__(self) -> str:
        return "\n".join(adapt(self.source).lineage.lines())
