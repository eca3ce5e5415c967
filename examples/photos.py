"""Make stratified, augmented, balanced and resumable batches of a folder of photos.

    python examples/photos.py FOLDER

The folder has a subfolder for each class. The files may be of any kind, and a few may be broken.
"""

import sys

import torch
from torchvision.transforms import v2

import toys
from toys.transforms import Vocab

RECIPE = v2.Compose(
    [v2.RandomResizedCrop(224), v2.RandomHorizontalFlip(), v2.ToDtype(torch.float32, scale=True)]
)


def load(folder):
    """A loader of the training photos, and the test photos."""
    photos = toys.images(folder)
    photos = toys.map(photos, Vocab.labels(toys.select(photos, "label")), column="label")
    train, test = toys.split(photos, 0.8, stratify="label")
    train = toys.augment(train, RECIPE, column="image")
    return toys.batches(train, 8, balance="label", seed=0, skip_errors=3), test


def main(folder):
    loader, _ = load(folder)
    for images, labels in loader:
        print(f"images {tuple(images.shape)}, labels {labels.tolist()}")
    print(f"{len(loader.skipped)} skipped. To go on from here, load {loader.state_dict()}")


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)
