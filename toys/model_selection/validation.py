"""``cross_validate``."""

import time
from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import NDArray
from sklearn.utils.parallel import Parallel, delayed

from toys.estimators.base import BaseEstimator, Settings
from toys.estimators.streaming import Data, head, needs_rows
from toys.estimators.wrapped import from_sklearn
from toys.model_selection.folding import Fold, folds_for
from toys.view import View


def cross_validate(
    estimator: Any,
    *datasets: Any,
    cv: Any = 5,
    scoring: Any = None,
    n_jobs: int | None = None,
    groups: Any = None,
) -> dict[str, NDArray[Any]]:
    """Fit and score on each fold, giving "test_score", "fit_time" and "score_time".

    An integer ``cv`` means :func:`folds`, stratified for a classifier; any scikit-learn splitter
    will do too. ``scoring`` is as in :meth:`toys.Model.score`; several give "test_<name>" for each.

    >>> line = toys.columns(np.arange(20), 3 * np.arange(20))
    >>> toys.model_selection.cross_validate(toys.supervised.LeastSquares(), line)["test_score"]
    array([1., 1., 1., 1., 1.])
    """
    estimator = as_estimator(estimator)
    results = evaluate(estimator, estimator.dataset(datasets), [{}], cv, scoring, n_jobs, groups)
    return {name: values[0] for name, values in results.items()}


def as_estimator(estimator: Any) -> BaseEstimator:
    return estimator if isinstance(estimator, BaseEstimator) else from_sklearn(estimator)


def evaluate(
    estimator: BaseEstimator,
    data: Data,
    settings: Settings,
    cv: Any,
    scoring: Any,
    n_jobs: int | None,
    groups: Any,
) -> dict[str, NDArray[Any]]:
    """Scores and times, each with a row for every setting and a column for every fold."""
    if not isinstance(data, View):
        raise needs_rows("cross-validation")
    shares_work = type(estimator).learn_many is not BaseEstimator.learn_many
    together = shares_work or effective_n_jobs(n_jobs) == 1
    lots = [settings] if together else [[each] for each in settings]
    jobs = (
        delayed(_try)(estimator, lot, k, fold, scoring)
        for k, fold in enumerate(folds_for(estimator, data, cv, groups))
        for lot in lots
    )
    trials = list(chain.from_iterable(Parallel(n_jobs)(jobs)))
    if not trials:
        raise ValueError("cv gave no folds. If it is a generator, pass a list instead.")
    return {
        name: np.reshape([trial[name] for trial in trials], (-1, len(settings))).T
        for name in trials[0]
    }


def _try(
    estimator: BaseEstimator, settings: Settings, k: int, fold: Fold, scoring: Any
) -> list[dict[str, float]]:
    train, test = fold
    trials: list[dict[str, float]] = []
    start = time.perf_counter()
    try:
        for learnt in estimator.learn_many(estimator.dataset([train]), settings):
            model, fitted = estimator.finished(learnt, head(train)), time.perf_counter()
            scores = model.score(test, scoring=scoring)
            scores = scores if isinstance(scores, Mapping) else {"score": scores}
            times = {"fit_time": fitted - start, "score_time": time.perf_counter() - fitted}
            trials.append(times | {f"test_{name}": score for name, score in scores.items()})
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
