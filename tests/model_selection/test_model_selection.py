import pickle
import runpy
import tracemalloc
from pathlib import Path

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics, model_selection
from sklearn.cluster import KMeans
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold, TimeSeriesSplit

import toys
from tests.support import Foreign, told
from toys.model_selection import GridSearchCV, cross_validate, folds
from toys.supervised import GradientDescentClassifier, LeastSquares

RNG = np.random.default_rng(0)
X = RNG.normal(size=(100, 20))
Y = X[:, 0] + RNG.normal(size=100)
LABELS = np.where(Y > np.quantile(Y, 0.8), "rare", "common")
GROUPS = np.arange(100) // 4
SHUFFLED = KFold(5, shuffle=True, random_state=0)
GRID = {"alpha": [0.1, 30, 1e4], "fit_intercept": [True, False]}


def rows_tested(pairs):
    return [[row[0] for row in test] for _, test in pairs]


def test_folds_test_each_row_once_and_read_none():
    source = Foreign([(i,) for i in range(23)])
    pairs = list(folds(source, 4))
    assert source.asked == []
    for train, test in pairs:
        assert sorted([*train, *test]) == source.rows and len(test) in (5, 6)
    assert sorted(np.concatenate(rows_tested(pairs))) == list(range(23))
    assert (
        rows_tested(pairs) == rows_tested(folds(source, 4)) != rows_tested(folds(source, 4, seed=1))
    )


def test_folds_by_class_and_group():
    ds = toys.columns(label=LABELS, group=GROUPS)
    for _, test in folds(ds, stratify="label"):
        assert (toys.arrays(test)[0] == "rare").sum() == 4
    for options in ({"groups": "group"}, {"groups": GROUPS, "stratify": 0}):
        for train, test in folds(ds, **options):
            assert len(test) and not set(toys.arrays(train)[1]) & set(toys.arrays(test)[1])


def test_folds_keep_copies_together():
    twice = toys.repeat(toys.columns(np.arange(100), Y), 2)
    for train, test in folds(twice):
        assert len(test) and not set(toys.arrays(train)[0]) & set(toys.arrays(test)[0])
    assert len(list(folds(twice, groups=np.tile(np.arange(100), 2)))) == 5


@pytest.mark.parametrize(("k", "message"), [(1, "at least 2"), (4, "greater than the number")])
def test_impossible_folds(k, message):
    with pytest.raises(ValueError, match=message):
        list(folds([1, 2, 3], k))


@pytest.mark.parametrize(
    ("cv", "theirs", "groups"),
    [
        (5, SHUFFLED, None),
        (TimeSeriesSplit(3), TimeSeriesSplit(3), None),
        (GroupKFold(3), GroupKFold(3), GROUPS),
        (3, GroupKFold(3, shuffle=True, random_state=0), GROUPS),
        (list(KFold(2).split(X)), KFold(2), None),
    ],
)
def test_cross_validate_agrees_with_scikit_learn(cv, theirs, groups):
    for scoring in (None, ["r2", "neg_mean_absolute_error"]):
        ours = cross_validate(LeastSquares(alpha=1), X, Y, cv=cv, scoring=scoring, groups=groups)
        peer = model_selection.cross_validate(
            Ridge(), X, Y, cv=theirs, scoring=scoring, groups=groups
        )
        assert list(ours) == list(peer)
        for name in list(ours)[2:]:
            assert_allclose(ours[name], peer[name])


def test_classifiers_are_stratified():
    assert cross_validate(DummyClassifier(), X, LABELS)["test_score"].tolist() == [0.8] * 5
    cv, scoring = StratifiedKFold(3), "roc_auc"
    ours = cross_validate(LogisticRegression(), X, LABELS, cv=cv, scoring=scoring)
    peer = model_selection.cross_val_score(LogisticRegression(), X, LABELS, cv=cv, scoring=scoring)
    assert_allclose(ours["test_score"], peer)


@pytest.mark.parametrize("estimator", [LeastSquares(), toys.from_sklearn(Ridge()), Ridge()])
def test_search_agrees_with_scikit_learn(estimator):
    peer = model_selection.GridSearchCV(Ridge(), GRID, cv=SHUFFLED).fit(X, Y)
    search = GridSearchCV(estimator, GRID)
    model = pickle.loads(pickle.dumps(search(X, Y)))
    assert model.best_params_ == peer.best_params_ and model.best_index_ == peer.best_index_
    assert model.best_score_ == pytest.approx(peer.best_score_)
    assert model.cv_results_.keys() == peer.cv_results_.keys()
    for name, values in peer.cv_results_.items():
        if not name.endswith("time"):
            (assert_allclose if "score" in name else assert_array_equal)(
                model.cv_results_[name], values
            )
    assert_allclose(model.predict(X), peer.predict(X))
    assert search.fit(X, Y).best_params_ == peer.best_params_
    assert_allclose(search.best_estimator_.coef_, peer.best_estimator_.coef_)


def test_least_squares_reads_each_fold_once_for_all_settings():
    reads = []
    features = toys.map(toys.columns(X), lambda x: reads.append(1) or x, column=0)
    GridSearchCV(LeastSquares(), GRID, cv=2)(features, Y)
    fitting, scoring, refitting = 100, 6 * 100, 100
    assert len(reads) == fitting + scoring + refitting


def test_any_estimator_can_share_work_between_settings():
    calls = []

    class Sharing(toys.BaseEstimator):
        def __init__(self, alpha=0):
            self.alpha = alpha

        def learn(self, ds):
            return LeastSquares(alpha=self.alpha)(ds)

        def learn_many(self, ds, settings):
            calls.append(list(settings))
            return LeastSquares().learn_many(ds, settings)

    model = GridSearchCV(Sharing(), {"alpha": [1e4, 30]}, cv=3)(X, Y)
    assert calls == [[{"alpha": 1e4}, {"alpha": 30}]] * 3 and model.best_params_ == {"alpha": 30}


def test_a_subclass_keeps_its_own_learn_in_a_search():
    class Useless(LeastSquares):
        def learn(self, ds):
            return LeastSquares(alpha=1e12)(ds)

    assert GridSearchCV(Useless(), {"alpha": [0]})(X, X[:, 0]).best_score_ < 0


def test_features_are_never_materialised():
    wide = np.broadcast_to(RNG.normal(size=(200_000, 1)), (200_000, 100))
    tracemalloc.start()
    try:
        cross_validate(LeastSquares(), wide, wide[:, 0], cv=2)
        assert tracemalloc.get_traced_memory()[1] < 70e6  # Half the rows take 80 MB.
    finally:
        tracemalloc.stop()


def test_searches_over_other_estimators_and_nested():
    fit = GradientDescentClassifier(max_epochs=3, random_state=0)
    search = GridSearchCV(fit, {"lr": [0, 0.01]}, cv=2, scoring="neg_log_loss")
    assert search.fit(X, LABELS, groups=GROUPS).predict_proba(X).shape == (100, 2)
    assert GridSearchCV(KMeans(), {"n_clusters": [1, 4]})(X[:, :2]).best_params_["n_clusters"] == 4
    peer = model_selection.GridSearchCV(Ridge(), GRID, cv=SHUFFLED)
    nested = cross_validate(GridSearchCV(LeastSquares(), GRID), X, Y, cv=KFold(2))
    assert_allclose(nested["test_score"], model_selection.cross_val_score(peer, X, Y, cv=2))


def test_failures_are_raised_not_scored():
    with pytest.raises(ValueError, match="alpha") as caught:
        GridSearchCV(Ridge(), {"alpha": [1, -1]})(X, Y)
    assert "in fold 0" in told(caught.value) and "{'alpha': -1}" in told(caught.value)
    with pytest.raises(ValueError, match="more is better"):
        GridSearchCV(LeastSquares(), GRID, scoring=metrics.mean_squared_error)(X, Y)
    with pytest.raises(ValueError, match="NaN"):
        GridSearchCV(LeastSquares(), GRID, scoring=lambda model, X, y: np.nan)(X, Y)


def parallel_search_equals_serial():
    data = toys.map(toys.columns(X, Y), lambda x: 2 * x, column=0)
    for estimator in (LeastSquares(), Ridge()):
        search = GridSearchCV(estimator, GRID, cv=2)
        serial, parallel = (search(data, n_jobs=n).cv_results_["mean_test_score"] for n in (1, 2))
        assert_allclose(parallel, serial)


def test_in_joblibs_processes():
    parallel_search_equals_serial()


def test_on_a_local_dask_cluster():
    from distributed import Client, LocalCluster, get_task_stream

    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "worker_dashboard_address": "127.0.0.1:0",
    }
    with LocalCluster(n_workers=1, threads_per_worker=2, **options) as cluster, Client(cluster):
        with joblib.parallel_config("dask"), get_task_stream() as tasks:
            parallel_search_equals_serial()
    assert tasks.data


@pytest.mark.parametrize(("name", "least"), [("diabetes", 0.3), ("digits", 0.95), ("forest", 0.9)])
def test_examples(name, least):
    main = runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py"))["main"]
    assert main() > least
