"""The block of images that are on their way through some transforms."""

from collections.abc import Callable, Iterator
from itertools import groupby
from math import prod
from typing import Any, NoReturn

import numpy as np
import torch

from toys.blocks import Block, Dense, Objects
from toys.blocks.dense import Subclassed, numpy_alias
from toys.core.selections import Index
from toys.core.trees import copied
from toys.core.words import draw_row
from toys.node.reader import Staged
from toys.vision.photos import library
from toys.vision.plans import DTYPES, Batch, Form, Pixels, Plan
from toys.vision.recipes import Recipe, as_pixels, tv_tensors

CHUNK_NUMBERS = 2**18
"""So many numbers at a time stay in the processor's cache from one transform to the next."""

Fail = Callable[[Exception, int], NoReturn]
"""Raises an error again, given the place of its row in the batch."""


class PilImages(Dense):
    """An array of bytes, whose items read as PIL images."""

    def __iter__(self) -> Iterator[Any]:
        return map(library().fromarray, self.data)


def transformed(inputs: Block, recipe: Recipe, fail: Fail) -> Block:
    """Each of the inputs after a recipe. They are changed, and nothing is drawn yet."""
    form, pixels = _stacked(inputs)
    lead, rest = recipe.divided()
    if form and lead.transforms and (plan := lead.plan(form)):
        if not rest.transforms:
            return _block(plan, _applied(plan, pixels, np.empty((len(pixels), 0), np.intp)))
        if recipe.head:
            inputs, recipe = transformed(inputs, lead, fail), rest
    return Pictures(inputs, recipe, fail)


class Pictures(Staged):
    """Each row's step runs the recipe's head, and draws for its tail. The tail runs on them all."""

    def __init__(self, inputs: Block, recipe: Recipe, fail: Fail) -> None:
        self.inputs, self.recipe, self.fail = inputs, recipe, fail
        super().__init__(self._each(self._value), inputs.length)
        form, pixels = _stacked(inputs)
        self.pixels: Any = pixels
        self.plan = None if recipe.head else recipe.plan(form)
        """For inputs that are one array, whose rows only have to draw."""
        self.ranges = tuple(self.plan.ranges) if self.plan else None

    def _each(self, function: Callable[[Any], Any]) -> Iterator[Any]:
        values = self.inputs if self.recipe.resizes_only else self.inputs.own_values()
        for place, value in enumerate(values):
            try:
                result = function(self.recipe.through_head(value))
            except Exception as error:
                self.fail(error, place)
            yield result

    def _value(self, image: Any) -> Any:
        return self.recipe.through_tail(copied(image) if self.recipe.resizes_only else image)

    def _step(self, image: Any) -> tuple[Plan | None, Any, list[int]]:
        form, pixels = as_pixels(image) if self.recipe.tail else (None, None)
        if (plan := self.recipe.plan(form)) is None or pixels is None:
            return None, self._value(image), []
        # The image may be the source's own, or a buffer that some transform will fill again.
        return plan, pixels.copy("K"), draw_row(plan.ranges)

    def steps(self) -> Iterator[Any]:
        if self.plan is None:
            return self._each(self._step)
        return map(draw_row, [self.plan.ranges] * self.length)

    def finished(self, steps: Any) -> Block:
        if self.plan:
            return _block(self.plan, _applied(self.plan, self.pixels, np.asarray(steps, np.intp)))
        plans = [plan for plan, _, _ in steps]
        if None in plans or len({plan.form for plan in plans}) > 1:
            return Objects([_finished(*step) for step in steps])
        form, done = plans[0].form, 0
        result = np.empty((len(steps), *form[2:]), form.dtype)
        for plan, run in groupby(steps, lambda step: step[0]):
            _, images, draws = zip(*run, strict=True)
            _applied(plan, images, np.array(draws, np.intp), result[done : done + len(images)])
            done += len(images)
        return _block(plans[0], result)


def _finished(plan: Plan | None, image: Any, draws: list[int]) -> Any:
    if plan is None:
        return image
    return _block(plan, _applied(plan, [image], np.array([draws], np.intp))).value(0)


def _applied(plan: Plan, images: Any, draws: Index, result: Pixels | None = None) -> Any:
    """``images`` is an array, a tensor, or a sequence of each one's pixels. They may be changed."""
    if isinstance(images, torch.Tensor):
        return plan.on_device(images, draws)
    count = max(CHUNK_NUMBERS // prod(plan.form[2:]), 1)
    if result is None:
        # Large arrays of NumPy's get huge pages, and are filled many times faster than torch's.
        result = np.empty((len(images), *plan.form[2:]), plan.form.dtype)
    for start in range(0, len(images), count):
        chunk = slice(start, start + count)
        own = images[chunk] if count > 1 else images[start][None]
        plan(np.asarray(own), Batch(draws[chunk], result[chunk]))
    return result


def _block(plan: Plan, pixels: Any) -> Block:
    if plan.form.kind == "image":
        return Subclassed(pixels, tv_tensors().Image)
    return Dense(pixels, "torch")


def _stacked(block: Block) -> tuple[Form | None, Any]:
    """The form and the pixels of a block that is one array of images."""
    if type(block) not in (Dense, PilImages, Subclassed) or not block.length:
        return None, None
    assert isinstance(block, Dense)
    pixels = block.data
    kind: Any = (
        "pil" if type(block) is PilImages else "array" if block.cells == "numpy" else "tensor"
    )
    if isinstance(block, Subclassed):
        kind = "image" if block.kind is tv_tensors().Image else None
    if kind in ("pil", "array") and pixels.ndim in (3, 4):
        pixels = pixels[:, None] if pixels.ndim == 3 else pixels.transpose(0, 3, 1, 2)
    dtype = pixels.dtype if type(pixels) is np.ndarray else None
    if type(pixels) is torch.Tensor and pixels.dtype in DTYPES and numpy_alias(pixels) is None:
        is_changeable = pixels.is_contiguous() and not pixels.requires_grad
        dtype = np.dtype(DTYPES[pixels.dtype]) if is_changeable else None
    if not (kind and dtype is not None and pixels.ndim == 4 and all(pixels.shape)):
        return None, None
    return Form(kind, dtype, *pixels.shape[1:]), pixels
