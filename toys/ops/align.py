"""Lining up the columns of datasets that are about to stand end to end."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from toys.collate.by_column import ByPart
from toys.core.align import lined_up_row
from toys.core.hints import Hints, Lost, Moved, after_column_change, positions_of
from toys.core.schema import Key, Schema
from toys.node import Convert, Node
from toys.node.columns import columns_at
from toys.ops.meaning import settled


def lined_up(parts: Sequence[Node], *, as_torch: bool = False) -> list[Node]:
    """Give named rows the order and container of the first dataset whose names are known."""
    result: list[Node] = []
    reference = None
    for part in parts:
        schema = part.schema
        if reference is None:
            reference = schema.columns if schema.named and schema.container is not object else None
        elif not schema.known:
            node = Convert(part, partial(lined_up_row, reference=reference), schema=schema)
            part = node.replace(hints=following(part.hints, part, node), lineage=part.lineage)
        elif schema.columns != reference and schema.container is not object:
            part = reordered(part, reference)
        result.append(part)
    return settled(result, as_torch=as_torch)


def reordered(part: Node, reference: Schema) -> Node:
    """A dataset whose columns are known, with the reference's order of names."""
    schema = part.schema
    if not (
        schema.named or (schema.container, schema.width) == (reference.container, reference.width)
    ):
        return part
    order = schema.order_like(reference) or range(schema.width)
    node = part.beneath(lambda leaf: columns_at(leaf, order, reference))
    hints = after_column_change(part.hints, lambda key: [order.index(schema.position(key))])
    return node.replace(hints=hints, lineage=part.lineage)


def following(hints: Hints, part: Node, whole: Node) -> Hints:
    """Renumber the columns that a part's hints name, once a read tells how they line up."""
    destinations = partial(_in_whole, part, whole)
    return after_column_change(hints, lambda key: [Moved(key, "concat", destinations)])


def _in_whole(part: Node, whole: Node, key: Key | Moved) -> list[int]:
    own, schema = part.describe(), whole.describe()
    order = own.order_like(schema) if own.has_names_of(schema) else None
    return [order.index(j) if order else j for j in positions_of(key, own)]


def shared_collation(parts: Sequence[Node]) -> Hints:
    """The ``collate_fn`` that the parts agree on, if any of them hints one."""
    given = [hint for part in parts if (hint := part.hints.get("collate_fn"))]
    if not given:
        return {}
    schema = next((part.schema for part in parts if part.schema.known), None)
    first = _resolved(given[0], schema)
    is_shared = all(hint == given[0] or _resolved(hint, schema) == first for hint in given)
    if not is_shared or (isinstance(given[0], ByPart) and len(given) < len(parts)):
        return {"collate_fn": Lost("the parts of a concat hint different ones")}
    if isinstance(given[0], Mapping) and any(isinstance(k, Moved) for hint in given for k in hint):
        # One position may yet mean another name in each part.
        return {"collate_fn": {key: hint[key] for hint in given for key in hint}}
    return {"collate_fn": given[0]}


def _resolved(hint: Any, schema: Schema | None) -> Any:
    """A mapping by position, so that two ways of naming one column compare equal."""
    if isinstance(hint, Mapping):
        hint = {_as_given(key): collator for key, collator in hint.items()}
    if schema and isinstance(hint, Mapping) and not any(isinstance(key, Moved) for key in hint):
        with suppress(IndexError, ValueError):
            return {schema.position(key): collator for key, collator in hint.items()}
    return hint


def _as_given(key: Any) -> Any:
    return _as_given(key.key) if isinstance(key, Moved) and key.through == "concat" else key
