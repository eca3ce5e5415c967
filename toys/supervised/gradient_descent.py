"""``GradientDescentClassifier`` and ``GradientDescentRegressor``."""

from collections.abc import Callable
from typing import Any

import torch

from toys.core.pickling import exported_by
from toys.estimators.base import Classifier, Regressor
from toys.supervised.fitting import GradientDescent
from toys.supervised.objectives import Classification, Loss, Regression


@exported_by("toys.supervised")
class GradientDescentClassifier(GradientDescent, Classifier):
    """Trains a module that gives one logit for each class, by default on the cross entropy.

    :param module: a module, of which a copy is trained, or a function of no arguments that builds
        one. By default, a perceptron that standardises its inputs.
    :param loss: a function of (outputs, targets) that gives their mean loss, or that of each row.
    :param optimizer: a class, or a function of ``(parameters, lr=)``.
    :param lr: the learning rate.
    :param scheduler: a function from the optimizer to a learning-rate scheduler, which steps once
        an epoch. One that takes ``total_steps`` is given that number, and steps once a batch.
    :param class_weight: "balanced", or a dict from labels to what their rows count for.
    :param max_epochs: the most passes over the training rows.
    :param batch_size: the rows of a step; 64 by default.
    :param validation: a fraction or count of rows to hold out, a dataset, or a tuple of datasets to
        zip. The weights with the least loss on it are kept.
    :param patience: with ``validation``, how many epochs without a better loss end the training.
    :param device: where the module is trained, and stays.
    :param random_state: decides new weights, order, dropout, augmentation and held-out rows.
    :param shard: whether the ranks of the process group divide the rows among them.
    :param loader: any other argument of :func:`toys.batches`.

    >>> classifier = toys.supervised.GradientDescentClassifier(lr=0.01, random_state=0)
    >>> classifier([1, 2, 8, 9], ["low", "low", "high", "high"]).predict([0, 10])
    array(['low', 'high'], dtype=object)
    """

    _objective = Classification

    def __init__(
        self,
        module: torch.nn.Module | Callable[[], torch.nn.Module] | None = None,
        *,
        loss: Loss | None = None,
        optimizer: Callable[..., torch.optim.Optimizer] = torch.optim.Adam,
        lr: float = 1e-3,
        scheduler: Callable[..., Any] | None = None,
        class_weight: Any = None,
        max_epochs: int = 50,
        batch_size: int | None = None,
        validation: Any = None,
        patience: int = 5,
        device: Any = None,
        random_state: Any = None,
        shard: bool = False,
        **loader: Any,
    ) -> None:
        super().__init__(
            module,
            loss=loss,
            optimizer=optimizer,
            lr=lr,
            scheduler=scheduler,
            max_epochs=max_epochs,
            batch_size=batch_size,
            validation=validation,
            patience=patience,
            device=device,
            random_state=random_state,
            shard=shard,
            **loader,
        )
        self.class_weight = class_weight


@exported_by("toys.supervised")
class GradientDescentRegressor(GradientDescent, Regressor):
    """Trains a module to give the target, by default on the mean squared error.

    :param module: a module, of which a copy is trained, or a function of no arguments that builds
        one. By default, a perceptron that standardises its inputs.
    :param loss: a function of (outputs, targets) that gives their mean loss, or that of each row.
    :param optimizer: a class, or a function of ``(parameters, lr=)``.
    :param lr: the learning rate.
    :param scheduler: a function from the optimizer to a learning-rate scheduler, which steps once
        an epoch. One that takes ``total_steps`` is given that number, and steps once a batch.
    :param max_epochs: the most passes over the training rows.
    :param batch_size: the rows of a step; 64 by default.
    :param validation: a fraction or count of rows to hold out, a dataset, or a tuple of datasets to
        zip. The weights with the least loss on it are kept.
    :param patience: with ``validation``, how many epochs without a better loss end the training.
    :param device: where the module is trained, and stays.
    :param random_state: decides new weights, order, dropout, augmentation and held-out rows.
    :param shard: whether the ranks of the process group divide the rows among them.
    :param loader: any other argument of :func:`toys.batches`.

    >>> regressor = toys.supervised.GradientDescentRegressor(torch.nn.Linear(1, 1), lr=0.1)
    >>> regressor([0.0, 1.0], [1.0, 3.0], max_epochs=200).predict([2.0]).round()
    array([5.], dtype=float32)
    """

    _objective = Regression
