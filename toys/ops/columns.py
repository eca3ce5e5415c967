"""``columns``."""

from collections.abc import Mapping
from typing import Any

from toys.core.schema import record
from toys.node import Node
from toys.sources.adapt import adapt_column, as_columns, drawing_apart, named_columns


def columns(*values: Any, **named: Any) -> Node:
    """A dataset in which each argument is exactly one column.

    Keywords, or one mapping, give dict rows. Lists of numbers, arrays or strings are packed into
    flat buffers once, and a list of numbers reads back as an array.

    :param values: the columns, each with one value for each row.
    :param named: likewise, by name.

    >>> X, y = np.zeros((100, 5)), np.arange(100)
    >>> toys.shape(toys.columns(X, y))
    ((5,), ())
    >>> toys.columns(tokens=[[4, 2], [7]], label=[1, 0])[0]
    {'tokens': array([4, 2]), 'label': 1}
    """
    if values and named:
        raise TypeError("columns takes positional or named columns, not both. Name them all.")
    only = values[0] if len(values) == 1 else None
    if isinstance(only, Mapping) and all(isinstance(name, str) for name in only):
        if only:
            return named_columns(only)
        values = ()
    for value in (*values, *named.values()):
        if isinstance(value, str | bytes):
            raise TypeError(
                f"a column needs one value per row, not a single {type(value).__name__}. Pass a "
                "list, or choose a dataset's columns with toys.select."
            )
    if named:
        return named_columns(named)
    if not values:
        raise TypeError("columns needs at least one column.")
    parts = drawing_apart(values, map(adapt_column, values))
    return as_columns("columns", record((None,) * len(parts)), parts)
