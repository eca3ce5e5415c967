"""``LeastSquares``."""

from collections.abc import Iterable, Iterator
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from toys.core.pickling import exported_by, kept_as
from toys.estimators.base import Regressor, Settings
from toys.estimators.matrices import (
    Layout,
    check_layout,
    layout_of,
    numeric,
    refuse_bad_cell,
    side_by_side,
)
from toys.estimators.model import Model
from toys.estimators.ranks import pooled
from toys.estimators.reading import Chunk, chunks
from toys.estimators.streaming import Data
from toys.supervised.solving import Problem
from toys.supervised.triangle import Reduction, Triangle, least_rows


@kept_as("linear model")
class LinearModel(Model):
    """``features @ coef_.T + intercept_``, over the flattened feature columns."""

    takes = "matrix"
    batch_size = None

    def __init__(self, weight: Any, bias: Any, layout: Layout, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.weight = torch.nn.Parameter(torch.from_numpy(weight.copy()), requires_grad=False)
        self.bias = torch.nn.Parameter(torch.from_numpy(bias), requires_grad=False)
        self.layout, self.shape = layout, shape

    def forward(self, *columns: Any) -> torch.Tensor:
        matrix = columns[0].to(self.weight.dtype)
        return torch.addmm(self.bias, matrix, self.weight.T).reshape(len(matrix), *self.shape)

    def outputs(self, inputs: list[Any]) -> NDArray[Any]:
        (matrix,) = inputs
        if not matrix.is_cpu:
            return super().outputs(inputs)
        with np.errstate(all="ignore"):  # NumPy takes half of torch's time for so few columns.
            results: NDArray[Any] = matrix.numpy() @ self.coef_.T + self.intercept_
        return results.reshape(len(matrix), *self.shape)

    @property
    def coef_(self) -> Any:
        weight = self.weight.numpy(force=True)
        return weight if self.shape else weight[0]

    @property
    def intercept_(self) -> Any:
        bias = self.bias.numpy(force=True)
        return bias if self.shape else bias[0]


@exported_by("toys.supervised")
class LeastSquares(Regressor):
    """Exact linear or ridge regression, in one pass and with memory that ignores the rows.

    ``alpha`` is the ridge penalty, as in scikit-learn. Collinear features get the solution of
    least norm. ``batch_size`` is how many rows are read at a time, and changes nothing else. With
    ``shard``, each rank of the process group reads its share, and all get the fit of the whole.

    >>> model = toys.supervised.LeastSquares()([0, 1, 2], [1, 3, 5])
    >>> model.coef_.round(6), model.predict([10]).round(6)
    (array([2.]), array([21.]))
    """

    def __init__(
        self,
        fit_intercept: bool = True,
        alpha: float = 0.0,
        batch_size: int | None = None,
        *,
        shard: bool = False,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.alpha = alpha
        self.batch_size = batch_size
        self.shard = shard

    def learn(self, ds: Data) -> torch.nn.Module:
        return next(self._solutions(ds, [self]))

    def learn_many(self, ds: Data, settings: Settings) -> Iterable[torch.nn.Module]:
        if type(self).learn is not LeastSquares.learn:
            return super().learn_many(ds, settings)
        return self._solutions(ds, [self.overridden(overrides) for overrides in settings])

    @staticmethod
    def _solutions(ds: Data, variants: list[Any]) -> Iterator[LinearModel]:
        """One pass serves every penalty, with or without an intercept."""
        for each in variants:
            if not (isinstance(each.alpha, Real) and 0 <= float(each.alpha) < np.inf):
                raise ValueError(f"alpha must be a finite number from 0 up, not {each.alpha!r}.")
            if each.fit_intercept not in (True, False):
                raise ValueError(
                    f"fit_intercept must be True or False, not {each.fit_intercept!r}."
                )
        size, shard = variants[0].batch_size, variants[0].shard
        read = chunks(ds, {"batch_size": size}, supervised=True, raw=True, shard=shard)
        parts = [part for part in pooled(lambda: _reduced(read), shard) if part]
        shapes = parts[0][1]
        for _, other in parts:
            shapes.check(other, "another rank's rows")
        triangle = Triangle.merged([triangle for triangle, _ in parts])
        problems = {
            centred: Problem(triangle, shapes.epsilons, fit_intercept=centred)
            for centred in {each.fit_intercept for each in variants}
        }
        for each in variants:
            yield LinearModel(*problems[each.fit_intercept].solve(each.alpha), *shapes[:2])


class _Shapes(NamedTuple):
    features: Layout
    target: tuple[int, ...]
    epsilons: NDArray[Any]

    def check(self, other: "_Shapes", rows: str) -> None:
        check_layout(other.features, self.features, f"the features of {rows}")
        check_layout((other.target,), (self.target,), f"the targets of {rows}")


def _epsilons(columns: list[NDArray[Any]]) -> NDArray[Any]:
    each = [np.finfo(c.dtype).eps if c.dtype.kind == "f" else 0.0 for c in columns]
    return np.repeat(each, [column[0].size for column in columns])


def _reduced(read: Iterable[Chunk]) -> tuple[Triangle, _Shapes] | None:
    """The triangle of all the rows, if there are any."""
    reduction = shapes = None
    waiting: list[tuple[NDArray[Any], NDArray[Any]]] = []
    count = 0

    def add(chunk: Chunk) -> Reduction:
        X, Y = waiting[0] if len(waiting) == 1 else map(np.concatenate, zip(*waiting, strict=True))
        waiting.clear()
        result = reduction or Reduction(X, Y)
        if not result.add(X, Y):
            refuse_bad_cell(chunk)
            raise OverflowError("the values are too large for float64. Scale them with toys.map.")
        return result

    for chunk in read:
        *features, target = (numeric(chunk, each) for each in (*chunk.features, chunk.target))
        found = _Shapes(layout_of(features), target.shape[1:], _epsilons(features))
        shapes = shapes or found
        shapes.check(found, f"the rows from row {chunk.rows[0]}")
        X, Y = side_by_side(features), side_by_side([target])
        if not (X.size and Y.size):
            raise ValueError(
                "the features or the target have no values. Give at least one of each."
            )
        waiting.append((X, Y))
        count += len(X)
        if count >= least_rows(1 + X.shape[1] + Y.shape[1]):
            reduction, count = add(chunk), 0
        elif not (np.isfinite(X).all() and np.isfinite(Y).all()):
            refuse_bad_cell(chunk)
    if waiting:
        reduction = add(chunk)
    return (reduction.result(), shapes) if reduction and shapes else None
