"""What differs between classification and regression: how outputs meet targets."""

from collections.abc import Callable
from itertools import zip_longest
from math import prod
from typing import Any

import numpy as np
import torch
from sklearn.utils.multiclass import check_classification_targets
from torch import nn
from torch.nn import functional

from toys.blocks.dense import to_device
from toys.core.errors import abridged
from toys.core.pickling import kept_as
from toys.estimators.data import targets
from toys.estimators.matrices import numeric
from toys.estimators.model import Model
from toys.estimators.reading import Chunk
from toys.estimators.streaming import Data, head
from toys.supervised.mlp import MLP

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


class Regression:
    strata = None
    unit: torch.Tensor | None = None
    """What each target's errors are measured in, so that its scale does not affect training."""

    def __init__(self, ds: Data, loss: Loss | None) -> None:
        self.loss = loss

    def outputs(self, sample: Chunk) -> int:
        return prod(numeric(sample, sample.target).shape[1:])

    def prepare(self, model: Network, outputs: torch.Tensor, sample: Chunk) -> None:
        """Learn what the module gives for a first few rows."""
        model.shape = numeric(sample, sample.target).shape[1:]
        if isinstance(mlp := model.module, MLP) and self.loss is None:
            self.unit = mlp.scale[mlp.inputs :].reshape(model.shape)

    def __call__(self, outputs: torch.Tensor, target: Any) -> torch.Tensor:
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
        return (self.loss or functional.mse_loss)(outputs, target)


class Classification:
    def __init__(self, ds: Data, loss: Loss | None) -> None:
        self.loss = loss
        labels = targets(ds)
        schema = head(ds).describe()
        where = f"{schema.label(schema.width - 1)}, the target,"
        if labels.size != len(labels):
            raise ValueError(
                f"{where} has shape {labels.shape[1:]}, but a classifier needs one label a row. "
                "Turn one-hot rows into labels with toys.map."
            )
        labels = labels.reshape(-1)
        if labels.dtype == object:
            missing = [label is None or label != label for label in labels]
        else:
            missing = list(~np.isfinite(labels)) if labels.dtype.kind == "f" else []
        if any(missing):
            row = missing.index(True)
            kind = "NaN" if labels[row] != labels[row] else labels[row]
            raise ValueError(f"row {row}, {where} holds {kind}. Drop such rows with toys.filter.")
        check_classification_targets(labels)
        self.classes, self.strata = np.unique(labels, return_inverse=True)

    def outputs(self, sample: Chunk) -> int:
        return len(self.classes)

    def prepare(self, model: Network, outputs: torch.Tensor, sample: Chunk) -> None:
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

    def _check_logits(self, last: Any) -> None:
        while isinstance(last, nn.Sequential):
            last = last[-1]
        wants_probabilities = self.loss is functional.binary_cross_entropy
        wants_probabilities |= isinstance(self.loss, nn.BCELoss)
        if wants_probabilities or isinstance(last, nn.Sigmoid | nn.Softmax):
            raise ValueError(
                "a classifier's module must give logits, not probabilities. Drop its last sigmoid "
                "or softmax, and use BCEWithLogitsLoss in place of BCELoss."
            )

    def __call__(self, outputs: torch.Tensor, target: Any) -> torch.Tensor:
        is_tensor = isinstance(target, torch.Tensor)
        if not (is_tensor and (self.are_positions or target.shape[1:].numel() > 1)):
            target = to_device(self._encoded(target), outputs.device)
        if self.is_binary:
            loss = self.loss or functional.binary_cross_entropy_with_logits
            return loss(outputs.reshape(-1), target.reshape(-1).to(outputs))
        if outputs.ndim != 2:
            outputs = outputs.reshape(len(target), -1)
        if target.ndim > 1 and target.shape[1:].numel() > 1:  # A collator has mixed the labels.
            target = target.to(outputs)
        else:
            target = (target.reshape(-1) if target.ndim > 1 else target).to(
                outputs.device, torch.long
            )
        return (self.loss or functional.cross_entropy)(outputs, target)

    def _encoded(self, labels: Any) -> torch.Tensor:
        labels = labels.reshape(-1).tolist() if hasattr(labels, "reshape") else labels
        try:
            return torch.from_numpy(np.fromiter(map(self.codes.__getitem__, labels), np.int64))
        except KeyError as error:
            raise ValueError(
                f"the label {error.args[0]!r} is not among those of the training rows, "
                f"{abridged(list(self.codes))}. Split with stratify=-1."
            ) from None
