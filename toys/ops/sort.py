"""``sort``."""

from typing import Any

import numpy as np

from toys.blocks.export import gaps_in
from toys.core.limits import check_listable
from toys.core.schema import Key
from toys.core.selections import Index, narrowed, numbered
from toys.node import Node
from toys.node.scan import all_cells
from toys.ops.select import chosen_cells
from toys.ops.subset import taken
from toys.sources import adapt


def sort(ds: Any, column: Key | tuple[Key, ...], *, descending: bool = False) -> Node:
    """The rows in the order of a column. Equal ones keep their order, and missing ones come last.

    :param ds: the dataset, whose column is read at once.
    :param column: a name or a position, or several, of which the later ones break ties.
    :param descending: whether the greatest comes first.

    >>> list(toys.sort([("b", 1), ("c", 0), ("a", 1)], 1))
    [('c', 0), ('b', 1), ('a', 1)]
    """
    source = adapt(ds)
    check_listable(source.length, "sort")
    keys = column if isinstance(column, tuple | list) else [column]
    ranks = [narrowed(_ranks(source, key, descending)) for key in keys]
    return taken(source, np.lexsort(ranks[::-1]), "sort")


def _ranks(source: Node, key: Key, descending: bool) -> Index:
    values = all_cells(chosen_cells(source, key), "sort")
    try:
        if values.ndim > 1:
            raise TypeError("its cells are arrays")
        is_there = ~gaps_in(values)
        present = numbered(values[is_there])
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"cannot sort by column {key!r}: {error}. Make a number of each cell with toys.assign, "
            "and sort by that."
        ) from None
    ranks = np.full(len(values), present.max(initial=0) + 1)
    ranks[is_there] = present.max(initial=0) - present if descending else present
    return ranks
