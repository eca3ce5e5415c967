"""The shape of a cell, and what several shapes have in common."""

import sys
from collections.abc import Iterable
from functools import reduce
from typing import Any

from toys.core.schema import ARRAYS, ATOMS

CellShape = tuple[int | None, ...] | None
Shape = tuple[CellShape, ...] | None


def is_image(cell: Any) -> bool:
    """Whether a cell is a PIL image."""
    module = sys.modules.get("PIL.Image")
    return module is not None and isinstance(cell, module.Image)


def shape_of_cell(cell: Any) -> CellShape:
    if isinstance(cell, ARRAYS):
        return tuple(cell.shape)
    if isinstance(cell, list | tuple):
        if set(map(type, cell)) <= ATOMS:
            return (len(cell),)
        inner = common_shape(map(shape_of_cell, cell))
        return None if inner is None else (len(cell), *inner)
    if is_image(cell):
        bands = len(cell.getbands())
        return (cell.height, cell.width, bands) if bands > 1 else (cell.height, cell.width)
    return ()


def common_shape(shapes: Iterable[CellShape]) -> CellShape:
    """Put None wherever the shapes differ. There must be at least one."""
    return reduce(_common, set(shapes))


def _common(a: CellShape, b: CellShape) -> CellShape:
    if a is None or b is None or len(a) != len(b):
        return None
    return tuple(m if m == n else None for m, n in zip(a, b, strict=True))
