"""``sample_weight``: how many rows each row counts for."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from toys.core.hints import Hints
from toys.estimators.roles import is_column, position_of
from toys.estimators.streaming import Data, OpenStream, head
from toys.node import Node
from toys.node.scan import all_cells
from toys.ops.select import cells_at
from toys.ops.subset import taken
from toys.sources import adapt, adapt_column, recognise
from toys.view import View

Weights = Any
"""An array with one for each row of a view, the position of a stream's column, or None.

They travel beside a view and not in it, so that its hints, origins and wide arrays stay whole.
"""

MOST_REPEATS = 1000


def weights_in(data: Data, given: Any) -> Weights:
    """What the caller gave as ``sample_weight``, for the columns as the caller gave them."""
    if given is None:
        return None
    node = head(data)
    if is_column(given):
        place = position_of(given, node.describe())
        if isinstance(data, OpenStream):
            return place
        return nonzero(read_weights(cells_at(node, place)))
    if isinstance(data, OpenStream):
        raise TypeError(
            "a stream has no row numbers, so sample_weight= must be one of its columns. "
            "Give each row its weight with toys.assign, and pass that column's name or position."
        )
    is_array = hasattr(given, "__array__") and not recognise(given)
    values = np.asarray(given) if is_array else given
    if not hasattr(values, "__len__") or isinstance(values, dict):
        raise TypeError(
            f"sample_weight= is a column, or one number for each row, not {given!r}. "
            "To weigh classes, give a classifier class_weight=."
        )
    if len(values) != node.length:
        raise ValueError(
            f"sample_weight has {len(values)} values but the dataset has {node.length} rows. "
            "Give one value per row, or one column."
        )
    cells = adapt_column(values)
    if hasattr(values, "__toys_node__") and adapt(values).describe().width == 1:
        cells = cells_at(adapt(values), 0)  # Its rows may be dicts, as select gives.
    return nonzero(read_weights(cells))


def read_weights(cells: Node, first_row: int = 0) -> NDArray[np.float64]:
    values = all_cells(cells, "sample_weight")
    if values.size != len(values):
        raise ValueError(f"a weight is one number, but sample_weight has shape {values.shape}.")
    values = values.reshape(-1)
    if values.dtype.kind in "biuf":
        weights = values.astype(np.float64)
    else:
        weights = np.array(
            [v if hasattr(type(v), "as_integer_ratio") else -1 for v in values], float
        )
    for row in np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))[:1]:
        raise ValueError(
            f"row {first_row + row} has the weight {values.item(row)!r}, but a weight is a finite "
            "number from 0 up. Drop such rows with toys.filter, or mend them with toys.map."
        )
    return weights


def nonzero(weights: NDArray[np.float64]) -> NDArray[np.float64]:
    if not weights.any():
        raise no_weight()
    return weights


def no_weight() -> ValueError:
    return ValueError("every sample_weight is zero, which leaves no rows. Give some a weight.")


def all_weights(data: Data, weights: Weights) -> NDArray[np.float64] | None:
    """The weight of each row. A stream is read for them."""
    if weights is None or not isinstance(data, OpenStream):
        return weights  # type: ignore[no-any-return]
    found, row = [], 0
    for piece, cells in data.weighted_pieces(None, False, weights):
        found.append(read_weights(cells, row))
        row += piece.length
    return nonzero(np.concatenate(found))


def check_row_order(arguments: Hints) -> None:
    """Refuse a loader's arguments under which a weight could end up beside another row."""
    for name in "collate_fn", "transform":
        if callable(arguments.get(name)):
            raise ValueError(
                f"a {name} of whole rows may reorder or mix them, so sample_weight cannot follow. "
                "Use collate_fn={column: collator} or toys.map instead."
            )


def repeated(data: Data, weights: Weights, user: str) -> View:
    """The rows, each as often as its weight says, for an estimator that takes no weights."""
    is_whole = isinstance(data, View) and (weights == weights.round()).all()
    if not is_whole or weights.mean() > MOST_REPEATS:
        raise TypeError(
            f"{user} takes no sample_weight, so a weight must say how often to repeat a row of a "
            f"view: a whole number, of at most {MOST_REPEATS} on average. Round the weights, or "
            "choose an estimator whose fit, or learn, has a sample_weight parameter."
        )
    rows = np.repeat(np.arange(len(weights)), weights.astype(np.intp))
    return View(taken(head(data), rows, "sample_weight"))
