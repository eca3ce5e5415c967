"""``LeastSquares``."""

from collections.abc import Iterable, Iterator
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from toys.core.pickling import exported_by, kept_as
from toys.estimators.base import Regressor, Settings
from toys.estimators.data import is_in_arrays
from toys.estimators.matrices import (
    Layout,
    as_matrix,
    check_layout,
    layout_of,
    numeric,
    refuse_bad_cell,
)
from toys.estimators.model import Model
from toys.estimators.ranks import pooled
from toys.estimators.reading import ArrayChunk, chunks
from toys.estimators.streaming import Data, head
from toys.estimators.weights import Weights, no_weight
from toys.supervised.centring import Rows, least_rows
from toys.supervised.solving import Problem, Solution, slopes
from toys.supervised.triangle import Reduction, Triangle
from toys.view import View

FACTOR_VALUES = 2**25
"""Solutions are refined together in one pass, as long as their factors hold no more."""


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
    """Exact linear or ridge regression, with memory that ignores the rows.

    Collinear features get the solution of least norm.

    :param fit_intercept: whether the model has a constant term, which is never penalised.
    :param alpha: the ridge penalty, as in scikit-learn.
    :param batch_size: how many rows are read at a time. It changes nothing else.
    :param shard: whether each rank of the process group reads only its share of the rows. All get
        the fit of the whole.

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

    def learn(self, ds: Data, sample_weight: Weights = None) -> torch.nn.Module:
        return next(self._solutions(ds, [self], sample_weight))

    def learn_many(
        self, ds: Data, settings: Settings, sample_weight: Weights = None
    ) -> Iterable[torch.nn.Module]:
        if type(self).learn is not LeastSquares.learn:
            return super().learn_many(ds, settings, sample_weight)
        return self._solutions(ds, list(map(self.overridden, settings)), sample_weight)

    @staticmethod
    def _solutions(ds: Data, variants: list[Any], weights: Weights) -> Iterator[LinearModel]:
        """One pass serves every penalty, with or without an intercept."""
        for each in variants:
            if not (isinstance(each.alpha, Real) and 0 <= float(each.alpha) < np.inf):
                raise ValueError(f"alpha must be a finite number from 0 up, not {each.alpha!r}.")
            if each.fit_intercept not in (True, False):
                raise ValueError(
                    f"fit_intercept must be True or False, not {each.fit_intercept!r}."
                )
        size, shard = variants[0].batch_size, variants[0].shard
        how: Any = {"supervised": True, "raw": True, "shard": shard, "weights": weights}
        read = partial(chunks, ds, {"batch_size": size}, **how)
        node = head(ds)
        can_reread = (
            isinstance(ds, View) and is_in_arrays(node) and not node.hints.get("collate_fn")
        )
        parts = [part for part in pooled(lambda: _reduced(read(), can_reread), shard) if part]
        if not parts:
            raise no_weight()
        shapes = parts[0][1]
        for _, other in parts:
            shapes.check(other, "another rank's rows")
        triangle = Triangle.merged([triangle for triangle, _ in parts])
        problems = {
            centred: Problem(triangle, shapes.epsilons, fit_intercept=centred)
            for centred in {each.fit_intercept for each in variants}
        }
        count = max(1, FACTOR_VALUES // triangle.rows.size)
        for lot in (variants[k : k + count] for k in range(0, len(variants), count)):
            solutions = [problems[each.fit_intercept].solve(each.alpha) for each in lot]
            if triangle.is_rough:
                shares = pooled(partial(slopes, solutions, map(_rows_of, read())), shard)
                solutions = list(map(Solution.refined, solutions, np.sum(shares, axis=0)))
            for each in solutions:
                yield LinearModel(each.weights.T, each.intercepts(), *shapes[:2])


class _Shapes(NamedTuple):
    features: Layout
    target: tuple[int, ...]
    epsilons: NDArray[Any]

    def check(self, other: _Shapes, rows: str) -> None:
        check_layout(other.features, self.features, f"the features of {rows}")
        check_layout((other.target,), (self.target,), f"the targets of {rows}")


def _epsilons(columns: list[NDArray[Any]]) -> NDArray[Any]:
    each = [np.finfo(c.dtype).eps if c.dtype.kind == "f" else 0.0 for c in columns]
    return np.repeat(each, [column[0].size for column in columns])


def _rows_of(chunk: ArrayChunk, columns: Any = None) -> Rows:
    """A chunk's rows that weigh anything."""
    *features, target = columns or _numbers_in(chunk)
    rows = Rows(as_matrix(features), as_matrix([target]), chunk.weights)
    if chunk.weights is None or chunk.weights.all():
        return rows
    return Rows(*[each[chunk.weights > 0] for each in (rows.X, rows.Y, chunk.weights)])


def _numbers_in(chunk: ArrayChunk) -> list[NDArray[Any]]:
    return [numeric(chunk, each) for each in (*chunk.features, chunk.target)]


def _reduced(read: Iterable[ArrayChunk], will_refine: bool) -> tuple[Triangle, _Shapes] | None:
    """The triangle of all the rows, if there are any."""
    reduction = shapes = None
    waiting: list[tuple[ArrayChunk, Rows]] = []
    count = 0

    def add() -> Reduction:
        pieces = [rows for _, rows in waiting]
        if count < 256 * len(pieces) > 256:  # BLAS is slow on so few rows at a time.
            fields = zip(*pieces, strict=True)
            pieces = [Rows(*[None if each[0] is None else np.concatenate(each) for each in fields])]  # type: ignore[arg-type]
        result = reduction or Reduction(pieces[0], will_refine=will_refine)
        if not result.add(pieces):
            for chunk, _ in waiting:
                refuse_bad_cell(chunk)
            raise OverflowError("the values are too large for float64. Scale them with toys.map.")
        waiting.clear()
        return result

    for chunk in read:
        *features, target = columns = _numbers_in(chunk)
        found = _Shapes(layout_of(features), target.shape[1:], _epsilons(features))
        shapes = shapes or found
        shapes.check(found, f"the rows from row {chunk.rows[0]}")
        rows = _rows_of(chunk, columns)
        if not (rows.X.shape[1] and rows.Y.shape[1]):
            raise ValueError(
                "the features or the target have no values. Give at least one of each."
            )
        waiting += [(chunk, rows)] * bool(len(rows.X))
        count += len(rows.X)
        if count >= least_rows(1 + rows.X.shape[1] + rows.Y.shape[1]):
            reduction, count = add(), 0
    if waiting:
        reduction = add()
    return (reduction.result(), shapes) if reduction and shapes else None
