"""Lining up the columns of datasets that are about to stand end to end."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from toys.blocks import Dense
from toys.blocks.dense import exact_dtype
from toys.collate.by_column import ByPart
from toys.core.align import lined_up_row
from toys.core.hints import Hints, Lost, Moved, after_column_change, positions_of
from toys.core.schema import Key, Schema
from toys.node import Columns, Convert, InMemory, Node
from toys.node.columns import columns_at


def lined_up(parts: Sequence[Node]) -> list[Node]:
    """Give named rows the order and container of the first dataset whose names are known."""
    result: list[Node] = []
    reference = None
    for part in _with_shared_dtypes(parts):
        schema = part.schema
        if reference is None:
            reference = schema.columns if schema.named and schema.container is not object else None
        elif not schema.known:
            node = Convert(part, partial(lined_up_row, reference=reference))
            part = node.replace(hints=following(part.hints, part, node), lineage=part.lineage)
        elif schema != reference and schema.container is not object:
            part = reordered(part, reference)
        result.append(part)
    return result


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


def _with_shared_dtypes(parts: Sequence[Node]) -> Sequence[Node]:
    """Give frames one dtype for each name: a file with a gap has floats where others have ints."""
    named = [part for part in parts if part.schema.hides_names]
    arrays: dict[Any, list[Any]] = {}
    for frame in [node for part in named for node in part.walk() if node.frame and named[1:]]:
        for name, column in zip(frame.schema.names, frame.children, strict=True):
            if numbers := _numbers(column):
                arrays.setdefault(name, []).append(numbers.data)
    mixed = {name: each for name, each in arrays.items() if len({a.dtype for a in each}) > 1}
    dtypes = {name: exact_dtype(each) for name, each in mixed.items()}

    def cast(name: Any, column: Node) -> Node:
        numbers = _numbers(column) if dtypes.get(name) is not None else None
        return InMemory(Dense(numbers.data.astype(dtypes[name], copy=False))) if numbers else column

    def shared(leaf: Node) -> Node:
        if not leaf.frame:
            return leaf
        columns = list(map(cast, leaf.schema.names, leaf.children))
        return Columns(leaf.schema, columns, leaf.length, frame=True)

    if not mixed:
        return parts
    return [part.beneath(shared).replace(hints=part.hints, lineage=part.lineage) for part in parts]


def _numbers(column: Node) -> Dense | None:
    block = column.in_memory()
    return block if isinstance(block, Dense) and block.holds("iuf") else None
