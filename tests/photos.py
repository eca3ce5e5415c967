"""torchvision's datasets in the formats that they are downloaded in, and pictures like photos."""

import pickle
import struct
from pathlib import Path
from unittest import mock

import numpy as np
import PIL.Image
import scipy.io
from torchvision import datasets


def _idx(path, array, code=8):
    path.parent.mkdir(parents=True, exist_ok=True)
    header = struct.pack(f">BBBB{array.ndim}I", 0, 0, code, array.ndim, *array.shape)
    path.write_bytes(header + array.tobytes())


def made(name, root, rows):
    """A dataset of random pixels, read by torchvision from its own files."""
    rng, root, kind = np.random.default_rng(0), Path(root), getattr(datasets, name)
    labels, options = rng.integers(0, 10, rows), {}
    if "MNIST" in name:
        pixels, raw = rng.integers(0, 256, (rows, 28, 28), np.uint8), root / name / "raw"
        stem = {"EMNIST": "emnist-digits-train", "QMNIST": "qmnist-train"}.get(name, "train")
        _idx(raw / f"{stem}-images-idx3-ubyte", pixels)
        _idx(raw / f"{stem}-labels-idx1-ubyte", labels.astype(np.uint8))
        _idx(raw / f"{stem}-labels-idx2-int", np.tile(labels[:, None], 8).astype(">i4"), 12)
        for part in "images-idx3", "labels-idx1":
            (raw / f"t10k-{part}-ubyte").touch()
        options = {"split": "digits"} if name == "EMNIST" else {}
    elif name == "SVHN":
        pixels = rng.integers(0, 256, (32, 32, 3, rows), np.uint8)
        scipy.io.savemat(root / "train_32x32.mat", {"X": pixels, "y": labels[:, None] + 1})
    else:
        pixels, folder = rng.integers(0, 256, (rows, 3072), np.uint8), root / kind.base_folder
        folder.mkdir(parents=True, exist_ok=True)
        parts = np.array_split(np.arange(rows), len(kind.train_list))
        for (file, _), own in zip(kind.train_list, parts, strict=True):
            key = "labels" if name == "CIFAR10" else "fine_labels"
            (folder / file).write_bytes(
                pickle.dumps({"data": pixels[own], key: labels[own].tolist()})
            )
        meta = {kind.meta["key"]: [f"class {k}" for k in range(10)]}
        (folder / kind.meta["filename"]).write_bytes(pickle.dumps(meta))
    # Only the checksums of the real downloads stand in the way.
    with (
        mock.patch("torchvision.datasets.cifar.check_integrity"),
        mock.patch("torchvision.datasets.svhn.check_integrity"),
    ):
        return kind(root, **options)


def scene(width, height, seed=0):
    """A picture with detail at every scale, and less of the finer, as a photo has."""
    rng, total = np.random.default_rng(seed), np.zeros((height, width, 3))
    for cells, strength in (3, 0.45), (9, 0.25), (30, 0.15), (100, 0.1), (300, 0.05):
        noise = PIL.Image.fromarray(rng.integers(0, 256, (cells, cells, 3), np.uint8))
        total += strength * np.asarray(noise.resize((width, height), PIL.Image.BICUBIC))
    return PIL.Image.fromarray(total.astype(np.uint8))
