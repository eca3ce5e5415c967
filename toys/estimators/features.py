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
from toys.estimators.roles import Roles, in_order
from toys.estimators.streaming import Data, OpenStream, head
from toys.node import Node
from toys.ops.conflicts import check_classes, check_made_from
from toys.ops.inspect import arrays, names
from toys.ops.meaning import in_meanings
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
    weight: str | None = None
    roles: tuple[Any, ...] = ()
    """The fit's :class:`Roles`, if the caller chose any."""
    made_from: tuple[tuple[Any, ...], tuple[Any, ...]] = (), ()
    """The names of the columns that the first column, and the target, were made from."""

    @classmethod
    def of(cls, node: Node, roles: Roles, *, supervised: bool) -> Features:
        named = node.describe().names
        own = named[: len(named) - supervised]
        cells = node.column(0).schema if node.schema.known and len(own) == 1 else UNKNOWN
        is_named = supervised and isinstance(named[-1], str) and named[-1] not in own
        meanings = node.schema.own_meanings
        inner = tuple(each.features for each in meanings[: len(own)])
        shape = cells.shape
        if cells.hides_names:  # The rows of a frame that holds more than numbers.
            shape, inner = (cells.width,), (cells.names,)
        classes = meanings[-1].classes if supervised else ()
        weight = None if roles.weight is None else roles.names[roles.weight]
        weight = weight if isinstance(weight, str) and weight not in named else None
        target = named[-1] if is_named else None
        made_from = meanings[0].made_from, meanings[-1].made_from if supervised else ()
        chosen = tuple(roles) if roles.names else ()
        return cls(own, target, shape, inner, classes, weight, chosen, made_from)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "form" in state:  # From 0.1.0.
            state["names"] = state.pop("form").names
        vars(self).update(state)

    @property
    def schema(self) -> Schema:
        return Schema(tuple, self.names)

    def are_keys_of(self, row: Any) -> bool:
        """Whether a row is a mapping from the names of the features."""
        keys = set(row) - {self.target, self.weight} if isinstance(row, Mapping) else None
        return any(each and set(each) == keys for each in (self.names, *self.inner))

    def is_given_as(self, width: int) -> bool:
        """Whether a matrix this wide holds the columns that the fit's target was chosen from."""
        return width == len(Roles(*self.roles).names) and (len(self.names) > 1 or self.shape == ())

    def roles_in(self, node: Node, *, with_target: bool, is_zip: bool = False) -> Roles:
        """Where other rows still hold the fit's target and weights, as far as that is sure.

        Datasets that were zipped in the call may well end in the target, wherever the fit had it.
        """
        names, fit = node.describe().names, Roles(*self.roles)
        if not (is_zip and self._has_moved_target and self.target is None):
            if names == fit.names and not self._is_spread(node):
                return fit
            if with_target and fit.weight is not None and fit.target is not None:
                if names == fit.names[: fit.weight] + fit.names[fit.weight + 1 :]:
                    return Roles(names, fit.target - (fit.weight < fit.target))
        own = self.target, self.weight
        return Roles(names, *[names.index(n) if n and names.count(n) == 1 else None for n in own])

    @property
    def _has_moved_target(self) -> bool:
        order = Roles(*self.roles).order
        return order != sorted(order)

    def _is_spread(self, node: Node) -> bool:
        """Whether the columns are the parts of the one feature column of the fit."""
        if len(self.names) > 1 or self.shape == ():
            return False
        schema = node.schema
        shapes = {node.column(j).schema.shape for j in range(schema.width)}
        is_array = node.describe().container is np.ndarray
        return is_array or (self.shape is not None and shapes == {self.shape[1:]})

    def line_up(
        self,
        data: Data,
        *,
        with_target: bool,
        target: Any = None,
        sample_weight: Any = None,
        is_zip: bool = False,
    ) -> Data:
        """A dataset with the features in the fit's order, and then the target if it is wanted."""
        node = head(data)
        held = self.roles_in(node, with_target=with_target, is_zip=is_zip)
        names = held.names
        if with_target and target is None:
            target = self._target_among(held, is_zip)
        given = Roles.of(node, target, sample_weight, supervised=with_target)
        if with_target and target is None and given.target == held.weight:
            raise ValueError(
                f"the last column, {self.weight!r}, held the fit's weights, and its target is not "
                "among these. Give the target too, or name another with target=."
            )
        if given.weight is not None and names[given.weight] in set(self.names) - {None}:
            given = given._replace(weight=None)  # A score may be weighed by one of the features.
        places = given.order
        last = [places.pop()] if with_target else []
        if len(rest := [j for j in places if j not in held[1:]]) >= len(self.names):
            places = rest
        data = in_order(data, [places[j] for j in self._order([names[j] for j in places])] + last)
        if isinstance(data, OpenStream):
            data.settle(partial(self._as_meant, with_target=with_target))
            return data
        return View(self._as_meant(head(data), with_target))

    def _target_among(self, held: Roles, is_zip: bool) -> int | None:
        """The fit's target, counted from the end, or None if the last column is to be taken."""
        width = len(held.names)
        if held.target is not None:
            return held.target - width
        is_unclear = width > len(self.names) and str not in map(type, held.names)
        if self._has_moved_target and is_unclear and not (is_zip and self.target):
            raise ValueError(
                "the fit's target was not its last column, and these columns have no names that "
                "tell where it is. Pass target= with its position."
            )
        return None

    def _as_meant(self, node: Node, with_target: bool) -> Node:
        """A dataset whose columns are in order, with the fit's features and classes in each."""
        own = node.schema.own_meanings
        if with_target:
            check_classes(self.classes, own[-1].classes)
            check_made_from(Meaning(made_from=self.made_from[1]), own[-1])
        first = self.inner[0] if self.inner else ()
        check_made_from(Meaning(features=first, made_from=self.made_from[0]), own[0])
        own = own[: len(own) - with_target] if node.schema.meanings else own
        wanted: Sequence[tuple[Any, ...]] = self.inner
        if len(own) == 1 < len(self.names) and self.schema.named:  # One matrix for all the columns.
            wanted = [self.names]
        if len(own) != len(wanted) or not any(wanted):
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
        """Where each feature is among columns with these names."""
        others = {self.target, self.weight} - {None} - {n for each in self.inner for n in each}
        if others.isdisjoint(given):
            return self._matched(Schema(tuple, tuple(given)))
        places = [j for j, name in enumerate(given) if name not in others]
        return [places[j] for j in self._matched(Schema(tuple, tuple(given[j] for j in places)))]

    def _matched(self, schema: Schema) -> Sequence[int]:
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
            f"{count}. Give score the target too, and predict only the features: see toys.drop."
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
            return [stack_features(columns)] if stacked or width == 1 else columns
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


def stack_features(columns: Sequence[Any]) -> torch.Tensor:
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
