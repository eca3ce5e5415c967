"""Run by torchrun: each rank writes what it fitted and scored to a file in the given folder."""

import json
import sys
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
from sklearn.linear_model import LogisticRegression
from torch import nn

import toys
from toys.supervised import GradientDescentClassifier, GradientDescentRegressor, LeastSquares

RNG = np.random.default_rng(0)
X = np.sort(RNG.normal(5, 1, (4001, 1)), axis=0) + RNG.normal(size=(4001, 3))
Y = X @ [1, 2, 3] + RNG.normal(size=4001)
W = RNG.random(4001)
LABELS = np.where(Y > 30, "high", "low")


def weights(model):
    return torch.cat([t.flatten().double() for t in model.state_dict().values()]).tolist()


def must_equal_one_process(shard):
    fit = LeastSquares(shard=shard)
    collinear = np.c_[X, X[:, 0] - X[:, 1], np.full(4001, 0.1)]
    stream = toys.stream([0, 1], lambda k: zip(X[k::2], Y[k::2], strict=True))
    line, logistic = fit(X, Y), toys.from_sklearn(LogisticRegression())(X, LABELS)
    # Whole batches of equal shares give the one-process gradient.
    descent = GradientDescentRegressor(
        lambda: nn.Linear(3, 1).double(),
        optimizer=torch.optim.SGD,
        batch_size=60,
        max_epochs=4,
        random_state=0,
        shard=shard,
    )(X[:60], Y[:60], validation=(X[60:61], Y[60:61]))
    weighted = GradientDescentClassifier(
        lambda: nn.Linear(3, 2).double(),
        optimizer=torch.optim.SGD,
        class_weight="balanced",
        max_epochs=4,
        random_state=0,
        shard=shard,
    )(X[::67], LABELS[::67], sample_weight=W[::67], validation=(X[::500], LABELS[::500]))
    scores = logistic.score(X, LABELS, scoring=["roc_auc", "f1_macro"], shard=shard)
    default = GradientDescentRegressor(lr=0, max_epochs=1, random_state=0, shard=shard)(X, Y)
    return {
        "least squares": weights(line),
        "collinear": weights(fit(collinear, Y)),
        "ridge": weights(fit(X, Y, alpha=9, fit_intercept=False)),
        "one row": weights(fit(X[:1], Y[:1], fit_intercept=False)),
        "weighted": weights(fit(X, Y, sample_weight=W)),
        "refined": weights(fit(X + 9 * X[:, :1], Y)),
        "weighted score": line.score(X, Y, sample_weight=W, shard=shard),
        "weighted descent": weights(weighted) + weighted.history_["validation_loss"],
        "two rows": weights(fit(X[:2], Y[:2])),
        "stream": weights(fit(stream)),
        "scores": [
            line.score(X, Y, shard=shard),
            line.score(stream, shard=shard),
            *scores.values(),
        ],
        "score of one row": line.score(X[:1], Y[:1], scoring="neg_max_error", shard=shard),
        "descent": weights(descent) + [loss for each in descent.history_.values() for loss in each],
        "default module": weights(default),
    }


def rows_read():
    seen = []
    counted = toys.map(toys.columns(np.arange(11.0)), lambda x: seen.append(x) or x, column=0)
    LeastSquares(shard=True)(counted, np.arange(11)).score(counted, np.arange(11), shard=True)
    return seen


def failure(run):
    try:
        run()
    except (ValueError, RuntimeError, FloatingPointError) as error:
        return str(error)


def main(folder):
    dist.init_process_group("gloo")
    torch.manual_seed(dist.get_rank())
    holed = X.copy()
    holed[-1, 1] = np.nan
    layers = nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Dropout(0.1), nn.Linear(8, 2)
    classifier = GradientDescentClassifier(
        nn.Sequential(*layers), lr=0.01, max_epochs=9, batch_size=128, validation=0.1, shard=True
    )(X, LABELS)
    diverging = GradientDescentRegressor(
        nn.Linear(3, 1), optimizer=torch.optim.SGD, lr=1e3, shard=True
    )
    results = {
        "bad row": failure(lambda: LeastSquares(shard=True)(holed, Y)),
        "bad loss": failure(lambda: diverging(X, Y)),
        "sharded": must_equal_one_process(True),
        "alone": must_equal_one_process(False),
        "rows": rows_read(),
        "classifier": weights(classifier),
        "accuracy": classifier.score(X, LABELS, shard=True),
    }
    Path(folder, f"{dist.get_rank()}.json").write_text(json.dumps(results))
    dist.destroy_process_group()


if __name__ == "__main__":
    main(sys.argv[1])
