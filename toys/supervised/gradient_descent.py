"""``GradientDescentClassifier`` and ``GradientDescentRegressor``."""

import copy
import inspect
import operator
import random
from collections.abc import Callable
from functools import reduce
from itertools import chain
from numbers import Real
from typing import Any, Self

import numpy as np
import torch
import torch.distributed as dist
from sklearn.utils import check_random_state
from torch.nn.parallel import DistributedDataParallel

from toys.api import batches, split
from toys.blocks.dense import widest_float
from toys.collate.by_column import by_position
from toys.core.checks import at_least
from toys.core.errors import reraise
from toys.core.hints import ARGUMENTS, overlay, resolve
from toys.core.pickling import exported_by
from toys.core.randomness import draw_seed, generators_kept
from toys.estimators.base import BaseEstimator, Classifier, Regressor
from toys.estimators.data import advising_held_out, columns_of, stacking_lists, unsplit, zipped
from toys.estimators.features import Features
from toys.estimators.matrices import refuse_bad_cell, size_of
from toys.estimators.ranks import pooled
from toys.estimators.reading import REORDERING, chunks
from toys.estimators.streaming import Data, OpenStream, head, needs_rows
from toys.ops.leaks import LeakError
from toys.ops.map import without_augment
from toys.supervised.mlp import MLP, moments
from toys.supervised.objectives import Classification, Loss, Network, Regression
from toys.supervised.training import Losses, Training
from toys.view import View

BATCH_SIZE = 64


class GradientDescent(BaseEstimator):
    """The settings and the loop that the classifier and the regressor share."""

    _objective: type[Classification | Regression]

    def __init__(
        self,
        module: torch.nn.Module | Callable[[], torch.nn.Module] | None = None,
        *,
        loss: Loss | None = None,
        optimizer: Callable[..., torch.optim.Optimizer] = torch.optim.Adam,
        lr: float = 1e-3,
        max_epochs: int = 50,
        batch_size: int | None = None,
        validation: Any = None,
        patience: int = 5,
        device: Any = None,
        random_state: Any = None,
        shard: bool = False,
        **loader: Any,
    ) -> None:
        self.module = module
        self.loss = loss
        self.optimizer = optimizer
        self.lr = lr
        self.max_epochs = max_epochs
        self.batch_size = batch_size
        self.validation = validation
        self.patience = patience
        self.device = device
        self.random_state = random_state
        self.shard = shard
        self._loader = loader

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {**super().get_params(deep), **self._loader}

    def set_params(self, **settings: Any) -> Self:
        loaders = (ARGUMENTS | self._loader.keys()) - set(self._get_param_names())
        self._loader = self._loader | {k: v for k, v in settings.items() if k in loaders}
        super().set_params(**{k: v for k, v in settings.items() if k not in loaders})
        return self

    def learn(self, ds: Data) -> torch.nn.Module:
        self._check_settings()
        epochs = at_least(1, self.max_epochs, "max_epochs")
        patience = at_least(1, self.patience, "patience")
        seed = pooled(self._seed, self.shard, self._device())[0]
        with generators_kept(), torch.enable_grad():
            _seed_everything(seed)
            loss = (
                _own_copy(self.loss) if isinstance(self.loss, torch.nn.Module | type) else self.loss
            )
            objective = self._objective(ds, loss)
            train, held_out = self._split(ds, objective, seed)
            model = self._untrained(train, objective)
            if isinstance(loss, torch.nn.Module):
                loss.to(model.placement()[1], model.placement()[0])
            if held_out is not None and model.features:
                held_out = model.features.line_up(held_out, with_target=True)
            if self.shard:  # Or every rank would drop out the same units.
                _seed_everything(seed + 1 + dist.get_rank())
            try:
                training = self._training(model, objective, train, held_out)
                model.history_ = training.run(epochs, patience)  # type: ignore[assignment]
            except FloatingPointError:
                for part in [ds] if isinstance(self.validation, Real | None) else [ds, held_out]:
                    for chunk in model.chunks(part, {}, with_target=True):  # type: ignore[arg-type]
                        refuse_bad_cell(chunk, finite_only=True)
                raise
        # In float32, a row's prediction would depend on its batch in the last digit.
        return model.to(widest_float(model.placement()[1])) if self.module is None else model

    def _check_settings(self) -> None:
        for name in sorted(self._loader.keys() - ARGUMENTS):
            raise TypeError(
                f"unknown argument {name!r}. Choose from {self._get_param_names()} and those of "
                f"toys.batches. For the optimizer's own, pass partial(optimizer, {name}=...)."
            )
        if not callable(self.optimizer):
            raise TypeError("optimizer must be a class, or a function of (parameters, lr=).")
        if not (self.loss is None or callable(self.loss)):
            raise TypeError(f"loss must be a function of (outputs, targets), not {self.loss!r}.")
        if isinstance(self.validation, bool):
            raise TypeError("validation must be a fraction such as 0.1, a count, data or None.")

    def _device(self) -> torch.device | None:
        """Where the fit will run, as far as is known before the module is built."""
        if self.device is None and isinstance(self.module, torch.nn.Module):
            return next((weights.device for weights in self.module.parameters()), None)
        return None if self.device is None else torch.device(self.device)

    def _seed(self) -> int:
        if self.random_state is None:
            return draw_seed() % 2**31
        return int(check_random_state(self.random_state).randint(2**31))

    def _split(self, ds: Data, objective: Any, seed: int) -> tuple[Data, Data | None]:
        given = self.validation
        if given is None:
            return ds, None
        held_out: Data
        if isinstance(given, Real):
            if isinstance(ds, OpenStream):
                raise needs_rows(f"validation={given}")
            try:
                held_out, ds = split(ds, given, seed=seed, stratify=objective.strata)  # type: ignore[arg-type]
            except ValueError as error:
                if isinstance(error, LeakError) and error.cause == "windows":
                    raise ValueError(
                        f"validation={given} holds out rows at random, which after windows would "
                        "put the same data on both sides. Give it an ordered part: make train, "
                        "later = toys.split(ds, 0.8, shuffle=False), and fit on train with "
                        "validation=later."
                    ) from None
                reraise(error, f"while holding out validation={given}; it may also be a dataset")
            held_out = View(without_augment(head(held_out)))
        else:
            held_out = zipped(given if isinstance(given, tuple) else [given], supervised=True)
        if not (head(ds).length and head(held_out).length):
            raise ValueError(
                f"validation leaves no rows to {'validate' if head(ds).length else 'train'} on. "
                "Give each at least one, or pass validation=None."
            )
        return ds, held_out

    def _in_order(self) -> dict[str, Any]:
        """The loader arguments that also suit a pass over every row."""
        return {name: value for name, value in self._loader.items() if name not in REORDERING}

    def _untrained(self, ds: Data, objective: Classification | Regression) -> Network:
        model = Network()
        node = head(ds)
        model.features = Features.of(node, supervised=True)
        model.kind = self.__sklearn_tags__().estimator_type
        collate_fn = overlay(node.hints, self._loader).get("collate_fn")
        model.collate_fn = by_position(collate_fn, node.describe())
        model.takes = "matrix" if self.module is None else "columns"
        first_rows = {"batch_size": 2, "collate_fn": model.collate_fn, "num_workers": 0}
        with generators_kept():  # How rows are read must not change the first weights.
            sample = next(chunks(View(node), first_rows, supervised=True, raw=self.module is None))
        if self.module is None:
            model.batch_size = 4096
            read = model.chunks(ds, self._in_order(), with_target=True, shard=self.shard)
            of_target = isinstance(objective, Regression)
            with generators_kept():
                shares = pooled(lambda: moments(read, of_target=of_target), self.shard, self.device)
            found = reduce(operator.or_, chain(*shares))
            model.layout = found.layout
            model.module = MLP(found, size_of(found.layout), objective.outputs(sample))
        else:
            model.batch_size = 4 * (self.batch_size or BATCH_SIZE)
            model.module = _own_copy(self.module)
            if _needs_stack(model.module, model.features.schema.width, sample.features):
                model.takes = "stack"
        if widest_float(self._device()) is torch.float32:
            model.float()
        model.to(self.device)
        with model.evaluating():  # This also gives lazy modules their weights.
            inputs = model.inputs(sample)
            try:
                outputs = model.module(*inputs)
            except Exception as error:
                shapes = [(*x.shape, x.dtype) if torch.is_tensor(x) else type(x) for x in inputs]
                reraise(
                    error,
                    f"while giving the module its first rows, as {shapes}. Integers are not cast, "
                    "and toys.columns(X, y) keeps an array as it is",
                )
        if not isinstance(outputs, torch.Tensor):
            raise TypeError(f"the module must return one tensor, not a {type(outputs).__name__}.")
        model.floats = tuple(x.dtype if _holds_floats(x) else None for x in inputs)
        objective.prepare(model, outputs, sample)
        return model

    def _loader_for(self, ds: Data, device: torch.device | None) -> tuple[Any, Any]:
        """The training loader, and the form of its rows."""
        ignored = ("batch_size", "shard", "device")
        hints = {name: value for name, value in head(ds).hints.items() if name not in ignored}
        given = dict(self._loader)
        if self.batch_size is not None:
            given["batch_size"] = at_least(1, self.batch_size, "batch_size")
        arguments = resolve(
            overlay({"shuffle": True} if isinstance(ds, View) else {}, hints), given, ds
        )
        if not (arguments.get("batch_sampler") or arguments.get("max_tokens")):
            arguments.setdefault("batch_size", BATCH_SIZE)
        if self.shard:
            arguments["shard"] = True
        if device is not None and device.type != "cpu":
            arguments["device"] = device
        else:
            arguments.setdefault("pin_memory", False)
        if (
            isinstance(ds, OpenStream) and self.shard
        ):  # Ranks would take different numbers of steps.
            raise needs_rows("gradient descent with shard=True")
        node = unsplit(head(ds), arguments, supervised=True)
        arguments["collate_fn"] = stacking_lists(arguments.get("collate_fn"), node)
        rows = ds.stream if isinstance(ds, OpenStream) else View(node.replace(hints={}))
        return batches(rows, **arguments), node.describe()

    def _training(
        self, model: Network, objective: Loss, ds: Data, held_out: Data | None
    ) -> Training:
        loader, schema = self._loader_for(ds, model.placement()[1])
        module = DistributedDataParallel(model.module) if self.shard else model.module
        arrange = model.arranger()

        def loss_of(batch: Any) -> tuple[torch.Tensor, int]:
            *features, target = columns_of(batch, schema)
            outputs = module(*arrange(features))
            return objective(outputs, target), len(target)

        def validate() -> Losses:
            assert held_out is not None
            read = model.chunks(held_out, self._in_order(), with_target=True, shard=self.shard)
            with model.evaluating(), advising_held_out(held_out):
                for chunk in read:
                    yield (
                        objective(model.module(*model.inputs(chunk)), chunk.target),
                        len(chunk.rows),
                    )

        optimizer = self.optimizer(model.module.parameters(), lr=self.lr)
        checks = None if held_out is None else validate
        return Training(model.module, optimizer, loader, loss_of, checks, self.shard)


@exported_by("toys.supervised")
class GradientDescentClassifier(GradientDescent, Classifier):
    """Trains a module that gives one logit for each class, by default on the cross entropy.

    >>> classifier = toys.supervised.GradientDescentClassifier(lr=0.01, random_state=0)
    >>> classifier([1, 2, 8, 9], ["low", "low", "high", "high"]).predict([0, 10])
    array(['low', 'high'], dtype=object)
    """

    _objective = Classification


@exported_by("toys.supervised")
class GradientDescentRegressor(GradientDescent, Regressor):
    """Trains a module to give the target, by default on the mean squared error.

    >>> regressor = toys.supervised.GradientDescentRegressor(torch.nn.Linear(1, 1), lr=0.1)
    >>> regressor([0.0, 1.0], [1.0, 3.0], max_epochs=200).predict([2.0]).round()
    array([5.], dtype=float32)
    """

    _objective = Regression


def _seed_everything(seed: int) -> None:
    """A dataset's own transforms may draw from any of these."""
    torch.manual_seed(seed)
    np.random.seed(seed)
    random.seed(seed)


def _own_copy(module: Any) -> torch.nn.Module:
    built = module if isinstance(module, torch.nn.Module) or not callable(module) else module()
    if not isinstance(built, torch.nn.Module):
        raise TypeError(f"module must be a torch module or a function that builds one: {built!r}.")
    return copy.deepcopy(built)  # A function may hand out the same layers every time.


def _holds_floats(argument: Any) -> bool:
    return isinstance(argument, torch.Tensor) and argument.is_floating_point()


def _needs_stack(module: torch.nn.Module, width: int, columns: list[Any]) -> bool:
    """Whether ``forward`` needs only one argument, and the other columns are not for the rest."""
    signature = inspect.signature(module.forward)

    def takes(count: int) -> bool:
        try:
            signature.bind(*range(count))
        except TypeError:
            return False
        return True

    ranks = {getattr(column, "ndim", None) for column in columns}
    is_table = width > 1 and ranks == {1 if len(columns) > 1 else 2}
    takes_any_number = takes(len(signature.parameters) + 1)
    return takes(1) and (not takes(max(width, 2)) or (is_table and not takes_any_number))
