"""Scoring a model by any of scikit-learn's scorers, with the predictions of one pass."""

import copy
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import accuracy_score, get_scorer, r2_score

from toys.core.errors import reraise
from toys.core.signatures import parameters_of

RESPONSES = ("predict", "predict_proba", "decision_function", "transform")
"""The methods that run a model over a dataset."""

Respond = Callable[[str], tuple[Any, Any, Any]]
"""From the name of one of the :data:`RESPONSES` to (its results, the targets, the weights)."""


def scored(model: Any, features: Callable[[], Any], respond: Respond, scoring: Any) -> Any:
    """One score, or a dict of them for a list of names or a dict of scorers."""
    predictions, targets, weights = respond("predict")
    if targets is not None and predictions.shape != targets.shape:
        if predictions.size == targets.size:  # (n, 1) against (n,) would broadcast to (n, n).
            predictions = predictions.reshape(targets.shape)
    if targets is not None and targets.ndim > 2:
        predictions, targets = (each.reshape(len(each), -1) for each in (predictions, targets))

    def score(scoring: Any) -> float:
        if scoring is None:
            scoring = accuracy_score if model.kind == "classifier" else _r2
        scorer = get_scorer(scoring) if not callable(scoring) else scoring
        options = {} if weights is None else _weighing(scorer, weights)
        if targets is not None and is_metric(scorer):
            try:
                return float(scorer(targets, predictions, **options))
            except Exception as error:
                reraise(error, "while scoring the NumPy arrays (targets, predictions)")
        X = features()
        answers = _Answers(model, X, {"predict": predictions}, respond)
        if targets is None:
            return float(scorer(answers, X, **options))
        return float(_for_all_classes(scorer, answers, targets)(answers, X, targets, **options))

    if isinstance(scoring, list | tuple | set):
        scoring = {name: name for name in scoring}
    if isinstance(scoring, Mapping):
        return {name: score(each) for name, each in scoring.items()}
    return score(scoring)


def _r2(targets: Any, predictions: Any, sample_weight: Any = None) -> Any:
    """``r2_score``, whose checks take longer than a linear model's predictions."""
    is_plain = targets.dtype == predictions.dtype == float and targets.ndim == predictions.ndim == 1
    if is_plain and sample_weight is None:
        with np.errstate(all="ignore"):
            spread = np.square(targets - targets.mean()).sum()
            score = 1 - np.square(targets - predictions).sum() / spread
        if np.isfinite(score):
            return score
    return r2_score(targets, predictions, sample_weight=sample_weight)


def _parameters(scorer: Any) -> Mapping[str, inspect.Parameter]:
    """Those of a function, or of the metric inside one of scikit-learn's scorers."""
    return parameters_of(getattr(scorer, "_score_func", scorer))


def _weighing(scorer: Any, weights: Any) -> dict[str, Any]:
    own = _parameters(scorer)
    if "sample_weight" not in own and all(p.kind != p.VAR_KEYWORD for p in own.values()):
        raise TypeError(
            f"the score {getattr(scorer, '__name__', scorer)} takes no sample_weight, so it would "
            "count all rows alike. Choose another, or give the function that parameter."
        )
    return {"sample_weight": weights}


def _for_all_classes(scorer: Any, answers: _Answers, targets: Any) -> Any:
    """A scorer of probabilities that copes with classes which only the model, or the rows, have."""
    methods = getattr(scorer, "_response_method", "predict")
    if methods == "predict" or targets.ndim > 1 or not hasattr(answers, "classes_"):
        return scorer
    present, known = np.unique(targets), answers.classes_
    if np.array_equal(present, known) or "labels" in scorer._kwargs:
        return scorer
    classes = np.union1d(present, known)
    if (
        len(classes) > len(known)
        and "predict_proba" in methods
        and hasattr(answers, "predict_proba")
    ):
        probabilities = np.zeros((len(targets), len(classes)))
        probabilities[:, classes.searchsorted(known)] = answers.predict_proba(answers.X)
        answers.known["predict_proba"], answers.classes_ = probabilities, classes
    if "labels" in _parameters(scorer):
        scorer = copy.copy(scorer)
        scorer._kwargs = {**scorer._kwargs, "labels": answers.classes_}
    return scorer


def is_metric(scoring: Any) -> bool:
    """Whether this is a function of (targets, predictions), not of (estimator, X, y)."""
    if not callable(scoring):
        return False
    parameters = list(parameters_of(scoring).values())
    is_named_scorer = any(each.name in ("y", "y_true") for each in parameters[2:3])
    required = [p for p in parameters if p.default is p.empty and p.kind < p.VAR_POSITIONAL]
    return len(required) == 2 and not is_named_scorer


class _Answers(BaseEstimator):  # type: ignore[misc]
    """Stands in for a fitted estimator, and knows its answers for ``X``."""

    def __init__(self, model: Any, X: Any, known: dict[str, Any], respond: Respond) -> None:
        self.model, self.X, self.known, self.respond = model, X, known, respond

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = self.model.kind
        return tags

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self.model, name)
        if name not in RESPONSES:
            return attribute

        def answer(X: Any) -> Any:
            if X is not self.X:
                return attribute(X)
            if name not in self.known:
                self.known[name] = self.respond(name)[0]
            return self.known[name]

        answer.__name__ = name  # Scorers tell probabilities from predictions by it.
        return answer
