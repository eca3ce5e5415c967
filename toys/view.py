"""The dataset that every operation returns."""

import operator
from collections.abc import Iterator, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, overload

import numpy as np
import torch.utils.data
from numpy.typing import NDArray

from toys.blocks.export import gaps_as_nan
from toys.blocks.operators import Operators
from toys.core.errors import abridged, note_row
from toys.core.hints import Hints, hints_of
from toys.core.portable import portable
from toys.core.selections import as_selection, out_of_range
from toys.node import Node
from toys.node.scan import all_cells, each_row
from toys.ops.align import lined_up
from toys.ops.concat import concatenate
from toys.ops.select import column, select
from toys.ops.sort import places_in
from toys.ops.subset import taken
from toys.sources import adapt
from toys.sources.libraries import keeps_reads
from toys.verbs import Verbs


class View(Verbs, torch.utils.data.Dataset[Any], plan=Node):
    """A lazy, immutable dataset that behaves like the list of its rows.

    An integer gives a row. A slice, a mask or a sequence of integers gives another view, as
    :func:`toys.subset` does. A name gives that :class:`Column`, and a list of names selects them.
    ``a + b`` is :func:`toys.concat`, and each function that takes one dataset first is a method
    too.

    >>> ds = toys.columns(x=[1, 2, 3], y=["a", "b", "c"])
    >>> ds[-1]
    {'x': 3, 'y': 'c'}
    >>> ds[1:]
    subset: 2 rows of 'x', 'y'
    `- columns('x', 'y'): 3 rows
       |- list: 3 rows
       `- list: 3 rows
    """

    # No __getitems__ here: a wrapper that forwards attributes would inherit it, and torch would
    # then skip the wrapper's own __getitem__.

    def __init__(self, node: Node) -> None:
        self._node = node

    @cached_property
    def _has_row_names(self) -> bool:
        return self._node.schema.hides_names

    def __toys_node__(self) -> Node | None:
        """The plan to gather from, unless a subclass reads its rows in another way."""
        if type(self) in (View, Column):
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

    @overload
    def __getitem__(self, index: str) -> Column: ...
    @overload
    def __getitem__(self, index: slice | Sequence[Any] | NDArray[np.generic]) -> View: ...
    @overload
    def __getitem__(self, index: Any) -> Any: ...
    def __getitem__(self, index: Any) -> Any:
        node = self._node
        if type(index) is not int:
            if isinstance(index, str):
                return Column(column(node, index))
            if type(index) is list and index and isinstance(index[0], str):
                return View(select(node, *index))
            if not hasattr(index, "__index__") or getattr(index, "ndim", False):
                kind = Column if isinstance(self, Column) else View
                return kind(taken(node, as_selection(_row_part(index), node.length)))
            index = operator.index(index)
        i = index if index >= 0 else index + node.length
        if not 0 <= i < node.length:
            raise out_of_range(index, node.length)
        try:
            row = node.row(i)
        except Exception as error:
            note_row(error, i)
            raise
        return node.schema.pack_named(row) if self._has_row_names else row

    def __add__(self, other: Any) -> View:  # type: ignore[override]
        return View(concatenate(lined_up([adapt(self), adapt(other)])))

    def __radd__(self, other: Any) -> View:
        return View(adapt(other)) + self

    # Python's own fallbacks would take an IndexError from the user's code for the end.
    def __iter__(self) -> Iterator[Any]:
        if type(self) in (View, Column):
            return iter(self._node.schema.showing_names(each_row(self._node)))
        return (self[i] for i in range(len(self)))

    def __reversed__(self) -> Iterator[Any]:
        return (self[i] for i in reversed(range(len(self))))

    def __repr__(self) -> str:
        (first, *others), schema = self._node.lineage.lines(), self._node.schema
        names = abridged(schema.names, 12)[1:-1] if schema.named else ""
        return "\n".join([first if names in first else f"{first} of {names}", *others])


class Column(Operators, View):
    """The cells of one column. To NumPy, and in arithmetic and comparisons, it is an array of them.

    >>> ds = toys.columns(x=[1, 2, 3], y=["a", "b", "a"])
    >>> np.asarray(ds["x"]), list(ds[ds["y"] == "a"]["x"])
    (array([1, 2, 3]), [1, 3])
    """

    if TYPE_CHECKING:  # NumPy declares these to give Any, after which nothing is checked.

        def __eq__(self, other: Any) -> NDArray[np.bool_]: ...  # type: ignore[override]

        __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __eq__  # type: ignore[assignment]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(gaps_as_nan(all_cells(self._node, "an array of a column")), dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        meaning = self._node.schema.meaning
        if meaning.order and ufunc in (np.less, np.less_equal, np.greater, np.greater_equal):
            inputs = tuple([places_in(meaning, np.asarray(each, object)) for each in inputs])
        return super().__array_ufunc__(ufunc, method, *inputs, **options)


def _row_part(index: Any) -> Any:
    if not isinstance(index, tuple):
        return index
    if len(index) == 2 and index[1] is Ellipsis:  # How scikit-learn asks for rows.
        return index[0]
    raise TypeError(
        "a view takes one index, for rows. Pass several rows as a list, "
        "and choose columns with toys.select."
    )
