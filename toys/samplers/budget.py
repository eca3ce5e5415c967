"""Batches of a bounded number of cells."""

from typing import Any

import numpy as np

from toys.core.checks import at_least
from toys.core.pickling import exported_by
from toys.core.selections import Index, narrowed
from toys.samplers.base import LengthSampler, Narrow, by_column, shuffled_within

ALIKE = 0.02
"""Rows whose lengths differ by less than this share may swap batches between epochs."""


@exported_by("toys.samplers")
class TokenBudgetSampler(LengthSampler):
    """Makes the fewest batches in which rows times the longest length is at most ``max_tokens``.

    Of a tuple of lengths, the greatest counts: each padded column keeps within the budget.

    :param lengths: one integer, or one tuple of them, for each row, as from :func:`toys.lengths`.
    :param max_tokens: the most cells in a padded batch. No row may be longer.
    :param shuffle: whether each epoch draws other batches, in a random order.
    :param seed: with the epoch, decides what ``shuffle`` draws.

    >>> list(toys.samplers.TokenBudgetSampler([2, 2, 6, 3, 3, 1], 12))
    [[2, 3], [4, 0, 1, 5]]
    """

    def __init__(
        self, lengths: Any, max_tokens: int, shuffle: bool = False, *, seed: int = 0
    ) -> None:
        super().__init__(lengths, shuffle, seed)
        self.max_tokens = at_least(1, max_tokens, "max_tokens")
        longest = by_column(self._lengths).max(axis=1, initial=1)
        greatest = longest.max(initial=0)
        if greatest > self.max_tokens:
            raise ValueError(
                f"row {longest.argmax()} has length {greatest}, which is more than "
                f"max_tokens={max_tokens}. Raise max_tokens, or shorten the rows with "
                "toys.transforms.Clip."
            )
        self._rows = narrowed(np.argsort(narrowed(greatest - longest), kind="stable"))

        distinct, counts = _counted(longest)
        ends, room = counts.cumsum(), self.max_tokens // distinct
        # Swapping rows that allow the same batch size keeps every batch within the budget.
        is_last = np.diff(room, append=0) != 0
        self._sizes = _fill(room[is_last].tolist(), ends[is_last].tolist())
        is_last |= np.diff(np.log(distinct) // ALIKE, append=0) != 0
        self._bounds = np.append(0, ends[is_last])

    def __len__(self) -> int:
        return len(self._sizes)

    def _group(self, rng: np.random.Generator | None) -> tuple[Narrow, Narrow]:
        return shuffled_within(self._rows, self._bounds, rng), self._sizes

    def _settings(self) -> dict[str, Any]:
        sizes = self._sizes.tolist() or [0]
        return {"max_tokens": self.max_tokens, "batch_size": f"{min(sizes)} to {max(sizes)}"}


def _counted(lengths: Narrow) -> tuple[Index, Index]:
    """The distinct lengths from the longest down, and how many rows have each."""
    # NumPy sorts fewer than 32 bits slowly on most processors.
    wide = lengths.astype(np.promote_types(lengths.dtype, np.uint32))
    distinct, counts = np.unique(wide, return_counts=True)
    return distinct[::-1].astype(np.intp), counts[::-1]


def _fill(room: list[int], ends: list[int]) -> Narrow:
    """The batch sizes for sorted rows, where a batch that starts before an end has that room."""
    counts, start = [], 0
    for size, end in zip(room, ends, strict=True):
        counts.append(len(range(start, end, size)))
        start += size * counts[-1]
    sizes: Narrow = narrowed(np.array(room, np.intp)).repeat(counts)
    if counts:
        sizes[-1] -= start - ends[-1]
    return sizes
