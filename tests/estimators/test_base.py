import copy
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics, model_selection
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge, SGDClassifier, SGDRegressor
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import check_estimator

import toys
from tests.support import Foreign, generator_states
from toys.model_selection import GridSearchCV
from toys.supervised import GradientDescentClassifier, GradientDescentRegressor, LeastSquares

RNG = np.random.default_rng(0)
X = RNG.normal(size=(90, 3))
Y = X @ [1, 2, 3] + RNG.normal(size=90)
LABELS = np.where(Y > 0, "high", "low")
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])


class Constant(toys.Model):
    def __init__(self, value):
        super().__init__()
        self.value_ = value

    def forward(self, *features):
        self.seen = [tuple(column.shape) for column in features]
        return torch.full((len(features[0]), 1), self.value_, dtype=torch.float64)


class Quantile(toys.BaseEstimator):
    def __init__(self, q=0.5):
        self.q = q

    def learn(self, ds):
        return Constant(np.quantile(toys.arrays(ds)[-1], self.q))


@pytest.mark.parametrize(
    "estimator",
    [
        LeastSquares(),
        GradientDescentClassifier(max_epochs=10, lr=0.01),
        GradientDescentRegressor(max_epochs=10, lr=0.01),
        GridSearchCV(LeastSquares(), {"alpha": [0, 1]}, cv=2),
        toys.from_sklearn(Ridge()),
        toys.from_sklearn(LogisticRegression()),
    ],
    ids=repr,
)
def test_scikit_learns_checks(estimator):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        results = check_estimator(estimator, on_fail=None)
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    if isinstance(estimator, GradientDescentClassifier | GradientDescentRegressor):
        # These two ask for more digits than float32 has. test_weights.py runs them in float64.
        failed = {name: e for name, e in failed.items() if "weight_equivalence" not in name}
    assert failed == {}
    assert sum(result["status"] == "passed" for result in results) > 45


@pytest.mark.parametrize(
    ("estimator", "y", "grid"),
    [
        (LeastSquares(), Y, {"alpha": [1e6, 0.1]}),
        (GradientDescentRegressor(max_epochs=10, lr=0.01, random_state=0), Y, {"lr": [0, 0.01]}),
        (
            GradientDescentClassifier(max_epochs=10, lr=0.01, random_state=0),
            LABELS,
            {"lr": [0, 0.01]},
        ),
        (toys.from_sklearn(Ridge()), Y, {"alpha": [1e6, 0.1]}),
    ],
)
def test_inside_scikit_learn(estimator, y, grid):
    ((name, values),) = grid.items()
    pipeline = make_pipeline(StandardScaler(), estimator)
    assert model_selection.cross_val_score(pipeline, FRAME, y, cv=2).min() > 0.75
    key = f"{pipeline.steps[-1][0]}__{name}"
    search = model_selection.GridSearchCV(pipeline, {key: values}, cv=2).fit(X, y)
    assert search.best_params_ == {key: values[1]}


def test_one_method_gives_a_whole_estimator():
    estimator = Quantile()
    model = estimator(X, Y, q=1)
    assert isinstance(model, toys.Model) and model.value_ == Y.max()
    assert vars(estimator) == {"q": 0.5}
    assert pickle.loads(pickle.dumps(model)).predict(X).shape == (90, 1)
    with pytest.raises(NotFittedError):
        estimator.predict(X)
    fitted = pickle.loads(pickle.dumps(clone(estimator).fit(X, Y)))
    assert fitted.value_ == np.median(Y) and fitted.n_features_in_ == 3
    assert fitted.score(X, Y) == metrics.r2_score(Y, np.full(90, np.median(Y)))
    assert not hasattr(fitted, "predict_proba") and not hasattr(fitted, "transform")
    with pytest.raises(ValueError, match="Invalid parameter 'p'"):
        estimator(X, Y, p=1)


def test_forward_gets_the_columns_of_the_fit_however_they_are_given():
    for model, seen in [(Quantile()(X, Y), [(90,)] * 3), (Quantile().fit(X, Y).model_, [(90, 3)])]:
        for run in (model, model.predict):
            for given in ([X], X.T, [FRAME], [torch.tensor(X)], [X.tolist()]):
                model.seen = None
                run(*given)
                assert model.seen == seen
            with pytest.raises(ValueError, match="feature column"):
                run(*X.T, Y)


def test_learn_must_give_a_module():
    class Forgetful(toys.BaseEstimator):
        def learn(self, ds):
            pass

    with pytest.raises(TypeError, match=r"Forgetful\.learn must return"):
        Forgetful()(X, Y)


@pytest.mark.parametrize("kind", [np.array, torch.tensor, pd.DataFrame, np.ndarray.tolist])
@pytest.mark.parametrize("features", [X, FRAME, toys.columns(X)], ids=["array", "frame", "column"])
def test_several_bare_targets_are_refused(features, kind):
    several = kind(np.c_[Y, -Y])
    both = toys.zip(features, several)
    hidden = [both, both[5:], toys.shuffle(toys.concat(both, both)), toys.hint(both, batch_size=3)]
    for datasets in [(features, several), *zip(hidden, strict=True)]:
        with pytest.raises(ValueError, match=r"toys\.columns\(X, Y\)"):
            LeastSquares()(*datasets)
    model = LeastSquares()(features, toys.columns(np.c_[Y, -Y]))
    assert model.coef_.shape == (2, 3)
    with pytest.raises(ValueError, match=r"toys\.columns\(X, Y\)"):
        model.score(features, several)
    assert toys.from_sklearn(KMeans(2))(features, several).cluster_centers_.shape == (2, 5)


def test_columns_that_were_spelt_out_may_end_a_zip():
    assert LeastSquares()(X[:, :2], toys.columns(X[:, 2], Y)).coef_.shape == (3,)


@pytest.mark.parametrize(
    "estimator",
    [
        LeastSquares(),
        toys.from_sklearn(Ridge()),
        GradientDescentRegressor(max_epochs=1),
        GradientDescentRegressor(torch.nn.Linear(3, 1), max_epochs=1),
    ],
)
def test_named_columns_are_matched_by_name(estimator):
    model = estimator(FRAME.assign(y=Y))
    expected, shuffled = model.predict(X), FRAME[["c", "a", "b"]]
    named = {name: shuffled[name].to_numpy() for name in shuffled}
    rows = Foreign(shuffled.to_dict("records"))
    for given in (shuffled, named, rows, shuffled.assign(y=0)):
        assert_allclose(model.predict(given), expected, rtol=1e-5)
    for outputs in (model(shuffled), model(named), model(**named), model(X)):
        assert_allclose(outputs.detach(), expected, rtol=1e-5)
    assert model.score(FRAME.assign(y=Y)[["c", "y", "b", "a"]]) == pytest.approx(model.score(X, Y))
    for wrong in (FRAME.rename(columns={"c": "d"}), FRAME[["a", "b"]], FRAME.assign(z=Y)):
        for run in (model, model.predict):
            with pytest.raises(ValueError, match="cannot line up"):
                run(wrong)
    fitted = clone(estimator).fit(FRAME, Y)
    assert fitted.feature_names_in_.tolist() == ["a", "b", "c"]
    assert_array_equal(fitted.predict(shuffled), fitted.predict(FRAME))


def test_swapped_columns_of_the_same_total_size_are_refused():
    model = LeastSquares()(toys.columns(X[:, :2], X[:, 2], Y))
    with pytest.raises(ValueError, match="shapes"):
        model.predict(toys.columns(X[:, 2], X[:, :2]))


@pytest.mark.parametrize(
    "hints",
    [
        {"shuffle": True, "batch_size": 7, "drop_last": True},
        {"sampler": [3, 1]},
        {"batch_sampler": [[2, 1]]},
        {"bucket": 0, "batch_size": 4},
        {"shuffle": True, "num_workers": 1, "batch_size": 40},
    ],
)
def test_hints_never_reorder_or_drop_what_is_predicted(hints):
    for estimator in (
        LeastSquares(),
        GradientDescentRegressor(torch.nn.Linear(3, 1), max_epochs=1),
    ):
        model = estimator(toys.columns(X, Y))
        hinted = toys.hint(toys.columns(X), **hints)
        assert_allclose(model.predict(hinted), model.predict(X), atol=1e-6)
        assert model.score(hinted, Y) == pytest.approx(model.score(X, Y), abs=1e-6)
    with pytest.raises(TypeError, match="shuffle= does not apply"):
        model.predict(X, shuffle=True)


@pytest.mark.parametrize(
    "estimator",
    [toys.from_sklearn(Ridge()), GradientDescentRegressor(max_epochs=1, random_state=0)],
)
def test_a_hinted_collator_is_obeyed_and_remembered(estimator):
    def squares(cells):
        return torch.tensor(np.array(cells)) ** 2

    model = estimator(toys.hint(toys.columns(X, Y), collate_fn={0: squares}))
    assert_allclose(model.predict(X), estimator(X**2, Y).predict(X**2), rtol=1e-5)
    assert model.score(X, Y) == pytest.approx(model.score(toys.columns(X, Y)))
    by_column = estimator(toys.hint(toys.zip(X, Y), collate_fn={0: squares}))
    with pytest.raises(ValueError, match="Give it the same columns"):
        by_column.predict(toys.columns(X))


def test_a_hinted_batch_size_is_used_for_scoring():
    model = Quantile()(X[:, 0], Y)
    model.score(toys.hint(toys.zip(X[:, 0], Y), batch_size=80))
    assert model.seen == [(10,)]


@pytest.mark.parametrize("batch_size", [1, 2, 3])
def test_a_score_is_of_the_rows_not_the_batches(batch_size):
    model, data = Quantile(0)([0, 0, 0], [0, 0, 3]), ([0, 0, 0], [0, 0, 3])

    def mean_error(targets, predictions):
        return np.abs(targets - predictions).mean()

    assert model.score(*data, scoring=mean_error, batch_size=batch_size) == 1
    assert model.score(*data, scoring="neg_mean_absolute_error", batch_size=batch_size) == -1


def test_predictions_with_a_spare_axis_do_not_broadcast():
    model = toys.Model(torch.nn.Unflatten(0, (-1, 1)))
    assert model.score(Y, Y, scoring=lambda y, p: np.abs(y - p).max()) == 0


@pytest.mark.parametrize("classifier", [LogisticRegression(), LinearSVC()])
def test_scorers_agree_with_scikit_learn(classifier):
    model, peer = toys.from_sklearn(classifier)(X, LABELS), clone(classifier).fit(X, LABELS)
    names = ["f1_macro", "roc_auc"] + ["neg_log_loss"] * hasattr(peer, "predict_proba")
    expected = {name: metrics.get_scorer(name)(peer, X, LABELS) for name in names}
    assert model.score(X, LABELS, scoring=names, batch_size=7) == pytest.approx(expected)
    assert model.score(X, LABELS) == peer.score(X, LABELS)

    def scorer(estimator, X, y):
        return (estimator.predict(X) == y).mean() - estimator.coef_.size

    assert model.score(X, LABELS, scoring=scorer) == scorer(peer, X, LABELS)


def test_predicting_leaves_modes_generators_and_data_alone():
    module = torch.nn.Sequential(torch.nn.ReLU(inplace=True), torch.nn.Dropout())
    model, data, before = toys.Model(module), X.copy(), generator_states()
    assert_array_equal(model.predict(toys.columns(data)), X.clip(0))
    assert module[1].training and generator_states() == before
    assert_array_equal(data, X)


def test_empty_datasets():
    model = LeastSquares()(X, Y)
    assert model.predict(X[:0]).shape == (0,)
    with pytest.raises(ValueError, match="empty"):
        model.score(X[:0], Y[:0])


def test_a_linear_model_is_an_ordinary_module():
    model = LeastSquares()(X, Y)
    inputs = torch.tensor(X, dtype=torch.float32, requires_grad=True)
    torch.nn.Sequential(model)(inputs).sum().backward()
    assert_allclose(inputs.grad[0], model.coef_, rtol=1e-6)
    other = copy.deepcopy(LeastSquares()(X, -Y))
    other.load_state_dict(model.state_dict())
    assert_array_equal(other.predict(X), model.predict(X))


def test_fit_takes_datasets_without_reading_them_as_arrays():
    expected = LeastSquares().fit(X, Y)
    for arguments in [(toys.columns(X, Y),), (toys.zip(X), Y), (Foreign(X), Foreign(Y))]:
        fitted = LeastSquares().fit(*arguments)
        assert_allclose(fitted.coef_, expected.coef_)
        assert fitted.score(*arguments) == pytest.approx(expected.score(X, Y))


def test_sharding_needs_a_process_group():
    with pytest.raises(RuntimeError, match="init_process_group"):
        LeastSquares(shard=True)(X, Y)


def test_wrapping_leaves_the_estimator_alone_and_passes_settings_on():
    ridge = Ridge()
    model = toys.from_sklearn(ridge)(toys.columns(X[:, :2], X[:, 2], Y), alpha=50)
    assert vars(ridge) == vars(Ridge())
    assert_allclose(model.coef_, Ridge(50).fit(X, Y).coef_)
    assert_allclose(model(X[:, :2], X[:, 2]), model.estimator_.predict(X))


def test_unsupervised_estimators_take_every_column():
    peer = KMeans(3, random_state=0).fit(X)
    model = toys.from_sklearn(KMeans(3, random_state=0))(X)
    assert_array_equal(model.predict(X), peer.labels_)
    assert model.score(X) == pytest.approx(peer.score(X))
    model = toys.from_sklearn(PCA(2))(FRAME)
    assert_allclose(model.transform(FRAME, batch_size=7), PCA(2).fit_transform(X))
    assert_allclose(model(X), PCA(2).fit_transform(X))
    assert_allclose(toys.from_sklearn(PCA(2)).fit_transform(X), PCA(2).fit_transform(X))


def test_partial_fit_sees_each_row_once_in_order():
    rows = np.argsort(LABELS)  # The first batches hold one class.
    data = toys.hint(toys.columns(X, LABELS)[rows], shuffle=True)
    model = toys.from_sklearn(SGDClassifier(shuffle=False), batch_size=7)(data)
    peer = SGDClassifier(shuffle=False, max_iter=1, tol=None).fit(X[rows], LABELS[rows])
    assert_allclose(model.coef_, peer.coef_)
    streamed = toys.from_sklearn(GaussianNB(), batch_size=7)(data)
    assert_array_equal(streamed.classes_[streamed(X)], streamed.predict(X))
    with pytest.raises(TypeError, match="no partial_fit"):
        toys.from_sklearn(Ridge(), batch_size=7)(X, Y)


def test_sparse_features_stay_sparse():
    words = scipy.sparse.random_array((90, 5000), density=0.01, format="csr", rng=0)
    seen = []
    spy = FunctionTransformer(lambda X: seen.append(scipy.sparse.issparse(X)) or X)
    estimator = toys.from_sklearn(make_pipeline(spy, MultinomialNB()))
    expected = MultinomialNB().fit(words, LABELS).predict_proba(words)
    whole = toys.columns(words, LABELS)
    for ds in (toys.zip(words, LABELS), whole, toys.shuffle(toys.concat(whole[:9], whole[9:]))):
        assert_allclose(estimator(ds).predict_proba(words, batch_size=50), expected)
    mixed = toys.columns(words, abs(X), LABELS)
    toys.model_selection.cross_validate(estimator, mixed, cv=2)
    assert seen and all(seen)


def test_pipelines_get_texts_and_frames_as_they_expect():
    texts = ["good fine", "bad poor", "fine", "poor"]
    pipeline = make_pipeline(CountVectorizer(), MultinomialNB())
    assert toys.from_sklearn(pipeline)(texts, [1, 0, 1, 0]).predict(["so bad"]) == [0]
    assert toys.from_sklearn(pipeline).fit(texts, [1, 0, 1, 0]).predict(["so good"]) == [1]

    frame = FRAME.assign(kind=LABELS)
    for chosen in (["kind"], [3]):
        encode = make_column_transformer((OneHotEncoder(), chosen), remainder="passthrough")
        pipeline = make_pipeline(encode, Ridge())
        model = toys.from_sklearn(pipeline)(frame, Y)
        assert_allclose(model.predict(frame), pipeline.fit(frame, Y).predict(frame))
        assert_allclose(model(frame), pipeline.predict(frame))


def shard_rows(start):
    """Dict rows, whose keys come in another order after the first shard."""
    for i in range(start, start + 30):
        row = {"a": X[i, 0], "b": X[i, 1], "c": X[i, 2], "y": Y[i]}
        yield dict(reversed(row.items())) if start else row


@pytest.mark.parametrize(
    "estimator",
    [
        LeastSquares(batch_size=30),
        toys.from_sklearn(Ridge()),
        toys.from_sklearn(SGDRegressor(shuffle=False), batch_size=40),
        GradientDescentRegressor(max_epochs=2, shuffle=False, random_state=0),
    ],
)
def test_a_stream_gives_the_fit_of_its_rows(estimator):
    stream = toys.stream([0, 30, 60], shard_rows)
    model, expected = estimator(stream), estimator(FRAME, Y)
    features = toys.select(stream, "c", "a", "b")
    assert_allclose(model.predict(features, batch_size=30), expected.predict(X), atol=1e-5)
    assert model.score(stream) == pytest.approx(expected.score(X, Y), abs=1e-5)


def test_least_squares_reads_a_stream_once():
    rows = zip(np.tile(X, (20, 1)), np.tile(Y, 20), strict=True)
    once = toys.stream([0], lambda _: rows)
    assert_allclose(LeastSquares().fit(once).coef_, LeastSquares()(X, Y).coef_)
    with pytest.raises(ValueError, match="empty"):
        LeastSquares()(once)
    with pytest.raises(ValueError, match="row 300, column 0, holds NaN"):
        LeastSquares()(toys.stream([[(1.0, 2.0)] * 300, [(np.nan, 2.0)]], iter))


def test_what_needs_random_access_refuses_a_stream():
    for estimator in (
        Quantile(),
        GridSearchCV(LeastSquares(), {}),
        GradientDescentRegressor(validation=0.1),
        lambda ds: toys.model_selection.cross_validate(LeastSquares(), ds),
    ):
        with pytest.raises(TypeError, match=r"toys\.save"):
            estimator(toys.stream([0], shard_rows))
