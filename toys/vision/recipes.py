"""A list of transforms, divided into those that run row by row and those that run once a batch."""

import sys
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from toys.core.shapes import is_image
from toys.vision.known import is_v2, name_of
from toys.vision.photos import Photo
from toys.vision.plans import STEPS, Form, Pixels, Plan, Unusual

RESIZES = ("Resize", "RandomResizedCrop")
MOST_PLANS = 1000


class Recipe:
    """The ``tail`` is as many known transforms as end the list. The ``head`` is all before them."""

    def __init__(self, transforms: list[Any]) -> None:
        self.transforms, self.names = transforms, list(map(name_of, transforms))
        cut = len(transforms)
        while cut and self.names[cut - 1] in STEPS:
            cut -= 1
        self.head, self.tail = transforms[:cut], transforms[cut:]
        self.resizes_only = all(name in RESIZES for name in self.names[:cut])
        self._known = [each for each, name in zip(transforms, self.names, strict=True) if name]
        self._settings = [dict(vars(each)) for each in self._known]
        self._plans: dict[Form | None, Plan | None] = {None: None}
        self._lead: tuple[Recipe, Recipe] | None = None

    def is_for(self, transforms: list[Any]) -> bool:
        """Whether these are the same transforms, with the settings that they had."""
        try:
            return transforms == self.transforms and [*map(vars, self._known)] == self._settings
        except ValueError, RuntimeError:  # One array has taken the place of another.
            return False

    def plan(self, form: Form | None) -> Plan | None:
        """What the tail does to images of this form, or None if only torchvision can tell."""
        if form in self._plans:
            return self._plans[form]
        plan = None
        with suppress(Unusual):
            plan = Plan(self.tail, form)  # type: ignore[arg-type]
        if (
            plan
            and plan.form.kind == "image"
            and type(tv_tensors().Image(torch.ones(1, 1)) + 0) is not torch.Tensor
        ):
            plan = None  # Under set_return_type, a batch would have the subclass too.
        if len(self._plans) < MOST_PLANS:
            self._plans[form] = plan
        return plan

    def divided(self) -> tuple[Recipe, Recipe]:
        """The known transforms that begin the list and draw nothing, and the others."""
        if self._lead is None:
            is_fixed = [name in STEPS and "Random" not in str(name) for name in self.names]
            cut = [*is_fixed, False].index(False)
            self._lead = Recipe(self.transforms[:cut]), Recipe(self.transforms[cut:])
        return self._lead

    def through_head(self, value: Any) -> Any:
        first = 0
        if type(value) is Photo:
            value, first = self._decoded(value)
        for transform, name in zip(self.head[first:], self.names[first:], strict=False):
            is_plain = name in RESIZES and is_v2(transform) and type(value) is torch.Tensor
            value = _resized(transform, value) if is_plain and value.ndim == 3 else transform(value)
        return value

    def through_tail(self, value: Any) -> Any:
        for transform in self.tail:
            value = transform(value)
        return value

    def _decoded(self, photo: Photo) -> tuple[Any, int]:
        """A photo's pixels, and how many of the transforms were done while decoding them."""
        at = int(self.names[:1] == ["ToImage"])
        if photo.size or not (self.head[at:] and self.names[at] in RESIZES):
            return photo.read(), 0
        transform = self.head[at]
        method = getattr(transform.interpolation, "value", transform.interpolation)
        if not (method in ("bilinear", "bicubic") and transform.antialias):
            return photo.read(), 0
        with photo.opened() as image:
            pixels = image.resized(*_box_and_shape(transform, *image.shape), method)
        return self.head[0](pixels) if at else pixels, at + 1


class Recipes:
    """Keeps the recipe of the last batch for the next."""

    last: Recipe | None = None

    def of(self, transforms: list[Any]) -> Recipe:
        if (recipe := self.last) is None or not recipe.is_for(transforms):
            recipe = self.last = Recipe(transforms)
        return recipe


def tv_tensors() -> Any:
    return sys.modules["torchvision.tv_tensors"]


def _functional() -> Any:
    from torchvision.transforms.v2 import functional

    return functional


def _box_and_shape(transform: Any, height: int, width: int) -> tuple[Any, Any]:
    """The part of an image that a resize takes, drawn as it would, and the result's size."""
    if type(transform).__name__ == "Resize":
        size = [transform.size] if isinstance(transform.size, int) else transform.size
        compute = _functional()._geometry._compute_resized_output_size
        return (0, 0, height, width), tuple(compute((height, width), size, transform.max_size))
    blank = torch.empty(1, height, width, device="meta")
    if is_v2(transform):
        return tuple(transform.make_params([blank]).values()), tuple(transform.size)
    return transform.get_params(blank, transform.scale, transform.ratio), tuple(transform.size)


def _resized(transform: Any, image: torch.Tensor) -> torch.Tensor:
    """``transform(image)``, without the search for images that takes a third of its time."""
    (top, left, height, width), shape = _box_and_shape(transform, *image.shape[1:])
    part = image[:, top : top + height, left : left + width]
    options = {"interpolation": transform.interpolation, "antialias": transform.antialias}
    return _functional().resize_image(part, list(shape), **options)  # type: ignore[no-any-return]


def as_pixels(value: Any) -> tuple[Form | None, Pixels | None]:
    """One image's form, and its pixels with the channels first, if it is a plain one."""
    kind: Any = None
    if type(value) is np.ndarray and value.ndim in (2, 3):
        kind, pixels = "array", np.atleast_3d(value).transpose(2, 0, 1)
    elif is_image(value) and value.mode in ("L", "RGB"):
        kind, pixels = "pil", np.atleast_3d(np.asarray(value)).transpose(2, 0, 1)
    elif type(value) in (torch.Tensor, tv_tensors().Image):
        with suppress(RuntimeError, TypeError):  # It needs a gradient, or is no array's equal.
            pixels = value.numpy()
            kind = "tensor" if type(value) is torch.Tensor else "image"
    if kind is None or pixels.ndim != 3 or not pixels.size:
        return None, None
    return Form(kind, pixels.dtype, *pixels.shape), pixels
