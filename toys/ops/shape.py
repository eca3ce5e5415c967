"""``shape``."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from toys.blocks import Ragged
from toys.core.checks import at_least
from toys.core.randomness import generators_kept
from toys.core.schema import Schema, schema_of, side_by_side
from toys.core.selections import Selection, as_index
from toys.core.shapes import CellShape, Shape, common_shape, shape_of_cell
from toys.node import Node, scan
from toys.ops.zip import Zip
from toys.sources import adapt

Layout = tuple[Schema, tuple[CellShape, ...]] | None
"""A shape together with its column names, by which the shapes of two rows are matched."""


def shape(ds: Any, *, sample: int | None = None) -> Shape:
    """The shape of each column, with ``None`` for exactly what varies.

    That may be a dimension, a column's rank (``None`` for the column), or the number of columns
    (``None`` for the whole). Arrays answer at once. Other rows are all read, unless ``sample``
    says how many to read, evenly spaced.

    :param ds: the dataset.
    :param sample: the most rows to read.

    >>> toys.shape(toys.columns([[1, 2, 3], [4]], ["a", "b"]))
    ((None,), ())
    """
    node = adapt(ds)
    if sample is not None:
        at_least(1, sample, "sample")

    def rows_of(part: Node) -> Selection:
        if sample is None or sample >= node.length or not (part.runs_code or part.foreign):
            return range(node.length)
        return np.linspace(0, node.length - 1, sample).round().astype(np.intp)

    with generators_kept():
        if node.schema.known and node.runs_code:
            columns = map(node.column, range(node.schema.width))
            shapes: Shape = tuple(_cell_shape(column, rows_of(column)) for column in columns)
        else:
            layout = _layout(node, rows_of(node))
            shapes = layout and layout[1]
    return None if not node.length and shapes and set(shapes) == {None} else shapes


def _layout(node: Node, rows: Selection) -> Layout:
    schema = node.schema
    if schema.container is np.ndarray and schema.shape:
        return schema, (schema.shape[1:],) * schema.width
    if isinstance(node, Zip):
        parts = [_layout(part, rows) for part in node.children]
        known = [part for part in parts if part]
        if len(known) == len(parts):
            return side_by_side([each for each, _ in known]), sum((each for _, each in known), ())
        if len(known) == len(parts) - 1:  # With two that vary, the widths might still add up.
            return None
    elif schema.known:
        return schema, tuple(_cell_shape(node.column(j), rows) for j in range(schema.width))
    elif len(rows) and (pieces := list(node.pieces(rows)))[0][0] is not node:
        layout = _common_layout(_layout(*piece) for piece in pieces)
        return _in_order(layout, node.describe()) if layout and layout[0].named else layout
    return _common_layout(_row_layout(row) for block in scan(node, "shape", rows) for row in block)


def _row_layout(row: Any) -> Layout:
    schema = schema_of(row)
    if schema.container is np.ndarray and getattr(row, "dtype", None) != np.dtype(object):
        return schema, (tuple(row.shape[1:]),) * schema.width
    return schema, tuple(map(shape_of_cell, schema.cells(row)))


def _common_layout(layouts: Iterable[Layout]) -> Layout:
    layouts = iter(layouts)
    common = next(layouts, None)
    for layout in layouts:
        if common and layout != common:
            layout = _in_order(layout, common[0])
            common = layout and (
                common[0],
                tuple(map(common_shape, zip(common[1], layout[1], strict=True))),
            )
    return common


def _in_order(layout: Layout, reference: Schema) -> Layout:
    """The same layout with the reference's column order, or None if its columns are others."""
    if layout is None or layout[0].width != reference.width:
        return None
    schema, shapes = layout
    if not schema.has_names_of(reference) or not (order := schema.order_like(reference)):
        return layout
    return reference, tuple(shapes[j] for j in order)


def _cell_shape(node: Node, rows: Selection) -> CellShape:
    if node.schema.shape is not None or not len(rows):
        return node.schema.shape
    return common_shape(shape for piece in node.pieces(rows) for shape in _shapes_in(*piece))


def _shapes_in(node: Node, rows: Selection) -> Iterable[CellShape]:
    """Shapes that vary wherever those of these cells do."""
    if node.schema.shape is not None:
        return [node.schema.shape]
    if isinstance(whole := (node := node.outline()).in_memory(), Ragged):
        shapes = whole.shapes[as_index(rows)]
        return tuple(shapes.min(axis=0).tolist()), tuple(shapes.max(axis=0).tolist())
    return (shape_of_cell(cell) for block in scan(node, "shape", rows) for cell in block)
