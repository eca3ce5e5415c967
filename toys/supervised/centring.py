"""The rows of a least-squares problem: in blocks that fit the cache, centred and weighted."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float64]

NARROW = 256
"""With fewer features than this, moving the rows costs about as much as multiplying them."""


class Rows(NamedTuple):
    X: NDArray[Any]
    Y: NDArray[Any]
    weights: Matrix | None = None


def least_rows(width: int) -> int:
    """The rows of a block: few enough for the cache, enough for noise to be well conditioned."""
    return max(1000, 6 * width)  # With 1024, a block's columns would share cache sets.


def origin_of(rows: Rows) -> Matrix:
    """A point among the features and the targets, without which an offset would cost digits."""
    step, features = len(rows.X) // 64 + 1, rows.X.shape[1]
    sample = np.sort(np.concatenate([rows.X[::step], rows.Y[::step]], axis=1, dtype=float), axis=0)
    # A value from the data, unlike a mean, leaves exact zeros of a constant column.
    origin: Matrix = sample[len(sample) // 2]
    low, high = sample[[len(sample) // 8, -1 - len(sample) // 8], :features]
    if ((low <= 0) & (high >= 0)).all():  # Zero is such a point, and saves a copy of the rows.
        origin[:features] = 0
    return origin


def blocks(
    pieces: Iterable[Rows], origin: Matrix, *, least: int = 4000
) -> Iterator[tuple[Matrix, Matrix]]:
    """Each block's ``X - origin`` and ``[1, Y - origin].T``, times the roots of the weights.

    A block may be the caller's own data, and is only good until the next. It has ``least``
    rows, if its piece does.
    """
    own = centre = np.empty((0, 0))
    step = max(least, least_rows(1 + len(origin)))
    for X, Y, weights in pieces:
        split = X.shape[1]
        others = np.ones((1 + Y.shape[1], len(Y)))
        np.subtract(Y.T, origin[split:, None], out=others[1:])
        if weights is not None:
            others *= np.sqrt(weights)
        is_ready = (
            X.dtype == float and X.flags.forc and weights is None and not origin[:split].any()
        )
        for start in range(0, len(X), step):
            x, rest = X[start : start + step], others[:, start : start + step]
            if not is_ready:
                if own.shape != x.shape:
                    own, centre = np.empty_like(x, float), origin[:split]
                    # Short rows broadcast slowly.
                    if split < NARROW and own.flags.c_contiguous and len(X) > step:
                        centre = np.tile(centre, (len(x), 1))
                x = np.subtract(x, centre, out=own)
                if weights is not None:
                    x *= rest[0, :, None]
            yield x, rest
