import base64
import io
import re
import sys

import numpy as np
import PIL.Image
import pytest
import torch

import toys

PIXELS = np.zeros((96, 192, 3), np.uint8)
PIXELS[:48, :96, 0] = PIXELS[48:, :, 2] = 255
TENSOR = torch.from_numpy(PIXELS).permute(2, 0, 1)


def pictures(cell):
    found = re.findall('base64,([^"]+)', toys.describe([(cell,)])._repr_html_())
    return [np.array(PIL.Image.open(io.BytesIO(base64.b64decode(each)))) for each in found]


@pytest.mark.parametrize(
    "image",
    [
        PIXELS,
        TENSOR,
        TENSOR / 255,
        (TENSOR / 255 - 0.45) / 0.22,
        PIL.Image.fromarray(PIXELS),
        PIL.Image.fromarray(PIXELS).convert("P"),
        PIL.Image.fromarray(PIXELS).convert("CMYK"),
    ],
)
def test_every_form_of_an_image_looks_the_same(image):
    np.testing.assert_array_equal(pictures(image), [PIXELS[::2, ::2]])


def test_grey_images_keep_their_shade():
    np.testing.assert_array_equal(pictures(np.full((8, 9), 0.2)), [np.full((8, 9), 51)])


@pytest.mark.parametrize("shape", [(50,), (50, 4), (9, 9, 9), (3, 9, 9, 9), (3, 0, 9)])
def test_other_arrays_are_not_pictures(shape):
    assert pictures(np.zeros(shape)) == []


def test_pillow_is_not_needed(monkeypatch):
    for name in "PIL", "PIL.Image":
        monkeypatch.setitem(sys.modules, name, None)
    assert "<img" in toys.describe([TENSOR])._repr_html_()
