"""``Model``."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any, Literal, cast

import numpy as np
import scipy.sparse
import scipy.special
import torch
from numpy.typing import NDArray
from sklearn.utils.metaestimators import available_if

from toys.blocks.dense import widest_float
from toys.blocks.export import concatenated
from toys.core.errors import reraise
from toys.core.hints import Hints
from toys.core.pickling import exported_by, restore
from toys.core.schema import Key
from toys.estimators.data import advising_held_out, zipped
from toys.estimators.features import Features, as_tensors
from toys.estimators.matrices import (
    Layout,
    as_array,
    as_matrix,
    as_numbers,
    check_layout,
    layout_of,
    numeric,
    refuse_bad_cell,
)
from toys.estimators.ranks import pooled
from toys.estimators.reading import REORDERING, ArrayChunk, chunks
from toys.estimators.roles import Roles, in_order
from toys.estimators.scoring import scored
from toys.estimators.streaming import Data, OpenStream, at_positions, head
from toys.estimators.weights import Weights, nonzero, weights_in
from toys.view import View


def offered[Method: Callable[..., Any]](method: Method) -> Method:
    """Hide a method from objects that do not offer it: scikit-learn asks with ``hasattr``."""
    return cast(Method, available_if(lambda self: self.offers(method.__name__))(method))


@exported_by("toys")
class Model(torch.nn.Module):
    """A fitted module: a call maps one batch to a tensor, and the methods run over datasets.

    Subclass it and write ``forward``, or wrap a module. ``forward`` gets one tensor for each
    feature column of the fit, on the module's device and with floats in its dtype. A classifier
    may set ``classes_`` and return one logit for each class.

    :param module: what the default ``forward`` calls.

    >>> toys.Model(torch.nn.ReLU()).predict([-1.0, 2.0])
    array([0., 2.])
    """

    classes_: NDArray[Any]
    features: Features | None = None
    kind: str | None = None
    """The estimator's type in scikit-learn's words, such as "classifier"."""

    supervised = True
    takes: Literal["columns", "stack", "matrix"] = "columns"
    """What ``forward`` gets: each column, one stack of them, or one float64 matrix."""

    layout: Layout = ()
    """The shapes that were flattened into the matrix."""

    batch_size: int | None = 256
    """Rows to predict at a time, unless the dataset or the caller says; None goes by bytes."""

    collate_fn: Any = None
    keeps_sparse = False

    def __init__(self, module: torch.nn.Module | None = None) -> None:
        super().__init__()
        if module is not None:
            self.module = module

    if TYPE_CHECKING:  # What a model has learnt, such as coef_, depends on its estimator.

        def __getattr__(self, name: str) -> Any: ...

    @classmethod
    def restore(cls, kind: str, version: int) -> Any:
        """For pickle: a blank part of a model. Pickles name this in place of private classes.

        :param kind: the lasting name of the part's class.
        :param version: that of the pickled state.
        """
        return restore(kind, version)

    def __getstate__(self) -> dict[str, Any]:
        # A search leaves these. They hold its settings, which may be lambdas or whole datasets.
        state = super().__getstate__()  # type: ignore[no-untyped-call]
        return {k: v for k, v in state.items() if k not in state.get("_unsaved", ())}

    def forward(self, *columns: Any) -> Any:
        """The outputs for one batch.

        :param columns: a tensor for each feature column.
        """
        return self.module(*columns)

    def __call__(self, *columns: Any, **named: Any) -> Any:
        """``forward``, for columns that are matched to those of the fit and made tensors.

        :param columns: a batch of each feature column, or one frame or mapping of them.
        :param named: the same by name.
        """
        if self.features is None:
            return super().__call__(*self.arranger()(columns), **named)
        return super().__call__(*self.arranger()(self.features.in_order(columns, named)))

    def arranger(self) -> Callable[[Sequence[Any]], list[Any]]:
        """A function from a batch's feature columns to the arguments of ``forward``."""
        dtype, device = self.placement()
        features, stacked = self.features, self.takes == "stack"
        if self.takes == "matrix":
            return partial(self._as_matrix, device)
        if features is None or callable(self.collate_fn):  # It may have made any columns.
            return lambda columns: [as_tensors(column, dtype, device) for column in columns]
        return lambda columns: features.regrouped(
            [as_tensors(column, dtype, device) for column in columns], stacked=stacked
        )

    def placement(self) -> tuple[torch.dtype | None, torch.device | None]:
        """The dtype and device of the first floating-point weights."""
        tensors = chain(self.parameters(), self.buffers())
        return next(((t.dtype, t.device) for t in tensors if t.is_floating_point()), (None, None))

    def _as_matrix(self, device: torch.device | None, columns: Sequence[Any]) -> list[Any]:
        numbers = [each if isinstance(each, torch.Tensor) else as_numbers(each) for each in columns]
        dtype = widest_float(device)
        tensors = [as_tensors(each, dtype, device) for each in numbers]
        if not all(isinstance(each, torch.Tensor) and each.ndim for each in tensors):
            raise TypeError("the model takes a batch of numbers for each feature column.")
        check_layout(layout_of(tensors), self.layout)
        flat = [
            (each[:, None] if each.ndim == 1 else each.flatten(1)).to(dtype) for each in tensors
        ]
        return [torch.cat(flat, 1)] if len(flat) > 1 else flat

    def offers(self, method: str) -> bool:
        """Whether the model has a method that not every model has.

        :param method: its name, such as "predict_proba".
        """
        return method == "predict" or (method == "predict_proba" and hasattr(self, "classes_"))

    def predict(self, *datasets: Any, **loader: Any) -> NDArray[Any]:
        """One prediction for each row, in order.

        :param datasets: zipped, they hold the features, and may hold the fit's target and weights.
        :param loader: arguments of :func:`toys.batches`, less the ones that reorder or drop rows.
        """
        return self._over("predict", datasets, loader)

    @offered
    def predict_proba(self, *datasets: Any, **loader: Any) -> NDArray[Any]:
        """For each row, the probability of each of ``classes_``.

        :param datasets: as in :meth:`predict`.
        :param loader: as in :meth:`predict`.
        """
        return self._over("predict_proba", datasets, loader)

    def score(
        self,
        *datasets: Any,
        scoring: Any = None,
        target: Key | None = None,
        sample_weight: Any = None,
        shard: bool = False,
        **loader: Any,
    ) -> Any:
        """How well the model predicts the target: accuracy or R², unless ``scoring`` says.

        :param datasets: zipped, they hold the features and the target.
        :param scoring: a scikit-learn scorer or its name, or a function of (targets, predictions).
            A list of names, or a dict, gives a dict of scores.
        :param target: its column. By default that of the fit, or else the last.
        :param sample_weight: a column, or one number for each row. Without it, rows count alike.
        :param shard: whether each rank of the process group predicts only its share of the rows.
            All get the score of the whole.
        :param loader: as in :meth:`predict`.
        """
        data, weights = self._scorable(datasets, target, sample_weight)

        def features() -> Any:
            if isinstance(data, OpenStream):
                return data.stream
            return View(
                at_positions(head(data), range(head(data).describe().width - self.supervised))
            )

        def respond(method: str) -> tuple[Any, Any, Any]:
            work = partial(self._run, method, data, loader, self.supervised, shard, weights)
            results, targets, own = zip(
                *chain(*pooled(work, shard, self.placement()[1])), strict=True
            )
            return (
                _joined(results),
                concatenated(targets) if self.supervised else None,
                None if weights is None else nonzero(np.concatenate(own)),
            )

        return scored(self, features, respond, scoring)

    def _scorable(
        self, datasets: Sequence[Any], target: Key | None, sample_weight: Any
    ) -> tuple[Data, Weights]:
        data, supervised = zipped(datasets), self.supervised
        if not head(data).length:
            raise ValueError("cannot score an empty dataset. Give at least one row.")
        weights = weights_in(data, sample_weight)
        if self.features is None:
            roles = Roles.of(head(data), target, sample_weight, supervised=supervised)
            return in_order(data, roles.order), weights
        given = {"target": target, "sample_weight": sample_weight}
        is_zip = len(datasets) > 1
        return self.features.line_up(data, with_target=supervised, is_zip=is_zip, **given), weights

    def _over(self, method: str, datasets: Sequence[Any], loader: Hints) -> NDArray[Any]:
        data = zipped(datasets)
        if self.features is not None and head(data).length:
            data = self.features.line_up(data, with_target=False, is_zip=len(datasets) > 1)
        try:
            results = [each[0] for each in self._run(method, data, loader, False, False, None)]
        except Exception as error:
            if callable(self.collate_fn) and "collate_fn" not in loader:
                error.add_note(
                    "The fit's collate_fn got no targets here. Pass collate_fn= if need be."
                )
            raise
        return _joined(results) if results else np.empty(0)

    def _run(
        self,
        method: str,
        data: Data,
        loader: Hints,
        with_target: bool,
        shard: bool,
        weights: Weights,
    ) -> list[tuple[Any, Any, Any]]:
        with self.evaluating(), advising_held_out(data):
            read = self.chunks(data, loader, with_target=with_target, shard=shard, weights=weights)
            return [
                (self.respond(method, c), as_array(c.target) if with_target else None, c.weights)
                for c in read
            ]

    def chunks(
        self,
        data: Data,
        loader: Hints,
        *,
        with_target: bool,
        shard: bool = False,
        weights: Weights = None,
    ) -> Iterator[ArrayChunk]:
        """Read a dataset whose columns are lined up, collated as it was for the fit."""
        if refused := sorted(REORDERING & loader.keys()):
            raise TypeError(f"{refused[0]}= does not apply: every row is read once, in order.")
        hints = head(data).hints
        own: dict[str, Any] = {} if "batch_size" in hints else {"batch_size": self.batch_size}
        if self.collate_fn and self.features and "collate_fn" not in loader:
            data = self.features.as_fitted(data, self.collate_fn, with_target=with_target)
        if isinstance(self.collate_fn, Mapping) and self.features:
            width, collators = self.features.schema.width, self.collate_fn.items()
            own["collate_fn"] = {
                j if j < width else -1: each for j, each in collators if j < width + with_target
            }
        elif self.collate_fn and (with_target or not callable(hints.get("collate_fn"))):
            own["collate_fn"] = self.collate_fn
        how = {"raw": self.takes == "matrix", "sparse": self.keeps_sparse, "shard": shard}
        return chunks(data, {**own, **loader}, supervised=with_target, weights=weights, **how)

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """Switch off dropout and gradients for a while."""
        training = [module for module in self.modules() if module.training]
        self.eval()
        try:
            with torch.no_grad():
                yield
        finally:
            for module in training:
                module.training = True

    def inputs(self, chunk: ArrayChunk) -> list[Any]:
        """The arguments of ``forward`` for a chunk."""
        if self.takes != "matrix":
            return self.arranger()(chunk.features)
        arrays = [numeric(chunk, column) for column in chunk.features]
        check_layout(layout_of(arrays), self.layout, f"the features from row {chunk.rows[0]}")
        matrix = as_matrix(arrays)
        is_usable = matrix.flags.writeable and min(matrix.strides) >= 0 and matrix.dtype == float
        tensor = torch.from_numpy(matrix if is_usable else matrix.astype(float))
        return [tensor.to(device := self.placement()[1], widest_float(device))]

    def outputs(self, inputs: list[Any]) -> NDArray[Any]:
        return as_array(super().__call__(*inputs))

    def respond(self, method: str, chunk: ArrayChunk) -> Any:
        """What ``predict``, or another such method, gives for one chunk."""
        inputs = self.inputs(chunk)
        try:
            outputs = self.outputs(inputs)
        except Exception as error:
            reraise(error, f"while predicting rows {chunk.rows[0]} to {chunk.rows[-1]}")
        if outputs.shape[:1] != (1,) and len(chunk.rows) == 1:  # squeeze() took that axis too.
            outputs = outputs[None]
        if outputs.shape[:1] != (len(chunk.rows),):
            raise ValueError(
                f"the model gave shape {outputs.shape} for a batch of {len(chunk.rows)} rows. "
                "Return one value per row."
            )
        if outputs.dtype.kind == "f" and not np.isfinite(outputs).all():
            refuse_bad_cell(chunk, finite_only=True)
        if not hasattr(self, "classes_"):
            return outputs
        logits = outputs.reshape(len(outputs), -1).astype(np.float64)
        if logits.shape[1] == 1 and len(self.classes_) == 2:
            logits = np.pad(logits, [(0, 0), (1, 0)])
        if logits.shape[1] != len(self.classes_):
            raise ValueError(
                f"the model has {len(self.classes_)} classes_ but gave {logits.shape[1]} value(s) "
                "a row. Return one logit for each class."
            )
        if method == "predict":
            return self.classes_[logits.argmax(axis=1)]
        return scipy.special.softmax(logits, axis=1)


def _joined(results: Sequence[Any]) -> Any:
    if len(results) == 1:
        return results[0]
    if isinstance(results[0], list):  # One array for each target.
        return [_joined(each) for each in zip(*results, strict=True)]
    if scipy.sparse.issparse(results[0]):
        return scipy.sparse.vstack(results, "csr")
    if hasattr(results[0], "columns"):  # After set_output. pandas and polars both have a concat.
        frame = sys.modules[type(results[0]).__module__.split(".")[0]].concat(results)
        return frame.reset_index(drop=True) if hasattr(frame, "reset_index") else frame
    return concatenated([np.asarray(result) for result in results])
