"""``images``."""

import os
from typing import Any, NoReturn

from toys.blocks import Block, Objects
from toys.core.checks import at_least
from toys.core.request import Request
from toys.core.schema import Key, Schema, as_key
from toys.node import Columns, Node, Reader, derived
from toys.sources.adapt import adapt
from toys.sources.files import listing
from toys.vision.photos import Photo, extensions
from toys.vision.pictures import Pictures
from toys.vision.recipes import Recipe


def images(
    root: Any, pattern: str = "{label}/**/*", *, size: int | None = None, column: Key | None = None
) -> Node:
    """The image files under ``root``, as rows of (image, \\*fields): by default (image, label).

    Each image is an upright RGB tensor of bytes, channels first, whatever was saved. A resize or a
    resized crop of torchvision's that is mapped over it decodes no more than it needs.

    :param root: the folder, or with ``column`` a dataset.
    :param pattern: as for :func:`files`. Files that are no images by their extension are left out.
    :param size: makes the shorter side at most this long, while decoding.
    :param column: of a dataset, such as one from :func:`tar` or :func:`parquet`, the column to
        decode. It holds the bytes of image files, or their paths.

    >>> import tempfile, pathlib, PIL.Image
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     pathlib.Path(folder, "cats").mkdir()
    ...     PIL.Image.new("L", (60, 40)).save(f"{folder}/cats/a.PNG")
    ...     image, label = toys.images(folder, size=20)[0]
    >>> image.shape, label
    (torch.Size([3, 20, 30]), 'cats')
    """
    size = None if size is None else at_least(1, size, "size")
    if column is not None:
        return _decoded(adapt(root), as_key(column), size)
    if not isinstance(root, str | os.PathLike):
        raise TypeError("images takes a folder, or a dataset and the column= to decode.")
    found = listing(root, pattern, extensions())
    if "image" in found.schema.names:
        raise ValueError("the pattern has a field 'image', as the pixels are called. Rename it.")
    paths, *fields = found.children
    schema = Schema(tuple, ("image", *found.schema.names[1:]))
    return derived(
        f"images({pattern!r})", Columns(schema, [Photos(paths, size), *fields], found.length), {}
    )


def _decoded(source: Node, column: Key, size: int | None) -> Node:
    schema = source.describe()
    if not source.schema.known:
        raise TypeError(
            "images needs rows whose columns are known without a read. Call it before a map of "
            "whole rows, or on toys.cache(ds)."
        )
    cells, j = list(map(source.column, range(schema.width))), schema.position(column)
    cells[j] = Photos(cells[j], size)
    node = Columns(schema.pick(range(schema.width)), cells, source.length)
    return derived(f"images(column={column!r})", node, source.hints, source)


class Photos(Node):
    """The pixels of some image files, which are given by their paths or their bytes."""

    runs_code = decodes = True

    def __init__(self, paths: Node, size: int | None) -> None:
        super().__init__(paths.length, Schema(), paths)
        self.size = size

    def row(self, i: int) -> object:
        return Photo(_file_in(self.children[0].row(i)), self.size).read()

    def reader(self) -> Reader:
        paths, nothing = self.children[0].reader(), Recipe([])

        def gather(request: Request) -> Block:
            photos = Objects([Photo(_file_in(cell), self.size) for cell in paths(request)])
            return Pictures(photos, nothing, _fail)

        return Reader(gather)


def _file_in(cell: Any) -> Any:
    """Hugging Face writes an image to Parquet as its bytes and its path."""
    if cell is None:
        raise ValueError(
            "a row has no image. Leave those out with toys.filter(ds, bool, column=...)."
        )
    return cell["bytes"] or cell["path"] if isinstance(cell, dict) else cell


def _fail(error: Exception, place: int) -> NoReturn:
    raise error  # It names the file.
