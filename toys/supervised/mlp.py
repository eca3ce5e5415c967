"""The module that gradient descent trains when it is given none."""

from collections.abc import Iterable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from toys.core.pickling import kept_as
from toys.estimators.matrices import (
    Layout,
    as_matrix,
    check_layout,
    layout_of,
    numeric,
    refuse_bad_cell,
)
from toys.estimators.reading import ArrayChunk
from toys.transforms.moments import Moments


class Survey(NamedTuple):
    """Of the flattened features, followed by the target if that was asked for."""

    layout: Layout
    rows: int
    moments: Moments

    def __or__(self, other: Survey) -> Survey:
        check_layout(other.layout, self.layout, f"the features from row {self.rows}")
        return Survey(self.layout, self.rows + other.rows, self.moments | other.moments)


def surveyed(chunks: Iterable[ArrayChunk], *, of_target: bool) -> list[Survey]:
    """A list of one, or of none if there are no rows."""

    def of(chunk: ArrayChunk) -> Survey:
        features = [numeric(chunk, column) for column in chunk.features]
        matrix = as_matrix(features + ([numeric(chunk, chunk.target)] if of_target else []))
        if not np.isfinite(matrix).all():
            refuse_bad_cell(chunk)
        return Survey(layout_of(features), len(matrix), Moments.of(matrix, chunk.weights))

    return reduce(lambda done, new: [done[0] | new if done else new], map(of, chunks), [])


@kept_as("perceptron")
class MLP(nn.Module):
    """Two hidden layers between standardised features and, for regression, rescaled outputs."""

    mean: torch.Tensor
    scale: torch.Tensor

    def __init__(self, found: Moments, inputs: int, outputs: int) -> None:
        super().__init__()
        self.inputs = inputs
        width = min(max(2 * max(inputs, outputs), 64), 256)
        self.layers = nn.Sequential(
            nn.Linear(inputs, width),
            nn.ReLU(),
            nn.Linear(width, width),
            nn.ReLU(),
            nn.Linear(width, outputs),
        )
        # In float64, or a timestamp would lose its variation before it is centred.
        self.register_buffer("mean", torch.from_numpy(found.mean))
        self.register_buffer("scale", torch.from_numpy(found.scale))

    def forward(self, matrix: torch.Tensor) -> Any:
        k = self.inputs
        standard = (matrix - self.mean[:k]) / self.scale[:k]
        outputs = self.layers(standard.to(next(self.layers.parameters()).dtype))
        return outputs if k == len(self.mean) else outputs * self.scale[k:] + self.mean[k:]
