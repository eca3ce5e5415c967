"""Least squares, grid search and gradient descent."""

import copy
from functools import partial

import numpy as np
import pandas as pd
import skorch
import torch
from sklearn import config_context, model_selection
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import r2_score
from torch import nn

import toys
from benchmarks.harness import Case, peak
from toys.model_selection import GridSearchCV, cross_validate
from toys.supervised import GradientDescentClassifier, GradientDescentRegressor, LeastSquares

RNG = np.random.default_rng(0)
close = partial(np.testing.assert_allclose, rtol=1e-6, atol=1e-6)


def regression(rows, features, shared=0):
    """With ``shared``, the features are correlated, so toys must refine its solution."""
    X = RNG.standard_normal((rows, features))
    X += shared * RNG.standard_normal((rows, 1))
    return X, X @ RNG.standard_normal(features) + RNG.standard_normal(rows)


def least_squares(name, X, y, fit, targets=None, **data):
    peers = LinearRegression(), Ridge(alpha=1e-9, solver="cholesky")
    return Case(
        f"least squares, {len(X):,} x {X.shape[1]:,}: {name}",
        lambda: fit(X, y, **data).coef_,
        {type(p).__name__: lambda p=p: p.fit(X, y, **data).coef_ for p in peers},
        targets or {},
        check=close,
        drain=False,
    )


def least_squares_cases():
    ways = {
        "estimator(X, y)": LeastSquares(),
        "estimator(columns(X, y))": lambda X, y: LeastSquares()(toys.columns(X, y)),
        "fit": LeastSquares().fit,
    }
    tall, wide = {"LinearRegression": 4, "Ridge": 2}, {"Ridge": 1}
    for size, targets in [((200, 5), None), ((1_000_000, 50), tall)]:
        X, y = regression(*size)
        for name, fit in ways.items():
            yield least_squares(name, X, y, fit, targets)
    yield least_squares("frame", pd.DataFrame(X), y, LeastSquares())
    yield least_squares("far from zero", X + 100, y, LeastSquares(), {"Ridge": 2})
    weights = RNG.random(len(X))
    yield least_squares("weighted", X, y, LeastSquares(), sample_weight=weights)
    yield least_squares("correlated", *regression(1_000_000, 50, 10), LeastSquares(), tall)
    yield least_squares("estimator(X, y)", *regression(20_000, 1000), LeastSquares(), wide)
    yield least_squares("correlated", *regression(20_000, 1000, 10), LeastSquares(), wide)
    name = "memory of least squares, 1,000,000 x 50"
    yield Case(name, lambda: LeastSquares()(X, y), {}, megabytes=peak, budget=100)


def grid_search(rows, features, shared=0, targets=None):
    X, y = regression(rows, features, shared)
    alphas, cv = np.logspace(-2, 4, 10), model_selection.KFold(5, shuffle=True, random_state=0)
    search = model_selection.GridSearchCV(Ridge(), {"alpha": alphas}, cv=cv)

    def by_hand():
        """Ridge takes an alpha for each target, so one fit on copies of y tries them all."""
        copies, scores = np.tile(y[:, None], len(alphas)), []
        for train, test in cv.split(X):
            ridge = Ridge(alphas, solver="cholesky", copy_X=False).fit(X[train], copies[train])
            scores.append(r2_score(copies[test], ridge.predict(X[test]), multioutput="raw_values"))
        means = np.mean(scores, axis=0)
        Ridge(alphas[means.argmax()], solver="cholesky").fit(X, y)
        return means

    peers = {
        "GridSearchCV(Ridge)": lambda: search.fit(X, y).cv_results_["mean_test_score"],
        "Ridge(alphas)": by_hand,
    }
    if features >= 1000:  # Its 51 fits are too slow to time again and again.
        del peers["GridSearchCV(Ridge)"]
    ours = GridSearchCV(LeastSquares(), {"alpha": alphas})
    return Case(
        f"grid search, 5 folds x 10 alphas: {rows:,} x {features:,}"
        + ", correlated" * bool(shared),
        lambda: ours(X, y).cv_results_["mean_test_score"],
        peers,
        targets or {},
        check=close,
        drain=False,
    )


def gradient_descent(optimizer, interface, regress=False):
    """Rows stay in order, so that all three must arrive at the same weights."""
    X = RNG.standard_normal((20_000, 32), np.float32)
    scores = X @ RNG.standard_normal((32, 10))
    y = scores.astype(np.float32) if regress else scores.argmax(axis=1)
    kind, peer, loss = (
        (GradientDescentRegressor, skorch.NeuralNetRegressor, nn.MSELoss)
        if regress
        else (GradientDescentClassifier, skorch.NeuralNetClassifier, nn.CrossEntropyLoss)
    )
    loss_of = nn.functional.mse_loss if regress else nn.functional.cross_entropy
    mlp = nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 10))
    settings = {"optimizer": optimizer, "lr": 0.01, "max_epochs": 3, "batch_size": 64}

    def weights(module):
        return nn.utils.parameters_to_vector(module.parameters()).detach()

    def ours():
        estimator = kind(mlp, shuffle=False, **settings)
        return weights(estimator.fit(X, y).model_ if interface == "fit" else estimator(X, y))

    def with_skorch():
        options = {"criterion": loss, "train_split": None, "verbose": 0}
        net = peer(copy.deepcopy(mlp), **options, **settings)
        return weights(net.fit(X, y).module_)

    def by_hand():
        module, features, labels = copy.deepcopy(mlp), torch.from_numpy(X), torch.from_numpy(y)
        stepper = optimizer(module.parameters(), lr=0.01)
        for _ in range(3):
            for rows in torch.arange(len(X)).split(64):
                stepper.zero_grad()
                loss_of(module(features[rows]), labels[rows]).backward()
                stepper.step()
        return weights(module)

    return Case(
        f"gradient descent, small MLP, batch 64: {optimizer.__name__}, {interface}"
        + ", regression" * regress,
        ours,
        {"skorch": with_skorch, "hand-written loop": by_hand},
        {"skorch": 1.5, "hand-written loop": 1 / 1.1},
        check=close,
        drain=False,
    )


def scoring(rows, features):
    X, y = regression(rows, features)
    size, cv = f"{rows:,} x {features}", model_selection.KFold(5, shuffle=True, random_state=0)
    ours, peer = LeastSquares()(X, y), LinearRegression().fit(X, y)

    def predict():
        return X @ peer.coef_ + peer.intercept_

    def r2(y, predicted):
        return 1 - np.mean((y - predicted) ** 2) / y.var()

    def folds():
        return [r2(y[b], ridge(X.take(a, 0), y[a])(X.take(b, 0))) for a, b in cv.split(X)]

    def ridge(X, y):
        """The normal equations. It centres X in place."""
        X -= (mean := X.mean(axis=0))
        coef = np.linalg.solve(X.T @ X + np.eye(features), X.T @ y)
        return lambda X: X @ coef + (y.mean() - mean @ coef)

    def unchecked():
        with config_context(assume_finite=True, skip_parameter_validation=True):
            return Ridge().fit(X, y).coef_

    jobs = {
        "predict": (lambda: ours.predict(X), lambda: peer.predict(X), predict),
        "score": (lambda: ours.score(X, y), lambda: peer.score(X, y), lambda: r2(y, predict())),
        "cross_validate": (
            lambda: cross_validate(LeastSquares(alpha=1), X, y)["test_score"],
            lambda: model_selection.cross_validate(Ridge(), X, y, cv=cv)["test_score"],
            folds,
        ),
        "from_sklearn(Ridge)": (
            lambda: toys.from_sklearn(Ridge())(X, y).coef_,
            lambda: Ridge().fit(X, y).coef_,
            unchecked,
        ),
    }
    for name, (run, usual, expert) in jobs.items():
        peers = {"scikit-learn": usual, "the arithmetic, unchecked": expert}
        yield Case(f"other estimator calls, {size}: {name}", run, peers, check=close, drain=False)


def cases():
    yield from scoring(100, 5)
    yield from scoring(500_000, 50)
    yield gradient_descent(torch.optim.SGD, "estimator(X, y)")
    yield gradient_descent(torch.optim.Adam, "fit")
    yield gradient_descent(torch.optim.Adam, "fit", regress=True)
    yield grid_search(200, 5)
    for shared in 0, 10:
        yield grid_search(200_000, 50, shared, {"GridSearchCV(Ridge)": 3, "Ridge(alphas)": 1})
    yield grid_search(20_000, 1000, 10, {"Ridge(alphas)": 1})
    yield from least_squares_cases()
