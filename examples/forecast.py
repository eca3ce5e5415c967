"""Forecast a week of sales for many made-up shops with one model, tested by walking forward."""

import numpy as np
import pandas as pd

import toys
from toys.model_selection import folds


def made_up_sales(shops=50, days=400):
    """Each shop has its own level and its own weekly pattern. The rows are sorted by day."""
    rng = np.random.default_rng(0)
    weeks = rng.uniform(50, 150, shops) + rng.normal(0, 10, (7, shops))
    sold = weeks[np.arange(days) % 7] + rng.normal(0, 5, (days, shops))
    dates = pd.date_range("2025-01-01", periods=days).repeat(shops)
    return pd.DataFrame({"shop": np.tile(range(shops), days), "day": dates, "sold": sold.ravel()})


def main():
    """The error of each fold, as a share of that of repeating the last week."""
    windows = toys.windows(made_up_sales(), 28, ahead=7, groups="shop")
    shares = []
    for train, test in folds(windows, 3, by="day"):
        model = toys.supervised.LeastSquares()(toys.select(train, "sold", "future"))
        past, future = toys.arrays(toys.select(test, "sold", "future"))
        error, naive = (
            np.abs(guess - future).mean() for guess in (model.predict(past), past[:, -7:])
        )
        print(f"{len(train):6} windows: off by {error:.2f}, where the last week is by {naive:.2f}")
        shares.append(error / naive)
    return shares


if __name__ == "__main__":
    main()
