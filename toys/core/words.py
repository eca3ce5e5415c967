"""Drawing many numbers from torch's generator in one call, as if each had a call of its own.

``torch.randint`` and ``torch.rand`` of one number each take one 32-bit word, modulo a range.
"""

from collections.abc import Sequence

import numpy as np
import torch

from toys.core.selections import Index

UNIFORM = 2**24
"""``torch.rand`` is a number below this, divided by it."""


def draw_rows(ranges: Sequence[int], rows: int) -> Index:
    """For each row in turn, a number below each of the ranges."""
    count = rows * len(ranges)
    words = np.empty(count, np.intp)
    if count > 1:
        pairs = torch.empty(count // 2, dtype=torch.int64).random_(-(2**63), None).numpy()
        words[: count - count % 2] = pairs.astype(">i8").view(">u4")
    if count % 2:
        words[-1] = draw_row(ranges[-1:])[0]
    return words.reshape(rows, len(ranges)) % np.array(ranges, np.intp)


def draw_row(ranges: Sequence[int]) -> list[int]:
    word = torch.empty((), dtype=torch.int64)
    return [word.random_(each).item() for each in ranges]  # type: ignore[misc]
