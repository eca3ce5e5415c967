"""``assert_datasets_equal``."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from toys.blocks import Block, Dense, table_of
from toys.blocks.export import to_numpy
from toys.core.errors import abridged
from toys.core.schema import Schema, schema_of
from toys.core.selections import Index
from toys.core.trees import copied
from toys.node import Node, read, scan
from toys.ops.shape import shape
from toys.sources import adapt
from toys.testing.values import Tolerance, difference, unequal
from toys.view import View


def assert_datasets_equal(a: Any, b: Any, *, rtol: float = 0, atol: float = 0) -> None:
    """Raise ``AssertionError``, naming the first row and column, unless shapes and values agree.

    Containers and dtypes do not matter, and NaN equals NaN. Columns are matched by name if both
    datasets name them. Numbers may differ by ``atol + rtol * abs(b)``.

    :param a: the dataset under test.
    :param b: the dataset that it should equal.
    :param rtol: the difference allowed, as a share of the number in ``b``.
    :param atol: the difference allowed on top of that.

    >>> from toys.testing import assert_datasets_equal
    >>> assert_datasets_equal([(1, 2), (3, 4)], torch.tensor([[1.0, 2.0], [3.0, 4.0]]))
    >>> assert_datasets_equal(toys.columns(x=[[1, 2], [3, 4]]), toys.columns([[1, 2], [3, 5]]))
    Traceback (most recent call last):
    AssertionError: the datasets differ in row 1, column 0 ('x'): 4 != 5 at [1]
    """
    __tracebackhide__ = True
    if not (rtol >= 0 and atol >= 0):
        raise ValueError(f"rtol and atol must be 0 or more, not {rtol} and {atol}.")
    if found := next(_differences(View(adapt(a)), View(adapt(b)), Tolerance(rtol, atol)), None):
        raise AssertionError(f"the datasets differ in {found}")


def _differences(a: View, b: View, tolerance: Tolerance) -> Iterator[str]:
    if len(a) != len(b):
        yield f"length: {len(a)} != {len(b)}"
    if not len(a):
        yield from _differences_when_empty(a, b)
    first_a, first_b = a._node.describe(), b._node.describe()
    for i in _suspects(a._node, b._node, tolerance):
        schema_a, cells_a = _taken_apart(copied(a[i]), a._node.schema, first_a)
        schema_b, cells_b = _taken_apart(b[i], b._node.schema, first_b)
        order = _matched(schema_a, schema_b)
        if order is None:
            yield f"row {i}: {_columns(schema_a)} != {_columns(schema_b)}"
        for j, k in enumerate(order or ()):
            if found := difference(cells_a[j], cells_b[k], tolerance):
                yield f"row {i}, {(schema_a if schema_a.named else schema_b).label(j)}: {found}"


def _differences_when_empty(a: View, b: View) -> Iterator[str]:
    """Arrays tell their shape even without rows."""
    shape_a, shape_b = shape(a), shape(b)
    if shape_a is None or shape_b is None:
        return
    schema_a, schema_b = a._node.describe(), b._node.describe()
    order = _matched(schema_a, schema_b)
    if order is None:
        yield f"their columns: {_columns(schema_a)} != {_columns(schema_b)}"
    for j, k in enumerate(order or ()):
        if None not in (shape_a[j], shape_b[k]) and shape_a[j] != shape_b[k]:
            yield f"{schema_a.label(j)}: shape {shape_a[j]} != shape {shape_b[k]}"


def _taken_apart(row: Any, known: Schema, first: Schema) -> tuple[Schema, Sequence[Any]]:
    """A row's form and cells, in the order of the first row if it has the same names."""
    schema = known if known.known else schema_of(row)
    cells = schema.cells(row)
    if schema.named and schema.names != first.names and (order := _matched(first, schema)):
        return schema.pick(order), [cells[j] for j in order]
    return schema, cells


def _matched(a: Schema, b: Schema) -> Sequence[int] | None:
    """Where ``b`` has each column of ``a``, or None if it has other columns."""
    if a.width != b.width:
        return None
    pairs = zip(a.names, b.names, strict=True)
    if all(x == y or x is None or y is None for x, y in pairs):
        return range(a.width)
    try:
        return b.order_like(a)
    except ValueError:
        return None


def _columns(schema: Schema) -> str:
    return f"columns {abridged(schema.names)}" if schema.named else f"{schema.width} column(s)"


def _suspects(a: Node, b: Node, tolerance: Tolerance) -> Iterator[int]:
    """Every row, except those that whole arrays show to be equal."""
    order = a.schema.known and b.schema.known and _matched(a.schema, b.schema)
    # A user's rows may share a buffer, so each is compared as soon as it is read.
    if not order or a.runs_code or b.runs_code:
        yield from range(a.length)
        return
    for block in scan(a, "comparing"):
        other = read(b, block.rows)
        pairs = [(block, other)]
        if not (block.schema.shape and block.schema.shape == other.schema.shape):
            ours, theirs = table_of(block).parts, table_of(other).parts
            pairs = [(ours[j], theirs[k]) for j, k in enumerate(order)]
        places = np.concatenate([_unequal_places(*pair, tolerance) for pair in pairs])
        yield from block.rows[np.unique(places)].tolist()


def _unequal_places(a: Block, b: Block, tolerance: Tolerance) -> Index:
    if isinstance(a, Dense) and isinstance(b, Dense) and a.schema.known and b.schema.known:
        x, y = to_numpy(a), to_numpy(b)
        if x.shape == y.shape and x.dtype.kind in "biufc" and y.dtype.kind in "biufc":
            return np.flatnonzero(unequal(x, y, tolerance).any(axis=tuple(range(1, x.ndim))))
    return np.flatnonzero([bool(difference(x, y, tolerance)) for x, y in zip(a, b, strict=True)])
