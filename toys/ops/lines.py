"""``lines``."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from toys.core.hints import after_row_change
from toys.core.schema import Schema
from toys.disks.files import found_for_each
from toys.node import Columns, Node, derived, read
from toys.ops.select import cells_at
from toys.ops.subset import take
from toys.sources import adapt
from toys.sources.lines import Lines


def lines(
    paths: Any,
    *,
    encoding: str = "utf-8-sig",
    skip_empty: bool = False,
    storage_options: dict[str, Any] | None = None,
) -> Node:
    """The lines of text files, without their endings, read on demand through an index.

    :param paths: a file, glob or URL, or a list of them, which may be compressed. A :func:`files`
        dataset gives rows of (line, \\*fields), or the lines alone if it has no fields.
    :param encoding: that of the files.
    :param skip_empty: drops the blank lines. Otherwise row ``i`` is line ``i``.
    :param storage_options: for fsspec, such as credentials.

    >>> toys.lines(toys.__file__)[0]
    '\"\"\"A dataset algebra for PyTorch.\"\"\"'
    """
    if isinstance(paths, str | bytes | os.PathLike):
        paths = [paths]
    elif isinstance(paths, Iterator | set):  # The order of a glob differs from machine to machine.
        raise TypeError("lines needs its paths in a fixed order. Pass sorted(paths).")
    source = adapt(paths)
    if not source.length:
        raise ValueError("lines needs at least one path, but got none. Check how they were listed.")
    schema = source.describe()
    at = schema.names.index("path") if "path" in schema.names else 0
    files = found_for_each(list(read(cells_at(source, at))), storage_options)
    all_lines = Lines([file for each in files for file in each], encoding)
    node: Node = all_lines
    if schema.container is not object:
        owners = (
            np.arange(source.length).repeat(list(map(len, files))).repeat(np.diff(all_lines.firsts))
        )
        others = [j for j in range(schema.width) if j != at]
        fields = [take(cells_at(source, j), owners) for j in others]
        names = "line", *schema.pick(others).names
        node = Columns(Schema(tuple if fields else object, names), [node, *fields], node.length)
    if skip_empty:
        node = take(node, all_lines.filled())
    return derived("lines", node, after_row_change(source.hints, "lines"), source)
