"""``BaseEstimator``."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import sklearn.base
import torch
from sklearn.utils import ClassifierTags, RegressorTags
from sklearn.utils.validation import check_is_fitted

from toys.collate.by_column import by_position
from toys.core.pickling import exported_by
from toys.estimators.arguments import as_dataset, as_features
from toys.estimators.data import zipped
from toys.estimators.features import Features
from toys.estimators.model import Model, offered
from toys.estimators.streaming import Data, head, needs_rows
from toys.node import Node
from toys.ops.leaks import known_by_features
from toys.sources import adapt
from toys.view import View

Settings = Sequence[Mapping[str, Any]]


@exported_by("toys")
class BaseEstimator(sklearn.base.BaseEstimator):  # type: ignore[misc]
    """A function from datasets to a :class:`Model`, and a scikit-learn estimator.

    A subclass stores its settings in ``__init__`` and writes :meth:`learn`.

    >>> class Zero(toys.BaseEstimator):
    ...     def learn(self, ds):
    ...         return torch.nn.Threshold(np.inf, 0)
    >>> Zero()([1.0, 2.0], [3.0, 4.0]).predict([5.0])
    array([0.])
    """

    supervised = True
    """Whether the last column is a target. If not, every column is a feature."""

    _reads_streams = False

    def learn(self, ds: Any) -> torch.nn.Module:
        """Fit a :class:`Model`, or any module, to one dataset that has at least one row."""
        raise NotImplementedError(f"{type(self).__name__} must define learn(self, ds).")

    def learn_many(self, ds: Any, settings: Settings) -> Iterable[torch.nn.Module]:
        """Fit once for each dict of overrides. Override it where the fits can share their work."""
        return (self.overridden(overrides).learn(ds) for overrides in settings)

    def __call__(self, *datasets: Any, **overrides: Any) -> Model:
        """Fit a model to the zipped datasets, with these settings changed for this call only."""
        estimator = self.overridden(overrides)
        data = estimator.dataset(datasets)
        return estimator.finished(estimator.learn(data), head(data))

    def overridden(self, overrides: Mapping[str, Any]) -> Self:
        """A copy with other settings. Unlike ``clone``, it shares data and modules."""
        twin = copy.copy(self)
        if not overrides:
            return twin
        settings = {**self.get_params(deep=False), **overrides}
        inner = {k: v for k, v in settings.items() if isinstance(v, sklearn.base.BaseEstimator)}
        twin.set_params(**{**overrides, **{k: sklearn.base.clone(v) for k, v in inner.items()}})
        return twin

    def dataset(self, datasets: Sequence[Any]) -> Data:
        """The arguments of a call as one dataset that can be fitted."""
        data = zipped(datasets, supervised=self.supervised)
        if not (isinstance(data, View) or self._reads_streams):
            raise needs_rows(type(self).__name__)
        if not head(data).length:
            raise ValueError("cannot fit an empty dataset: it has no row 0. Give at least one row.")
        is_labelled = self.supervised and isinstance(data, View)
        return View(known_by_features(head(data))) if is_labelled else data

    def finished(self, module: torch.nn.Module, node: Node) -> Model:
        """What :meth:`learn` returned, as a model that knows its columns."""
        if not isinstance(module, torch.nn.Module):
            raise TypeError(
                f"{type(self).__name__}.learn must return a toys.Model or another torch module, "
                f"not {type(module).__name__}."
            )
        model = module if isinstance(module, Model) else Model(module)
        if model.features is None:
            model.features = Features.of(node, supervised=self.supervised)
            model.supervised = self.supervised
            has_classes = hasattr(model, "classes_")
            model.kind = "classifier" if has_classes else self.__sklearn_tags__().estimator_type
            if collate_fn := node.hints.get("collate_fn"):
                model.collate_fn = by_position(collate_fn, node.describe())
        return model.eval()

    def fit(self, X: Any, y: Any = None, **overrides: Any) -> Self:
        """Fit in scikit-learn's way, keeping the model as ``model_``.

        ``X`` and ``y`` are one column each. Without ``y``, ``X`` may be a whole dataset.
        """
        self.model_ = self(as_dataset(self, X, y, reset=True), **overrides)
        return self

    def offers(self, method: str) -> bool:
        """Whether the estimator has ``predict_proba``, say."""
        if "model_" in vars(self):
            return self.model_.offers(method)
        return method == "predict" or (
            method == "predict_proba" and sklearn.base.is_classifier(self)
        )

    def _fitted(self, method: str, X: Any) -> Any:
        check_is_fitted(self, "model_")
        return getattr(self.model_, method)(as_features(self, self._as_rows(X), reset=False))

    def _as_rows(self, X: Any) -> Any:
        """A list is one column to scikit-learn, unless it holds records of the fit's features."""
        features = self.model_.features
        is_records = isinstance(X, list) and X and features and features.are_keys_of(X[0])
        return View(adapt(X)) if is_records else X

    @offered
    def predict(self, X: Any) -> Any:
        """One prediction for each row."""
        return self._fitted("predict", X)

    @offered
    def predict_proba(self, X: Any) -> Any:
        """For each row, the probability of each of ``classes_``."""
        return self._fitted("predict_proba", X)

    @offered
    def decision_function(self, X: Any) -> Any:
        return self._fitted("decision_function", X)

    @offered
    def transform(self, X: Any) -> Any:
        return self._fitted("transform", X)

    def score(self, X: Any, y: Any = None, *, scoring: Any = None, shard: bool = False) -> Any:
        """The fitted model's :meth:`~Model.score`."""
        check_is_fitted(self, "model_")
        data = as_dataset(self, self._as_rows(X), y, reset=False)
        return self.model_.score(data, scoring=scoring, shard=shard)

    def __getattr__(self, name: str) -> Any:
        """What the model has learnt, such as ``coef_``."""
        if is_learnt(name) and hasattr(vars(self).get("model_"), name):
            return getattr(self.model_, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self.supervised
        return tags


# scikit-learn's mixins would also replace score with one that takes only arrays.
class Regressor(BaseEstimator):
    _reads_streams = True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        tags.target_tags.multi_output = tags.input_tags.sparse = True
        return tags


class Classifier(BaseEstimator):
    _reads_streams = True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        tags.input_tags.sparse = True
        return tags


def is_learnt(name: str) -> bool:
    """scikit-learn's convention, less the methods of torch that change a module in place."""
    return name.endswith("_") and not name.startswith("_") and not hasattr(torch.nn.Module, name)
