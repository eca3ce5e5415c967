"""torchvision's transforms as operations on a batch, which give the very same bits."""

from collections.abc import Callable, Sequence
from functools import partial
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from toys.blocks.dense import on_device_of
from toys.core.selections import Index
from toys.core.words import UNIFORM
from toys.vision.known import is_v2

Pixels = NDArray[Any]
"""Images as (rows, channels, height, width), with any strides. An operation may change them."""

DTYPES = {torch.uint8: np.uint8, torch.float32: np.float32, torch.float64: np.float64}


class Form(NamedTuple):
    """What a transform sees of an image."""

    kind: Literal["pil", "array", "tensor", "image"]
    """The last is torchvision's subclass of tensor."""
    dtype: Any
    channels: int
    height: int
    width: int


class Batch(NamedTuple):
    """What an operation gets beside the pixels."""

    draws: Index
    """Each row's random numbers."""
    result: Pixels
    """Where the last operation's pixels will be put, which an earlier one may do already."""


class Unusual(Exception):
    """A transform that is left to torchvision, which may well refuse it."""


def _require(condition: Any) -> None:
    if not condition:
        raise Unusual


class Plan:
    """What some transforms do to images of one form. Raises :class:`Unusual`."""

    def __init__(self, transforms: Sequence[Any], form: Form) -> None:
        self.form = form
        """Of the results."""
        self.ranges: list[int] = []
        """Each row draws a number below each of these, in turn."""
        self.operations: list[partial[Pixels]] = []
        _require(form.dtype in DTYPES.values() and torch.get_default_dtype() is torch.float32)
        for transform in transforms:
            _require(is_v2(transform) or self.form.kind != "image")
            STEPS[type(transform).__name__](self, transform)
        _require(self.form.kind in ("tensor", "image"))

    def __call__(self, pixels: Pixels, batch: Batch) -> None:
        for operation in self.operations:
            pixels = operation(pixels, batch)
        if pixels is not batch.result:
            batch.result[:] = pixels

    def on_device(self, pixels: Tensor, draws: Index) -> Tensor:
        """The same for images that NumPy cannot reach."""
        for each in self.operations:
            pixels = _ON_DEVICE[each.func](*each.args, pixels, draws)
        return pixels.contiguous()

    def _add(self, operation: Callable[..., Pixels], *given: Any, **form: Any) -> None:
        self.operations.append(partial(operation, *given))
        self.form = self.form._replace(**form)

    def _draw(self, below: int) -> int:
        """The place of a new number among each row's draws."""
        self.ranges.append(below)
        return len(self.ranges) - 1

    def _pad(self, sides: Sequence[int], fill: Any = 0, mode: str = "constant") -> None:
        """``sides`` are left, top, right and bottom."""
        (left, top, right, bottom), form = sides, self.form
        _require(form.kind != "array" and set(map(type, sides)) == {int} and min(sides) >= 0)
        _require(
            mode == "constant" or (max(left, right) < form.width and max(top, bottom) < form.height)
        )
        fills = np.array(fill or 0, float).reshape(-1, 1, 1)
        _require(len(fills) in (1, form.channels))
        _require(form.dtype != np.uint8 or np.isin(fills, range(256)).all())
        size = {"height": form.height + top + bottom, "width": form.width + left + right}
        if any(sides):
            self._add(_padded, sides, fills.astype(form.dtype), mode, **size)

    def _pad_as(self, transform: Any, padding: Any) -> None:
        """Pad in the way of a ``Pad`` or a ``RandomCrop``."""
        fill = transform.fill
        if is_v2(transform):
            _require(transform._fill.keys() == {"others"})
            fill = transform._fill["others"]
        else:
            _require(isinstance(fill, Real) or self.form.kind == "pil")
        sides = list(padding) if isinstance(padding, list | tuple) else [padding]
        _require(len(sides) in (1, 2, 4) and (transform.padding_mode == "constant" or not fill))
        self._pad(sides * (4 // len(sides)), fill, transform.padding_mode)

    def pad(self, transform: Any) -> None:
        self._pad_as(transform, transform.padding)

    def center_crop(self, transform: Any) -> None:
        height, width = _size_of(transform)
        across, down = max(width - self.form.width, 0), max(height - self.form.height, 0)
        self._pad([across // 2, down // 2, (across + 1) // 2, (down + 1) // 2])
        top, left = round((self.form.height - height) / 2), round((self.form.width - width) / 2)
        self._add(_cut, top, left, height, width, height=height, width=width)

    def random_crop(self, transform: Any) -> None:
        (height, width), form = _size_of(transform), self.form
        _require(form.kind != "array")
        if is_v2(transform):
            left, right, top, bottom = transform.padding or [0] * 4
            down = max(height - form.height - top - bottom, 0) * transform.pad_if_needed
            across = max(width - form.width - left - right, 0) * transform.pad_if_needed
            _require(min(left, right, top, bottom) >= 0)
            self._pad_as(transform, [left + across, top + down, right + across, bottom + down])
        else:
            self._pad_as(transform, 0 if transform.padding is None else transform.padding)
            if transform.pad_if_needed:
                self._pad_as(transform, [max(width - self.form.width, 0), 0])
                self._pad_as(transform, [0, max(height - self.form.height, 0)])
        spare = self.form.height - height, self.form.width - width
        _require(min(spare) >= 0)
        if any(spare):  # Only the first version draws for an axis that has no room.
            places = [self._draw(n + 1) if n or not is_v2(transform) else None for n in spare]
            self._add(_cropped, places, height, width, height=height, width=width)

    def flip(self, transform: Any) -> None:
        _require(self.form.kind != "array" and type(transform.p) in (int, float))
        axis = 3 if "Horizontal" in type(transform).__name__ else 2
        self._add(_flipped, self._draw(UNIFORM), float(np.float32(transform.p)) * UNIFORM, axis)

    def to_tensor(self, transform: Any) -> None:
        _require(self.form.kind in ("pil", "array"))
        self.form = self.form._replace(kind="tensor")
        if self.form.dtype == np.uint8:
            self._add(_scaled, np.divide, np.float32(255), dtype=np.float32)

    def pil_to_tensor(self, transform: Any) -> None:
        _require(self.form.kind == "pil")
        self.form = self.form._replace(kind="tensor")

    def to_image(self, transform: Any) -> None:
        self.form = self.form._replace(kind="image")

    def to_pure_tensor(self, transform: Any) -> None:
        self.form = self.form._replace(kind="tensor") if self.form.kind == "image" else self.form

    def to_dtype(self, transform: Any) -> None:
        _require(self.form.kind in ("tensor", "image") and isinstance(transform.dtype, torch.dtype))
        dtype: Any = DTYPES.get(transform.dtype)
        if self.form.dtype == dtype:
            return
        _require(dtype in (np.float32, np.float64))
        if self.form.dtype != np.uint8 or not getattr(transform, "scale", True):
            self._add(_converted, dtype, dtype=dtype)
        elif is_v2(transform):
            self._add(_scaled, np.multiply, dtype(1 / 255), dtype=dtype)
        else:
            self._add(_scaled, np.divide, dtype(255), dtype=dtype)

    def normalize(self, transform: Any) -> None:
        form = self.form
        _require(form.kind in ("tensor", "image") and form.dtype != np.uint8)
        dtype = torch.float32 if form.dtype == np.float32 else torch.float64
        mean, std = (torch.as_tensor(v, dtype=dtype) for v in (transform.mean, transform.std))
        for each in mean, std:
            _require(each.ndim < 2 and each.numel() in (1, form.channels))
            _require(each.is_cpu and not each.requires_grad)
        _require(std.all())
        self._add(_normalized, mean.numpy().reshape(-1, 1, 1), std.numpy().reshape(-1, 1, 1))


STEPS: dict[str, Callable[[Plan, Any], None]] = {
    "CenterCrop": Plan.center_crop,
    "ConvertImageDtype": Plan.to_dtype,
    "Normalize": Plan.normalize,
    "Pad": Plan.pad,
    "PILToTensor": Plan.pil_to_tensor,
    "RandomCrop": Plan.random_crop,
    "RandomHorizontalFlip": Plan.flip,
    "RandomVerticalFlip": Plan.flip,
    "ToDtype": Plan.to_dtype,
    "ToImage": Plan.to_image,
    "ToPureTensor": Plan.to_pure_tensor,
    "ToTensor": Plan.to_tensor,
}
"""By the name of the class, in either version of the transforms."""


def _size_of(transform: Any) -> tuple[int, int]:
    size = tuple(transform.size)
    _require(len(size) == 2 and set(map(type, size)) == {int} and min(size) > 0)
    return size


def _padded(sides: Sequence[int], fill: Pixels, mode: Any, pixels: Pixels, _: Batch) -> Pixels:
    (left, top, right, bottom), (rows, channels, height, width) = sides, pixels.shape
    if mode != "constant":
        return np.pad(pixels, [(0, 0), (0, 0), (top, bottom), (left, right)], mode)
    result = np.empty((rows, channels, top + height + bottom, left + width + right), pixels.dtype)
    result[:] = fill if len(fill) > 1 else fill.item()
    result[:, :, top : top + height, left : left + width] = pixels
    return result


def _cut(top: int, left: int, height: int, width: int, pixels: Pixels, _: Batch) -> Pixels:
    return pixels[:, :, top : top + height, left : left + width]


def _cropped(
    places: list[int | None], height: int, width: int, pixels: Pixels, batch: Batch
) -> Pixels:
    top, left = (0 if place is None else batch.draws[:, place, None, None] for place in places)
    pixels = np.ascontiguousarray(pixels)
    # Item k is the line of a crop that begins at byte k, so that each line is moved whole.
    size, (rows, channels) = width * pixels.itemsize, pixels.shape[:2]
    lines = np.ndarray(pixels.nbytes - size + 1, (np.void, size), pixels, 0, (1,))
    starts = np.arange(rows * channels).reshape(rows, channels, 1) * pixels[0, 0].nbytes
    starts += top * pixels[0, 0, 0].nbytes + left * pixels.itemsize
    starts = starts + np.arange(height) * pixels[0, 0, 0].nbytes
    return lines[starts].view(pixels.dtype).reshape(rows, channels, height, width)  # type: ignore[no-any-return]


def _flipped(place: int, below: float, axis: int, pixels: Pixels, batch: Batch) -> Pixels:
    rows = np.flatnonzero(batch.draws[:, place] < below)
    if len(rows) == len(pixels):
        return np.flip(pixels, axis)
    if len(rows):
        pixels[rows] = np.flip(pixels[rows], axis)
    return pixels


def _converted(dtype: Any, pixels: Pixels, batch: Batch) -> Pixels:
    fits = (batch.result.shape, batch.result.dtype) == (pixels.shape, dtype)
    result = batch.result if fits else np.empty(pixels.shape, dtype)
    result[:] = np.ascontiguousarray(pixels)  # Scattered bytes are moved faster than converted.
    return result


def _scaled(operation: np.ufunc, by: Any, pixels: Pixels, batch: Batch) -> Pixels:
    result = _converted(by.dtype, pixels, batch)
    return operation(result, by, out=result)  # type: ignore[no-any-return]


def _normalized(mean: Pixels, std: Pixels, pixels: Pixels, _: Batch) -> Pixels:
    pixels -= mean
    pixels /= std
    return pixels


def _padded_tensor(sides: Sequence[int], fill: Pixels, mode: Any, pixels: Tensor, _: Index) -> Any:
    (left, top, right, bottom), (rows, channels, height, width) = sides, pixels.shape
    if mode != "constant":
        down = on_device_of(pixels, np.pad(np.arange(height), (top, bottom), mode))
        across = on_device_of(pixels, np.pad(np.arange(width), (left, right), mode))
        return pixels[:, :, down[:, None], across]
    result = pixels.new_empty(rows, channels, top + height + bottom, left + width + right)
    result[:] = on_device_of(pixels, fill) if len(fill) > 1 else fill.item()
    result[:, :, top : top + height, left : left + width] = pixels
    return result


def _cropped_tensor(
    places: list[int | None], height: int, width: int, pixels: Tensor, draws: Index
) -> Tensor:
    corners = [np.zeros(len(draws), np.intp) if k is None else draws[:, k] for k in places]
    rows, top, left = on_device_of(pixels, np.stack([np.arange(len(draws)), *corners]))
    return pixels.unfold(2, height, 1).unfold(3, width, 1)[rows, :, top, left]


def _flipped_tensor(place: int, below: float, axis: int, pixels: Tensor, draws: Index) -> Tensor:
    is_flipped = on_device_of(pixels, draws[:, place, None, None, None] < below)
    return pixels.flip(axis).where(is_flipped, pixels)


def _converted_tensor(dtype: Any, pixels: Tensor, _: Index) -> Tensor:
    return pixels.to(torch.float32 if dtype == np.float32 else torch.float64)


def _scaled_tensor(operation: np.ufunc, by: Any, pixels: Tensor, draws: Index) -> Tensor:
    result = _converted_tensor(by.dtype, pixels, draws)
    return result.div_(by.item()) if operation is np.divide else result.mul_(by.item())


def _normalized_tensor(mean: Pixels, std: Pixels, pixels: Tensor, _: Index) -> Tensor:
    return pixels.sub_(on_device_of(pixels, mean)).div_(on_device_of(pixels, std))


_ON_DEVICE: dict[Any, Callable[..., Any]] = {
    _padded: _padded_tensor,
    _cut: _cut,
    _cropped: _cropped_tensor,
    _flipped: _flipped_tensor,
    _converted: _converted_tensor,
    _scaled: _scaled_tensor,
    _normalized: _normalized_tensor,
}
