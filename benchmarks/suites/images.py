"""torchvision's datasets with one word changed, and folders of photos. All on one thread."""

import os
import tempfile
from pathlib import Path

import numpy as np
import PIL.Image
import torch
import torchvision.transforms as v1
from torch.nn.functional import affine_grid, grid_sample
from torch.utils.data import ConcatDataset, DataLoader, Dataset, default_collate, random_split
from torchvision.datasets import ImageFolder
from torchvision.io import decode_image
from torchvision.transforms import v2

import toys
from benchmarks.harness import Case, same_batches, shuffled
from benchmarks.peers import crop_and_flip, image_batches, on_threads, order, same
from tests.photos import made
from tests.support import DATA

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
STOCK, FOLDER = "DataLoader", "ImageFolder"
BY_HAND = "NumPy on whole batches"
DECODE, OPENCV = "decode_image with v2", "OpenCV with albumentations"


def as_floats(version, channels=3):
    tensor = [v1.ToTensor()] if version is v1 else [v2.ToImage(), v2.ToDtype(torch.float32, True)]
    return [*tensor, version.Normalize(MEAN[:channels], STD[:channels])]


def augmenting(version):
    return [version.RandomCrop(32, padding=4), version.RandomHorizontalFlip(), *as_floats(version)]


def one_word(name, ds, size, expert, target=None, draws_alike=True, **options):
    return Case(
        f"{name}, batch {size}",
        lambda: toys.batches(ds, size, shuffle=True, **options),
        {STOCK: lambda: DataLoader(ds, size, shuffle=True), **expert},
        {STOCK: target},
        same_shapes if options else same_batches,
        checks=dict.fromkeys(expert, close_batches if draws_alike else same_shapes),
    )


def close_batches(ours, theirs):
    torch.testing.assert_close(ours, theirs)


def by_hand(pixels, labels, size, augment=crop_and_flip):
    pixels, channels = np.ascontiguousarray(pixels), pixels.shape[1]
    arguments = pixels, np.asarray(labels), size, MEAN[:channels], STD[:channels], augment
    return {BY_HAND: lambda: image_batches(*arguments)}


def same_shapes(ours, theirs):
    """For peers that draw other crops: the same shapes and dtype, and about the same mean."""
    ours, theirs = ([batch[0] for batch in each] for each in (ours, theirs))
    assert [(x.shape, x.dtype) for x in ours] == [(x.shape, x.dtype) for x in theirs]
    means = [np.mean([float(x.mean()) for x in each]) for each in (ours, theirs)]
    assert abs(means[0] - means[1]) < 0.15


def in_memory(folder):
    import kornia.augmentation as K

    def with_transform(name, steps, rows=10_000):
        ds = made(name, folder, rows)
        ds.transform = v1.Compose(steps)
        return ds

    versions = {"v1": v1, "v2": v2}
    for label, version in versions.items():
        ds = with_transform("MNIST", as_floats(version, 1))
        expert = by_hand(ds.data[:, None].numpy(), ds.targets.numpy(), 64, same)
        yield one_word(f"MNIST, ToTensor and Normalize: {label}", ds, 64, expert, 50)

    cifar, job = (
        with_transform("CIFAR10", augmenting(v1)),
        "crop, flip and normalise 32 x 32 images",
    )
    pixels = torch.from_numpy(cifar.data).permute(0, 3, 1, 2).contiguous()
    labels = torch.tensor(cifar.targets)
    steps = torch.nn.Sequential(
        K.RandomCrop((32, 32), padding=4), K.RandomHorizontalFlip(), K.Normalize(MEAN, STD)
    )

    def expert(rows=slice(None)):
        return by_hand(pixels.numpy()[rows], labels.numpy()[rows], 128)

    def kornia():
        return ((steps(pixels[i] / 255), labels[i]) for i in shuffled(len(labels), 128))

    peer = "kornia on gathered batches"
    case = one_word(f"{job}: CIFAR10, v1", cifar, 128, expert(), 20)
    case.peers[peer], case.targets[peer], case.checks[peer] = kornia, 4, same_shapes
    yield case
    ds = with_transform("CIFAR10", augmenting(v2))
    yield one_word(f"{job}: CIFAR10, v2", ds, 128, expert(), 20)
    yield one_word(f"{job}: with seed=", cifar, 128, expert(), draws_alike=False, seed=0)
    part = random_split(cifar, [0.8, 0.2])[0]
    yield one_word(f"{job}: after random_split", part, 128, expert(part.indices))
    svhn = with_transform("SVHN", augmenting(v1), 5000)
    twice = by_hand(np.concatenate([svhn.data] * 2), np.tile(svhn.labels, 2), 128)
    yield one_word(f"{job}: SVHN in a ConcatDataset", ConcatDataset([svhn, svhn]), 128, twice)
    view = toys.map(toys.columns(pixels, labels), v2.Compose(augmenting(v2)), column=0)
    yield one_word(f"{job}: map over a tensor", view[:5000], 128, expert(slice(5000)))
    few = with_transform("CIFAR10", augmenting(v1), 100)
    hundred = by_hand(few.data.transpose(0, 3, 1, 2), few.targets, 8)
    yield one_word(f"{job}: 100 rows", few, 8, hundred)

    def rotate(images):
        angles = torch.empty(len(images)).uniform_(-10, 10).deg2rad()
        cos, sin, zero = angles.cos(), angles.sin(), torch.zeros_like(angles)
        matrices = torch.stack([cos, -sin, zero, sin, cos, zero], 1).view(-1, 2, 3)
        grid = affine_grid(matrices, images.shape, align_corners=False)
        turned = grid_sample(torch.from_numpy(images).float(), grid, "nearest", align_corners=False)
        return crop_and_flip(turned.byte().numpy())

    jitter = with_transform("CIFAR10", [v1.RandomRotation(10), *augmenting(v1)], 3000)
    name = "CIFAR10 with RandomRotation first, which is unknown"
    rotating = by_hand(jitter.data.transpose(0, 3, 1, 2), jitter.targets, 128, rotate)
    yield one_word(name, jitter, 128, rotating, draws_alike=False)


class Files(Dataset):
    def __init__(self, samples, read):
        self.samples, self.read = samples, read

    def __len__(self):
        return len(self.samples)

    def __getitem__(self, i):
        path, label = self.samples[i]
        return self.read(path), label


def photos(folder, side, count, targets, stored_targets=None, quality=90):
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    import albumentations as A
    import cv2
    from albumentations.pytorch import ToTensorV2

    cv2.setNumThreads(1)
    sources = sorted((DATA / "coco" / "images").glob("*.jpg"))
    for k in range(count):
        image = PIL.Image.open(sources[k % len(sources)]).convert("RGB")
        size = [round(n * side / max(image.size)) for n in image.size]
        (path := Path(folder, f"{side}/{k % 4}/{k}.jpg")).parent.mkdir(parents=True, exist_ok=True)
        image.resize(size, PIL.Image.LANCZOS).save(path, quality=quality)
    root = f"{folder}/{side}"

    usual = [v1.RandomResizedCrop(224), v1.RandomHorizontalFlip(), *as_floats(v1)]
    image_folder = ImageFolder(root, v1.Compose(usual))
    recipe = v2.Compose([v2.RandomResizedCrop(224), v2.RandomHorizontalFlip(), *as_floats(v2)[1:]])
    steps = [A.RandomResizedCrop((224, 224)), A.HorizontalFlip(), A.Normalize(MEAN, STD)]
    album = A.Compose([*steps, ToTensorV2()])
    datasets = {
        FOLDER: image_folder,
        DECODE: Files(image_folder.samples, lambda path: recipe(decode_image(path, "RGB"))),
        OPENCV: Files(
            image_folder.samples,
            lambda path: album(image=cv2.imread(path, cv2.IMREAD_COLOR_RGB))["image"],
        ),
    }
    peers = {name: lambda ds=ds: DataLoader(ds, 64, shuffle=True) for name, ds in datasets.items()}

    def case(name, ds, targets, peers=peers, **options):
        def run():
            return toys.batches(toys.augment(ds, recipe, column=0), 64, shuffle=True, **options)

        return Case(name, run, peers, dict(zip(peers, targets, strict=False)), same_shapes)

    name = f"{side:,}-pixel JPEGs, resized crop, flip and normalise: quality {quality}"
    yield case(f"images of {name}", toys.images(root), targets)
    if stored_targets:
        name = f"ImageFolder of {side}-pixel JPEGs"
        yield one_word(name, image_folder, 64, {OPENCV: peers[OPENCV]}, 1, draws_alike=False)
        toys.save(toys.images(root, size=256), f"{folder}/store")
        stored = toys.load(f"{folder}/store")
        # An expert who has the room would also decode only once.
        decoded = [(image.permute(1, 2, 0).contiguous().numpy(), 0) for image, _ in stored]
        kept = Files(decoded, lambda image: album(image=image)["image"])
        also = {"albumentations on kept pixels": lambda: DataLoader(kept, 64, shuffle=True)}
        yield case("the same from stored pixels, size=256", stored, stored_targets, peers | also)

        def threaded(ds):
            def read(index):
                return default_collate([ds[i] for i in index])

            return lambda: on_threads(read, order(count, 64), 2)

        two = {f"{name}, 2 threads": threaded(datasets[name]) for name in (FOLDER, OPENCV)}
        two["toys without threads"] = case("", toys.images(root), ()).toys
        yield case("images on 2 threads", toys.images(root), (), two, threads=2)


def cases():
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        yield from in_memory(folder)
        if DATA.is_dir():
            yield from photos(folder, 500, 512, (1.8, 1.2, 1.2), (8, 5, 5))
            for quality in 90, 75:  # A camera's, and Pillow's default.
                yield from photos(folder, 2000, 128, (2.5, 1.6, 1.6), quality=quality)
