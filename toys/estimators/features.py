"""Matching the columns that a model is given to those that it was fitted on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from toys.blocks.dense import TENSOR_CODES, to_tensor
from toys.core.errors import abridged
from toys.core.pickling import kept_as
from toys.core.schema import UNKNOWN, Meaning, Schema
from toys.core.trees import map_leaves
from toys.estimators.data import unsplit
from toys.estimators.matrices import as_array
from toys.estimators.streaming import Data, OpenStream, at_positions, head
from toys.node import Node
from toys.ops.inspect import arrays, names
from toys.ops.meaning import check_classes, in_meanings
from toys.view import View


@kept_as("features")
@dataclass(frozen=True)
class Features:
    """The feature columns of a fit."""

    names: tuple[Any, ...]
    target: str | None

    shape: tuple[int, ...] | None
    """The shape of a lone column's cells, where it was known without a read."""
    inner: tuple[tuple[Any, ...], ...] = ()
    """For each column that was made from a frame, the names of that frame's columns."""
    classes: tuple[Any, ...] = ()
    """What the numbers in the target stood for."""

    @classmethod
    def of(cls, node: Node, *, supervised: bool) -> "Features":
        named = node.describe().names
        own = named[: len(named) - supervised]
        cells = node.column(0).schema if node.schema.known and len(own) == 1 else UNKNOWN
        is_named = supervised and isinstance(named[-1], str) and named[-1] not in own
        meanings = node.schema.meanings or [node.schema.meaning]
        inner = tuple(each.features for each in meanings[: len(own)])
        shape = cells.shape
        if cells.hides_names:  # The rows of a frame that holds more than numbers.
            shape, inner = (cells.width,), (cells.names,)
        classes = meanings[-1].classes if supervised else ()
        return cls(own, named[-1] if is_named else None, shape, inner, classes)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "form" in state:  # From 0.1.0.
            state["names"] = state.pop("form").names
        vars(self).update(state)

    @property
    def schema(self) -> Schema:
        return Schema(tuple, self.names)

    def are_keys_of(self, row: Any) -> bool:
        """Whether a row is a mapping from the names of the features."""
        known = self.names, *self.inner
        return isinstance(row, Mapping) and any(each and set(each) == set(row) for each in known)

    def line_up(self, data: Data, *, with_target: bool) -> Data:
        """A dataset with its named columns in the fit's order."""
        schema = head(data).describe()
        given, places, last = schema.names, list(range(schema.width)), []
        if with_target:
            is_named = self.target is not None and given.count(self.target) == 1
            last = [places.pop(given.index(self.target) if is_named else -1)]
        order = [places[j] for j in self._order([given[j] for j in places])] + last
        if isinstance(data, OpenStream):
            if order != sorted(order):
                data.reorder(order)
            data.settle(partial(self._as_meant, with_target=with_target))
            return data
        node = head(data) if order == sorted(order) else at_positions(head(data), order)
        return View(self._as_meant(node, with_target))

    def _as_meant(self, node: Node, with_target: bool) -> Node:
        """A dataset whose columns are in order, with the fit's features and classes in each."""
        own = node.schema.meanings or [node.schema.meaning]
        if with_target:
            check_classes(self.classes, own[-1].classes)
        own = own[: len(own) - with_target] if node.schema.meanings else own
        wanted: Sequence[tuple[Any, ...]] = self.inner
        if len(own) == 1 < len(self.names) and self.schema.named:  # One matrix for all the columns.
            wanted = [self.names]
        if len(own) != len(wanted):
            return node
        # After a function, the names only say what the column was made from.
        meanings = [
            Meaning(features=names if self.shape or set(names) == set(each.features) else ())
            for names, each in zip(wanted, own, strict=True)
        ]
        return in_meanings(
            node, meanings + [Meaning()] * (with_target and bool(node.schema.meanings))
        )

    def as_fitted(self, data: Data, collate_fn: Any, *, with_target: bool) -> Data:
        """A dataset with the columns that the fit's collators were meant for."""
        width = self.schema.width
        if isinstance(data, View) and width == 1:
            data = View(unsplit(head(data), {}, supervised=with_target).replace(hints=data.hints))
        given = head(data).describe().width - with_target
        by_position = isinstance(collate_fn, Mapping) and min(collate_fn) < width
        if by_position and given != width and head(data).length:
            raise ValueError(
                f"the model collates its {width} feature column(s) as in its fit, but got {given}. "
                "Give it the same columns: toys.columns(X) makes a matrix one."
            )
        return data

    def _order(self, given: Sequence[Any]) -> Sequence[int]:
        schema = Schema(tuple, tuple(given))
        if schema.named and len(self.names) == 1 and self.inner and self.inner[0]:
            matrix = Schema(tuple, self.inner[0])
            if (self.shape and schema.width > 1) or schema.has_names_of(matrix):
                return schema.order_like(matrix) or range(schema.width)
        if schema.named and self.schema.named:
            return schema.order_like(self.schema) or range(schema.width)
        self.check_count(schema.width)
        return range(schema.width)

    def check_count(self, count: int) -> None:
        """One column may stand for several, stacked, and several for one."""
        width = self.schema.width
        may_stack = width == 1 and (self.shape is None or self.shape[:1] == (count,))
        if count not in (1, width) and not may_stack:
            raise ValueError(self._miscounted(count))

    def _miscounted(self, count: int) -> str:
        named = f" {abridged(self.schema.names)}" if self.schema.named else ""
        shape = f" of shape {self.shape}" if self.shape else ""
        return (
            f"the model was fitted on {self.schema.width} feature column(s){named}{shape}, but got "
            f"{count}. Give score the target too, and predict only the features: see toys.select."
        )

    def in_order(self, columns: Sequence[Any], named: Mapping[Any, Any]) -> Sequence[Any]:
        """The arguments of a call as columns, be they given by keyword, mapping or frame."""
        if named and columns:
            raise TypeError("give the columns by position or by name, not both.")
        if len(columns) == 1 and hasattr(columns[0], "columns"):
            named = dict(enumerate(arrays(columns[0])))
            return [named[j] for j in self._order(names(columns[0]))]
        if len(columns) == 1 and isinstance(columns[0], Mapping):
            is_one_column = self.schema.width == 1 and tuple(columns[0]) != self.schema.names
            named = {} if is_one_column else columns[0]
        titles = [getattr(column, "name", None) for column in columns]
        if len(titles) > 1 and self.schema.has_names_of(Schema(tuple, tuple(titles))):  # Series.
            return [columns[j] for j in self._order(titles)]
        if not named:
            return columns
        values = list(named.values())
        return [values[j] for j in self._order(list(named))]

    def regrouped(self, columns: list[Any], *, stacked: bool) -> list[Any]:
        """One tensor for each column of the fit or, if ``stacked``, one for them all."""
        width, first = self.schema.width, columns[0]
        if len(columns) > 1:
            self.check_count(len(columns))
            return [stack(columns)] if stacked or width == 1 else columns
        if width > 1:
            if getattr(first, "shape", ())[1:2] != (width,):
                found = tuple(getattr(first, "shape", ())[1:])
                raise ValueError(f"{self._miscounted(1)} Its cells have shape {found}.")
            return columns if stacked else list(first.unbind(1))
        if not isinstance(first, torch.Tensor):
            return columns
        # A bare (n, 1, ...) array is one column that has lost its second axis.
        if self.shape is not None and first.ndim == len(self.shape) and self.shape[:1] == (1,):
            first = first[:, None]
        elif self.shape is not None and first.shape[1:] == (1, *self.shape):
            first = first[:, 0]
        return [
            first[:, None] if stacked and first.ndim == 1 and first.is_floating_point() else first
        ]


def stack(columns: Sequence[Any]) -> torch.Tensor:
    shapes = [tuple(c.shape[1:]) if isinstance(c, torch.Tensor) else type(c) for c in columns]
    if len(set(shapes)) > 1 or not isinstance(shapes[0], tuple):
        raise ValueError(
            f"the module takes one argument, but the feature columns are {abridged(shapes)}, which "
            "cannot be stacked. Give forward one argument for each, or use toys.flatten."
        )
    return torch.stack(list(columns), 1)


def as_tensors(column: Any, dtype: torch.dtype | None, device: torch.device | None) -> Any:
    """A column on a device, with its floats in one dtype. Strings and the like stay as they are."""
    if isinstance(column, torch.Tensor):
        return column.to(device, dtype if column.is_floating_point() else None)
    if isinstance(column, np.ndarray | list) or hasattr(column, "__array__"):
        is_cells = not isinstance(column, list) or not isinstance(column[0], torch.Tensor)
        array = as_array(column if isinstance(column, list) else np.asarray(column))
        if is_cells and array.dtype.char in TENSOR_CODES:
            return as_tensors(to_tensor(np.require(array, requirements=["C", "W"])), dtype, device)

    def convert(leaf: Any) -> Any:
        if isinstance(leaf, torch.nn.utils.rnn.PackedSequence):
            data = convert(leaf.data)
            return leaf.to(data.device)._replace(data=data)
        return as_tensors(leaf, dtype, device) if isinstance(leaf, torch.Tensor) else leaf

    return map_leaves(convert, column)
