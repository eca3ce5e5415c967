"""``Standardize``."""

import operator
from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from toys.blocks import Block, Dense, Ragged
from toys.blocks.export import of_class, tensor_to_numpy, to_numpy
from toys.blocks.infer import unmasked
from toys.core.cursor import Cursor
from toys.core.errors import abridged
from toys.core.pickling import exported_by
from toys.node import Node, scan
from toys.ops.flow import evaluated, flow_of
from toys.ops.select import cells_at
from toys.sources import adapt, adapt_column
from toys.transforms.base import Transform
from toys.transforms.moments import Moments


@exported_by("toys.transforms")
class Standardize(Transform):
    """Takes the training rows' mean from each cell, and divides by their standard deviation.

    Both are found in one pass, and kept as ``mean`` and ``scale``. Missing values are skipped, and
    stay NaN. A feature that is constant is only centred.

    :param train_column: the cells of the training rows: an array, a list, a frame of numbers, or a
        dataset or a stream of one column.
    :param axis: the axes of a cell whose values share a mean, such as ``(1, 2)`` for the channels
        of ``(C, H, W)`` images, or 0 for sequences of any length. By default, none do.

    >>> train, test = toys.columns(x=[1.0, 3.0], y=[0, 1]), toys.columns(x=[5.0], y=[1])
    >>> standardize = toys.transforms.Standardize(toys.select(train, "x"))
    >>> toys.map(test, standardize, column="x")[0]
    {'x': 3.0, 'y': 1}
    """

    def __init__(self, train_column: Any, *, axis: int | tuple[int, ...] = ()) -> None:
        self.axis = tuple(map(operator.index, axis if isinstance(axis, tuple | list) else [axis]))
        self.features: tuple[Any, ...] = ()
        """The names of the features, if the column was made from a frame."""
        self.made_from: tuple[Any, ...] = ()
        found = None
        for node in _columns_in(train_column):
            self.features = self.features or node.schema.meaning.features
            self.made_from = self.made_from or node.schema.meaning.made_from
            for block in scan(node, "Standardize"):
                more = reduce(_merged, map(self._moments, _stacks(block)))
                found = more if found is None else _merged(found, more)
        if found is None or not found.count.all():
            at = (
                ""
                if found is None or not found.count.ndim
                else f" at {np.argwhere(found.count == 0)[0].tolist()}"
            )
            raise ValueError(
                f"the training column has no values{at}, so it has no mean. "
                "Give rows that have some, or leave that feature out."
            )
        self.mean: NDArray[np.float64] = np.asarray(found.mean)
        self.scale: NDArray[np.float64] = np.asarray(found.scale)

    def _moments(self, cells: NDArray[Any]) -> Moments:
        if np.isinf(cells).any():
            raise ValueError(
                "the training column holds infinity, so it has no mean. Drop such rows with "
                "toys.filter, or make those values NaN with toys.map."
            )
        axes = np.lib.array_utils.normalize_axis_tuple(self.axis, cells.ndim - 1, "axis")
        return Moments.of(cells, axes=tuple(axis + 1 for axis in axes))

    def on_cell(self, cell: Any) -> Any:
        return self._changed(cell, lambda values: (values - self.mean) / self.scale)

    def inverse(self, values: Any) -> Any:
        """Standardised values in their own units again.

        :param values: a cell, or a batch of them such as predictions.
        """
        return self._changed(values, lambda each: each * self.scale + self.mean)

    def _changed(self, cell: Any, change: Any) -> Any:
        if isinstance(cell, torch.Tensor):
            result = torch.as_tensor(self._changed(tensor_to_numpy(cell), change))
            dtype = cell.dtype if cell.is_floating_point() else torch.get_default_dtype()
            return of_class(result.to(cell.device, dtype), cell)
        if (
            self.features
            and tuple(names := getattr(cell, "columns", self.features)) != self.features
        ):
            raise ValueError(
                f"Standardize was fitted on the features {abridged(self.features)}, but got "
                f"{abridged(list(names))}. Give the frame those columns, in that order."
            )
        values, shape = _numbers(cell), self.mean.shape
        own = values.shape[values.ndim - len(shape) :] if values.ndim >= len(shape) else None
        shared = {axis % len(shape) for axis in self.axis}
        if own is None or any(own[k] != n and k not in shared for k, n in enumerate(shape)):
            raise ValueError(
                f"Standardize was fitted on cells of shape {shape}, but got shape {values.shape}. "
                "Give it the column that it was fitted on, with column= in toys.map."
            )
        is_float = values.dtype.kind == "f"
        result = change(values).astype(
            values.dtype if is_float else np.result_type(values, "f4"), copy=False
        )
        return result.item() if cell is None or type(cell) in (int, float, bool) else result

    def on_block(self, block: Block) -> Block | None:
        block = block.as_arrays()
        try:
            if isinstance(block, Dense) and block.data.ndim - 1 >= self.mean.ndim:
                if block.cells == "python":
                    return block.like(self.on_cell(block.data.astype(float)))
                return Dense(self.on_cell(block.array), block.cells)
            if isinstance(block, Ragged) and self._fits_end_to_end(block):
                values = block.compact().reshape(-1, *self.mean.shape[1:])
                return Ragged.packed(self.on_cell(values).ravel(), block.shapes, block.cells)
        except TypeError, ValueError:
            pass  # Cell by cell, the error names its row.
        return None

    def _fits_end_to_end(self, block: Ragged) -> bool:
        """Whether the cells only differ in their first axis, along which all is shared."""
        shape = self.mean.shape
        is_shared = block.shapes.shape[1] == len(shape) and 0 in {a % len(shape) for a in self.axis}
        is_exact = block.cells == "numpy" or block.values.dtype.kind == "f"
        return is_shared and is_exact and bool((block.shapes[:, 1:] == shape[1:]).all())

    def __eq__(self, other: Any) -> bool:
        return type(other) is type(self) and all(
            map(np.array_equal, vars(self).values(), vars(other).values())
        )

    def __hash__(self) -> int:
        return hash((self.axis, self.mean.tobytes()))

    def __repr__(self) -> str:
        mean, scale = (abridged(each.ravel().tolist(), 4) for each in (self.mean, self.scale))
        return f"Standardize(mean={mean}, scale={scale})"


def _columns_in(given: Any) -> Iterator[Node]:
    """The nodes of a column's cells: one, or one for each table of a stream."""
    if flow := flow_of(given):
        yield from (_only_column(chunk.node) for chunk in evaluated(flow, Cursor()))
    elif hasattr(given, "__toys_node__"):
        yield _only_column(adapt(given))
    else:
        yield adapt_column(given)


def _only_column(node: Node) -> Node:
    schema = node.describe()
    if schema.container in (object, np.ndarray, list) or not node.length:
        return node
    if schema.width != 1:
        raise ValueError(
            f"Standardize is fitted on one column, but these rows have {schema.width}. "
            "Choose one with toys.select."
        )
    return cells_at(node, 0)


def _stacks(block: Block) -> list[NDArray[Any]]:
    """A block's cells as arrays with an axis in front: one, unless their shapes differ."""
    cells = to_numpy(block)
    if cells.dtype == object and any(np.ndim(cell) for cell in cells):
        return [_numbers(cell)[None] for cell in cells if cell is not None]
    return [_numbers(cells)]


def _numbers(cell: Any) -> NDArray[Any]:
    values = np.asarray(cell.toarray() if hasattr(cell, "toarray") else unmasked(cell))
    if values.dtype == object and not any(isinstance(v, str | bytes) for v in values.flat):
        values = values.astype(float)  # None becomes NaN.
    if values.dtype.kind not in "biuf":
        raise TypeError(
            f"Standardize needs real numbers, not {abridged(values.ravel()[:3].tolist())}. "
            "Choose another column, or encode this one with toys.map."
        )
    return values


def _merged(a: Moments, b: Moments) -> Moments:
    if a.mean.shape != b.mean.shape:
        raise ValueError(
            f"the training cells differ in shape, which gives means of shapes {a.mean.shape} and "
            f"{b.mean.shape}. Pass the axes whose lengths vary as axis=, such as axis=0."
        )
    return a | b
