"""Means and variances that are found a part at a time."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Moments(NamedTuple):
    """Of each feature. ``a | b`` are those of both parts together."""

    count: Any
    """How many values there are, or what they weigh."""
    mean: Any
    variance: Any

    @classmethod
    def of(cls, rows: NDArray[Any], weights: Any = None, axes: tuple[int, ...] = ()) -> Moments:
        """Over the rows, and over these other axes too, leaving out NaN."""
        values, missing = rows.astype(np.float64), np.isnan(rows)
        values[missing] = 0
        shares: Any = ~missing if weights is None else (~missing.T * weights).T
        count = shares.sum((0, *axes), dtype=float, keepdims=True)

        def average(each: Any) -> Any:
            return (each * shares).sum((0, *axes), keepdims=True) / np.where(count, count, 1)

        # Squares of the raw values would cancel, and a first mean has the rounding of a long sum.
        mean = average(values)
        mean += average(values - mean)
        return cls(count[0], mean[0], average(np.square(values - mean))[0])

    def __or__(self, other: Moments) -> Moments:
        count, shift = self.count + other.count, other.mean - self.mean
        share = other.count / np.where(count, count, 1)
        variance = (1 - share) * (self.variance + share * shift**2) + share * other.variance
        return Moments(count, self.mean + share * shift, variance)

    @property
    def scale(self) -> Any:
        """The standard deviation, or 1 where the values only differ by rounding."""
        deviation = np.sqrt(self.variance)
        return np.where(deviation > 4 * np.finfo(float).eps * abs(self.mean), deviation, 1)
