"""Settling what a column means for several datasets at once: dtype, feature order and classes."""

from collections.abc import Sequence
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
import torch

from toys.blocks import Block, Dense, Ragged
from toys.blocks.dense import to_tensor
from toys.core.errors import abridged
from toys.core.schema import Meaning, Schema
from toys.node import Columns, Convert, InMemory, Node


class ClassConflict(ValueError):
    pass


def check_classes(ours: Sequence[Any], theirs: Sequence[Any], *, if_shared: bool = False) -> None:
    """Refuse two numberings in which one number stands for two classes."""
    if if_shared and set(ours).isdisjoint(theirs):
        return
    for number, (a, b) in enumerate(zip(ours, theirs, strict=False)):
        if a != b:
            raise ClassConflict(
                f"class {number} is {a!r} in one dataset but {b!r} in the other, which number "
                f"their classes as {abridged(ours, 6)} and {abridged(theirs, 6)}. Number them with "
                "one Vocab.labels, or give one the other's numbers with toys.map(ds, fn, column=)."
            )


def settled(parts: Sequence[Node], *, as_torch: bool = False) -> list[Node]:
    """Datasets with columns that are lined up, made to agree on what each column means.

    ``as_torch`` changes no row, and only refuses what would mix up the same classes.
    """
    schemas = list({part.schema: None for part in parts if part.length})
    if len(schemas) < 2:
        return list(parts)
    for schema in schemas[1:]:
        # From the end, where the target is, since that is all that some rows are known to have.
        for ours, theirs in zip(_meanings(schemas[0])[::-1], _meanings(schema)[::-1], strict=False):
            check_classes(ours.classes, theirs.classes, if_shared=as_torch)
    if as_torch:
        return list(parts)
    if any(meaning.listed is not None for schema in schemas for meaning in _meanings(schema)):
        parts = [_without_odd_lists(part, schemas) for part in parts]
        schemas = list({part.schema: None for part in parts if part.length})
    alike: dict[Any, list[Schema]] = {}
    for schema in sorted(schemas, key=attrgetter("known")):
        alike.setdefault(_layout(schema), []).append(schema)
    wanted = {
        layout: [_shared(each) for each in zip(*map(_meanings, group), strict=True)]
        for layout, group in alike.items()
    }
    # Rows that a function made cannot be reordered, so the others follow them.
    features = next((each[0].features for each in wanted.values() if each[0].features), ())
    for each in wanted.values():
        each[0] = each[0]._replace(features=features)
    return [in_meanings(p, wanted[_layout(p.schema)]) if p.length else p for p in parts]


def _without_odd_lists(part: Node, schemas: Sequence[Schema]) -> Node:
    """Arrays in place of lists that other parts lack, since torch would transpose only those."""
    own = _meanings(part.schema)
    others = [each for each in map(_meanings, schemas) if len(each) == len(own)]
    odd = [
        j
        for j, meaning in enumerate(own)
        if meaning.listed is not None and any(each[j].listed is None for each in others)
    ]

    def changed(leaf: Node) -> Node:
        columns = list(map(leaf.column, range(len(leaf.schema.meanings)))) or [leaf]
        for j in odd:
            schema = columns[j].schema._replace(meaning=own[j].as_arrays)
            columns[j] = Convert(columns[j], partial(np.array, dtype=own[j].listed), schema=schema)
        return Columns(leaf.schema, columns, leaf.length) if leaf.schema.meanings else columns[0]

    return part.beneath(changed).replace(hints=part.hints, lineage=part.lineage) if odd else part


def _layout(schema: Schema) -> tuple[bool, int, int]:
    """Parts that are alike in this settle their dtypes together, as arrays of any length do."""
    if schema.meaning.dtype is not None and not schema.meanings and schema.shape != ():
        return True, -1, 0
    return schema.known, schema.width, len(schema.meanings)


def like_first(node: Node, first: Schema) -> Node:
    """A table of a stream, with the features and the classes that its first table has."""
    if len(first.meanings) != len(node.schema.meanings):
        return node
    for ours, theirs in zip(first.meanings, node.schema.meanings, strict=True):
        check_classes(ours.classes, theirs.classes)
    return in_meanings(node, [Meaning(features=each.features) for each in first.meanings])


def _meanings(schema: Schema) -> Sequence[Meaning]:
    return schema.meanings or [schema.meaning]


def _shared(meanings: Sequence[Meaning]) -> Meaning:
    dtypes = [each.dtype for each in meanings]
    dtype = None if any(each is None for each in dtypes) else np.result_type(*dtypes)
    return Meaning(dtype, next((each.features for each in meanings if each.features), ()))


def in_meanings(node: Node, wanted: Sequence[Meaning]) -> Node:
    """A dataset with each column in the dtype and the order of features that is wanted."""
    if not any(map(_must_change, _meanings(node.schema), wanted)):
        return node

    def changed(leaf: Node) -> Node:
        if not leaf.schema.meanings:
            return _in_meaning(leaf, wanted[0])
        columns = [_in_meaning(leaf.column(j), each, leaf.frame) for j, each in enumerate(wanted)]
        return Columns(leaf.schema.columns, columns, leaf.length, frame=leaf.frame)

    return node.beneath(changed).replace(hints=node.hints, lineage=node.lineage)


def _must_change(own: Meaning, wanted: Meaning) -> bool:
    is_cast = own.dtype is not None and wanted.dtype is not None and own.dtype != wanted.dtype
    return is_cast or bool(own.features and wanted.features and own.features != wanted.features)


def _in_meaning(column: Node, wanted: Meaning, at_once: bool = False) -> Node:
    own = column.schema.meaning
    if _must_change(own, Meaning(features=wanted.features)):
        order = Schema(tuple, own.features).order_like(Schema(tuple, wanted.features))
        if (column.schema.shape or ())[-1:] != (len(own.features),):
            raise ValueError(
                f"a column was made from the features {abridged(own.features)}, but from "
                f"{abridged(wanted.features)} elsewhere. Give both frames one order of columns."
            )
        schema = column.schema._replace(meaning=own._replace(features=wanted.features))
        column = Convert(
            column, partial(_reordered, order), partial(_all_reordered, order), schema=schema
        )
    if not _must_change(own, Meaning(wanted.dtype)):
        return column
    schema = column.schema._replace(meaning=column.schema.meaning._replace(dtype=wanted.dtype))
    block = column.in_memory()
    if at_once and block and (cast := _all_cast(wanted.dtype, block)):  # A frame stays one.
        return InMemory(cast).replace(schema=schema).rooted(column.origin())
    return Convert(
        column, partial(_cast, wanted.dtype), partial(_all_cast, wanted.dtype), schema=schema
    )


def _reordered(order: Any, cell: Any) -> Any:
    return cell[..., order]


def _all_reordered(order: Any, block: Block) -> Block | None:
    return block.like(block.data[..., order]) if isinstance(block, Dense) else None


def _cast(dtype: Any, cell: Any) -> Any:
    if _would_round(dtype, cell):
        raise ValueError(
            f"this row holds an integer that {dtype}, the dtype of its column in another part of "
            "the concat, cannot hold exactly. Give the parts one dtype with toys.map."
        )
    if isinstance(cell, torch.Tensor):
        return cell.to(to_tensor(np.empty(0, dtype)).dtype)
    return cell.astype(dtype) if hasattr(cell, "astype") else np.array(cell, dtype).tolist()


def _all_cast(dtype: Any, block: Block) -> Block | None:
    """None has the rows done one by one, so that an error names its row."""
    if isinstance(block, Dense) and not _would_round(dtype, block.data):
        return Dense(_cast(dtype, block.data), block.cells)
    if isinstance(block, Ragged) and not _would_round(dtype, values := block.compact()):
        return Ragged.packed(values.astype(dtype), block.shapes, block.cells)
    return None


def _would_round(dtype: Any, values: Any) -> bool:
    array = np.asarray(values.numpy(force=True) if isinstance(values, torch.Tensor) else values)
    is_large = (
        array.dtype.kind in "iu" and array.size and max(-int(array.min()), int(array.max())) > 2**53
    )
    return bool(is_large and dtype.kind in "fc")
