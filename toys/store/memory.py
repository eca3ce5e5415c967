"""Packed columns in memory."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toys.node import Node
from toys.store.decode import decoded
from toys.store.writer import Layout, Writer


class MemoryWriter(Writer):
    def __init__(self) -> None:
        super().__init__(_Memory)

    def node(self) -> Node:
        """All that has been appended."""
        return _node(self.finish())


class _Memory(io.BytesIO):
    def finish(self, dtype: np.dtype[Any], shape: tuple[int, ...]) -> NDArray[Any]:
        return np.frombuffer(self.getvalue(), dtype).reshape(shape)  # getvalue() copies nothing.


def _node(layout: Layout, *, in_sequence: bool = False) -> Node:
    arrays = layout.get("arrays", {})
    if "shapes" in arrays or (in_sequence and layout.get("cells") == "python"):
        arrays["values"] = _narrowed(arrays["values"])
    is_sequence = layout["type"] == "sequence"
    parts = [_node(part, in_sequence=is_sequence) for part in layout.get("parts", ())]
    return decoded(layout, arrays, parts)


def _narrowed(values: NDArray[Any]) -> NDArray[Any]:
    """Token ids need a quarter or half of the 64 bits that they come in."""
    if values.dtype.kind in "iu" and values.size:
        least, greatest = int(values.min()), int(values.max())
        for code in "BbHhIi":
            limits = np.iinfo(code)
            if limits.bits < 8 * values.itemsize and limits.min <= least <= greatest <= limits.max:
                return values.astype(code)
    return values
