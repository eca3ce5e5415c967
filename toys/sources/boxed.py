"""Columns of a frame that no array of numbers can hold: categories, objects, cells with gaps.

These blocks stay inside their source. What is taken from them is a plain list of objects.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from toys.blocks import Block, Objects, Text, block_of
from toys.core.schema import BARE, SCALAR, UNKNOWN, Schema, schema_of
from toys.core.selections import Index
from toys.core.shapes import is_image


class Boxed(Block):
    """The items of any array whose ``take`` gives something with ``tolist``.

    With ``codes``, cell ``i`` is item ``codes[i]``.
    """

    schema: Schema = UNKNOWN

    def __init__(self, items: Any, schema: Schema, codes: NDArray[Any] | None = None) -> None:
        self.items, self.schema, self.codes = items, schema, codes
        self.length = len(items if codes is None else codes)

    def value(self, i: int) -> Any:
        return self.take(np.array([i])).value(0)

    def take(self, index: Index) -> Block:
        places = index if self.codes is None else self.codes.take(index)
        return Objects(self.items.take(places).tolist(), self.schema.loose)


def boxed(items: Any, *, scalars: bool) -> Boxed:
    return Boxed(items, (SCALAR if scalars else UNKNOWN)._replace(loose="objects"))


def categories(labels: Sequence[Any], codes: NDArray[Any], *, ordered: bool) -> Boxed:
    """Strings that are given by their number, where -1 stands for a missing one."""
    has_gaps = (codes < 0).any() or None in labels
    schema = SCALAR._replace(loose="text" if has_gaps else "")
    schema = schema.meaning_also(categorical=True, order=tuple(labels) * ordered)
    return Boxed(np.array([*labels, None], object), schema, codes)


def own_order(labels: NDArray[Any]) -> tuple[Any, ...]:
    """Ordered categories that are not strings, unless their values give the same order."""
    with suppress(TypeError):
        if (labels[:-1] < labels[1:]).all():
            return ()
    # A store's manifest holds numbers and text, so dates and intervals go by how they print.
    return tuple(labels.tolist() if labels.dtype.kind in "biuf" else map(str, labels))


class Nullable(Boxed):
    """The cells of another block, with None where they are ``missing``."""

    def __init__(self, items: Block, missing: NDArray[np.bool_], codes: Index | None = None):
        self.items, self.missing, self.codes, self.length = items, missing, codes, len(missing)
        schema = SCALAR if items.schema.container is object else UNKNOWN
        self.schema = schema._replace(loose="text" if isinstance(items, Text) else "objects")

    def filled(self) -> Block:
        """The cells, with any value where one is missing."""
        return self.items if self.codes is None else self.items.take(self.codes)  # type: ignore[no-any-return]

    def take(self, index: Index) -> Block:
        cells = list(self.items.take(index if self.codes is None else self.codes.take(index)))
        for place in self.missing.take(index).nonzero()[0].tolist():
            cells[place] = None
        return Objects(cells, self.schema.loose)


def from_objects(cells: list[Any], missing: NDArray[np.bool_] | None = None) -> Block:
    """A column of Python objects, packed where they are alike."""
    if missing is None:
        missing = np.array([cell is None for cell in cells], bool)
    present = [cells[i] for i in np.flatnonzero(~missing).tolist()] if missing.any() else cells
    examples = dict(zip(map(type, present), present, strict=True))
    if examples.keys() == {float} and missing.any():
        return block_of([np.nan if gap else cell for cell, gap in zip(cells, missing, strict=True)])
    block = block_of(present, lists=True)
    if isinstance(block, Objects) and not (len(examples) == 1 and _stacks(present[0])):
        scalars = all(schema_of(cell) == BARE and not is_image(cell) for cell in examples.values())
        block = boxed(np.fromiter(list(block) or [None], object), scalars=scalars)
    if present and not missing.any():
        return block
    return Nullable(block, missing, np.maximum(np.cumsum(~missing) - 1, 0))


def _stacks(cell: Any) -> bool:
    """Whether the default collation makes tensors of cells like this one."""
    return isinstance(cell, dict | torch.Tensor) or is_image(cell)
