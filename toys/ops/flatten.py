"""``flatten``: all the features of a row in one vector."""

from collections.abc import Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np
import torch

from toys.blocks import Block, Dense, Table, Zipped
from toys.blocks.infer import NUMBERS, unmasked
from toys.core.align import take_apart
from toys.core.hints import (
    Lost,
    Moved,
    after_column_change,
    naming_columns,
    positions_of,
    without_row_collator,
)
from toys.core.schema import ARRAYS, ATOMS, Key, Meaning, Schema, record
from toys.core.shapes import shape_of_cell
from toys.node import Columns, Convert, Node, derived
from toys.ops.flow import also_on_streams
from toys.ops.rearrange import may_be_assigned
from toys.ops.select import without_last
from toys.sources import adapt

_MERGED = "it names columns, which flatten merged"


@also_on_streams()
def flatten(ds: Any, supervised: bool = True) -> Node:
    """Rows of (one feature vector, flat target), or with ``supervised=False`` of one vector.

    Where only a read can tell the names of the columns, it reads row 0.

    :param ds: a dataset or a stream.
    :param supervised: whether the last column is a target. A scalar one stays a scalar.

    >>> ds = toys.columns(np.zeros((10, 8, 8)), np.zeros((10, 3)), np.arange(10))
    >>> toys.shape(toys.flatten(ds)), toys.shape(toys.flatten(ds, supervised=False))
    (((67,), ()), ((68,),))
    """
    source = adapt(ds)
    hints = without_row_collator(source.hints, "flatten")
    destinations = partial(_positions, source, 1 + supervised)
    if not source.schema.known:
        hints = after_column_change(hints, lambda key: [Moved(key, "flatten", destinations)])
    elif source.schema.width == 1 + supervised:
        hints = after_column_change(hints, destinations)
    else:
        hints = {**hints, **dict.fromkeys(naming_columns(hints), Lost(_MERGED))}
    node = derived("flatten", _flattened(source, supervised), hints, source)
    return node.with_assigned([None] * may_be_assigned(source, -1))


def _positions(node: Node, width: int, key: Key | Moved) -> Sequence[int]:
    schema = node.describe()
    if schema.width != width:
        raise ValueError(
            f"a hint no longer applies: {_MERGED}. Pass collate_fn= or bucket= yourself."
        )
    return positions_of(key, schema)


def _flattened(node: Node, supervised: bool) -> Node:
    if not supervised:
        return Columns(record((None,)), [_vectors(node)], node.length)
    if not node.schema.known:
        schema = Schema(meaning=Meaning(made_from=_names(node, targets=1)))
        return Convert(node, partial(_pair, node), schema=schema, task="flattening")
    _check_supervised(node.schema)
    target = node.column(node.schema.width - 1)
    if (shape := target.schema.shape) != ():
        schema = Schema(shape=shape and (prod(shape),), meaning=target.schema.meaning.as_arrays)
        target = Convert(target, _target, _targets, schema=schema, task="flattening")
    return Columns(
        record((None, None)), [_vectors(node.beneath(without_last)), target], node.length
    )


def _vectors(node: Node) -> Node:
    shapes = [node.schema.shape]
    if node.schema.shape is None and node.schema.known:
        shapes = [node.column(j).schema.shape for j in range(node.schema.width)]
    sizes = [prod(shape) for shape in shapes if shape is not None]
    shape = (sum(sizes),) if len(sizes) == len(shapes) else None
    # The vector's features are known if each column is one named number, or a frame's.
    names = _names(node)
    is_named = bool(names) and None not in names and shape == (len(names),)
    schema = Schema(
        shape=shape, meaning=Meaning(features=names) if is_named else Meaning(made_from=names)
    )
    return Convert(node, partial(_vector_of_row, node), _matrix, schema=schema, task="flattening")


def _names(node: Node, targets: int = 0) -> tuple[Any, ...]:
    """Of the features, if any has one. Once they are merged, no read could tell their order."""
    schema = node.describe() if node.length else node.schema
    meanings = [node.schema.own_meanings[0], *schema.column_meanings[1:]]
    pairs = list(zip(schema.names, meanings, strict=False))[: schema.width - targets]
    names = [name for own, m in pairs for name in m.features or m.made_from or [own]]
    return tuple(names) if set(names) - {None} else ()


def _check_supervised(schema: Schema) -> None:
    if schema.width < 2:
        raise ValueError(
            f"a supervised dataset needs features and a target, but the rows have {schema.width} "
            "column(s). Pass supervised=False, or give both as toys.columns(X, y)."
        )


def _pair(source: Node, row: Any) -> Any:
    if type(row) is not tuple or len(row) < 2:
        schema, row = take_apart(row, source)
        _check_supervised(schema)
    return _vector(row[:-1]), _target(row[-1])


def _vector_of_row(source: Node, row: Any) -> Any:
    return _vector([row] if isinstance(row, ARRAYS) else take_apart(row, source)[1])


def _matrix(block: Block) -> Block | None:
    leaves = _leaves(block)
    arrays = [leaf.array for leaf in leaves if isinstance(leaf, Dense) and leaf.holds(NUMBERS)]
    if len(arrays) < len(leaves):
        return None
    flat = [array.reshape(block.length, prod(array.shape[1:])) for array in arrays]
    return Dense.of(flat[0] if len(flat) == 1 else _end_to_end(flat))


def _leaves(block: Block) -> Sequence[Block]:
    if isinstance(block, Zipped):
        pairs = zip(block.parts, block.sources, strict=True)
        parts = [part for part, source in pairs if source.schema.names or not source.schema.known]
        return [leaf for part in parts or block.parts for leaf in _leaves(part)]
    return block.parts if isinstance(block, Table) and block.parts else [block]


def _targets(block: Block) -> Block | None:
    if not (isinstance(block, Dense) and (shape := block.schema.shape)):
        return None
    return block.like(block.data.reshape(block.length, prod(shape)))


def _vector(cells: Sequence[Any]) -> Any:
    if len(cells) == 1 and type(cells[0]) is np.ndarray and _is_numeric(cells[0]):
        return cells[0].flatten()
    arrays = [
        cell if isinstance(cell, torch.Tensor) else np.asarray(unmasked(cell)) for cell in cells
    ]
    for j, array in enumerate(arrays):
        if not _is_numeric(array):
            raise TypeError(
                f"cannot flatten column {j}: it holds {type(cells[j]).__name__}, not numbers. "
                "Encode it with toys.map, or drop it with toys.drop."
            )
    return _end_to_end([array.reshape(-1) for array in arrays]) if arrays else np.empty(0)


def _target(cell: Any) -> Any:
    if type(cell) in ATOMS or shape_of_cell(cell) == ():
        return cell
    return (cell if isinstance(cell, ARRAYS) else np.array(cell)).reshape(-1)


def _is_numeric(array: Any) -> bool:
    return isinstance(array, torch.Tensor) or array.dtype.kind in NUMBERS


def _end_to_end(arrays: Sequence[Any]) -> Any:
    """Join along the last axis, into a tensor if any is one."""
    device = next((array.device for array in arrays if isinstance(array, torch.Tensor)), None)
    if device is None:
        return np.concatenate(arrays, axis=-1)
    tensors = [
        array if isinstance(array, torch.Tensor) else torch.tensor(array.copy(), device=device)
        for array in arrays
    ]
    dtypes = {tensor.dtype for tensor in tensors}
    whole = [dtype.itemsize for dtype in dtypes - {torch.bool} if not _is_inexact(dtype)]
    if whole and any(map(_is_inexact, dtypes)):  # As NumPy does: torch would round the integers.
        exact = {1: torch.float16, 2: torch.float32}.get(max(whole), torch.float64)
        tensors = [t if _is_inexact(t.dtype) else t.to(exact) for t in tensors]
    return torch.cat(tensors, dim=-1)


def _is_inexact(dtype: torch.dtype) -> bool:
    return dtype.is_floating_point or dtype.is_complex
