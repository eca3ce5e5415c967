import io
import pickle
import struct
import warnings
import zlib
from importlib.metadata import version
from itertools import islice
from unittest import mock

import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import simplejpeg
import torch
import torchvision.transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

import toys
from tests.photos import scene
from tests.support import DATA, assert_identical, needs_data, told

SCENE = scene(64, 48)


def saved(root, image, name, **options):
    (path := root / "label" / name).parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)
    return path


def as_tensor(image):
    return torch.tensor(np.asarray(image.convert("RGB"))).permute(2, 0, 1)


def distance(a, b):
    assert a.shape == b.shape and a.dtype == b.dtype
    return (a.float() - b.float()).abs().mean()


def turned(orientation):
    exif = PIL.Image.Exif()
    exif[0x0112] = orientation
    return exif


@pytest.mark.parametrize(
    ("mode", "name"),
    [
        *[(mode, "a.JPG") for mode in ("RGB", "L", "CMYK")],
        *[(mode, "deep/er/a.Png") for mode in ("1", "L", "LA", "P", "RGBA")],
        *[("RGB", f"a.{end}") for end in "jpeg jfif webp bmp gif tif ppm avif tga jp2".split()],
        ("CMYK", "a.tiff"),
    ],
)
def test_whatever_was_saved(mode, name, tmp_path):
    path = saved(tmp_path, SCENE.convert(mode), name)
    for other in "notes.txt", "Thumbs.db", "._a.jpg", "weights.h5":
        (path.parent / other).write_text("no picture")
    ((image, label),) = ds = toys.images(tmp_path)
    assert_identical(image, as_tensor(PIL.Image.open(path)))
    assert (label, toys.names(ds)) == ("label", ("image", "label"))
    assert toys.images(tmp_path, size=12)[0][0].shape == (3, 12, 16)
    assert_identical(pickle.loads(pickle.dumps(toys.images(tmp_path, size=99)))[0][0], image)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.pgm"])
def test_sixteen_bits_are_scaled(name, tmp_path):
    grey = np.asarray(SCENE.convert("L"))
    saved(tmp_path, PIL.Image.fromarray(grey.astype(np.uint16) * 257), name)
    assert_identical(toys.images(tmp_path)[0][0], torch.tensor(grey).expand(3, -1, -1))


def test_floats_and_palettes_with_transparency(tmp_path):
    saved(tmp_path, PIL.Image.fromarray(np.full((2, 2), 0.2, np.float32)), "a.tif")
    saved(tmp_path, SCENE.convert("P"), "b.png", transparency=bytes(range(256)))
    saved(tmp_path, PIL.Image.fromarray(np.full((2, 2), 300, np.float32)), "c.tif")
    ds = toys.images(tmp_path)
    assert ds[0][0].unique() == 51 and distance(ds[1][0], as_tensor(SCENE.convert("P"))) == 0
    with pytest.raises(ValueError, match=r"toys\.files"):
        ds[2]


RESIZES = [v2.RandomResizedCrop((40, 56)), v2.Resize(50), v1.Resize((33, 60))]
# Older releases of torchvision take no string here.
BICUBIC = v2.InterpolationMode.BICUBIC if version("torchvision") < "0.29" else "bicubic"
RESIZES += [v1.RandomResizedCrop(48), v2.Resize(None, BICUBIC, max_size=70)]


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_pictures_come_upright(orientation, name, tmp_path):
    path = saved(tmp_path, scene(603, 405), name, exif=turned(orientation))
    upright, ds = (
        as_tensor(PIL.ImageOps.exif_transpose(PIL.Image.open(path))),
        toys.images(tmp_path),
    )
    assert upright.shape[1] == (405 if orientation < 5 else 603)
    assert_identical(ds[0][0], upright)
    assert distance(toys.images(tmp_path, size=60)[0][0], v2.Resize(60)(upright)) < 2
    for transform in RESIZES:
        results = []
        for read in (
            lambda t=transform: toys.map(ds, t, column=0)[0][0],
            lambda t=transform: t(upright),
        ):
            torch.manual_seed(orientation)
            results.append((read(), torch.rand(())))
        assert distance(results[0][0], results[1][0]) < 2 and results[0][1] == results[1][1]


@needs_data
@pytest.mark.parametrize("transform", [v2.RandomResizedCrop(96), v2.Resize(64), v2.Resize(128)])
def test_real_photos_at_a_reduced_scale(transform):
    ds = toys.images(DATA / "coco", "images/*")
    for k, (image,) in enumerate(ds):
        torch.manual_seed(k)
        expected = transform(image)
        torch.manual_seed(k)
        assert distance(toys.map(ds, transform, column=0)[k][0], expected) < 2


@pytest.fixture
def folder(tmp_path):
    for k in range(6):
        saved(tmp_path / f"{k % 2}", scene(400 + 30 * k, 300, k), f"{k}.jpg")
    return tmp_path


RECIPE = [v2.RandomResizedCrop(32, (0.5, 1)), v2.RandomHorizontalFlip()]
RECIPE += [v2.ToDtype(torch.float32, scale=True), v2.Normalize([0.5], [0.2])]
WAYS = {
    "column": lambda ds: toys.augment(ds, v2.Compose(RECIPE), column="image"),
    "whole rows": lambda ds: toys.map(ds, v2.Compose([v2.ToImage(), *RECIPE])),
    "two maps": lambda ds: toys.map(toys.map(ds, RECIPE[0], column=0), RECIPE[1], column=0),
    "unknown": lambda ds: toys.map(ds, v2.Compose([RECIPE[0], v2.ColorJitter(1)]), column=0),
    "centre": lambda ds: toys.map(ds, v2.Compose([v2.Resize(36), v2.CenterCrop(32)]), column=0),
}


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
def test_a_row_is_the_same_as_in_a_batch_and_both_decode_less(way, folder):
    ds = way(toys.shuffle(toys.images(folder / "0") + toys.images(folder / "1")))
    decoded, real = [], simplejpeg.decode_jpeg
    with mock.patch(
        "simplejpeg.decode_jpeg", lambda *a, **k: decoded.append(real(*a, **k)) or decoded[-1]
    ):
        runs = []
        for make in toys.batches, torch.utils.data.DataLoader:
            torch.manual_seed(0)
            runs.append(list(make(ds, 4)))
    assert_identical(*runs)
    assert len(decoded) == 12 and max(map(len, decoded)) <= 150


def test_splitting_by_label_decodes_nothing_and_threads_change_nothing(folder):
    ds = toys.map(toys.images(folder), v2.Resize((20, 20)), column=0)
    with mock.patch("PIL.Image.open", None):
        train, _ = toys.split(ds, 4, stratify="label")
        loader = toys.batches(train, 2, balance="label", seed=0, threads=2)
    assert_identical(list(loader), list(toys.batches(train, 2, balance="label", seed=0)))


def test_errors_name_the_file(folder):
    data = (path := folder / "0/label/0.jpg").read_bytes()
    for content in data[: len(data) // 2], b"", b"<html>":
        path.write_bytes(content)
        for ds in toys.images(folder), WAYS["column"](toys.images(folder)):
            with pytest.raises(OSError) as caught:
                list(toys.batches(ds))
            assert str(path) in told(caught.value) and "skip_errors" in told(caught.value)
    with pytest.warns(UserWarning, match="0.jpg"):
        assert len(list(toys.batches(ds, skip_errors=1))) == 5
    with pytest.raises(FileNotFoundError, match="no image under"):
        toys.images(folder, "*.txt")


def test_a_flaw_that_pillow_lets_pass(tmp_path):
    data = (path := saved(tmp_path, SCENE, "a.jpg")).read_bytes()
    path.write_bytes(data[:-2] + b"stray bytes" * 9 + data[-2:])
    assert_identical(toys.images(tmp_path)[0][0], as_tensor(PIL.Image.open(io.BytesIO(data))))


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [10_000, 60_000])
def test_a_huge_picture_is_refused_by_its_header(side, tmp_path):
    data = (path := saved(tmp_path, SCENE, "a.png")).read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    path.write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
    with pytest.raises(OverflowError, match=r"at most 89,478,485 pixels, but .*a\.png"):
        toys.images(tmp_path)[0]


@pytest.fixture(params=["cache", "save"])
def keep(request, tmp_path):
    def through_store(ds):
        toys.save(ds, tmp_path / "store", overwrite=True)
        return pickle.loads(pickle.dumps(toys.load(tmp_path / "store")))

    return toys.cache if request.param == "cache" else through_store


@pytest.mark.parametrize("rows", [slice(None), [0, 0]])
def test_pixels_are_kept(keep, folder, rows):
    kept = keep(ds := toys.images(folder, size=50)[rows])
    assert_identical(list(kept), list(ds))
    runs = [list(toys.batches(WAYS["column"](each), 2, seed=0)) for each in (kept, ds)]
    assert_identical(*runs)
    kept[0][0].zero_(), next(iter(toys.batches(kept)))[0].zero_()
    assert_identical(list(islice(kept, 1)), [ds[0]])


def test_tv_tensors_keep_their_metadata(keep):
    def row(k):
        size = 8, 8 + k
        boxes = torch.ones(k, 4), ["XYXY", "CXCYWH"][k % 2]
        target = {
            "boxes": tv_tensors.BoundingBoxes(boxes[0], format=boxes[1], canvas_size=size),
            "points": tv_tensors.KeyPoints(torch.ones(2, 2), canvas_size=size),
            "mask": tv_tensors.Mask(torch.full(size, k)),
        }
        return tv_tensors.Image(torch.full((3, 4, 4), k, dtype=torch.uint8)), target

    kept = keep(toys.map(range(4), row))
    for k, (image, target) in enumerate([*kept, kept[3]]):
        expected = row(min(k, 3))
        for ours, theirs in zip(
            [image, *target.values()], [expected[0], *expected[1].values()], strict=True
        ):
            assert type(ours) is type(theirs) and vars(ours) == vars(theirs)
            assert torch.equal(ours, theirs)
    collators = {1: {"boxes": toys.collate.Pad(lengths=True), "mask": toys.collate.List()}}
    ((_, targets),) = toys.batches(kept, 4, collate_fn=collators)
    assert targets["boxes"][1].tolist() == [0, 1, 2, 3] and targets["points"].shape == (4, 2, 2)


def test_advice_on_photos_works(tmp_path):
    for k, size in enumerate([(8, 6), (5, 6), (5, 9)]):
        PIL.Image.new("RGB", size, "white").save(tmp_path / f"{k}.png")
    with pytest.raises(FileNotFoundError, match=r"pass '\*\*/\*'"):
        toys.images(tmp_path)
    ds = toys.images(tmp_path, "**/*")
    with pytest.raises(ValueError, match="map a resize") as caught:
        list(toys.batches(ds, 3))
    advice = eval(str(caught.value).partition("collate_fn=")[2].rstrip("."))
    assert next(iter(toys.batches(ds, 3, collate_fn=advice)))[0].shape == (3, 3, 9, 8)
    with warnings.catch_warnings(action="ignore"), pytest.raises(TypeError, match="ToDtype"):
        toys.map(ds, v2.Compose([v2.Resize(4), v2.ToTensor()]))
    with pytest.raises(TypeError) as caught:
        toys.map(ds, v1.Resize(4))[0]
    assert "pass column=" in told(caught.value)


def test_integers_of_32_bits_are_refused(tmp_path):
    PIL.Image.new("I", (4, 4), 200).save(tmp_path / "a.tif")
    with pytest.raises(ValueError, match="no one meaning"):
        toys.images(tmp_path, "*")[0]


@pytest.mark.parametrize(
    "make", [list, toys.cache, lambda rows: toys.zip(*zip(*rows, strict=True))]
)
def test_a_transform_of_the_batch_moves_masks_too(make):
    mask = torch.tensor([[1, 0, 0]] * 2, dtype=torch.uint8)
    rows = [(tv_tensors.Image(mask[None]), tv_tensors.Mask(mask))] * 2
    (batch,) = toys.batches(make(rows), 2, transform=v2.RandomHorizontalFlip(1))
    assert batch[0][:, 0].tolist() == batch[1].tolist() == [[[0, 0, 1]] * 2] * 2

    boxes = tv_tensors.BoundingBoxes([[0, 0, 1, 2]], format="XYXY", canvas_size=(2, 3))
    with pytest.raises(ValueError, match="2D tensor"):  # torchvision cannot move a batch of boxes.
        list(toys.batches(make([(*rows[0], boxes)]), transform=v2.RandomHorizontalFlip(1)))
