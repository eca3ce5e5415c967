"""Drawing shapes, and the values that fill them."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np
import torch
from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument
from hypothesis.extra.numpy import arrays, from_dtype
from numpy.typing import NDArray

from toys.core.shapes import CellShape
from toys.strategies.arguments import Count, bounds_of, count_of, value_of

Cells = list[NDArray[Any]]

DTYPES = st.sampled_from(["int64", "float64", "float32", "bool", "uint8", "int32", "float16"])
MOST_DIMS, LONGEST = 2, 4
"""How far what varies may vary."""
MORE_ROWS = 20

# Hypothesis gives up on an example that takes about a thousand numbers to describe.
MOST_DRAWN, LARGEST_POOL = 400, 32


def shapes(
    *,
    min_columns: Count = 1,
    max_columns: Count | None = None,
    min_dims: Count = 0,
    max_dims: Count | None = None,
    min_side: Count = 0,
    max_side: Count | None = None,
    variable: bool | st.SearchStrategy[bool] = True,
) -> st.SearchStrategy[tuple[CellShape, ...]]:
    """Shapes as :func:`toys.shape` gives them, with scalar, empty and variable columns.

    Each bound is a number, or a strategy for one.

    :param min_columns: the fewest columns.
    :param max_columns: the most columns, by default 2 more than the fewest.
    :param min_dims: the fewest dimensions of a column. A scalar has 0.
    :param max_dims: the most dimensions, by default 2 more than the fewest.
    :param min_side: the fewest items along a dimension.
    :param max_side: the most items, by default 4 more than the fewest.
    :param variable: whether a side may be ``None``, and so differ between rows. A whole column is
        only ``None`` if its number of dimensions has no bounds.

    >>> from hypothesis import find
    >>> find(toys.strategies.shapes(max_columns=1, min_side=3, max_side=3), lambda s: s == ((3,),))
    ((3,),)
    """
    return _shapes((min_columns, max_columns), (min_dims, max_dims), (min_side, max_side), variable)


@st.composite
def _shapes(
    draw: st.DrawFn, columns: Any, dims: Any, side: Any, variable: Any
) -> tuple[CellShape, ...]:
    fewest, most = bounds_of(draw, "columns", columns, usual=2)
    ranks = st.integers(*bounds_of(draw, "dims", dims, usual=MOST_DIMS))
    sides = st.integers(*bounds_of(draw, "side", side, usual=LONGEST))
    may_vary = value_of(draw, variable)

    def varies(one_in: int) -> bool:
        return bool(may_vary) and draw(st.integers(1, one_in)) == one_in

    def column() -> CellShape:
        if dims == (0, None) and varies(10):
            return None
        return tuple(None if varies(4) else draw(sides) for _ in range(draw(ranks)))

    return tuple(column() for _ in range(draw(st.integers(fewest, most))))


def checked_shape(draw: st.DrawFn, shape: Any) -> list[CellShape]:
    """Draw whatever part of a shape is a strategy."""
    is_sequence = isinstance(shape, tuple | list)
    columns = [value_of(draw, column) for column in shape] if is_sequence else []
    if not is_sequence or not all(isinstance(c, tuple | list | None) for c in columns):
        raise InvalidArgument(
            f"shape must hold one tuple, or None, for each column, but it is {shape!r}. "
            "A vector of 3 beside a scalar is ((3,), ())."
        )

    def side(given: Any) -> int | None:
        value = value_of(draw, given)
        return None if value is None else count_of(draw, value, "each side in shape")

    return [None if column is None else tuple(map(side, column)) for column in columns]


def per_column(argument: Any, name: str, width: int) -> Sequence[Any]:
    if not isinstance(argument, tuple | list):
        return [argument] * width
    if len(argument) != width:
        raise InvalidArgument(
            f"{name} has {len(argument)} entries, but the shape has {width} column(s). "
            "Give one for each column, or a single one for all."
        )
    return argument


def draw_columns(
    draw: st.DrawFn, shape: Sequence[CellShape], dtype: Any, elements: Any, sizes: tuple[int, int]
) -> list[tuple[np.dtype[Any], Cells]]:
    """The dtype and the cells of each column."""
    if dtype is None and elements is None:
        dtype = DTYPES
    if isinstance(dtype, st.SearchStrategy):
        drawn = draw(dtype)
        if isinstance(drawn, tuple | list) or not draw(st.booleans()):
            dtype = drawn  # Only columns of one dtype can share an array.
    dtypes = per_column(dtype, "dtype", len(shape))
    given = per_column(elements, "elements", len(shape))
    typed = [_typed(draw, *pair) for pair in zip(dtypes, given, strict=True)]
    specs = [Spec(column, *pair) for column, pair in zip(shape, typed, strict=True)]

    least, most = sizes
    if most and not least and draw(st.integers(0, 9)):  # Else a third of all would be empty.
        least = 1
    affordable = MOST_DRAWN // sum(spec.largest + 1 for spec in specs)
    may_be_long = most > max(affordable, least + MORE_ROWS)
    if affordable < min(most, least + 5) or (may_be_long and draw(st.integers(0, 4)) == 4):
        columns = _from_pools(draw, specs, draw(st.integers(least, most)))
    else:  # Whole rows are drawn, so that shrinking can delete one.
        row = st.tuples(*map(_cells, specs))
        rows = draw(st.lists(row, min_size=least, max_size=min(most, affordable)))
        columns = [[row[j] for row in rows] for j in range(len(specs))]
    return [_settled(draw, *pair) for pair in zip(specs, columns, strict=True)]


class Spec(NamedTuple):
    """What one column may hold. Without a dtype, its elements decide."""

    shape: CellShape
    dtype: np.dtype[Any] | None
    elements: st.SearchStrategy[Any]

    @property
    def largest(self) -> int:
        sides = (None,) * MOST_DIMS if self.shape is None else self.shape
        return prod(LONGEST if side is None else side for side in sides)


def _typed(draw: st.DrawFn, dtype: Any, elements: Any) -> tuple[Any, st.SearchStrategy[Any]]:
    dtype = value_of(draw, DTYPES if dtype is None and elements is None else dtype)
    if elements is None or isinstance(elements, Mapping):
        dtype = _numpy_dtype(dtype)
        return dtype, _finite(dtype, **(elements or {}))
    strategy = elements if isinstance(elements, st.SearchStrategy) else _just(elements)
    if dtype is None:
        return None, strategy
    dtype = _numpy_dtype(dtype)
    return dtype, _rounded(strategy, dtype) if dtype in (np.float16, np.float32) else strategy


def _numpy_dtype(dtype: Any) -> np.dtype[Any]:
    try:
        is_torch = isinstance(dtype, torch.dtype)
        return torch.empty(0, dtype=dtype).numpy().dtype if is_torch else np.dtype(dtype)
    except TypeError as error:
        raise InvalidArgument(
            f"dtype must be one that NumPy has, such as 'float32', not {dtype!r}."
        ) from error


# Hypothesis takes longer to prepare a strategy than to draw from it.
_just = lru_cache(typed=True)(st.just)


@lru_cache
def _rounded(values: st.SearchStrategy[Any], dtype: np.dtype[Any]) -> st.SearchStrategy[Any]:
    most = float(np.finfo(dtype).max)
    return values.filter(lambda value: not most < abs(value) < np.inf).map(dtype.type)


@lru_cache
def _finite(dtype: np.dtype[Any], **options: Any) -> st.SearchStrategy[Any]:
    for name, inwards in ("min_value", np.inf), ("max_value", -np.inf):
        if dtype.kind == "f" and (bound := options.get(name)) is not None:
            near = dtype.type(bound)  # Hypothesis refuses a bound that the dtype cannot hold.
            is_outside = (bound - float(near)) * inwards > 0
            options[name] = float(np.nextafter(near, dtype.type(inwards)) if is_outside else near)
    usual = {"allow_nan": False, "allow_infinity": False, "alphabet": st.characters(codec="utf-8")}
    return from_dtype(dtype, **{**usual, **options})


@lru_cache(1024)
def _cells(spec: Spec) -> st.SearchStrategy[NDArray[Any]]:
    sides, shape = st.integers(0, LONGEST), spec.shape
    drawn: Any = st.lists(sides, max_size=MOST_DIMS).map(tuple) if shape is None else shape
    if shape and None in shape:
        drawn = st.tuples(*(sides if side is None else st.just(side) for side in shape))
    dtype = np.dtype(object) if spec.dtype is None else spec.dtype
    return arrays(dtype, drawn, elements=spec.elements, fill=st.nothing())


def _from_pools(draw: st.DrawFn, specs: Sequence[Spec], length: int) -> list[Cells]:
    """Fill columns that are too large to draw with a few drawn values each, spread at random."""
    kinds = dict.fromkeys(spec._replace(shape=None) for spec in specs)
    size = st.integers(1, max(1, min(LARGEST_POOL, MOST_DRAWN // len(kinds))))
    pools = {kind: draw(_cells(kind._replace(shape=(draw(size),)))) for kind in kinds}
    rng = np.random.default_rng(draw(st.integers(0, 255)))

    def cell(spec: Spec) -> NDArray[Any]:
        sides = (None,) * rng.integers(MOST_DIMS + 1) if spec.shape is None else spec.shape
        shape = [rng.integers(LONGEST + 1) if side is None else side for side in sides]
        pool = pools[spec._replace(shape=None)]
        return pool[rng.integers(len(pool), size=prod(shape))].reshape(shape)  # type: ignore[no-any-return]

    return [[cell(spec) for _ in range(length)] for spec in specs]


def _settled(draw: st.DrawFn, spec: Spec, cells: Cells) -> tuple[np.dtype[Any], Cells]:
    """Give the cells one dtype."""
    dtype = spec.dtype
    if dtype is None:
        values = [value for cell in cells for value in cell.flat] or [draw(spec.elements)]
        array = np.array(values)
        # NumPy would round a large integer among floats, or spell out a number among strings.
        is_exact = all(a == b or a != a for a, b in zip(values, array.tolist(), strict=True))
        dtype = array.dtype if is_exact else np.dtype(object)
    elif not dtype.itemsize:  # Strings of any length.
        dtype = np.result_type(np.dtype((dtype, 1)), *{cell.dtype for cell in cells})
    return dtype, [cell.astype(dtype) for cell in cells]
