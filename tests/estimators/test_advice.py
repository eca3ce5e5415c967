"""Each error that offers a fix, beside the call that follows it."""

from collections import Counter
from functools import partial

import numpy as np
import pytest
import torch
from sklearn import metrics
from sklearn.cluster import KMeans
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsRegressor
from torch import nn
from torch.optim.lr_scheduler import StepLR

import toys
from tests.estimators.test_base import Quantile
from tests.support import told
from toys.model_selection import GridSearchCV, cross_validate
from toys.supervised import GradientDescentClassifier, GradientDescentRegressor, LeastSquares
from toys.transforms import Standardize, Vocab

RNG = np.random.default_rng(0)
X, W = RNG.normal(size=(20, 3)), RNG.random(20)
Y = X @ [1, 2, 3]
LABELS = np.where(Y > 0, "high", "low")
DS = toys.columns(x=X, y=Y)
WEIGHED = toys.columns(x=X, y=Y, w=W)
SPOILT = toys.columns(x=X, y=Y, w=np.r_[np.nan, W[1:]])
HOLED = toys.columns(x=np.r_[np.nan, Y[1:]], y=Y)
TEXTS = toys.columns(kind=LABELS, x=X, y=Y)
RAGGED = toys.columns([[1.0], [2.0, 3.0]], [1, 2])
MIXED = toys.columns(X, X[:, :2], Y)
STREAM = toys.stream([DS], lambda table: table)
ONE_HOT = toys.columns(X, np.eye(2)[1 * (Y > 0)])
UNSEEN = toys.columns(x=X[:2], y=["low", "odd"])
UNLABELLED = toys.columns(x=X[:3], y=["low", None, "high"])
PADDED = toys.hint(toys.zip(X, Y), collate_fn={0: toys.collate.Stack()})

line, linear = LeastSquares(), partial(nn.Linear, 3, 1)
Regressor = partial(GradientDescentRegressor, max_epochs=1)
Classifier = partial(GradientDescentClassifier, max_epochs=1)
search = partial(GridSearchCV, line, {"alpha": [0, 1]})
stack = torch.utils.data.default_collate


def error(targets, predictions, sample_weight=None):
    return np.average(abs(targets - predictions), weights=sample_weight)


def pairs(rows):
    return stack([x for x, _ in rows]), stack([y for _, y in rows])


def used_up(folds):
    list(folds)
    return folds


class Two(nn.Linear):
    def forward(self, a, b):
        return super().forward(torch.cat([a, b], 1))


CASES = [
    # The target.
    (
        "pass target=-1",
        lambda: line(Y, X),
        lambda: line(Y, X, target=-1),
        lambda: line(toys.columns(Y, X)),
    ),
    ("toys.columns(X, y)", lambda: line(Y), lambda: line(toys.columns(X, Y))),
    ("values as the last dataset", lambda: line(X, target=Y), lambda: line(X, Y)),
    (
        "Give one of them",
        lambda: line.fit(DS, Y, target="y"),
        lambda: LeastSquares().fit(DS, target="y"),
    ),
    (
        "toys.select",
        lambda: toys.from_sklearn(KMeans(2))(DS, target="y"),
        lambda: toys.from_sklearn(KMeans(2))(toys.select(DS, "x")),
    ),
    (
        "estimator(ds, target=...)",
        lambda: Regressor(target="y")(DS),
        lambda: Regressor()(DS, target="y"),
    ),
    (
        "predict only the features",
        lambda: line(X, Y).predict(X, Y),
        lambda: line(X, Y).predict(toys.drop(toys.zip(X, Y), -1)),
    ),
    (
        "the same columns",
        lambda: line(PADDED).predict(toys.columns(X)),
        lambda: line(PADDED).predict(X),
    ),
    # Weights.
    (
        "estimator(ds, sample_weight=...)",
        lambda: Regressor(sample_weight=W)(DS),
        lambda: Regressor()(DS, sample_weight=W),
    ),
    (
        "Weigh its rows",
        lambda: Regressor(class_weight="balanced")(DS),
        lambda: Regressor()(DS, sample_weight=W),
    ),
    (
        "give a classifier class_weight=",
        lambda: Classifier()(X, LABELS, sample_weight={"low": 2}),
        lambda: Classifier()(X, LABELS, class_weight={"low": 2}),
    ),
    (
        "'balanced', or a dict",
        lambda: Classifier(class_weight=[1, 2])(X, LABELS),
        lambda: Classifier(class_weight="balanced")(X, LABELS),
    ),
    (
        "Give each of those a weight",
        lambda: Classifier(class_weight={0: 2})(X, LABELS),
        lambda: Classifier(class_weight={"low": 2, "high": 1})(X, LABELS),
    ),
    (
        "one value per row, or one column",
        lambda: line(DS, sample_weight=W[1:]),
        lambda: line(DS, sample_weight=W),
        lambda: line(WEIGHED, sample_weight="w"),
    ),
    (
        "toys.filter, or mend them with toys.map",
        lambda: line(SPOILT, sample_weight="w"),
        lambda: line(toys.filter(SPOILT, lambda row: row["w"] >= 0), sample_weight="w"),
        lambda: line(toys.map(SPOILT, np.nan_to_num, column="w"), sample_weight="w"),
    ),
    (
        "its weight with toys.assign",
        lambda: line(STREAM, sample_weight=W),
        lambda: line(toys.assign(STREAM, w=2), sample_weight="w"),
    ),
    (
        "Round the weights",
        lambda: cross_validate(KNeighborsRegressor(1), DS, sample_weight=3 * W + 1),
        lambda: cross_validate(KNeighborsRegressor(1), DS, sample_weight=(3 * W + 1).round()),
        lambda: cross_validate(Ridge(), DS, sample_weight=W),
    ),
    (
        "give the function that parameter",
        lambda: line(DS).score(DS, scoring=metrics.max_error, sample_weight=W),
        lambda: line(DS).score(DS, scoring=error, sample_weight=W),
    ),
    (
        "Choose another",
        lambda: line(DS).score(DS, scoring="neg_max_error", sample_weight=W),
        lambda: line(DS).score(DS, scoring="r2", sample_weight=W),
    ),
    (
        "one value a row",
        lambda: Regressor(loss=lambda a, b: (a - b).abs().mean())(DS, sample_weight=W),
        lambda: Regressor(loss=lambda a, b: (a - b).abs())(DS, sample_weight=W),
    ),
    (
        "collate_fn={column: collator}",
        lambda: Regressor(linear, collate_fn=stack)(DS, sample_weight=W),
        lambda: Regressor(linear, collate_fn={"x": stack})(DS, sample_weight=W),
    ),
    (
        "toys.map instead",
        lambda: Regressor(transform=dict)(DS, sample_weight=W),
        lambda: Regressor()(toys.map(DS, dict), sample_weight=W),
    ),
    (
        "one value a row instead",
        lambda: Regressor(weights="w")(WEIGHED, sample_weight="w"),
        lambda: Regressor(weights="w")(WEIGHED, target="y", sample_weight=W),
    ),
    # Cells.
    (
        "toys.filter, or fill them in",
        lambda: line(HOLED),
        lambda: line(toys.filter(HOLED, lambda row: row["x"] == row["x"])),
        lambda: line(toys.map(HOLED, np.nan_to_num, column="x")),
    ),
    (
        "Encode it with toys.map, or drop the column with toys.drop",
        lambda: line(TEXTS),
        lambda: line(toys.map(TEXTS, Vocab.labels(LABELS), column="kind")),
        lambda: line(toys.drop(TEXTS, "kind")),
    ),
    (
        "one shape with toys.map",
        lambda: line(RAGGED),
        lambda: line(toys.map(RAGGED, lambda x: x[:1], column=0)),
    ),
    (
        "Scale them with toys.map",
        lambda: line(X * 5e307, Y),
        lambda: line(toys.map(toys.columns(X * 5e307, Y), lambda x: x / 1e300, column=0)),
    ),
    (
        "one-hot rows into labels",
        lambda: Classifier()(ONE_HOT),
        lambda: Classifier()(toys.map(ONE_HOT, np.argmax, column=1)),
    ),
    (
        "Drop such rows",
        lambda: Classifier()(UNLABELLED),
        lambda: Classifier()(toys.filter(UNLABELLED, lambda row: row["y"])),
    ),
    (
        "from validation with toys.filter",
        lambda: Classifier(validation=UNSEEN)(X, LABELS),
        lambda: Classifier(validation=toys.filter(UNSEEN, lambda row: row["y"] in LABELS))(
            X, LABELS
        ),
    ),
    # Gradient descent.
    (
        "partial(optimizer, weight_decay=...)",
        lambda: Regressor(weight_decay=0.1)(DS),
        lambda: Regressor(optimizer=partial(torch.optim.Adam, weight_decay=0.1))(DS),
    ),
    ("Did you mean 'max_epochs'", lambda: Regressor(epochs=1)(DS), lambda: Regressor()(DS)),
    (
        "partial(StepLR, step_size=10)",
        lambda: Regressor(scheduler="step")(DS),
        lambda: Regressor(scheduler=partial(StepLR, step_size=10))(DS),
    ),
    (
        "partial(StepLR, step_size=10)",
        lambda: Regressor(scheduler=StepLR)(DS),
        lambda: Regressor(scheduler=partial(StepLR, step_size=10))(DS),
    ),
    (
        "one argument for each, or use toys.flatten",
        lambda: Regressor(nn.Linear(5, 1))(MIXED),
        lambda: Regressor(Two(5, 1))(MIXED),
        lambda: Regressor(nn.Linear(5, 1))(toys.flatten(MIXED)),
    ),
    (
        "BCEWithLogitsLoss",
        lambda: Classifier(linear, loss=nn.BCELoss())(X, LABELS),
        lambda: Classifier(linear, loss=nn.BCEWithLogitsLoss())(X, LABELS),
    ),
    (
        "one output for each",
        lambda: Classifier(nn.Linear(3, 5))(X, LABELS),
        lambda: Classifier(nn.Linear(3, 2))(X, LABELS),
    ),
    (
        "or pass a loss that fits",
        lambda: Regressor(nn.Linear(3, 2))(DS),
        lambda: Regressor(linear)(DS),
        lambda: Regressor(nn.Linear(3, 2), loss=lambda out, y: (out[:, 0] - y).abs().mean())(DS),
    ),
    (
        "Lower batch_size, or pass drop_last=False",
        lambda: Regressor(drop_last=True)(DS),
        lambda: Regressor(drop_last=True, batch_size=5)(DS),
        lambda: Regressor(drop_last=False)(DS),
    ),
    (
        "or pass validation=None",
        lambda: Regressor(validation=0.001)(DS),
        lambda: Regressor(validation=1)(DS),
    ),
    (
        "Lower lr",
        lambda: Regressor(linear, optimizer=torch.optim.SGD, lr=1e9, batch_size=1)(DS),
        lambda: Regressor(linear, optimizer=torch.optim.SGD, batch_size=1)(DS),
    ),
    (
        "Pass collate_fn=",
        lambda: Regressor(linear, collate_fn=pairs)(toys.columns(X, Y)).predict(X),
        lambda: Regressor(linear, collate_fn=pairs)(toys.columns(X, Y)).predict(X, collate_fn=None),
    ),
    # scikit-learn, and searches.
    (
        "Leave batch_size=None",
        lambda: toys.from_sklearn(Ridge(), batch_size=5)(DS),
        lambda: toys.from_sklearn(Ridge())(DS),
    ),
    (
        "make_scorer(metric, greater_is_better=",
        lambda: search(scoring=error)(DS),
        lambda: search(scoring=metrics.make_scorer(error, greater_is_better=False))(DS),
    ),
    (
        "one of ['r2', 'neg_max_error']",
        lambda: search(scoring=["r2", "neg_max_error"])(DS),
        lambda: search(scoring=["r2", "neg_max_error"], refit="r2")(DS),
    ),
    (
        "Use fewer folds",
        lambda: search(cv=20)(DS),
        lambda: search(cv=4)(DS),
        lambda: search(cv=20, scoring="neg_max_error")(DS),
    ),
    (
        "list(cv)",
        lambda: cross_validate(line, DS, cv=used_up(KFold().split(X))),
        lambda: cross_validate(line, DS, cv=list(KFold().split(X))),
    ),
    (
        "all the rows against themselves",
        lambda: cross_validate(KernelRidge(kernel="precomputed"), X, Y),
        lambda: cross_validate(KernelRidge(kernel="precomputed"), X @ X.T, Y),
    ),
    # Transforms.
    (
        "Vocab.labels(values, unknown='other'), or drop",
        lambda: list(toys.map(UNSEEN, Vocab.labels(LABELS), column="y")),
        lambda: list(toys.map(UNSEEN, Vocab.labels(LABELS, unknown="other"), column="y")),
        lambda: list(
            toys.map(
                toys.filter(UNSEEN, lambda row: row["y"] in Vocab.labels(LABELS)),
                Vocab.labels(LABELS),
                column="y",
            )
        ),
    ),
    (
        "unknown='other'",
        lambda: Vocab.labels([1, np.nan]),
        lambda: Vocab.labels([1, np.nan], unknown="other")(np.nan),
    ),
    (
        "Tokenise it first, or look one token up",
        lambda: Vocab([["to"]])("to"),
        lambda: Vocab([["to"]])("to".split()),
        lambda: Vocab([["to"]])["to"],
    ),
    (
        "Vocab([['the', 'cat']])",
        lambda: Vocab(["the", "cat"])(["the"]),
        lambda: Vocab([["the", "cat"]])(["the"]),
    ),
    ("pass a Counter", lambda: Vocab({"a": 0, "b": 1}), lambda: Vocab(Counter({"a": 0, "b": 1}))),
    ("Put it in a list", lambda: Vocab("abc"), lambda: Vocab(["abc"])),
    ("with Vocab.labels", lambda: Vocab([1, 2]), lambda: Vocab.labels([1, 2])),
    (
        "Choose one with toys.select",
        lambda: Standardize(DS),
        lambda: Standardize(toys.select(DS, "x")),
    ),
    (
        "such as axis=0",
        lambda: Standardize(toys.select(RAGGED, 0)),
        lambda: Standardize(toys.select(RAGGED, 0), axis=0),
    ),
]


@pytest.mark.filterwarnings("ignore:R.2 score is not well-defined")
@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_the_advice_works(case):
    advice, attempt, *fixes = case
    with pytest.raises((ArithmeticError, TypeError, ValueError)) as caught:
        attempt()
    assert advice in told(caught.value)
    for fix in fixes:
        fix()


@pytest.mark.parametrize(
    "fit", [Quantile(), search(), Regressor(validation=0.2), partial(cross_validate, line)]
)
def test_a_stored_stream_has_random_access(fit, tmp_path):
    with pytest.raises(TypeError, match=r"toys.save\(stream, path\), and give toys.load\(path\)"):
        fit(STREAM)
    toys.save(STREAM, tmp_path / "rows")
    fit(toys.load(tmp_path / "rows"))


@pytest.mark.parametrize("name", ["class_weight", "momentum", "sample_weight"])
def test_the_optimizer_is_only_advised_for_its_own_arguments(name):
    with pytest.raises(TypeError) as caught:
        Regressor(**{name: 1})(DS)
    assert "partial(optimizer" not in told(caught.value)
