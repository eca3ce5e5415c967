import pickle
import runpy
import tracemalloc
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics, model_selection
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.dummy import DummyClassifier
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold, TimeSeriesSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor, kneighbors_graph

import toys
from tests.support import Foreign, told
from toys.estimators.base import is_learnt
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


@pytest.mark.parametrize("scoring", [None, ["r2", "neg_max_error"]])
def test_a_search_has_scikit_learns_attributes(scoring):
    frame = pd.DataFrame(X).add_prefix("x")
    options = {
        "scoring": scoring,
        "return_train_score": True,
        "refit": scoring[1] if scoring else True,
    }
    peer = model_selection.GridSearchCV(Ridge(), GRID, cv=SHUFFLED, **options).fit(frame, Y)
    search = GridSearchCV(LeastSquares(), GRID, **options)
    fitted = pickle.loads(pickle.dumps(clone(search).fit(frame, Y)))
    assert [name for name in vars(peer) if is_learnt(name) and not hasattr(fitted, name)] == []
    assert fitted.n_features_in_ == fitted.best_estimator_.n_features_in_ == 20
    for ours in fitted, search(frame, Y):
        for name in "best_params_", "best_index_", "n_splits_", "multimetric_":
            assert getattr(ours, name) == getattr(peer, name)
        assert ours.best_score_ == pytest.approx(peer.best_score_) and ours.refit_time_ > 0
        assert ours.cv_results_.keys() == peer.cv_results_.keys()
        for name in [name for name in peer.cv_results_ if "_t" in name and "time" not in name]:
            assert_allclose(ours.cv_results_[name], peer.cv_results_[name])
        scorer = ours.scorer_["r2"] if scoring else ours.scorer_
        assert scorer(ours.best_estimator_, frame, Y) == pytest.approx(
            peer.best_estimator_.score(frame, Y)
        )


def test_a_searched_model_pickles_without_the_settings():
    search = GridSearchCV(LeastSquares(), GRID, scoring=lambda model, X, y: model.coef_[0])
    assert pickle.loads(pickle.dumps(search(X, Y))).best_params_["alpha"] == 0.1


def test_train_scores():
    ours = cross_validate(LeastSquares(alpha=1), X, Y, return_train_score=True)
    peer = model_selection.cross_validate(Ridge(), X, Y, cv=SHUFFLED, return_train_score=True)
    assert list(ours) == list(peer)
    assert_allclose(ours["train_score"], peer["train_score"])


@pytest.mark.parametrize("classes", [[*"abr"], [*"rab"], [0, 1, 2], [*"aar"]])
@pytest.mark.parametrize("estimator", [GaussianNB(), GradientDescentClassifier(max_epochs=1)])
def test_scores_of_probabilities_where_a_fold_lacks_a_class(estimator, classes):
    labels = np.array([classes[2]] * 3 + [classes[0], classes[1]] * 48 + [classes[0]])
    every, cv = np.unique(labels), KFold(4)
    scoring = ["neg_log_loss", "neg_brier_score"] if len(every) > 2 else ["neg_log_loss"]
    found = cross_validate(estimator, X, labels, cv=cv, scoring=scoring)
    assert all(np.isfinite(scores).all() for scores in found.values())
    for k, (train, test) in enumerate(cv.split(X) if isinstance(estimator, GaussianNB) else ()):
        peer = clone(estimator).fit(X[train], labels[train])
        table = pd.DataFrame(peer.predict_proba(X[test]), columns=peer.classes_)
        expected = metrics.log_loss(
            labels[test], table.reindex(columns=every, fill_value=0), labels=every
        )
        assert found["test_neg_log_loss"][k] == pytest.approx(-expected)


@pytest.mark.parametrize(
    "make", [toys.zip, toys.columns, lambda K, y: toys.zip(pd.DataFrame(K), y)]
)
def test_a_precomputed_kernel(make):
    K, ridge, grid = X @ X.T, KernelRidge(kernel="precomputed"), {"alpha": [0.1, 100]}
    expected = model_selection.cross_val_score(ridge, K, Y, cv=SHUFFLED)
    assert_allclose(cross_validate(ridge, make(K, Y))["test_score"], expected)
    peer = model_selection.GridSearchCV(ridge, grid, cv=SHUFFLED)
    nested = cross_validate(GridSearchCV(ridge, grid), make(K, Y), cv=KFold(2))
    assert_allclose(nested["test_score"], model_selection.cross_val_score(peer, K, Y, cv=2))


def test_a_grid_may_make_an_estimator_pairwise():
    D, grid = metrics.pairwise_distances(X), {"metric": ["euclidean", "precomputed"]}
    ours = GridSearchCV(KNeighborsRegressor(), grid)(D, Y).cv_results_
    peer = model_selection.GridSearchCV(KNeighborsRegressor(), grid, cv=SHUFFLED).fit(D, Y)
    assert_allclose(ours["mean_test_score"], peer.cv_results_["mean_test_score"])


def test_a_sparse_graph_of_neighbours():
    graph = kneighbors_graph(X, 30, mode="distance")
    knn = KNeighborsRegressor(3, metric="precomputed")
    expected = model_selection.cross_val_score(knn, graph, Y, cv=SHUFFLED)
    assert_allclose(cross_validate(knn, graph, Y)["test_score"], expected)
