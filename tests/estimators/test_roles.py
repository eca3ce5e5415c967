"""``target=``, and the columns that a model finds again in other rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import toys
from tests.estimators.test_base import Quantile
from tests.supervised.test_gradient_descent import HAS_NINE, SEQUENCES, Bag
from tests.support import Foreign
from toys.model_selection import GridSearchCV, cross_validate
from toys.supervised import GradientDescentClassifier, GradientDescentRegressor, LeastSquares

RNG = np.random.default_rng(0)
X, W = RNG.normal(size=(60, 3)), RNG.random(60) + 0.1
Y = X @ [1, 2, 3] + RNG.normal(size=60)
FRAME = pd.DataFrame({"a": X[:, 0], "y": Y, "b": X[:, 1], "w": W, "c": X[:, 2]})
MATRIX = FRAME.to_numpy()

ESTIMATORS = [
    LeastSquares(),
    toys.from_sklearn(Ridge()),
    GradientDescentRegressor(max_epochs=2, shuffle=False, random_state=0),
    GradientDescentRegressor(torch.nn.Linear(3, 1).double(), max_epochs=2, shuffle=False),
]
NAMED = {
    "frame": FRAME,
    "columns": toys.columns(dict(FRAME)),
    "records": Foreign(FRAME.to_dict("records")),
    "joined": toys.concat(FRAME[:9], FRAME[9:][list(FRAME)[::-1]]),
    "stream": toys.stream([FRAME[:25], FRAME[25:]], lambda table: table),
}
UNNAMED = {
    "matrix": MATRIX,
    "tensor": torch.tensor(MATRIX),
    "zip": toys.zip(MATRIX[:, :3], W, X[:, 2]),
    "tuples": Foreign(map(tuple, MATRIX)),
    "numbered frame": pd.DataFrame(MATRIX),
    "stream": toys.stream([MATRIX[:25], MATRIX[25:]], lambda rows: map(tuple, rows)),
}
WAYS = [pytest.param(ds, "y", "w", id=name) for name, ds in NAMED.items()]
WAYS += [pytest.param(ds, 1, -2, id=f"unnamed {name}") for name, ds in UNNAMED.items()]


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize(("ds", "target", "weight"), WAYS)
def test_the_target_and_the_weights_may_be_any_columns(estimator, ds, target, weight):
    expected = estimator(X, Y, sample_weight=W)
    model = pickle.loads(pickle.dumps(estimator(ds, target=target, sample_weight=weight)))
    for rows in ds, X:
        assert_allclose(model.predict(rows), expected.predict(X), atol=1e-5)
    assert model.score(ds) == pytest.approx(expected.score(X, Y), abs=1e-5)
    weighted = expected.score(X, Y, sample_weight=W)
    assert model.score(ds, sample_weight=weight) == pytest.approx(weighted, abs=1e-5)


def test_named_rows_may_hold_or_lack_either_column():
    model = LeastSquares()(FRAME, target="y", sample_weight="w")
    expected, score = model.predict(X), model.score(X, Y)
    for names in "cba", "ycba", "cwba", "wcbay":
        assert_allclose(model.predict(FRAME[[*names]]), expected)
        assert_allclose(model(FRAME[[*names]]), expected)
    for ds in FRAME[[*"ycba"]], toys.zip(FRAME[[*"wabc"]], Y), toys.columns(X, Y):
        assert model.score(ds, target=None if len(toys.names(ds)) > 2 else -1) == pytest.approx(
            score
        )
    with pytest.raises(ValueError, match="held the fit's weights"):
        model.score(FRAME[[*"abcw"]])
    assert model.score(FRAME.assign(z=-Y), target="z") == pytest.approx(model.score(X, -Y))
    by_feature = model.score(FRAME.assign(a=W), sample_weight="a")
    assert by_feature == pytest.approx(model.score(np.c_[W, X[:, 1:]], Y, sample_weight=W))


def test_the_last_column_but_for_the_weights_is_the_target():
    model = LeastSquares()(X, Y, W, sample_weight=-1)
    assert_allclose(model.coef_, LeastSquares()(X, Y, sample_weight=W).coef_)
    assert model.score(X, Y, W) == model.score(X, Y)
    assert_array_equal(model.predict(X, Y, W), model.predict(X))
    with pytest.raises(ValueError, match="pass target=-2"):
        LeastSquares()(X, np.c_[Y, -Y], W, sample_weight=-1)


def test_a_position_is_not_guessed_where_the_target_was_moved():
    model, ds = LeastSquares()(np.c_[Y, X], target=0), np.c_[Y, X]
    with pytest.raises(ValueError, match="Pass target="):
        model.score(X, Y)
    assert model.score(X, Y, target=-1) == pytest.approx(model.score(ds))
    with pytest.raises(ValueError, match="feature column"):
        model.predict(X, Y)
    named = LeastSquares()(FRAME[[*"yabc"]], target="y")
    with pytest.raises(ValueError, match="Pass target="):
        named.score(ds)
    assert named.score(ds, target=0) == pytest.approx(model.score(ds))


def test_a_matrix_is_not_taken_for_a_feature_and_a_target():
    ds = toys.columns(Y, X[:, :2])
    model, expected = LeastSquares()(ds, target=0), LeastSquares()(X[:, :2], Y).predict(X[:, :2])
    for datasets in [ds], [X[:, :2]], X.T[:2]:
        assert_allclose(model.predict(*datasets), expected)


@pytest.mark.parametrize(("ds", "target", "weight"), [(FRAME, "y", "w"), (MATRIX, 1, 3)])
def test_in_scikit_learns_way(ds, target, weight):
    peer = Ridge().fit(X, Y, W)
    fitted = LeastSquares(alpha=1).fit(ds, target=target, sample_weight=weight)
    for rows in ds, X:
        assert_allclose(fitted.predict(rows), peer.predict(X))
    assert fitted.score(ds) == fitted.score(X, Y) == pytest.approx(peer.score(X, Y))
    assert vars(clone(fitted)) == vars(LeastSquares(alpha=1))
    if ds is FRAME:
        assert fitted.feature_names_in_.tolist() == [*"abc"] and fitted.n_features_in_ == 3
        assert_allclose(fitted.predict(FRAME.to_dict("records")), peer.predict(X))
        beside = LeastSquares(alpha=1).fit(FRAME.drop(columns="y"), Y, "w")
        assert_allclose(beside.predict(FRAME.drop(columns="y")), peer.predict(X))


def test_a_sparse_matrix_stays_sparse():
    def checked(X):
        assert scipy.sparse.issparse(X)
        return X

    S = scipy.sparse.random_array((60, 300), density=0.1, format="csr", rng=0)
    estimator = toys.from_sklearn(make_pipeline(FunctionTransformer(checked), Ridge()))
    ds = toys.zip(Y, S, W)
    model = estimator(ds, target=0, sample_weight=-1)
    assert_allclose(model.predict(ds), Ridge().fit(S, Y, W).predict(S))


def test_settings_name_the_columns_as_they_were_given():
    ds, usual = toys.columns(HAS_NINE, SEQUENCES), toys.columns(SEQUENCES, HAS_NINE)

    def search(ds, text, **target):
        loader = {"collate_fn": {text: toys.collate.Pad()}, "bucket": text, "validation": ds}
        fit = GradientDescentClassifier(Bag, max_epochs=2, random_state=0, **loader)
        model = GridSearchCV(fit, {"lr": [0, 0.2]}, cv=2)(ds, **target)
        return model.best_score_, model.history_, model.score(ds)

    assert search(ds, 1, target=0) == search(usual, 0)

    groups, cv = np.arange(60) % 5, GroupKFold(3)
    expected = cross_val_score(Ridge(), np.c_[groups, X], Y, groups=groups, cv=cv)
    found = cross_validate(Ridge(), Y, groups, X, target=0, groups=1, cv=cv)
    assert_allclose(found["test_score"], expected)
    model = GridSearchCV(Ridge(), {}, cv, groups=1)(Y, groups, X, target=0)
    assert model.best_score_ == pytest.approx(expected.mean())
    assert model.predict(toys.zip(Y, groups, X)).shape == (60,)


def test_your_own_estimator_gets_the_target_last():
    model = Quantile()(FRAME, target="y")
    assert model.value_ == np.median(Y) and model.predict(FRAME).shape == (60, 1)

    class Delegating(toys.BaseEstimator):
        def learn(self, ds):
            return LeastSquares()(ds)

    model = Delegating()(np.c_[Y, X], target=0)
    assert model.score(np.c_[Y, X]) == pytest.approx(LeastSquares()(X, Y).score(X, Y))


def test_your_own_setting_named_target_remains_a_setting():
    class Aiming(Quantile):
        def __init__(self, target=0.5):
            self.target = target

        q = property(lambda self: self.target)

    assert Aiming()(X, Y, target=1).value_ == Aiming().fit(X, Y, target=1).value_ == Y.max()
