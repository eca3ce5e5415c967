"""From a triangle to coefficients, at any rank and for any ridge penalty."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
from scipy.linalg import lapack

from toys.supervised.centring import Matrix, Rows, blocks
from toys.supervised.triangle import Triangle, absorbed, upper

EPSILON = np.finfo(np.float64).eps
REDUCTION_ERROR = 4096 * EPSILON
"""A generous bound on what the reduction does to a column, relative to its size."""


class Problem:
    """A least-squares problem, brought to full rank once and then solved for any penalty."""

    def __init__(self, triangle: Triangle, epsilons: Matrix, *, fit_intercept: bool) -> None:
        """``epsilons`` holds the precision that each feature came in."""
        rows = triangle.rows
        self.features = features = len(epsilons)
        self.origin, self.gram = triangle.origin, triangle.gram if fit_intercept else None
        # Below this, a column's variation is rounding: ours, or that of the data's own values.
        noise = abs(rows[:, 1:]).max(axis=0)
        noise[:features] *= np.maximum(REDUCTION_ERROR, 8 * epsilons)
        if fit_intercept:
            self.means = triangle.origin + rows[0, 1:] / rows[0, 0]
            noise += 2 * EPSILON * abs(rows[0, 0] * self.means)
            rows = rows[1:, 1:]
        else:
            self.means = np.zeros_like(triangle.origin)
            noise += REDUCTION_ERROR * abs(rows[0, 0] * triangle.origin)
            rows = upper(triangle.around(0)[:, 1:])
        self.rows = rows[:features]
        noise = np.where(noise > 0, noise, 1)[:features]
        self.basis: Matrix | None = None
        if not (np.sqrt(triangle.floor) > noise).all():
            scaled = self.rows[:, :features] / noise
            if not _is_clearly_regular(scaled):
                self.basis, self.rows = _restricted(scaled, noise, self.rows[:, features:])

    def solve(self, alpha: float) -> Solution:
        rows, (rank, width) = self.rows, self.rows.shape
        if alpha and self.gram is not None and self.basis is None:  # Far quicker than reflections.
            square = self._centred[:, :rank].copy("F")
            square[np.diag_indices(rank)] += alpha
            lower = lapack.dpotrf(square, lower=True, clean=False, overwrite_a=True)[0]
            weights = lapack.dpotrs(lower, self._centred[:, rank:], lower=True)[0]
            return Solution(self, alpha, lower, weights)
        if alpha and rank:
            square = np.zeros((width, width), order="F")
            square[:rank] = rows
            rows = absorbed(square, np.sqrt(alpha) * np.eye(rank, width, order="F"), rank)[:rank]
        lower = np.asfortranarray(rows[:, :rank].T)
        weights = lapack.dtrtrs(lower, rows[:, rank:], lower=True, trans=True)[0] if rank else rows
        return Solution(self, alpha, lower, weights if self.basis is None else self.basis @ weights)

    @cached_property
    def _centred(self) -> Any:
        """The Gram matrix of the centred features, and their products with the targets."""
        gram: Any = self.gram
        sums = np.concatenate([gram[1:, 0], gram[0, len(gram) :]])
        return gram[1:, 1:] - np.outer(sums, gram[1:, 0] / gram[0, 0]).T


class Solution(NamedTuple):
    problem: Problem
    alpha: float
    factor: Matrix
    """The lower Cholesky factor of the penalised features' Gram matrix."""
    weights: Matrix
    """A column of coefficients for each target."""

    def intercepts(self, origin: Any = 0) -> Any:
        """One for each target, for rows that are measured from this point."""
        means, split = self.problem.means - origin, self.problem.features
        return means[split:] - means[:split] @ self.weights

    def refined(self, slopes: Matrix) -> Solution:
        """After one step of Newton's, from its share of what :func:`slopes` gave."""
        problem, basis = self.problem, self.problem.basis
        if not len(self.factor):
            return self
        centre = (problem.means - problem.origin)[: problem.features]
        slope = slopes[1:] - np.outer(centre, slopes[0]) - self.alpha * self.weights
        step = lapack.dpotrs(self.factor, slope if basis is None else basis.T @ slope, True)[0]
        return self._replace(weights=self.weights + (step if basis is None else basis @ step))


def slopes(solutions: Sequence[Solution], pieces: Iterable[Rows]) -> Matrix:
    """For each solution, the products of its residuals with ``[1, X - origin]``."""
    origin = solutions[0].problem.origin
    weights = np.hstack([each.weights for each in solutions]).T.copy()
    intercepts = np.concatenate([each.intercepts(origin) for each in solutions])
    found = np.zeros((len(weights), 1 + weights.shape[1]))
    for x, rest in blocks(pieces, origin):
        fitted = weights @ x.T + intercepts[:, None] * rest[0]
        residuals = (rest[1:] - fitted.reshape(len(solutions), -1, len(x))).reshape(fitted.shape)
        found[:, 0] += residuals @ rest[0]
        found[:, 1:] += residuals @ x
    return found.reshape(len(solutions), -1, found.shape[1]).transpose(0, 2, 1)


def _is_clearly_regular(scaled: Matrix) -> bool:
    """Whether every singular value is surely above 1, which is far quicker to tell than a rank."""
    if len(scaled) < scaled.shape[1] or not (abs(scaled.diagonal()) > 1).all():
        return False
    return bool(lapack.dlange("F", lapack.dtrtri(scaled)[0]) < 1)


def _restricted(scaled: Matrix, noise: Matrix, targets: Matrix) -> tuple[Matrix, Matrix]:
    """An orthonormal basis of the row space, in the original units, and the triangle within it.

    The solution of least norm lies in that space, and so does every ridge solution.
    """
    if not (abs(scaled) > 1).any():
        return np.empty((len(noise), 0)), targets[:0]
    projected, r, pivots = scipy.linalg.qr_multiply(scaled, targets.T, pivoting=True)
    rank = int((abs(r.diagonal()) > 1).sum())
    independent = r[:rank, :rank]
    recipes = scipy.linalg.solve_triangular(independent, r[:rank, rank:])
    # Left in, rounding would tie a feature in tiny units to collinear ones in large units.
    recipes[abs(recipes) * np.linalg.norm(independent, axis=0)[:, None] < 1] = 0
    span = np.empty((len(noise), rank))
    span[pivots] = np.vstack([np.eye(rank), recipes.T]) * noise[pivots, None]

    # With its largest rows first, a pivoted QR is accurate in each row's own units.
    order = np.argsort(-abs(span).max(axis=1))
    basis = np.empty_like(span)
    basis[order], factor, columns = scipy.linalg.qr(span[order], mode="economic", pivoting=True)
    return basis, upper(np.hstack([independent[:, columns] @ factor.T, projected.T[:rank]]))
