"""Image files as upright RGB tensors, decoded no larger than they are needed."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from math import ceil, floor
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import interpolate

from toys.core import extras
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

MARGIN = 1.5
"""A JPEG is decoded at least so many times as large as the result, which keeps that sharp."""


library = partial(extras.library, module="PIL.Image", extra="images")


def extensions() -> frozenset[str]:
    """Those of image files. HEIC is among them, so that such photos are not left out in silence."""
    kinds, formats = library().registered_extensions(), _formats()
    return frozenset(
        {".heic", ".heif", ".mpo", *(each for each in kinds if kinds[each] in formats)}
    )


def _formats() -> list[str]:
    image = library()
    image.init()
    return ["JPEG", *(name for name in image.ID if name not in _NO_PICTURES)]


@dataclass(frozen=True)
class Photo:
    """An image file, and how short its shorter side is made."""

    content: Any
    """Its path, or its bytes."""
    size: int | None

    def read(self) -> torch.Tensor:
        with self.opened() as image:
            height, width = shape = image.shape
            if self.size is None or min(shape) <= self.size:
                return image.whole()
            # The longer side is rounded down, as by torchvision's Resize.
            wanted = height * self.size // min(shape), width * self.size // min(shape)
            return image.resized((0, 0, *shape), wanted, "bilinear")

    @contextmanager
    def opened(self) -> Iterator[Opened]:
        image, is_bytes = library(), isinstance(self.content, bytes)
        name = f"an image of {len(self.content):,} bytes" if is_bytes else str(self.content)
        try:
            with image.open(
                io.BytesIO(self.content) if is_bytes else name, formats=_formats()
            ) as file:
                if file.width * file.height > (image.MAX_IMAGE_PIXELS or sys.maxsize):
                    raise image.DecompressionBombError
                yield Opened(file)
        except image.DecompressionBombError, image.DecompressionBombWarning:
            raise OverflowError(
                f"a picture may have at most {image.MAX_IMAGE_PIXELS:,} pixels, but {name} "
                "has more. If you trust the file, raise PIL.Image.MAX_IMAGE_PIXELS."
            ) from None
        except Exception as error:
            fix = "toys.batches goes on without such files under skip_errors=, and lists them."
            if name.lower().endswith((".heic", ".heif")):
                fix = "For HEIC, install pillow-heif and call its register_heif_opener()."
            reraise(error, f"while decoding {name}. {fix}")


class Opened:
    """A picture whose size is known. A JPEG is not decoded yet, and is turned upright last."""

    def __init__(self, file: Any) -> None:
        self.turn, self.is_jpeg = (False, False, False), file.format in ("JPEG", "MPO")
        if self.is_jpeg:
            self.turn = _TURNS.get(file.getexif().get(0x0112), self.turn)
        else:
            library(module="PIL.ImageOps").exif_transpose(file, in_place=True)
        self.file = file
        self.shape: tuple[int, int] = file.size if self.turn[0] else file.size[::-1]

    def whole(self) -> torch.Tensor:
        return self._upright(self._decoded(1))

    def resized(self, box: Box, shape: tuple[int, int], method: str) -> torch.Tensor:
        """A part of the picture at this height and width, smoothed as torchvision would."""
        spare = min(box[2] / shape[0], box[3] / shape[1]) / MARGIN
        reduction = next((each for each in (8, 4, 2) if self.is_jpeg and each <= spare), 1)
        pixels, height, width = self._decoded(reduction), *(shape[::-1] if self.turn[0] else shape)
        left, top, right, bottom = (corner / reduction for corner in self._corners(box))
        x, y = floor(left), floor(top)
        part = np.ascontiguousarray(pixels[y : ceil(bottom), x : ceil(right)])
        if reduction > 1:  # The box now begins within a pixel, which only Pillow can allow for.
            inner, way = (
                (left - x, top - y, right - x, bottom - y),
                library().Resampling[method.upper()],
            )
            return self._upright(
                np.array(library().fromarray(part).resize((width, height), way, inner))
            )
        batch = torch.from_numpy(part.reshape(1, *part.shape)).permute(0, 3, 1, 2)
        result = interpolate(batch, (height, width), mode=method, antialias=True)
        return self._upright(result.numpy()[0].transpose(1, 2, 0))

    def _decoded(self, reduction: int) -> NDArray[Any]:
        """The pixels as the file has them, with each side divided by ``reduction``."""
        file = self.file
        if self.is_jpeg and file.mode in ("RGB", "L"):
            file.fp.seek(0)
            width, height = (ceil(side / reduction) for side in file.size)
            # It is a quarter faster, but refuses flaws that Pillow, and so torchvision, let pass.
            with suppress(ValueError):
                pixels = library(module="simplejpeg").decode_jpeg(
                    file.fp.read(), min_height=height, min_width=width
                )
                if pixels.shape[:2] == (height, width):
                    return pixels  # type: ignore[no-any-return]
        if reduction > 1:
            file.draft(None, (file.width // reduction, file.height // reduction))
        return np.array(_as_rgb(file))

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

    def _upright(self, pixels: NDArray[Any]) -> torch.Tensor:
        swaps, reverses_rows, reverses_columns = self.turn
        pixels = pixels.swapaxes(0, 1) if swaps else pixels
        pixels = pixels[:: -1 if reverses_rows else 1, :: -1 if reverses_columns else 1]
        # Resizing is twice as fast while each pixel's channels stay side by side.
        return torch.from_numpy(np.ascontiguousarray(pixels).transpose(2, 0, 1))


def _as_rgb(image: Any) -> Any:
    if image.mode[0] in "IF":  # Pillow would clip these to 255.
        values, greatest = np.asarray(image), 1 if image.mode == "F" else 65535
        has_32_bits = image.mode == "I" and image.format not in ("PNG", "PPM")
        if has_32_bits or not 0 <= values.min() <= values.max() <= greatest:
            raise ValueError(
                f"its {values.dtype} values, from {values.min()} to {values.max()}, have no one "
                "meaning as colours. Read such files yourself, with toys.files and toys.map."
            )
        levels = (values * 255).round() if image.mode == "F" else values >> 8
        image = library().fromarray(levels.astype(np.uint8))
    elif "transparency" in image.info and image.mode == "P":  # Pillow warns of the direct way.
        image = image.convert("RGBA")
    return image if image.mode == "RGB" else image.convert("RGB")
