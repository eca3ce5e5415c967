"""Reducing any number of rows to a few that have the same least-squares solution."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas, lapack, solve_triangular

from toys.supervised.centring import NARROW, Matrix, Rows, blocks, least_rows, origin_of

LEAST_EIGENVALUE = 0.2
"""Of the scaled Gram matrix. Above it, that matrix is about as accurate as a QR."""

LEAST_REFINABLE = 1e-8
"""Above this times its width, a solution has half its digits, and one refinement gets the rest."""


def upper(matrix: Matrix) -> Matrix:
    """The R of a QR factorisation, which overwrites the matrix."""
    packed: Matrix = lapack.dgeqrf(matrix, lwork=64 * matrix.shape[1], overwrite_a=True)[0]
    return np.triu(packed[: matrix.shape[1]])


def absorbed(triangle: Matrix, rows: Matrix, triangular_rows: int = 0) -> Matrix:
    """The R of a square triangle above more rows. Both are overwritten."""
    panel = min(len(triangle), 4 if len(triangle) < 128 else 32)
    result: Matrix = lapack.dtpqrt(triangular_rows, panel, triangle, rows, True, True)[0]
    return result


@dataclass
class Triangle:
    """The R of the matrix ``[1, X - origin, Y - origin]``, whose first row holds the means."""

    rows: Matrix
    origin: Matrix
    floor: Matrix
    """In no direction do the centred features have less sum of squares than this diagonal."""
    gram: Matrix | None = None
    """If all the rows went into one Gram matrix, its lower triangle beside the targets' columns."""
    is_rough: bool = False
    """Whether its solutions need to be refined."""

    def around(self, origin: Any) -> Matrix:
        rows = self.rows.copy()
        rows[0, 1:] += rows[0, 0] * (self.origin - origin)
        return rows

    @staticmethod
    def merged(parts: Sequence[Triangle]) -> Triangle:
        if len(parts) == 1:
            return parts[0]
        origin = parts[0].origin
        rows = upper(np.vstack([part.around(origin) for part in parts]))
        floor = np.sum([part.floor for part in parts], axis=0)
        return Triangle(rows, origin, floor, is_rough=any(part.is_rough for part in parts))


class Reduction:
    """Takes rows and gives their :class:`Triangle`.

    Householder reflections are accurate on any data; a Gram matrix is twice as fast, but squares
    the condition number. So rows go into a Gram matrix for as long as that stays well conditioned:
    its rounding errors are then small in every direction, whatever rows come later. If
    the solution can be refined from the rows, far worse conditioning will do.
    """

    def __init__(self, first: Rows, *, will_refine: bool = False) -> None:
        """Only the last call of :meth:`add` may bring fewer than :func:`least_rows`."""
        self.origin = origin_of(first)
        self.width, self.unknowns = 1 + len(self.origin), 1 + first.X.shape[1]
        self.gram: Matrix | None = None
        self.triangle: Matrix | None = None
        self.floor = np.zeros(self.unknowns - 1)
        least = LEAST_REFINABLE * self.width
        # A level with room to spare saves a check for each later call.
        self.levels = (100 * least, least) if will_refine else (LEAST_EIGENVALUE,)
        self.enough = max(1000, 2 * self.width) if will_refine else least_rows(self.width)

    def add(self, pieces: Sequence[Rows]) -> bool:
        """Take more rows, and say whether everything is still finite."""
        with np.errstate(all="ignore"):
            is_large = self.gram is not None or sum(len(each.X) for each in pieces) >= self.enough
            if self.triangle is None and is_large and self._add_to_gram(pieces):
                return True
            block = np.empty((0, 0))
            for x, rest in blocks(pieces, self.origin, least=0):
                if len(block) != len(x):
                    block = np.empty((len(x), self.width), order="F")
                block[:, 0], block[:, 1 : self.unknowns] = rest[0], x
                block[:, self.unknowns :] = rest[1:].T
                self._absorb(block)
        return bool(np.isfinite(self.triangle).all())  # type: ignore[arg-type]

    def _absorb(self, block: Matrix) -> None:
        if self.triangle is None:
            self.triangle = upper(block)
        elif len(self.triangle) < self.width:
            self.triangle = upper(np.vstack([self.triangle, block]))
        else:
            self.triangle = absorbed(self.triangle, block)

    def _gram_with(self, pieces: Sequence[Rows]) -> Matrix:
        """The lower triangle of the Gram matrix, but for the products of targets with targets."""
        split = self.unknowns
        squares = np.zeros((split - 1, split - 1), order="F")
        products = np.zeros((1 + self.width - split, split))
        for x, rest in blocks(pieces, self.origin):
            products[:, 0] += np.einsum("ij,j", rest, rest[0])
            if split <= NARROW:  # NumPy's BLAS is the faster here.
                squares += x.T @ x
                products[:, 1:] += [column @ x for column in rest] if len(rest) < 4 else rest @ x
            else:  # SciPy's adds in place. Calling both would make their threads compete.
                turned = x.strides[0] < x.strides[1]
                own = np.asfortranarray(x if turned else x.T)
                blas.dsyrk(1, own, 1, squares, turned, lower=True, overwrite_c=True)
                products[:, 1:] += (
                    [blas.dgemv(1, own, column, trans=turned) for column in rest]
                    if len(rest) < 4
                    else blas.dgemm(1, own, rest.T, trans_a=turned).T
                )
        gram = np.zeros((self.width, split)).T if self.gram is None else self.gram.copy("F")
        gram[1:, 1:split] += squares
        gram[:, 0] += products[0]
        gram[:, split:] += products[1:].T
        return gram

    def _add_to_gram(self, pieces: Sequence[Rows]) -> bool:
        gram = self._gram_with(pieces)
        squares = gram.diagonal()[1:]
        # Constant columns may stay, but not those whose squares have underflowed.
        faint = np.flatnonzero(squares < 1e-200)
        if not (np.isfinite(squares).all() and np.isfinite(gram[:, self.unknowns :]).all()) or (
            len(faint) and any(x[:, faint].any() for x, _ in blocks(pieces, self.origin))
        ):
            return False
        if (self.floor < self.levels[-1] * squares).any():  # More rows never lower the floor.
            level = next((each for each in self.levels if self._is_above(gram, each)), None)
            if level is None:
                return False
            self.floor = level * squares
        self.gram = gram
        return True

    def _is_above(self, gram: Matrix, level: float) -> bool:
        """Whether every eigenvalue of the centred features' scaled Gram matrix is."""
        live, margin = self._live(gram)
        margin[1:, 1:][np.diag_indices(len(live) - 1)] *= 1 - level
        return not lapack.dpotrf(margin, lower=True, clean=False, overwrite_a=True)[1]

    def _live(self, gram: Matrix) -> tuple[NDArray[np.intp], Matrix]:
        """The features that vary, after the column of ones, and a copy of their Gram matrix."""
        live = np.flatnonzero(gram.diagonal())
        is_all = len(live) == self.unknowns
        square = gram[: len(live), : len(live)] if is_all else gram[np.ix_(live, live)]
        return live, square.copy("F")

    def result(self) -> Triangle:
        none = np.zeros_like(self.floor)
        parts = [] if self.triangle is None else [Triangle(self.triangle, self.origin, none)]
        if self.gram is not None:
            live, square = self._live(self.gram)
            factor = lapack.dpotrf(square, lower=True, overwrite_a=True)[0].T
            rows = np.zeros((self.unknowns, self.width))
            rows[np.ix_(live, live) if len(live) < len(rows) else np.s_[:, : len(live)]] = factor
            products = self.gram[live, self.unknowns :]
            rows[live, self.unknowns :] = solve_triangular(
                factor, products, "T", check_finite=False
            )
            is_rough = LEAST_EIGENVALUE not in self.levels and not self._is_above(
                self.gram, LEAST_EIGENVALUE
            )
            parts.append(Triangle(rows, self.origin, self.floor, self.gram, is_rough))
        return Triangle.merged(parts)
