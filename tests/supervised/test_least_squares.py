import re
import tracemalloc
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression, Ridge

import toys
from tests.support import DATA, Foreign, generator_states, needs_data
from toys.supervised import LeastSquares
from toys.supervised.centring import Rows
from toys.supervised.solving import Solution
from toys.supervised.triangle import Reduction

NIST = "Filip Longley NoInt1 NoInt2 Norris Pontius".split() + [f"Wampler{k}" for k in range(1, 6)]


def problem(rows=60, features=4, *targets, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(1, 2, (rows, features))
    return X, X @ rng.normal(size=(features, *targets)) + rng.normal(3, 1, (rows, *targets))


def assert_same_fit(model, expected, rtol=1e-9):
    assert np.shape(model.coef_) == np.shape(expected.coef_)
    assert_allclose(model.coef_, expected.coef_, rtol=rtol, atol=1e-13)
    assert_allclose(model.intercept_, expected.intercept_, rtol=rtol, atol=1e-13)


def least_norm(X, y):
    return np.linalg.pinv(X - X.mean(0), 1e-10) @ (y - y.mean())


def nist(name):
    text = (DATA / "nist" / f"{name}.dat").read_text()
    first, last = map(int, re.search(r"Data +\(lines (\d+) to (\d+)", text).groups())
    table = np.loadtxt(text.splitlines()[first - 1 : last])
    certified = {int(k): float(b) for k, b in re.findall(r"^ +B(\d+) +(\S+) +\S+ *$", text, re.M)}
    X = table[:, 1:] if table.shape[1] > 2 else table[:, 1:] ** np.arange(1, max(certified) + 1)
    return X, table[:, 0], certified


@needs_data
@pytest.mark.parametrize("batch_size", [1, 4, None])
@pytest.mark.parametrize("name", NIST)
def test_nist_problems_get_five_and_a_half_digits(name, batch_size):
    X, y, certified = nist(name)
    model = LeastSquares(fit_intercept=0 in certified, batch_size=batch_size)(X, y)
    found = np.r_[model.intercept_, model.coef_][list(certified)]
    assert len(certified) == X.shape[1] + (0 in certified)
    assert_allclose(found, list(certified.values()), rtol=10**-5.5)


@needs_data
@pytest.mark.parametrize("name", ["Filip", "Longley", "Pontius", "Wampler2"])
def test_nist_problems_stay_accurate_over_many_blocks(name):
    X, y, certified = nist(name)
    model = LeastSquares(batch_size=700)(toys.repeat(toys.columns(X, y), 300))
    assert_allclose(np.r_[model.intercept_, model.coef_], list(certified.values()), rtol=10**-5.5)


@pytest.mark.parametrize("rows", [3, 60, 5000])
@pytest.mark.parametrize("alpha", [0, 0.5, 1e4])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("targets", [(), (2,)])
def test_agrees_with_scikit_learn(rows, alpha, fit_intercept, targets):
    X, y = problem(rows, 6, *targets)
    peer = Ridge(alpha) if alpha else LinearRegression()
    peer.set_params(fit_intercept=fit_intercept).fit(X, y)
    ours = LeastSquares(fit_intercept, alpha).fit(X, y)
    assert_same_fit(ours, peer)
    assert_same_fit(ours.model_, peer)
    assert_allclose(ours.predict(X), peer.predict(X), strict=True)


def test_one_target_in_a_matrix_keeps_its_axis():
    X, y = problem(60, 4, 1)
    assert_same_fit(LeastSquares().fit(X, y), LinearRegression().fit(X, y))


@pytest.mark.parametrize("batch_size", [1, 7, 1100, None])
def test_batch_size_and_order_change_nothing(batch_size):
    X, y = problem(2500)
    for rows in (np.argsort(X[:, 0]), np.random.default_rng(0).permutation(2500)):
        model = LeastSquares(batch_size=batch_size)(toys.columns(X, y)[rows])
        assert_same_fit(model, LinearRegression().fit(X, y), 1e-12)


def exact(X, y):
    """The solution for integer data, in rational arithmetic."""
    A = np.c_[np.ones(len(X), int), X, y].astype(object)
    G = (A.T @ A)[:-1] * Fraction(1)
    for j in range(len(G)):
        G[j] /= G[j, j]
        G -= np.outer(G[:, j] * (np.arange(len(G)) != j), G[j])
    return G[:, -1].astype(float)


@pytest.mark.parametrize(("shared", "by_gram"), [(0, True), (1, True), (5, False), (3000, False)])
def test_the_gram_matrix_is_only_used_where_it_loses_no_digit(shared, by_gram):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 1000, (4000, 5)) + shared * rng.integers(0, 1000, (4000, 1)) + 10**6
    y = X @ np.arange(1, 6) + rng.integers(0, 100, 4000)
    reduction = Reduction(rows := Rows(X, y[:, None]))
    reduction.add([rows])
    assert (reduction.triangle is None) == by_gram
    assert_allclose(LeastSquares()(X, y).coef_, exact(X, y)[1:], rtol=1e-14 * (1 + shared))


def test_rows_that_turn_ill_conditioned_halfway():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 1000, (6000, 3))
    X[3000:] += rng.integers(0, 10**8, (3000, 1))
    y = X @ [1, 2, 3] + rng.integers(0, 100, 6000)
    assert_allclose(LeastSquares(batch_size=1500)(X, y).coef_, exact(X, y)[1:], rtol=1e-9)


def test_every_kind_of_dataset_gives_the_same_fit():
    X, y = problem(300, 6)
    frame = pd.DataFrame(X, columns=list("abcdef"))
    ways = [
        (np.c_[X, y],),
        (np.asfortranarray(X), y[:, None]),
        (X[::-1], y[::-1]),
        (X[:, :2], X[:, 2:], y),
        (X[:, None], y),
        (torch.tensor(X), torch.tensor(y)),
        (X.tolist(), y.tolist()),
        (frame, pd.Series(y)),
        (frame.assign(y=y),),
        (scipy.sparse.csr_array(X), y),
        (toys.columns(X[:, :4].reshape(-1, 2, 2), X[:, 4], X[:, 5:], y),),
        (toys.concat(toys.zip(X[:9], y[:9]), toys.zip(X[9:], y[9:])),),
        (toys.map(toys.columns(X / 2, y), lambda x: 2 * x, column=0),),
        (Foreign(zip(X, y, strict=True)),),
        (Foreign(X), y),
        (toys.hint(Foreign(zip(X, y, strict=True)), num_workers=1),),
    ]
    for datasets in ways:
        model = LeastSquares()(*datasets)
        assert_same_fit(model, LinearRegression().fit(X, y))
        assert model.score(*datasets) == pytest.approx(LinearRegression().fit(X, y).score(X, y))


def test_the_guide_example():
    features = np.random.default_rng(0).random(size=(100, 1, 5))
    target = np.prod(features, axis=-1)
    estimator = LeastSquares()
    model = estimator(toys.zip(features, target))
    assert_same_fit(model, estimator(features, target), 0)
    assert_same_fit(model, LinearRegression().fit(features[:, 0], target[:, 0]))
    assert_allclose(model(features), model.predict(features))


def test_small_and_mixed_dtypes_are_widened_first():
    rng = np.random.default_rng(0)
    small, flag = rng.integers(0, 256, 2000).astype(np.uint8), rng.random(2000) < 0.5
    large, single = 2**40 + rng.integers(0, 100, 2000), rng.random(2000, np.float32)
    y = 2.0 * small + 3 * flag - (large - 2**40) + 4 * single.astype(float)
    assert_allclose(LeastSquares()(small, flag, large, single, y).coef_, [2, 3, -1, 4])


def test_reads_each_row_once_in_order_and_draws_nothing():
    rows = Foreign(zip(*problem(), strict=True), {"shuffle": True, "drop_last": True})
    before = generator_states()
    LeastSquares(batch_size=7)(rows)
    assert rows.asked == [0, *range(60)]  # Row 0 also tells the columns' names.
    assert generator_states() == before


@pytest.mark.parametrize("factor", [1, 10])
def test_a_feature_given_twice(factor):
    x = np.array([1, 2, 3])
    model = LeastSquares(fit_intercept=False)(x, factor * x, 2 * x)
    assert_allclose(model.coef_, np.array([2, 2 * factor]) / (1 + factor**2))


@pytest.mark.parametrize("rows", [50, 300_000])
def test_one_hot_constant_and_converted_features_get_the_least_norm(rows):
    rng = np.random.default_rng(0)
    celsius, kinds = rng.normal(20, 1, rows), np.sort(rng.integers(0, 4, rows))
    X = np.c_[np.eye(4)[kinds], celsius, 1.8 * celsius + 32, celsius + 1e5, np.full(rows, 0.1)]
    y = kinds + celsius + rng.normal(size=rows)
    *levels, slope = np.linalg.lstsq(X[:, :5], y)[0]
    expected = np.r_[levels - np.mean(levels), slope * np.array([1, 1.8, 1, 0]) / (2 + 1.8**2)]
    assert_allclose(LeastSquares()(X, y).coef_, expected, atol=1e-9)


@pytest.mark.parametrize("rows", [50, 3000])
@pytest.mark.parametrize("unit", [1e-170, 1e-12, 1e12, 1e170])
def test_units_decide_neither_rank_nor_collinear_weights(rows, unit):
    a, b, c = np.random.default_rng(0).normal(size=(3, rows))
    y = 2 * a + 3 * b + 4 * c
    assert_allclose(LeastSquares()(a, b * unit, c, y).coef_, [2, 3 / unit, 4])
    assert_allclose(LeastSquares()(a, a, b * unit, c, y).coef_, [1, 1, 3 / unit, 4])
    twice = LeastSquares()(a, b * unit, a, b * unit, c, y)
    assert_allclose(twice.coef_, [1, 1.5 / unit, 1, 1.5 / unit, 4])


def test_one_row_and_constant_features_give_the_mean():
    for X, y in [(np.array([[1.0, 2.0]]), [5.0]), (np.full((2000, 2), 0.1), [4.0, 6.0] * 1000)]:
        model = LeastSquares()(X, y)
        assert model.coef_.tolist() == [0, 0] and model.intercept_ == pytest.approx(5)


def peak_bytes(function, *arguments):
    tracemalloc.start()
    try:
        return function(*arguments), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_many_features_need_no_square_matrix():
    X, y = problem(20, 20_000)
    model, peak = peak_bytes(LeastSquares(), toys.columns(X, y))
    assert_allclose(model.coef_, least_norm(X, y), atol=1e-10)
    assert peak < 50e6


def test_memory_does_not_grow_with_the_rows():
    X, y = problem(1000, 50)
    model, peak = peak_bytes(LeastSquares(), toys.repeat(toys.zip(X, y), 500))
    assert_same_fit(model, LinearRegression().fit(X, y))
    assert peak < 60e6


@needs_data
def test_penguins():
    frame = pd.read_csv(DATA / "penguins" / "penguins.csv")
    sizes, mass = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm"], "body_mass_g"
    with pytest.raises(ValueError, match=r"row 3, column 0 \('bill_length_mm'\), holds NaN"):
        LeastSquares()(frame[[*sizes, mass]])
    frame = frame.dropna(subset=mass)
    for batch_size in (1, 2, 50, None):
        model = LeastSquares(batch_size=batch_size)(frame[[*sizes, mass]])
        assert_same_fit(model, LinearRegression().fit(frame[sizes], frame[mass]))

    def error(**options):
        data = frame[sizes], pd.get_dummies(frame["species"], **options), frame[mass]
        model = LeastSquares()(*data)
        assert abs(model.coef_).max() < 1e4
        return model.score(*data, scoring="neg_root_mean_squared_error")

    assert error() == pytest.approx(error(drop_first=True), rel=1e-12)


@pytest.mark.parametrize("batch_size", [None, 100])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_values_that_are_not_finite_are_located(batch_size, value, word):
    X, y = problem(3000)
    fit = LeastSquares(batch_size=batch_size)
    bad_X, bad_y = X.copy(), y.copy()
    bad_X[2345, 2] = bad_y[1099] = value
    with pytest.raises(ValueError, match=f"row 2345, column 2, holds {word}"):
        fit(bad_X, y)
    with pytest.raises(ValueError, match=rf"row 2345, column 0 \('x'\), holds at \[2\] {word}"):
        fit(toys.columns(x=bad_X, y=y))
    with pytest.raises(ValueError, match=f"row 1099, column 4, the target, holds {word}"):
        fit(X, bad_y)
    with pytest.raises(ValueError, match=f"row 2345, column 2, holds {word}"):
        fit(X, y).predict(bad_X)


@pytest.mark.parametrize(
    ("datasets", "message"),
    [
        (([1, 2], ["1", "2"], [3, 4]), "row 0, column 1, holds the string '1'"),
        (([1, "two"], [3, 4]), "row 1, column 0, holds the string 'two'"),
        (([1, 2], np.array(["a", "b"])), "row 0, column 1, the target, holds the string"),
        ((np.arange(2).astype("M8[ns]"), [3, 4]), "row 0, column 0, holds the time"),
        (([1, None], [3, 4]), "row 1, column 0, holds NaN"),
        ((toys.columns([[1], [2, 3]], [3, 4]),), r"row 1, column 0, has shape \(2,\) but row 0"),
        ((np.empty((0, 3)), []), "empty dataset"),
        (([],), "empty dataset"),
        (([1, 2],), "features and a target"),
        (([1, 2], [1, 2, 3]), "equal lengths"),
    ],
)
def test_bad_data(datasets, message):
    with pytest.raises(ValueError, match=message):
        LeastSquares()(*datasets)


def test_a_mask_is_not_dropped():
    X = np.ma.masked_equal([[1.0, 2.0], [3.0, -999.0], [4.0, 7.0]], -999)
    with pytest.raises(ValueError, match=r"row 1, column 0, holds at \[1\] NaN"):
        LeastSquares().fit(X, [1, 2, 3])


def test_a_hinted_collator_is_obeyed():
    ds = toys.columns([[1, 2], [3], [4, 1], [2]], [5, 3, 6, 2])
    model = LeastSquares()(toys.hint(ds, collate_fn={0: toys.collate.Pad()}))
    assert_allclose(model.coef_, [1, 2])
    assert model.score(ds) == pytest.approx(1)


def test_a_shape_that_changes_between_batches():
    with pytest.raises(ValueError, match=r"from row 1 have the shapes \[\(3,\)\], but \[\(2,\)\]"):
        LeastSquares(batch_size=1)(toys.columns([[1, 2], [2, 3, 4]], [3, 4]))


@pytest.mark.parametrize(
    "setting", [{"alpha": -1}, {"alpha": np.nan}, {"batch_size": 0}, {"fit_intercept": "no"}]
)
def test_bad_settings(setting):
    with pytest.raises(ValueError, match=f"{next(iter(setting))} must be"):
        LeastSquares(**setting)(*problem())


def test_float32_shares_that_add_up_to_one_are_collinear():
    shares = np.random.default_rng(0).dirichlet([1, 1, 1], 300)
    y = shares @ [1, 2, 3] + problem(300)[1]
    assert_allclose(LeastSquares()(shares.astype("f4"), y).coef_, least_norm(shares, y), 1e-4)


def test_series_are_matched_by_name_in_a_call():
    X, y = problem(20, 3)
    frame = pd.DataFrame(X, columns=list("abc"))
    model = LeastSquares()(frame, y)
    assert_allclose(model(frame.c, frame.a, frame.b), model.predict(frame))


def correlated_integers(shared, features=5, rows=4000):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 1000, (rows, features)) + shared * rng.integers(0, 1000, (rows, 1)) + 10**6
    return X, X @ np.arange(1, features + 1) + rng.integers(0, 100, rows)


@pytest.mark.parametrize("shared", [5, 100, 2000])
def test_a_refined_gram_matrix_is_as_accurate_as_reflections(shared, monkeypatch):
    X, y = correlated_integers(shared)
    counts = np.arange(len(X)) % 3
    rows = np.repeat(np.arange(len(X)), counts)
    expected = exact(X[rows], y[rows])[1:]

    def error():
        return abs(LeastSquares()(X, y, sample_weight=counts).coef_ / expected - 1).max()

    assert error() < 1e-15 * shared
    monkeypatch.setattr(Solution, "refined", lambda self, slopes: self)
    assert error() > 1e-15 * shared


@pytest.mark.parametrize("features", [6, 300])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(("offset", "targets"), [(0, 1), (50, 4)])
def test_every_refined_solution_is_that_of_one_pass(features, order, offset, targets):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4500, features)) + 50 * rng.normal(size=(4500, 1)) + offset
    X = np.asarray(X, order=order)
    if offset:
        X[:, 2] = 3
    ds = toys.columns(
        X, X @ rng.normal(size=(features, targets)) + rng.normal(size=(4500, targets))
    )
    settings = [{"alpha": a, "fit_intercept": i} for a in (0, 30) for i in (True, False)]
    found = LeastSquares(batch_size=4400).learn_many(ds, settings)
    expected = LeastSquares().learn_many(toys.map(ds, np.positive, column=1), settings)
    for model, other in zip(found, expected, strict=True):
        assert_allclose(model.coef_, other.coef_, atol=5e-12)
        assert_allclose(model.intercept_, other.intercept_, atol=1e-9)


def test_correlated_rows_that_code_makes_are_still_read_once():
    rows = Foreign(zip(*correlated_integers(100), strict=True))
    LeastSquares()(rows)
    assert rows.asked == [0, *range(4000)]


@pytest.mark.parametrize("rows", [50, 5000])
@pytest.mark.parametrize("unit", [1e-100, 1, 1e100])
def test_the_unit_of_the_weights_changes_nothing(rows, unit):
    X, y = problem(rows)
    weights = np.random.default_rng(0).random(rows) * (np.arange(rows) > rows // 3)
    model = LeastSquares(batch_size=rows // 5)(X, y, sample_weight=weights * unit)
    assert_same_fit(model, LinearRegression().fit(X, y, weights))
