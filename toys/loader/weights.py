"""``weights=`` and ``balance=``: drawing some rows more often than others."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import Sampler

from toys.core.hints import Moved
from toys.core.limits import check_listable
from toys.core.randomness import draw_seed, generator_for
from toys.core.selections import Index
from toys.node import Node
from toys.node.scan import all_cells
from toys.ops.codes import per_row
from toys.ops.select import chosen_cells
from toys.sources import adapt_column


class Weighted(Sampler[int]):
    """As many rows as there are, each as often as its weight asks, rounded up or down by chance."""

    def __init__(self, weights: NDArray[Any], generator: torch.Generator | None) -> None:
        # Accelerate has its ranks agree by giving this attribute a generator.
        self.weights, self.generator = weights, generator

    @classmethod
    def of(cls, node: Node, name: str, given: Any, generator: torch.Generator | None) -> Weighted:
        """The sampler for one of the two arguments of ``batches``."""
        check_listable(node.length, f"a loader with {name}")
        if isinstance(given, Moved) and not given.positions():
            raise ValueError(f"select dropped the hinted {name} column. Pass {name}= yourself.")
        if isinstance(given, bool):
            raise TypeError(
                f"{name} must be a column, such as -1 for the last, or a value for each row."
            )
        given = given.positions()[0] if isinstance(given, Moved) else given
        if name == "weights":
            return cls(_checked(node, given), generator)
        classes = per_row(node, given, name)
        return cls(1 / np.bincount(classes)[classes], generator)

    def __len__(self) -> int:
        return len(self.weights)

    def __iter__(self) -> Iterator[int]:
        yield from self.draw(generator_for("weights", draw_seed(self.generator))).tolist()

    def draw(self, rng: np.random.Generator) -> Index:
        """Lay the weights end to end in a random order, and pick at even steps along them."""
        if not (count := len(self)):
            return np.empty(0, np.intp)
        order = rng.permutation(count)
        ends = self.weights[order].cumsum()
        picks = np.minimum(np.ceil(ends / ends[-1] * count - rng.random()), count).astype(np.intp)
        return rng.permuted(order.repeat(np.diff(picks, prepend=0)))


def _checked(node: Node, given: Any) -> NDArray[Any]:
    column = chosen_cells(node, given) if isinstance(given, str | Integral) else adapt_column(given)
    weights = all_cells(column, "weights")
    if weights.shape != (node.length,) or (len(weights) and weights.dtype.kind not in "biuf"):
        raise ValueError(
            f"weights must be one number for each of the {node.length} rows, not "
            f"{weights.dtype.name} of shape {weights.shape}. To draw classes equally often, pass "
            "balance=column."
        )
    weights = weights.astype(float)
    for row in np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))[:1]:
        raise ValueError(
            f"weights must be finite and at least 0, but row {row} has {weights[row]}."
        )
    if len(weights) and not weights.any():
        raise ValueError("all the weights are 0. Give some row a greater one.")
    weights /= weights.max(initial=1e-300)
    return weights
