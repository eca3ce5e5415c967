"""``GridSearchCV``."""

from typing import Any

import numpy as np
import scipy.stats
import torch
from sklearn.model_selection import ParameterGrid
from sklearn.utils import get_tags

from toys.core.pickling import exported_by
from toys.estimators.base import BaseEstimator
from toys.estimators.scoring import is_metric
from toys.model_selection.validation import as_estimator, evaluate
from toys.view import View


@exported_by("toys.model_selection")
class GridSearchCV(BaseEstimator):
    """Cross-validates every combination of settings, and refits the best on all the rows.

    The model has ``best_params_``, ``best_score_``, ``best_index_`` and ``cv_results_``, as in
    scikit-learn. The other arguments are those of :func:`cross_validate`.

    >>> ridge = toys.supervised.LeastSquares()
    >>> search = toys.model_selection.GridSearchCV(ridge, {"alpha": [0, 9]})
    >>> search(np.arange(20), 3 * np.arange(20)).best_params_
    {'alpha': 0}
    """

    def __init__(
        self,
        estimator: Any,
        param_grid: Any,
        cv: Any = 5,
        scoring: Any = None,
        n_jobs: int | None = None,
        *,
        groups: Any = None,
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.cv = cv
        self.scoring = scoring
        self.n_jobs = n_jobs
        self.groups = groups

    @property
    def supervised(self) -> bool:  # type: ignore[override]
        return as_estimator(self.estimator).supervised

    def learn(self, ds: View) -> torch.nn.Module:
        if isinstance(self.scoring, list | tuple | set | dict) or is_metric(self.scoring):
            raise ValueError(
                f"a search needs one score of which more is better, not {self.scoring!r}. "
                "Give a scorer's name, or use sklearn.metrics.make_scorer."
            )
        estimator, settings = as_estimator(self.estimator), list(ParameterGrid(self.param_grid))
        if not settings:
            raise ValueError("param_grid has no settings. Give a dict of lists of values.")
        trials = evaluate(estimator, ds, settings, self.cv, self.scoring, self.n_jobs, self.groups)
        results = _tabulated(settings, trials)
        best = int(results["rank_test_score"].argmin())
        if np.isnan(results["mean_test_score"][best]):
            raise ValueError(
                "every setting scored NaN on some fold, so none is best. "
                "Use fewer folds, or a score that is defined for each of them."
            )
        model: Any = estimator(ds, **settings[best])
        model.cv_results_, model.best_index_ = results, best
        model.best_params_, model.best_score_ = settings[best], results["mean_test_score"][best]
        return model  # type: ignore[no-any-return]

    @property
    def best_estimator_(self) -> BaseEstimator:
        """The fitted estimator with the best settings."""
        best = as_estimator(self.estimator).overridden(self.best_params_)
        best.model_ = self.model_
        return best

    def offers(self, method: str) -> bool:
        return (self.model_ if "model_" in vars(self) else as_estimator(self.estimator)).offers(
            method
        )

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.estimator)


def _tabulated(settings: list[dict[str, Any]], trials: dict[str, Any]) -> dict[str, Any]:
    """scikit-learn's ``cv_results_``."""
    results: dict[str, Any] = {"params": settings}
    for name in dict.fromkeys(name for each in settings for name in each):
        values = np.fromiter((each.get(name) for each in settings), object, len(settings))
        results[f"param_{name}"] = np.ma.array(values, mask=[name not in each for each in settings])
    for k, scores in enumerate(trials["test_score"].T):
        results[f"split{k}_test_score"] = scores
    for name, values in trials.items():
        results[f"mean_{name}"], results[f"std_{name}"] = values.mean(axis=1), values.std(axis=1)
    means = np.nan_to_num(results["mean_test_score"], nan=-np.inf)
    results["rank_test_score"] = scipy.stats.rankdata(-means, "min").astype(np.int32)
    return results
