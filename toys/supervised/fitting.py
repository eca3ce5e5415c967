"""From the settings of gradient descent and a dataset to a trained module."""

import difflib
import operator
import random
from collections.abc import Callable, Iterator
from functools import partial, reduce
from itertools import chain
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
import torch
import torch.distributed as dist
from sklearn.utils import check_random_state
from torch.nn.parallel import DistributedDataParallel

from toys.api import columns, split
from toys.api import zip as zip_datasets
from toys.blocks.dense import widest_float
from toys.collate.by_column import by_position
from toys.core.checks import at_least
from toys.core.errors import reraise
from toys.core.hints import (
    ARGUMENTS,
    after_column_change,
    normalised,
    overlay,
    positions_of,
    resolve,
)
from toys.core.randomness import draw_seed, generators_kept
from toys.core.schema import record
from toys.core.signatures import parameters_of
from toys.estimators.base import BaseEstimator
from toys.estimators.data import advising_held_out, columns_of, stacking_lists, unsplit, zipped
from toys.estimators.features import Features
from toys.estimators.matrices import refuse_bad_cell, size_of
from toys.estimators.parts import part_of, row_numbers, stand_in
from toys.estimators.ranks import pooled
from toys.estimators.reading import REORDERING, ArrayChunk, chunks
from toys.estimators.streaming import Data, OpenStream, head, needs_rows
from toys.estimators.weights import Weights, all_weights, check_row_order, nonzero, weights_in
from toys.loader.batches import batches
from toys.ops.leaks import LeakError
from toys.supervised.mlp import MLP, surveyed
from toys.supervised.modules import needs_stack, own_copy, running_statistics
from toys.supervised.objectives import Loss, Network, Objective, Regression
from toys.supervised.training import Losses, Training
from toys.supervised.validating import losses
from toys.view import View

BATCH_SIZE = 64


class Part(NamedTuple):
    data: Data
    weights: Weights


class GradientDescent(BaseEstimator):
    """The settings and the loop that the classifier and the regressor share."""

    _objective: type[Objective]
    # For an estimator that was pickled before it had these.
    scheduler: Callable[..., Any] | None = None
    class_weight: Any = None

    def __init__(
        self,
        module: torch.nn.Module | Callable[[], torch.nn.Module] | None = None,
        *,
        loss: Loss | None = None,
        optimizer: Callable[..., torch.optim.Optimizer] = torch.optim.Adam,
        lr: float = 1e-3,
        scheduler: Callable[..., Any] | None = None,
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
        self.scheduler = scheduler
        self.max_epochs = max_epochs
        self.batch_size = batch_size
        self.validation = validation
        self.patience = patience
        self.device = device
        self.random_state = random_state
        self.shard = shard
        self._loader = loader

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The settings, with the arguments for :func:`toys.batches`.

        :param deep: whether to add those of settings that are estimators, as in scikit-learn.
        """
        return {**super().get_params(deep), **self._loader}

    def set_params(self, **settings: Any) -> Self:
        """Change settings, and return this estimator.

        :param settings: any that the constructor takes.
        """
        loaders = (ARGUMENTS | self._loader.keys()) - set(self._get_param_names())
        self._loader = self._loader | {k: v for k, v in settings.items() if k in loaders}
        super().set_params(**{k: v for k, v in settings.items() if k not in loaders})
        return self

    def learn(self, ds: Data, sample_weight: Weights = None) -> torch.nn.Module:
        self._check_settings()
        epochs = at_least(1, self.max_epochs, "max_epochs")
        patience = at_least(1, self.patience, "patience")
        seed = pooled(self._seed, self.shard, self._device())[0]
        with generators_kept(), torch.enable_grad():
            _seed_everything(seed)
            loss = (
                own_copy(self.loss) if isinstance(self.loss, torch.nn.Module | type) else self.loss
            )
            objective = self._objective(ds, loss)
            rows, train, held_out = self._split(Part(ds, sample_weight), objective, seed)
            model = self._untrained(train, objective)
            objective.weigh(rows, all_weights(*train), self.class_weight)
            if isinstance(loss, torch.nn.Module):
                loss.to(model.placement()[1], model.placement()[0])
            if not isinstance(self.validation, Real | None):
                held_out = self._validation_for(model)
            if self.shard:  # Or every rank would drop out the same units.
                _seed_everything(seed + 1 + dist.get_rank())
            try:
                training = self._training(model, objective, train, held_out)
                model.history_ = training.run(epochs, patience)  # type: ignore[assignment]
            except FloatingPointError:
                for part in [ds, held_out.data] if held_out and isinstance(rows, slice) else [ds]:
                    for chunk in model.chunks(part, {}, with_target=True):
                        refuse_bad_cell(chunk, finite_only=True)
                raise
        # In float32, a row's prediction would depend on its batch in the last digit.
        return model.to(widest_float(model.placement()[1])) if self.module is None else model

    def _check_settings(self) -> None:
        for name in sorted(self._loader.keys() - ARGUMENTS):
            raise TypeError(f"unknown argument {name!r}. {self._advice_on(name)}")
        if not callable(self.optimizer):
            raise TypeError("optimizer must be a class, or a function of (parameters, lr=).")
        if not (self.scheduler is None or callable(self.scheduler)):
            raise TypeError(
                "scheduler must be a function of the optimizer, which each fit makes anew, such as "
                f"partial(StepLR, step_size=10), not {self.scheduler!r}."
            )
        if not (self.loss is None or callable(self.loss)):
            raise TypeError(f"loss must be a function of (outputs, targets), not {self.loss!r}.")
        if isinstance(self.validation, bool):
            raise TypeError("validation must be a fraction such as 0.1, a count, data or None.")

    def _device(self) -> torch.device | None:
        """Where the fit will run, as far as is known before the module is built."""
        if self.device is None and isinstance(self.module, torch.nn.Module):
            return next((weights.device for weights in self.module.parameters()), None)
        return None if self.device is None else torch.device(self.device)

    def _advice_on(self, name: str) -> str:
        if name in ("target", "sample_weight"):
            return f"It belongs with the data: estimator(ds, {name}=...)."
        if name == "class_weight":
            return "A regressor has no classes. Weigh its rows: estimator(ds, sample_weight=...)."
        if callable(self.optimizer) and name in parameters_of(self.optimizer):
            return f"It is the optimizer's: pass optimizer=partial(optimizer, {name}=...)."
        if close := difflib.get_close_matches(name, [*self._get_param_names(), *ARGUMENTS], 1):
            return f"Did you mean {close[0]!r}?"
        return f"Choose from {self._get_param_names()} and the arguments of toys.batches."

    def _seed(self) -> int:
        if self.random_state is None:
            return draw_seed() % 2**31
        return int(check_random_state(self.random_state).randint(2**31))

    def _split(self, whole: Part, objective: Objective, seed: int) -> tuple[Any, Part, Part | None]:
        """The numbers of the training rows, those rows, and the others if any are held out."""
        (ds, weights), given = whole, self.validation
        if not isinstance(given, Real):
            return slice(None), whole, None
        if isinstance(ds, OpenStream):
            raise needs_rows(f"validation={given}")
        try:
            held_out, train = split(stand_in(ds, -1), given, seed=seed, stratify=objective.strata)  # type: ignore[arg-type]
        except ValueError as error:
            if isinstance(error, LeakError) and error.cause == "windows":
                raise ValueError(
                    f"validation={given} holds out rows at random, which after windows would "
                    "put the same data on both sides. Give it an ordered part: make train, "
                    "later = toys.split(ds, 0.8, shuffle=False), and fit on train with "
                    "validation=later."
                ) from None
            reraise(error, f"while holding out validation={given}; it may also be a dataset")

        def part(each: View) -> Part:
            _check_rows(each, "train" if each is train else "validate")
            own = None if weights is None else nonzero(weights[row_numbers(each, ds)])
            return Part(part_of(each, ds, held_out=each is held_out), own)

        return row_numbers(train, ds), part(train), part(held_out)

    def _validation_for(self, model: Network) -> Part:
        """The caller's own rows, which are weighed if they have the fit's column of weights."""
        given = self.validation if isinstance(self.validation, tuple) else [self.validation]
        data, is_zip = zipped(given), len(given) > 1
        _check_rows(data, "validate")
        assert model.features
        held = model.features.roles_in(head(data), with_target=True, is_zip=is_zip)
        weights = weights_in(data, None if held.weight is None else held.weight - len(held.names))
        return Part(model.features.line_up(data, with_target=True, is_zip=is_zip), weights)

    def _arguments(self) -> dict[str, Any]:
        """The loader's, for the columns in the order in which they are learnt."""
        return after_column_change(normalised(self._loader), lambda key: [self._roles.moved(key)])

    def _read(self, model: Network, part: Part) -> Iterator[ArrayChunk]:
        """Every row, under those of the loader's arguments that allow it."""
        loader = {
            name: value for name, value in self._arguments().items() if name not in REORDERING
        }
        return model.chunks(
            part.data, loader, with_target=True, shard=self.shard, weights=part.weights
        )

    def _untrained(self, train: Part, objective: Objective) -> Network:
        model = Network()
        node = head(train.data)
        model.features = Features.of(node, self._roles, supervised=True)
        model.kind = self.__sklearn_tags__().estimator_type
        collate_fn = overlay(node.hints, self._arguments()).get("collate_fn")
        model.collate_fn = by_position(collate_fn, node.describe())
        model.takes = "matrix" if self.module is None else "columns"
        first_rows = {"batch_size": 2, "collate_fn": model.collate_fn, "num_workers": 0}
        with generators_kept():  # How rows are read must not change the first weights.
            sample = next(chunks(View(node), first_rows, supervised=True, raw=self.module is None))
        if self.module is None:
            model.batch_size = 4096
            read = self._read(model, train)
            of_target = isinstance(objective, Regression)
            with generators_kept():
                shares = pooled(
                    lambda: surveyed(read, of_target=of_target), self.shard, self.device
                )
            found = reduce(operator.or_, chain(*shares))
            model.layout = found.layout
            model.module = MLP(found.moments, size_of(found.layout), objective.outputs(sample))
        else:
            model.batch_size = 4 * (self.batch_size or BATCH_SIZE)
            model.module = own_copy(self.module)
            if needs_stack(model.module, model.features.schema.width, sample.features):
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

    def _loader_for(self, train: Part, device: torch.device | None) -> tuple[Any, Any]:
        """The training loader, and the form of its rows. Their weights, if any, come last."""
        ds, weights = train
        ignored = ("batch_size", "shard", "device")
        hints = {name: value for name, value in head(ds).hints.items() if name not in ignored}
        given = self._arguments()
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
        # Ranks would take different numbers of steps.
        if isinstance(ds, OpenStream) and self.shard:
            raise needs_rows("gradient descent with shard=True")
        node = unsplit(head(ds), arguments, supervised=True)
        arguments["collate_fn"] = stacking_lists(arguments.get("collate_fn"), node)
        schema = node.describe()
        if weights is not None:
            check_row_order(arguments)
            # With one more column, positions from the end would mean others.
            arguments = after_column_change(arguments, partial(positions_of, schema=schema))
            schema = record((*schema.names, None))
        if isinstance(ds, OpenStream):
            return batches(ds.for_loader(weights), **arguments), schema
        rows = View(node.replace(hints={}))
        rows = rows if weights is None else zip_datasets(rows, columns(weights))
        return batches(rows, **arguments), schema

    def _training(
        self, model: Network, objective: Objective, train: Part, held_out: Part | None
    ) -> Training:
        loader, schema = self._loader_for(train, model.placement()[1])
        module = DistributedDataParallel(model.module) if self.shard else model.module
        arrange, is_weighted = model.arranger(), train.weights is not None

        def loss_of(batch: Any) -> tuple[torch.Tensor, int]:
            features = columns_of(batch, schema)
            weights = features.pop().reshape(-1) if is_weighted else None
            target = features.pop()
            if len(target) == 1 and self.batch_size != 1:
                with running_statistics(module):
                    return objective(module(*arrange(features)), target, weights), 1
            return objective(module(*arrange(features)), target, weights), len(target)

        def validate() -> Losses:
            assert held_out is not None
            with model.evaluating(), advising_held_out(held_out.data):
                yield from losses(model, objective, self._read(model, held_out), self.shard)

        optimizer = self.optimizer(model.module.parameters(), lr=self.lr)
        checks = None if held_out is None else validate
        return Training(
            model.module, optimizer, loader, loss_of, checks, self.shard, self.scheduler
        )


def _seed_everything(seed: int) -> None:
    """A dataset's own transforms may draw from any of these."""
    torch.manual_seed(seed)
    np.random.seed(seed)
    random.seed(seed)


def _check_rows(data: Data, task: str) -> None:
    if not head(data).length:
        raise ValueError(
            f"validation leaves no rows to {task} on. "
            "Give each at least one, or pass validation=None."
        )


def _holds_floats(argument: Any) -> bool:
    return isinstance(argument, torch.Tensor) and argument.is_floating_point()
