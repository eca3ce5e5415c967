"""The dataset that a loader shows to torch and to frameworks."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch.utils.data

from toys.collate.base import CollateFn, Collator, Unread
from toys.loader.reading import Batches
from toys.node import Node
from toys.node.scan import each_row
from toys.sources import adapt


class Feed(torch.utils.data.Dataset[Any]):
    """Stands in for ``source``, so that a stock loader rebuilt from a toys loader's parts gathers.

    Other attributes are read from and written to ``source``.
    """

    source: Any
    _plan: Node
    _collate_fn: CollateFn

    def __init__(self, source: Any, node: Node, collate_fn: CollateFn) -> None:
        # torch's collate needs a real list of bare tensors or strings.
        is_numbers = type(source) is np.ndarray and source.dtype.kind in "biufc"
        is_lazy = is_numbers or node.schema.container in (tuple, dict)
        collate_fn = collate_fn if is_lazy and isinstance(collate_fn, Collator) else list
        vars(self).update(source=source, _plan=node, _collate_fn=collate_fn)

    def __toys_node__(self) -> Node:
        """Look at the source again: a ``Subset`` may have new indices, say."""
        vars(self)["_plan"] = adapt(self.source)
        vars(self).pop("_batches", None)
        return self._plan

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, key: Any) -> Any:
        return self.source[key]

    def __iter__(self) -> Iterator[Any]:
        return each_row(self._plan)

    def __getitems__(self, keys: Any) -> Any:
        if self._collate_fn is list:
            return self._batches.of_keys(keys)
        return Unread(partial(self._load, keys))

    def _load(self, keys: Any, collate_fn: CollateFn) -> Any:
        is_own = collate_fn is self._collate_fn
        return (self._batches if is_own else Batches(self.source, self._plan, collate_fn)).of_keys(
            keys
        )

    @cached_property
    def _batches(self) -> Batches:
        return Batches(self.source, self._plan, self._collate_fn)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_batches"}

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or "source" not in vars(self):  # Unpickling comes here early.
            raise AttributeError(name)
        return getattr(self.source, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.source, name, value)

    def __repr__(self) -> str:
        return "\n".join(adapt(self.source).lineage.lines())
