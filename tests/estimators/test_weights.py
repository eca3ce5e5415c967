"""A weight of 2 is a repeated row, everywhere."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
import sklearn
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics, model_selection
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.utils import estimator_checks
from torch import nn

import toys
from tests.estimators.test_base import Constant, Quantile
from tests.supervised.test_gradient_descent import HAS_NINE, SEQUENCES, Bag, weights
from toys.model_selection import GridSearchCV, cross_validate
from toys.supervised import GradientDescentClassifier as Classifier
from toys.supervised import GradientDescentRegressor as Regressor
from toys.supervised import LeastSquares

RNG = np.random.default_rng(0)
X, COUNTS, W = RNG.normal(size=(60, 3)), RNG.integers(0, 4, 60), RNG.random(60)
Y = X @ [1, 2, 3] + RNG.normal(size=60)
LABELS = np.array(["low", "middle", "high"])[np.digitize(Y, [0, 4])]
ROWS = np.repeat(np.arange(60), COUNTS)
CV = model_selection.KFold(3)
WHOLE = {"batch_size": 1000, "max_epochs": 5, "lr": 0.05, "random_state": 0}


@pytest.fixture
def float64():
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize(
    ("estimator", "y"),
    [
        (LeastSquares(), Y),
        (LeastSquares(False, 5, batch_size=7), np.c_[Y, -Y]),
        (Regressor(**WHOLE), np.c_[Y, -Y]),
        (Regressor(partial(nn.Linear, 3, 1), loss=nn.HuberLoss(), **WHOLE), Y),
        (Regressor(loss=lambda out, y: (out - y).abs(), **WHOLE), Y),
        (Classifier(**WHOLE), LABELS),
        (Classifier(class_weight="balanced", **WHOLE), LABELS),
        (Classifier(partial(nn.Linear, 3, 1), class_weight={True: 3}, **WHOLE), Y > 0),
        (toys.from_sklearn(make_pipeline(StandardScaler(), PolynomialFeatures(), Ridge())), Y),
        (toys.from_sklearn(GaussianNB(var_smoothing=0), batch_size=30), Y > 0),
        (toys.from_sklearn(KNeighborsRegressor()), Y),
        (toys.from_sklearn(make_pipeline(StandardScaler(), KNeighborsRegressor())), Y),
        (Quantile(), Y),
    ],
)
def test_a_weight_counts_as_repeated_rows(estimator, y, float64):
    ds = toys.columns(X, y)
    model, expected = estimator(ds, sample_weight=COUNTS), estimator(ds[ROWS])
    method = "predict_proba" if model.offers("predict_proba") else "predict"
    assert_allclose(getattr(model, method)(X), getattr(expected, method)(X), atol=1e-9)
    assert model.score(ds, sample_weight=COUNTS) == pytest.approx(model.score(ds[ROWS]))
    if hasattr(model, "history_"):
        assert_allclose(model.history_["loss"], expected.history_["loss"])


@pytest.mark.parametrize("kind", [Classifier, Regressor])
@pytest.mark.parametrize("data", ["dense", "sparse"])
def test_scikit_learns_checks_of_equivalence(kind, data, float64):
    check = getattr(estimator_checks, f"check_sample_weight_equivalence_on_{data}_data")
    check(kind.__name__, kind(max_epochs=10, lr=0.01))


@pytest.mark.parametrize("batch_size", [1, 7])
def test_weights_follow_their_rows_into_batches_of_any_size(batch_size):
    y = np.arange(60) % 2.0
    fit = Regressor(
        nn.Linear(1, 1), optimizer=torch.optim.SGD, lr=0.003 * batch_size, random_state=0
    )
    model = fit(np.zeros(60), y, sample_weight=1000 + 8000 * y, batch_size=batch_size)
    assert model.predict([0.0]) == pytest.approx(0.9, abs=0.02)


def test_weights_go_with_padding_buckets_and_balance():
    ds = toys.hint(toys.columns(SEQUENCES, HAS_NINE), collate_fn={-2: toys.collate.Pad()})
    fit = Classifier(Bag, lr=0.2, max_epochs=9, bucket=-2, random_state=0)
    assert fit(ds, sample_weight=np.ones(200)).score(ds) > 0.9
    assert fit(ds, sample_weight=HAS_NINE).predict(toys.select(ds, 0)).all()
    balanced = partial(fit, ds, bucket=None, balance=-1)
    assert_allclose(
        weights(balanced(sample_weight=np.full(200, 3))), weights(balanced()), atol=1e-4
    )


def test_validation_is_weighted():
    fit = Regressor(nn.Linear(3, 1).double(), lr=0, max_epochs=1)
    ds = toys.columns(w=W, x=X, y=Y)
    model = fit(ds[:40], sample_weight="w", validation=ds[40:])
    errors = (model.predict(X) - Y) ** 2
    assert model.history_["validation_loss"] == pytest.approx(
        [np.average(errors[40:], None, W[40:])]
    )
    model = fit(ds[:40], sample_weight="w", validation=toys.select(ds, "y", "x")[40:])
    assert model.history_["validation_loss"] == pytest.approx([errors[40:].mean()])
    # Only if each row has its own weight does every part leave out the huge errors.
    spoilt = np.where(COUNTS, model.predict(X) + 1, 1e6)
    history = fit(X, spoilt, sample_weight=COUNTS, validation=0.3).history_
    assert history["loss"] + history["validation_loss"] == pytest.approx([1, 1])


@pytest.mark.parametrize("class_weight", ["balanced", {"low": 0.5, "high": 4}])
def test_class_weights_agree_with_scikit_learn(class_weight, float64):
    noisy = np.where(np.arange(60) % 3, LABELS, LABELS[::-1])
    peer = LogisticRegression(alpha=0, class_weight=class_weight, tol=1e-10).fit(X, noisy, W)
    fit = Classifier(partial(nn.Linear, 3, 3), class_weight=class_weight, **WHOLE)
    model = clone(fit).fit(X, noisy, W, max_epochs=400)
    assert_allclose(model.predict_proba(X), peer.predict_proba(X), atol=1e-4)


def test_class_weights_of_mixed_labels():
    def soften(batch):
        return batch[0], nn.functional.one_hot(batch[1], 2).float()

    fit = partial(
        Classifier(nn.Linear(3, 2), class_weight={1: 5}, **WHOLE), toys.columns(X, 1 * (Y > 0))
    )
    assert_allclose(weights(fit(transform=soften)), weights(fit()), atol=1e-6)


@pytest.mark.parametrize(
    "kind",
    [np.array, list, torch.tensor, pd.Series, toys.columns, np.vstack, lambda w: toys.columns(w=w)],
)
def test_any_form_of_one_value_a_row(kind):
    model = LeastSquares(alpha=1)(X, Y, sample_weight=kind(W))
    assert_allclose(model.coef_, Ridge().fit(X, Y, W).coef_)


@pytest.mark.parametrize("scoring", ["f1_macro", "neg_log_loss", "roc_auc_ovr"])
def test_weighted_scores_agree_with_scikit_learn(scoring):
    peer = LogisticRegression().fit(X, LABELS)
    model = toys.from_sklearn(LogisticRegression())(X, LABELS)
    expected = metrics.get_scorer(scoring)(peer, X, LABELS, sample_weight=W)
    found = model.score(X, LABELS, scoring=scoring, sample_weight=W, batch_size=7)
    assert found == pytest.approx(expected)


def test_an_estimator_without_a_target():
    peer = KMeans(3, random_state=0).fit(X, sample_weight=W)
    model = toys.from_sklearn(KMeans(3, random_state=0))(np.c_[X, W], sample_weight=3)
    assert_array_equal(model.predict(np.c_[X, W]), peer.labels_)
    assert model.score(X, sample_weight=W) == pytest.approx(peer.score(X, sample_weight=W))


@pytest.mark.parametrize("estimator", [LeastSquares(alpha=1), Ridge()])
def test_folds_weigh_their_fits_and_their_scores(estimator):
    grid, frame = {"alpha": [0.1, 10]}, pd.DataFrame(X).add_prefix("x").assign(y=Y, w=W)
    peer = model_selection.GridSearchCV(Ridge(), grid, cv=CV, return_train_score=True)
    peer.fit(X, Y, sample_weight=W)
    search = GridSearchCV(estimator, grid, CV, return_train_score=True)
    for model in search(X, Y, sample_weight=W), search(frame, sample_weight="w"):
        for name in "mean_test_score", "split1_train_score":
            assert_allclose(model.cv_results_[name], peer.cv_results_[name])
        assert_allclose(model.predict(X), peer.predict(X))
    found = cross_validate(clone(estimator).set_params(alpha=10), frame, cv=CV, sample_weight="w")
    assert_allclose(
        found["test_score"], [peer.cv_results_[f"split{k}_test_score"][1] for k in range(3)]
    )


def test_weights_do_not_hide_copies_from_the_folds():
    twice = toys.repeat(toys.columns(X, RNG.normal(size=60)), 2)
    found = cross_validate(KNeighborsRegressor(1), twice, sample_weight=np.ones(120))
    assert found["test_score"].max() < 0.5


def test_your_own_estimator_may_take_the_weights():
    class Mean(toys.BaseEstimator):
        def learn(self, ds, sample_weight=None):
            return Constant(np.average(toys.arrays(ds)[-1], weights=sample_weight))

        def learn_many(self, ds, settings):
            return [self.learn(ds)] * len(settings)

    assert pickle.loads(pickle.dumps(Mean()(X, Y, sample_weight=W))).value_ == np.average(
        Y, None, W
    )
    train, test = np.arange(40), np.arange(40, 60)
    found = cross_validate(Mean(), X, Y, cv=[(train, test)], sample_weight=W)["test_score"]
    guess = np.full(20, np.average(Y[train], None, W[train]))
    assert found == pytest.approx([metrics.r2_score(Y[test], guess, sample_weight=W[test])])


def test_bagging_an_estimator_that_takes_no_weights():
    bag = BaggingRegressor(toys.from_sklearn(KNeighborsRegressor()), random_state=0).fit(X, Y)
    assert bag.score(X, Y) > 0.7


def test_a_column_transformer_is_passed_over():
    pipeline = make_pipeline(make_column_transformer(("passthrough", [0, 2])), Ridge())
    model = toys.from_sklearn(pipeline)(X, Y, sample_weight=W)
    assert_allclose(model.predict(X), pipeline.fit(X, Y, ridge__sample_weight=W).predict(X))


@pytest.mark.parametrize("last", [LeastSquares(alpha=1), toys.from_sklearn(Ridge())])
def test_with_metadata_routing(last):
    def scores(last, **options):
        scaler = StandardScaler()
        if options:
            scaler.set_fit_request(sample_weight=True)
            last = (
                clone(last)
                .set_fit_request(sample_weight=True)
                .set_score_request(sample_weight=True)
            )
        return model_selection.cross_val_score(make_pipeline(scaler, last), X, Y, cv=CV, **options)

    with sklearn.config_context(enable_metadata_routing=True):
        for options in {}, {"params": {"sample_weight": W}}:
            assert_allclose(scores(last, **options), scores(Ridge(), **options), equal_nan=False)
        pipeline = make_pipeline(Ridge().set_fit_request(sample_weight=True))
        assert_allclose(
            toys.from_sklearn(pipeline)(X, Y, sample_weight=W).predict(X),
            Ridge().fit(X, Y, W).predict(X),
        )


@pytest.mark.parametrize("bad", [-1, np.nan, np.inf, None, "2"])
@pytest.mark.parametrize("estimator", [LeastSquares(), Regressor(nn.Linear(1, 1))])
def test_a_bad_weight_names_its_row(estimator, bad):
    rows = [{"x": 1.0, "y": 2.0, "w": bad if i == 700 else 1} for i in range(900)]
    for ds in rows, toys.stream([rows[:300], rows[300:]], iter):
        with pytest.raises(ValueError, match="row 700 has the weight"):
            estimator(ds, sample_weight="w")


@pytest.mark.parametrize("estimator", [LeastSquares(), Regressor(), toys.from_sklearn(Ridge())])
def test_a_stream_without_any_weight(estimator):
    with pytest.raises(ValueError, match="every sample_weight is zero"):
        estimator(toys.stream([[(1.0, 2.0, 0)] * 3], iter), sample_weight=2)
