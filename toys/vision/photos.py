"""Image files as upright RGB tensors, decoded no larger than they are needed."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import ceil, floor
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from toys.core.errors import reraise

Box = tuple[int, int, int, int]
"""Top, left, height and width."""

_NO_PICTURES = frozenset({"BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF"})
"""Pillow only identifies these, or has another program draw them."""

_TURNS = {
    2: (False, False, True),
    3: (False, True, True),
    4: (False, True, False),
    5: (True, False, False),
    6: (True, False, True),
    7: (True, True, True),
    8: (True, True, False),
}
"""For each EXIF orientation: whether to swap the axes, and then to reverse rows and columns."""

MARGIN = 1.25
"""A JPEG is decoded at least so many times as large as the result, which keeps that sharp."""


def pillow() -> Any:
    try:
        from PIL import Image, ImageOps  # noqa: F401
    except ModuleNotFoundError as error:
        error.add_note('Images need Pillow. Install the extra, as with: pip install ".[images]"')
        raise
    return Image


def extensions() -> frozenset[str]:
    """Those of image files. HEIC is among them, so that such photos are not left out in silence."""
    kinds, formats = pillow().registered_extensions(), _formats()
    return frozenset(
        {".heic", ".heif", ".mpo", *(each for each in kinds if kinds[each] in formats)}
    )


def _formats() -> list[str]:
    image = pillow()
    image.init()
    return sorted(image.OPEN.keys() - _NO_PICTURES, key=lambda name: name not in ("JPEG", "PNG"))


@dataclass(frozen=True)
class Photo:
    """An image file, and how short its shorter side is made."""

    path: str
    size: int | None

    def read(self) -> torch.Tensor:
        with self.opened() as image:
            height, width = shape = image.shape
            if self.size is None or min(shape) <= self.size:
                return image.pixels((0, 0, *shape))
            # The longer side is rounded down, as by torchvision's Resize.
            wanted = height * self.size // min(shape), width * self.size // min(shape)
            return image.resized((0, 0, *shape), wanted, "bilinear")

    @contextmanager
    def opened(self) -> Iterator["Opened"]:
        image = pillow()
        try:
            with image.open(self.path, formats=_formats()) as file:
                if file.width * file.height > (image.MAX_IMAGE_PIXELS or sys.maxsize):
                    raise image.DecompressionBombError
                yield Opened(file)
        except (image.DecompressionBombError, image.DecompressionBombWarning):
            raise OverflowError(
                f"a picture may have at most {image.MAX_IMAGE_PIXELS:,} pixels, but {self.path} "
                "has more. If you trust the file, raise PIL.Image.MAX_IMAGE_PIXELS."
            ) from None
        except Exception as error:
            fix = "To go on without such files, pass skip_errors= to toys.batches."
            if self.path.lower().endswith((".heic", ".heif")):
                fix = "For HEIC, install pillow-heif and call its register_heif_opener()."
            reraise(error, f"while decoding {self.path}. {fix}")


class Opened:
    """A picture whose size is known. A JPEG is not decoded yet, and is turned upright last."""

    def __init__(self, file: Any) -> None:
        self.turn = False, False, False
        if file.format in ("JPEG", "MPO"):
            self.turn = _TURNS.get(file.getexif().get(0x0112), self.turn)
        else:
            sys.modules["PIL.ImageOps"].exif_transpose(file, in_place=True)
        self.file = file
        self.shape: tuple[int, int] = file.size if self.turn[0] else file.size[::-1]

    def pixels(self, box: Box) -> torch.Tensor:
        corners = self._corners(box)
        is_whole = corners == (0, 0, *self.file.size)
        return self._upright(_as_rgb(self.file if is_whole else self.file.crop(corners)))

    def reduction(self, box: Box, shape: tuple[int, int]) -> int:
        """How many times smaller the file can be decoded, for this part at this size."""
        spare = min(box[2] / shape[0], box[3] / shape[1]) / MARGIN
        is_jpeg = self.file.format in ("JPEG", "MPO")
        return next((each for each in (8, 4, 2) if is_jpeg and each <= spare), 1)

    def resized(self, box: Box, shape: tuple[int, int], method: str) -> torch.Tensor:
        file, corners, scale = self.file, self._corners(box), 1.0
        if (reduction := self.reduction(box, shape)) > 1:
            width = file.width
            scale = file.draft(None, (width // reduction, file.height // reduction))[1][2] / width
        size, resampling = shape if self.turn[0] else shape[::-1], pillow().Resampling
        # Pillow would look past the edges of a box. Cropping first leaves it under a pixel to see.
        left, top, right, bottom = (corner * scale for corner in corners)
        x, y = floor(left), floor(top)
        part = _as_rgb(file.crop((x, y, ceil(right), ceil(bottom))))
        inner = left - x, top - y, right - x, bottom - y
        return self._upright(part.resize(size, resampling[method.upper()], inner))

    def _corners(self, box: Box) -> tuple[int, int, int, int]:
        """A box in the upright picture as the left, top, right and bottom in the file."""
        (top, left, height, width), (swaps, reverses_rows, reverses_columns) = box, self.turn
        top = self.shape[0] - top - height if reverses_rows else top
        left = self.shape[1] - left - width if reverses_columns else left
        return (
            (top, left, top + height, left + width)
            if swaps
            else (left, top, left + width, top + height)
        )

    def _upright(self, image: Any) -> torch.Tensor:
        pixels: NDArray[Any] = np.asarray(image)
        swaps, reverses_rows, reverses_columns = self.turn
        pixels = pixels.swapaxes(0, 1) if swaps else pixels
        pixels = pixels[:: -1 if reverses_rows else 1, :: -1 if reverses_columns else 1]
        # Resizing is twice as fast while each pixel's channels stay side by side.
        return torch.from_numpy(pixels.copy().transpose(2, 0, 1))


def _as_rgb(image: Any) -> Any:
    if image.mode[0] in "IF":  # Pillow would clip these to 255.
        values, greatest = np.asarray(image), 1 if image.mode == "F" else 65535
        if not 0 <= values.min() <= values.max() <= greatest:
            raise ValueError(
                f"its values run from {values.min()} to {values.max()}, and so have no one meaning "
                "as colours. Read such files yourself, with toys.files and toys.map."
            )
        levels = (values * 255).round() if image.mode == "F" else values >> 8
        image = pillow().fromarray(levels.astype(np.uint8))
    elif "transparency" in image.info and image.mode == "P":  # Pillow warns of the direct way.
        image = image.convert("RGBA")
    return image if image.mode == "RGB" else image.convert("RGB")
