"""Small PNG files of arrays that look like images. They need no imaging library."""

import struct
import zlib
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

SIDE, LEAST_SIDE = 96, 8
_COLOUR_TYPES = {1: 0, 3: 2, 4: 6}
"""PNG's code for each number of channels."""


def thumbnail(array: NDArray[Any]) -> bytes | None:
    """None unless the array is a grey or a colour image, with its channels first or last."""
    array = array[None] if array.ndim == 2 else array
    if array.ndim != 3 or array.dtype.kind not in "biuf":
        return None
    array = array if len(array) in _COLOUR_TYPES else array.transpose(2, 0, 1)
    if len(array) not in _COLOUR_TYPES or min(array.shape[1:]) < LEAST_SIDE:
        return None
    pixels = array.astype(np.float64) / (255 if array.dtype == np.uint8 else 1)
    finite = pixels[np.isfinite(pixels)]
    low, high = (finite.min(), finite.max()) if finite.size else (0, 1)
    if low < 0 or high > 1:  # Normalised values are stretched from black to white.
        pixels = (pixels - low) / (high - low or 1)
    scale = min(1, SIDE / max(array.shape[1:]))
    height, width = (max(1, round(side * scale)) for side in array.shape[1:])
    small = torch.nn.functional.adaptive_avg_pool2d(torch.from_numpy(pixels), (height, width))
    small = (small.nan_to_num().clamp(0, 1) * 255).round().byte()
    return _png(small.permute(1, 2, 0).numpy())


def _png(pixels: NDArray[np.uint8]) -> bytes:
    height, width, channels = pixels.shape
    header = struct.pack(">IIBBxxx", width, height, 8, _COLOUR_TYPES[channels])
    lines = zlib.compress(b"".join(b"\0" + line.tobytes() for line in pixels))
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in (b"IHDR" + header, b"IDAT" + lines, b"IEND")
    )
