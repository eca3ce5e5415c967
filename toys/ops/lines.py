"""``lines``."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from toys.core.hints import after_row_change
from toys.core.schema import Schema
from toys.node import Columns, Node, derived, read
from toys.ops.select import cells_at
from toys.ops.subset import take
from toys.sources import adapt
from toys.sources.lines import Lines


def lines(paths: Any, *, encoding: str = "utf-8-sig", skip_empty: bool = False) -> Node:
    """The lines of text files, without their endings, read on demand through an index.

    A path or a list of them gives one column. A :func:`files` dataset gives (line, \\*fields). Row
    ``i`` is line ``i``, unless ``skip_empty`` drops the blank lines.

    >>> toys.lines(toys.__file__)[0]
    '\"\"\"A dataset algebra for PyTorch.\"\"\"'
    """
    if isinstance(paths, str | bytes | os.PathLike):
        paths = [paths]
    elif isinstance(paths, Iterator):  # The order of a glob differs from machine to machine.
        raise TypeError("lines needs its paths in a fixed order. Pass sorted(paths).")
    source = adapt(paths)
    if not source.length:
        raise ValueError("lines needs at least one path, but got none. Check how they were listed.")
    schema = source.describe()
    at = schema.names.index("path") if "path" in schema.names else 0
    all_lines = Lines(list(read(cells_at(source, at))), encoding)
    node: Node = all_lines
    if schema.container is not object:
        owners = np.repeat(np.arange(source.length), np.diff(all_lines.firsts))
        others = [j for j in range(schema.width) if j != at]
        fields = [take(cells_at(source, j), owners) for j in others]
        names = "line", *schema.pick(others).names
        node = Columns(Schema(tuple, names), [node, *fields], node.length)
    if skip_empty:
        node = take(node, all_lines.filled())
    return derived("lines", node, after_row_change(source.hints, "lines"), source)
