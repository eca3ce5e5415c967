"""``filter``."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toys.blocks import Block
from toys.core.limits import check_listable
from toys.core.schema import Key
from toys.node import Node, scan
from toys.ops.flow import also_on_streams
from toys.ops.function import Function, as_batch, check_function, rows_as_batch
from toys.ops.select import chosen_cells
from toys.ops.subset import taken
from toys.sources import adapt


@also_on_streams(reads_at_once=True)
def filter(
    ds: Any, predicate: Callable[[Any], Any], *, column: Key | None = None, batched: bool = False
) -> Node:
    """The subset of rows for which ``predicate(row)``, or ``predicate(cell)``, is true.

    It is evaluated at once.

    :param ds: a dataset or a stream.
    :param predicate: the function.
    :param column: the name or position of the cell that it gets, in place of the row.
    :param batched: whether it gets a batch and returns a mask.

    >>> list(toys.filter(range(6), lambda x: x % 2))
    [1, 3, 5]
    """
    check_function("filter", ds, predicate)
    source, function = adapt(ds), Function(predicate)
    check_listable(source.length, "filter")
    node = source if column is None else chosen_cells(source, column)
    kept = [
        block.rows[
            _batch_mask(function, block, column) if batched else _mask(function, block, node)
        ]
        for block in scan(node, "filter")
    ]
    return taken(source, np.concatenate(kept) if kept else range(0), "filter")


def _mask(function: Function, block: Block, node: Node) -> NDArray[np.bool_]:
    # What the user's own dataset hands out is the user's to guard.
    values = block if node.foreign and node.runs_code else block.own_values()
    predicate, truths = function.fn, bytearray()
    for value in node.schema.showing_names(values):
        try:
            truths.append(1 if predicate(value) else 0)
        except Exception as error:
            function.fail(error, block.rows[len(truths)])
    return np.frombuffer(truths, bool)


def _batch_mask(function: Function, block: Block, column: Key | None) -> NDArray[np.bool_]:
    rows = block.rows
    batch = function.on_batch(rows_as_batch, block, rows)[0] if column is None else as_batch(block)
    mask = np.asarray(function.on_batch(function.fn, batch, rows))
    if mask.dtype != bool or mask.shape != rows.shape:
        raise ValueError(
            f"{function.name} got a batch of {len(rows)} rows but returned {mask.dtype} of "
            f"shape {mask.shape}. With batched=True, return one boolean for each row."
        )
    return mask
