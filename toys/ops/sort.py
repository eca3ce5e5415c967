"""``sort``."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toys.blocks.export import gaps_in
from toys.core.errors import abridged
from toys.core.schema import Key, Meaning
from toys.core.selections import Index, narrowed
from toys.node import Node
from toys.node.scan import all_cells
from toys.ops.codes import numbered
from toys.ops.select import chosen_cells
from toys.ops.subset import taken
from toys.sources import adapt


def sort(
    ds: Any, column: Key | Sequence[Key], *, descending: bool | Sequence[bool] = False
) -> Node:
    """The rows in the order of a column. Equal ones keep their order, and missing ones come last.

    :param ds: the dataset, whose column is read at once.
    :param column: a name or a position, or several, of which the later ones break ties.
    :param descending: whether the greatest comes first, for all those columns or for each.

    >>> list(toys.sort([("b", 1), ("c", 0), ("a", 1)], 1))
    [('c', 0), ('b', 1), ('a', 1)]
    """
    source = adapt(ds)
    keys: Any = column if isinstance(column, tuple | list) else [column]
    ways = [descending] * len(keys) if np.ndim(descending) == 0 else np.ravel(descending).tolist()
    if len(ways) != len(keys):
        raise ValueError(f"descending has {len(ways)} values. Give one, or {len(keys)}.")
    ranks = [narrowed(_ranks(source, key, bool(way))) for key, way in zip(keys, ways, strict=True)]
    return taken(source, np.lexsort(ranks[::-1]), "sort")


def places_in(meaning: Meaning, labels: NDArray[Any]) -> NDArray[Any]:
    """The place of each label among ordered categories, or NaN for a missing one."""
    advice = "For another order, make a number of each cell with toys.assign."
    if not meaning.has_one_order:
        raise ValueError(f"the parts' orders of these categories contradict each other. {advice}")
    places = {label: k for k, label in enumerate(meaning.order)}
    for label in set(labels[~gaps_in(labels.ravel()).reshape(labels.shape)]) - places.keys():
        if str(label) not in places:  # As a date or an interval is.
            raise ValueError(
                f"there is no category {label!r} in {abridged(meaning.order)}. {advice}"
            )
        places[label] = places[str(label)]
    return np.reshape([places.get(label, np.nan) for label in labels.flat], labels.shape)


def _ranks(source: Node, key: Key, descending: bool) -> Index:
    cells = chosen_cells(source, key)
    values = all_cells(cells, "sort")
    if (meaning := cells.schema.meaning).order:
        values = places_in(meaning, values)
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
