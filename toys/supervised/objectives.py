"""What differs between classification and regression: how outputs meet targets."""

import copy
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from itertools import zip_longest
from math import prod
from numbers import Real
from typing import Any

import numpy as np
import torch
from sklearn.utils.multiclass import check_classification_targets
from torch import nn
from torch.nn import functional

from toys.blocks.dense import to_device
from toys.blocks.export import gaps_in
from toys.core.errors import abridged
from toys.core.pickling import kept_as
from toys.core.signatures import parameters_of
from toys.estimators.data import targets
from toys.estimators.matrices import numeric
from toys.estimators.model import Model
from toys.estimators.reading import ArrayChunk
from toys.estimators.streaming import Data, head
from toys.estimators.weights import nonzero
from toys.supervised.mlp import MLP
from toys.supervised.modules import unwrapped

Loss = Callable[[Any, Any], torch.Tensor]


@kept_as("network")
class Network(Model):
    """A trained ``module``, with its ``history_``."""

    shape: tuple[int, ...] | None = None
    """The shape of a regression target, which outputs of that size are given."""

    floats: tuple[torch.dtype | None, ...] = ()
    """The dtype of each argument that held floats in the fit, to which integers are cast."""

    def forward(self, *columns: Any) -> Any:
        pairs = zip_longest(columns, self.floats[: len(columns)])
        outputs = self.module(*(x if dtype is None else x.to(dtype) for x, dtype in pairs))
        fits = self.shape is not None and _squeezed(outputs.shape[1:]) in _forms(self.shape)
        return outputs.reshape(outputs.shape[:1].numel(), *self.shape or ()) if fits else outputs


def _squeezed(shape: Any) -> tuple[int, ...]:
    return tuple([n for n in shape if n != 1])


def _forms(shape: Any) -> tuple[tuple[int, ...], ...]:
    """The shapes that hold a target's values in its own order."""
    return _squeezed(shape), _squeezed([prod(shape)])


class Objective:
    """A loss. A subclass brings outputs and targets into the forms that it takes."""

    strata: Any = None
    """For each row, the number of its class."""
    mean_weight = 1.0
    """Of the training rows. Weights are divided by it, so that their unit does not scale lr."""
    default: Loss

    def __init__(self, ds: Data, loss: Loss | None) -> None:
        self.loss = loss

    def outputs(self, sample: ArrayChunk) -> int:
        """How many values a row the default module must give."""
        raise NotImplementedError

    def prepare(self, model: Network, outputs: torch.Tensor, sample: ArrayChunk) -> None:
        """Learn what the module gives for a first few rows."""
        raise NotImplementedError

    def aligned(self, outputs: torch.Tensor, target: Any) -> tuple[torch.Tensor, torch.Tensor]:
        raise NotImplementedError

    def weigh(self, rows: Any, weights: Any, class_weight: Any) -> None:
        """Learn which of the dataset's rows are for training, and what they weigh."""
        self.mean_weight = 1.0 if weights is None else float(weights.mean())

    def weights_for(self, target: torch.Tensor, weights: Any) -> torch.Tensor | None:
        """What each row of an aligned target counts for, unless all count alike."""
        return None if weights is None else torch.as_tensor(weights) / self.mean_weight

    def mean(
        self, outputs: torch.Tensor, target: torch.Tensor, weights: torch.Tensor | None
    ) -> torch.Tensor:
        if weights is None:
            loss = (self.loss or self.default)(outputs, target)
            return loss.mean() if loss.ndim else loss
        losses = self._unreduced(outputs, target)
        if losses.shape[:1] != weights.shape:
            raise ValueError(
                f"weights need a loss for each row, but loss gave shape {tuple(losses.shape)} for "
                f"{len(weights)} rows. Return one value a row, as reduction='none' does."
            )
        return (losses.reshape(len(weights), -1).mean(1) * weights.to(losses)).mean()

    @cached_property
    def _unreduced(self) -> Loss:
        loss: Any = self.loss or self.default
        if hasattr(loss, "reduction"):
            loss = copy.copy(loss)
            loss.reduction = "none"
        elif "reduction" in parameters_of(loss):
            loss = partial(loss, reduction="none")
        return loss  # type: ignore[no-any-return]

    def __call__(self, outputs: torch.Tensor, target: Any, weights: Any = None) -> torch.Tensor:
        outputs, target = self.aligned(outputs, target)
        return self.mean(outputs, target, self.weights_for(target, weights))


class Regression(Objective):
    default = staticmethod(functional.mse_loss)
    unit: torch.Tensor | None = None
    """What each target's errors are measured in, so that its scale does not affect training."""

    def outputs(self, sample: ArrayChunk) -> int:
        return prod(numeric(sample, sample.target).shape[1:])

    def prepare(self, model: Network, outputs: torch.Tensor, sample: ArrayChunk) -> None:
        model.shape = numeric(sample, sample.target).shape[1:]
        if isinstance(mlp := model.module, MLP) and self.loss is None:
            self.unit = mlp.scale[mlp.inputs :].reshape(model.shape)

    def aligned(self, outputs: torch.Tensor, target: Any) -> tuple[torch.Tensor, torch.Tensor]:
        target = target.copy() if isinstance(target, np.ndarray) else target  # It may be read-only.
        target = torch.as_tensor(target, dtype=outputs.dtype, device=outputs.device)
        if outputs.shape != target.shape:
            # (n, 1) against (n,) would broadcast to (n, n).
            if _squeezed(outputs.shape[1:]) in _forms(target.shape[1:]):
                outputs = outputs.reshape(target.shape)
            elif self.loss is None:
                raise ValueError(
                    f"the module gave shape {tuple(outputs.shape)} for targets of shape "
                    f"{tuple(target.shape)}. Change its last layer, or pass a loss that fits them."
                )
        if self.unit is not None:
            outputs, target = outputs / self.unit, target / self.unit
        return outputs, target


class Classification(Objective):
    class_weights: torch.Tensor | None = None

    def __init__(self, ds: Data, loss: Loss | None) -> None:
        super().__init__(ds, loss)
        labels = targets(ds)
        schema = head(ds).describe()
        where = f"{schema.label(schema.width - 1)}, the target,"
        if labels.size != len(labels):
            raise ValueError(
                f"{where} has shape {labels.shape[1:]}, but a classifier needs one label a row. "
                "Turn one-hot rows into labels with toys.map."
            )
        labels = labels.reshape(-1)
        missing = ~np.isfinite(labels) if labels.dtype.kind == "f" else gaps_in(labels)
        for row in np.flatnonzero(missing):
            kind = "NaN" if labels[row] != labels[row] else labels[row]
            raise ValueError(f"row {row}, {where} holds {kind}. Drop such rows with toys.filter.")
        check_classification_targets(labels)
        self.classes, self.strata = np.unique(labels, return_inverse=True)

    def outputs(self, sample: ArrayChunk) -> int:
        return len(self.classes)

    def prepare(self, model: Network, outputs: torch.Tensor, sample: ArrayChunk) -> None:
        self._check_logits(model.module)
        classes, count = self.classes, prod(outputs.shape[1:])
        are_positions = classes.dtype.kind in "iu" and 0 <= classes[0] and classes[-1] < count
        if are_positions:  # These rows may lack some of the module's classes.
            classes = np.arange(
                count, dtype=np.promote_types(classes.dtype, np.min_scalar_type(count))
            )
        elif count != len(classes) and (count, len(classes)) != (1, 2):
            raise ValueError(
                f"the module gives {count} value(s) a row, but there are {len(classes)} classes: "
                f"{abridged(classes.tolist())}. Give its last layer one output for each."
            )
        model.classes_ = classes
        self.is_binary = count < len(classes)
        self.codes = {label: code for code, label in enumerate(classes.tolist())}
        self.are_positions = are_positions
        self.default = (
            functional.binary_cross_entropy_with_logits
            if self.is_binary
            else functional.cross_entropy
        )

    def weigh(self, rows: Any, weights: Any, class_weight: Any) -> None:
        if class_weight is not None:
            codes = self._encoded(self.classes).numpy()[self.strata[rows]]
            own = self._by_class(class_weight, np.bincount(codes, weights, len(self.codes)))
            self.class_weights = torch.from_numpy(own)
            weights = nonzero(own[codes] * (1 if weights is None else weights))
        super().weigh(rows, weights, class_weight)

    def _by_class(self, given: Any, counts: Any) -> Any:
        if isinstance(given, str) and given == "balanced":
            return 1 / np.where(counts, counts, np.inf)
        values = list(given.values()) if isinstance(given, Mapping) else [None]
        if not all(isinstance(each, Real) and 0 <= float(each) < np.inf for each in values):
            raise ValueError(
                "class_weight must be 'balanced', or a dict from labels to finite numbers from 0 "
                f"up, not {given!r}."
            )
        # A fold may lack one of the classes, but then the others have their weights.
        if (odd := [k for k in given if k not in self.codes]) and self.codes.keys() - given.keys():
            raise ValueError(
                f"class_weight names {abridged(odd)}, but the labels are "
                f"{abridged(list(self.codes))}. Give each of those a weight."
            )
        return np.array([given.get(label, 1) for label in self.codes], float)

    def weights_for(self, target: torch.Tensor, weights: Any) -> torch.Tensor | None:
        if self.class_weights is None:
            return super().weights_for(target, weights)
        if self.class_weights.device != target.device:
            self.class_weights = self.class_weights.to(target.device, torch.float32)
        table = self.class_weights
        if self.is_binary:
            own = torch.lerp(table[0], table[1], target.to(table))
        else:
            own = target.to(table) @ table if target.ndim > 1 else table[target]
        return super().weights_for(
            target, own if weights is None else own * torch.as_tensor(weights).to(own)
        )

    def _check_logits(self, last: Any) -> None:
        while isinstance(last := unwrapped(last), nn.Sequential):
            *_, last = last.children()
        wants_probabilities = self.loss is functional.binary_cross_entropy
        wants_probabilities |= isinstance(self.loss, nn.BCELoss)
        if wants_probabilities or isinstance(last, nn.Sigmoid | nn.Softmax):
            raise ValueError(
                "a classifier's module must give logits, not probabilities. Drop its last sigmoid "
                "or softmax, and use BCEWithLogitsLoss in place of BCELoss."
            )

    def aligned(self, outputs: torch.Tensor, target: Any) -> tuple[torch.Tensor, torch.Tensor]:
        is_tensor = isinstance(target, torch.Tensor)
        if not (is_tensor and (self.are_positions or target.shape[1:].numel() > 1)):
            target = to_device(self._encoded(target), outputs.device)
        if self.is_binary:
            return outputs.reshape(-1), target.reshape(-1).to(outputs)
        if outputs.ndim != 2:
            outputs = outputs.reshape(len(target), -1)
        if target.ndim > 1 and target.shape[1:].numel() > 1:  # A collator has mixed the labels.
            target = target.to(outputs)
        else:
            target = (target.reshape(-1) if target.ndim > 1 else target).to(
                outputs.device, torch.long
            )
        return outputs, target

    def _encoded(self, labels: Any) -> torch.Tensor:
        labels = labels.reshape(-1).tolist() if hasattr(labels, "reshape") else labels
        try:
            return torch.from_numpy(np.fromiter(map(self.codes.__getitem__, labels), np.int64))
        except KeyError as error:
            raise ValueError(
                f"the label {error.args[0]!r} is not among those of the training rows, "
                f"{abridged(list(self.codes))}. Drop its rows from validation with toys.filter, "
                "or split with stratify= so that training has it too."
            ) from None
