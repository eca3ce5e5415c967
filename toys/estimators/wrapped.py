"""``from_sklearn``."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import scipy.sparse
import sklearn.base
import torch
from numpy.typing import NDArray
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from toys.core.errors import reraise
from toys.core.limits import check_listable
from toys.core.pickling import kept_as
from toys.core.schema import Schema
from toys.core.signatures import parameters_of
from toys.estimators.arguments import as_dataset, indexed_like
from toys.estimators.base import BaseEstimator, is_learnt, keep, prepared, takes_weights
from toys.estimators.data import targets
from toys.estimators.design import Design, steps_of
from toys.estimators.matrices import as_array
from toys.estimators.model import Model, offered
from toys.estimators.reading import WHOLE, ArrayChunk, chunks
from toys.estimators.streaming import Data, head
from toys.estimators.weights import Weights, no_weight, repeated

_USUAL_SCORES = (sklearn.base.ClassifierMixin.score, sklearn.base.RegressorMixin.score)


def from_sklearn(estimator: Any, *, batch_size: int | None = None) -> Wrapped:
    """Make a scikit-learn estimator callable on datasets.

    It gets the feature columns flattened into one matrix, which is sparse if any of them is. With
    a ``batch_size`` it gets that many rows at a time, through ``partial_fit``.

    :param estimator: an instance, which is cloned for each fit.
    :param batch_size: the rows for each call of ``partial_fit``. By default ``fit`` gets them all.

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

    def learn(self, ds: Data, sample_weight: Weights = None) -> torch.nn.Module:
        if sample_weight is not None and not _weight_names(self.estimator, self._method("fit")):
            name = type([self.estimator, *steps_of(self.estimator)][-1]).__name__
            ds, sample_weight = repeated(ds, sample_weight, name), None
        return self._run("fit", ds, sample_weight)[0]

    def _method(self, name: str) -> str:
        if self.batch_size is None:
            return name
        if not hasattr(self.estimator, "partial_fit"):
            raise TypeError(
                f"{type(self.estimator).__name__} has no partial_fit, so it cannot learn batch by "
                "batch. Leave batch_size=None."
            )
        return "partial_fit"

    def _run(self, method: str, ds: Data, weights: Weights) -> tuple[torch.nn.Module, Any]:
        """The model, and what the estimator's own ``method`` returned."""
        estimator, method = sklearn.base.clone(self.estimator), self._method(method)
        if self.batch_size is None:
            check_listable(head(ds).length, "from_sklearn without a batch_size")
        options = {}
        if self.batch_size is not None and sklearn.base.is_classifier(estimator):
            options["classes"] = np.unique(targets(ds))
        names = [] if weights is None else _weight_names(estimator, method) or ["sample_weight"]
        model = WrappedModel(estimator, Design(estimator, head(ds)))
        size = WHOLE if self.batch_size is None else {"batch_size": self.batch_size}
        result = None
        for chunk in chunks(
            ds, size, supervised=self.supervised, raw=True, sparse=True, weights=weights
        ):
            if chunk.weights is None or chunk.weights.any():
                target = [] if chunk.target is None else [as_array(chunk.target)]
                options |= dict.fromkeys(names, chunk.weights)
                result = getattr(estimator, method)(model.design(chunk), *target, **options)
        if not model.design.layout:
            raise no_weight()
        return model, result

    def offers(self, method: str) -> bool:
        return hasattr(self.estimator, method)

    def _fit_and(self, method: str, X: Any, y: Any, sample_weight: Any) -> Any:
        if self.batch_size is not None:
            return getattr(self.fit(X, y, sample_weight), method)(X)
        given = [as_dataset(self, X, y, reset=True)]
        estimator, data, weights = prepared(self, given, None, sample_weight)
        model, result = estimator._run(f"fit_{method}", data, weights)
        keep(self, estimator.finished(model, head(data)))
        return indexed_like(X, result)

    @offered
    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """The estimator's own, which may differ from ``transform`` so as not to leak the target."""
        return self._fit_and("transform", X, y, sample_weight)

    @offered
    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> NDArray[Any]:
        """The estimator's own, which is all that some clusterings have."""
        return self._fit_and("predict", X, y, sample_weight)  # type: ignore[no-any-return]

    @offered
    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose the kind of frame that ``transform`` gives, as in scikit-learn."""
        self.estimator = sklearn.base.clone(self.estimator).set_output(transform=transform)
        if "model_" in vars(self):
            self.estimator_.set_output(transform=transform)
        return self

    @offered
    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """The names of the columns that ``transform`` gives."""
        check_is_fitted(self, "model_")
        return self.estimator_.get_feature_names_out(input_features)  # type: ignore[no-any-return]

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.estimator)


def _weight_names(estimator: Any, method: str) -> list[str]:
    """The keywords by which weights reach a method, or each step of a pipeline that takes them."""
    if not steps_of(estimator) or sklearn.get_config()["enable_metadata_routing"]:
        own = parameters_of(getattr(estimator, method))
        passes_on = any(each.kind == each.VAR_KEYWORD for each in own.values())
        return ["sample_weight"] * ("sample_weight" in own or passes_on)
    steps = [(name, step) for name, step in estimator.steps if hasattr(step, "fit")]
    # The earlier steps that only pass keywords on, as a ColumnTransformer does, refuse this one.
    found = [
        [f"{name}__{each}" for each in _weight_names(step, "fit")]
        for name, step in steps
        if step is steps[-1][1] or steps_of(step) or takes_weights(step.fit)
    ]
    return [name for each in found for name in each] if found[-1] else []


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
        chunk = ArrayChunk(rows, list(columns), None, Schema(tuple, ()))
        result = self.respond("predict" if self.offers("predict") else "transform", chunk)
        result = result.toarray() if scipy.sparse.issparse(result) else np.asarray(result)
        if result.dtype.kind not in "biuf":
            result = np.searchsorted(self.classes_, result)
        return torch.tensor(result)

    def respond(self, method: str, chunk: ArrayChunk) -> Any:
        if not self.offers(method):
            other = "fit_predict" if self.offers("fit_predict") else "fit_transform"
            raise AttributeError(
                f"{type(self.estimator_).__name__} has no {method}."
                + f" Use from_sklearn(estimator).{other}(X)." * self.offers(other)
            )
        X = self.design(chunk)
        try:
            return getattr(self.estimator_, method)(X)
        except Exception as error:
            reraise(error, f"in {method} of rows {chunk.rows[0]} to {chunk.rows[-1]}")

    @offered
    def decision_function(self, *datasets: Any, **loader: Any) -> NDArray[Any]:
        return self._over("decision_function", datasets, loader)

    @offered
    def transform(self, *datasets: Any, **loader: Any) -> Any:
        return indexed_like(datasets[0], self._over("transform", datasets, loader))

    def score(self, *datasets: Any, scoring: Any = None, **options: Any) -> Any:
        """Without ``scoring``, the estimator's own; an unusual one gets all the rows at once."""
        last = [self.estimator_, *steps_of(self.estimator_)][-1]
        if scoring is not None or getattr(type(last), "score", None) in _USUAL_SCORES:
            return super().score(*datasets, scoring=scoring, **options)
        target, given, _ = (options.pop(k, None) for k in ("target", "sample_weight", "shard"))
        data, weights = self._scorable(datasets, target, given)
        (chunk,) = self.chunks(data, options | WHOLE, with_target=self.supervised, weights=weights)
        y = [] if chunk.target is None else [as_array(chunk.target)]
        options = {} if weights is None else {"sample_weight": chunk.weights}
        return float(self.estimator_.score(self.design(chunk), *y, **options))
