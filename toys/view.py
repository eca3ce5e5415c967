"""The dataset that every operation returns."""

import operator
from collections.abc import Iterator
from types import MappingProxyType
from typing import Any

import torch.utils.data

from toys.core.errors import note_row
from toys.core.hints import Hints, hints_of
from toys.core.portable import portable
from toys.core.selections import as_selection, out_of_range
from toys.node import Node
from toys.node.scan import each_row
from toys.ops.align import lined_up
from toys.ops.concat import concatenate
from toys.ops.subset import taken
from toys.sources import adapt
from toys.sources.libraries import keeps_reads


class View(torch.utils.data.Dataset[Any]):
    """A lazy, immutable dataset that behaves like the list of its rows.

    An integer gives a row. A slice, a mask or a sequence of integers gives another view, as
    :func:`toys.subset` does. ``a + b`` is :func:`toys.concat`.

    >>> ds = toys.columns(x=[1, 2, 3], y=["a", "b", "c"])
    >>> ds[-1]
    {'x': 3, 'y': 'c'}
    >>> ds[1:]
    subset: 2 rows
    `- columns('x', 'y'): 3 rows
       |- list: 3 rows
       `- list: 3 rows
    """

    # No __getitems__ here: a wrapper that forwards attributes would inherit it, and torch would
    # then skip the wrapper's own __getitem__.

    def __init__(self, node: Node) -> None:
        self._node = node

    def __toys_node__(self) -> Node | None:
        """The plan to gather from, unless a subclass reads its rows in another way."""
        if type(self) is View:
            return self._node
        return self._node.replace(hints=hints_of(self)) if keeps_reads(type(self), View) else None

    def __getstate__(self) -> tuple[Any, ...]:
        return vars(self), portable(dict(self._node.hints)), self._node.lineage

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, dict):  # From 0.1.0, whose node is now a stand-in that says so.
            self._node = state["_node"]
            return
        attributes, hints, lineage = state
        vars(self).update(
            attributes, _node=attributes["_node"].replace(hints=hints, lineage=lineage)
        )

    @property
    def hints(self) -> Hints:
        """The arguments that this dataset recommends to :func:`toys.batches`."""
        return MappingProxyType(self._node.hints)

    def __len__(self) -> int:
        return self._node.length

    def __getitem__(self, index: Any) -> Any:
        node = self._node
        if type(index) is not int:
            if not hasattr(index, "__index__") or getattr(index, "ndim", False):
                return View(taken(node, as_selection(_row_part(index), node.length)))
            index = operator.index(index)
        i = index if index >= 0 else index + node.length
        if not 0 <= i < node.length:
            raise out_of_range(index, node.length)
        try:
            return node.row(i)
        except Exception as error:
            note_row(error, i)
            raise

    def __add__(self, other: Any) -> "View":  # type: ignore[override]
        return View(concatenate(lined_up([adapt(self), adapt(other)])))

    def __radd__(self, other: Any) -> "View":
        return View(adapt(other)) + self

    # Python's own fallbacks would take an IndexError from the user's code for the end.
    def __iter__(self) -> Iterator[Any]:
        if type(self) is View:
            return each_row(self._node)
        return (self[i] for i in range(len(self)))

    def __reversed__(self) -> Iterator[Any]:
        return (self[i] for i in reversed(range(len(self))))

    def __repr__(self) -> str:
        return "\n".join(self._node.lineage.lines())


def _row_part(index: Any) -> Any:
    if not isinstance(index, tuple | str):
        return index
    if len(index) == 2 and index[1] is Ellipsis:  # How scikit-learn asks for rows.
        return index[0]
    raise TypeError(
        "a view takes one index, for rows. Pass several rows as a list, "
        "and choose columns with toys.select."
        + " A dict with string keys is a set of columns, not of rows."
        * isinstance(index, str)
    )
