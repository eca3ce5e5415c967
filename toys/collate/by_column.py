"""Collating each column, or each part of a zip, in its own way."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from toys.blocks import Block, Objects, table_of
from toys.collate.base import CollateFn, Collator, OfRows, Then, check_filled, on_block
from toys.collate.default import DEFAULT, stack_table
from toys.collate.plain import Tuple
from toys.core.align import Described, locate
from toys.core.hints import Moved, positions_of
from toys.core.pickling import kept_as
from toys.core.portable import portable
from toys.core.schema import Key, Schema, schema_of


@kept_as("collator by column")
@dataclass
class ByColumn(Collator):
    """The collator that a mapping ``{column: collator}`` stands for, for rows from ``source``."""

    collators: Mapping[Key | Moved, CollateFn]
    source: Described | None = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        is_known = self.source and self.source.schema.known
        self.known = self._by_position(self.source.schema) if self.source and is_known else None

    def __getstate__(self) -> dict[str, Any]:
        return {"collators": portable(self.collators), "source": self.source}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__init__(**state)  # type: ignore[misc]

    def collate(self, block: Block) -> Any:
        table = table_of(block)
        # Under another loader, rows may come as plain tuples, or with their keys in another order.
        names = table.schema.names
        if self.known and self.source and (names == self.source.schema.names or not any(names)):
            return stack_table(table, self.known)
        return stack_table(table, self._by_position(table.schema))

    def _by_position(self, schema: Schema) -> dict[int, Any]:
        found: dict[int, CollateFn] = {}
        for key, collator in self.collators.items():
            for column in key.positions() if isinstance(key, Moved) else [key]:
                j = locate(column, schema, self.source) if self.source else schema.position(column)
                if found.setdefault(j, collator) != collator:
                    raise ValueError(f"collate_fn names {schema.label(j)} twice. Keep one entry.")
        return {j: on_block(as_collator(collator, None)) for j, collator in found.items()}


@kept_as("collator by part")
@dataclass
class ByPart(Collator):
    """Collates each part of a zip by its own hint. None stands for the default."""

    collators: Sequence[CollateFn | None]

    def __getstate__(self) -> dict[str, Any]:
        return {"collators": portable(self.collators)}

    def collate(self, block: Block) -> Any:
        parts = [Objects(rows) for rows in zip(*[row.parts for row in block], strict=True)]
        results = [
            stack_table(table_of(part)) if collator is None else on_block(collator)(part)
            for collator, part in zip(self.collators, parts, strict=True)
        ]
        firsts = [part.value(0) for part in parts]
        if all(isinstance(each, Mapping) for each in (*firsts, *results)):
            merged = {name: result[name] for result in results for name in result}
            if len(merged) == sum(map(len, results)):
                return merged
        return [
            entry
            for collator, result, first in zip(self.collators, results, firsts, strict=True)
            for entry in _entries(collator, result, schema_of(first).container)
        ]


@dataclass
class InOrder(Collator):
    """A collator that goes by position, given named columns in the order of the first row."""

    collator: Collator
    source: Described

    def collate(self, block: Block) -> Any:
        check_filled(block)
        return self.collator.collate(table_of(block, self.source))


def _entries(collator: CollateFn | None, result: Any, container: type | None) -> Any:
    """What one part's result adds to the batch: its columns, if it is made of columns."""
    if container is dict and isinstance(result, Mapping):
        return list(result.values())
    if collator is None or isinstance(collator, ByColumn | ByPart):
        return [result] if container is object else result
    if type(result) is tuple or type(result) is container is not list:
        return result
    # torch collates tuple rows into a list of columns. For other rows, a list is one value a row.
    return result if type(result) is list and container is tuple else [result]


def as_collator(collate_fn: Any, source: Described | None) -> CollateFn:
    """The function that a ``collate_fn`` argument or hint stands for."""
    if collate_fn is None:
        return DEFAULT
    if isinstance(collate_fn, Mapping):
        return ByColumn(collate_fn, source) if collate_fn else DEFAULT
    if isinstance(collate_fn, Tuple) and source and not source.schema.known:
        return InOrder(collate_fn, source)
    if not callable(collate_fn):
        raise TypeError(
            "collate_fn must be a function of a list of rows, or a mapping {column: collator}, "
            f"not a {type(collate_fn).__name__}."
        )
    return collate_fn  # type: ignore[no-any-return]


def is_users(collate_fn: Any) -> bool:
    """Whether a ``collate_fn`` argument is, or holds, a function of the user's."""
    inner = getattr(collate_fn, "collators", None) if isinstance(collate_fn, Collator) else None
    parts = collate_fn if isinstance(collate_fn, Mapping) else inner
    if parts is not None:
        return any(map(is_users, parts.values() if isinstance(parts, Mapping) else parts))
    if isinstance(collate_fn, InOrder):
        return is_users(collate_fn.collator)
    return isinstance(collate_fn, OfRows | Then) or not isinstance(collate_fn, Collator | None)


def by_position(collate_fn: Any, schema: Schema | None = None) -> Any:
    """A ``collate_fn`` that means the same without the data, and once the names are gone."""
    if isinstance(collate_fn, InOrder):
        return collate_fn.collator
    if isinstance(collate_fn, ByPart):
        return ByPart([by_position(each) for each in collate_fn.collators])
    if isinstance(collate_fn, ByColumn) and collate_fn.source:
        return ByColumn(by_position(collate_fn.collators, collate_fn.source.describe()))
    if not (isinstance(collate_fn, Mapping) and schema):
        return collate_fn
    pairs = collate_fn.items()
    return {j: by_position(each) for key, each in pairs for j in positions_of(key, schema)}
