"""``images``."""

import os
from typing import NoReturn

from toys.blocks import Block, Objects
from toys.core.checks import at_least
from toys.core.request import Request
from toys.core.schema import Schema
from toys.node import Columns, Node, Reader, derived
from toys.sources.files import listing
from toys.vision.photos import Photo, extensions
from toys.vision.pictures import Pictures
from toys.vision.recipes import Recipe


def images(
    root: str | os.PathLike[str], pattern: str = "{label}/**/*", *, size: int | None = None
) -> Node:
    """The image files under ``root``, as rows of (image, \\*fields): by default (image, label).

    Each image is an upright RGB tensor of bytes, channels first, whatever was saved. A resize or a
    resized crop of torchvision's that is mapped over it decodes no more than it needs.

    :param root: the folder.
    :param pattern: as for :func:`files`. Files that are no images by their extension are left out.
    :param size: makes the shorter side at most this long, while decoding.

    >>> import tempfile, pathlib, PIL.Image
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     pathlib.Path(folder, "cats").mkdir()
    ...     PIL.Image.new("L", (60, 40)).save(f"{folder}/cats/a.PNG")
    ...     image, label = toys.images(folder, size=20)[0]
    >>> image.shape, label
    (torch.Size([3, 20, 30]), 'cats')
    """
    size = None if size is None else at_least(1, size, "size")
    found = listing(root, pattern, extensions())
    if "image" in found.schema.names:
        raise ValueError("the pattern has a field 'image', as the pixels are called. Rename it.")
    paths, *fields = found.children
    schema = Schema(tuple, ("image", *found.schema.names[1:]))
    return derived(
        f"images({pattern!r})", Columns(schema, [Photos(paths, size), *fields], found.length), {}
    )


class Photos(Node):
    """The pixels of the files at some paths."""

    runs_code = decodes = True

    def __init__(self, paths: Node, size: int | None) -> None:
        super().__init__(paths.length, Schema(), paths)
        self.size = size

    def row(self, i: int) -> object:
        return Photo(self.children[0].row(i), self.size).read()

    def reader(self) -> Reader:
        paths, nothing = self.children[0].reader(), Recipe([])

        def gather(request: Request) -> Block:
            photos = Objects([Photo(path, self.size) for path in paths(request)])
            return Pictures(photos, nothing, _fail)

        return Reader(gather)


def _fail(error: Exception, place: int) -> NoReturn:
    raise error  # It names the file.
