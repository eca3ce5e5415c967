"""Splitting a dataset so that each part's row numbers are known, as weights and kernels need."""

import numpy as np

from toys.blocks import Dense
from toys.core.schema import Key, record
from toys.core.selections import Index
from toys.estimators.streaming import head
from toys.node import Columns, InMemory, Node
from toys.node.scan import all_cells
from toys.ops.map import without_augment
from toys.ops.select import cells_at
from toys.view import View


def stand_in(view: View, *keys: Key) -> View:
    """Some columns of a view, which split as its whole rows would. Their parts tell their rows."""
    node = head(view)
    cells = Columns(record((None,) * len(keys)), [cells_at(node, k) for k in keys], node.length)
    return View(cells.replace(root=node.origin(), hints=node.hints, lineage=node.lineage))


def row_numbers(part: View, view: View) -> Index:
    """The row numbers in a view of a part of its :func:`stand_in`."""
    return all_cells(_chosen(part, InMemory(Dense(np.arange(len(view))))), "rows")


def part_of(part: View, view: View, *, held_out: bool = False) -> View:
    """The rows of a view that a part of its :func:`stand_in` stands for."""
    node = _chosen(part, head(view)).replace(hints=head(part).hints, lineage=head(part).lineage)
    return View(without_augment(node) if held_out else node)


def _chosen(part: View, node: Node) -> Node:
    return head(part).beneath(lambda _: node)
