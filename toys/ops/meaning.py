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
from toys.ops.conflicts import check_agreement, check_classes
from toys.ops.lists import without_odd_lists
from toys.ops.subset import Subset
from toys.ops.zip import Zip, child, parts_of


def settled(parts: Sequence[Node], *, as_torch: bool = False) -> list[Node]:
    """Datasets with columns that are lined up, made to agree on what each column means.

    ``as_torch`` changes no row, and only refuses what would mix up the same classes.
    """
    parts = _zips_settled(parts, as_torch)
    schemas = list({part.schema: None for part in parts if part.length})
    if len(schemas) < 2:
        return list(parts)
    check_agreement(schemas, as_torch=as_torch)
    if as_torch:
        return list(parts)
    parts = without_odd_lists(parts)
    schemas = list({part.schema: None for part in parts if part.length})
    alike: dict[Any, list[Schema]] = {}
    for schema in sorted(schemas, key=attrgetter("known")):
        alike.setdefault(_layout(schema), []).append(schema)
    wanted = {
        layout: [_shared(each) for each in zip(*[one.own_meanings for one in group], strict=True)]
        for layout, group in alike.items()
    }
    # Rows that a function made cannot be reordered, so the others follow them.
    features = next((each[0].features for each in wanted.values() if each[0].features), ())
    for each in wanted.values():
        each[0] = each[0]._replace(features=features)
    return [in_meanings(p, wanted[_layout(p.schema)]) if p.length else p for p in parts]


def _zips_settled(parts: Sequence[Node], as_torch: bool) -> Sequence[Node]:
    """Zips of which only some parts have known columns, with those parts settled."""
    alike: dict[Any, list[int]] = {}
    for place, part in enumerate(parts):
        if not part.schema.known and part.length and (pattern := _pattern(part)):
            alike.setdefault(pattern, []).append(place)
    result = list(parts)
    for pattern, places in (each for each in alike.items() if len(each[1]) > 1):
        sides = [[parts[i].beneath(partial(child, k)) for i in places] for k in range(len(pattern))]
        done = [settled(side, as_torch=as_torch) for side in sides]
        for k, i in enumerate(places):
            if (new := [side[k] for side in done]) != [side[k] for side in sides]:
                result[i] = Zip(new).replace(hints=parts[i].hints, lineage=parts[i].lineage)
    return result


def _pattern(node: Node) -> Any:
    """The columns of each part, if the rows are those of one zip."""
    leaf = node.source if isinstance(node, Subset) else node
    return tuple([part.schema.columns for part in leaf.children]) if parts_of(leaf)[1:] else None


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


def _shared(meanings: Sequence[Meaning]) -> Meaning:
    dtypes = [each.dtype for each in meanings]
    dtype = None if any(each is None for each in dtypes) else np.result_type(*dtypes)
    return Meaning(dtype, next((each.features for each in meanings if each.features), ()))


def in_meanings(node: Node, wanted: Sequence[Meaning]) -> Node:
    """A dataset with each column in the dtype and the order of features that is wanted."""
    if not any(map(_must_change, node.schema.own_meanings, wanted)):
        return node

    def changed(leaf: Node) -> Node:
        first, *others = parts_of(leaf)
        if others and not leaf.schema.known:  # It has the features of its first column.
            own = [wanted[0].of_inputs, *[Meaning()] * (len(first.schema.own_meanings) - 1)]
            return Zip([in_meanings(first, own), *others])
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
