"""``from_sklearn``."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import scipy.sparse
import sklearn.base
import torch
from sklearn.utils import get_tags

from toys.core.errors import reraise
from toys.core.pickling import kept_as
from toys.core.schema import Schema
from toys.estimators.arguments import as_dataset
from toys.estimators.base import BaseEstimator, is_learnt
from toys.estimators.data import targets
from toys.estimators.design import Design, steps_of
from toys.estimators.matrices import as_array
from toys.estimators.model import Model, offered
from toys.estimators.reading import WHOLE, Chunk, chunks
from toys.estimators.streaming import Data, head

_USUAL_SCORES = (sklearn.base.ClassifierMixin.score, sklearn.base.RegressorMixin.score)


def from_sklearn(estimator: Any, *, batch_size: int | None = None) -> "Wrapped":
    """Make a scikit-learn estimator callable on datasets.

    It gets the feature columns flattened into one matrix, which is sparse if any of them is. With
    a ``batch_size`` it gets that many rows at a time, through ``partial_fit``.

    >>> from sklearn.tree import DecisionTreeClassifier
    >>> tree = toys.from_sklearn(DecisionTreeClassifier())
    >>> tree([1, 2, 8, 9], ["low", "low", "high", "high"], max_depth=1).predict([7])
    array(['high'], dtype=object)
    """
    if isinstance(estimator, type) or not hasattr(estimator, "fit"):
        raise TypeError(f"expected an instance of a scikit-learn estimator, not {estimator!r}.")
    return Wrapped(estimator, batch_size=batch_size)


@kept_as("scikit-learn estimator")
class Wrapped(BaseEstimator):
    """Settings that are not its own go to ``estimator``."""

    _reads_streams = True

    def __init__(self, estimator: Any, *, batch_size: int | None = None) -> None:
        self.estimator = estimator
        self.batch_size = batch_size

    @property
    def supervised(self) -> bool:  # type: ignore[override]
        return _needs_target(self.estimator)

    def set_params(self, **settings: Any) -> Self:
        own = ("estimator", "batch_size")
        super().set_params(
            **{k if k.split("__")[0] in own else f"estimator__{k}": v for k, v in settings.items()}
        )
        return self

    def overridden(self, overrides: Mapping[str, Any]) -> Self:
        """The estimator's names come first here: it may have a ``batch_size`` too."""
        inner = self.estimator.get_params(deep=False)
        return super().overridden(
            {f"estimator__{k}" if k.split("__")[0] in inner else k: v for k, v in overrides.items()}
        )

    def learn(self, ds: Data) -> torch.nn.Module:
        return self._learn(ds, "fit")[0]

    def _learn(self, ds: Data, method: str) -> tuple[torch.nn.Module, Any]:
        """The model, and what the estimator's own ``method`` returned."""
        estimator = sklearn.base.clone(self.estimator)
        fit, options = getattr(estimator, method), {}
        if self.batch_size is not None:
            if not hasattr(estimator, "partial_fit"):
                raise TypeError(
                    f"{type(estimator).__name__} has no partial_fit, so it cannot learn batch by "
                    "batch. Leave batch_size=None."
                )
            fit = estimator.partial_fit
            if sklearn.base.is_classifier(estimator):
                options["classes"] = np.unique(targets(ds))
        model = WrappedModel(estimator, Design(estimator, head(ds)))
        size = WHOLE if self.batch_size is None else {"batch_size": self.batch_size}
        for chunk in chunks(ds, size, supervised=self.supervised, raw=True, sparse=True):
            target = [] if chunk.target is None else [as_array(chunk.target)]
            result = fit(model.design(chunk), *target, **options)
        return model, result

    def offers(self, method: str) -> bool:
        return hasattr(self.estimator, method)

    @offered
    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """The estimator's own, which may differ from ``transform`` so as not to leak the target."""
        if self.batch_size is not None:
            return self.fit(X, y).transform(X)
        data = self.dataset([as_dataset(self, X, y, reset=True)])
        model, result = self._learn(data, "fit_transform")
        self.model_ = self.finished(model, head(data))
        return result

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.estimator)


def _needs_target(estimator: Any) -> bool:
    tags = get_tags(estimator)
    is_predictor = tags.estimator_type in ("classifier", "regressor")
    # A pipeline does not pass its steps' tag on.
    return is_predictor or tags.target_tags.required or any(map(_needs_target, steps_of(estimator)))


@kept_as("scikit-learn model")
class WrappedModel(Model):
    """A fitted scikit-learn estimator, ``estimator_``, whose learnt attributes it shows."""

    takes = "matrix"
    batch_size = None
    keeps_sparse = True

    def __init__(self, estimator: Any, design: Design) -> None:
        super().__init__()
        self.estimator_, self.design = estimator, design

    def __getattr__(self, name: str) -> Any:
        if is_learnt(name) and "estimator_" in vars(self):
            return getattr(self.estimator_, name)
        return super().__getattr__(name)

    def offers(self, method: str) -> bool:
        return hasattr(self.estimator_, method)

    def arranger(self) -> Any:
        return list

    def forward(self, *columns: Any) -> torch.Tensor:
        """Predictions, with labels that are no numbers as positions in ``classes_``."""
        first = columns[0]
        rows = range(first.shape[0] if scipy.sparse.issparse(first) else len(first))
        chunk = Chunk(rows, list(columns), None, Schema(tuple, ()))
        result = self.respond("predict" if self.offers("predict") else "transform", chunk)
        result = result.toarray() if scipy.sparse.issparse(result) else np.asarray(result)
        if result.dtype.kind not in "biuf":
            result = np.searchsorted(self.classes_, result)
        return torch.tensor(result)

    def respond(self, method: str, chunk: Chunk) -> Any:
        X = self.design(chunk)
        try:
            return getattr(self.estimator_, method)(X)
        except Exception as error:
            reraise(error, f"in {method} of rows {chunk.rows[0]} to {chunk.rows[-1]}")

    @offered
    def decision_function(self, *datasets: Any, **loader: Any) -> Any:
        return self._over("decision_function", datasets, loader)

    @offered
    def transform(self, *datasets: Any, **loader: Any) -> Any:
        return self._over("transform", datasets, loader)

    def score(self, *datasets: Any, scoring: Any = None, shard: bool = False, **loader: Any) -> Any:
        """Without ``scoring``, the estimator's own; an unusual one gets all the rows at once."""
        last = [self.estimator_, *steps_of(self.estimator_)][-1]
        if scoring is not None or getattr(type(last), "score", None) in _USUAL_SCORES:
            return super().score(*datasets, scoring=scoring, shard=shard, **loader)
        data = self._scorable(datasets)
        (chunk,) = self.chunks(data, loader | WHOLE, with_target=self.supervised)
        target = [] if chunk.target is None else [as_array(chunk.target)]
        return float(self.estimator_.score(self.design(chunk), *target))
