"""torchvision's datasets, whose transforms are run once a batch."""

from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

import numpy as np
import torch

from toys.blocks import Block, Dense, Objects, Table
from toys.blocks.dense import numpy_alias, taker
from toys.core.errors import reraise
from toys.core.request import Request
from toys.core.schema import record
from toys.core.selections import Index
from toys.node import Deferred, Node, Reader
from toys.sources.foreign import Foreign
from toys.vision.known import flattened, is_tested, is_untouched
from toys.vision.pictures import PilImages, transformed
from toys.vision.recipes import Recipes

_PAIR = record((None, None))

Samples = tuple[Block, Block] | None
"""Some rows' images and targets before any transform, or None if they are not the usual ones."""


def dataset_node(dataset: Any) -> Node | None:
    kind: Any = type(dataset)
    samples = _SAMPLES.get(kind.__getitem__.__qualname__)
    is_usual = samples and is_tested() and not hasattr(dataset, "__getitems__")
    is_usual = is_usual and is_untouched(dataset, frozenset({"__getitem__", "__len__"}))
    return Transformed(dataset, samples) if samples and is_usual else None


class Transformed(Foreign):
    """Its attributes are read anew for each batch, since programs change them as they go."""

    foreign = False

    def __init__(self, data: Any, samples: Callable[[Any, Index], Samples]) -> None:
        super().__init__(data)
        self.samples = samples

    def reader(self) -> Reader:
        by_row, dataset, recipes = super().reader().gather, self.data, Recipes()

        def gather(request: Request) -> Block:
            rows = request.rows
            if request.results or not len(rows) or not (samples := self.samples(dataset, rows)):
                return by_row(request)
            (images, targets), fail = samples, partial(self._fail, rows)
            if type(images) is Objects:
                images = Deferred(_each(dataset.loader, images, fail), len(rows))
            if dataset.target_transform is not None:
                targets = Deferred(_each(dataset.target_transform, targets, fail), len(rows))
            recipe = recipes.of(flattened(dataset.transform))
            return Table(_PAIR, [transformed(images, recipe, fail), targets], len(rows))

        return Reader(gather)

    def _fail(self, rows: Index, error: Exception, place: int) -> NoReturn:
        reraise(error, f"while reading row {rows[place]} of {self.label}")


def _each(function: Callable[[Any], Any], values: Block, fail: Any) -> Any:
    for place, value in enumerate(values):
        try:
            result = function(value)
        except Exception as error:
            fail(error, place)
        yield result


def _bytes(data: Any, kind: type, rank: int, rows: Index) -> Any:
    array = numpy_alias(data) if type(data) is kind else None
    if array is None or array.dtype != np.uint8 or array.ndim != rank:
        return None
    if array.flags.c_contiguous:
        return array.take(rows, 0)
    # CIFAR's and SVHN's arrays are transposed, and are copied many times faster as they lie.
    axes = [0, *sorted(range(1, rank), key=lambda axis: -array.strides[axis])]
    return taker(array.transpose(axes))(rows, 0).transpose(np.argsort(axes).tolist())


def _integers(targets: Any, rows: Index) -> Block:
    array = numpy_alias(targets) if type(targets) in (np.ndarray, torch.Tensor) else None
    if array is not None and array.dtype == np.int64 and array.ndim == 1:
        return Dense(array.take(rows), "python")
    return Objects([int(targets[i]) for i in rows.tolist()])


def _mnist(dataset: Any, rows: Index, targets: Any = None) -> Samples:
    pixels = _bytes(dataset.data, torch.Tensor, 3, rows)
    targets = dataset.targets if targets is None else targets
    return None if pixels is None else (PilImages(pixels), _integers(targets, rows))


def _qmnist(dataset: Any, rows: Index) -> Samples:
    is_usual = dataset.compat and type(dataset.targets) is torch.Tensor
    return _mnist(dataset, rows, dataset.targets[:, 0]) if is_usual else None


def _cifar(dataset: Any, rows: Index) -> Samples:
    pixels, targets = _bytes(dataset.data, np.ndarray, 4, rows), dataset.targets
    if pixels is None or pixels.shape[3] != 3:
        return None
    return PilImages(pixels), Objects([targets[i] for i in rows.tolist()])


def _svhn(dataset: Any, rows: Index) -> Samples:
    pixels = _bytes(dataset.data, np.ndarray, 4, rows)
    if pixels is None or pixels.shape[1] != 3:
        return None
    return PilImages(pixels.transpose(0, 2, 3, 1)), _integers(dataset.labels, rows)


def _folder(dataset: Any, rows: Index) -> Samples:
    paths, targets = zip(*[dataset.samples[i] for i in rows.tolist()], strict=True)
    return Objects(paths), Objects(targets)


_SAMPLES: dict[str, Callable[[Any, Index], Samples]] = {
    "MNIST.__getitem__": _mnist,
    "QMNIST.__getitem__": _qmnist,
    "CIFAR10.__getitem__": _cifar,
    "SVHN.__getitem__": _svhn,
    "DatasetFolder.__getitem__": _folder,
}
