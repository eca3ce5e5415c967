"""Which columns of a dataset are the features, the target and the weights."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from toys.core.schema import Key, Schema, as_key
from toys.estimators.streaming import Data, OpenStream, at_positions, head
from toys.node import Node
from toys.ops.zip import Zip, last_parts, parts_of
from toys.view import View


class Roles(NamedTuple):
    """The columns as the caller gave them, and the positions of those that are no features."""

    names: tuple[Any, ...] = ()
    target: int | None = None
    weight: int | None = None

    @classmethod
    def of(cls, node: Node, target: Any, sample_weight: Any, *, supervised: bool) -> Roles:
        schema = node.describe()
        weight = position_of(sample_weight, schema) if is_column(sample_weight) else None
        if target is not None and not supervised:
            raise TypeError(
                "target= does not apply: this estimator takes every column as a feature. "
                "Choose its columns with toys.select."
            )
        if schema.width < 1 + supervised + (weight is not None):
            raise ValueError(
                f"the dataset needs features{' and a target' * supervised}"
                f"{' beside the weights' * (weight is not None)}, but the rows have "
                f"{schema.width} column(s). Give each its own, as in toys.columns(X, y)."
            )
        if target is None:
            return cls(schema.names, default_target(node, weight) if supervised else None, weight)
        if not is_column(target):
            raise TypeError(
                f"target= is a column's name or position, not a {type(target).__name__}. Give "
                "values as the last dataset, and several targets as one column, toys.columns(X, Y)."
            )
        if (place := position_of(target, schema)) == weight:
            raise ValueError(f"{schema.label(place)} cannot be both the target and the weights.")
        return cls(schema.names, place, weight)

    @property
    def order(self) -> list[int]:
        """The features, and then the target."""
        features = [j for j in range(len(self.names)) if j not in (self.target, self.weight)]
        return features if self.target is None else [*features, self.target]

    def moved(self, key: Key) -> Key:
        """What a column that a setting names is called once the columns are in :attr:`order`."""
        if not self.names or (isinstance(key, str) and key not in self.names):
            return key
        if (place := position_of(key, Schema(tuple, self.names))) == self.weight:
            raise ValueError(
                f"column {key!r} holds the weights, so no setting can name it. "
                "Give sample_weight= as one value a row instead."
            )
        return key if isinstance(key, str) else self.order.index(place)


def is_column(given: Any) -> bool:
    return isinstance(given, str | Integral)


def position_of(column: Any, schema: Schema) -> int:
    schema.check_unambiguous(key := as_key(column))
    return schema.position(key)


def default_target(node: Node, weight: int | None) -> int:
    """The last column but for the weights. Every guess at a target is made, or refused, here."""
    last = node.describe().width - 1
    step = 1 + (weight == last)
    for part in last_parts(node.beneath(_without_lone_last) if weight == last else node):
        schema = part.describe()
        is_list = part.foreign and not part.runs_code
        if schema.width > 1 and (part.frame or is_list or schema.container in (np.ndarray, list)):
            raise ValueError(
                f"the last dataset has {schema.width} columns, and only the last of them would be "
                f"the target: the others would be features. If that is meant, pass target={-step}. "
                "For several targets, make them one column with toys.columns(X, Y)."
            )
    if node.lineage.assigned and node.describe().names[last + 1 - step] in node.lineage.assigned:
        raise ValueError(
            f"{node.describe().label(last + 1 - step)} is the last, but came from assign and may "
            "be a feature. Say which column is the target, with target=."
        )
    return last + 1 - step


def _without_lone_last(node: Node) -> Node:
    *parts, last = parts_of(node)
    if not parts or last.describe().width > 1:
        return node
    return Zip(parts) if len(parts) > 1 else parts[0]


def in_order(data: Data, order: Sequence[int]) -> Data:
    """A dataset with only the columns at these positions."""
    if list(order) == list(range(head(data).describe().width)):
        return data
    if isinstance(data, OpenStream):
        data.reorder(order)
        return data
    return View(at_positions(head(data), order))
