"""A picture of an epoch's batches."""

from typing import TYPE_CHECKING

import numpy as np

from toys.core.plotting import subplots
from toys.core.selections import Index

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_ROWS, MOST_DIVIDERS = 4000, 120


def plot_batches(lengths: Index, offsets: Index, title: str) -> "Figure":  # noqa: UP037
    """Draw each row as a bar, under the padding that its batch adds; one panel for each column."""
    sizes = np.diff(offsets)
    longest = np.maximum.reduceat(lengths, offsets[:-1])
    by_length = np.argsort(longest.sum(axis=1), kind="stable")
    place = np.repeat(by_length.argsort(), sizes)
    rows = np.lexsort([lengths.sum(axis=1), place])
    if len(rows) > MOST_ROWS:  # More bars than pixels would only blur.
        rows = rows[np.linspace(0, len(rows) - 1, MOST_ROWS).astype(np.intp)]
    edges = np.linspace(0, len(lengths), len(rows) + 1)
    padded = np.repeat(longest, sizes, axis=0)[rows]

    width = lengths.shape[1]
    figure, panels = subplots(width, squeeze=False, sharex=True, figsize=(9, 1 + 2.5 * width))
    for j, panel in enumerate(panels[:, 0]):
        panel.stairs(padded[:, j], edges, fill=True, color="#f2b880", label="padding")
        panel.stairs(lengths[rows, j], edges, fill=True, color="#2b6a99", label="data")
        if len(sizes) <= MOST_DIVIDERS:
            panel.vlines(sizes[by_length].cumsum(), 0, longest[by_length, j], "white", lw=0.8)
        panel.set_ylabel("length" if width == 1 else f"length {j}")
        panel.margins(x=0)
        panel.locator_params(integer=True)
    panels[0, 0].set_title(title)
    panels[0, 0].legend(loc="upper left", frameon=False)
    panels[-1, 0].set_xlabel("rows, batch by batch, from the shortest batch to the longest")
    return figure
