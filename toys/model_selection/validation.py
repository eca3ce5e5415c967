"""``cross_validate``."""

import time
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import NDArray
from sklearn.utils import get_tags
from sklearn.utils.parallel import Parallel, delayed

from toys.blocks import Zipped
from toys.core.schema import Key, as_key
from toys.estimators.base import BaseEstimator, Settings, prepared, score_of, takes_weights
from toys.estimators.data import is_in_arrays
from toys.estimators.parts import part_of, row_numbers, stand_in
from toys.estimators.roles import is_column
from toys.estimators.streaming import Data, head, needs_rows
from toys.estimators.weights import Weights, nonzero
from toys.estimators.wrapped import from_sklearn
from toys.model_selection.folding import folds_for
from toys.model_selection.kernels import Kernel
from toys.node import node_of, read
from toys.ops.zip import zip_nodes
from toys.view import View

Part = tuple[View, Weights]

KEPT_BYTES = 2**28
"""Rows that several models will score are gathered once, if they take no more than this."""


def cross_validate(
    estimator: Any,
    *datasets: Any,
    cv: Any = 5,
    scoring: Any = None,
    n_jobs: int | None = None,
    groups: Any = None,
    by: Any = None,
    target: Key | None = None,
    sample_weight: Any = None,
    return_train_score: bool = False,
) -> dict[str, NDArray[Any]]:
    """Fit and score on each fold, giving "test_score", "fit_time" and "score_time".

    :param estimator: one of toys or of scikit-learn.
    :param datasets: zipped, they hold the features and the target.
    :param cv: a number of :func:`folds`, which are stratified for a classifier; a scikit-learn
        splitter; or a list of (train, test) row numbers.
    :param scoring: as in :meth:`toys.Model.score`. Several give "test_<name>" for each.
    :param n_jobs: how many fits joblib runs at once.
    :param groups: a column, which remains a feature, or one value for each row. A group stays on
        one side of each fold.
    :param by: likewise, such as a time. The folds then walk forward, as in :func:`folds`.
    :param target: its column, by name or position. By default it is the last.
    :param sample_weight: a column, which is then no feature, or one number for each row. It weighs
        both the fits and the scores.
    :param return_train_score: whether to score the training rows too, as "train_score".

    >>> line = toys.columns(np.arange(20), 3 * np.arange(20))
    >>> toys.model_selection.cross_validate(toys.supervised.LeastSquares(), line)["test_score"]
    array([1., 1., 1., 1., 1.])
    """
    estimator, data, weights = prepared(as_estimator(estimator), datasets, target, sample_weight)
    results = evaluate(
        estimator, data, weights, [{}], cv, scoring, n_jobs, groups, by, return_train_score
    )
    return {name: values[0] for name, values in results.items()}


def as_estimator(estimator: Any) -> BaseEstimator:
    return estimator if isinstance(estimator, BaseEstimator) else from_sklearn(estimator)


def evaluate(
    estimator: BaseEstimator,
    data: Data,
    weights: Weights,
    settings: Settings,
    cv: Any,
    scoring: Any,
    n_jobs: int | None,
    groups: Any,
    by: Any,
    scores_train: bool,
) -> dict[str, NDArray[Any]]:
    """Scores and times, each with a row for every setting and a column for every fold."""
    if not isinstance(data, View):
        raise needs_rows("cross-validation")
    shares_work = type(estimator).learn_many is not BaseEstimator.learn_many
    variants = [estimator] if shares_work else map(estimator.overridden, settings)
    pairwise = [get_tags(each).input_tags.pairwise for each in variants]
    kernel = Kernel(data, supervised=estimator.supervised) if any(pairwise) else None
    together = shares_work or (effective_n_jobs(n_jobs) == 1 and not kernel)
    lots = [settings] if together else [[each] for each in settings]

    def parts(train: View, test: View, kernel: Kernel | None) -> Iterator[Part]:
        for part in train, test:
            if kernel:
                view = kernel.between(row_numbers(part, data), row_numbers(train, data))
            else:
                view = part_of(part, data, held_out=part is test)
            yield view, None if weights is None else weights[row_numbers(part, data)]

    keys = [as_key(each) for each in (groups, by) if is_column(each)]
    if estimator._roles.names:
        keys = list(map(estimator._roles.moved, keys))
    else:
        head(data).schema.check_unambiguous(*keys)
    groups, by = 0 if is_column(groups) else groups, len(keys) - 1 if is_column(by) else by
    pairs = folds_for(estimator, stand_in(data, *keys, -1), cv, groups, by)
    jobs = (
        delayed(_try)(
            estimator, lot, k, *parts(*pair, kernel if cuts else None), scoring, scores_train
        )
        for k, pair in enumerate(pairs)
        for lot, cuts in zip(lots, pairwise, strict=False)
    )
    trials = list(chain.from_iterable(Parallel(n_jobs)(jobs)))
    if not trials:
        raise ValueError(
            "cv gave no folds. If it is a generator, pass list(cv) from before it was used up."
        )
    return {
        name: np.reshape([trial[name] for trial in trials], (-1, len(settings))).T
        for name in trials[0]
    }


def _try(
    estimator: BaseEstimator,
    settings: Settings,
    k: int,
    train: Part,
    test: Part,
    scoring: Any,
    scores_train: bool,
) -> list[dict[str, float]]:
    trials: list[dict[str, float]] = []
    target = -1 if estimator.supervised and estimator._roles.names else None

    def scores(model: Any, side: str, rows: View, weights: Weights) -> dict[str, float]:
        found = score_of(model, rows, scoring, target, weights)
        found = found if isinstance(found, Mapping) else {"score": found}
        return {f"{side}_{name}": score for name, score in found.items()}

    try:
        if not len(train[0]):
            raise ValueError("cv gave no rows to train on. Give each fold at least one.")
        test = (_gathered(test[0]), test[1]) if len(settings) > 1 else test
        start = time.perf_counter()
        for learnt in _learnt(estimator, settings, *train):
            model, fitted = estimator.finished(learnt, head(train[0])), time.perf_counter()
            found = scores(model, "test", *test)
            times = {"fit_time": fitted - start, "score_time": time.perf_counter() - fitted}
            trials.append(times | found | (scores(model, "train", *train) if scores_train else {}))
            start = time.perf_counter()
    except Exception as error:
        changed = settings[len(trials)] if len(trials) < len(settings) else {}
        error.add_note(
            f"in fold {k}, whose rows are numbered anew" + f", with {changed}" * bool(changed)
        )
        raise
    if len(trials) != len(settings):
        raise RuntimeError(f"learn_many gave {len(trials)} models for {len(settings)} settings.")
    return trials


def _learnt(estimator: BaseEstimator, settings: Settings, rows: View, weights: Weights) -> Any:
    if weights is None:
        return estimator.learn_many(rows, settings)
    kind = type(estimator) if takes_weights(estimator.learn_many) else BaseEstimator
    return kind.learn_many(estimator, rows, settings, sample_weight=nonzero(weights))


def _gathered(view: View) -> View:
    """The same rows, copied out of their arrays once so that each later pass only slices."""
    node = head(view)
    is_plain = node.length and is_in_arrays(node)
    if not is_plain or read(node, range(1)).nbytes * node.length > KEPT_BYTES:
        return view
    block = read(node)
    whole = zip_nodes(list(map(node_of, block.parts))) if type(block) is Zipped else node_of(block)
    keeps_names = whole.schema.names == node.schema.names
    return View(whole.replace(hints=node.hints)) if keeps_names else view
