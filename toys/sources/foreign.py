"""Datasets that toys knows nothing about, read as torch would."""

import operator
from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import Any

from toys.blocks import Block
from toys.core.errors import listed, reraise
from toys.core.request import Request
from toys.core.schema import ARRAYS, UNKNOWN
from toys.core.selections import Index
from toys.node import Deferred, Reader, Source


def rows_at(dataset: Any, keys: Iterable[Any], label: str) -> Iterator[Any]:
    for key in keys:
        try:
            row = dataset[key]
        except Exception as error:
            reraise(error, f"while reading row {key} of {label}")
        yield row


def all_rows(dataset: Any, keys: Any, label: str) -> Any:
    try:
        return dataset.__getitems__(keys)
    except Exception as error:
        reraise(error, f"while reading rows {listed(keys)} of {label} with __getitems__")


class Foreign(Source):
    """Any object with ``__len__`` and ``__getitem__``."""

    foreign = runs_code = True

    def __init__(self, data: Any) -> None:
        # torchvision's datasets, and many like them, list here what their last column counts.
        classes = getattr(data, "__dict__", {}).get("classes")
        is_listed = isinstance(classes, list | tuple) and set(map(type, classes)) == {str}
        super().__init__(
            len(data), UNKNOWN.meaning_also(classes=tuple(classes or ())) if is_listed else UNKNOWN
        )
        self.data = self.identity = self.code = data
        self.label = type(data).__name__
        self.reads_many = _has_own_getitems(data)

    def row(self, i: int) -> Any:
        try:
            return self.data[i]
        except Exception as error:
            reraise(error, f"while reading row {i} of {self.label}")

    def reader(self) -> Reader:
        def gather(request: Request) -> Block:
            if not request.results:
                return self.fetch(request.rows)
            reads = request.once(self.code_key, repeat(self.row))
            return Deferred(map(operator.call, reads, request.rows.tolist()), len(request.rows))

        return Reader(gather)

    def fetch(self, rows: Index) -> Block:
        keys = rows.tolist()
        many = self.reads_many and keys
        values = self._many(keys) if many else rows_at(self.data, keys, self.label)
        return Deferred(values, len(keys))

    def _many(self, keys: list[int]) -> Iterator[Any]:
        rows = all_rows(self.data, list(keys), self.label)
        if isinstance(rows, (list, *ARRAYS)) and len(rows) == len(keys):
            yield from rows
        else:  # A ready-made batch, which only the dataset's own collate_fn understands.
            self.reads_many = False
            yield from rows_at(self.data, keys, self.label)


def _has_own_getitems(dataset: Any) -> bool:
    """One that is forwarded, or older than ``__getitem__``, would skip that method's work."""
    for namespace in (getattr(dataset, "__dict__", {}), *map(vars, type(dataset).__mro__)):
        if "__getitems__" in namespace:
            return bool(namespace["__getitems__"])
        if "__getitem__" in namespace:
            break
    return False
