"""Random lists of transforms, against torchvision itself: the same bits, and the same draws."""

import copy
import warnings
from contextlib import contextmanager
from unittest import mock

import numpy as np
import PIL.Image
import pytest
import torch
import torchvision
import torchvision.transforms as v1
from accelerate import Accelerator
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.data import ConcatDataset, DataLoader, Subset, random_split
from torchvision import tv_tensors
from torchvision.transforms import v2

import toys
from tests.gpu import waits_for_the_gpu
from tests.photos import made, scene
from tests.support import assert_identical, generator_states, needs_cuda, seed_all, told
from toys.core.words import UNIFORM, draw_row, draw_rows

NAMES = "MNIST FashionMNIST KMNIST EMNIST QMNIST CIFAR10 CIFAR100 SVHN".split()
ROWS = 11


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    found = {name: made(name, tmp_path_factory.mktemp(name), ROWS) for name in NAMES}
    root = tmp_path_factory.mktemp("folder")
    for k in range(ROWS):
        (root / f"{k % 2}").mkdir(exist_ok=True)
        scene(30 + k % 3, 29, k).save(root / f"{k % 2}/{k}.png")
    return found | {"ImageFolder": torchvision.datasets.ImageFolder(root)}


def with_transform(dataset, transform):
    twin = copy.copy(dataset)
    twin.transform = transform
    return twin


def outcome(make, ds, *arguments, **options):
    """Two epochs and the generators after them, or None if they fail."""
    seed_all()
    loader = make(ds, *arguments, shuffle=True, **options)
    try:
        return [*loader, *loader], generator_states()
    except ValueError, TypeError, RuntimeError, AttributeError, NotImplementedError:
        return None


def assert_as_torch(ds, size=4, **options):
    expected = outcome(DataLoader, ds, size, **options)
    actual = outcome(toys.batches, ds, size, **options)
    if expected is not None:  # toys also stacks PIL images, which torch refuses.
        assert_identical(actual[0], expected[0])
        assert actual[1] == expected[1]
        assert [type(batch[0]) for batch in actual[0]] == [type(batch[0]) for batch in expected[0]]
    return expected is not None


class Subclass(v1.RandomHorizontalFlip):
    def forward(self, image):
        torch.rand(2)
        return super().forward(image)


sides = st.integers(0, 5)
paddings = sides | st.sampled_from([1, 2, 4]).flatmap(lambda n: st.tuples(*[sides] * n))
padded = st.fixed_dictionaries(
    {
        "fill": st.sampled_from([0, 0, 7, 255, (1, 2, 3), 0.5]),
        "padding_mode": st.sampled_from(["constant", "constant", "edge", "reflect", "symmetric"]),
    }
)
sizes = st.sampled_from([20, 28, 32, 35, (28, 21), (17, 32), (33, 30)])
odds = st.sampled_from([0.5, 0.5, 0.1, 0, 1])


@st.composite
def geometry(draw, version):
    return draw(
        st.sampled_from(
            [
                lambda: version.RandomHorizontalFlip(draw(odds)),
                lambda: version.RandomVerticalFlip(draw(odds)),
                lambda: version.CenterCrop(draw(sizes)),
                lambda: version.Pad(draw(paddings | st.just(-1)), **draw(padded)),
                lambda: version.RandomCrop(
                    draw(sizes), draw(st.none() | paddings), True, **draw(padded)
                ),
                lambda: version.RandomCrop(17, draw(st.none() | paddings), **draw(padded)),
            ]
        )
    )()


def others(version):
    return st.sampled_from(
        [
            version.RandomRotation(20),
            version.Resize((30, 30)),
            version.Resize(24),
            version.RandomResizedCrop(30),
            version.ColorJitter(0.3),
            Subclass(),
            lambda image: image,
        ]
    )


@st.composite
def transforms(draw, channels, takes="pil"):
    version, mixed = draw(st.sampled_from([v1, v2])), st.sampled_from([v1, v2])
    known = (
        geometry(version) | mixed.flatmap(geometry) if draw(st.booleans()) else geometry(version)
    )
    step = known | known | others(version) if draw(st.booleans()) else known
    floats = draw(st.sampled_from([torch.float32, torch.float32, torch.float64]))
    with warnings.catch_warnings(action="ignore"):
        to_floats = [
            [v2.ToImage(), v2.ToDtype(floats, scale=True)],
            [v2.ToImage(), v2.ToDtype(floats), v2.ToPureTensor()],
            *([[v1.ToTensor()], [v2.ToTensor()]] if takes != "tensor" else []),
            *([[version.ConvertImageDtype(floats)]] if takes == "tensor" else []),
            *([[version.PILToTensor(), version.ConvertImageDtype(floats)]] * (takes == "pil")),
        ]
    steps = draw(st.lists(step, max_size=3 * (takes != "array"))) + draw(st.sampled_from(to_floats))
    steps += draw(st.lists(step, max_size=1))
    if draw(st.booleans()):
        count = draw(st.sampled_from([1, channels]))
        mean, std = (0.485, 0.456, 0.406)[:count], (0.229, 0.224, 0.225)[:count]
        steps.append(version.Normalize(mean, std, draw(st.booleans())))
    steps += draw(st.lists(step, max_size=1))
    cut = draw(st.integers(0, len(steps) - 1))
    return version.Compose([*steps[:cut], version.Compose(steps[cut:])])


@settings(max_examples=400)
@given(st.sampled_from([*NAMES, "ImageFolder"]), st.integers(1, 5), st.data())
def test_datasets(datasets, name, size, data):
    recipes = transforms(1 if "MNIST" in name else 3)
    ds = with_transform(datasets[name], data.draw(recipes))
    if data.draw(st.booleans()):
        ds.target_transform = lambda label: label + torch.rand(())
    wrap = data.draw(st.sampled_from(["alone", "alone", "subset", "split", "concat"]))
    if wrap == "concat":
        other = ds.transform if data.draw(st.booleans()) else data.draw(recipes)
        ds = ConcatDataset([ds, Subset(with_transform(ds, other), [3, 1])])
    elif wrap != "alone":
        ds = Subset(ds, [5, 2, 2, 9]) if wrap == "subset" else random_split(ds, [7, 4])[0]
    assert_as_torch(ds, size)


PIXELS = torch.randint(256, (ROWS, 3, 30, 31), dtype=torch.uint8, generator=torch.Generator())
SOURCES = {
    "tensor": [
        lambda: toys.columns(PIXELS, range(ROWS)),
        lambda: toys.columns([each[:, k % 2 :] for k, each in enumerate(PIXELS)], range(ROWS)),
        lambda: toys.cache(toys.columns(list(map(tv_tensors.Image, PIXELS)), range(ROWS))),
    ],
    "array": [lambda: toys.columns(PIXELS.permute(0, 2, 3, 1).numpy(), range(ROWS))],
    "pil": [lambda: toys.columns(list(map(v1.ToPILImage(), PIXELS)), range(ROWS))],
}


@settings(max_examples=300)
@given(st.sampled_from([*SOURCES, "tensor"]), st.sampled_from([toys.map, toys.augment]), st.data())
def test_map_and_augment(takes, operation, data):
    source = data.draw(st.sampled_from(SOURCES[takes]))()
    before = copy.deepcopy(list(source))
    ds = operation(source, data.draw(transforms(3, takes)), column=0)
    if data.draw(st.booleans()):
        ds = toys.map(ds, data.draw(geometry(v2)), column=0)
    if data.draw(st.booleans()):
        ds = toys.map(ds, lambda x: torch.rand(()), column=1)
    assert_as_torch(ds, 3)
    for (image, _), (old, _) in zip(source, before, strict=True):
        assert np.array_equal(np.asarray(image), np.asarray(old))


@given(
    st.lists(st.sampled_from([1, 2, 9, 1000, UNIFORM]), min_size=1, max_size=4), st.integers(1, 4)
)
def test_draws_are_torchs_own(ranges, rows):
    def one(below):
        return int(torch.rand(1) * UNIFORM if below == UNIFORM else torch.randint(0, below, (1,)))

    found = []
    for draw in (
        lambda: [list(map(one, ranges)) for _ in range(rows)],
        lambda: [draw_row(ranges) for _ in range(rows)],
        lambda: draw_rows(ranges, rows).tolist(),
    ):
        seed_all()
        found.append((draw(), generator_states()))
    assert found[0] == found[1] == found[2]


USUAL = {
    v1: [v1.RandomCrop(28, 4), v1.RandomHorizontalFlip(), v1.ToTensor(), v1.Normalize(0.5, 0.2)],
    v2: [
        *(v2.ToImage(), v2.RandomCrop(28, 4), v2.RandomHorizontalFlip()),
        *(v2.ToDtype(torch.float32, scale=True), v2.Normalize([0.5], [0.2])),
    ],
}


def count_normalisations(make):
    """How often torchvision's own code normalised an image, without patching its classes."""
    calls = []
    with mock.patch("torch.Tensor.div_", lambda a, b: calls.append(1) or a.copy_(a / b)):
        list(make())
    return len(calls)


@pytest.mark.parametrize("version", [v1, v2])
@pytest.mark.parametrize("name", [*NAMES, "ImageFolder"])
def test_the_usual_recipes_are_batched(datasets, name, version):
    ds = with_transform(datasets[name], version.Compose(USUAL[version]))
    unknown = with_transform(ds, version.Compose([version.RandomRotation(9), *USUAL[version]]))
    mapped = toys.map(datasets[name], ds.transform, column=0)
    for each in ds, random_split(ds, [5, 6])[0], ds + ds, unknown, mapped, toys.shuffle(ds):
        assert assert_as_torch(each)
        assert count_normalisations(lambda each=each: toys.batches(each, 4)) == 0
    assert count_normalisations(lambda: DataLoader(ds, 4)) == ROWS
    assert toys.batches(ds).dataset is ds


def test_whole_rows_workers_seeds_and_accelerate(datasets):
    recipe = v2.Compose(USUAL[v2])
    ds = with_transform(datasets["CIFAR10"], recipe)
    assert assert_as_torch(ds, num_workers=2)
    assert count_normalisations(lambda: Accelerator(cpu=True).prepare(toys.batches(ds, 4))) == 0
    for source in datasets["MNIST"], toys.columns(PIXELS, torch.arange(ROWS)), PIXELS:
        assert assert_as_torch(whole := toys.map(source, recipe))
        assert count_normalisations(lambda whole=whole: toys.batches(whole, 4)) == 0
    seeded = [list(toys.batches(each, 4, seed=0)) for each in (ds, toys.map(ds, tuple))]
    assert_identical(*seeded)
    assert type(next(iter(toys.hint(ds)))[0]) is tv_tensors.Image


DEVICES = ["cpu", pytest.param("cuda", marks=needs_cuda)]


@contextmanager
def beyond_numpy():
    """Has tensors on the CPU take the path of those on a GPU."""
    with pytest.MonkeyPatch.context() as patch:
        for module in "blocks.dense", "vision.pictures", "store.encode":
            patch.setattr(f"toys.{module}.numpy_alias", lambda x: None if torch.is_tensor(x) else x)
        yield


@pytest.mark.parametrize("device", DEVICES)
@settings(max_examples=200)
@given(data=st.data())
def test_images_on_a_device(device, data):
    pixels = PIXELS.to(device, copy=True)
    ds = toys.map(toys.columns(pixels, range(ROWS)), data.draw(transforms(3, "tensor")), column=0)
    if data.draw(st.booleans()):
        ds = toys.map(ds, data.draw(geometry(v2)), column=0)
    if data.draw(st.booleans()):
        ds = toys.map(ds, lambda x: torch.rand(()), column=1)
    with beyond_numpy():
        assert_as_torch(ds, 3)
    assert torch.equal(pixels.cpu(), PIXELS)


@pytest.mark.parametrize("device", DEVICES)
def test_images_on_a_device_are_batched_and_keep_their_class(device):
    source = toys.columns(PIXELS.to(device), range(ROWS))
    ds = toys.map(source, v2.Compose(USUAL[v2]), column=0)
    with beyond_numpy():
        assert assert_as_torch(ds)
        assert count_normalisations(lambda: toys.batches(ds, 4)) == 3  # Once a batch.
        images = toys.map(source, v2.ToImage(), column=0)
        for each in images, toys.cache(images):
            rows = next(iter(toys.batches(each, 4, collate_fn=list)))
            assert {(type(x), x.device.type) for x, _ in rows} == {(tv_tensors.Image, device)}


@needs_cuda
def test_transforms_do_not_wait_for_the_gpu():
    ds = toys.map(toys.columns(PIXELS.cuda(), range(ROWS)), v2.Compose(USUAL[v2]), column=0)
    loader = toys.batches(ds, 4)
    assert not waits_for_the_gpu(lambda: list(loader))


def test_a_known_start_is_batched_before_an_unknown_end(datasets):
    ds = with_transform(datasets["MNIST"], v1.Compose([*USUAL[v1][2:], torch.flatten]))
    assert assert_as_torch(ds) and count_normalisations(lambda: toys.batches(ds, 4)) == 0


def test_what_is_not_as_tested_runs_row_by_row(datasets, monkeypatch):
    def runs_by_row(ds):
        return assert_as_torch(ds) and count_normalisations(lambda: toys.batches(ds, 4)) == ROWS

    class Own(torchvision.datasets.MNIST):
        def __getitem__(self, i):
            return super().__getitem__(i)[0], -1

    ds = with_transform(datasets["MNIST"], copy.deepcopy(v1.Compose(USUAL[v1])))
    (own := copy.copy(ds)).__class__ = Own
    assert runs_by_row(own)
    with monkeypatch.context() as patch:
        patch.setattr(torchvision, "__version__", "0.99.0")
        assert runs_by_row(ds)
    with monkeypatch.context() as patch:
        patch.setattr(v1.Normalize, "forward", lambda self, x: x.div_(2))
        assert runs_by_row(ds)
    with tv_tensors.set_return_type("TVTensor"):
        assert assert_as_torch(with_transform(ds, v2.Compose(USUAL[v2])))
    ds.transform.transforms[-1].register_forward_hook(lambda _, __, result: result + 1)
    assert runs_by_row(ds)


def test_changes_within_an_epoch_are_seen(datasets):
    def run(make):
        ds = with_transform(datasets["CIFAR10"], copy.deepcopy(v1.Compose(USUAL[v1])))
        changes = [
            lambda: setattr(ds.transform.transforms[1], "p", 1),
            lambda: ds.transform.transforms.pop(),
            lambda: setattr(ds, "targets", [7] * ROWS),
            lambda: setattr(ds, "data", 255 - ds.data),
            lambda: setattr(ds, "transform", v1.ToTensor()),
            lambda: None,
        ]
        seed_all()
        batches = []
        for batch, change in zip(make(ds, 2), changes, strict=True):
            batches.append(batch)
            change()
        return batches

    assert_identical(run(toys.batches), run(DataLoader))


def test_an_error_is_torchvisions_own_and_names_the_row(datasets):
    ds = with_transform(datasets["MNIST"], v1.Compose([v1.RandomCrop(99), v1.ToTensor()]))
    with pytest.raises(ValueError, match="larger than input image") as caught:
        list(toys.batches(Subset(ds, [4]), 2))
    assert "row 4 of MNIST" in told(caught.value)


def test_a_named_row_is_a_tuple_to_torchvision():
    pixels = PIL.Image.fromarray(np.arange(4, dtype=np.uint8).reshape(2, 2))
    rows = toys.zip(toys.columns(image=[pixels]), ["cat"])
    image, _ = row = toys.map(rows, lambda row: v2.RandomHorizontalFlip(1)(row))[0]
    assert np.asarray(image).tolist() == [[1, 0], [3, 2]] and row["image"] is image
