"""``datasets``: the same drawn values, held in every kind of container."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from hypothesis import note
from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument
from numpy.typing import NDArray

from toys.api import columns, concat, select, subset
from toys.api import zip as side_by_side
from toys.blocks.dense import TENSOR_CODES
from toys.blocks.export import objects
from toys.core.schema import Schema
from toys.core.shapes import CellShape
from toys.strategies.arguments import Count, bounds_of, value_of
from toys.strategies.tables import MORE_ROWS, Cells, checked_shape, draw_columns, shapes
from toys.view import View

KINDS = ("list", "array", "tensor", "foreign", "view")

_Array = NDArray[Any]
LAYOUTS: dict[str, Callable[[_Array], _Array]] = {
    "": lambda a: a,
    "strided ": lambda a: np.repeat(a, 2, axis=0)[::2],
    "inner-strided ": lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    "Fortran-ordered ": np.asfortranarray,
    "reversed ": lambda a: a[::-1].copy()[::-1],
    "read-only ": lambda a: np.broadcast_to(a, a.shape),
}
_TENSOR_LAYOUTS = tuple(LAYOUTS)[:4]


def datasets(
    shape: Any = None,
    *,
    dtype: Any = None,
    elements: Any = None,
    min_size: Count = 0,
    max_size: Count | None = None,
    kinds: str | Collection[str] | st.SearchStrategy[Any] | None = None,
) -> st.SearchStrategy[Any]:
    """Datasets of a given shape, in every kind of container.

    :param shape: A shape as :func:`toys.shape` gives it, where ``None`` marks what may vary from
        row to row. ``None`` for the whole allows any shape. A mapping from names to the shapes of
        columns gives dict rows. A strategy in any place is drawn once for each dataset.
    :param dtype: A NumPy or torch dtype, or a tuple with one for each column. By default it is that
        of the elements, or any of several numeric ones.
    :param elements: A strategy for the values, one value, or a mapping of arguments for
        ``hypothesis.extra.numpy.from_dtype``; or a tuple with one of these for each column. By
        default, any finite value.
    :param min_size: The fewest rows.
    :param max_size: The most rows; by default 20 more than ``min_size``.
    :param kinds: Some of ``"list"``, ``"array"``, ``"tensor"``, ``"foreign"`` and ``"view"``.

    >>> from hypothesis import find
    >>> pairs = toys.strategies.datasets(((2,), ()), dtype="int64", kinds="list")
    >>> find(pairs, lambda ds: any(y > 4 for x, y in ds))
    [(array([0, 0]), 5)]
    """
    return _datasets(shape, dtype, elements, min_size, max_size, kinds)


class DrawnColumn(NamedTuple):
    shape: CellShape
    dtype: np.dtype[Any]
    cells: Cells

    def at(self, rows: Sequence[int]) -> DrawnColumn:
        return self._replace(cells=[self.cells[i].copy() for i in rows])

    @property
    def is_fixed(self) -> bool:
        return self.shape is not None and None not in self.shape


class DrawnTable(NamedTuple):
    """A dataset's values, before they have a container."""

    columns: Sequence[DrawnColumn]
    length: int
    names: tuple[str, ...] = ()

    def at(self, rows: Sequence[int]) -> DrawnTable:
        return DrawnTable([column.at(rows) for column in self.columns], len(rows), self.names)

    def only(self, positions: Sequence[int]) -> DrawnTable:
        names = tuple(self.names[j] for j in positions) if self.names else ()
        return DrawnTable([self.columns[j] for j in positions], self.length, names)


class Foreign:
    """A dataset of a class that toys does not know."""

    def __init__(self, rows: list[Any]) -> None:
        self._rows = rows

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> Any:
        return self._rows[range(len(self))[index.__index__()]]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._rows!r})"


class BatchedForeign(Foreign):
    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        return [self[i] for i in indices]


class Shown(View):
    """A view that prints its rows, as a failing example must."""

    def __init__(self, view: View, recipe: str) -> None:
        super().__init__(view._node)
        self._recipe = recipe

    def __repr__(self) -> str:
        return f"<{self._recipe} with rows {list(self)!r}>"


@st.composite
def _datasets(
    draw: st.DrawFn, shape: Any, dtype: Any, elements: Any, least: Any, most: Any, kinds: Any
) -> Any:
    allowed = _checked_kinds(value_of(draw, kinds))
    shape = value_of(draw, shape)
    table = draw_table(
        draw, shape, dtype, elements, bounds_of(draw, "size", (least, most), MORE_ROWS)
    )
    kind = draw(st.sampled_from(allowed))
    if shape is None and kind in ("list", "foreign") and draw(st.integers(0, 4)) == 4:
        widths = st.integers(1, len(table.columns))
        rows = [row[: draw(widths)] for row in _rows(draw, table)]
        return rows if kind == "list" else Foreign(rows)
    return draw_backing(draw, table, kind)


def _checked_kinds(kinds: Any) -> list[str]:
    given = KINDS if kinds is None else kinds
    if isinstance(given, str) or not isinstance(given, Collection):
        given = [given]
    if not given or not all(kind in KINDS for kind in given):
        raise InvalidArgument(f"kinds must be one or more of {list(KINDS)}, not {kinds!r}.")
    return [kind for kind in KINDS if kind in given]


def draw_table(
    draw: st.DrawFn, shape: Any, dtype: Any, elements: Any, sizes: tuple[int, int]
) -> DrawnTable:
    if shape is None:
        counts = [len(each) for each in (dtype, elements) if isinstance(each, tuple | list)]
        shape = draw(shapes(min_columns=counts[0], max_columns=counts[0]) if counts else shapes())
    names = tuple(shape) if isinstance(shape, Mapping) else ()
    if not all(isinstance(name, str) for name in names):
        raise InvalidArgument(f"the names in shape must be strings, not {list(names)}.")
    dtype, elements = (_in_order(each, names) for each in (dtype, elements))
    shape = checked_shape(draw, list(shape.values()) if names else shape)
    if not shape:
        raise InvalidArgument("shape needs at least one column. One scalar column is ((),).")
    drawn = draw_columns(draw, shape, dtype, elements, sizes)
    filled = [DrawnColumn(each, *pair) for each, pair in zip(shape, drawn, strict=True)]
    return DrawnTable(filled, len(filled[0].cells), names)


def _in_order(argument: Any, names: tuple[str, ...]) -> Any:
    """An argument that is given by the names of the columns, as one entry for each."""
    is_by_name = names and isinstance(argument, Mapping) and set(argument) == set(names)
    return [argument[name] for name in names] if is_by_name else argument


def draw_backing(draw: st.DrawFn, table: DrawnTable, kind: str) -> Any:
    """A dataset of this kind that holds the table."""
    if kind == "view":
        leaves = draw(st.sampled_from(KINDS[:-1]))
        return Shown(*_composed(draw, table, leaves, draw(st.integers(1, 3))))
    first, *others = table.columns
    is_one_array = not table.names and first.is_fixed and first.dtype.kind in "biufc"
    is_one_array &= all(other[:2] == first[:2] for other in others)
    if is_one_array and kind != "foreign" and draw(st.booleans()):
        whole = np.stack([_stacked(column) for column in table.columns], axis=1)
        if whole.shape[1:] == (1,) and draw(st.booleans()):
            whole = whole[:, 0]
        if kind == "list":
            return list(whole)
        array, recipe = _laid_out(draw, whole, kind)
        note(f"The dataset is held as: {recipe}")  # An array does not print its layout.
        return array
    dataset, recipe = _leaf(draw, table, kind)
    return Shown(dataset, recipe) if isinstance(dataset, View) else dataset


def draw_container(draw: st.DrawFn, column: DrawnColumn, kind: str) -> tuple[Any, str]:
    """One column as a list, array or tensor, and what to call that."""
    if kind != "list" and column.is_fixed:
        return _laid_out(draw, _stacked(column), kind)
    if kind == "tensor" and _suits_torch(column.dtype):
        return [torch.from_numpy(cell.copy()) for cell in column.cells], "list of tensors"
    # Python's own numbers stand in only for the dtypes that they turn back into.
    python = column.dtype in (bool, np.int64, np.float64) or column.dtype.kind in "SUO"
    python = python and kind == "list" and not draw(st.booleans())
    cells = [
        cell.copy() if cell.ndim else cell.item() if python else cell[()] for cell in column.cells
    ]
    return (cells, "list") if kind == "list" else (objects(cells), "array of objects")


def _stacked(column: DrawnColumn) -> _Array:
    shape: Any = column.shape
    return np.array(column.cells, column.dtype).reshape(len(column.cells), *shape)


def _suits_torch(dtype: np.dtype[Any]) -> bool:
    return dtype.char in TENSOR_CODES and dtype.char != "Q" and dtype.isnative


def _laid_out(draw: st.DrawFn, array: _Array, kind: str) -> tuple[Any, str]:
    if kind == "tensor" and _suits_torch(array.dtype):
        layout = draw(st.sampled_from(_TENSOR_LAYOUTS))
        return torch.from_numpy(LAYOUTS[layout](array)), f"{layout}tensor"
    layout = draw(st.sampled_from(list(LAYOUTS)))
    return LAYOUTS[layout](array), f"{layout}array"


def _rows(draw: st.DrawFn, table: DrawnTable) -> list[Any]:
    schema = Schema(dict if table.names else tuple, table.names)
    cells = [draw_container(draw, column, "list")[0] for column in table.columns]
    return list(map(schema.pack, zip(*cells, strict=True)))


def _leaf(draw: st.DrawFn, table: DrawnTable, kind: str) -> tuple[Any, str]:
    if kind == "list":
        return _rows(draw, table), "list"
    if kind == "foreign":
        foreign = draw(st.sampled_from([Foreign, BatchedForeign]))
        return foreign(_rows(draw, table)), foreign.__name__
    held, recipes = zip(*[draw_container(draw, each, kind) for each in table.columns], strict=True)
    view = columns(dict(zip(table.names, held, strict=True))) if table.names else columns(*held)
    return view, f"columns({', '.join(recipes)})"


def _composed(draw: st.DrawFn, table: DrawnTable, leaves: str, depth: int) -> tuple[Any, str]:
    """Undo a random operation on the table, so that doing it gives the table back."""
    if not depth:
        return _leaf(draw, table, leaves)

    def part(table: DrawnTable) -> tuple[Any, str]:
        return _composed(draw, table, leaves, draw(st.integers(0, depth - 1)))

    n, width = table.length, len(table.columns)
    operation = draw(
        st.sampled_from(["slice", "concat", "subset", "select", "zip"][: 4 + (width > 1)])
    )
    if operation == "slice":
        step = draw(st.sampled_from([1, -1, 2]))
        rows = {1: [*range(n)], -1: [*range(n)][::-1], 2: [i // 2 for i in range(2 * n)]}[step]
        source, recipe = part(table.at(rows))
        return subset(source, slice(None, None, step)), f"{recipe}[::{step}]"
    if operation == "subset":
        order = np.random.default_rng(draw(st.integers(0, 9))).permutation(n)
        source, recipe = part(table.at(order.tolist()))
        return subset(source, order.argsort()), f"subset({recipe}, {order.argsort().tolist()})"
    if operation == "select":
        source, recipe = part(table.only(range(width)[::-1]))
        keys = table.names or range(-1, -width - 1, -1)
        return select(source, *keys), f"select({recipe}, {', '.join(map(repr, keys))})"
    if operation == "concat":
        cut = draw(st.integers(0, n))
        (a, first), (b, second) = part(table.at(range(cut))), part(table.at(range(cut, n)))
        return concat(a, b), f"concat({first}, {second})"
    cut = draw(st.integers(1, width - 1))
    (a, first), (b, second) = part(table.only(range(cut))), part(table.only(range(cut, width)))
    return side_by_side(a, b), f"zip({first}, {second})"
