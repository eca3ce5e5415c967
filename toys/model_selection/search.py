"""``GridSearchCV``."""

import copy
import time
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.stats
import torch
from sklearn.metrics import get_scorer
from sklearn.model_selection import ParameterGrid
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from toys.core.pickling import exported_by
from toys.estimators.base import BaseEstimator, learnt, with_roles
from toys.estimators.model import Model
from toys.estimators.scoring import is_metric
from toys.estimators.streaming import head
from toys.estimators.weights import Weights
from toys.model_selection.validation import as_estimator, evaluate
from toys.view import View


@exported_by("toys.model_selection")
class GridSearchCV(BaseEstimator):
    """Cross-validates every combination of settings, and refits the best on all the rows.

    The model has ``best_params_``, ``best_score_``, ``best_index_``, ``best_estimator_``,
    ``cv_results_``, ``scorer_``, ``n_splits_``, ``refit_time_`` and ``multimetric_``, as in
    scikit-learn. Give ``target=`` and ``sample_weight=`` in the call, as to any estimator.

    :param estimator: one of toys or of scikit-learn.
    :param param_grid: a dict from each setting's name to a list of values, or a list of such dicts.
    :param cv: as in :func:`cross_validate`.
    :param scoring: a scikit-learn scorer or its name, or a list or dict of those.
    :param n_jobs: how many fits joblib runs at once.
    :param groups: as in :func:`cross_validate`.
    :param by: likewise.
    :param refit: with several scores, the name of the one that decides.
    :param return_train_score: whether ``cv_results_`` also has scores on the training rows.

    >>> ridge = toys.supervised.LeastSquares()
    >>> search = toys.model_selection.GridSearchCV(ridge, {"alpha": [0, 9]})
    >>> search(np.arange(20), 3 * np.arange(20)).best_params_
    {'alpha': 0}
    """

    # For a search that was pickled before it had these.
    refit: str | bool = True
    return_train_score = False
    by: Any = None

    def __init__(
        self,
        estimator: Any,
        param_grid: Any,
        cv: Any = 5,
        scoring: Any = None,
        n_jobs: int | None = None,
        *,
        groups: Any = None,
        by: Any = None,
        refit: str | bool = True,
        return_train_score: bool = False,
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.cv = cv
        self.scoring = scoring
        self.n_jobs = n_jobs
        self.groups = groups
        self.by = by
        self.refit = refit
        self.return_train_score = return_train_score

    @property
    def supervised(self) -> bool:  # type: ignore[override]
        return as_estimator(self.estimator).supervised

    def learn(self, ds: View, sample_weight: Weights = None) -> torch.nn.Module:
        decisive, settings = self._decisive(), list(ParameterGrid(self.param_grid))
        if not settings:
            raise ValueError("param_grid has no settings. Give a dict of lists of values.")
        estimator = with_roles(as_estimator(self.estimator), self._roles)
        how = self.cv, self.scoring, self.n_jobs, self.groups, self.by, self.return_train_score
        trials = evaluate(estimator, ds, sample_weight, settings, *how)
        results = _tabulated(settings, trials)
        best = int(results[f"rank_{decisive}"].argmin())
        if np.isnan(score := results[f"mean_{decisive}"][best]):
            raise ValueError(
                "every setting scored NaN on some fold, so none is best. "
                "Use fewer folds, or a score that is defined for each of them."
            )
        start, chosen = time.perf_counter(), estimator.overridden(settings[best])
        model = chosen.finished(learnt(chosen, ds, sample_weight), head(ds))
        vars(model).update(
            refit_time_=time.perf_counter() - start,
            cv_results_=results,
            best_index_=best,
            best_params_=settings[best],
            best_score_=score,
            n_splits_=trials[decisive].shape[1],
            multimetric_=isinstance(self._scorers(), dict),
        )
        unsaved = {"best_estimator_": self._holding(copy.copy(model)), "scorer_": self._scorers()}
        vars(model).update(unsaved, _unsaved=tuple(unsaved))
        return model

    def _scorers(self) -> Any:
        if isinstance(self.scoring, list | tuple | set):
            return {name: get_scorer(name) for name in self.scoring}
        if isinstance(self.scoring, Mapping):
            return {name: get_scorer(each) for name, each in self.scoring.items()}
        return get_scorer(self.scoring) or _own_score

    def _decisive(self) -> str:
        """The name in the results of the score that chooses the best settings."""
        scorers = self._scorers()
        named = scorers if isinstance(scorers, dict) else {"score": scorers}
        name = "score" if self.refit is True and named is not scorers else self.refit
        if not isinstance(name, str) or name not in named:
            allowed = f"one of {list(named)}" if named is scorers else "True for a single score"
            raise ValueError(
                f"a search refits the best settings, so refit= must be {allowed}, "
                f"not {self.refit!r}."
            )
        if is_metric(named[name]):
            raise ValueError(
                f"a search needs a score of which more is better, not {named[name]!r}. Give a "
                "scorer's name, or use sklearn.metrics.make_scorer(metric, greater_is_better=...)."
            )
        return f"test_{name}"

    def _holding(self, model: Model) -> BaseEstimator:
        best = as_estimator(self.estimator).overridden(model.best_params_)
        best.model_ = model
        return best

    @property
    def best_estimator_(self) -> BaseEstimator:
        """The fitted estimator with the best settings."""
        best = self._holding(self.model_)
        best.__dict__.update({k: v for k, v in vars(self).items() if k.endswith("_in_")})
        return best

    @property
    def scorer_(self) -> Any:
        """The function of (estimator, X, y) that scored the folds, or a dict of them."""
        check_is_fitted(self, "model_")
        return self._scorers()

    def offers(self, method: str) -> bool:
        return (self.model_ if "model_" in vars(self) else as_estimator(self.estimator)).offers(
            method
        )

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.estimator)


def _own_score(estimator: Any, X: Any, y: Any = None, **options: Any) -> Any:
    return estimator.score(X, *([] if y is None else [y]), **options)


def _tabulated(settings: list[dict[str, Any]], trials: dict[str, Any]) -> dict[str, Any]:
    """scikit-learn's ``cv_results_``."""
    results: dict[str, Any] = {"params": settings}
    for name in dict.fromkeys(name for each in settings for name in each):
        values = np.fromiter((each.get(name) for each in settings), object, len(settings))
        results[f"param_{name}"] = np.ma.array(values, mask=[name not in each for each in settings])
    for name, values in trials.items():
        if name not in ("fit_time", "score_time"):
            results |= {f"split{k}_{name}": scores for k, scores in enumerate(values.T)}
        results[f"mean_{name}"], results[f"std_{name}"] = values.mean(axis=1), values.std(axis=1)
        if name.startswith("test_"):
            means = np.nan_to_num(results[f"mean_{name}"], nan=-np.inf)
            results[f"rank_{name}"] = scipy.stats.rankdata(-means, "min").astype(np.int32)
    return results
