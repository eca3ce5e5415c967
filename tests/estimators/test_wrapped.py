"""A wrapped estimator gets what it would get from scikit-learn's own user."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import model_selection
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import DBSCAN
from sklearn.compose import (
    TransformedTargetRegressor,
    make_column_selector,
    make_column_transformer,
)
from sklearn.decomposition import PCA
from sklearn.ensemble import BaggingRegressor, HistGradientBoostingRegressor
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.manifold import TSNE
from sklearn.neighbors import LocalOutlierFactor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.tree import DecisionTreeRegressor

import toys
from toys.model_selection import GridSearchCV

RNG = np.random.default_rng(0)
KIND, SITE, SIZE = RNG.integers(0, 3, 90), RNG.integers(0, 4, 90), RNG.random(90)
FRAME = pd.DataFrame(
    {"kind": pd.Categorical(np.array([*"abc"])[KIND]), "site": pd.Categorical(SITE), "size": SIZE}
)
Y = KIND % 2 + SITE % 3 + SIZE


def encoding(columns):
    return make_pipeline(make_column_transformer((OneHotEncoder(), columns)), Ridge())


@pytest.mark.parametrize(
    "estimator",
    [
        encoding(make_column_selector(dtype_include="category")),
        TransformedTargetRegressor(encoding(["kind", "site"])),
        HistGradientBoostingRegressor(max_iter=3, min_samples_leaf=2),
    ],
)
def test_a_frame_keeps_its_names_and_categories(estimator):
    expected = clone(estimator).fit(FRAME[::2], Y[::2]).predict(FRAME)
    model = toys.from_sklearn(estimator)(toys.zip(FRAME, Y)[::2])
    assert_allclose(model.predict(FRAME), expected)


@pytest.mark.parametrize(
    "make",
    [
        toys.columns,
        lambda X, y: toys.concat(toys.columns(X[:9], y[:9]), toys.columns(X[9:], y[9:])),
        lambda X, y: toys.zip(toys.columns(X), y),
        lambda X, y: toys.stream([toys.columns(X, y)], lambda table: table),
    ],
)
@pytest.mark.parametrize(
    ("X", "chosen"),
    [
        (FRAME, ["kind", "site"]),
        (FRAME[["kind"]], ["kind"]),
        (pd.DataFrame({"size": SIZE, "site": SITE}), ["site"]),
    ],
)
def test_a_frame_that_is_one_column_keeps_its_names(make, X, chosen):
    expected = encoding(chosen).fit(X, Y).predict(X)
    model = toys.from_sklearn(encoding(chosen))(make(X, Y))
    assert model.feature_names_in_.tolist() == list(X)
    turned = X[list(X)[::-1]]
    for given in X, toys.columns(X), turned, turned.to_dict("records"), toys.columns(X.to_numpy()):
        assert_allclose(model.predict(given), expected)


def test_a_frame_that_is_one_column_keeps_its_categories():
    estimator = encoding(make_column_selector(dtype_include="category"))
    model = toys.from_sklearn(estimator)(toys.columns(FRAME, Y)[::2])
    assert_allclose(model.predict(FRAME), estimator.fit(FRAME[::2], Y[::2]).predict(FRAME))


def test_other_names_are_not_taken_for_those_of_a_frame():
    model = toys.from_sklearn(encoding(["kind"]))(toys.columns(FRAME, Y))
    other = FRAME.rename(columns={"site": "place"})
    for given in other, toys.columns(other), other.to_dict("records"):
        with pytest.raises(ValueError, match="'place'"):
            model.predict(given)


def test_a_frames_names_join_those_beside_it():
    X = pd.DataFrame({"size": SIZE, "site": SITE})
    ds = toys.columns(X=X, kind=FRAME["kind"], y=Y)
    model = toys.from_sklearn(encoding(make_column_selector(dtype_include="category")))(ds)
    assert model.feature_names_in_.tolist() == ["size", "site", "kind"]
    assert model.score(ds) == pytest.approx(encoding(["kind"]).fit(FRAME, Y).score(FRAME, Y))


def test_what_a_function_made_of_a_frame_has_no_names():
    ds = toys.map(toys.columns(pd.DataFrame({"a": SIZE, "b": SITE}), Y), np.flip, column=0)
    assert not hasattr(toys.from_sklearn(Ridge())(ds), "feature_names_in_")


def test_missing_strings_are_imputed():
    imputer = toys.from_sklearn(SimpleImputer(strategy="most_frequent"))
    for data in (pd.DataFrame({"sex": ["f", None, "f", "m"]}), toys.columns(["f", None, "f", "m"])):
        assert imputer(data).transform(data)[:, 0].tolist() == [*"fffm"]


def test_texts_reach_a_nested_vectoriser():
    texts, labels = ["good film", "bad film", "good fun", "bad plot"] * 3, [1, 0] * 6
    pipeline = make_pipeline(make_union(TfidfVectorizer(), CountVectorizer()), LogisticRegression())
    for estimator in (pipeline, CalibratedClassifierCV(pipeline, cv=2)):
        model = toys.from_sklearn(estimator)(toys.columns(text=texts, label=labels))
        assert_array_equal(model.predict(texts), labels)


@pytest.mark.parametrize("beside", [SIZE, SIZE.tolist(), scipy.sparse.eye_array(90, 2)])
def test_a_bare_sparse_matrix_stays_sparse_beside_others(beside):
    def checked(X):
        assert scipy.sparse.issparse(X)
        return X

    S = scipy.sparse.eye_array(90, 1000)
    model = toys.from_sklearn(make_pipeline(FunctionTransformer(checked), Ridge()))(S, beside, Y)
    other = beside if scipy.sparse.issparse(beside) else np.c_[beside]
    X = scipy.sparse.hstack([S, other], "csr")
    assert_allclose(model.predict(S, beside), Ridge().fit(X, Y).predict(X))


@pytest.mark.filterwarnings("ignore:Stochastic Optimizer")
@pytest.mark.parametrize(
    ("estimator", "grid"),
    [
        (MLPRegressor(max_iter=3, random_state=0), {"batch_size": [8, 30]}),
        (BaggingRegressor(random_state=0), {"estimator": [Ridge(), DecisionTreeRegressor()]}),
        (BaggingRegressor(Ridge(), random_state=0), {"estimator__alpha": [1, 100]}),
    ],
)
def test_a_grid_names_the_estimators_own_settings(estimator, grid):
    X, cv = np.c_[KIND, SITE, SIZE], model_selection.KFold(3)
    ours = GridSearchCV(estimator, grid, cv)(X, Y).cv_results_
    theirs = model_selection.GridSearchCV(estimator, grid, cv=cv).fit(X, Y).cv_results_
    assert_allclose(ours["mean_test_score"], theirs["mean_test_score"])


def test_a_classifier_must_give_a_logit_for_each_class():
    class Positions(toys.Model):
        classes_ = np.array([*"abc"])

        def forward(self, x):
            return x

    with pytest.raises(ValueError, match="one logit for each class"):
        Positions().predict([0, 2])


NUMBERS = pd.DataFrame({"size": SIZE, "y": Y}, index=np.arange(90)[::-1])


@pytest.mark.parametrize(
    ("estimator", "method"),
    [
        (TSNE(perplexity=5, max_iter=250, random_state=0), "fit_transform"),
        (DBSCAN(0.2), "fit_predict"),
        (LocalOutlierFactor(), "fit_predict"),
    ],
)
def test_an_estimator_that_only_answers_for_its_own_rows(estimator, method):
    ours, expected = toys.from_sklearn(estimator), getattr(clone(estimator), method)(NUMBERS)
    assert_allclose(getattr(ours, method)(NUMBERS), expected)
    pipeline = make_pipeline(FunctionTransformer(), ours)
    assert_allclose(getattr(pipeline, method)(NUMBERS), expected)
    assert not hasattr(ours, "transform") and not hasattr(ours, "predict")
    with pytest.raises(AttributeError, match=method):
        ours(NUMBERS).predict(NUMBERS)


@pytest.mark.parametrize("kind", ["pandas", "polars"])
def test_set_output(kind):
    def same(ours, theirs):
        assert type(ours) is type(theirs) and list(ours.columns) == list(theirs.columns)
        assert list(getattr(ours, "index", ())) == list(getattr(theirs, "index", ()))
        assert_allclose(ours.to_numpy(), theirs.to_numpy())

    pca = PCA(2)
    ours = clone(make_pipeline(toys.from_sklearn(pca)).set_output(transform=kind))
    expected = PCA(2).set_output(transform=kind).fit_transform(NUMBERS)
    same(ours.fit_transform(NUMBERS), expected)
    same(ours.transform(NUMBERS), expected)
    same(ours[0].model_.transform(NUMBERS, batch_size=7), expected)
    same(
        toys.from_sklearn(pca).fit(NUMBERS).set_output(transform=kind).transform(NUMBERS), expected
    )
    assert ours.get_feature_names_out().tolist() == ["pca0", "pca1"]
    assert isinstance(pca.fit_transform(NUMBERS), np.ndarray)
    with sklearn.config_context(transform_output=kind):
        same(toys.from_sklearn(pca).fit(NUMBERS).transform(NUMBERS), expected)
