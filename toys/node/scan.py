"""Reading a node outside a loader."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toys.blocks import Block
from toys.blocks.export import concatenated, to_numpy
from toys.core.errors import note_row
from toys.core.limits import check_listable
from toys.core.progress import progress
from toys.core.request import Request
from toys.core.selections import Selection, as_index
from toys.node.base import Node
from toys.node.reader import rows_in

BLOCK_BYTES, MOST_BLOCK_ROWS = 2**22, 2**16
AHEAD_SECONDS = 4e-4
"""How long iteration may spend on gathering rows that nobody has asked for yet."""


def read(node: Node, rows: Selection | None = None) -> Block:
    """Some rows, or all, in one block."""
    return node.reader()(Request(as_index(range(node.length) if rows is None else rows)))


class Scanner:
    """Reads nodes in blocks of a few megabytes. What it learns of their size serves the next."""

    size = 16

    def blocks(self, node: Node, rows: Selection | None = None) -> Iterator[Block]:
        rows = range(node.length) if rows is None else rows
        reader, growth, start = node.reader(), 4 if node.runs_code else 256, 0
        while start < len(rows):
            self.size += -self.size % (node.batch_size or 1)
            block = reader(Request(as_index(rows[start : start + self.size]), is_scan=True))
            start += block.length
            if block.length == self.size:
                fitting = BLOCK_BYTES * self.size // (block.nbytes + 1)
                self.size = max(min(growth * self.size, fitting, MOST_BLOCK_ROWS), 16)
            yield block


def scan(node: Node, task: str, rows: Selection | None = None) -> Iterator[Block]:
    """Some rows, or all, in blocks. A slow scan shows a bar named ``task``."""
    with progress(task, node.length if rows is None else len(rows)) as advance:
        for block in Scanner().blocks(node, rows):
            yield block
            advance(block.length)


def all_cells(node: Node, task: str) -> NDArray[Any]:
    """A whole column in one new array."""
    check_listable(node.length, task)
    if node.runs_code and node.length:
        return concatenated([to_numpy(block) for block in scan(node, task)])
    return to_numpy(read(node))


def each_row(node: Node) -> Iterator[Any]:
    """Every row. Arrays are gathered ahead, but a row's own code runs only as it is taken."""
    gather, done, size = node.reader().gather, 0, node.batch_size or (1 if node.runs_code else 8)
    try:
        while done < node.length:
            began = time.perf_counter()
            rows = rows_in(gather(Request(np.arange(done, min(done + size, node.length)))))
            if time.perf_counter() - began < AHEAD_SECONDS and not node.batch_size:
                size = min(4 * size, 1024)
            for row in rows:
                yield row
                done += 1
    except Exception as error:
        note_row(error, done)
        raise
