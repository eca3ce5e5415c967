"""``BaseEstimator``."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import sklearn.base
import torch
from numpy.typing import NDArray
from sklearn.utils import ClassifierTags, RegressorTags
from sklearn.utils.validation import check_is_fitted

from toys.api import zip as zip_datasets
from toys.collate.by_column import by_position
from toys.core.pickling import exported_by
from toys.core.schema import Key
from toys.core.signatures import parameters_of
from toys.estimators.arguments import as_dataset, as_features, indexed_like
from toys.estimators.data import zipped
from toys.estimators.features import Features
from toys.estimators.model import Model, offered
from toys.estimators.roles import Roles, in_order
from toys.estimators.streaming import Data, head, needs_rows
from toys.estimators.weights import Weights, repeated, weights_in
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

    model_: Model
    supervised = True
    """Whether one column is a target. If not, every column is a feature."""

    _reads_streams = False
    _roles = Roles()
    """On the copy that does a fit: where its columns were, if the caller chose any of them."""

    def learn(self, ds: Any) -> torch.nn.Module:
        """Fit a :class:`Model`, or any module.

        :param ds: one dataset with at least one row: the features, and then the target.
        :param sample_weight: an array with a weight for each row, if the fit has weights. Leave
            this parameter out to have each row repeated as often as its weight says.
        """
        raise NotImplementedError(f"{type(self).__name__} must define learn(self, ds).")

    def learn_many(
        self, ds: Any, settings: Settings, sample_weight: Weights = None
    ) -> Iterable[torch.nn.Module]:
        """Fit once for each dict of overrides. Override it where the fits can share their work.

        :param ds: as in :meth:`learn`.
        :param settings: the dicts.
        :param sample_weight: as in :meth:`learn`. Leave it out to have weighted fits go there.
        """
        return (learnt(self.overridden(overrides), ds, sample_weight) for overrides in settings)

    def __call__(
        self, *datasets: Any, target: Key | None = None, sample_weight: Any = None, **overrides: Any
    ) -> Model:
        """Fit a model.

        :param datasets: zipped, they hold the features and the target.
        :param target: its column, by name or position. By default it is the last.
        :param sample_weight: a column, which is then no feature, or one number for each row.
            A weight of 2 counts as a repeated row.
        :param overrides: settings that are changed for this call only.
        """
        given = {"target": target, "sample_weight": sample_weight}
        for name in [name for name, value in given.items() if value is not None]:
            if name in self._get_param_names():  # A subclass has a setting of this name.
                overrides[name], given[name] = given[name], None
        estimator, data, weights = prepared(self.overridden(overrides), datasets, **given)
        return estimator.finished(learnt(estimator, data, weights), head(data))

    def overridden(self, overrides: Mapping[str, Any]) -> Self:
        """A copy with other settings. Unlike ``clone``, it shares data and modules.

        :param overrides: the settings to change, by name.
        """
        twin = copy.copy(self)
        if not overrides:
            return twin
        settings = {**self.get_params(deep=False), **overrides}
        inner = {k: v for k, v in settings.items() if isinstance(v, sklearn.base.BaseEstimator)}
        twin.set_params(**{**overrides, **{k: sklearn.base.clone(v) for k, v in inner.items()}})
        return twin

    def finished(self, module: torch.nn.Module, node: Node) -> Model:
        """What :meth:`learn` returned, as a model that knows its columns.

        :param module: what it returned.
        :param node: the rows that it was given.
        """
        if not isinstance(module, torch.nn.Module):
            raise TypeError(
                f"{type(self).__name__}.learn must return a toys.Model or another torch module, "
                f"not {type(module).__name__}."
            )
        model = module if isinstance(module, Model) else Model(module)
        if model.features is None:
            model.features = Features.of(node, self._roles, supervised=self.supervised)
            model.supervised = self.supervised
            has_classes = hasattr(model, "classes_")
            model.kind = "classifier" if has_classes else self.__sklearn_tags__().estimator_type
            if collate_fn := node.hints.get("collate_fn"):
                model.collate_fn = by_position(collate_fn, node.describe())
        elif self._roles.names:  # Another estimator made it, and saw the columns in their order.
            own = Features.of(node, self._roles, supervised=self.supervised)
            model.features = own if own.names == model.features.names else model.features
        return model.eval()

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        target: Key | None = None,
        **overrides: Any,
    ) -> Self:
        """Fit in scikit-learn's way, keeping the model as ``model_``.

        :param X: the features. Without ``y``, it may be a whole dataset.
        :param y: the target, as one column.
        :param sample_weight: a column of ``X``, or one number for each row.
        :param target: in place of ``y``, its column in ``X``.
        :param overrides: settings that are changed for this fit only.
        """
        is_chosen = target is not None and "target" not in self._get_param_names()
        data = as_dataset(self, X, y, reset=True, holds_target=is_chosen)
        given = {"target": target, "sample_weight": sample_weight}
        keep(self, self(data, **{k: v for k, v in given.items() if v is not None}, **overrides))
        return self

    def offers(self, method: str) -> bool:
        """Whether the estimator has a method that not every estimator has.

        :param method: its name, such as "predict_proba".
        """
        if "model_" in vars(self):
            return self.model_.offers(method)
        return method == "predict" or (
            method == "predict_proba" and sklearn.base.is_classifier(self)
        )

    def _fitted(self, method: str, X: Any) -> NDArray[Any]:
        check_is_fitted(self, "model_")
        features = as_features(self, self._as_rows(X), reset=False)
        return getattr(self.model_, method)(features)  # type: ignore[no-any-return]

    def _as_rows(self, X: Any) -> Any:
        """To scikit-learn a list or a matrix is one column, unless it has those of the fit."""
        features = self.model_.features
        if isinstance(X, list) and X and features and features.are_keys_of(X[0]):
            return View(adapt(X))
        is_matrix = getattr(X, "ndim", 0) == 2 and not hasattr(X, "columns")
        return zip_datasets(X) if is_matrix and features and features.is_given_as(X.shape[1]) else X

    @offered
    def predict(self, X: Any) -> NDArray[Any]:
        """One prediction for each row.

        :param X: the features, as in :meth:`fit`.
        """
        return self._fitted("predict", X)

    @offered
    def predict_proba(self, X: Any) -> NDArray[Any]:
        """For each row, the probability of each of ``classes_``.

        :param X: the features, as in :meth:`fit`.
        """
        return self._fitted("predict_proba", X)

    @offered
    def decision_function(self, X: Any) -> NDArray[Any]:
        """For each row, a classifier's confidence.

        :param X: the features, as in :meth:`fit`.
        """
        return self._fitted("decision_function", X)

    @offered
    def transform(self, X: Any) -> Any:
        """New features for each row: an array, a sparse matrix or a frame.

        :param X: the features, as in :meth:`fit`.
        """
        return indexed_like(X, self._fitted("transform", X))

    def score(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        scoring: Any = None,
        target: Key | None = None,
        shard: bool = False,
    ) -> Any:
        """The fitted model's :meth:`~Model.score`.

        :param X: the features. Without ``y``, it may be a whole dataset.
        :param y: the target, as one column.
        :param sample_weight: a column of ``X``, or one number for each row.
        :param scoring: a scikit-learn scorer or its name, a metric, or a list or dict of those.
        :param target: in place of ``y``, its column in ``X``.
        :param shard: whether each rank of the process group predicts only its share of the rows.
        """
        check_is_fitted(self, "model_")
        features = self.model_.features
        is_chosen = bool(features and features.roles)
        holds_target = target is not None or (is_chosen and y is None)
        data = as_dataset(self, self._as_rows(X), y, reset=False, holds_target=holds_target)
        if is_chosen and y is not None and self.supervised:
            target = -1
        return score_of(self.model_, data, scoring, target, sample_weight, shard=shard)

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


# These are functions and not methods, so that their names stay free for subclasses.
def prepared(
    estimator: BaseEstimator, datasets: Sequence[Any], target: Key | None, sample_weight: Any
) -> tuple[BaseEstimator, Data, Weights]:
    """From a call's arguments: the estimator to fit, what it learns from, and the weights."""
    data = zipped(datasets)
    if not (isinstance(data, View) or estimator._reads_streams):
        raise needs_rows(type(estimator).__name__)
    if not head(data).length:
        raise ValueError("cannot fit an empty dataset: it has no row 0. Give at least one row.")
    roles = Roles.of(head(data), target, sample_weight, supervised=estimator.supervised)
    weights = weights_in(data, sample_weight)
    data = in_order(data, roles.order)
    if estimator.supervised and isinstance(data, View):
        data = View(known_by_features(head(data)).with_assigned(()))
    is_chosen = target is not None or roles.weight is not None
    return with_roles(estimator, roles if is_chosen else Roles()), data, weights


def with_roles(estimator: BaseEstimator, roles: Roles) -> BaseEstimator:
    if roles == estimator._roles:
        return estimator
    twin = copy.copy(estimator)
    twin._roles = roles
    return twin


def learnt(estimator: BaseEstimator, ds: Data, weights: Weights) -> torch.nn.Module:
    if weights is None:
        return estimator.learn(ds)
    if takes_weights(estimator.learn):
        return estimator.learn(ds, sample_weight=weights)  # type: ignore[call-arg]
    return estimator.learn(repeated(ds, weights, type(estimator).__name__))


def keep(estimator: BaseEstimator, model: Model) -> None:
    """Make an estimator a fitted one. Its target and weights are not among its features."""
    estimator.model_ = model
    if model.features and model.features.roles and "feature_names_in_" in vars(estimator):
        names = estimator.feature_names_in_
        estimator.feature_names_in_ = names[[name in model.features.names for name in names]]
        estimator.n_features_in_ = len(estimator.feature_names_in_)


def takes_weights(method: Any) -> bool:
    return "sample_weight" in parameters_of(method)


def score_of(model: Model, data: Any, scoring: Any, target: Any, weights: Any, **more: Any) -> Any:
    """A model's score. A subclass that has its own need not know of the keywords not in use."""
    given = {"target": target, "sample_weight": weights}
    return model.score(
        data, scoring=scoring, **more, **{k: v for k, v in given.items() if v is not None}
    )


def is_learnt(name: str) -> bool:
    """scikit-learn's convention, less the methods of torch that change a module in place."""
    return name.endswith("_") and not name.startswith("_") and not hasattr(torch.nn.Module, name)
