"""Past a limit, nothing is read or listed before the refusal."""

import tracemalloc

import pytest
from sklearn.linear_model import Ridge

import toys
from toys.model_selection import folds
from toys.supervised import GradientDescentClassifier, LeastSquares

CALLS = {
    "filter": lambda ds: ds.filter(bool),
    "sort": lambda ds: ds.sort("x"),
    "flat_map": lambda ds: ds.flat_map(list),
    "pack": lambda ds: ds.pack(4),
    "to_frame": lambda ds: ds.to_frame(),
    "column": lambda ds: ds["x"] > 1,
    "cache": lambda ds: ds.cache(),
    "by": lambda ds: ds.split(0.5, by="x"),
    "groups": lambda ds: ds.split(0.5, groups="x"),
    "windows": lambda ds: ds.windows(3, groups="x"),
    "weights": lambda ds: ds.batches(4, weights="x"),
    "balance": lambda ds: ds.batches(4, balance="x"),
    "bucket": lambda ds: ds.batches(4, bucket="x"),
    "ClassSampler": lambda ds: toys.samplers.ClassSampler(ds["x"], 2),
    "folds": lambda ds: list(folds(ds, 3)),
    "leak": lambda ds: toys.testing.assert_no_leak(ds[:9], ds[9:]),
    "from_sklearn": lambda ds: toys.from_sklearn(Ridge())(ds),
    "sample_weight": lambda ds: LeastSquares()(ds.assign(w=1), target="y", sample_weight="w"),
    "classifier": lambda ds: GradientDescentClassifier()(ds),
    "repeat": lambda ds: ds.repeat(10**8),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_too_many_rows_are_refused_in_little_memory(call):
    ds = toys.columns(x=range(10**12), y=range(10**12))
    tracemalloc.start()
    try:
        with pytest.raises(OverflowError, match="at most"):
            call(ds)
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()
