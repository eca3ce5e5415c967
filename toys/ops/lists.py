"""Making arrays of lists of numbers where another part of a concat has arrays.

torch batches lists position by position, so only some batches would come out transposed.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from toys.blocks import Block, Table
from toys.blocks.infer import list_as_array
from toys.core.schema import Schema, schema_of
from toys.node import Columns, Convert, Node


def without_odd_lists(parts: Sequence[Node]) -> list[Node]:
    """The parts, whose columns must be lined up."""
    kinds = list({part.schema: part for part in parts if part.length}.values())
    known = next((part for part in kinds if part.schema.meanings), None)
    keys = range(known.schema.width) if known and not all(p.schema.known for p in kinds) else ()
    arrays = [j for j in keys if known and _holds_arrays(known.column(j).schema)]

    def changed(part: Node) -> Node:
        own = part.schema.own_meanings
        others = [each for kind in kinds if len(each := kind.schema.own_meanings) == len(own)]
        listed = [j for j, meaning in enumerate(own) if meaning.listed is not None]
        if odd := [j for j in listed if any(each[j].listed is None for each in others)]:
            node = part.beneath(partial(_in_columns, odd))
        elif known and arrays and not part.schema.known:
            of_row = partial(_in_row, known.schema.columns, arrays)
            node = Convert(part, of_row, _if_in_columns, schema=part.schema)
        else:
            return part
        return node.replace(hints=part.hints, lineage=part.lineage)

    has_lists = any(m.listed is not None for kind in kinds for m in kind.schema.own_meanings)
    return [changed(part) if part.length and (has_lists or arrays) else part for part in parts]


def _holds_arrays(cells: Schema) -> bool:
    return cells.shape != () and cells.meaning.dtype is not None


def _in_columns(positions: list[int], leaf: Node) -> Node:
    columns = list(map(leaf.column, range(len(leaf.schema.meanings)))) or [leaf]
    for j in positions:
        schema = columns[j].schema._replace(meaning=columns[j].schema.meaning.as_arrays)
        as_array = partial(np.array, dtype=schema.meaning.dtype)
        columns[j] = Convert(columns[j], as_array, schema=schema)
    return Columns(leaf.schema, columns, leaf.length) if leaf.schema.meanings else columns[0]


def _in_row(reference: Schema, positions: list[int], row: Any) -> Any:
    schema = schema_of(row)
    if schema.width != reference.width or schema.container in (object, np.ndarray):
        return row
    order = schema.order_like(reference) if schema.has_names_of(reference) else None
    cells, own = list(schema.cells(row)), [order[j] for j in positions] if order else positions
    if not any(type(cells[j]) is list for j in own):
        return row
    for j in own:
        cells[j] = list_as_array(cells[j])
    return schema.pack_named(cells)


def _if_in_columns(block: Block) -> Block | None:
    """What toys itself has gathered or transformed by the column holds arrays already."""
    return block if type(block) is Table else None
