import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import StandardScaler

import toys
from tests.support import Foreign, one_batch, told
from toys.transforms import Standardize

RNG = np.random.default_rng(0)
X = RNG.normal([0, 5, -300], [1, 0.01, 20], (700, 3))
HOLED = np.where(RNG.random(X.shape) < 0.2, np.nan, X)
HOLED[:100, 1] = np.nan


@pytest.mark.parametrize(
    "make",
    [
        np.array,
        torch.tensor,
        pd.DataFrame,
        toys.columns,
        np.ndarray.tolist,
        np.ma.masked_invalid,
        Foreign,
        lambda X: toys.select(toys.columns(x=X, y=X), "x"),
        lambda X: toys.map(toys.columns(X), np.positive, column=0),
        lambda X: toys.stream([X[:50], X[50:]], iter),
        lambda X: toys.select(toys.stream([toys.columns(x=X, y=X)], lambda table: table), "x"),
    ],
)
def test_agrees_with_scikit_learn(make):
    ours, peer = Standardize(make(HOLED)), StandardScaler().fit(HOLED)
    assert_allclose(ours.mean, peer.mean_, rtol=1e-12)
    assert_allclose(ours.scale, peer.scale_, rtol=1e-11)
    assert_allclose(ours(HOLED), peer.transform(HOLED), atol=1e-10)
    assert_allclose(ours.inverse(ours(X)), X)


def test_each_row_is_read_once():
    rows = Foreign(X)
    Standardize(rows)
    assert rows.asked == list(range(700))


def test_an_offset_costs_no_digits():
    steps = np.arange(100_000) % 7
    found = Standardize(1.7e9 + steps / 1024)
    assert found.scale == pytest.approx(steps.std() / 1024, rel=1e-9)
    assert Standardize((1e4 + steps).astype("f4")).scale == pytest.approx(steps.std(), rel=1e-9)


@pytest.mark.parametrize("value", [0.0, 0.1, 1e17 / 3])
def test_a_constant_feature_is_only_centred(value):
    column = np.c_[np.full(70_000, value), np.arange(70_000)]
    standardize = Standardize(column)
    assert standardize.scale[0] == 1 and not standardize(column)[:, 0].any()


SERIES = [RNG.normal(3, 2, (n, 2)).astype("f4") for n in (3, 1, 5, 2)]
IMAGES = RNG.integers(0, 256, (4, 3, 5, 5), np.uint8)


@pytest.mark.parametrize(
    ("cells", "axis", "dtype"),
    [
        (X[:4], (), torch.float64),
        (X[:4, 0].astype("f4"), (), torch.float32),
        ([1, 2, 5, 9], (), torch.float64),
        ([1.5, None, 5.0, 9.0], (), torch.float64),
        (torch.tensor([[1, 2], [3, 5], [0, 1], [7, 7]]), (), torch.float32),
        (IMAGES, (1, 2), torch.float32),
        (torch.tensor(IMAGES), (-2, -1), torch.float32),
        (SERIES, 0, torch.float32),
        ([torch.tensor(each) for each in SERIES], 0, torch.float32),
        ([[1, 2], [3], [4, 5, 6], [7]], 0, torch.float64),
    ],
)
def test_a_block_gives_what_its_cells_give(cells, axis, dtype):
    ds = toys.columns(x=cells)
    standardize = pickle.loads(pickle.dumps(Standardize(ds, axis=axis)))
    assert standardize == Standardize(cells, axis=axis) != Standardize([0, 1])
    options = {"collate_fn": {"x": toys.collate.Pad()}} if axis == 0 else {}
    by_block, by_cell = (
        next(iter(toys.batches(toys.map(ds, fn, column="x"), 4, **options)))["x"]
        for fn in (standardize, lambda x: standardize(x))
    )
    assert_array_equal(by_block, by_cell, strict=True)
    assert by_block.dtype == dtype


def test_blocks_are_not_taken_apart(monkeypatch):
    for cells, axis in (X, ()), (SERIES, 0):
        standardize, calls = Standardize(cells, axis=axis), []
        on_cell = standardize.on_cell
        monkeypatch.setattr(
            standardize, "on_cell", lambda c, f=on_cell, n=calls: n.append(1) or f(c)
        )
        one_batch(toys.map(toys.columns(cells), standardize), collate_fn={0: toys.collate.Pad()})
        assert len(calls) == 1


def test_shared_axes():
    assert_allclose(Standardize(IMAGES, axis=(1, 2)).scale.ravel(), IMAGES.std((0, 2, 3)))
    steps = np.concatenate(SERIES).astype(float)
    assert_allclose(
        Standardize(SERIES, axis=0)(SERIES[2]), (SERIES[2] - steps.mean(0)) / steps.std(0), 1e-5
    )
    with pytest.raises(ValueError, match="axis=0"):
        Standardize(SERIES)


def test_on_a_stream():
    stream = toys.stream(
        [toys.columns(x=X[:90], y=X[:90]), toys.columns(x=X[90:], y=X[90:])], lambda t: t
    )
    mapped = toys.map(stream, Standardize(toys.select(stream, "x")), column="x")
    assert_allclose([row["x"] for row in mapped], StandardScaler().fit_transform(X), atol=1e-10)


def test_other_cells_than_those_of_the_fit_are_refused():
    frame = pd.DataFrame(X, columns=[*"abc"])
    standardize = Standardize(frame)
    with pytest.raises(ValueError, match="in that order"):
        standardize(frame[[*"cba"]])
    assert_array_equal(standardize(frame), standardize(X))
    for cells in X[:, :1], X[:3, 0]:
        with pytest.raises(ValueError, match=r"fitted on cells of shape \(3,\)") as caught:
            one_batch(toys.map(toys.columns(cells), standardize))
        assert "row 0" in told(caught.value)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([], "no values"),
        ([[1, np.nan], [2, np.nan]], r"no values at \[1\]"),
        ([1, np.inf], "infinity"),
        (["1", "2"], "real numbers"),
        (np.arange(2).astype("M8[D]"), "real numbers"),
        (toys.columns(X, X), "toys.select"),
    ],
)
def test_bad_columns(column, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Standardize(column)
