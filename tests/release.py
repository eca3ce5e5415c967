"""What release 0.1.0 stored and promised, as programs that use only public names.

Run under that release (commit 8d63b4a), ``python -m tests.release`` wrote
``tests/fixtures/release-0.1.0``. Every later release is held to those files, so never write them
again.
"""

import json
import pickle
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from torch import nn
from torch.utils.data import WeightedRandomSampler

import toys
from tests.support import Foreign, plain
from toys.collate import Pad, Stack, Tuple
from toys.model_selection import GridSearchCV, folds
from toys.samplers import FixedBucketSampler, SortedBucketSampler, TokenBudgetSampler
from toys.supervised import GradientDescentClassifier, GradientDescentRegressor, LeastSquares
from toys.transforms import Clip, OneHot, Vocab

FOLDER = Path(__file__).parent / "fixtures" / "release-0.1.0"

N = 24
LENGTHS = [1 + i * 7 % 11 for i in range(N)]
CLASSES = [i * i % 3 for i in range(N)]
TEXTS = toys.columns(i=range(N), text=[[1] * n for n in LENGTHS])
PAIRS = [(i, -i) for i in range(N)]


def noise(_, rng):
    return int(rng.integers(10**6))


def epochs(loader):
    return [plain(list(loader)) for _ in range(2)]


def numbers(rows):
    return [row["i"] for row in rows]


def loader_for(name):
    options = {
        "in order": {"batch_size": 5},
        "shuffled": {"batch_size": 5, "shuffle": True},
        "drop_last": {"batch_size": 5, "shuffle": True, "drop_last": True},
        "sharded": {"batch_size": 5, "shuffle": True, "shard": (1, 2)},
        "bucket": {"batch_size": 5, "shuffle": True, "bucket": "text"},
        "max_tokens": {"max_tokens": 30, "shuffle": True, "bucket": "text"},
        "sampler": {"batch_size": 5, "sampler": WeightedRandomSampler([1] * N, N)},
        "batch_sampler": {"batch_sampler": FixedBucketSampler(LENGTHS, 4, 2, shuffle=True)},
    }[name]
    ds = toys.augment(TEXTS, lambda i, rng: i * 10**6 + noise(i, rng), column="i")
    return toys.batches(ds, seed=7, collate_fn=numbers, **options)


LOADERS = "in order,shuffled,drop_last,sharded,bucket,max_tokens,sampler,batch_sampler".split(",")


def augmented(ds):
    return epochs(toys.batches(ds, 5, shuffle=True, seed=3, collate_fn=list))


def twice(ds):
    return toys.augment(toys.augment(ds, noise, column=1), noise, column=0)


def unseeded():
    torch.manual_seed(5)
    return epochs(toys.batches(twice(PAIRS), 5, shuffle=True))


def parts(**options):
    return [list(part) for part in toys.split(range(N), [0.5, 0.25, 0.25], seed=2, **options)]


def tested(**options):
    return [list(test) for _, test in folds(range(N), 3, seed=2, **options)]


DRAWS = {
    "shuffle": lambda: list(toys.shuffle(range(N), seed=4)),
    "mix": lambda: list(toys.mix(range(9), range(9, N), seed=4)),
    "mix by weight": lambda: list(toys.mix(range(4), range(4, N), weights=[1, 1], length=30)),
    "split": parts,
    "stratified split": lambda: parts(stratify=CLASSES),
    "ordered stratified split": lambda: parts(stratify=CLASSES, shuffle=False),
    "folds": tested,
    "stratified folds": lambda: tested(stratify=CLASSES),
    "sorted buckets": lambda: epochs(SortedBucketSampler(LENGTHS, 4, 2, True, seed=1)),
    "fixed buckets": lambda: epochs(FixedBucketSampler(LENGTHS, 4, 3, shuffle=True, seed=1)),
    "token budget": lambda: epochs(TokenBudgetSampler(LENGTHS, 30, True, seed=1)),
    "augment of rows": lambda: augmented(toys.augment(range(N), noise)),
    "augment of two columns": lambda: augmented(twice(toys.columns(range(N), range(N)))),
    "augment of foreign rows": lambda: augmented(twice(Foreign(PAIRS))),
    "augment under select": lambda: augmented(toys.select(twice(Foreign(PAIRS)), 1)),
    "augment under zip": lambda: augmented(toys.zip(*[toys.augment(range(N), noise)] * 2)),
    "augment under concat": lambda: augmented(toys.concat(PAIRS[:5], twice(PAIRS)[::2])),
    "augment under windows": lambda: augmented(toys.windows(toys.augment(range(9), noise), 2)),
    "augment without a seed": unseeded,
    **{f"loader, {name}": lambda name=name: epochs(loader_for(name)) for name in LOADERS},
}

X = np.sin(np.arange(N * 3).reshape(N, 3) ** 1.5)
Y = X @ [1.0, -2.0, 0.5] + 3
LABELS = np.where(Y > 3, "high", "low")
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])
KINDS = pd.DataFrame({"kind": pd.Categorical(list("xyz") * (N // 3)), "name": list("pq") * 12})
TOKENS = toys.columns(ids=[[1 + i % 3] * n for i, n in enumerate(LENGTHS)])
QUICK = {"max_epochs": 2, "random_state": 0}


class Constant(toys.Model):
    def forward(self, *columns):
        return torch.full((len(columns[0]),), self.value_)


class Median(toys.BaseEstimator):
    def learn(self, ds):
        model = Constant()
        model.value_ = float(np.median(toys.arrays(ds)[-1]))
        return model


def bag():
    return nn.Sequential(nn.EmbeddingBag(4, 2, padding_idx=0))


def padded(rows):
    return Pad()([row["ids"] for row in rows])


def with_padding(**options):
    return GradientDescentClassifier(bag(), **QUICK)(toys.zip(TOKENS, LABELS), **options)


def validated():
    held_out = toys.zip(toys.concat(FRAME, FRAME)[::7], Foreign(Y[:7]))
    return GradientDescentRegressor(validation=held_out, **QUICK).fit(FRAME, Y)


MODELS = {
    "least-squares": (lambda: LeastSquares(alpha=0.1)(X, Y), X),
    "least-squares-named": (lambda: LeastSquares()(FRAME, Y), FRAME[["c", "a", "b"]]),
    "least-squares-fitted": (lambda: LeastSquares().fit(FRAME, Y), FRAME),
    "regressor": (lambda: GradientDescentRegressor(validation=0.25, **QUICK)(X, Y), X),
    "regressor-module": (lambda: GradientDescentRegressor(nn.Linear(3, 1), **QUICK)(X, Y), X),
    "regressor-validated": (validated, FRAME),
    "classifier-fitted": (lambda: GradientDescentClassifier(**QUICK).fit(X, LABELS), X),
    "classifier-padded": (lambda: with_padding(collate_fn={"ids": Pad()}), TOKENS),
    "classifier-zip-hint": (
        lambda: GradientDescentClassifier(bag(), **QUICK)(
            toys.hint(TOKENS, collate_fn=padded), LABELS
        ),
        toys.hint(TOKENS, collate_fn=padded),
    ),
    "sklearn": (lambda: toys.from_sklearn(LogisticRegression())(FRAME, LABELS), FRAME),
    "sklearn-fitted": (lambda: toys.from_sklearn(Ridge()).fit(X, Y), X),
    "sklearn-unsupervised": (lambda: toys.from_sklearn(KMeans(2, random_state=0))(X), X),
    "sklearn-categories": (
        lambda: toys.from_sklearn(make_pipeline(OneHotEncoder(), Ridge()))(KINDS, Y),
        KINDS,
    ),
    "search": (lambda: GridSearchCV(LeastSquares(), {"alpha": [0.1, 9]}, 2)(X, Y), X),
    "search-fitted": (lambda: GridSearchCV(Ridge(), {"alpha": [0.1, 9]}, 2).fit(X, Y), X),
    "own-estimator": (lambda: Median().fit(X, Y), X),
    "module": (lambda: toys.Model(nn.Linear(3, 1)), X),
}
"""A function that fits each kind of model or estimator, and the features to predict from."""

WORDS = [["to", "be", "or"], ["to", ("to", "be"), "é"]]


def helpers():
    """The objects that people pickle beside a model."""
    return [
        Vocab(WORDS, specials=["<end>"]),
        Vocab.labels(["b", "a"]),
        Clip(2),
        OneHot(3),
        Tuple(Pad(-1, mask=True), Stack(torch.float32), toys.collate.List(), toys.collate.Pack()),
    ]


def write():
    assert toys.__version__ == "0.1.0" and not FOLDER.exists()
    FOLDER.mkdir()
    pinned = {"draws": {name: plain(draw()) for name, draw in DRAWS.items()}}
    pinned |= {"states": {}, "predictions": {}}
    for name in LOADERS:
        loader = loader_for(name)
        list(loader), list(islice(loader, 2))
        pinned["states"][name] = loader.state_dict()
    for name, (fit, features) in MODELS.items():
        model = fit()
        (FOLDER / f"{name}.pickle").write_bytes(pickle.dumps(model))
        pinned["predictions"][name] = model.predict(features).tolist()
        if name == "regressor":
            torch.save(model, FOLDER / "regressor.pt")
    (FOLDER / "helpers.pickle").write_bytes(pickle.dumps(helpers()))
    helpers()[0].save(FOLDER / "vocab.json")
    helpers()[1].save(FOLDER / "labels.json")
    (FOLDER / "pinned.json").write_text(json.dumps(pinned) + "\n")


if __name__ == "__main__":
    from tests import release  # So that the pickles name this module, and not __main__.

    release.write()
